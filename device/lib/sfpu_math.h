// Functions of one SFPU register, in place and close to fp32 precision. They overwrite PEN_T0 to PEN_T2.
#ifndef PEN_LIB_SFPU_MATH_H
#define PEN_LIB_SFPU_MATH_H

#include "device/lib/sfpu.h"

// One step of Horner's rule: sum = sum * x + coefficient.
PEN_INLINE void pen_sfpu_horner(pen_vreg sum, pen_vreg x, float coefficient) {
    pen_sfpu_set(PEN_T2, coefficient);
    pen_sfpu_mad(sum, sum, x, PEN_T2);
}

// x = x * factor and x = x + addend, for constants that bf16 holds.
PEN_INLINE void pen_sfpu_mul_short(pen_vreg x, float factor) {
    PEN_PUSH(SFPMULI, .vd = x, .imm16 = pen_float_bits(factor) >> 16);
}
PEN_INLINE void pen_sfpu_add_short(pen_vreg x, float addend) {
    PEN_PUSH(SFPADDI, .vd = x, .imm16 = pen_float_bits(addend) >> 16);
}

PEN_INLINE void pen_sfpu_abs(pen_vreg to, pen_vreg from) {
    PEN_PUSH(SFPSETSGN, .vd = to, .vc = from, .mod1 = PEN_SFPSET_IMM);
}

// Arithmetic gives only the positive NaN, which pen_sfpu_order takes as the largest value.
PEN_INLINE void pen_sfpu_settle_nan(pen_vreg x) {
    pen_sfpu_mul_short(x, 1);
}

// Until pen_sfpu_end_if, only lanes that pass a PEN_SFPSETCC_* test of their bits take part.
PEN_INLINE void pen_sfpu_if(pen_vreg x, uint32_t test) {
    PEN_PUSH(SFPSETCC, .vc = x, .mod1 = test);
}

PEN_INLINE void pen_sfpu_if_equal(pen_vreg x, float value) {
    pen_sfpu_set(PEN_T2, value);
    PEN_PUSH(SFPXOR, .vd = PEN_T2, .vc = x);
    pen_sfpu_if(PEN_T2, PEN_SFPSETCC_ZERO);
}

// Makes `result` NaN wherever `x` is.
PEN_INLINE void pen_sfpu_keep_nan(pen_vreg result, pen_vreg x) {
    pen_sfpu_abs(PEN_T0, x);
    pen_sfpu_set(PEN_T1, __builtin_inff());
    PEN_PUSH(SFPGT, .vd = PEN_T0, .vc = PEN_T1, .mod1 = PEN_SFPCOMPARE_SET_CC);
    pen_sfpu_set(result, __builtin_nanf(""));
    pen_sfpu_end_if();
}

// Raises x to `least`, and leaves it in PEN_T0 too, there lowered to `most`. A positive NaN stays in x.
PEN_INLINE void pen_sfpu_clamp_exponent(pen_vreg x, float least, float most) {
    pen_sfpu_set(PEN_T0, least);
    pen_sfpu_order(PEN_T0, x);
    pen_sfpu_copy(PEN_T0, x);
    pen_sfpu_set(PEN_T1, most);
    pen_sfpu_order(PEN_T0, PEN_T1);
}

// PEN_T1 = 2 to the power of x: a minimax fit on [-0.5, 0.5], within 1.1e-7.
PEN_INLINE void pen_sfpu_exp2_fraction(pen_vreg x) {
    pen_sfpu_set(PEN_T1, 0x1.5ep-10f);
    pen_sfpu_horner(PEN_T1, x, 0.0096717834f);
    pen_sfpu_horner(PEN_T1, x, 0.0555047172f);
    pen_sfpu_horner(PEN_T1, x, 0.2402224809f);
    pen_sfpu_mad(PEN_T1, PEN_T1, x, PEN_LN_2);
    pen_sfpu_mad(PEN_T1, PEN_T1, x, PEN_ONE);
}

