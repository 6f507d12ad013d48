// Configuration that changes under an unpacker or the packer, or has not yet changed when one of them starts.
#include "emulator/check/checker.h"

// Masks of clients. An unpacker's are those of the first.
enum { CONTEXT0 = 1, CONTEXT1 = 2, UNPACKER = CONTEXT0 | CONTEXT1, PACKER = 1 << PEN_PACK_CLIENT };

// Where a transfer starts in L1, and for the packer in Dest, is latched, but the live fields are read as it goes.
static const struct {
    pen_config_field field;
    uint8_t clients;
    bool live;
} fields[] = {
#define UNPACKERS(field, clients, live)                                                              \
    {field, clients, live}, {                                                                        \
        PEN_CFG_AFTER(field, PEN_CFG_UNPACK_IN_FORMAT >> 24), (clients) << PEN_UNPACK_CONTEXTS, live \
    }
    UNPACKERS(PEN_CFG_UNPACK_IN_FORMAT, UNPACKER, true),
    UNPACKERS(PEN_CFG_UNPACK_OUT_FORMAT, UNPACKER, true),
    UNPACKERS(PEN_CFG_UNPACK_TRANSPOSE, UNPACKER, true),
    UNPACKERS(PEN_CFG_UNPACK_L1_ADDRESS, CONTEXT0, false),
    UNPACKERS(PEN_CFG_NEIGHBOUR(PEN_CFG_UNPACK_L1_ADDRESS, 1), CONTEXT1, false),
    {PEN_CFG_UNPACK_CONTEXT_DEST, CONTEXT0, true},
    {PEN_CFG_NEIGHBOUR(PEN_CFG_UNPACK_CONTEXT_DEST, 1), CONTEXT1, true},
    {PEN_CFG_PACK_IN_FORMAT, PACKER, true},
    {PEN_CFG_PACK_OUT_FORMAT, PACKER, true},
    {PEN_CFG_PACK_READ_32B, PACKER, true},
    {PEN_CFG_PACK_L1_ACC, PACKER, true},
    {PEN_CFG_PACK_EDGE_MASK, PACKER, true},
    {PEN_CFG_RELU_MODE, PACKER, true},
    {PEN_CFG_RELU_THRESHOLD, PACKER, true},
    {PEN_CFG_PACK_L1_ADDRESS, PACKER, false},
    {PEN_CFG_PACK_DEST_OFFSET, PACKER, false},
};

typedef struct {
    pen_actor actor;
    uint32_t pc, word, bits;
    unsigned state;
    bool is_tracked; // by Auto TTSync, which keeps a core's store in order with its instructions
} change;

static unsigned state_of(const pen_tensix_thread *thread) {
    return pen_config_get(thread->settings, PEN_THD_STATE_ID);
}

static __attribute__((cold)) void report_change(pen_hazard_checker *checker, const change *c,
                                                const pen_unit_work *use) {
    if (c->actor.lane >= PEN_LANE_THREAD)
        pen_report_instruction(checker, c->actor.tile, use, "changes configuration word", c->word,
                               "may still be using");
    else
        pen_report_hazard(checker, c->actor, c->pc, pen_check_thread(c->actor.tile, use->thread), use->pc, "issued it",
                          "a store changes configuration word %u, which an earlier %s may still be using", c->word,
                          pen_tensix_instruction_name(use->instruction));
}

static void check_change(pen_hazard_checker *checker, const change *c) {
    pen_config_client *clients = checker->tiles[c->actor.tile].tensix.clients[c->state];
    for (unsigned i = 0; i < PEN_COUNT(fields); i++) {
        if (PEN_CFG_WORD(fields[i].field) != c->word || !(c->bits & PEN_CFG_MASK(fields[i].field)))
            continue;
        PEN_FOR_EACH_BIT (index, fields[i].clients) {
            const pen_unit_work *use = &clients[index].use;
            pen_actor user = {c->actor.tile, fields[i].live ? use->lane : PEN_LANE_THREAD + use->thread};
            if (!c->is_tracked && !pen_order_knows(&checker->order, c->actor, user, use->time))
                report_change(checker, c, use);
            clients[index].changes[c->actor.lane] = (__typeof__(*clients->changes)){checker->order.now, c->pc, c->word};
            clients[index].changers |= 1U << c->actor.lane;
            clients[index].under_way |= (c->actor.lane < PEN_LANE_THREAD && !c->is_tracked) << c->actor.lane;
        }
    }
}

// A core's stores.

void pen_check_config_storing(pen_hazard_checker *checker, const pen_core *core, uint32_t address, uint32_t value) {
    const pen_tensix *tensix = core->agent.tile->tensix;
    uint32_t index = (address - PEN_TENSIX_CFG_BASE) / sizeof value;
    if (index >= PEN_CFG_STATES * PEN_CFG_WORDS)
        return;
    change c = {pen_check_actor(core), core->pc, index % PEN_CFG_WORDS, .state = index / PEN_CFG_WORDS};
    c.bits = value ^ (tensix ? tensix->config[c.state][c.word] : 0);
    c.is_tracked = tensix && core->risc >= PEN_TRISC0 &&
                   pen_config_get(tensix->threads[core->risc - PEN_TRISC0].settings, PEN_THD_TRISC_SYNC);
    check_change(checker, &c);
}

