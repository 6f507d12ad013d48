// The SFPU's instructions as functions, for the math thread: call them under `if (PEN_IS_MATH)`, after pen_sfpu_begin.
// A register holds 32 fp32 lanes: every other column of 4 rows of a face. The results of a multiply-add need a cycle
// before some instructions may read them, and the hardware does not notice (ISA: SFPMAD); these functions leave it.
//
// Where a result may be a pair of registers, a function does its work for both in turn, which fills that cycle with the
// other's. A single register among its operands then serves both, and must not come straight from a multiply-add.
#ifndef PEN_LIB_SFPU_H
#define PEN_LIB_SFPU_H

#include "device/lib/dest.h"
#include "hw/tensix_sfpu.h"

enum { PEN_VREG_BITS = 4, PEN_IS_PAIR = 1 << 2 * PEN_VREG_BITS };
#define PEN_PAIR_OF(even, odd) ((even) | (odd) << PEN_VREG_BITS | PEN_IS_PAIR)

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
    PEN_PAIR = PEN_PAIR_OF(PEN_V0, PEN_V1),    // holds 4 rows of a face: the even columns, and the odd ones
    PEN_T0_PAIR = PEN_PAIR_OF(PEN_T0, PEN_V3), // the functions of a pair overwrite these, and PEN_T2
    PEN_T1_PAIR = PEN_PAIR_OF(PEN_T1, PEN_V4),
} pen_vreg;

// `side` is 0, and then 1 if `x` is a pair.
#define PEN_FOR_SIDES(side, x) _Pragma("unroll") for (uint32_t side = 0; side <= (x) / PEN_IS_PAIR; side++)

PEN_INLINE pen_vreg pen_side(pen_vreg x, uint32_t side) {
    return (x & PEN_IS_PAIR ? x >> side * PEN_VREG_BITS : x) % (1u << PEN_VREG_BITS);
}

// The temporaries that go with `x`.
PEN_INLINE pen_vreg pen_t0(pen_vreg x) {
    return x & PEN_IS_PAIR ? PEN_T0_PAIR : PEN_T0;
}
PEN_INLINE pen_vreg pen_t1(pen_vreg x) {
    return x & PEN_IS_PAIR ? PEN_T1_PAIR : PEN_T1;
}

// An instruction that makes `to` from `from`, for each side.
#define PEN_SFPU_PUSH(name, to, from, ...)   \
    PEN_FOR_SIDES (pen_which, (to) | (from)) \
    PEN_PUSH(name, .vd = pen_side(to, pen_which), .vc = pen_side(from, pen_which), __VA_ARGS__)

// Before an instruction that does not wait for a multiply-add.
PEN_INLINE void pen_sfpu_leave_cycle(pen_vreg operands) {
    if (!(operands & PEN_IS_PAIR))
        PEN_PUSH(SFPNOP);
}

// Adding it to a number in [-127, 128] leaves that number, rounded, plus 127 in the low bits.
#define PEN_ROUNDER_VALUE (0x1.8p23f + 127)

PEN_INLINE uint32_t pen_float_bits(float value) {
    union {
        float value;
        uint32_t bits;
    } pun = {value};
    return pun.bits;
}

PEN_INLINE void pen_sfpu_check_thread(void) {
    if (PEN_ALL_FORMATS && !PEN_IS_MATH && !PEN_IS_PACK)
        pen_refuse("the SFPU's functions must be called under `if (PEN_IS_MATH)`");
}

// `at` is a multiple of 4, plus PEN_SFPU_ODD_COLUMNS for those. A store to 16-bit Dest truncates.
PEN_INLINE void pen_sfpu_load(pen_vreg to, pen_dst at) {
    pen_sfpu_check_thread();
    PEN_FOR_SIDES (side, to)
        pen_push(PEN_INSN(SFPLOAD, .vd = pen_side(to, side), .addr_mod = PEN_ADDR_MOD_NONE) + at +
                 side * PEN_SFPU_ODD_COLUMNS);
}

PEN_INLINE void pen_sfpu_store(pen_dst at, pen_vreg from) {
    pen_sfpu_check_thread();
    PEN_FOR_SIDES (side, from)
        pen_push(PEN_INSN(SFPSTORE, .vd = pen_side(from, side), .addr_mod = PEN_ADDR_MOD_NONE) + at +
                 side * PEN_SFPU_ODD_COLUMNS);
}

// Added to the place of a store: it takes a register's upper 16 bits as they are, to a row of the 16-bit view of Dest.
#define PEN_SFPU_UPPER_HALF (PEN_INSN(SFPSTORE, .mod0 = PEN_SFPU_FMT_HI16_ONLY) & PEN_OPERAND_BITS)

// `mode` is a PEN_SFPLOADI_*.
PEN_INLINE void pen_sfpu_set_16_bits(pen_vreg to, uint32_t mode, uint32_t bits) {
    PEN_FOR_SIDES (side, to)
        PEN_PUSH(SFPLOADI, .vd = pen_side(to, side), .mod0 = mode, .imm16 = bits);
}

