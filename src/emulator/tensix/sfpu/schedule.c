// SFPLOADMACRO.md. All instructions of one cycle read the registers and flags as the cycle found them, and the MAD
// sub-unit's results land a cycle later. Kernels rely on both. ttsim has none of this.
#include "emulator/tensix/sfpu/schedule.h"

// A byte of a sequence word
enum { WHAT_MASK = 7, DELAY_SHIFT = 3, USE_MACRO_LREG = 0x40, REPLACE_VB = 0x80, KEEP_STORE_VD = 0x80 };
enum { DO_NOTHING, DO_UNDEFINED, DO_NOP, DO_STORE, DO_TEMPLATE0 };

// The misc word
enum { STORE_FORMAT_MASK = 15, USE_LOAD_FORMAT_SHIFT = 4, COUNT_INSTRUCTIONS_SHIFT = 8 };

pen_sfpu_op pen_sfpu_decode_any(uint32_t instruction) {
    return pen_sfpu_decode(pen_opcode(instruction), instruction);
}

pen_sfpu_unit pen_sfpu_unit_of(unsigned opcode) {
    switch (opcode) {
    case PEN_OP_SFPNOP:
    case PEN_OP_SFPLOAD:
    case PEN_OP_SFPLOADI:
    case PEN_OP_SFPLOADMACRO: return PEN_SFPU_LOAD;
    case PEN_OP_SFPMAD:
    case PEN_OP_SFPADD:
    case PEN_OP_SFPMUL:
    case PEN_OP_SFPADDI:
    case PEN_OP_SFPMULI:
    case PEN_OP_SFPMUL24:
    case PEN_OP_SFPLUT:
    case PEN_OP_SFPLUTFP32: return PEN_SFPU_MAD;
    case PEN_OP_SFPSHFT2:
    case PEN_OP_SFPSTOCHRND: return PEN_SFPU_ROUND;
    case PEN_OP_SFPSTORE: return PEN_SFPU_STORE;
    default: return PEN_SFPU_SIMPLE;
    }
}

static bool same_in_all_columns(const pen_sfpu *sfpu) {
    for (unsigned index = 0; index <= PEN_SFPU_CONFIG_MACRO_MISC; index++) {
        const uint32_t *columns = sfpu->macro_config[index];
        if (memcmp(columns, columns + 1, (PEN_SFPU_ROW_LANES - 1) * sizeof *columns) != 0)
            return false;
    }
    return true;
}

// A sub-unit does nothing with an instruction that is not its own.
static pen_sfpu_op instantiate(const pen_sfpu *sfpu, pen_sfpu_unit unit, unsigned bits, unsigned vd) {
    unsigned what = bits & WHAT_MASK;
    uint32_t word = what >= DO_TEMPLATE0 ? sfpu->macro_config[PEN_SFPU_CONFIG_TEMPLATE0 + what - DO_TEMPLATE0][0]
                    : what == DO_STORE   ? PEN_INSN(SFPSTORE, .vd = 0)
                                         : (uint32_t)PEN_OP_SFPNOP << PEN_OPCODE_SHIFT;
    if (!sfpu->routines->run[pen_opcode(word)] || pen_sfpu_unit_of(pen_opcode(word)) != unit)
        return (pen_sfpu_op){.opcode = PEN_OP_SFPNOP};
    pen_sfpu_op op = pen_sfpu_decode_any(word);
    if (unit != PEN_SFPU_STORE)
        *(bits & REPLACE_VB ? &op.vb : &op.vc) = vd;
    if (bits & USE_MACRO_LREG)
        op.vd = PEN_LREG_MACRO;
    else if (unit != PEN_SFPU_STORE || !(bits & KEEP_STORE_VD))
        op.vd = vd;
    return op;
}