// 2 to the power of x, which must be a result of arithmetic if it is NaN: 0 below -126.5, and infinite from 127.5.
PEN_INLINE void pen_sfpu_exp2(pen_vreg x) {
    pen_sfpu_clamp_exponent(x, -127, 128);
    pen_sfpu_add(PEN_T0, PEN_T0, PEN_ROUNDER);
    pen_sfpu_sub(PEN_T1, PEN_T0, PEN_ROUNDER);
    pen_sfpu_sub(x, x, PEN_T1);
    pen_sfpu_shift(PEN_T0, PEN_T0, 23); // 2 to the power of the whole part
    pen_sfpu_exp2_fraction(x);
    pen_sfpu_mul(x, PEN_T1, PEN_T0);
}

// Precise over the whole range, and 0 below -87. The whole powers of 2 come off x in two parts, the first of them
// exactly. One of them is applied apart from the rest, since 2^128 is not an fp32.
PEN_INLINE void pen_sfpu_exp(pen_vreg x) {
    pen_sfpu_settle_nan(x);
    pen_sfpu_clamp_exponent(x, -87.5f, 89);
    pen_sfpu_mad(PEN_T0, PEN_T0, PEN_LOG2_E, PEN_ROUNDER);
    pen_sfpu_sub(PEN_T1, PEN_T0, PEN_ROUNDER);
    pen_sfpu_set(PEN_T2, 0x1.62p-1f);
    pen_sfpu_msub(x, PEN_T1, PEN_T2, x);
    pen_sfpu_set(PEN_T2, 0x1.c85fdfp-10f);
    pen_sfpu_msub(x, PEN_T1, PEN_T2, x);
    pen_sfpu_mul(x, x, PEN_LOG2_E);
    pen_sfpu_add(PEN_T0, PEN_T0, PEN_MINUS_ONE);
    pen_sfpu_shift(PEN_T0, PEN_T0, 23);
    pen_sfpu_exp2_fraction(x);
    pen_sfpu_mul_short(PEN_T1, 2);
    pen_sfpu_mul(x, PEN_T1, PEN_T0);
}

// The hardware's 7-bit estimate y has the error e = 1 - x y, and y + y (e + e^2 + e^3) is right to the last bits.
// NaN gives 0: see pen_sfpu_keep_nan.
PEN_INLINE void pen_sfpu_reciprocal(pen_vreg x) {
    PEN_PUSH(SFPARECIP, .vd = PEN_T0, .vc = x);
    pen_sfpu_msub(PEN_T1, x, PEN_T0, PEN_ONE);
    pen_sfpu_order(PEN_T1, PEN_ONE); // for 0 and infinity the estimate is right but e is NaN
    pen_sfpu_mad(PEN_T2, PEN_T1, PEN_T1, PEN_T1);
    pen_sfpu_mad(PEN_T2, PEN_T2, PEN_T1, PEN_T1);
    pen_sfpu_mad(x, PEN_T2, PEN_T0, PEN_T0);
}

// 1 / sqrt(x): halving the exponent gives a first guess, and Newton's rule the rest.
PEN_INLINE void pen_sfpu_rsqrt(pen_vreg x) {
    pen_sfpu_shift(PEN_T0, x, -1);
    pen_sfpu_set_bits(PEN_T1, 0x5F370000);
    pen_sfpu_subtract_from(PEN_T0, PEN_T1);
#pragma unroll
    for (int step = 0; step < 3; step++) {
        pen_sfpu_mul(PEN_T1, x, PEN_T0);
        pen_sfpu_msub(PEN_T1, PEN_T1, PEN_T0, PEN_ONE);
        pen_sfpu_mul_short(PEN_T1, 0.5f);
        pen_sfpu_mad(PEN_T0, PEN_T1, PEN_T0, PEN_T0);
    }
    pen_sfpu_if(x, PEN_SFPSETCC_NEGATIVE);
    pen_sfpu_set(PEN_T0, __builtin_nanf(""));
    pen_sfpu_end_if();
    pen_sfpu_if_equal(x, __builtin_inff());
    pen_sfpu_set(PEN_T0, 0);
    pen_sfpu_end_if();
    PEN_PUSH(SFPEXEXP, .vd = PEN_T1, .vc = x, .mod1 = PEN_SFPEXEXP_KEEP_BIAS);
    pen_sfpu_if(PEN_T1, PEN_SFPSETCC_ZERO);
    PEN_PUSH(SFPARECIP, .vd = PEN_T0, .vc = x); // the infinity of a zero's sign
    pen_sfpu_end_if();
    pen_sfpu_copy(x, PEN_T0);
}

