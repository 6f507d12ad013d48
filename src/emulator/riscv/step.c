// The definition of each instruction. It runs them one at a time, and can trace their accesses.
#include <string.h>

#include "emulator/riscv/float.h"
#include "emulator/riscv/integer.h"
#include "emulator/riscv/stepping.h"

// Returns the value that the word had when it was first added.
static uint32_t trace_add(pen_trace *trace, pen_watch *list, unsigned *count, unsigned capacity, pen_watch watch) {
    for (unsigned i = 0; i < *count; i++)
        if (list[i].word == watch.word)
            return list[i].value;
    if (*count < capacity)
        list[(*count)++] = watch;
    else
        trace->had_effect = true;
    return watch.value;
}

static void trace_read(pen_trace *trace, pen_watch watch) {
    // Nothing is known of a loop that reads a register with side effects, or sees a word change.
    if (!watch.word || trace_add(trace, trace->watches, &trace->watch_count, PEN_MAX_WATCHES, watch) != watch.value)
        trace->had_effect = true;
}

static pen_access check_alignment(pen_core *core, uint32_t address, unsigned bytes) {
    if (address & (bytes - 1))
        return pen_fault(&core->agent, PEN_MISALIGNED, "a %u-byte access at 0x%x", bytes, address);
    return PEN_ACCESS_DONE;
}

// The word around `place`, and its value.
static pen_watch watch_ram(const uint8_t *place, uint32_t address) {
    const pen_word *word = (const pen_word *)(place - address % 4);
    return (pen_watch){word, pen_shared_load(word), address};
}

// Leaves the bytes in the low end of `value`.
static inline pen_access load(pen_core *core, uint32_t address, unsigned bytes, uint32_t *value, pen_trace *trace) {
    uint8_t *place;
    pen_watch seen;
    if (pen_core_find_ram(core, address, bytes, &place)) {
        seen = watch_ram(place, address);
        *value = seen.value >> address % 4 * 8;
        if (address >= PEN_L1_BYTES) // only the core itself changes its local RAM
            return PEN_ACCESS_DONE;
    } else {
        PEN_ACCESS_TRY(check_alignment(core, address, bytes));
        PEN_ACCESS_TRY(core->port->load(&core->agent, address, bytes, value, &seen));
    }
    trace_read(trace, seen);
    return PEN_ACCESS_DONE;
}

// A write that changes nothing is as good as a read.
static void trace_l1_write(pen_trace *trace, pen_watch before, bool changed) {
    if (changed)
        trace->had_effect = true;
    else
        trace_read(trace, before);
}

static pen_access store(pen_core *core, uint32_t address, unsigned bytes, uint32_t value, pen_trace *trace) {
    uint8_t *place;
    if (!pen_core_find_ram(core, address, bytes, &place)) {
        PEN_ACCESS_TRY(check_alignment(core, address, bytes));
        trace->had_effect = true;
        return core->port->store(&core->agent, address, bytes, value);
    }
    pen_watch before = watch_ram(place, address);
    bool changed = pen_core_store_ram(core, address, place, bytes, value);
    if (address < PEN_L1_BYTES)
        trace_l1_write(trace, before, changed);
    else
        trace_add(trace, trace->local_writes, &trace->local_count, PEN_MAX_LOCAL_WRITES, before);
    return PEN_ACCESS_DONE;
}

pen_access pen_core_load_word(pen_core *core, uint32_t address, uint32_t *value, pen_trace *trace) {
    return load(core, address, 4, value, trace);
}

pen_access pen_core_store_word(pen_core *core, uint32_t address, uint32_t value, pen_trace *trace) {
    return store(core, address, 4, value, trace);
}

// Other host threads may be making NoC atomics on the same word.
static pen_access atomic(pen_core *core, const pen_rv_op *op, pen_trace *trace) {
    uint32_t address = core->x[op->rs1];
    PEN_ACCESS_TRY(check_alignment(core, address, 4));
    if (address >= PEN_L1_BYTES)
        return pen_fault(&core->agent, PEN_UNDEFINED, "an atomic at 0x%x, which is not in L1", address);
    pen_word *word = (pen_word *)(core->l1 + address);
    uint32_t old = pen_shared_load(word), next;
    do
        next = pen_rv_amo(op->opcode, old, core->x[op->rs2]);
    while (!pen_shared_replace(word, &old, next));
    if (next != old)
        pen_code_written(core->code, address, sizeof next);
    trace_l1_write(trace, (pen_watch){word, old, address}, next != old);
    core->x[op->rd] = old;
    return PEN_ACCESS_DONE;
}

