// The RISC-V cores' accesses, and their caches, which nothing keeps coherent (ISA: MemoryOrdering, InstructionCache).
#include "emulator/check/checker.h"
#include "emulator/check/probe.h"

#define NO_LINE UINT32_MAX

static bool is_amo(const pen_rv_op *op) {
    return op->opcode >= PEN_RV_AMOADD_W && op->opcode <= PEN_RV_AMOSWAP_W;
}

static bool is_store(const pen_rv_op *op) {
    return op->opcode == PEN_RV_SW || op->opcode == PEN_RV_TENSIX || op->opcode == PEN_RV_SH ||
           op->opcode == PEN_RV_SB || op->opcode == PEN_RV_FSW;
}

static uint32_t bytes_of(const pen_rv_op *op) {
    switch (op->opcode) {
    case PEN_RV_LB:
    case PEN_RV_LBU:
    case PEN_RV_SB: return 1;
    case PEN_RV_LH:
    case PEN_RV_LHU:
    case PEN_RV_SH: return 2;
    default: return 4;
    }
}

// Caches.

static __attribute__((cold)) void report_stale(pen_checker *checker, pen_actor actor, uint32_t pc, uint32_t address,
                                               const char *cache, const char *remedy) {
    pen_time time = pen_shadow_next(checker->memories[actor.tile].writes, &(uint32_t){address}, address + 1);
    const pen_record *write = &checker->records[time % PEN_RECORDS];
    bool is_known = time > PEN_BY_HOST && write->time == time;
    pen_report_hazard(checker, actor, pc, is_known ? write->actor : (pen_actor){.lane = PEN_LANES},
                      is_known ? write->pc : 0, "changed it",
                      "the %s cache can still hold the old value of L1 at 0x%x, since there has been no %s", cache,
                      address, remedy);
}

static void fetch_through_cache(pen_checker *checker, pen_actor actor, const pen_core *core, uint32_t pc) {
    uint32_t word = *(const pen_word *)(core->agent.tile->l1 + pc);
    __auto_type cached = &checker->tiles[actor.tile].caches[actor.lane].instructions[pc / 4 % PEN_RECENT_INSTRUCTIONS];
    if (PEN_UNLIKELY(cached->word != word) && cached->next_pc == pc + 4)
        report_stale(checker, actor, pc, pc, "instruction", "invalidation or reset");
    cached->next_pc = pc + 4;
    cached->word = word;
}

static unsigned find_line(const pen_caches *caches, uint32_t address) {
    for (unsigned line = 0; line < PEN_MIN(caches->lines_filled, PEN_DATA_LINES); line++)
        if (caches->lines[line].address == address - address % PEN_DATA_LINE_BYTES)
            return line;
    return PEN_DATA_LINES;
}

static void load_through_cache(pen_checker *checker, const pen_core *core, const pen_rv_op *op, uint32_t address) {
    pen_actor actor = pen_check_actor(core);
    pen_caches *caches = &checker->tiles[actor.tile].caches[actor.lane];
    const uint8_t *l1 = core->agent.tile->l1;
    unsigned line = find_line(caches, address), offset = address % PEN_DATA_LINE_BYTES;
    if (line == PEN_DATA_LINES) {
        line = caches->lines_filled++ % PEN_DATA_LINES;
        caches->lines[line].address = address - offset;
        memcpy(caches->lines[line].bytes, l1 + address - offset, PEN_DATA_LINE_BYTES);
        return;
    }
    uint32_t same = 0, bytes = bytes_of(op);
    while (same < bytes && caches->lines[line].bytes[offset + same] == l1[address + same])
        same++;
    if (same == bytes)
        return;
    // The old value of a flag only delays a wait that has a fence.
    pen_load_purpose purpose = pen_probe_purpose(core, op, address);
    if (purpose.unfenced || (purpose.used && !purpose.tested)) {
        report_stale(checker, actor, op->pc, address + same, "data", "fence");
        caches->lines_filled = 0;
    }
}

void pen_check_icache_invalidated(pen_observer *self, pen_tile *tile, uint32_t core_mask) {
    static const uint8_t cores[PEN_RISC_COUNT] = {PEN_BRISC, PEN_TRISC0, PEN_TRISC1, PEN_TRISC2, PEN_NCRISC};
    pen_caches *caches = ((pen_checker *)self)->tiles[pen_check_index(tile)].caches;
    PEN_FOR_EACH_BIT (bit, core_mask)
        memset(caches[cores[bit]].instructions, 0, sizeof caches->instructions);
}

