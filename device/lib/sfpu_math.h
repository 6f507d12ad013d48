// Functions of one SFPU register or of a pair, in place and close to fp32 precision. They overwrite PEN_T0 to PEN_T2,
// and for a pair PEN_V3 and PEN_V4 too.
#ifndef PEN_LIB_SFPU_MATH_H
#define PEN_LIB_SFPU_MATH_H

#include "device/lib/sfpu.h"

// One step of Horner's rule: sum = sum * x + coefficient.
PEN_INLINE void pen_sfpu_horner(pen_vreg sum, pen_vreg x, float coefficient) {
    pen_sfpu_set(PEN_T2, coefficient);
    pen_sfpu_mad(sum, sum, x, PEN_T2);
}

// Its first step: sum = leading * x + coefficient. A pair loads `leading` once, into the side that is written last.
PEN_INLINE void pen_sfpu_horner_start(pen_vreg sum, pen_vreg x, float leading, float coefficient) {
    pen_sfpu_set(pen_side(sum, 1), leading);
    pen_sfpu_set(PEN_T2, coefficient);
    pen_sfpu_mad(sum, pen_side(sum, 1), x, PEN_T2);
}

PEN_INLINE uint32_t pen_bf16_immediate(float value) {
    if (PEN_ALL_FORMATS && (uint16_t)pen_float_bits(value))
        pen_refuse("bf16 cannot hold this constant: load it with pen_sfpu_set");
    return pen_float_bits(value) >> 16;
}

// x = x * factor and x = x + addend, for constants that bf16 holds.
PEN_INLINE void pen_sfpu_mul_short(pen_vreg x, float factor) {
    PEN_FOR_SIDES (side, x)
        PEN_PUSH(SFPMULI, .vd = pen_side(x, side), .imm16 = pen_bf16_immediate(factor));
}
PEN_INLINE void pen_sfpu_add_short(pen_vreg x, float addend) {
    PEN_FOR_SIDES (side, x)
        PEN_PUSH(SFPADDI, .vd = pen_side(x, side), .imm16 = pen_bf16_immediate(addend));
}

PEN_INLINE void pen_sfpu_abs(pen_vreg to, pen_vreg from) {
    PEN_SFPU_PUSH(SFPSETSGN, to, from, .mod1 = PEN_SFPSET_IMM);
}

// Arithmetic gives only the positive NaN, which pen_sfpu_order takes as the largest value.
PEN_INLINE void pen_sfpu_settle_nan(pen_vreg x) {
    pen_sfpu_mul_short(x, 1);
}

// Until pen_sfpu_end_if, only lanes that pass a PEN_SFPSETCC_* test of their bits take part. Not for a pair.
PEN_INLINE void pen_sfpu_if(pen_vreg x, uint32_t test) {
    pen_sfpu_note_if();
    PEN_PUSH(SFPSETCC, .vc = x, .mod1 = test);
}

PEN_INLINE void pen_sfpu_if_equal(pen_vreg x, float value) {
    pen_sfpu_set(PEN_T2, value);
    PEN_PUSH(SFPXOR, .vd = PEN_T2, .vc = x);
    pen_sfpu_if(PEN_T2, PEN_SFPSETCC_ZERO);
}

// Makes `result` NaN wherever `x` is, which may be pen_t1(result).
PEN_INLINE void pen_sfpu_keep_nan(pen_vreg result, pen_vreg x) {
    pen_sfpu_abs(pen_t0(x), x);
    pen_sfpu_set(PEN_T2, __builtin_inff());
    PEN_FOR_SIDES (side, x) {
        PEN_PUSH(SFPGT, .vd = pen_side(pen_t0(x), side), .vc = PEN_T2, .mod1 = PEN_SFPCOMPARE_SET_CC);
        pen_sfpu_set(pen_side(result, side), __builtin_nanf(""));
        pen_sfpu_end_if();
    }
}

// A positive NaN passes the first, and a negative one the second. They overwrite only pen_t1(x).
PEN_INLINE void pen_sfpu_at_least(pen_vreg x, float least) {
    pen_sfpu_set(pen_t1(x), least);
    pen_sfpu_order(pen_t1(x), x);
}

