// The instructions that set the SFPU's lane flags and work their stack. The issuer has checked the stack's depth.
#ifndef PEN_EMULATOR_SFPU_CONDITION_OPS_H
#define PEN_EMULATOR_SFPU_CONDITION_OPS_H

#include "emulator/tensix/sfpu/lanes.h"

PEN_INLINE uint32_t all_or_none(bool all) {
    return all ? PEN_SFPU_ALL_LANES : 0;
}

PEN_INLINE void run_SFPSETCC(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes c = read_lreg(sfpu, op.vc);
    uint32_t flags;
    if (!sfpu->conditions.now.in_use || op.mod & PEN_SFPSETCC_CLEAR)
        flags = 0;
    else if (op.mod & PEN_SFPSETCC_IMM)
        flags = all_or_none(op.imm);
    else
        flags = (op.mod & PEN_SFPSETCC_NONZERO ? ~zero_lanes(&c) : negative_lanes(&c)) ^
                all_or_none(op.mod & PEN_SFPSETCC_NOT_NEGATIVE);
    write_flags(sfpu, flags);
}

PEN_INLINE void run_SFPENCC(pen_sfpu *sfpu, pen_sfpu_op op) {
    pen_sfpu_condition *now = &sfpu->conditions.now;
    if (op.mod & PEN_SFPENCC_ENABLE_FROM_IMM)
        now->in_use = op.imm & PEN_SFPENCC_IMM_ENABLE;
    else if (op.mod & PEN_SFPENCC_TOGGLE)
        now->in_use = !now->in_use;
    now->flags = all_or_none(!(op.mod & PEN_SFPENCC_FLAGS_FROM_IMM) || op.imm & PEN_SFPENCC_IMM_FLAGS);
    pen_sfpu_update_enabled(sfpu);
}

// The top of the stack. An empty one reads as all `if_empty`.
PEN_INLINE pen_sfpu_condition peek(const pen_sfpu_conditions *conditions, bool if_empty) {
    if (conditions->depth == 0)
        return (pen_sfpu_condition){.flags = all_or_none(if_empty), .in_use = if_empty};
    return conditions->stack[conditions->depth - 1];
}

PEN_INLINE void run_SFPCOMPC(pen_sfpu *sfpu, pen_sfpu_op op) {
    (void)op;
    pen_sfpu_condition *now = &sfpu->conditions.now, top = peek(&sfpu->conditions, true);
    now->flags = top.in_use && now->in_use ? top.flags & ~now->flags : 0;
    pen_sfpu_update_enabled(sfpu);
}

// What SFPPUSHC and SFPPOPC make of the entry `a` that they change, given the other one, in every mode but 0.
static pen_sfpu_condition merge(unsigned mod, pen_sfpu_condition a, pen_sfpu_condition b) {
    uint32_t x = a.flags, y = b.flags;
    const uint32_t flags[] = {0,      y,      ~y,      x & y,   x | y, x & ~y,  x | ~y,
                              ~x & y, ~x | y, ~x & ~y, ~x | ~y, x ^ y, ~(x ^ y)};
    switch (mod) {
    case PEN_SFPSTACK_INVERT: return (pen_sfpu_condition){.flags = ~x, .in_use = a.in_use};
    case PEN_SFPSTACK_SET: return (pen_sfpu_condition){.flags = PEN_SFPU_ALL_LANES, .in_use = true};
    case PEN_SFPSTACK_CLEAR: return (pen_sfpu_condition){.flags = 0, .in_use = true};
    default: return (pen_sfpu_condition){.flags = flags[mod], .in_use = b.in_use};
    }
}

PEN_INLINE void run_SFPPUSHC(pen_sfpu *sfpu, pen_sfpu_op op) {
    pen_sfpu_conditions *conditions = &sfpu->conditions;
    if (op.mod == PEN_SFPSTACK_MOVE) {
        conditions->stack[conditions->depth++] = conditions->now;
        return;
    }
    pen_sfpu_condition *top = &conditions->stack[conditions->depth - 1];
    if (op.mod == PEN_SFPSTACK_INVERT)
        *top = conditions->now = merge(op.mod, conditions->now, *top);
    else
        *top = merge(op.mod, *top, conditions->now);
    pen_sfpu_update_enabled(sfpu);
}

PEN_INLINE void run_SFPPOPC(pen_sfpu *sfpu, pen_sfpu_op op) {
    pen_sfpu_conditions *conditions = &sfpu->conditions;
    if (op.mod == PEN_SFPSTACK_MOVE)
        conditions->now = conditions->stack[--conditions->depth];
    else
        conditions->now = merge(op.mod, conditions->now, peek(conditions, false));
    pen_sfpu_update_enabled(sfpu);
}

// x < y for signs and magnitudes, which puts floats in the order -NaN, -Inf, ..., -0, +0, ..., +Inf, +NaN.
PEN_INLINE vi32 is_less(vu32 x, vu32 y) {
    vi32 both_negative = (vi32)(x & y) >> 31;
    return ((vi32)x ^ both_negative) < ((vi32)y ^ both_negative);
}

PEN_INLINE void run_SFPGT(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes result;
    EACH_PART(i) {
        vi32 greater = is_less(read_part(sfpu, op.vc, i), read_part(sfpu, op.vb, i));
        result.part[i] = (vu32)(op.opcode == PEN_OP_SFPGT ? greater : ~greater);
    }
    if (op.mod & PEN_SFPCOMPARE_SET_VD)
        write_lreg(sfpu, op.vd, &result);
    uint32_t flags = negative_lanes(&result);
    if (op.mod & PEN_SFPCOMPARE_SET_CC)
        write_flags(sfpu, flags);
    if (op.mod & PEN_SFPCOMPARE_INTO_STACK && sfpu->conditions.depth > 0) {
        uint32_t *top = &sfpu->conditions.stack[sfpu->conditions.depth - 1].flags;
        *top = op.mod & PEN_SFPCOMPARE_STACK_OR ? *top | flags : *top & flags;
    }
}
#define run_SFPLE run_SFPGT

#endif
