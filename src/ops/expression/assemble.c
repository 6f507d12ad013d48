// The body computes two vectors, the even and the odd columns of four rows. They take turns instruction by instruction,
// which hides the multiply-add's latency and lets them share constants; or, if that needs too many registers, the
// second follows the first. Registers are allocated in one pass that evicts the value needed last (Belady). Constants
// and operands are loaded when they are needed and never spilled, and the registers left over hold constants for good.
#include "ops/expression/assemble.h"

#include "device/kernels/common/routine_place.h"
#include "ops/expression/pushes.h"

enum { SIDES = 2, REGISTERS = PEN_LREG_GENERAL_COUNT, MOST_HELD = 5, MOST_SPILLS = 64, NOWHERE = UINT8_MAX };
#define NEVER UINT32_MAX

// A value on one side: twice its index, plus the side. Both sides share a constant, which counts as side 0.
typedef uint32_t side_value;

typedef struct {
    side_value made;
    side_value inputs[PEN_SSA_INPUTS];
    uint32_t next_uses[PEN_SSA_INPUTS]; // of each input, after this instruction
    uint32_t first_use;                 // of its result
} scheduled;

typedef struct {
    uint8_t reg, spill; // NOWHERE if it has none
    bool is_stale;      // an operand whose tile has been stored to
    uint32_t next_use;
    uint32_t loads; // words spent on loading a constant
} whereabouts;

typedef struct {
    const pen_sfpu_code *code;
    pen_spill_rows spill_rows;
    value *order; // of the instructions of one side
    uint32_t order_count;
    scheduled *schedule; // of both sides, and then an entry whose inputs are the results
    uint32_t count;
    whereabouts *values;

    value held[MOST_HELD]; // constants, in the registers from the last one down
    uint32_t held_count;
    side_value owners[REGISTERS];
    uint32_t locked;      // registers that the current instruction uses
    uint64_t spills_used; // a bit for each place
    bool failed, out_of_memory;
    uint32_t late; // the register that the last instruction has yet to write
    pen_assembly out;
} assembler;

static const pen_sfpu_node *node_at(const assembler *a, side_value x) {
    return node_of(a->code, x / SIDES);
}

static bool is_reloadable(const pen_sfpu_node *node) {
    return node->kind == PEN_SSA_CONSTANT || node->kind == PEN_SSA_LOAD || node->kind == PEN_SSA_ARGUMENT ||
           node->kind == PEN_SSA_POSITION;
}

static side_value on_side(const assembler *a, value x, uint32_t side) {
    return x * SIDES + (is_constant(a->code, x) || node_of(a->code, x)->kind == PEN_SSA_ARGUMENT ? 0 : side);
}

// Scheduling.

// Depth first, with the tallest input first, so that few values wait. `loads` marks the nodes that have been seen.
static void order_from(assembler *a, value x) {
    const pen_sfpu_node *node = node_of(a->code, x);
    a->values[x].loads = 1;
    if (is_reloadable(node))
        return;
    for (;;) {
        value tallest = 0;
        for (uint32_t i = 0; i < PEN_SSA_INPUTS; i++) {
            value input = node->inputs[i];
            if (input && !a->values[input].loads &&
                (!tallest || node_of(a->code, input)->height > node_of(a->code, tallest)->height))
                tallest = input;
        }
        if (!tallest)
            break;
        order_from(a, tallest);
    }
    a->order[a->order_count++] = x;
}

