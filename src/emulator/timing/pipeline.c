// A RISC-V core's time: one instruction a cycle, in order, each waiting for its operands (BlackholeA0/TensixTile/
// BabyRISCV/README).
#include "emulator/riscv/integer.h"
#include "emulator/riscv/stepping.h"
#include "emulator/timing/queue.h"

// Each is compiled once for any kind of instruction, and again for each of the common kinds.
#define SPECIALIZED static inline __attribute__((always_inline))

enum { PLAIN, MULTIPLY, DIVIDE, JUMP, SERIALIZING, LOAD, STORE, ATOMIC };

// How far a core may be ahead of the chip when it touches L1, and when it does anything at all.
enum { L1_LEAD = 64, MAX_LEAD = 1024 };

// A core that reads bytes which packets keep writing goes on after this long.
enum { MAX_HOLD = 8192 };

enum { FLOAT_REGISTERS = PEN_RV_REGISTERS + 1, LINE_WORDS = PEN_T_LINE_BYTES / 4 };

SPECIALIZED unsigned kind_of(pen_rv_opcode opcode) {
    switch (opcode) {
    case PEN_RV_MUL ... PEN_RV_MULHU:
    case PEN_RV_FMADD_S ... PEN_RV_FMUL_S: return MULTIPLY;
    case PEN_RV_DIV ... PEN_RV_REMU: return DIVIDE;
    case PEN_RV_BEQ ... PEN_RV_BGEU:
    case PEN_RV_JAL:
    case PEN_RV_JALR: return JUMP;
    case PEN_RV_FENCE:
    case PEN_RV_CSRRW ... PEN_RV_EBREAK: return SERIALIZING;
    case PEN_RV_LW ... PEN_RV_LHU:
    case PEN_RV_FLW: return LOAD;
    case PEN_RV_SW ... PEN_RV_SH:
    case PEN_RV_TENSIX:
    case PEN_RV_FSW: return STORE;
    case PEN_RV_AMOADD_W ... PEN_RV_AMOSWAP_W: return ATOMIC;
    default: return PLAIN;
    }
}

static pen_rv_traits traits_of(pen_rv_opcode opcode) {
    const char *operands = pen_rv_layout_of(pen_rv_row_of(opcode)->format)->operands;
    return (pen_rv_traits){
        .kind = kind_of(opcode),
        .rd = strchr(operands, 'D') ? FLOAT_REGISTERS : 0,
        .rs1 = strchr(operands, 'S') ? FLOAT_REGISTERS : 0,
        .rs2 = strchr(operands, 'T') ? FLOAT_REGISTERS : 0,
        .rs1_mask = strpbrk(operands, "sS") ? UINT8_MAX : 0,
        .rs2_mask = strpbrk(operands, "tT") ? UINT8_MAX : 0,
        .writes = strpbrk(operands, "dD") != NULL,
    };
}

static bool is_coprocessor(uint32_t address) {
    return address >= PEN_MOP_CFG_BASE && address - PEN_MAILBOX_BASE >= PEN_MAILBOX_COUNT * PEN_MAILBOX_STRIDE;
}

// Before an instruction.

static uint32_t divide_cycles(const pen_core *core, const pen_rv_op *op) {
    uint32_t dividend = core->x[op->rs1];
    if (core->x[op->rs2] <= 1)
        return PEN_T_DIVIDE_TRIVIAL;
    if ((op->opcode == PEN_RV_DIV || op->opcode == PEN_RV_REM) && (int32_t)dividend < 0)
        dividend = -dividend;
    return PEN_MAX(PEN_T_DIVIDE_LEAST, 33 - __builtin_clz(dividend | 1));
}

// The emulator has moved those bytes already, so the core must not look before they are due.
static bool reads_early_bytes(const pen_timing *timing, pen_timed_core *timed, uint32_t address) {
    const pen_timed_tile *tile = timed->tile;
    for (const pen_early_bytes *early = tile->early; early < tile->early + tile->early_count; early++) {
        if (address - early->address < early->bytes) {
            timed->held_since = timed->held_since ? timed->held_since : timing->calendar.now;
            return timing->calendar.now - timed->held_since < MAX_HOLD;
        }
    }
    return false;
}