PEN_INLINE void pen_sfpu_at_most(pen_vreg x, float most) {
    pen_sfpu_set(pen_t1(x), most);
    pen_sfpu_order(x, pen_t1(x));
}

// Makes pen_t0(x) the largest finite number, unless x is NaN. Its product with zero is then 0, or NaN where x is.
// Unlike pen_sfpu_keep_nan, this leaves a pen_sfpu_if in force. It overwrites pen_t1(x).
PEN_INLINE void pen_sfpu_mark_nan(pen_vreg x) {
    pen_vreg mark = pen_t0(x);
    pen_sfpu_abs(mark, x);
    pen_sfpu_at_least(mark, __builtin_inff());
    PEN_SFPU_PUSH(SFPIADD, mark, mark, .imm12 = -1, .mod1 = PEN_SFPIADD_IMM | PEN_SFPIADD_CC_NONE);
}

// Raises x to `least`, and leaves it in pen_t0(x) too, there lowered to `most`. A positive NaN stays in x.
PEN_INLINE void pen_sfpu_clamp_exponent(pen_vreg x, float least, float most) {
    pen_sfpu_at_least(x, least);
    pen_sfpu_copy(pen_t0(x), x);
    pen_sfpu_at_most(pen_t0(x), most);
}

// A minimax fit of 2 to the power of x on [-0.5, 0.5], within 1.1e-7. These are the coefficients after 1 and ln 2.
#define PEN_EXP2_C2 0.2402224809f
#define PEN_EXP2_C3 0.0555047172f
#define PEN_EXP2_C4 0.0096717834f
#define PEN_EXP2_C5 0x1.5ep-10f

// Between these two, the functions that take `is_held` need not load the coefficients, but PEN_V2, PEN_T2 and
// PEN_MINUS_ONE are theirs. Both overwrite PEN_V0.
PEN_INLINE void pen_sfpu_hold_exp(void) {
    pen_sfpu_set(PEN_V0, PEN_EXP2_C4);
    PEN_PUSH(SFPCONFIG, .vd = PEN_MINUS_ONE);
    pen_sfpu_set(PEN_V2, PEN_EXP2_C3);
    pen_sfpu_set(PEN_T2, PEN_EXP2_C2);
}

PEN_INLINE void pen_sfpu_release_exp(void) {
    pen_sfpu_set(PEN_V0, -1);
    PEN_PUSH(SFPCONFIG, .vd = PEN_MINUS_ONE);
}

// pen_t1(x) = 2 to the power of x, by that fit.
PEN_INLINE void pen_sfpu_exp2_fraction(pen_vreg x, bool is_held) {
    pen_vreg sum = pen_t1(x);
    if (is_held) {
        pen_sfpu_set(pen_side(sum, 1), PEN_EXP2_C5);
        pen_sfpu_mad(sum, pen_side(sum, 1), x, PEN_MINUS_ONE);
        pen_sfpu_mad(sum, sum, x, PEN_V2);
        pen_sfpu_mad(sum, sum, x, PEN_T2);
    } else {
        pen_sfpu_horner_start(sum, x, PEN_EXP2_C5, PEN_EXP2_C4);
        pen_sfpu_horner(sum, x, PEN_EXP2_C3);
        pen_sfpu_horner(sum, x, PEN_EXP2_C2);
    }
    pen_sfpu_mad(sum, sum, x, PEN_LN_2);
    pen_sfpu_mad(sum, sum, x, PEN_ONE);
}

// Leaves a fraction of the power x * `scale` in x, and 2 to the power of the rest in pen_t0(x). `sign` is 0, or
// PEN_SFPMAD_NEGATE_VB for the negative of that power. `bounded` is x with the power kept to [-127, 128].
PEN_INLINE void pen_sfpu_split_power(pen_vreg x, pen_vreg bounded, pen_vreg scale, uint32_t sign) {
    pen_vreg whole = pen_t0(x), t1 = pen_t1(x);
    pen_sfpu_signed_mad(whole, bounded, scale, PEN_ROUNDER, sign);
    pen_sfpu_sub(t1, whole, PEN_ROUNDER);
    pen_sfpu_signed_mad(x, x, scale, t1, sign | PEN_SFPMAD_NEGATE_VC);
    pen_sfpu_shift(whole, whole, 23);
}