void pen_check_reset(pen_observer *self, pen_tile *tile, uint32_t entered, uint32_t left) {
    pen_checker *checker = (pen_checker *)self;
    pen_tile_check *state = &checker->tiles[pen_check_index(tile)];
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++) {
        if (entered & PEN_SOFT_RESET_BIT(risc))
            pen_check_release(checker, (pen_actor){pen_check_index(tile), risc}, &state->other_signal);
        if (left & PEN_SOFT_RESET_BIT(risc)) {
            memset(&state->caches[risc], 0, sizeof state->caches[risc]);
            state->started |= 1U << risc;
        }
    }
}

// Accesses.

static void write_l1(pen_checker *checker, pen_core *core, const pen_rv_op *op, uint32_t address) {
    pen_actor actor = pen_check_actor(core);
    pen_caches *caches = &checker->tiles[actor.tile].caches[actor.lane];
    unsigned line = find_line(caches, address);
    if (line < PEN_DATA_LINES)
        caches->lines[line].address = NO_LINE;
    if (is_amo(op)) {
        caches->lines_filled = 0;
        pen_check_acquire(checker, actor,
                          pen_shadow_next(checker->memories[actor.tile].writes, &(uint32_t){address}, address + 1));
    }
    pen_order_publish(&checker->order, actor);
    pen_record write = {.pc = op->pc,
                        .address = address,
                        .bytes = bytes_of(op),
                        .actor = actor,
                        .use = is_amo(op) ? PEN_USE_AMO : PEN_USE_STORE,
                        .memory = actor.tile};
    pen_check_write(checker, pen_check_record(checker, write));
}

// A core that ran far ahead would have finished before the others looked, and so seem to be in order with them.
static void access_register(pen_checker *checker, pen_core *core, const pen_rv_op *op, uint32_t address) {
    pen_actor actor = pen_check_actor(core);
    if (pen_niu_owns(address)) {
        if (!is_store(op))
            pen_check_niu_load(checker, actor, core, op, address);
    } else if (pen_is_stream(address) || !pen_tensix_owns(address)) {
        if (is_store(op))
            core->gives_way = true;
        else if (address - PEN_WALL_CLOCK_LOW > PEN_WALL_CLOCK_HIGH_LATCHED - PEN_WALL_CLOCK_LOW)
            pen_check_acquire(checker, actor, *pen_check_signal(checker, actor.tile, address));
    } else {
        pen_check_tensix_accessed(checker, actor, address, is_store(op));
    }
}

static bool is_private(const pen_core *core, uint32_t address) {
    return address == PEN_NO_ADDRESS || address - PEN_LOCAL_BASE < core->local_bytes;
}

void pen_check_starting(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address) {
    pen_checker *checker = (pen_checker *)self;
    if (is_private(core, address))
        return;
    pen_actor actor = pen_check_actor(core);
    pen_tile_check *state = &checker->tiles[actor.tile];
    if (PEN_UNLIKELY(state->started >> actor.lane & 1)) {
        state->started &= ~(1U << actor.lane);
        pen_check_acquire(checker, actor, state->other_signal);
    }
    if (address < PEN_L1_BYTES || !is_store(op))
        return;
    if (pen_niu_owns(address))
        pen_check_niu_store(checker, core, address);
    else if (pen_is_stream(address) || !pen_tensix_owns(address))
        pen_check_release(checker, actor, pen_check_signal(checker, actor.tile, address));
    else
        pen_check_tensix_storing(checker, actor, address, core->x[op->rs2]);
}

void pen_check_retired(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address) {
    pen_checker *checker = (pen_checker *)self;
    pen_actor actor = pen_check_actor(core);
    fetch_through_cache(checker, actor, core, op->pc);
    if (op->opcode == PEN_RV_FENCE)
        checker->tiles[actor.tile].caches[actor.lane].lines_filled = 0;
    if (is_private(core, address))
        return;
    if (address >= PEN_L1_BYTES) {
        access_register(checker, core, op, address);
    } else if (is_store(op) || is_amo(op)) {
        write_l1(checker, core, op, address);
    } else {
        if (!(core->csrs[0] & PEN_CSR_CFG0_NO_DATA_CACHE))
            load_through_cache(checker, core, op, address);
        pen_check_load(checker, core, op, address, bytes_of(op));
    }
}