static void schedule_sides(assembler *a, value result, bool take_turns) {
    a->count = SIDES * a->order_count;
    for (uint32_t i = 0; i < a->count; i++) {
        uint32_t side = take_turns ? i % SIDES : i / a->order_count;
        value x = a->order[take_turns ? i / SIDES : i % a->order_count];
        a->schedule[i].made = on_side(a, x, side);
        for (uint32_t input = 0; input < PEN_SSA_INPUTS; input++)
            a->schedule[i].inputs[input] = on_side(a, node_of(a->code, x)->inputs[input], side);
    }
    a->schedule[a->count] = (scheduled){.inputs = {on_side(a, result, 0), on_side(a, result, 1)}};
    for (size_t x = 0; x < SIDES * a->code->nodes.count; x++)
        a->values[x].next_use = NEVER;
    for (uint32_t i = a->count + 1; i--;) {
        scheduled *s = &a->schedule[i];
        s->first_use = a->values[s->made].next_use;
        for (uint32_t input = 0; input < PEN_SSA_INPUTS; input++)
            s->next_uses[input] = a->values[s->inputs[input]].next_use;
        for (uint32_t input = 0; input < PEN_SSA_INPUTS; input++)
            a->values[s->inputs[input]].next_use = i;
    }
}

// Words.

static void append(assembler *a, uint32_t word) {
    a->out_of_memory |= !PEN_ARRAY_GROW(&a->out.words);
    if (!a->out_of_memory)
        a->out.words.items[a->out.words.count++] = word;
}

// The instructions that the SFPU may fail to stall for a multiply-add's result (ISA: SFPMAD).
static bool may_read_early(uint32_t opcode) {
    return opcode == PEN_OP_SFPAND || opcode == PEN_OP_SFPOR || opcode == PEN_OP_SFPIADD || opcode == PEN_OP_SFPSHFT ||
           opcode == PEN_OP_SFPSWAP;
}

// `reads` is a mask of registers.
static void emit(assembler *a, uint32_t word, uint32_t reads) {
    uint32_t opcode = pen_opcode(word);
    if (reads & a->late && may_read_early(opcode))
        append(a, pen_routine_word(PEN_INSN(SFPNOP)));
    append(a, pen_routine_word(word));
    a->out.cycles += 1 + !!(reads & a->late) + (opcode == PEN_OP_SFPSWAP);
    a->late = opcode == PEN_OP_SFPMAD || opcode == PEN_OP_SFPMUL24 ? 1u << pen_decode_SFPMAD(word).vd : 0;
}

static uint32_t load_constant(assembler *a, uint32_t reg, uint32_t pattern) {
    uint32_t low = (uint16_t)pattern, high = pattern >> 16;
    if (low && (!high || pattern == (uint32_t)(int16_t)low)) {
        emit(a, PEN_INSN(SFPLOADI, .vd = reg, .mod0 = high ? PEN_SFPLOADI_INT16 : PEN_SFPLOADI_UINT16, .imm16 = low),
             0);
        return 1;
    }
    emit(a, PEN_INSN(SFPLOADI, .vd = reg, .mod0 = PEN_SFPLOADI_BF16, .imm16 = high), 0);
    if (low)
        emit(a, PEN_INSN(SFPLOADI, .vd = reg, .mod0 = PEN_SFPLOADI_LOWER, .imm16 = low), 0);
    return low ? 2 : 1;
}

// A spill keeps every bit, so it moves as an integer.
static pen_SFPLOAD spill_fields(const assembler *a, uint32_t reg, uint32_t place) {
    return (pen_SFPLOAD){.imm10 = a->spill_rows.first + place * PEN_SFPU_ODD_COLUMNS,
                         .addr_mod = PEN_ROUTINE_ADDR_MOD,
                         .mod0 = PEN_SFPU_FMT_INT32,
                         .vd = reg};
}

// For an argument or a position. Returns the number of words.
static uint32_t load_by_core(assembler *a, uint32_t reg, side_value x) {
    pen_core_words words = pen_push_number(node_at(a, x), x % SIDES, reg);
    for (uint32_t i = 0; i < words.count; i++)
        append(a, words.items[i]);
    a->out.cycles += words.count;
    a->late = 0;
    return words.count;
}