// The emulator's initiators always read as free, so the access waits until that is true.
static bool finds_initiator_busy(pen_timing *timing, const pen_timed_core *timed, uint32_t address) {
    if (pen_niu_request_offset(address) != PEN_NOC_CMD_CTRL)
        return false;
    const pen_station *station = pen_station_at(&timing->network, pen_niu_noc(address), timed->tile->tile->noc0);
    return station->unaccepted[pen_niu_initiator(address)] > 0;
}

// A polling loop gets a long lead, so that it can go round once and fall asleep. At worst it reads stale values.
static uint64_t lead_for(const pen_timed_core *timed, unsigned kind, uint32_t address) {
    if (address < PEN_L1_BYTES)
        return timed->is_polling ? MAX_LEAD : L1_LEAD;
    if (kind == LOAD)
        return timed->is_polling ? MAX_LEAD : 0;
    return pen_niu_request_offset(address) < PEN_NOC_CMD_CTRL ? MAX_LEAD : 0;
}

SPECIALIZED bool must_wait(pen_timing *timing, pen_timed_core *timed, const pen_rv_op *op, pen_rv_traits traits,
                           uint32_t address) {
    const pen_core *core = timed->core;
    uint64_t start = timed->time, lead = MAX_LEAD;
    pen_delay_until(&start, timed->ready[(op->rs1 & traits.rs1_mask) + traits.rs1]);
    pen_delay_until(&start, timed->ready[(op->rs2 & traits.rs2_mask) + traits.rs2]);
    *timed->load += start - timed->time;
    bool is_shared = false;
    if (traits.kind == DIVIDE) {
        timed->busy = divide_cycles(core, op);
    } else if (traits.kind >= LOAD && !pen_core_is_local(timed->core, address)) {
        is_shared = !is_coprocessor(address);
        if (is_shared)
            lead = lead_for(timed, traits.kind, address);
        else if (traits.kind == STORE)
            start = pen_queue_admit(timed, address, start);
    }
    timed->time = timed->start = start;
    if (start > timing->calendar.now + lead)
        return true;
    if (!is_shared)
        return false;
    timed->is_held = (traits.kind != STORE && reads_early_bytes(timing, timed, address)) ||
                     finds_initiator_busy(timing, timed, address);
    if (!timed->is_held)
        timed->held_since = 0;
    return timed->is_held;
}

// After it.

static uint32_t line_of(uint32_t address) {
    return address / PEN_T_LINE_BYTES + 1;
}

static void flush_data_cache(pen_timed_core *timed) {
    memset(timed->data_lines, 0, sizeof timed->data_lines);
}

static uint32_t miss_cycles(const pen_timed_core *timed) {
    return PEN_T_LOAD_L1 + pen_l1_core_wait(&timed->tile->l1, timed->start);
}

static uint32_t load_from_l1(pen_timed_core *timed, uint32_t address) {
    if (timed->core->csrs[0] & PEN_CSR_CFG0_NO_DATA_CACHE)
        return miss_cycles(timed);
    for (unsigned i = 0; i < PEN_T_DATA_LINES; i++)
        if (timed->data_lines[i] == line_of(address))
            return PEN_T_LOAD_LOCAL;
    timed->data_lines[timed->next_data_line++ % PEN_T_DATA_LINES] = line_of(address);
    return miss_cycles(timed);
}

// Returns when the value is there.
SPECIALIZED uint64_t load(pen_timed_core *timed, uint32_t address) {
    if (pen_core_is_local(timed->core, address))
        return timed->start + PEN_T_LOAD_LOCAL;
    if (address < PEN_L1_BYTES) {
        if (line_of(address) == timed->store_line)
            pen_delay_until(&timed->start, timed->stores_drain_at);
        return timed->start + load_from_l1(timed, address);
    }
    if (address < PEN_MOP_CFG_BASE)
        return timed->start + (pen_is_local_alias(address) ? PEN_T_LOAD_L1 : PEN_T_LOAD_REGISTER);
    if (address < PEN_PC_BUF_BASE || address >= PEN_TENSIX_CFG_BASE)
        return timed->start + PEN_T_LOAD_CONFIG;
    pen_delay_until(&timed->start, pen_coprocessor_loaded(timed, address));
    return timed->start + PEN_T_LOAD_SYNC;
}

