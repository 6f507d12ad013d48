// The SFPU's instructions on integers, bits and the fields of an fp32. Where the ISA pages read VD, these read `vb`:
// it is the same register unless SFPLOADMACRO has replaced it.
#ifndef PEN_EMULATOR_SFPU_INTEGER_OPS_H
#define PEN_EMULATOR_SFPU_INTEGER_OPS_H

#include "emulator/tensix/sfpu/lanes.h"

PEN_INLINE vu32 signed_imm12(pen_sfpu_op op) {
    return pen_splat32((uint32_t)((int32_t)((uint32_t)op.imm << 20) >> 20));
}

// How SFPIADD, SFPLZ and SFPEXEXP end. They may invert the flags without setting them.
PEN_INLINE void set_and_invert_flags(pen_sfpu *sfpu, pen_sfpu_op op, bool set, uint32_t flags, bool invert) {
    if ((set || invert) && is_general(op.vd))
        write_flags(sfpu, (set ? flags : sfpu->conditions.now.flags) ^ (invert ? PEN_SFPU_ALL_LANES : 0));
}

PEN_INLINE void run_SFPIADD(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes sum = read_lreg(sfpu, op.vc);
    if (op.mod & PEN_SFPIADD_IMM)
        EACH_PART(i) sum.part[i] += signed_imm12(op);
    else if (op.mod & PEN_SFPIADD_SUBTRACT)
        EACH_PART(i) sum.part[i] -= read_part(sfpu, op.vb, i);
    else
        EACH_PART(i) sum.part[i] += read_part(sfpu, op.vb, i);
    write_lreg(sfpu, op.vd, &sum);
    set_and_invert_flags(sfpu, op, !(op.mod & PEN_SFPIADD_CC_NONE), negative_lanes(&sum),
                         op.mod & PEN_SFPIADD_CC_INVERT);
}

PEN_INLINE void run_SFPAND(pen_sfpu *sfpu, pen_sfpu_op op) {
    LANEWISE(sfpu, op, b & c);
}

PEN_INLINE void run_SFPOR(pen_sfpu *sfpu, pen_sfpu_op op) {
    LANEWISE(sfpu, op, b | c);
}

PEN_INLINE void run_SFPXOR(pen_sfpu *sfpu, pen_sfpu_op op) {
    LANEWISE(sfpu, op, b ^ c);
}

PEN_INLINE void run_SFPNOT(pen_sfpu *sfpu, pen_sfpu_op op) {
    LANEWISE(sfpu, op, ~c);
}

// Left for a positive amount and right for a negative one.
PEN_INLINE vu32 shift(vu32 x, vu32 amount, bool arithmetic) {
    vu32 right = x >> -amount % 32;
    if (arithmetic)
        right = (vu32)((vi32)x >> (vi32)(-amount % 32));
    return pen_select32((vi32)amount < 0, right, x << amount % 32);
}

// Shifts VB by VC, or by the immediate.
static void shift_lanes(pen_sfpu *sfpu, pen_sfpu_op op, bool immediate, bool arithmetic) {
    LANEWISE(sfpu, op, shift(b, immediate ? signed_imm12(op) : c, arithmetic));
}

PEN_INLINE void run_SFPSHFT(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.mod & PEN_SFPSHFT_IMM && op.mod & PEN_SFPSHFT_IMM_SHIFTS_VC)
        op.vb = op.vc;
    shift_lanes(sfpu, op, op.mod & PEN_SFPSHFT_IMM, op.mod & PEN_SFPSHFT_ARITHMETIC);
}

PEN_INLINE vu32 integer_abs(vu32 x) {
    return pen_select32((vi32)x < 0, -x, x);
}

// A negative NaN keeps its sign.
PEN_INLINE void run_SFPABS(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.mod & PEN_SFPABS_FLOAT)
        LANEWISE(sfpu, op, pen_select32((vi32)magnitude(c) > (int32_t)PEN_F32_EXPONENT, c, magnitude(c)));
    else
        LANEWISE(sfpu, op, integer_abs(c));
}