// Puts a copy of a value in a register, from wherever it is.
static void fetch(assembler *a, uint32_t reg, side_value x) {
    const pen_sfpu_node *node = node_at(a, x);
    whereabouts *place = &a->values[x];
    if (place->reg != NOWHERE)
        emit(a, PEN_INSN(SFPMOV, .vd = reg, .vc = place->reg), 1u << place->reg);
    else if (node->kind == PEN_SSA_CONSTANT)
        place->loads += load_constant(a, reg, node->word);
    else if (node->kind == PEN_SSA_ARGUMENT)
        place->loads += load_by_core(a, reg, x);
    else if (node->kind == PEN_SSA_POSITION)
        load_by_core(a, reg, x);
    else if (node->kind == PEN_SSA_LOAD && !place->is_stale)
        emit(a, node->word | PEN_INSN(SFPLOAD, .vd = reg, .imm10 = x % SIDES * PEN_SFPU_ODD_COLUMNS), 0);
    else
        emit(a, pen_encode_SFPLOAD(spill_fields(a, reg, place->spill)), 0);
}

// Registers.

// Those of device/firmware/boot.h, and the hardware's own.
static uint8_t constant_register(uint32_t pattern) {
    static const float kept[] = {[PEN_LREG_ZERO] = 0,        [PEN_LREG_ONE] = 1,          [PEN_LREG_CONST0] = -1,
                                 [PEN_LREG_CONST1] = LOG2_E, [PEN_LREG_CONST2] = ROUNDER, [PEN_LREG_CONST3] = LN_2};
    for (uint32_t reg = PEN_LREG_ZERO; reg < PEN_COUNT(kept); reg++)
        if (pen_f32_bits(kept[reg]) == pattern)
            return reg;
    return NOWHERE;
}

static uint32_t free_registers(const assembler *a) {
    return REGISTERS - a->held_count;
}

static bool is_free_to_evict(const assembler *a, side_value x) {
    return (is_reloadable(node_at(a, x)) && !a->values[x].is_stale) || a->values[x].spill != NOWHERE;
}

static void spill(assembler *a, uint32_t reg) {
    uint32_t place = __builtin_ctzll(~a->spills_used | 1ull << (MOST_SPILLS - 1));
    a->failed |= place == MOST_SPILLS - 1 || place / SIDES >= a->spill_rows.count / PEN_SFPU_ROWS;
    a->spills_used |= 1ull << place;
    a->out.spills = true;
    a->values[a->owners[reg]].spill = place;
    pen_SFPLOAD f = spill_fields(a, reg, place);
    emit(a, PEN_INSN(SFPSTORE, .imm10 = f.imm10, .addr_mod = f.addr_mod, .mod0 = f.mod0, .vd = reg), 1u << reg);
}

static void disown(assembler *a, uint32_t reg) {
    a->values[a->owners[reg]].reg = NOWHERE;
    a->owners[reg] = 0;
}

static uint32_t lock(assembler *a, uint32_t reg) {
    a->locked |= 1u << reg;
    return reg;
}

static uint32_t allocate(assembler *a) {
    uint32_t victim = 0;
    uint64_t best = 0;
    for (uint32_t reg = 0; reg < free_registers(a); reg++) {
        side_value x = a->owners[reg];
        if (a->locked >> reg & 1)
            continue;
        if (!x)
            return lock(a, reg);
        uint64_t score = 1 + ((uint64_t)is_free_to_evict(a, x) << 32 | a->values[x].next_use);
        if (score > best)
            best = score, victim = reg;
    }
    a->failed |= !best;
    if (best && !is_free_to_evict(a, a->owners[victim]))
        spill(a, victim);
    disown(a, victim);
    return lock(a, victim);
}

static void own(assembler *a, uint32_t reg, side_value x) {
    a->owners[reg] = x;
    a->values[x].reg = reg;
}

static uint32_t load_to_read(assembler *a, side_value x) {
    if (a->values[x].reg != NOWHERE)
        return a->values[x].reg;
    uint32_t reg = allocate(a);
    fetch(a, reg, x);
    own(a, reg, x);
    return reg;
}

