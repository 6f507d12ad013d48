// Mailboxes between the cores of a tile (BlackholeA0/TensixTile/BabyRISCV/Mailboxes).
#include "emulator/tile/registers.h"

static unsigned peer_of(uint32_t address) {
    return (address - PEN_MAILBOX_BASE) / PEN_MAILBOX_STRIDE;
}

static pen_access check_has_mailboxes(const pen_core *core) {
    if (core->risc == PEN_NCRISC)
        return pen_fault(&core->agent, PEN_BAD_ADDRESS, "NCRISC has no mailboxes");
    return PEN_ACCESS_DONE;
}

pen_access pen_mailbox_send(pen_core *core, uint32_t address, uint32_t value) {
    PEN_ACCESS_TRY(check_has_mailboxes(core));
    pen_tile *tile = core->agent.tile;
    pen_outbox *outbox = &tile->outboxes[PEN_MAILBOX_INDEX(core->risc)];
    if (outbox->count == PEN_MAILBOX_DEPTH)
        return pen_core_block(core, address, &tile->events);
    outbox->receivers[outbox->count] = (uint8_t)peer_of(address);
    outbox->words[outbox->count++] = value;
    tile->events++;
    return PEN_ACCESS_DONE;
}

pen_access pen_mailbox_receive(pen_core *core, uint32_t address, uint32_t *value, pen_watch *watch) {
    PEN_ACCESS_TRY(check_has_mailboxes(core));
    pen_tile *tile = core->agent.tile;
    pen_outbox *outbox = &tile->outboxes[peer_of(address)];
    unsigned slot = 0;
    while (slot < outbox->count && outbox->receivers[slot] != PEN_MAILBOX_INDEX(core->risc))
        slot++;
    if (address & PEN_MAILBOX_QUERY) {
        *watch = (pen_watch){&tile->events, tile->events, address};
        *value = slot < outbox->count;
        return PEN_ACCESS_DONE;
    }
    if (slot == outbox->count)
        return pen_core_block(core, address, &tile->events);
    *watch = (pen_watch){0};
    *value = outbox->words[slot];
    for (outbox->count--; slot < outbox->count; slot++) {
        outbox->words[slot] = outbox->words[slot + 1];
        outbox->receivers[slot] = outbox->receivers[slot + 1];
    }
    tile->events++;
    return PEN_ACCESS_DONE;
}