static pen_access read_csr(pen_core *core, uint32_t csr, uint32_t *value) {
    switch (csr) {
    case PEN_CSR_MSTATUS: *value = PEN_CSR_MSTATUS_VALUE; break;
    case PEN_CSR_MISA: *value = PEN_CSR_MISA_VALUE; break;
    case PEN_CSR_MHARTID: *value = 0; break;
    case PEN_CSR_MCYCLE:
    case PEN_CSR_CYCLE: return core->port->read_clock(&core->agent, core->agent.tile, value);
    case PEN_CSR_MCYCLEH:
    case PEN_CSR_CYCLEH: *value = core->port->clock_high(&core->agent, core->agent.tile); break;
    case PEN_CSR_CFG0 ... PEN_CSR_LAST_CUSTOM: *value = core->csrs[csr - PEN_CSR_CFG0]; break;
    default: return pen_fault(&core->agent, PEN_UNSUPPORTED, "CSR 0x%x", csr);
    }
    return PEN_ACCESS_DONE;
}

static pen_access access_csr(pen_core *core, const pen_rv_op *op) {
    bool immediate = op->opcode >= PEN_RV_CSRRWI;
    unsigned action = immediate ? op->opcode - PEN_RV_CSRRWI + PEN_RV_CSRRW : op->opcode;
    uint32_t operand = immediate ? op->rs1 : core->x[op->rs1], old;
    PEN_ACCESS_TRY(read_csr(core, op->imm, &old));
    if (action == PEN_RV_CSRRW || op->rs1 != 0) {
        if (op->imm < PEN_CSR_CFG0 || op->imm > PEN_CSR_LAST_CUSTOM)
            return pen_fault(&core->agent, PEN_UNSUPPORTED, "a write to CSR 0x%x", op->imm);
        uint32_t *csr = &core->csrs[op->imm - PEN_CSR_CFG0];
        *csr = action == PEN_RV_CSRRW ? operand : action == PEN_RV_CSRRS ? old | operand : old & ~operand;
    }
    core->x[op->rd] = old;
    return PEN_ACCESS_DONE;
}

static void compute_float(pen_core *core, const pen_rv_op *op) {
    const char *operands = pen_rv_layout_of(pen_rv_row_of(op->opcode)->format)->operands;
    const uint32_t *sources = operands[2] == 's' ? core->x : core->f;
    uint32_t *results = operands[0] == 'd' ? core->x : core->f;
    results[op->rd] = pen_rv_float(op->opcode, sources[op->rs1], core->f[op->rs2], core->f[op->imm]);
}

// Instructions whose effects a trace does not follow.
static pen_access execute_rare(pen_core *core, const pen_rv_op *op, pen_trace *trace) {
    trace->had_effect = true;
    switch (op->opcode) {
    case PEN_RV_FLW: return pen_core_load_word(core, core->x[op->rs1] + op->imm, &core->f[op->rd], trace);
    case PEN_RV_FSW: return pen_core_store_word(core, core->x[op->rs1] + op->imm, core->f[op->rs2], trace);
    case PEN_RV_FMADD_S ... PEN_RV_FMV_W_X: compute_float(core, op); return PEN_ACCESS_DONE;
    case PEN_RV_CSRRW ... PEN_RV_CSRRCI: return access_csr(core, op);
    case PEN_RV_TENSIX: return core->port->store(&core->agent, PEN_INSTRN_BUF_BASE, 4, op->imm);
    case PEN_RV_ECALL: return core->port->ecall(core);
    case PEN_RV_EBREAK: return pen_fault(&core->agent, PEN_UNSUPPORTED, "ebreak, with no debugger to resume the core");
    default:
        if (pen_rv_is_unlisted(op->imm))
            return pen_fault(&core->agent, PEN_UNSUPPORTED, "Zfh, V and interrupts are not emulated");
        return pen_fault(&core->agent, PEN_UNDEFINED, "the cores have no such instruction");
    }
}

static pen_access jump(pen_core *core, uint32_t target, unsigned link) {
    if (target % 4)
        return pen_fault(&core->agent, PEN_MISALIGNED, "a jump to 0x%x", target);
    if (target >= PEN_L1_BYTES)
        return pen_fault(&core->agent, PEN_BAD_ADDRESS, "a jump to 0x%x, which is not in L1", target);
    core->x[link] = core->pc + 4;
    core->pc = target;
    return PEN_ACCESS_DONE;
}

#define REGISTER_FORM(name, value)                                 \
    case PEN_RV_##name:                                            \
        x[op->rd] = pen_rv_compute_##name(x[op->rs1], x[op->rs2]); \
        break;
#define IMMEDIATE_FORM(name, value)                             \
    case PEN_RV_##name:                                         \
        x[op->rd] = pen_rv_compute_##name(x[op->rs1], op->imm); \
        break;