PEN_INLINE void pen_sfpu_relu(pen_vreg x) {
    pen_sfpu_settle_nan(x);
    pen_sfpu_order(PEN_ZERO, x);
}

// NaN gives 0.
PEN_INLINE void pen_sfpu_sigmoid(pen_vreg x) {
    pen_sfpu_msub(x, x, PEN_LOG2_E, PEN_ZERO);
    pen_sfpu_exp2(x);
    pen_sfpu_add(x, x, PEN_ONE);
    pen_sfpu_reciprocal(x);
}

// From here on, `to` is a function of `x`, and all registers named differ.
PEN_INLINE void pen_sfpu_silu(pen_vreg to, pen_vreg x) {
    pen_sfpu_copy(to, x);
    pen_sfpu_sigmoid(to);
    pen_sfpu_mul(to, to, x);
}

PEN_INLINE void pen_sfpu_gelu_tanh(pen_vreg to, pen_vreg x) {
    const float slope = 1.5957691216f; // 2 sqrt(2 / pi), since 1 + tanh(u) = 2 sigmoid(2 u)
    pen_sfpu_mul(PEN_T0, x, x);
    pen_sfpu_set(to, slope * 0.044715f);
    pen_sfpu_horner(to, PEN_T0, slope);
    pen_sfpu_mul(to, to, x);
    pen_sfpu_sigmoid(to);
    pen_sfpu_mul(to, to, x);
}

// The normal distribution's tail beyond |x| is exp(-x^2 / 2) times a polynomial in t = 1 / (1 + 5 |x| / 16): a minimax
// fit, within 2.1e-7 of its value.
PEN_INLINE void pen_sfpu_gelu(pen_vreg to, pen_vreg x, pen_vreg t) {
    pen_sfpu_abs(t, x);
    pen_sfpu_mul_short(t, 0.3125f);
    pen_sfpu_add(t, t, PEN_ONE);
    pen_sfpu_reciprocal(t);
    pen_sfpu_set(to, 0.0352618149f);
    pen_sfpu_horner(to, t, -0.135514214f);
    pen_sfpu_horner(to, t, 0.139837104f);
    pen_sfpu_horner(to, t, -0.00401987452f);
    pen_sfpu_horner(to, t, 0.105121687f);
    pen_sfpu_horner(to, t, 0.10976199f);
    pen_sfpu_horner(to, t, 0.12488821f);
    pen_sfpu_horner(to, t, 0.124663384f);
    pen_sfpu_mul(to, to, t);
    pen_sfpu_mul(t, x, x);
    pen_sfpu_mul_short(t, -0.5f);
    pen_sfpu_mul(t, t, PEN_LOG2_E);
    pen_sfpu_exp2(t);
    pen_sfpu_mul(to, to, t);
    pen_sfpu_if(x, PEN_SFPSETCC_NOT_NEGATIVE);
    pen_sfpu_sub(to, PEN_ONE, to);
    pen_sfpu_end_if();
    pen_sfpu_mul(to, to, x);
}

// max(x, 0) + log(1 + u) with u = exp(-|x|). The logarithm is the series of 2 atanh(s), for s = u / (2 + u).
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

#endif
