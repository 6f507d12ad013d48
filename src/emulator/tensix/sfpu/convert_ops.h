// The SFPU's conversions and approximations. Its integers here are a sign and a magnitude.
#ifndef PEN_EMULATOR_SFPU_CONVERT_OPS_H
#define PEN_EMULATOR_SFPU_CONVERT_OPS_H

#include "emulator/tensix/sfpu/integer_ops.h"

PEN_INLINE vu32 to_float(vu32 x) {
    return (vu32) __builtin_convertvector((vi32)magnitude(x), vf32) | (x & PEN_F32_SIGN);
}

// Truncates, and rounds up if the top 7 dropped bits exceed 7 random ones (SFPCAST_IntFloat.md).
PEN_INLINE vu32 to_float_stochastic(vu32 x, vu32 random) {
    enum { DROPPED = 8, COMPARED = 0xfe, RANDOM_SHIFT = 9 };
    vu32 zeros = leading_zeros(magnitude(x)) % 32;
    vu32 normalised = magnitude(x) << zeros;
    vu32 truncated = to_float(normalised >> DROPPED << DROPPED >> zeros);
    return (truncated | (x & PEN_F32_SIGN)) - (vu32)((normalised & COMPARED) > (random >> RANDOM_SHIFT & COMPARED));
}

static void run_SFPCAST(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.mod == PEN_SFPCAST_INT_TO_FP32) {
        LANEWISE(sfpu, op, to_float(c));
    } else if (op.mod == PEN_SFPCAST_INT_TO_FP32_STOCHASTIC) {
        lanes random = next_random(sfpu);
        LANEWISE(sfpu, op, to_float_stochastic(c, random.part[part]));
    } else if (op.mod == PEN_SFPCAST_INT_ABS) {
        LANEWISE(sfpu, op, integer_abs(c));
    } else {
        LANEWISE(sfpu, op, integer_abs(c) | (c & PEN_F32_SIGN));
    }
}

enum { HALF = PEN_F32_HIDDEN_BIT / 2 };

// In each of the next four, a 23-bit fraction rounds up when it is at least `threshold`.
PEN_INLINE vu32 round_mantissa(vu32 x, unsigned kept_bits, vu32 threshold) {
    uint32_t unit = PEN_F32_HIDDEN_BIT >> kept_bits;
    vu32 rounded = (x + unit - (threshold >> kept_bits)) & -unit;
    vu32 field = x & PEN_F32_EXPONENT;
    return pen_select32(field == PEN_F32_EXPONENT, x & ~PEN_F32_MANTISSA, rounded) & (vu32)(field != 0);
}

// `value` / 2^shift, rounded and clamped. Only a `limit` that leaves room for a sign keeps that of `x`.
PEN_INLINE vu32 round_integer(vu32 x, vu32 value, vu32 shift, vu32 threshold, uint32_t limit) {
    vu32 fraction = value << 1 << (31 - shift) >> (32 - PEN_F32_MANTISSA_BITS);
    vu32 result = pen_min_u32((value >> shift) - (vu32)((vi32)fraction >= (vi32)threshold), pen_splat32(limit));
    bool keep_sign = limit == INT8_MAX || limit == INT16_MAX;
    return result | (x & (keep_sign ? PEN_F32_SIGN : 0) & (vu32)(result != 0));
}

// Below 0.5 is always zero. From 2^23 up, Inf and NaN too, the significand alone is past the limit.
PEN_INLINE vu32 round_to_integer(vu32 x, vu32 threshold, uint32_t limit) {
    vi32 shift = PEN_F32_BIAS + PEN_F32_MANTISSA_BITS - (vi32)exponent(x);
    vi32 clamped = pen_min_i32(pen_max_i32(shift, (vi32){0}), (vi32)pen_splat32(31));
    vu32 result = round_integer(x, (x & PEN_F32_MANTISSA) | PEN_F32_HIDDEN_BIT, (vu32)clamped, threshold, limit);
    return result & (vu32)(shift <= PEN_F32_MANTISSA_BITS + 1);
}