static void store_to_l1(pen_timed_core *timed, uint32_t address) {
    uint32_t line = line_of(address);
    for (unsigned i = 0; i < PEN_T_DATA_LINES; i++)
        timed->data_lines[i] = timed->data_lines[i] == line ? 0 : timed->data_lines[i];
    if (line == timed->store_line && timed->start < timed->stores_drain_at) {
        if (++timed->line_stores == LINE_WORDS)
            timed->stores_drain_at -= PEN_T_STORE_L1 - LINE_WORDS;
        return;
    }
    const uint64_t queue_cycles = (uint64_t)PEN_T_STORE_QUEUE_LINES * PEN_T_STORE_L1;
    timed->store_line = line;
    timed->line_stores = 1;
    timed->stores_drain_at = PEN_MAX(timed->stores_drain_at, timed->start) + PEN_T_STORE_L1;
    if (timed->stores_drain_at > timed->start + queue_cycles)
        timed->start = timed->stores_drain_at - queue_cycles;
}

SPECIALIZED void store(pen_timed_core *timed, uint32_t address) {
    if (pen_core_is_local(timed->core, address))
        return;
    if (is_coprocessor(address)) {
        pen_timed_thread *thread = pen_pushed_to(timed, address);
        if (thread)
            thread->pushed++;
        else
            pen_coprocessor_stored(timed, address);
        return;
    }
    if (address < PEN_L1_BYTES)
        store_to_l1(timed, address);
    else
        timed->is_polling = false;
    if (!pen_niu_owns(address))
        pen_delay_until(&timed->tile->stored_at, timed->start);
}

// Returns the cycles that are lost.
SPECIALIZED uint32_t jump(pen_timed_core *timed, const pen_rv_op *op) {
    const pen_core *core = timed->core;
    uint32_t distance = core->pc - op->pc - 4, *predicted = &timed->predictions[op->pc / 4 % PEN_T_PREDICTOR_ENTRIES];
    uint32_t lost = *predicted == distance ? 0 : PEN_T_MISPREDICT;
    *predicted = distance;
    if (op->fuel == PEN_RV_POLL_FUEL)
        timed->is_polling = distance != 0;
    if (distance == 0)
        return lost;
    bool is_small = core->risc == PEN_NCRISC || core->risc == PEN_TRISC1;
    uint32_t line = line_of(core->pc);
    uint32_t *cached = &timed->code_lines[line & ((is_small ? PEN_T_CODE_LINES_SMALL : PEN_T_CODE_LINES) - 1)];
    lost += *cached == line ? 0 : miss_cycles(timed);
    *cached = line;
    return lost;
}

SPECIALIZED void retire(pen_timing *timing, pen_timed_core *timed, const pen_rv_op *op, pen_rv_traits traits,
                        uint32_t address) {
    uint64_t result_at = 0;
    uint32_t busy = 1;
    switch (traits.kind) {
    case MULTIPLY: result_at = timed->start + PEN_T_MULTIPLY; break;
    case DIVIDE: busy = timed->busy; break;
    case JUMP: busy += jump(timed, op); break;
    case LOAD: result_at = load(timed, address); break;
    case STORE: store(timed, address); break;
    case ATOMIC:
        flush_data_cache(timed);
        result_at = timed->start + PEN_T_ATOMIC;
        break;
    case SERIALIZING:
        if (op->opcode == PEN_RV_FENCE) {
            flush_data_cache(timed);
            pen_delay_until(&timed->start, timed->stores_drain_at);
        }
        busy = PEN_T_SERIALIZE;
        break;
    default: break;
    }
    timed->time = timed->start + busy;
    *timed->load += busy;
    timed->ready[traits.writes ? op->rd + traits.rd : PEN_RV_SINK] = result_at;
    if (PEN_UNLIKELY(timing->span_watcher))
        pen_spans_charge(timing, timed, op->pc);
}