static bool dies_in_register(const assembler *a, side_value x) {
    return a->values[x].next_use == NEVER && a->values[x].reg < free_registers(a);
}

// A register with the value, which no value owns. The value's own is taken if it can be loaded again and none is free.
static uint32_t load_to_overwrite(assembler *a, side_value x) {
    uint32_t reg = a->values[x].reg;
    bool is_full = true;
    for (uint32_t other = 0; other < free_registers(a); other++)
        is_full &= a->owners[other] || a->locked >> other & 1;
    if (dies_in_register(a, x) || (is_full && reg < free_registers(a) && is_free_to_evict(a, x))) {
        disown(a, reg);
        return reg;
    }
    reg = allocate(a);
    fetch(a, reg, x);
    return reg;
}

static void release_dead_inputs(assembler *a, const scheduled *s) {
    for (uint32_t i = 0; i < PEN_SSA_INPUTS; i++) {
        whereabouts *place = &a->values[s->inputs[i]];
        if (!s->inputs[i] || place->next_use != NEVER)
            continue;
        if (place->spill != NOWHERE)
            a->spills_used &= ~(1ull << place->spill);
        if (place->reg < free_registers(a)) {
            a->locked &= ~(1u << place->reg);
            disown(a, place->reg);
        }
    }
}

// Instructions. Each of these returns the register of its result.

static uint32_t assemble_plain(assembler *a, const scheduled *s, uint32_t word) {
    uint32_t regs[PEN_SSA_INPUTS] = {0}, reads = 0;
    side_value inputs[PEN_SSA_INPUTS];
    memcpy(inputs, s->inputs, sizeof inputs);
    bool commutes = word == PEN_INSN(SFPXOR) || word == PEN_INSN(SFPIADD, .mod1 = PEN_SFPIADD_CC_NONE);
    if (commutes && !dies_in_register(a, inputs[PEN_IN_VD]) && dies_in_register(a, inputs[PEN_IN_VC]))
        inputs[PEN_IN_VC] = s->inputs[PEN_IN_VD], inputs[PEN_IN_VD] = s->inputs[PEN_IN_VC];
    for (uint32_t i = 0; i < PEN_SSA_INPUTS; i++)
        if (inputs[i]) {
            regs[i] = i == PEN_IN_VD ? load_to_overwrite(a, inputs[i]) : load_to_read(a, inputs[i]);
            reads |= 1u << regs[i];
        }
    release_dead_inputs(a, s);
    if (!inputs[PEN_IN_VD])
        regs[PEN_IN_VD] = allocate(a);
    uint32_t fields =
        PEN_INSN(SFPMAD, .va = regs[PEN_IN_VA], .vb = regs[PEN_IN_VB], .vc = regs[PEN_IN_VC], .vd = regs[PEN_IN_VD]);
    emit(a, word | (fields & PEN_OPERAND_BITS), reads);
    return regs[PEN_IN_VD];
}

// The input that is not kept may be a register that cannot be written, if it may stand in VD (ISA: SFPSWAP).
static uint32_t assemble_extreme(assembler *a, const scheduled *s, uint32_t word, bool is_minimum) {
    uint32_t kept = load_to_overwrite(a, s->inputs[PEN_IN_VD]), other = a->values[s->inputs[PEN_IN_VC]].reg;
    if (other < REGISTERS || other > PEN_LREG_CONST0)
        other = load_to_overwrite(a, s->inputs[PEN_IN_VC]);
    emit(a, word | PEN_INSN(SFPSWAP, .vd = is_minimum ? kept : other, .vc = is_minimum ? other : kept),
         1u << kept | 1u << other);
    release_dead_inputs(a, s);
    return kept;
}