void pen_check_config_arrived(pen_tensix_check *tensix, unsigned risc) {
    for (unsigned state = 0; state < PEN_CFG_STATES; state++)
        for (unsigned index = 0; index < PEN_CONFIG_CLIENTS; index++)
            tensix->clients[state][index].under_way &= ~(1U << risc);
}

// Instructions.

// The first of the aligned words among which an instruction writes, or PEN_CFG_WORDS.
static unsigned words_written(uint32_t instruction) {
    unsigned word;
    switch (pen_opcode(instruction)) {
    case PEN_OP_WRCFG: word = pen_decode_WRCFG(instruction).index; break;
    case PEN_OP_RMWCIB0 ... PEN_OP_RMWCIB3: word = pen_decode_RMWCIB0(instruction).index; break;
    case PEN_OP_CFGSHIFTMASK: word = pen_decode_CFGSHIFTMASK(instruction).index; break;
    default: return PEN_CFG_WORDS;
    }
    return PEN_MIN(word - word % PEN_WIDE_CONFIG_WORDS, PEN_CFG_WORDS);
}

void pen_check_config_starts(const pen_tile *tile, pen_tensix_check *tensix) {
    unsigned first = words_written(tensix->running.instruction);
    if (first < PEN_CFG_WORDS)
        memcpy(tensix->config_words, &tile->tensix->threads[tensix->running.thread].config[first],
               sizeof tensix->config_words);
}

static unsigned client_of(const pen_tensix_thread *thread, const pen_unit_work *running) {
    if (running->lane == PEN_LANE_PACKER)
        return PEN_PACK_CLIENT;
    unsigned unpacker = running->lane - PEN_LANE_UNPACKER;
    unsigned context = pen_config_get(thread->settings, unpacker ? PEN_THD_UNPACK1_CONTEXT : PEN_THD_UNPACK0_CONTEXT);
    return unpacker * PEN_UNPACK_CONTEXTS + context % PEN_UNPACK_CONTEXTS;
}

// ISA: WRCFG and CFGSHIFTMASK, "Instruction scheduling"; MemoryOrdering.
static void check_use(pen_hazard_checker *checker, uint8_t tile, const pen_tensix_check *tensix,
                      pen_config_client *client) {
    const pen_unit_work *running = &tensix->running, *before = &tensix->threads[running->thread].previous;
    pen_actor user = pen_check_thread(tile, running->thread);
    unsigned opcode = pen_opcode(before->instruction);
    bool is_slow = opcode == PEN_OP_WRCFG || opcode == PEN_OP_CFGSHIFTMASK;
    PEN_FOR_EACH_BIT (lane, client->changers) {
        pen_actor changer = {tile, (uint8_t)lane};
        __auto_type last = &client->changes[lane];
        bool under_way = client->under_way >> lane & 1 && lane == PEN_TRISC0 + (unsigned)running->thread;
        if (pen_order_is_settled(&checker->order, last->time))
            continue;
        if (lane == user.lane && is_slow && last->time == before->time)
            pen_report_instruction(checker, tile, before, "uses configuration word", last->word,
                                   "has not yet written: a NOP must come between");
        else if (under_way || !pen_order_knows(&checker->order, user, changer, last->time))
            pen_report_hazard(checker, user, running->pc, changer, last->pc, "changed it",
                              "%s uses configuration word %u, and can come before or after a change to it",
                              pen_tensix_instruction_name(running->instruction), last->word);
    }
    client->use = *running;
    client->changers = client->under_way = 0;
}

void pen_check_config_ends(pen_hazard_checker *checker, const pen_tile *tile, pen_tensix_check *tensix) {
    pen_unit_work *running = &tensix->running;
    const pen_tensix_thread *thread = &tile->tensix->threads[running->thread];
    unsigned opcode = pen_opcode(running->instruction), first = words_written(running->instruction);
    uint8_t index = tile->index;
    if (opcode == PEN_OP_UNPACR || opcode == PEN_OP_PACR)
        check_use(checker, index, tensix, &tensix->clients[state_of(thread)][client_of(thread, running)]);
    if (first < PEN_CFG_WORDS)
        running->time = pen_order_tick(&checker->order);
    for (unsigned i = 0; first < PEN_CFG_WORDS && i < PEN_WIDE_CONFIG_WORDS; i++) {
        change c = {pen_check_thread(index, running->thread), running->pc, first + i,
                    tensix->config_words[i] ^ thread->config[first + i], .state = state_of(thread)};
        if (c.bits)
            check_change(checker, &c);
    }
}