// Beside other observers.

// NULL if the debugger is stepping the core.
static pen_timed_core *timed_of(const pen_timing *timing, const pen_core *core) {
    return timing->running && timing->running->core == core ? timing->running : NULL;
}

static bool holds(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address) {
    pen_timing *timing = (pen_timing *)self;
    pen_timed_core *timed = timed_of(timing, core);
    return timed && must_wait(timing, timed, op, timing->traits[op->opcode], address);
}

static void retired(pen_observer *self, pen_core *core, const pen_rv_op *op, uint32_t address) {
    pen_timing *timing = (pen_timing *)self;
    pen_timed_core *timed = timed_of(timing, core);
    if (timed)
        retire(timing, timed, op, timing->traits[op->opcode], address);
}

// Alone, the model runs the commonest instructions itself, each with its own copy of the above. These functions return
// false if the core's turn is over.

static __attribute__((noinline)) bool run_any(pen_timing *timing, pen_timed_core *timed, const pen_rv_op *op) {
    pen_core *core = timed->core;
    pen_rv_traits traits = timing->traits[op->opcode];
    uint32_t address = pen_core_address_of(core, op);
    pen_trace ignored;
    pen_trace_start(&ignored);
    if (must_wait(timing, timed, op, traits, address) || pen_core_execute(core, op, &ignored) != PEN_ACCESS_DONE)
        return false;
    retire(timing, timed, op, traits, address);
    return core->state == PEN_CORE_RUNNING;
}

SPECIALIZED pen_rv_traits integer_traits(const pen_timing *timing, pen_rv_opcode opcode) {
    const pen_rv_traits *all = &timing->traits[opcode];
    return (pen_rv_traits){kind_of(opcode), .rs1_mask = all->rs1_mask, .rs2_mask = all->rs2_mask,
                           .writes = all->writes};
}

// One that cannot fail, and whose whole effect is `*place = value` and the next pc.
SPECIALIZED bool run_simple(pen_timing *timing, pen_timed_core *timed, const pen_rv_op *op, pen_rv_opcode opcode,
                            uint32_t address, pen_word *place, uint32_t value) {
    pen_rv_traits traits = integer_traits(timing, opcode);
    if (must_wait(timing, timed, op, traits, address))
        return false;
    timed->core->pc = op->pc + 4;
    *place = value;
    retire(timing, timed, op, traits, address);
    return true;
}

SPECIALIZED bool run_push(pen_timing *timing, pen_timed_core *timed, const pen_rv_op *op, pen_rv_opcode opcode,
                          uint32_t word) {
    pen_rv_traits traits = integer_traits(timing, opcode);
    pen_core *core = timed->core;
    pen_tile *tile = core->agent.tile;
    if (core->risc < PEN_TRISC0 || !tile->tensix)
        return run_any(timing, timed, op);
    if (must_wait(timing, timed, op, traits, PEN_INSTRN_BUF_BASE))
        return false;
    if (tile->tensix->woken) // as for any store to the coprocessor
        pen_tensix_settle(tile->tensix);
    if (!pen_tensix_push(tile->tensix, core->risc - PEN_TRISC0, word, op->pc))
        return run_any(timing, timed, op); // which blocks the core
    tile->events++;
    core->pc += 4;
    retire(timing, timed, op, traits, PEN_INSTRN_BUF_BASE);
    return core->state == PEN_CORE_RUNNING;
}

SPECIALIZED bool run_store(pen_timing *timing, pen_timed_core *timed, const pen_rv_op *op, unsigned bytes) {
    pen_core *core = timed->core;
    uint32_t address = core->x[op->rs1] + op->imm;
    if (bytes == sizeof(pen_word) && address == PEN_INSTRN_BUF_BASE)
        return run_push(timing, timed, op, PEN_RV_SW, core->x[op->rs2]);
    uint8_t *place;
    if (!pen_core_find_ram(core, address, bytes, &place))
        return run_any(timing, timed, op);
    pen_rv_traits traits = integer_traits(timing, PEN_RV_SW);
    if (must_wait(timing, timed, op, traits, address))
        return false;
    pen_core_store_ram(core, address, place, bytes, core->x[op->rs2]);
    core->pc += 4;
    retire(timing, timed, op, traits, address);
    return true;
}