// Whatever runs between the test and SFPENCC writes only the lanes that passed, so all registers are found before.
static uint32_t assemble_select(assembler *a, const scheduled *s, uint32_t test) {
    side_value left = s->inputs[PEN_IN_VA];
    uint32_t vd = left ? load_to_read(a, left) : 0, vc = load_to_read(a, s->inputs[PEN_IN_VC]);
    if (vd >= REGISTERS) { // ttsim compares only a general register
        vd = allocate(a);
        fetch(a, vd, left);
    }
    uint32_t result = load_to_overwrite(a, s->inputs[PEN_IN_VD]);
    emit(a, test | (PEN_INSN(SFPGT, .vd = vd, .vc = vc) & PEN_OPERAND_BITS), (left ? 1u << vd : 0) | 1u << vc);
    fetch(a, result, s->inputs[PEN_IN_VB]);
    emit(a, PEN_INSN(SFPENCC), 0);
    release_dead_inputs(a, s);
    return result;
}

// If the tile's operand is still to be used, it is loaded first, and from then on is a value like any other.
static void save_operand(assembler *a, const scheduled *s, uint32_t rows) {
    for (const scheduled *later = s + 1; later < a->schedule + a->count; later++)
        for (uint32_t i = 0; i < PEN_SSA_INPUTS; i++) {
            side_value x = later->inputs[i];
            const pen_sfpu_node *node = node_at(a, x);
            if (node->kind != PEN_SSA_LOAD || x % SIDES != s->made % SIDES ||
                pen_decode_SFPLOAD(node->word).imm10 != rows)
                continue;
            load_to_read(a, x);
            a->values[x].is_stale = true;
            a->values[x].next_use = later - a->schedule;
            return;
        }
}

static void assemble_store(assembler *a, const scheduled *s, uint32_t word) {
    uint32_t reg = load_to_read(a, s->inputs[PEN_IN_VC]);
    if (reg > PEN_LREG_CONST0) // ISA: SFPSTORE
        reg = load_to_overwrite(a, s->inputs[PEN_IN_VC]);
    save_operand(a, s, pen_decode_SFPSTORE(word).imm10);
    emit(a, word | PEN_INSN(SFPSTORE, .vd = reg, .imm10 = s->made % SIDES * PEN_SFPU_ODD_COLUMNS), 1u << reg);
    release_dead_inputs(a, s);
}

static void lock_inputs(assembler *a, const scheduled *s) {
    a->locked = 0;
    for (uint32_t i = 0; i < PEN_SSA_INPUTS; i++)
        if (s->inputs[i]) {
            a->values[s->inputs[i]].next_use = s->next_uses[i];
            if (a->values[s->inputs[i]].reg < REGISTERS)
                lock(a, a->values[s->inputs[i]].reg);
        }
}

static void assemble_setup(assembler *a) {
    for (size_t x = 0; x < SIDES * a->code->nodes.count; x++)
        a->values[x] = (whereabouts){NOWHERE, NOWHERE};
    for (size_t i = 0; i < a->code->constants.count; i++)
        a->values[on_side(a, a->code->constants.items[i], 0)].reg =
            constant_register(bits_of(a->code, a->code->constants.items[i]));
    memset(a->owners, 0, sizeof a->owners);
    a->spills_used = a->late = a->out.words.count = 0;
    a->out.spills = a->failed = false;
    for (uint32_t i = 0; i < a->held_count; i++) {
        fetch(a, REGISTERS - 1 - i, on_side(a, a->held[i], 0));
        a->values[on_side(a, a->held[i], 0)].loads = 0;
        own(a, REGISTERS - 1 - i, on_side(a, a->held[i], 0));
    }
    if (a->held_count)
        append(a, PEN_ROUTINE_RETURN);
    a->out.body = a->out.words.count;
    a->out.cycles = 0;
}

