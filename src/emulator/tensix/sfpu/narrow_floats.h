// The SFPU's and the packer's 16-bit floats, each held in the top half of a 32-bit lane. There a bf16 is an fp32.
// The chip's fp16 has no Inf or NaN: its greatest exponent is an ordinary one (FloatBitPatterns.md).
#ifndef PEN_EMULATOR_NARROW_FLOATS_H
#define PEN_EMULATOR_NARROW_FLOATS_H

#include "emulator/common/fma.h"
#include "emulator/common/vector_ops.h"

#define PEN_TOP_HALF 0xffff0000U
#define PEN_F16_EXPONENT 0x7c000000U
#define PEN_F16_GREATEST 0x7fff0000U
#define PEN_F16_REBIAS ((PEN_F32_BIAS - 15U) << PEN_F32_MANTISSA_BITS)
enum { PEN_F16_MANTISSA_BITS = 10, PEN_BF16_MANTISSA_BITS = 7, PEN_F16_WIDENING = 8 - 5 };

PEN_INLINE vu32 magnitude(vu32 x) {
    return x & ~PEN_F32_SIGN;
}

// A value whose `exponent` field is zero keeps only its sign.
PEN_INLINE vu32 pen_flush_denormal(vu32 x, uint32_t exponent) {
    return x & ~((vu32)((x & exponent) == 0) >> 1);
}

// Takes even a zero exponent for an ordinary one.
PEN_INLINE vu32 pen_widen_fp16_normal(vu32 x) {
    return (x & PEN_F32_SIGN) | ((magnitude(x) >> PEN_F16_WIDENING) + PEN_F16_REBIAS);
}

// A denormal keeps its mantissa, as a much smaller fp32 denormal.
PEN_INLINE vu32 pen_widen_fp16(vu32 x) {
    return pen_widen_fp16_normal(x) - (PEN_F16_REBIAS & (vu32)((x & PEN_F16_EXPONENT) == 0));
}

// Truncates and saturates. Values just below the normal range keep their mantissa under a zero exponent.
PEN_INLINE vu32 pen_narrow_to_fp16(vu32 x) {
    vi32 rebiased = pen_max_i32((vi32)(magnitude(x) - PEN_F16_REBIAS), (vi32){0});
    vu32 clamped = pen_min_u32((vu32)rebiased, pen_splat32(PEN_F16_GREATEST >> PEN_F16_WIDENING));
    return (x & PEN_F32_SIGN) | (clamped << PEN_F16_WIDENING & PEN_TOP_HALF);
}

#endif
