#include "emulator/check/probe.h"

#include "emulator/riscv/memory.h"
#include "emulator/tile/registers.h"

enum { PATH_STEPS = 96, SEARCH_STEPS = 4 * PATH_STEPS, MAX_STORES = 12, CACHE_LINES = 4, RESULT_REGISTER = 10 };

typedef struct {
    uint32_t pc, steps;
    uint32_t x[PEN_RV_REGISTERS + 1];
    uint64_t tainted; // mask of the registers that depend on the load
    bool used, had_effect;
    uint32_t reload_pc;                   // of another load of the same word: compilers peel a loop's first round
    unsigned evictions, reload_evictions; // of the data cache's lines, and how many of them came before that load
    unsigned store_count;
    struct {
        uint32_t address, value;
        bool tainted;
    } stores[MAX_STORES]; // words of local RAM
} path;

static path start_path(const pen_core *core) {
    path p = {.pc = core->pc};
    memcpy(p.x, core->x, sizeof p.x);
    return p;
}

static bool fetch(const pen_core *core, path *p, pen_rv_op *op) {
    if (p->steps++ == PATH_STEPS || p->pc % 4 || p->pc >= PEN_L1_BYTES)
        return false;
    const pen_rv_op *decoded = pen_code_find(core->code_cache->arena, core->code, p->pc);
    *op = decoded && decoded->opcode != PEN_RV_UNKNOWN ? *decoded
                                                       : pen_rv_decode(pen_ram_load(core->l1 + p->pc, 4), p->pc);
    return true;
}

static bool is_tainted(const path *p, unsigned reg) {
    return p->tainted >> reg & 1;
}

static void set(path *p, unsigned rd, uint32_t value, bool tainted) {
    p->x[rd] = value;
    p->tainted = (p->tainted & ~(1ULL << rd)) | (uint64_t)tainted << rd;
}

static unsigned find_store(const path *p, uint32_t address) {
    unsigned index = 0;
    while (index < p->store_count && p->stores[index].address != address)
        index++;
    return index;
}

// The word around `address`. Registers that cannot be read without effect give 0.
static uint32_t peek(const pen_core *core, const path *p, uint32_t address, bool *tainted) {
    address -= address % 4;
    unsigned index = find_store(p, address);
    *tainted = index < p->store_count && p->stores[index].tainted;
    if (index < p->store_count)
        return p->stores[index].value;
    uint8_t *place;
    if (pen_core_find_ram(core, address, 4, &place))
        return pen_ram_load(place, 4);
    const pen_word *counter = pen_registers_counter(core->agent.tile, address);
    return counter ? *counter : 0;
}

// A stack may be in L1, so a store that is based on the stack pointer is no effect.
static void store(const pen_core *core, path *p, const pen_rv_op *op, unsigned bytes) {
    uint32_t address = p->x[op->rs1] + op->imm, aligned = address - address % 4;
    unsigned index = find_store(p, aligned);
    p->used |= is_tainted(p, op->rs2);
    if ((!pen_core_is_local(core, address) && op->rs1 != PEN_RV_SP) || index == MAX_STORES) {
        p->had_effect = true;
        return;
    }
    bool tainted;
    uint32_t word = peek(core, p, address, &tainted), mask = UINT32_MAX >> (32 - 8 * bytes) << address % 4 * 8;
    p->stores[index].address = aligned;
    p->stores[index].value = (word & ~mask) | (p->x[op->rs2] << address % 4 * 8 & mask);
    p->stores[index].tainted = is_tainted(p, op->rs2) || (tainted && bytes < 4);
    p->store_count += index == p->store_count;
}

static uint32_t load(const pen_core *core, path *p, uint32_t address, bool *tainted) {
    p->evictions += address < PEN_L1_BYTES;
    return peek(core, p, address, tainted) >> address % 4 * 8;
}

