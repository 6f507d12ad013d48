// Functions of one SFPU register, in place and close to fp32 precision. They overwrite PEN_T0 to PEN_T2.
#ifndef PEN_LIB_SFPU_MATH_H
#define PEN_LIB_SFPU_MATH_H

#include "device/lib/sfpu.h"

// One step of Horner's rule: sum = sum * x + coefficient.
PEN_INLINE void pen_sfpu_horner(pen_vreg sum, pen_vreg x, float coefficient) {
    pen_sfpu_set(PEN_T2, coefficient);
    pen_sfpu_mad(sum, sum, x, PEN_T2);
}

// 2 to the power of x: 0 below -126.5, and infinite from 127.5.
PEN_INLINE void pen_sfpu_exp2(pen_vreg x) {
    pen_sfpu_set(PEN_T0, -127);
    pen_sfpu_order(PEN_T0, x);
    pen_sfpu_set(PEN_T0, 128);
    pen_sfpu_order(x, PEN_T0);
    pen_sfpu_add(PEN_T0, x, PEN_ROUNDER);
    pen_sfpu_sub(PEN_T1, PEN_T0, PEN_ROUNDER);
    pen_sfpu_sub(x, x, PEN_T1);
    pen_sfpu_shift(PEN_T0, PEN_T0, 23); // 2 to the power of the whole part
    // A minimax fit on [-0.5, 0.5], within 1.1e-7.
    pen_sfpu_set(PEN_T1, 0x1.5ep-10f);
    pen_sfpu_horner(PEN_T1, x, 0.0096717834f);
    pen_sfpu_horner(PEN_T1, x, 0.0555047172f);
    pen_sfpu_horner(PEN_T1, x, 0.2402224809f);
    pen_sfpu_mad(PEN_T1, PEN_T1, x, PEN_LN_2);
    pen_sfpu_mad(PEN_T1, PEN_T1, x, PEN_ONE);
    pen_sfpu_mul(x, PEN_T1, PEN_T0);
}

PEN_INLINE void pen_sfpu_exp(pen_vreg x) {
    pen_sfpu_mul(x, x, PEN_LOG2_E);
    pen_sfpu_exp2(x);
}

// The hardware's 7-bit estimate y has the error e = 1 - x y, and y (1 + e + e^2 + e^3) is right to the last bits.
PEN_INLINE void pen_sfpu_reciprocal(pen_vreg x) {
    PEN_PUSH(SFPARECIP, .vd = PEN_T0, .vc = x);
    pen_sfpu_msub(PEN_T1, x, PEN_T0, PEN_ONE);
    pen_sfpu_order(PEN_T1, PEN_ONE); // for 0 and infinity the estimate is right but e is NaN
    pen_sfpu_add(PEN_T2, PEN_T1, PEN_ONE);
    pen_sfpu_mad(PEN_T2, PEN_T2, PEN_T1, PEN_ONE);
    pen_sfpu_mad(PEN_T2, PEN_T2, PEN_T1, PEN_ONE);
    pen_sfpu_mul(x, PEN_T2, PEN_T0);
}

// 1 / sqrt(x) for finite x > 0: halving the exponent gives a first guess, and Newton's rule the rest.
PEN_INLINE void pen_sfpu_rsqrt(pen_vreg x) {
    pen_sfpu_shift(PEN_T0, x, -1);
    pen_sfpu_set_bits(PEN_T1, 0x5F370000);
    pen_sfpu_subtract_from(PEN_T0, PEN_T1);
#pragma unroll
    for (int step = 0; step < 3; step++) {
        pen_sfpu_mul(PEN_T1, x, PEN_T0);
        pen_sfpu_msub(PEN_T1, PEN_T1, PEN_T0, PEN_ONE);
        PEN_PUSH(SFPMULI, .vd = PEN_T1, .imm16 = pen_float_bits(0.5f) >> 16);
        pen_sfpu_mad(PEN_T0, PEN_T1, PEN_T0, PEN_T0);
    }
    pen_sfpu_copy(x, PEN_T0);
}

PEN_INLINE void pen_sfpu_sigmoid(pen_vreg x) {
    pen_sfpu_msub(x, x, PEN_LOG2_E, PEN_ZERO);
    pen_sfpu_exp2(x);
    pen_sfpu_add(x, x, PEN_ONE);
    pen_sfpu_reciprocal(x);
}

// to = x * sigmoid(x), for two different registers.
PEN_INLINE void pen_sfpu_silu(pen_vreg to, pen_vreg x) {
    pen_sfpu_copy(to, x);
    pen_sfpu_sigmoid(to);
    pen_sfpu_mul(to, to, x);
}

#endif