// Clearing each bit that has a set bit above it stops the conversion from rounding up to the next power of two.
PEN_INLINE vu32 leading_zeros(vu32 x) {
    vu32 top = exponent((vu32) __builtin_convertvector((vi32)(x & ~(x >> 1)), vf32));
    return pen_min_u32(PEN_F32_BIAS + 31 - top, pen_splat32(32)) & (vu32)((vi32)x >= 0);
}

static void run_SFPLZ(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes input, count;
    EACH_PART(i) {
        input.part[i] = read_part(sfpu, op.vc, i) & ~(op.mod & PEN_SFPLZ_IGNORE_SIGN ? PEN_F32_SIGN : 0);
        count.part[i] = leading_zeros(input.part[i]);
    }
    write_lreg(sfpu, op.vd, &count);
    set_and_invert_flags(sfpu, op, op.mod & PEN_SFPLZ_CC_NONZERO, ~zero_lanes(&input), op.mod & PEN_SFPLZ_CC_INVERT);
}

PEN_INLINE void run_SFPEXEXP(pen_sfpu *sfpu, pen_sfpu_op op) {
    uint32_t bias = op.mod & PEN_SFPEXEXP_KEEP_BIAS ? 0 : PEN_F32_BIAS;
    lanes result;
    EACH_PART(i) result.part[i] = exponent(read_part(sfpu, op.vc, i)) - bias;
    write_lreg(sfpu, op.vd, &result);
    set_and_invert_flags(sfpu, op, op.mod & PEN_SFPEXEXP_CC_NEGATIVE, negative_lanes(&result),
                         op.mod & PEN_SFPEXEXP_CC_INVERT);
}

PEN_INLINE void run_SFPEXMAN(pen_sfpu *sfpu, pen_sfpu_op op) {
    uint32_t hidden = op.mod & PEN_SFPEXMAN_NO_HIDDEN_BIT ? 0 : PEN_F32_HIDDEN_BIT;
    LANEWISE(sfpu, op, (c & PEN_F32_MANTISSA) | hidden);
}

PEN_INLINE vu32 imm_as_exponent(pen_sfpu_op op) {
    return pen_splat32((uint32_t)op.imm << PEN_F32_MANTISSA_BITS);
}

PEN_INLINE void run_SFPSETEXP(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.mod & PEN_SFPSET_IMM)
        LANEWISE(sfpu, op, replace_field(c, PEN_F32_EXPONENT, imm_as_exponent(op)));
    else if (op.mod & PEN_SFPSETEXP_FROM_EXPONENT)
        LANEWISE(sfpu, op, replace_field(c, PEN_F32_EXPONENT, b));
    else
        LANEWISE(sfpu, op, replace_field(c, PEN_F32_EXPONENT, b << PEN_F32_MANTISSA_BITS));
}

// The sum wraps, and leaves Inf and NaN alone.
static void run_SFPDIVP2(pen_sfpu *sfpu, pen_sfpu_op op) {
    vu32 imm = imm_as_exponent(op);
    if (op.mod & PEN_SFPDIVP2_ADD)
        LANEWISE(sfpu, op, replace_field(c, PEN_F32_EXPONENT, c + (imm & (vu32)(exponent(c) != PEN_F32_MAX_EXPONENT))));
    else
        LANEWISE(sfpu, op, replace_field(c, PEN_F32_EXPONENT, imm));
}

// The immediate gives the top `imm_bits` of the field.
PEN_INLINE void set_field(pen_sfpu *sfpu, pen_sfpu_op op, uint32_t field, unsigned imm_bits) {
    vu32 imm = pen_splat32((uint32_t)op.imm << (32 - __builtin_clz(field) - imm_bits));
    if (op.mod & PEN_SFPSET_IMM)
        LANEWISE(sfpu, op, replace_field(c, field, imm));
    else
        LANEWISE(sfpu, op, replace_field(c, field, b));
}

PEN_INLINE void run_SFPSETMAN(pen_sfpu *sfpu, pen_sfpu_op op) {
    set_field(sfpu, op, PEN_F32_MANTISSA, 12);
}

PEN_INLINE void run_SFPSETSGN(pen_sfpu *sfpu, pen_sfpu_op op) {
    set_field(sfpu, op, PEN_F32_SIGN, 1);
}

#endif