PEN_INLINE void pen_sfpu_set_bits(pen_vreg to, uint32_t bits) {
    pen_sfpu_set_16_bits(to, PEN_SFPLOADI_BF16, bits >> 16);
    if (!__builtin_constant_p(bits) || (uint16_t)bits)
        pen_sfpu_set_16_bits(to, PEN_SFPLOADI_LOWER, bits);
}

PEN_INLINE void pen_sfpu_set(pen_vreg to, float value) {
    pen_sfpu_set_bits(to, pen_float_bits(value));
}

PEN_INLINE void pen_sfpu_copy(pen_vreg to, pen_vreg from) {
    PEN_SFPU_PUSH(SFPMOV, to, from);
}
PEN_INLINE void pen_sfpu_negate(pen_vreg to, pen_vreg from) {
    PEN_SFPU_PUSH(SFPMOV, to, from, .mod1 = PEN_SFPMOV_NEGATE);
}

// a * b + c, with the terms that PEN_SFPMAD_NEGATE_VB and _VC in `signs` negate.
PEN_INLINE void pen_sfpu_signed_mad(pen_vreg to, pen_vreg a, pen_vreg b, pen_vreg c, uint32_t signs) {
    PEN_FOR_SIDES (side, to | a | b | c)
        PEN_PUSH(SFPMAD, .vd = pen_side(to, side), .va = pen_side(a, side), .vb = pen_side(b, side),
                 .vc = pen_side(c, side), .mod1 = signs);
}

// a * b + c, and c - a * b.
PEN_INLINE void pen_sfpu_mad(pen_vreg to, pen_vreg a, pen_vreg b, pen_vreg c) {
    pen_sfpu_signed_mad(to, a, b, c, 0);
}

PEN_INLINE void pen_sfpu_msub(pen_vreg to, pen_vreg a, pen_vreg b, pen_vreg c) {
    pen_sfpu_signed_mad(to, a, b, c, PEN_SFPMAD_NEGATE_VB);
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
    pen_sfpu_leave_cycle(low | high);
    PEN_SFPU_PUSH(SFPSWAP, low, high, .mod1 = PEN_SFPSWAP_MIN_TO_VD);
}

// Shifts bits left, or right for a negative amount.
PEN_INLINE void pen_sfpu_shift(pen_vreg to, pen_vreg from, int32_t amount) {
    pen_sfpu_leave_cycle(to);
    PEN_SFPU_PUSH(SFPSHFT, to, from, .imm12 = amount, .mod1 = PEN_SFPSHFT_IMM | PEN_SFPSHFT_IMM_SHIFTS_VC);
}

// As integers: to = from + to, and to = from - to.
PEN_INLINE void pen_sfpu_add_to(pen_vreg to, pen_vreg from) {
    pen_sfpu_leave_cycle(to);
    PEN_SFPU_PUSH(SFPIADD, to, from, .mod1 = PEN_SFPIADD_CC_NONE);
}

PEN_INLINE void pen_sfpu_subtract_from(pen_vreg to, pen_vreg from) {
    pen_sfpu_leave_cycle(to);
    PEN_SFPU_PUSH(SFPIADD, to, from, .mod1 = PEN_SFPIADD_SUBTRACT | PEN_SFPIADD_CC_NONE);
}

// Moves each lane so many places on in its row, and the last ones round to the first.
PEN_INLINE void pen_sfpu_rotate(pen_vreg to, pen_vreg from, uint32_t places) {
    pen_sfpu_leave_cycle(to);
#pragma unroll
    for (; places; places--, from = to)
        PEN_SFPU_PUSH(SFPSHFT2, to, from, .mod1 = PEN_SFPSHFT2_ROTATE_LANES);
}

// To nearest, ties away, as the packer does.
PEN_INLINE void pen_sfpu_round_bf16(pen_vreg x) {
    PEN_FOR_SIDES (side, x)
        PEN_PUSH(SFPSTOCHRND, .vd = pen_side(x, side), .vc = pen_side(x, side), .vb = pen_side(x, side),
                 .mod1 = PEN_SFPSTOCHRND_FP32_TO_BF16);
}

// For pen_dst_commit's check.
PEN_INLINE void pen_sfpu_note_if(void) {
    if (PEN_ALL_FORMATS)
        PEN_SELF->checked.open_if = PEN_PC();
}

// Until pen_sfpu_end_if, only lanes whose integer in `index` is at least `limit` take part. |limit| < 2048.
PEN_INLINE void pen_sfpu_if_at_least(pen_vreg index, int32_t limit, pen_vreg temporary) {
    if (PEN_ALL_FORMATS && (limit <= -2048 || limit >= 2048))
        pen_refuse("the limit must lie between -2,047 and 2,047");
    pen_sfpu_note_if();
    PEN_PUSH(SFPIADD, .vd = temporary, .vc = index, .imm12 = -limit, .mod1 = PEN_SFPIADD_IMM | PEN_SFPIADD_CC_INVERT);
}

PEN_INLINE void pen_sfpu_end_if(void) {
    if (PEN_ALL_FORMATS)
        PEN_SELF->checked.open_if = 0;
    PEN_PUSH(SFPENCC);
}

#endif