// x = `addend` plus 2 to that power.
PEN_INLINE void pen_sfpu_power(pen_vreg x, pen_vreg bounded, pen_vreg scale, uint32_t sign, pen_vreg addend) {
    pen_sfpu_split_power(x, bounded, scale, sign);
    pen_sfpu_exp2_fraction(x, false);
    pen_sfpu_mad(x, pen_t1(x), pen_t0(x), addend);
}

// 2 to the power of x, which must be a result of arithmetic if it is NaN. It underflows below -126.5, and overflows
// from 127.5 on; pen_sfpu_exp reaches the largest fp32.
PEN_INLINE void pen_sfpu_exp2(pen_vreg x) {
    pen_sfpu_clamp_exponent(x, -127, 128);
    pen_sfpu_power(x, pen_t0(x), PEN_ONE, 0, PEN_ZERO);
}

// The largest power of e that pen_sfpu_power takes either way. Its negative gives 0.
#define PEN_EXP_BOUND 88.0f

// e to the power of x, which must be a result of arithmetic and at most 0. The error grows with |x|, to 1e-6 at -20.
PEN_INLINE void pen_sfpu_exp_of_negative(pen_vreg x, bool is_held) {
    pen_sfpu_at_least(x, -PEN_EXP_BOUND);
    pen_sfpu_split_power(x, x, PEN_LOG2_E, 0);
    pen_sfpu_exp2_fraction(x, is_held);
    pen_sfpu_mul(x, pen_t1(x), pen_t0(x));
}

// Precise over the whole range, and 0 below -87. The whole powers of 2 come off x in two parts, the first of them
// exactly. One of them is applied apart from the rest, since 2^128 is not an fp32.
PEN_INLINE void pen_sfpu_exp(pen_vreg x) {
    pen_vreg whole = pen_t0(x), t1 = pen_t1(x);
    pen_sfpu_settle_nan(x);
    pen_sfpu_clamp_exponent(x, -87.5f, 89);
    pen_sfpu_mad(whole, whole, PEN_LOG2_E, PEN_ROUNDER);
    pen_sfpu_sub(t1, whole, PEN_ROUNDER);
    pen_sfpu_set(PEN_T2, 0x1.62p-1f);
    pen_sfpu_msub(x, t1, PEN_T2, x);
    pen_sfpu_set(PEN_T2, 0x1.c85fdfp-10f);
    pen_sfpu_msub(x, t1, PEN_T2, x);
    pen_sfpu_mul(x, x, PEN_LOG2_E);
    pen_sfpu_add(whole, whole, PEN_MINUS_ONE);
    pen_sfpu_shift(whole, whole, 23);
    pen_sfpu_exp2_fraction(x, false);
    pen_sfpu_mul_short(t1, 2);
    pen_sfpu_mul(x, t1, whole);
}

// The hardware's 7-bit estimate y has the error e = 1 - x y, and y + y (e + e^2 + e^3) is right to the last bits,
// for an x under 2^100 in size; pen_sfpu_reciprocal takes any.
// For 0 and infinity the estimate is right but e is NaN, which costs two more cycles unless x `is_ordinary`.
PEN_INLINE void pen_sfpu_invert(pen_vreg x, bool is_ordinary) {
    pen_vreg estimate = pen_t0(x), error = pen_t1(x);
    PEN_SFPU_PUSH(SFPARECIP, estimate, x);
    pen_sfpu_msub(error, x, estimate, PEN_ONE);
    if (!is_ordinary)
        pen_sfpu_order(error, PEN_ONE);
    pen_sfpu_mad(x, error, error, error);
    pen_sfpu_mad(x, x, error, error);
    pen_sfpu_mad(x, x, estimate, estimate);
}

