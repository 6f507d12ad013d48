// The SFPU's instructions as functions, for the math thread: call them under `if (PEN_IS_MATH)`, after pen_sfpu_begin.
// A register holds 32 fp32 lanes: every other column of 4 rows of a face. The results of a multiply-add need a cycle
// before some instructions may read them, and the hardware does not notice (ISA: SFPMAD); these functions leave it.
#ifndef PEN_LIB_SFPU_H
#define PEN_LIB_SFPU_H

#include "device/lib/dest.h"
#include "hw/tensix_sfpu.h"

typedef enum {
    PEN_V0,
    PEN_V1,
    PEN_V2,
    PEN_V3,
    PEN_V4,
    PEN_T0, // the functions of sfpu_math.h and sfpu_tile.h overwrite these three
    PEN_T1,
    PEN_T2,
    PEN_ZERO = PEN_LREG_ZERO, // these can only be read
    PEN_ONE = PEN_LREG_ONE,
    PEN_MINUS_ONE = PEN_LREG_CONST0,
    PEN_LOG2_E = PEN_LREG_CONST1,
    PEN_ROUNDER = PEN_LREG_CONST2,
    PEN_LN_2 = PEN_LREG_CONST3,
    PEN_LANE_TIMES_2 = PEN_LREG_LANE_TIMES_2,
} pen_vreg;

// Adding it to a number in [-127, 128] leaves that number, rounded, plus 127 in the low bits.
#define PEN_ROUNDER_VALUE (0x1.8p23f + 127)

PEN_INLINE uint32_t pen_float_bits(float value) {
    union {
        float value;
        uint32_t bits;
    } pun = {value};
    return pun.bits;
}

// `at` is a multiple of 4, plus PEN_SFPU_ODD_COLUMNS for those. A store to 16-bit Dest truncates.
PEN_INLINE void pen_sfpu_load(pen_vreg to, pen_dst at) {
    pen_push(PEN_INSN(SFPLOAD, .vd = to, .addr_mod = PEN_ADDR_MOD_NONE) + at);
}

PEN_INLINE void pen_sfpu_store(pen_dst at, pen_vreg from) {
    pen_push(PEN_INSN(SFPSTORE, .vd = from, .addr_mod = PEN_ADDR_MOD_NONE) + at);
}

PEN_INLINE void pen_sfpu_set_bits(pen_vreg to, uint32_t bits) {
    PEN_PUSH(SFPLOADI, .vd = to, .mod0 = PEN_SFPLOADI_BF16, .imm16 = bits >> 16);
    if (!__builtin_constant_p(bits) || (uint16_t)bits)
        PEN_PUSH(SFPLOADI, .vd = to, .mod0 = PEN_SFPLOADI_LOWER, .imm16 = bits);
}

PEN_INLINE void pen_sfpu_set(pen_vreg to, float value) {
    pen_sfpu_set_bits(to, pen_float_bits(value));
}

PEN_INLINE void pen_sfpu_copy(pen_vreg to, pen_vreg from) {
    PEN_PUSH(SFPMOV, .vd = to, .vc = from);
}
PEN_INLINE void pen_sfpu_negate(pen_vreg to, pen_vreg from) {
    PEN_PUSH(SFPMOV, .vd = to, .vc = from, .mod1 = PEN_SFPMOV_NEGATE);
}

// a * b + c, and c - a * b.
PEN_INLINE void pen_sfpu_mad(pen_vreg to, pen_vreg a, pen_vreg b, pen_vreg c) {
    PEN_PUSH(SFPMAD, .vd = to, .va = a, .vb = b, .vc = c);
}

PEN_INLINE void pen_sfpu_msub(pen_vreg to, pen_vreg a, pen_vreg b, pen_vreg c) {
    PEN_PUSH(SFPMAD, .vd = to, .va = a, .vb = b, .vc = c, .mod1 = PEN_SFPMAD_NEGATE_VB);
}

PEN_INLINE void pen_sfpu_mul(pen_vreg to, pen_vreg a, pen_vreg b) {
    pen_sfpu_mad(to, a, b, PEN_ZERO);
}
PEN_INLINE void pen_sfpu_add(pen_vreg to, pen_vreg a, pen_vreg b) {
    pen_sfpu_mad(to, PEN_ONE, a, b);
}
PEN_INLINE void pen_sfpu_sub(pen_vreg to, pen_vreg a, pen_vreg b) {
    pen_sfpu_msub(to, PEN_ONE, b, a);
}

// Leaves the smaller of each pair of lanes in `low` and the larger in `high`. NaNs lie beyond the infinities.
PEN_INLINE void pen_sfpu_order(pen_vreg low, pen_vreg high) {
    PEN_PUSH(SFPNOP);
    PEN_PUSH(SFPSWAP, .vd = low, .vc = high, .mod1 = PEN_SFPSWAP_MIN_TO_VD);
}

// Shifts bits left, or right for a negative amount.
PEN_INLINE void pen_sfpu_shift(pen_vreg to, pen_vreg from, int32_t amount) {
    PEN_PUSH(SFPNOP);
    PEN_PUSH(SFPSHFT, .vd = to, .vc = from, .imm12 = amount, .mod1 = PEN_SFPSHFT_IMM | PEN_SFPSHFT_IMM_SHIFTS_VC);
}

// As integers: to = from - to.
PEN_INLINE void pen_sfpu_subtract_from(pen_vreg to, pen_vreg from) {
    PEN_PUSH(SFPNOP);
    PEN_PUSH(SFPIADD, .vd = to, .vc = from, .mod1 = PEN_SFPIADD_SUBTRACT | PEN_SFPIADD_CC_NONE);
}

// Moves each lane to the next one of its row, and the last to the first.
PEN_INLINE void pen_sfpu_rotate(pen_vreg to, pen_vreg from) {
    PEN_PUSH(SFPNOP);
    PEN_PUSH(SFPSHFT2, .vd = to, .vc = from, .mod1 = PEN_SFPSHFT2_ROTATE_LANES);
}

// To nearest, ties away, as the packer does.
PEN_INLINE void pen_sfpu_round_bf16(pen_vreg x) {
    PEN_PUSH(SFPSTOCHRND, .vd = x, .vc = x, .vb = x, .mod1 = PEN_SFPSTOCHRND_FP32_TO_BF16);
}

// Until pen_sfpu_end_if, only lanes whose integer in `index` is at least `limit` take part. |limit| < 2048.
PEN_INLINE void pen_sfpu_if_at_least(pen_vreg index, int32_t limit, pen_vreg temporary) {
    PEN_PUSH(SFPIADD, .vd = temporary, .vc = index, .imm12 = -limit, .mod1 = PEN_SFPIADD_IMM | PEN_SFPIADD_CC_INVERT);
}

PEN_INLINE void pen_sfpu_end_if(void) {
    PEN_PUSH(SFPENCC);
}

#endif
