// The packer's stages on a vector of datums, each of which lies in the top bits of its lane
// (Packers/FormatConversion.md, ReLU.md and ExponentThresholding.md).
#ifndef PEN_EMULATOR_PACK_STAGES_H
#define PEN_EMULATOR_PACK_STAGES_H

#include "emulator/tensix/dest.h"
#include "emulator/tensix/pack/pack.h"
#include "emulator/tensix/sfpu/narrow_floats.h"

PEN_INLINE vu32 zero_unless(vi32 keep, vu32 x) {
    return x & (vu32)keep;
}

PEN_INLINE vi32 has_exponent(vu32 x, uint32_t exponent) {
    return (vi32)(x & exponent) > 0;
}

// Ties go away from zero, NaN becomes Inf, and -0 and denormals become +0.
PEN_INLINE vu32 round_exponent_8(vu32 x, pen_pack_recipe recipe) {
    uint32_t unit = PEN_F32_HIDDEN_BIT >> recipe.mantissa_bits;
    bool from_bf16 = recipe.source == PEN_PACK_FROM_BF16;
    vu32 clamped = pen_min_u32(magnitude(x), pen_splat32(PEN_F32_EXPONENT));
    vu32 rounded = clamped;
    if (!from_bf16 || recipe.mantissa_bits < PEN_BF16_MANTISSA_BITS)
        rounded = (clamped + unit / 2) & -unit;
    // An fp32 denormal may round up to the least normal; a bf16 one is flushed first.
    return zero_unless((vi32)(from_bf16 ? clamped : rounded) > (int32_t)PEN_F32_MANTISSA, rounded | (x & PEN_F32_SIGN));
}

PEN_INLINE vu32 round_exponent_5(vu32 x, uint32_t unit) {
    vu32 rounded = pen_min_u32((magnitude(x) + unit / 2) & -unit, pen_splat32(PEN_F16_GREATEST & -unit));
    return zero_unless(has_exponent(rounded, PEN_F16_EXPONENT), rounded | (x & PEN_F32_SIGN));
}

// As on ttsim, the unsigned form turns negative values into zero and the signed one keeps the sign of zero.
PEN_INLINE vu32 to_int8(vu32 x, const pen_pack_conversion *conversion, bool clamp) {
    uint32_t limit = conversion->is_unsigned ? UINT8_MAX : INT8_MAX;
    unsigned shift = conversion->descale_shift;
    vu32 value = x & limit;
    if (clamp)
        value = pen_min_u32((magnitude(x) + (1U << shift >> 1)) >> shift, pen_splat32(limit));
    if (!conversion->is_unsigned)
        return value << 24 | (x & PEN_F32_SIGN);
    return zero_unless((x & (clamp ? PEN_F32_SIGN : 0)) == 0, value << 24);
}

PEN_INLINE vu32 convert_early(vu32 x, pen_pack_recipe recipe, const pen_pack_conversion *conversion) {
    bool fp16 = recipe.source == PEN_PACK_FROM_FP16;
    if (fp16)
        x = PEN_DEST_TO_FP16(x >> 16) << 16;
    else if (recipe.source == PEN_PACK_FROM_RAW16 || recipe.source == PEN_PACK_FROM_RAW16_OF_32)
        x = PEN_DEST_TO_RAW(x >> 16) << 16;

    uint32_t unit = PEN_F32_HIDDEN_BIT << (fp16 ? PEN_F16_WIDENING : 0) >> recipe.mantissa_bits;
    switch (recipe.early) {
    case PEN_PACK_TRUNCATE: return x & -unit;
    case PEN_PACK_ROUND: return fp16 ? round_exponent_5(x, unit) : round_exponent_8(x, recipe);
    case PEN_PACK_NARROW: return pen_narrow_to_fp16(x);
    default: return to_int8(x, conversion, recipe.early == PEN_PACK_INT8_CLAMP);
    }
}

PEN_INLINE vu32 filter(vu32 x, const pen_pack_conversion *conversion) {
    // The upper threshold is compared at tf32's precision.
    const uint32_t ignored = (PEN_F32_HIDDEN_BIT >> PEN_F16_MANTISSA_BITS) - 1, threshold = conversion->relu_threshold;
    if (conversion->relu_mode != PEN_RELU_OFF)
        x = zero_unless((vi32)x > (int32_t)(conversion->relu_mode == PEN_RELU_MIN_THRESHOLD ? threshold : 0), x);
    if (conversion->relu_mode == PEN_RELU_MAX_THRESHOLD)
        x = pen_select32((vi32)x > (int32_t)(threshold | ignored), pen_splat32(threshold), x);
    return zero_unless(magnitude(x) >= conversion->least_magnitude, x);
}

// There is no Inf, NaN or denormal.
PEN_INLINE vu32 fp16_to_e4m3(vu32 x) {
    const uint32_t binade = PEN_F32_HIDDEN_BIT << PEN_F16_WIDENING, rebias = (15 - 7) * binade;
    vu32 value = pen_min_u32(magnitude(x) - rebias, pen_splat32(16 * binade - 1)) << 1;
    return (x & PEN_F32_SIGN) | zero_unless((vi32)magnitude(x) >= (int32_t)(rebias + binade), value);
}

