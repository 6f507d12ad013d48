// emulator/common/fma.c in vector lanes, step for step.
#include "emulator/tensix/sfpu/mad.h"

enum {
    EXTRA_BITS = 3,
    UNIT_BIT = PEN_F32_MANTISSA_BITS + EXTRA_BITS,
    DROPPED_BITS = PEN_F32_MANTISSA_BITS - EXTRA_BITS,
};

PEN_INLINE vu32 significand_of(vu32 x) {
    return (x & PEN_F32_MANTISSA) | PEN_F32_HIDDEN_BIT;
}

// The 48-bit product of the significands without its low 20 bits, which leave a sticky bit. A float multiply gets
// within a few units of it, and the low 32 bits of the integer product give the difference.
PEN_INLINE vu32 multiply(vu32 a, vu32 b) {
    vf32 unit_a = (vf32)((a & PEN_F32_MANTISSA) | PEN_F32_ONE);
    vf32 scaled_b = (vf32)((b & PEN_F32_MANTISSA) | (PEN_F32_ONE + UNIT_BIT * BINADE));
    vu32 estimate = (vu32) __builtin_convertvector(unit_a * scaled_b, vi32);
    vu32 error = significand_of(a) * significand_of(b) - (estimate << DROPPED_BITS);
    vu32 sticky = pen_min_u32(error & ((1U << DROPPED_BITS) - 1), pen_splat32(1));
    return (estimate + (vu32)((vi32)error >> DROPPED_BITS)) | sticky;
}

// Shifts a magnitude right, with a sticky bit unless nothing is left, and gives it the sign of `sign`.
PEN_INLINE vi32 aligned(vu32 value, vi32 shift, vu32 sign) {
    vu32 amount = pen_min_u32((vu32)shift, pen_splat32(31));
    vu32 kept = value >> amount;
    kept |= pen_min_u32(pen_min_u32(value - (kept << amount), kept), pen_splat32(1));
    vi32 negative = (vi32)sign >> 31;
    return ((vi32)kept ^ negative) - negative;
}

// The result in lanes where an input is Inf or NaN, or the product overflows.
static vu32 not_finite(vu32 a, vu32 b, vu32 c) {
    vu32 greater = pen_max_u32(magnitude(a), magnitude(b)), lesser = pen_min_u32(magnitude(a), magnitude(b));
    vi32 infinite_c = magnitude(c) == PEN_F32_EXPONENT;
    vi32 invalid = (greater == PEN_F32_EXPONENT) & ((lesser < BINADE) | (infinite_c & ((vi32)(a ^ b ^ c) < 0)));
    vi32 nan = invalid | (pen_max_u32(greater, magnitude(c)) > PEN_F32_EXPONENT);
    vu32 infinity = pen_select32(infinite_c, c, ((a ^ b) & PEN_F32_SIGN) | PEN_F32_EXPONENT);
    return pen_select32(nan, pen_splat32(PEN_F32_NAN), infinity);
}

PEN_INLINE vu32 mad(vu32 a, vu32 b, vu32 c) {
    vi32 exponent_a = (vi32)exponent(a), exponent_b = (vi32)exponent(b), exponent_c = (vi32)exponent(c);
    vi32 exponent_product = exponent_a + exponent_b - PEN_F32_BIAS;
    vi32 has_product = (pen_min_i32(exponent_a, exponent_b) > 0) & (exponent_product >= 0);
    vi32 top = pen_max_i32(exponent_product & has_product, exponent_c);
    vi32 sum = aligned(multiply(a, b) & (vu32)has_product, top - exponent_product, a ^ b) +
               aligned(significand_of(c) << EXTRA_BITS & (vu32)(exponent_c > 0), top - exponent_c, c);

    // The conversion normalises and rounds to nearest even.
    vu32 rounded = (vu32) __builtin_convertvector(sum, vf32);
    vi32 result_exponent = (vi32)exponent(rounded) + top - (PEN_F32_BIAS + UNIT_BIT);
    vu32 result = replace_field(rounded, PEN_F32_EXPONENT, (vu32)result_exponent << PEN_F32_MANTISSA_BITS);
    result = pen_select32(sum == 0, (a ^ b) & c & PEN_F32_SIGN, result);

    vi32 greatest = pen_max_i32(pen_max_i32(exponent_a, exponent_b), pen_max_i32(exponent_c, exponent_product));
    vi32 overflow = (sum != 0) & (result_exponent >= PEN_F32_MAX_EXPONENT);
    vi32 special = greatest >= PEN_F32_MAX_EXPONENT;
    vi32 tiny = (sum != 0) & (result_exponent <= 1);
    if (PEN_LIKELY(!pen_sign_bits32(overflow | special | tiny)))
        return result;

    result = pen_select32(overflow, (rounded & PEN_F32_SIGN) | PEN_F32_EXPONENT, result);
    for (uint32_t rare = pen_sign_bits32(tiny); rare; rare &= rare - 1) {
        unsigned lane = (unsigned)__builtin_ctz(rare);
        result[lane] = pen_fma(a[lane], b[lane], c[lane]);
    }
    return pen_select32(special, not_finite(a, b, c), result);
}

void PEN_SIMD_NAME(pen_sfpu_general_mad)(lanes *result, const terms *t) {
    EACH_PART_ROLLED(i)
    result->part[i] = mad(t->a[i], b_of(*t, i), c_of(*t, i));
}