PEN_INLINE vu32 round_any(pen_sfpu_op op, vu32 b, vu32 c, vu32 threshold) {
    static const uint16_t limits[] = {
        [PEN_SFPSTOCHRND_FP32_TO_UINT8] = UINT8_MAX,   [PEN_SFPSTOCHRND_FP32_TO_INT8] = INT8_MAX,
        [PEN_SFPSTOCHRND_INT32_TO_UINT8] = UINT8_MAX,  [PEN_SFPSTOCHRND_INT32_TO_INT8] = INT8_MAX,
        [PEN_SFPSTOCHRND_FP32_TO_UINT16] = UINT16_MAX, [PEN_SFPSTOCHRND_FP32_TO_INT16] = INT16_MAX,
    };
    switch (op.mod) {
    case PEN_SFPSTOCHRND_FP32_TO_FP16: return round_mantissa(c, PEN_F16_MANTISSA_BITS, threshold);
    case PEN_SFPSTOCHRND_FP32_TO_BF16: return round_mantissa(c, PEN_BF16_MANTISSA_BITS, threshold);
    case PEN_SFPSTOCHRND_INT32_TO_UINT8:
    case PEN_SFPSTOCHRND_INT32_TO_INT8:
        return round_integer(c, magnitude(c), (op.use_imm5 ? pen_splat32(op.imm) : b) % 32, threshold, limits[op.mod]);
    default: return round_to_integer(c, threshold, limits[op.mod]);
    }
}

// The PRNG advances in every mode. "To zero" does round up a fraction of all ones (SFPSTOCHRND_FloatFloat.md).
static __attribute__((noinline)) void round_lanes(pen_sfpu *sfpu, pen_sfpu_op op) {
    lanes threshold = splat(op.rounding == PEN_SFPSTOCHRND_NEAREST ? HALF : PEN_F32_MANTISSA), result;
    if (op.rounding == PEN_SFPSTOCHRND_STOCHASTIC)
        threshold = next_random(sfpu);
    else
        skip_random(sfpu);
    EACH_PART_ROLLED(i) {
        vu32 b = read_part(sfpu, op.vb, i), c = read_part(sfpu, op.vc, i);
        result.part[i] = round_any(op, b, c, threshold.part[i] & PEN_F32_MANTISSA);
    }
    write_lreg(sfpu, op.vd, &result);
}

PEN_INLINE void run_SFPSTOCHRND(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.rounding != PEN_SFPSTOCHRND_NEAREST || op.mod != PEN_SFPSTOCHRND_FP32_TO_BF16) {
        round_lanes(sfpu, op);
        return;
    }
    skip_random(sfpu);
    LANEWISE(sfpu, op, round_mantissa(c, PEN_BF16_MANTISSA_BITS, pen_splat32(HALF)));
}

// The reciprocal of the middle of x's step, to the nearest of 128 steps in a binade. This formula gives every entry of
// the table in SFPARECIP.md.
PEN_INLINE vu32 approximate_recip(vu32 x) {
    enum { STEP = 1 << 16 };
    const uint32_t least_with_no_result = (PEN_F32_BIAS + 126) * PEN_F32_HIDDEN_BIT;
    vf32 middle = (vf32)((x & PEN_F32_MANTISSA & -STEP) | STEP / 2 | PEN_F32_ONE);
    vu32 result = (((vu32)(1 / middle) + STEP / 2) & -STEP) + PEN_F32_ONE - (x & PEN_F32_EXPONENT);
    result &= (vu32)(magnitude(x) < least_with_no_result);
    return pen_select32(exponent(x) == 0, pen_splat32(PEN_F32_EXPONENT), result);
}

// The exponential of x cut to a bf16, cut likewise, over the low half of x. This too gives every entry of its table.
static uint32_t approximate_exp(uint32_t x) {
    enum { LOW_HALF = 0xffff, TERMS = 20 };
    float input = pen_f32_from_bits(x & ~PEN_F32_SIGN & ~LOW_HALF);
    if (!(x & PEN_F32_EXPONENT))
        return PEN_F32_ONE;
    double sum = 1; // by the series, so that the bits do not depend on the host's libm
    for (int n = TERMS; n > 0; n--)
        sum = 1 + sum * input / n;
    float result = input < 1.0F / 64 ? 1 + 1.0F / 128 : input < 2 ? (float)sum : 4;
    return (pen_f32_bits(result) & ~LOW_HALF) | (x & LOW_HALF);
}

static void run_SFPARECIP(pen_sfpu *sfpu, pen_sfpu_op op) {
    if (op.mod == PEN_SFPARECIP_RECIP) {
        LANEWISE(sfpu, op, approximate_recip(c) | (c & PEN_F32_SIGN));
    } else if (op.mod == PEN_SFPARECIP_RECIP_IF_NEGATIVE) {
        LANEWISE(sfpu, op, pen_select32((vi32)b < 0, approximate_recip(c), c));
    } else {
        lanes result = read_lreg(sfpu, op.vc);
        EACH_LANE(lane) result.lane[lane] = approximate_exp(result.lane[lane]) | (result.lane[lane] & PEN_F32_SIGN);
        write_lreg(sfpu, op.vd, &result);
    }
}

#endif