// Over the whole range: the significand is inverted apart from the exponent.
PEN_INLINE void pen_sfpu_reciprocal(pen_vreg x) {
    PEN_FOR_SIDES (side, x) {
        pen_vreg one = pen_side(x, side), twice_inverse_power = PEN_T2;
        pen_sfpu_set(twice_inverse_power, __builtin_inff());
        PEN_PUSH(SFPNOT, .vd = PEN_T0, .vc = one);
        PEN_PUSH(SFPAND, .vd = twice_inverse_power, .vc = PEN_T0);
        pen_sfpu_mark_nan(one);
        pen_sfpu_mad(twice_inverse_power, PEN_T0, PEN_ZERO, twice_inverse_power);
        PEN_PUSH(SFPSETEXP, .vd = one, .vc = one, .mod1 = PEN_SFPSET_IMM, .imm8 = 128);
        pen_sfpu_invert(one, true);
        pen_sfpu_signed_mad(one, one, twice_inverse_power, PEN_ZERO, PEN_SFPMAD_NEGATE_VC);
    }
    if (x & PEN_IS_PAIR) // what follows expects the other side's work to lie between
        PEN_PUSH(SFPNOP);
}

// Where x is negative, infinite or zero, replaces `root` by what IEEE 754 gives.
PEN_INLINE void pen_sfpu_rsqrt_exceptions(pen_vreg root, pen_vreg x) {
    pen_sfpu_if(x, PEN_SFPSETCC_NEGATIVE);
    pen_sfpu_set(root, __builtin_nanf(""));
    pen_sfpu_end_if();
    pen_sfpu_if_equal(x, __builtin_inff());
    pen_sfpu_set(root, 0);
    pen_sfpu_end_if();
    PEN_PUSH(SFPEXEXP, .vd = PEN_T2, .vc = x, .mod1 = PEN_SFPEXEXP_KEEP_BIAS);
    pen_sfpu_if(PEN_T2, PEN_SFPSETCC_ZERO);
    PEN_PUSH(SFPARECIP, .vd = root, .vc = x); // the infinity of a zero's sign
    pen_sfpu_end_if();
}

// 1 / sqrt(x): halving the exponent gives a first guess, and Newton's rule the rest.
PEN_INLINE void pen_sfpu_rsqrt(pen_vreg x) {
    pen_vreg root = pen_t0(x), error = pen_t1(x);
    pen_sfpu_shift(root, x, -1);
    pen_sfpu_set_bits(PEN_T2, 0x5F370000);
    pen_sfpu_subtract_from(root, PEN_T2);
#pragma unroll
    for (int step = 0; step < 3; step++) {
        pen_sfpu_mul(error, x, root);
        pen_sfpu_msub(error, error, root, PEN_ONE);
        pen_sfpu_mul_short(error, 0.5f);
        pen_sfpu_mad(root, error, root, root);
    }
    PEN_FOR_SIDES (side, x)
        pen_sfpu_rsqrt_exceptions(pen_side(root, side), pen_side(x, side));
    pen_sfpu_copy(x, root);
}

PEN_INLINE void pen_sfpu_relu(pen_vreg x) {
    pen_sfpu_settle_nan(x);
    pen_sfpu_order(PEN_ZERO, x);
}

PEN_INLINE void pen_sfpu_sigmoid(pen_vreg x) {
    pen_sfpu_mark_nan(x);
    pen_sfpu_at_least(x, -PEN_EXP_BOUND);
    pen_sfpu_at_most(x, PEN_EXP_BOUND);
    pen_sfpu_mad(x, pen_t0(x), PEN_ZERO, x);
    pen_sfpu_power(x, x, PEN_LOG2_E, PEN_SFPMAD_NEGATE_VB, PEN_ONE);
    pen_sfpu_invert(x, true);
}

// The next three need their argument twice, and a pair has no registers to spare. So they take it from Dest.

PEN_INLINE void pen_sfpu_times_argument(pen_vreg to, pen_dst at) {
    pen_sfpu_load(pen_t0(to), at);
    pen_sfpu_mul(to, to, pen_t0(to));
}

PEN_INLINE void pen_sfpu_silu(pen_vreg to, pen_dst at) {
    pen_sfpu_load(to, at);
    pen_sfpu_sigmoid(to);
    pen_sfpu_times_argument(to, at);
}