#define BOTH_FORMS(name, immediate, value) REGISTER_FORM(name, value) IMMEDIATE_FORM(immediate, value)
#define BRANCH(name, condition)                            \
    case PEN_RV_##name:                                    \
        if (pen_rv_compute_##name(x[op->rs1], x[op->rs2])) \
            return jump(core, op->imm, PEN_RV_SINK);       \
        break;
#define LOAD(name, type)                                                                \
    case PEN_RV_##name:                                                                 \
        PEN_ACCESS_TRY(load(core, x[op->rs1] + op->imm, sizeof(type), &loaded, trace)); \
        x[op->rd] = (uint32_t)(type)loaded;                                             \
        break;
#define STORE(name, type) \
    case PEN_RV_##name: PEN_ACCESS_TRY(store(core, x[op->rs1] + op->imm, sizeof(type), x[op->rs2], trace)); break;

static inline __attribute__((always_inline)) pen_access execute(pen_core *core, const pen_rv_op *op, pen_trace *trace) {
    uint32_t *x = core->x, loaded;
    switch (op->opcode) {
        PEN_RV_ARITHMETIC(BOTH_FORMS, REGISTER_FORM, IMMEDIATE_FORM)
        PEN_RV_BRANCHES(BRANCH)
        PEN_RV_LOADS(LOAD)
        PEN_RV_STORES(STORE)
    case PEN_RV_JAL: return jump(core, op->imm, op->rd);
    case PEN_RV_JALR: return jump(core, (x[op->rs1] + op->imm) & ~1U, op->rd);
    case PEN_RV_FENCE: break;
    case PEN_RV_AMOADD_W ... PEN_RV_AMOSWAP_W: PEN_ACCESS_TRY(atomic(core, op, trace)); break;
    default: PEN_ACCESS_TRY(execute_rare(core, op, trace));
    }
    core->pc += 4;
    return PEN_ACCESS_DONE;
}

pen_access pen_core_execute(pen_core *core, const pen_rv_op *op, pen_trace *trace) {
    return execute(core, op, trace);
}

const pen_rv_op *pen_core_fetch(pen_core *core) {
    if (!pen_core_has_valid_pc(core))
        return NULL;
    const pen_rv_op *op = pen_core_find_op(core);
    return op && op->opcode != PEN_RV_UNKNOWN ? op : pen_code_load(core->code_cache, core->code, core->l1, core->pc);
}

static pen_access observe_and_execute(pen_core *core, const pen_rv_op *op, pen_trace *trace) {
    const pen_emu_bus *bus = core->agent.bus;
    uint32_t address = bus->observers ? pen_core_address_of(core, op) : PEN_NO_ADDRESS;
    for (pen_observer *observer = bus->observers; PEN_UNLIKELY(observer); observer = observer->next)
        if (observer->holds && observer->holds(observer, core, op, address))
            return PEN_ACCESS_BLOCKED;
    PEN_OBSERVE(bus, starting, core, op, address);
    PEN_ACCESS_TRY(execute(core, op, trace));
    PEN_OBSERVE(bus, retired, core, op, address);
    return PEN_ACCESS_DONE;
}

static inline bool was_shown(const pen_core *core, const pen_rv_op *op) {
    return core->shown[pen_shown_index(op->pc)] == pen_shown_mark(op);
}

static inline void show_fetch(pen_core *core, uint32_t mark) {
    core->shown[pen_shown_index(core->pc)] = mark;
    PEN_OBSERVE(core->agent.bus, fetched, core);
}

static inline pen_access fetch_and_execute(pen_core *core, const pen_rv_op *op, pen_trace *trace) {
    if (PEN_UNLIKELY(core->agent.bus->observers) && !was_shown(core, op))
        show_fetch(core, pen_shown_mark(op));
    return observe_and_execute(core, op, trace);
}

static pen_access decode_and_execute(pen_core *core, pen_trace *trace) {
    if (core->pc % 4)
        return pen_fault(&core->agent, PEN_MISALIGNED, "the pc is not a multiple of 4");
    if (core->pc >= PEN_L1_BYTES)
        return pen_fault(&core->agent, PEN_BAD_ADDRESS, "the pc is not in L1");
    pen_rv_op op = pen_rv_decode(pen_ram_load(core->l1 + core->pc, 4), core->pc);
    show_fetch(core, 0);
    return observe_and_execute(core, &op, trace);
}

pen_access pen_core_step(pen_core *core, pen_trace *trace) {
    const pen_rv_op *op = pen_core_fetch(core);
    core->fuel--;
    return op ? fetch_and_execute(core, op, trace) : decode_and_execute(core, trace);
}

static inline bool is_private(const pen_core *core, const pen_rv_op *op) {
    uint32_t address = pen_core_address_of(core, op);
    return address == PEN_NO_ADDRESS ? op->opcode != PEN_RV_FENCE : pen_core_is_local(core, address);
}

bool pen_core_step_observed(pen_core *core) {
    const pen_emu_bus *bus = core->agent.bus;
    if (bus->observers->step && !bus->observers->next)
        return bus->observers->step(bus->observers, core);
    pen_trace ignored;
    const pen_rv_op *op = NULL;
    while (core->fuel > 0) {
        pen_trace_start(&ignored);
        core->fuel--;
        op = pen_core_fetch_after(core, op);
        if (op && bus->skips_repeats && was_shown(core, op) && is_private(core, op)) {
            if (execute(core, op, &ignored) != PEN_ACCESS_DONE)
                return false;
        } else {
            pen_access result = op ? fetch_and_execute(core, op, &ignored) : decode_and_execute(core, &ignored);
            if (result != PEN_ACCESS_DONE || core->state != PEN_CORE_RUNNING || core->gives_way)
                return false;
        }
        if (op && pen_core_polls_again(core, op))
            break;
    }
    return true;
}