pen_tensix_result pen_sfpu_schedule_macro(pen_tensix *tensix, const uint32_t *config, unsigned macro,
                                          pen_sfpu_op load) {
    pen_sfpu *sfpu = &tensix->sfpu;
    if (!same_in_all_columns(sfpu))
        return PEN_FAIL_UNSUPPORTED(tensix, "the macro configuration differs between lanes");
    uint32_t sequence = sfpu->macro_config[PEN_SFPU_CONFIG_SEQUENCE0 + macro][0];
    uint32_t misc = sfpu->macro_config[PEN_SFPU_CONFIG_MACRO_MISC][0];
    for (unsigned unit = 0; unit < PEN_SFPU_MACRO_UNITS; unit++) {
        unsigned bits = sequence >> 8 * unit & UINT8_MAX, delay = (bits >> DELAY_SHIFT) % PEN_SFPU_MACRO_DELAYS;
        if ((bits & WHAT_MASK) == DO_NOTHING)
            continue;
        pen_sfpu_op op = instantiate(sfpu, unit, bits, load.vd);
        if ((bits & WHAT_MASK) == DO_UNDEFINED || (unit == PEN_SFPU_STORE && op.opcode != PEN_OP_SFPSTORE))
            return PEN_FAIL_UNDEFINED(tensix, "byte %u of macro %u's sequence, 0x%02x, names nothing to run", unit,
                                      macro, bits);
        if (unit == PEN_SFPU_STORE) {
            bool as_loaded = misc >> (USE_LOAD_FORMAT_SHIFT + macro) & 1;
            op.mod = as_loaded ? load.mod : pen_sfpu_dest_format(config, misc & STORE_FORMAT_MASK);
            op.imm = load.imm;
        }
        pen_sfpu_queue *queue = &sfpu->schedule.queue[unit];
        unsigned counts_instructions = misc >> (COUNT_INSTRUCTIONS_SHIFT + unit) & 1;
        queue->op[delay] = op;
        queue->delays |= 1U << delay;
        queue->count_instructions = (queue->count_instructions & ~(1U << delay)) | counts_instructions << delay;
    }
    return PEN_TENSIX_DONE;
}

// What a cycle began with, and what it will end with.
typedef struct {
    uint32_t lreg[PEN_LREG_COUNT][PEN_SFPU_LANES];
    pen_sfpu_conditions conditions, next_conditions;
    pen_sfpu_writes writes;
} cycle_state;

static void copy_lanes(uint32_t *to, const uint32_t *from, uint32_t mask) {
    if (mask == PEN_SFPU_ALL_LANES) {
        memcpy(to, from, PEN_SFPU_LANES * sizeof *to);
        return;
    }
    for (; mask; mask &= mask - 1)
        to[__builtin_ctz(mask)] = from[__builtin_ctz(mask)];
}

static void land(pen_sfpu *sfpu, const pen_sfpu_writes *writes) {
    for (unsigned reg = 0; reg < PEN_LREG_COUNT; reg++)
        copy_lanes(sfpu->lreg[reg], writes->value[reg], writes->lanes[reg]);
}

static bool same_conditions(const pen_sfpu_conditions *a, const pen_sfpu_conditions *b) {
    bool same = a->depth == b->depth && a->now.flags == b->now.flags && a->now.in_use == b->now.in_use;
    for (unsigned i = 0; same && i < a->depth; i++)
        same = a->stack[i].flags == b->stack[i].flags && a->stack[i].in_use == b->stack[i].in_use;
    return same;
}

// Runs an instruction, moves what it wrote into `writes`, and puts back what the cycle began with.
static pen_tensix_result run_aside(pen_tensix *tensix, pen_sfpu_op op, cycle_state *cycle, pen_sfpu_writes *writes) {
    pen_sfpu *sfpu = &tensix->sfpu;
    if (!pen_sfpu_can_run(sfpu, op))
        return pen_sfpu_refuse(tensix, op);
    memset(sfpu->written, 0, sizeof sfpu->written);
    sfpu->routines->run[op.opcode](sfpu, op);
    for (unsigned reg = 0; reg < PEN_LREG_COUNT; reg++) {
        copy_lanes(writes->value[reg], sfpu->lreg[reg], sfpu->written[reg]);
        copy_lanes(sfpu->lreg[reg], cycle->lreg[reg], sfpu->written[reg]);
        writes->lanes[reg] |= sfpu->written[reg];
    }
    if (!same_conditions(&sfpu->conditions, &cycle->conditions)) {
        cycle->next_conditions = sfpu->conditions;
        sfpu->conditions = cycle->conditions;
        pen_sfpu_update_enabled(sfpu);
    }
    return PEN_TENSIX_DONE;
}