#define REGISTER_FORM(name, value)                                                                     \
    case PEN_RV_##name:                                                                                \
        set(p, op->rd, pen_rv_compute_##name(a, b), is_tainted(p, op->rs1) || is_tainted(p, op->rs2)); \
        p->used |= op->rd != PEN_RV_SINK && is_tainted(p, op->rd);                                     \
        break;
#define IMMEDIATE_FORM(name, value)                                                                  \
    case PEN_RV_##name:                                                                              \
        set(p, op->rd, pen_rv_compute_##name(a, op->imm),                                            \
            PEN_RV_##name != PEN_RV_LUI && PEN_RV_##name != PEN_RV_AUIPC && is_tainted(p, op->rs1)); \
        break;
#define BOTH_FORMS(name, immediate, value) REGISTER_FORM(name, value) IMMEDIATE_FORM(immediate, value)
#define BRANCH(name, condition)                                \
    case PEN_RV_##name:                                        \
        p->pc = pen_rv_compute_##name(a, b) ? op->imm : p->pc; \
        return is_tainted(p, op->rs1) || is_tainted(p, op->rs2);
#define LOAD(name, type)                                          \
    case PEN_RV_##name:                                           \
        p->used |= is_tainted(p, op->rs1);                        \
        b = (uint32_t)(type)load(core, p, a + op->imm, &tainted); \
        set(p, op->rd, b, tainted);                               \
        break;
#define STORE(name, type) \
    case PEN_RV_##name: store(core, p, op, sizeof(type)); break;

// True if the instruction is a branch that depends on the load.
static bool step(const pen_core *core, path *p, const pen_rv_op *op) {
    uint32_t a = p->x[op->rs1], b = p->x[op->rs2];
    bool tainted;
    p->pc += 4;
    switch (op->opcode) {
        PEN_RV_ARITHMETIC(BOTH_FORMS, REGISTER_FORM, IMMEDIATE_FORM)
        PEN_RV_BRANCHES(BRANCH)
        PEN_RV_LOADS(LOAD)
        PEN_RV_STORES(STORE)
    case PEN_RV_JAL:
    case PEN_RV_JALR:
        set(p, op->rd, p->pc, false);
        p->pc = op->opcode == PEN_RV_JAL ? op->imm : (a + op->imm) & ~1U;
        break;
    case PEN_RV_FENCE:
    case PEN_RV_AMOADD_W ... PEN_RV_AMOSWAP_W: p->evictions += CACHE_LINES; break;
    case PEN_RV_TENSIX: p->had_effect = true; break;
    default: break;
    }
    return false;
}

typedef struct {
    const pen_core *core;
    uint32_t pc, address; // of the load
    unsigned steps_left;
    pen_load_purpose purpose;
} search;

static bool loads(const path *p, const pen_rv_op *op, uint32_t address) {
    return op->opcode >= PEN_RV_LW && op->opcode <= PEN_RV_LHU && p->x[op->rs1] + op->imm == address;
}

// Goes both ways at each branch that depends on the load. True if a path loops through it with no effect.
static bool reaches_load(search *s, path p) {
    for (pen_rv_op op; s->steps_left > 0 && !(p.had_effect && s->purpose.tested) && fetch(s->core, &p, &op);) {
        s->steps_left--;
        bool reloads = loads(&p, &op, s->address);
        if (reloads && (op.pc == s->pc || op.pc == p.reload_pc)) {
            s->purpose.unfenced = p.evictions - (op.pc == s->pc ? 0 : p.reload_evictions) < CACHE_LINES;
            return !p.had_effect;
        }
        s->purpose.returned |= op.opcode == PEN_RV_JALR && op.rd == PEN_RV_SINK && is_tainted(&p, RESULT_REGISTER);
        bool tests = step(s->core, &p, &op);
        if (reloads) {
            p.tainted |= 1ULL << op.rd;
            p.reload_pc = op.pc;
            p.reload_evictions = p.evictions;
        }
        s->purpose.used |= p.used || tests;
        if (!tests)
            continue;
        s->purpose.tested = true;
        path lower = p; // is the likelier to loop
        lower.pc = PEN_MIN(op.imm, op.pc + 4);
        p.pc = PEN_MAX(op.imm, op.pc + 4);
        if (reaches_load(s, lower))
            return true;
    }
    return false;
}

pen_load_purpose pen_probe_purpose(const pen_core *core, const pen_rv_op *load, uint32_t address) {
    search s = {.core = core, .pc = load->pc, .address = address, .steps_left = SEARCH_STEPS};
    path p = start_path(core);
    p.tainted = 1ULL << load->rd;
    s.purpose.polled = reaches_load(&s, p) && s.purpose.tested;
    s.purpose.unfenced &= s.purpose.polled;
    return s.purpose;
}

bool pen_probe_is_polling(const pen_core *core, uint32_t pc, uint32_t address) {
    search s = {.core = core, .pc = pc, .address = address, .steps_left = SEARCH_STEPS};
    return reaches_load(&s, start_path(core));
}

bool pen_probe_diverges(const pen_core *core, const pen_rv_op *load, uint32_t value) {
    path real = start_path(core), other = real;
    other.x[load->rd] = value;
    for (pen_rv_op op; real.pc == other.pc && fetch(core, &real, &op);) {
        step(core, &real, &op);
        step(core, &other, &op);
    }
    return real.pc != other.pc;
}

// Whether an instruction would let a difference between two paths out of their registers.
static bool lets_out(const path *real, const path *other, const pen_rv_op *op) {
#define INSIDE(name, ...) case PEN_RV_##name:
#define BOTH_INSIDE(name, immediate, value) INSIDE(name, value) INSIDE(immediate, value)
    switch (op->opcode) {
        PEN_RV_ARITHMETIC(BOTH_INSIDE, INSIDE, INSIDE)
        PEN_RV_BRANCHES(INSIDE)
    case PEN_RV_JAL:
    case PEN_RV_JALR: return false; PEN_RV_LOADS(INSIDE) return real->x[op->rs1] != other->x[op->rs1];
    default: return real->x[op->rs1] != other->x[op->rs1] || real->x[op->rs2] != other->x[op->rs2];
    }
}

bool pen_probe_is_indifferent(const pen_core *core, const pen_rv_op *load, uint32_t value) {
    path real = start_path(core), other = real;
    other.x[load->rd] = value;
    for (pen_rv_op op; real.pc == other.pc && fetch(core, &real, &op) && !lets_out(&real, &other, &op);) {
        step(core, &real, &op);
        step(core, &other, &op);
        if (real.pc == other.pc && memcmp(real.x, other.x, PEN_RV_REGISTERS * sizeof *real.x) == 0)
            return true;
    }
    return false;
}
