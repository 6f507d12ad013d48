// The RISC-V cores' accesses, and their caches, which nothing keeps coherent (ISA: MemoryOrdering, InstructionCache).
#include "emulator/check/checker.h"
#include "emulator/check/probe.h"
#include "emulator/riscv/memory.h"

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

static __attribute__((cold)) void report_stale(pen_hazard_checker *checker, pen_actor actor, uint32_t pc,
                                               uint32_t address, const char *cache, const char *remedy) {
    pen_time time = pen_shadow_get(&checker->l1[actor.tile].writes, address, 1);
    const pen_record *write = &checker->records[time % PEN_RECORDS];
    bool is_known = time > PEN_BY_HOST && write->time == time;
    pen_report_hazard(checker, actor, pc, is_known ? write->actor : (pen_actor){.lane = PEN_LANES},
                      is_known ? write->pc : 0, "changed it",
                      "the %s cache can still hold the old value of L1 at 0x%x, since there has been no %s", cache,
                      address, remedy);
}

void pen_check_fetched(pen_observer *self, pen_core *core) {
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    pen_actor actor = pen_check_actor(core);
    uint32_t pc = core->pc, word = *(const pen_word *)(core->l1 + pc);
    pen_tile_check *state = &checker->tiles[actor.tile];
    if (state->started >> actor.lane & 1) {
        state->started &= ~(1U << actor.lane);
        pen_check_acquire(checker, actor, state->other_signal);
    }
    __auto_type cached = &state->caches[actor.lane].instructions[pen_shown_index(pc)];
    if (PEN_UNLIKELY(cached->word != word) && cached->next_pc == pc + 4)
        report_stale(checker, actor, pc, pc, "instruction", "invalidation or reset");
    cached->next_pc = pc + 4;
    cached->word = word;
}

static uint32_t tag_of(uint32_t address) {
    return address | (PEN_DATA_LINE_BYTES - 1);
}

// PEN_DATA_LINES if there is none. The host could not predict a branch here.
static inline unsigned find_line(const pen_caches *caches, uint32_t address) {
    unsigned found = 1U << PEN_DATA_LINES;
#pragma GCC unroll 4
    for (unsigned line = 0; line < PEN_DATA_LINES; line++)
        found |= (unsigned)(caches->tags[line] == tag_of(address)) << line;
    return (unsigned)__builtin_ctz(found);
}

static void empty_data_cache(pen_caches *caches) {
    memset(caches->tags, 0, sizeof caches->tags);
}

// The old value of a flag only delays a wait that has a fence.
static __attribute__((noinline)) void check_changed_line(pen_hazard_checker *checker, const pen_core *core,
                                                         const pen_rv_op *op, uint32_t address, const uint8_t *line) {
    uint32_t end = address + bytes_of(op), at = address;
    while (at < end && line[at % PEN_DATA_LINE_BYTES] == core->l1[at])
        at++;
    if (at == end)
        return;
    pen_load_purpose purpose = pen_probe_purpose(core, op, address);
    if (purpose.unfenced || (purpose.used && !purpose.tested)) {
        pen_actor actor = pen_check_actor(core);
        report_stale(checker, actor, op->pc, at, "data", "fence");
        empty_data_cache(&checker->tiles[actor.tile].caches[actor.lane]);
    }
}

static inline void load_through_cache(pen_hazard_checker *checker, pen_caches *caches, const pen_core *core,
                                      const pen_rv_op *op, uint32_t address) {
    const uint8_t *now = core->l1 + address - address % PEN_DATA_LINE_BYTES;
    unsigned line = find_line(caches, address);
    if (line == PEN_DATA_LINES) {
        line = caches->lines_filled++ % PEN_DATA_LINES;
        caches->tags[line] = tag_of(address);
        memcpy(caches->lines[line], now, PEN_DATA_LINE_BYTES);
    } else if (memcmp(caches->lines[line], now, PEN_DATA_LINE_BYTES) != 0) {
        check_changed_line(checker, core, op, address, caches->lines[line]);
    }
}

void pen_check_icache_invalidated(pen_observer *self, pen_tile *tile, uint32_t core_mask) {
    static const uint8_t cores[PEN_RISC_COUNT] = {PEN_BRISC, PEN_TRISC0, PEN_TRISC1, PEN_TRISC2, PEN_NCRISC};
    pen_caches *caches = ((pen_hazard_checker *)self)->tiles[tile->index].caches;
    PEN_FOR_EACH_BIT (bit, core_mask)
        memset(caches[cores[bit]].instructions, 0, sizeof caches->instructions);
}

void pen_check_reset(pen_observer *self, pen_tile *tile, uint32_t entered, uint32_t left) {
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    pen_tile_check *state = &checker->tiles[tile->index];
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++) {
        if (entered & PEN_SOFT_RESET_BIT(risc))
            pen_check_release(checker, (pen_actor){tile->index, risc}, &state->other_signal);
        if (left & PEN_SOFT_RESET_BIT(risc)) {
            memset(&state->caches[risc], 0, sizeof state->caches[risc]);
            state->started |= 1U << risc;
        }
    }
}

// Stores. One to a register can overtake one to L1, unless a load from L1 has come back in between, and a fence only
// sends stores on their way. Only the last store before a signal is suspected, since it might itself be a flag.

#define SIGNALLING INT32_MAX