PEN_INLINE vu32 convert_late(vu32 x, pen_pack_recipe recipe, const pen_pack_conversion *conversion) {
    if (recipe.narrow)
        x = pen_narrow_to_fp16(x);
    if (recipe.widen)
        x = pen_widen_fp16(x);
    switch (recipe.format) {
    case PEN_DATA_FP8:
        return conversion->e4m3 ? fp16_to_e4m3(x) : recipe.flush ? pen_flush_denormal(x, PEN_F16_EXPONENT) : x;
    case PEN_DATA_BFP8A:
    case PEN_DATA_BFP4A:
    case PEN_DATA_BFP2A: // a bf16 whose exponent has three zeros in front
        return zero_unless(has_exponent(x, PEN_F16_EXPONENT), (x & PEN_F32_SIGN) | magnitude(x) >> PEN_F16_WIDENING);
    default: return recipe.flush ? zero_unless(has_exponent(x, PEN_F32_EXPONENT), x) : x;
    }
}

PEN_INLINE vu32 add_flushed(vu32 a, vu32 b) {
    vu32 sum = (vu32)((vf32)pen_flush_denormal(a, PEN_F32_EXPONENT) + (vf32)pen_flush_denormal(b, PEN_F32_EXPONENT));
    return pen_flush_denormal(sum, PEN_F32_EXPONENT);
}

PEN_INLINE vi32 is_nan(vu32 x) {
    return (vi32)magnitude(x) > (int32_t)PEN_F32_EXPONENT;
}

PEN_INLINE vu32 round_to_even(vu32 x, unsigned mantissa_bits) {
    unsigned dropped = PEN_F32_MANTISSA_BITS - mantissa_bits;
    return (x + (1U << dropped) / 2 - 1 + (x >> dropped & 1)) >> dropped << dropped;
}

// The adders for accumulating into L1. The ISA pages do not describe them, so their quirks are ttsim's.
PEN_INLINE vu32 accumulate_fp32(vu32 old, vu32 x) {
    vu32 sum = add_flushed(old, x);
    return pen_select32(is_nan(sum), pen_splat32(PEN_F32_NAN), sum);
}

// A NaN in L1 is greater than anything but Inf, and a new NaN is an ordinary number with the greatest exponent.
PEN_INLINE vu32 accumulate_bf16(vu32 old, vu32 x) {
    vu32 sum = add_flushed(old, x);
    if (PEN_UNLIKELY(pen_sign_bits32(is_nan(sum)))) {
        vu32 by_halves = (vu32)(((vf32)(x - PEN_F32_HIDDEN_BIT) + (vf32)old / 2) * 2);
        vu32 onto_nan = pen_select32(magnitude(x) == PEN_F32_EXPONENT, x, old & ~PEN_F32_MANTISSA);
        sum = pen_select32(is_nan(sum), pen_splat32(PEN_F32_NAN), sum);
        sum = pen_select32(is_nan(old), onto_nan, pen_select32(is_nan(x), by_halves, sum));
    }
    return round_to_even(sum, PEN_BF16_MANTISSA_BITS);
}

// A sum far below the normal range saturates, and so does the exact cancellation of values in the top two binades.
PEN_INLINE vu32 accumulate_fp16(vu32 old, vu32 x) {
    const uint32_t top_binades = 30 * (PEN_F32_HIDDEN_BIT << PEN_F16_WIDENING);
    vu32 sum = add_flushed(pen_widen_fp16(old), pen_widen_fp16(x)), size = magnitude(sum);
    vu32 result = pen_narrow_to_fp16(round_to_even(sum, PEN_F16_MANTISSA_BITS));
    vi32 saturated =
        (vi32)pen_select32(size == 0, (vu32)(magnitude(old) >= top_binades), (vu32)(size < PEN_F16_REBIAS));
    vu32 tiny = (sum & PEN_F32_SIGN) | zero_unless(saturated, pen_splat32(PEN_F16_GREATEST));
    return pen_select32(size < PEN_F16_REBIAS + PEN_F32_HIDDEN_BIT, tiny, result);
}

// A bf16 as a sign and `bits` - 1 bits of magnitude under the exponent `shared`. It is rounded to 7 bits, ties away
// from zero, and then cut. Zero has no sign, since the unpacker reads that as -Inf.
PEN_INLINE vu32 to_block_float(vu32 x, vu32 shared, unsigned bits) {
    vu32 exponent = x & PEN_F32_EXPONENT;
    vu32 whole = (x & PEN_F32_MANTISSA) | pen_min_u32(exponent, pen_splat32(PEN_F32_HIDDEN_BIT));
    vu32 shift = pen_min_u32(((shared - exponent) >> PEN_F32_MANTISSA_BITS) + 16, pen_splat32(31));
    vu32 value = pen_min_u32(((whole >> shift) + 1) >> 1, pen_splat32(INT8_MAX)) >> (8 - bits);
    return value | pen_min_u32(x >> 31, value) << (bits - 1);
}

#endif
