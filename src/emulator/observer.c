#include "emulator/observer.h"

#include <stdlib.h>

#include "base/error.h"
#include "emulator/chip.h"

pen_status pen_read_switch(const char *variable, bool *on, pen_error *err) {
    const char *setting = getenv(variable);
    if (!setting || !*setting || strcmp(setting, "0") == 0)
        return PEN_OK;
    if (strcmp(setting, "1") != 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s is \"%s\", not 0 or 1", variable, setting);
    *on = true;
    return PEN_OK;
}

void pen_observer_add(pen_emu *emu, pen_observer *observer) {
    emu->skips_repeats = observer->skips_repeats && (!emu->observers || emu->skips_repeats);
    emu->code.translator.observed = emu->skips_repeats && emu->code.translator.text;
    observer->next = emu->observers;
    emu->observers = observer;
    emu->scheduler.threads = 1;
}

bool pen_observers_allow_turn(pen_tile *tile) {
    for (pen_observer *observer = tile->agent.emu->observers; observer; observer = observer->next)
        if (observer->turn && !observer->turn(observer, tile))
            return false;
    return true;
}

static void on_executing(void *context, unsigned thread, uint32_t instruction) {
    pen_tile *tile = context;
    PEN_OBSERVE(tile->agent.emu, executing, tile, thread, instruction);
}

static void on_executed(void *context, unsigned thread, uint32_t instruction) {
    pen_tile *tile = context;
    PEN_OBSERVE(tile->agent.emu, executed, tile, thread, instruction);
}

static void on_read(void *context, uint32_t address, uint32_t bytes) {
    pen_tile *tile = context;
    PEN_OBSERVE(tile->agent.emu, unit_accessed, tile, address, bytes, false);
}

static void on_l1_written(void *context, uint32_t address, uint32_t bytes) {
    pen_tile *tile = context;
    pen_code_written(&tile->code, address, bytes);
    PEN_OBSERVE(tile->agent.emu, unit_accessed, tile, address, bytes, true);
}

void pen_observer_connect(pen_tensix_port *port) {
    port->executing = on_executing;
    port->executed = on_executed;
    port->l1_read = on_read;
    port->l1_written = on_l1_written;
}

void pen_observe_host(pen_emu *emu, const pen_node *node, const pen_receivers *receivers, uint64_t address,
                      const pen_transfer *transfer) {
    pen_packet packet = {.who = &emu->host,
                         .kind = transfer->from ? PEN_PACKET_WRITE : PEN_PACKET_READ,
                         .control = node ? 0 : PEN_NOC_CMD_MULTICAST,
                         .bytes = (uint32_t)transfer->bytes,
                         .address = address};
    if (node)
        packet.node = *node;
    if (!node || node->kind == PEN_GRID_TENSIX)
        packet.receivers = node ? pen_receivers_of(*node) : *receivers;
    PEN_OBSERVE(emu, packet, &packet);
}