PEN_INLINE void pen_sfpu_gelu_tanh(pen_vreg to, pen_dst at) {
    const float slope = 1.5957691216f; // 2 sqrt(2 / pi), since 1 + tanh(u) = 2 sigmoid(2 u)
    pen_sfpu_load(to, at);
    pen_sfpu_mul(pen_t0(to), to, to);
    pen_sfpu_horner_start(pen_t1(to), pen_t0(to), slope * 0.044715f, slope);
    pen_sfpu_mul(to, pen_t1(to), to);
    pen_sfpu_sigmoid(to);
    pen_sfpu_times_argument(to, at);
}

// The normal distribution's tail beyond |x| is 2 to the power of a polynomial in |x|: a minimax fit, within 5.1e-7 of
// the tail up to 5.6, where that is 1e-8. Further out the fit loosens, and keeps falling.
PEN_INLINE void pen_sfpu_gelu(pen_vreg to, pen_dst at) {
    pen_vreg x = pen_t0(to), sum = pen_t1(to);
    pen_sfpu_load(x, at);
    pen_sfpu_abs(x, x);
    pen_sfpu_horner_start(sum, x, -8.20728019e-09f, 2.96160579e-07f);
    pen_sfpu_horner(sum, x, -4.49528034e-06f);
    pen_sfpu_horner(sum, x, 3.56215569e-05f);
    pen_sfpu_horner(sum, x, -0.000125657592f);
    pen_sfpu_horner(sum, x, -0.000354736258f);
    pen_sfpu_horner(sum, x, 0.00743604312f);
    pen_sfpu_horner(sum, x, -0.0528196469f);
    pen_sfpu_horner(sum, x, -0.459078401f);
    pen_sfpu_horner(sum, x, -1.15112257f);
    pen_sfpu_mad(to, sum, x, PEN_MINUS_ONE);
    pen_sfpu_at_least(to, -127);
    pen_sfpu_power(to, to, PEN_ONE, 0, PEN_ZERO);
    pen_sfpu_load(x, at);
    PEN_FOR_SIDES (side, to) {
        pen_sfpu_if(pen_side(x, side), PEN_SFPSETCC_NOT_NEGATIVE);
        pen_sfpu_sub(pen_side(to, side), PEN_ONE, pen_side(to, side));
        pen_sfpu_end_if();
    }
    pen_sfpu_mul(to, to, x);
}

// max(x, 0) + log(1 + u) with u = exp(-|x|). The logarithm is the series of 2 atanh(s), for s = u / (2 + u).
// It takes no pair, and all the registers named differ.
PEN_INLINE void pen_sfpu_softplus(pen_vreg to, pen_vreg x, pen_vreg s) {
    pen_sfpu_abs(s, x);
    pen_sfpu_negate(s, s);
    pen_sfpu_exp(s);
    pen_sfpu_copy(to, s);
    pen_sfpu_add_short(to, 2);
    pen_sfpu_reciprocal(to);
    pen_sfpu_mul(s, s, to);
    pen_sfpu_mul(PEN_T0, s, s);
    pen_sfpu_set(PEN_T1, 2.0f / 13);
#pragma unroll
    for (int power = 11; power > 0; power -= 2)
        pen_sfpu_horner(PEN_T1, PEN_T0, 2.0f / (float)power);
    pen_sfpu_copy(to, x);
    pen_sfpu_relu(to);
    pen_sfpu_mad(to, PEN_T1, s, to);
}

// These prepare x for a store that takes its upper 16 bits: to nearest, with ties towards zero or to even. A NaN must
// be a result of arithmetic.
PEN_INLINE void pen_sfpu_round_ties_down(pen_vreg x) {
    pen_sfpu_set_16_bits(PEN_T2, PEN_SFPLOADI_UINT16, INT16_MAX);
    pen_sfpu_add_to(x, PEN_T2);
}

PEN_INLINE void pen_sfpu_round_ties_even(pen_vreg x) {
    pen_vreg odd = pen_t0(x);
    pen_sfpu_shift(odd, x, 15);
    pen_sfpu_shift(odd, odd, -31);
    pen_sfpu_add_to(x, odd);
    pen_sfpu_round_ties_down(x);
}

// The instructions that they take for a pair, for the replay buffer.
enum { PEN_TIES_DOWN_INSTRUCTIONS = 3, PEN_TIES_EVEN_INSTRUCTIONS = 9 };

#endif