static void mark_store(pen_hazard_checker *checker, const pen_caches *caches, pen_time ends) {
    pen_record *store = pen_check_find(checker, caches->store);
    if (store)
        store->ends = ends;
}

bool pen_check_is_overtaken(const pen_hazard_checker *checker, const pen_record *store, const pen_record *later) {
    const pen_order *order = &checker->order;
    if (later->actor.tile == store->actor.tile && later->actor.lane == store->actor.lane)
        return store->ends == SIGNALLING;
    return pen_order_knows(order, later->actor, store->actor, store->time + 1) &&
           !pen_order_knows(order, later->actor, store->actor, store->ends);
}

static bool may_signal(uint32_t address) {
    return !pen_niu_owns(address) || pen_niu_request_offset(address) == PEN_NOC_CMD_CTRL;
}

// Accesses.

static inline pen_record *record_access(pen_hazard_checker *checker, pen_actor actor, const pen_rv_op *op,
                                        uint32_t address, pen_use use) {
    return PEN_CHECK_RECORD(checker, .pc = op->pc, .address = address, .bytes = bytes_of(op), .actor = actor,
                            .use = use, .memory = actor.tile);
}

static inline void access_l1(pen_hazard_checker *checker, pen_actor actor, pen_core *core, const pen_rv_op *op,
                             uint32_t address) {
    pen_caches *caches = &checker->tiles[actor.tile].caches[actor.lane];
    if (is_store(op)) {
        for (unsigned line = 0; line < PEN_DATA_LINES; line++)
            caches->tags[line] = caches->tags[line] == tag_of(address) ? 0 : caches->tags[line];
        pen_order_publish(&checker->order, actor);
        pen_record *store = record_access(checker, actor, op, address, PEN_USE_STORE);
        store->acquired = 1U << actor.lane;
        caches->store = store->time;
        caches->fenced = false;
        pen_check_store(checker, store);
    } else if (is_amo(op)) {
        empty_data_cache(caches);
        caches->store = PEN_NEVER;
        pen_check_amo_reads(checker, core, op, address);
        pen_order_publish(&checker->order, actor);
        pen_check_write(checker, record_access(checker, actor, op, address, PEN_USE_AMO));
    } else {
        if (caches->fenced || caches->store == pen_shadow_get(&checker->l1[actor.tile].writes, address, 1))
            caches->store = PEN_NEVER;
        if (!(core->csrs[0] & PEN_CSR_CFG0_NO_DATA_CACHE))
            load_through_cache(checker, caches, core, op, address);
        pen_check_load(checker, core, op, record_access(checker, actor, op, address, PEN_USE_LOAD));
    }
}

// A core gives way after it signals. Otherwise it could finish before the others looked, and seem ordered before them.
static void access_register(pen_hazard_checker *checker, pen_actor actor, pen_core *core, const pen_rv_op *op,
                            uint32_t address) {
    if (pen_niu_owns(address)) {
        if (!is_store(op))
            pen_check_niu_load(checker, actor, core, op, address);
    } else if (pen_is_stream(address) || !pen_tensix_owns(address)) {
        if (is_store(op))
            core->gives_way = true;
        else if (address - PEN_WALL_CLOCK_LOW > PEN_WALL_CLOCK_HIGH_LATCHED - PEN_WALL_CLOCK_LOW)
            pen_check_register_read(checker, actor, core, op, address);
    } else {
        pen_check_tensix_accessed(checker, actor, address, is_store(op));
    }
}

static bool is_register(const pen_core *core, uint32_t address) {
    return address >= PEN_L1_BYTES && address != PEN_NO_ADDRESS && !pen_core_is_local(core, address);
}

void pen_check_starting(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address) {
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    if (!is_store(op) || !is_register(core, address))
        return;
    pen_actor actor = pen_check_actor(core);
    if (may_signal(address))
        mark_store(checker, &checker->tiles[actor.tile].caches[actor.lane], SIGNALLING);
    if (pen_niu_owns(address))
        pen_check_niu_store(checker, core, address);
    else if (pen_is_stream(address) || !pen_tensix_owns(address))
        pen_check_register_writing(checker, actor, address);
    else
        pen_check_tensix_storing(checker, core, address, op->opcode == PEN_RV_TENSIX ? op->imm : core->x[op->rs2]);
}

void pen_check_retired(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address) {
    pen_hazard_checker *checker = (pen_hazard_checker *)self;
    pen_actor actor = pen_check_actor(core);
    pen_caches *caches = &checker->tiles[actor.tile].caches[actor.lane];
    if (address < PEN_L1_BYTES) {
        access_l1(checker, actor, core, op, address);
    } else if (op->opcode == PEN_RV_FENCE) {
        empty_data_cache(caches);
        caches->fenced = true;
    } else if (is_register(core, address)) {
        access_register(checker, actor, core, op, address);
        if (caches->store && is_store(op) && may_signal(address)) {
            mark_store(checker, caches, pen_order_tick(&checker->order));
            caches->store = PEN_NEVER;
        }
    } else {
        return;
    }
    // A load from L1 does not hold back a later load. But a core that makes several is taken to be at other work.
    bool loads_l1 = address < PEN_L1_BYTES && op->opcode >= PEN_RV_LW && op->opcode <= PEN_RV_LHU;
    caches->loaded_since = loads_l1 && caches->has_sent && !caches->loaded_since;
    if (!caches->loaded_since)
        caches->has_sent = pen_niu_request_offset(address) == PEN_NOC_CMD_CTRL && is_store(op);
}