static bool is_due(const pen_sfpu_schedule *schedule, unsigned unit) {
    return unit < PEN_SFPU_MACRO_UNITS && schedule->queue[unit].delays & 1;
}

// If any queued instruction counts instructions, they all do.
static bool counts_cycles(const pen_sfpu_schedule *schedule) {
    for (unsigned unit = 0; unit < PEN_SFPU_MACRO_UNITS; unit++)
        if (schedule->queue[unit].delays & schedule->queue[unit].count_instructions & ~1U)
            return false;
    return true;
}

static void advance(pen_sfpu_schedule *schedule, bool issued) {
    bool moves = issued || counts_cycles(schedule);
    for (pen_sfpu_queue *queue = schedule->queue; queue < schedule->queue + PEN_SFPU_MACRO_UNITS; queue++) {
        queue->delays &= ~1U;
        if (!moves || !queue->delays)
            continue;
        queue->delays >>= 1;
        queue->count_instructions >>= 1;
        memmove(queue->op, queue->op + 1, sizeof queue->op - sizeof *queue->op);
    }
}

static pen_tensix_result run_units(pen_tensix *tensix, const pen_sfpu_op *issued, cycle_state *cycle) {
    pen_sfpu *sfpu = &tensix->sfpu;
    pen_sfpu_schedule *schedule = &sfpu->schedule;
    for (unsigned unit = 0; unit < PEN_SFPU_MACRO_UNITS; unit++)
        if (is_due(schedule, unit))
            PEN_TENSIX_TRY(run_aside(tensix, schedule->queue[unit].op[0], cycle,
                                     unit == PEN_SFPU_MAD ? &schedule->late : &cycle->writes));
    // A scheduled instruction silently takes the place of one that is issued to its sub-unit.
    if (!issued || is_due(schedule, pen_sfpu_unit_of(issued->opcode)))
        return PEN_TENSIX_DONE;
    // The hardware makes issued instructions wait for an issued multiply-add, so its result is not held back.
    return run_aside(tensix, *issued, cycle, &cycle->writes);
}

pen_tensix_result pen_sfpu_cycle(pen_tensix *tensix, const pen_sfpu_op *issued) {
    pen_sfpu *sfpu = &tensix->sfpu;
    pen_sfpu_schedule *schedule = &sfpu->schedule;
    cycle_state cycle;
    memcpy(cycle.lreg, sfpu->lreg, sizeof cycle.lreg);
    cycle.conditions = cycle.next_conditions = sfpu->conditions;
    for (unsigned reg = 0; reg < PEN_LREG_COUNT; reg++) {
        cycle.writes.lanes[reg] = schedule->late.lanes[reg];
        copy_lanes(cycle.writes.value[reg], schedule->late.value[reg], schedule->late.lanes[reg]);
        schedule->late.lanes[reg] = 0;
    }
    schedule->late_pending = is_due(schedule, PEN_SFPU_MAD);

    pen_tensix_result result = run_units(tensix, issued, &cycle);
    land(sfpu, &cycle.writes);
    sfpu->conditions = cycle.next_conditions;
    pen_sfpu_update_enabled(sfpu);
    advance(schedule, issued);
    return result;
}

bool pen_sfpu_has_scheduled(const pen_sfpu_schedule *schedule) {
    bool any = schedule->late_pending;
    for (unsigned unit = 0; unit < PEN_SFPU_MACRO_UNITS; unit++)
        any |= schedule->queue[unit].delays != 0;
    return any;
}

bool pen_sfpu_moves_when_idle(const pen_sfpu_schedule *schedule) {
    bool moves = schedule->late_pending || (counts_cycles(schedule) && pen_sfpu_has_scheduled(schedule));
    for (unsigned unit = 0; unit < PEN_SFPU_MACRO_UNITS; unit++)
        moves |= is_due(schedule, unit);
    return moves;
}