SPECIALIZED bool run_branch(pen_timing *timing, pen_timed_core *timed, const pen_rv_op *op, bool is_taken) {
    if (op->imm % 4 || op->imm >= PEN_L1_BYTES)
        return run_any(timing, timed, op);
    return run_simple(timing, timed, op, PEN_RV_BEQ, PEN_NO_ADDRESS, &timed->core->pc, is_taken ? op->imm : op->pc + 4);
}

#define COMPUTE(name, second)                                                           \
    case PEN_RV_##name:                                                                 \
        return run_simple(timing, timed, op, PEN_RV_##name, PEN_NO_ADDRESS, &x[op->rd], \
                          pen_rv_compute_##name(x[op->rs1], second));
#define REGISTER_FORM(name, value) COMPUTE(name, x[op->rs2])
#define IMMEDIATE_FORM(name, value) COMPUTE(name, op->imm)
#define BOTH_FORMS(name, immediate, value) REGISTER_FORM(name, value) IMMEDIATE_FORM(immediate, value)
#define LOAD_FORM(name, type)                                                        \
    case PEN_RV_##name: {                                                            \
        uint32_t address = x[op->rs1] + op->imm;                                     \
        uint8_t *place;                                                              \
        if (!pen_core_find_ram(timed->core, address, sizeof(type), &place))          \
            return run_any(timing, timed, op);                                       \
        uint32_t value = (uint32_t)(type)pen_ram_load(place, sizeof(type));          \
        return run_simple(timing, timed, op, PEN_RV_LW, address, &x[op->rd], value); \
    }
#define BRANCH(name, condition) \
    case PEN_RV_##name: return run_branch(timing, timed, op, pen_rv_compute_##name(x[op->rs1], x[op->rs2]));

SPECIALIZED bool run(pen_timing *timing, pen_timed_core *timed, const pen_rv_op *op) {
    uint32_t *x = timed->core->x;
    switch (op->opcode) {
        PEN_RV_ARITHMETIC(BOTH_FORMS, REGISTER_FORM, IMMEDIATE_FORM)
        PEN_RV_BRANCHES(BRANCH)
        PEN_RV_LOADS(LOAD_FORM)
    case PEN_RV_SW: return run_store(timing, timed, op, sizeof(uint32_t));
    case PEN_RV_SH: return run_store(timing, timed, op, sizeof(uint16_t));
    case PEN_RV_SB: return run_store(timing, timed, op, sizeof(uint8_t));
    case PEN_RV_TENSIX: return run_push(timing, timed, op, PEN_RV_TENSIX, op->imm);
    default: return run_any(timing, timed, op);
    }
}

static bool step(pen_observer *self, pen_core *core) {
    pen_timing *timing = (pen_timing *)self;
    pen_timed_core *timed = timed_of(timing, core);
    for (const pen_rv_op *op = NULL; core->fuel > 0;) {
        op = pen_core_fetch_after(core, op);
        if (PEN_UNLIKELY(!op || !timed))
            return pen_core_step(core, &(pen_trace){0}) == PEN_ACCESS_DONE && core->state == PEN_CORE_RUNNING;
        core->fuel--;
        if (!run(timing, timed, op))
            return false;
        if (pen_core_polls_again(core, op))
            break;
    }
    return true;
}

void pen_pipeline_forget_code(pen_timed_core *core) {
    memset(core->code_lines, 0, sizeof core->code_lines);
}

void pen_pipeline_init(pen_timing *timing) {
    for (pen_rv_opcode opcode = 0; opcode < PEN_RV_TENSIX; opcode++)
        timing->traits[opcode] = traits_of(opcode);
    timing->traits[PEN_RV_TENSIX].kind = STORE;
    timing->observer.step = step;
    timing->observer.holds = holds;
    timing->observer.retired = retired;
}