static void assemble_once(assembler *a) {
    assemble_setup(a);
    const scheduled *s = a->schedule;
    for (; s < a->schedule + a->count && !a->failed; s++) {
        const pen_sfpu_node *node = node_at(a, s->made);
        lock_inputs(a, s);
        if (node->kind == PEN_SSA_STORE) {
            assemble_store(a, s, node->word);
            continue;
        }
        own(a,
            node->kind == PEN_SSA_PLAIN    ? assemble_plain(a, s, node->word)
            : node->kind == PEN_SSA_SELECT ? assemble_select(a, s, node->word)
                                           : assemble_extreme(a, s, node->word, node->kind == PEN_SSA_MINIMUM),
            s->made);
        a->values[s->made].next_use = s->first_use;
    }
    if (a->failed)
        return;
    lock_inputs(a, s);
    for (uint32_t side = 0; side < SIDES && s->inputs[side]; side++) {
        uint32_t reg = load_to_read(a, s->inputs[side]);
        a->out.results[side] = reg > PEN_LREG_CONST0 ? load_to_overwrite(a, s->inputs[side]) : reg; // ISA: SFPSTORE
    }
    append(a, PEN_ROUTINE_RETURN);
}

// The constant that the last pass spent most words on; 0 if it loaded none.
static value dearest_constant(const assembler *a) {
    value dearest = 0;
    for (uint32_t i = 0; i <= a->count; i++)
        for (uint32_t input = 0; input < PEN_SSA_INPUTS; input++) {
            side_value x = a->schedule[i].inputs[input];
            if (a->values[x].loads > a->values[on_side(a, dearest, 0)].loads)
                dearest = x / SIDES;
        }
    return dearest;
}

// Holds one more constant in each pass, for as long as that helps, and leaves the fastest words so far in `best`.
// Tells whether the registers were enough for this schedule.
static bool assemble_best(assembler *a, pen_assembly *best) {
    bool fits = false;
    a->held_count = 0;
    for (uint32_t cycles = NEVER;;) {
        assemble_once(a);
        fits |= !a->failed && !a->out.spills;
        if (a->failed || a->out.cycles >= cycles)
            return fits;
        cycles = a->out.cycles;
        if (cycles < best->cycles) {
            pen_assembly slower = *best;
            *best = a->out;
            a->out = slower;
        }
        value dearest = dearest_constant(a);
        if (!dearest || a->held_count == MOST_HELD)
            return fits;
        a->held[a->held_count++] = dearest;
    }
}

// The body's rows move down a tile as it is called, and its spills move with them: all but the last four rows of one
// spare tile are lost to that.
pen_spill_rows pen_spare_rows(uint32_t used, uint32_t tiles) {
    if (tiles <= used)
        return (pen_spill_rows){0};
    return (pen_spill_rows){used * PEN_ROUTINE_TILE_ROWS, (tiles - used - 1) * PEN_ROUTINE_TILE_ROWS + PEN_SFPU_ROWS};
}

pen_status pen_assemble(const pen_sfpu_code *code, value result, pen_spill_rows spill_rows, pen_assembly *assembly,
                        pen_error *err) {
    size_t nodes = code->nodes.count;
    assembler a = {code, spill_rows, .order = malloc(nodes * sizeof *a.order),
                   .schedule = malloc((SIDES * nodes + 1) * sizeof *a.schedule),
                   .values = calloc(SIDES * nodes, sizeof *a.values)};
    pen_assembly best = {.cycles = NEVER};
    a.out_of_memory = code->out_of_memory || !a.order || !a.schedule || !a.values;
    if (!a.out_of_memory) {
        order_from(&a, result);
        for (value x = 1; !result && x < nodes; x++)
            if (node_of(code, x)->kind == PEN_SSA_STORE)
                order_from(&a, x);
        schedule_sides(&a, result, true);
        if (!assemble_best(&a, &best)) {
            schedule_sides(&a, result, false);
            assemble_best(&a, &best);
        }
    }
    free(a.order), free(a.schedule), free(a.values), free(a.out.words.items);
    if (a.out_of_memory || best.cycles == NEVER) {
        free(best.words.items);
        return a.out_of_memory ? pen_fail_no_memory(err)
                               : pen_fail(err, PEN_ERR_UNSUPPORTED, "the expression needs more room than Dest has");
    }
    *assembly = best;
    return PEN_OK;
}
