// Roots and powers.
#include "ops/expression/functions.h"

// Halving the exponent gives 1 / sqrt(x) to 3.5%. A step of the third order and one of Newton's give the rest.
static value plain_rsqrt(pen_sfpu_code *c, value x) {
    value root = int_sub(c, bits(c, 0x5F370000), shift_right(c, x, 1));
    value error = msub(c, mul(c, x, root), root, number(c, 1));
    root = mad(c, mul(c, POLYNOMIAL(c, error, 0.375f, 0.5f), error), root, root);
    error = msub(c, mul(c, x, root), root, number(c, 1));
    return mad(c, mul(c, error, number(c, 0.5f)), root, root);
}

// The estimate is what IEEE 754 asks for of a zero and of infinity.
PEN_ROUTINE(rsqrt) {
    value root = if_no_bit(c, bit_xor(c, x[0], number(c, INFINITY)), number(c, 0), plain_rsqrt(c, x[0]));
    value exponent = from_vc(c, PEN_INSN(SFPEXEXP, .mod1 = PEN_SFPEXEXP_KEEP_BIAS), x[0]);
    return settle(c, if_no_bit(c, exponent, estimate_reciprocal(c, x[0]), if_sign(c, x[0], number(c, NAN), root)));
}

// An even power of 2 comes off first, so that the remainder which corrects the root is never flushed to zero.
PEN_ROUTINE(sqrt) {
    value argument = settle(c, x[0]), near_1 = bit_or(c, bit_and(c, argument, bits(c, 0x00FFFFFF)), number(c, 0.5f));
    value inverse = plain_rsqrt(c, near_1), root = mul(c, near_1, inverse);
    root = mad(c, mul(c, msub(c, root, root, near_1), number(c, 0.5f)), inverse, root);
    root = int_add(c, root, shift_right_signed(c, int_sub(c, argument, near_1), 1));
    root = if_above(c, argument, bits(c, EXPONENT_BITS - 1), argument, if_sign(c, argument, number(c, NAN), root));
    return if_no_bit(c, magnitude(c, argument), argument, root);
}

static value power_by_squaring(pen_sfpu_code *c, pen_format type, value base, uint32_t exponent) {
    if (exponent <= 1)
        return exponent ? base : type == PEN_FP32 ? number(c, 1) : bits(c, 1);
    value root = power_by_squaring(c, type, base, exponent / 2), square = BUILD(multiply, type, root, root);
    return exponent % 2 ? BUILD(multiply, type, square, base) : square;
}

// As in PyTorch, a negative exponent gives 0 unless the base is 1 or -1.
static value integer_power(pen_sfpu_code *c, pen_format type, value base, value exponent) {
    if (is_constant(c, exponent) && !(bits_of(c, exponent) & SIGN_BIT))
        return power_by_squaring(c, type, base, bits_of(c, exponent));
    value power = if_sign(c, exponent, base, bits(c, 1));
    for (int32_t bit = 1; bit < 32; bit++) {
        value square = BUILD(multiply, type, power, power);
        power = if_sign(c, shift_left(c, exponent, bit), BUILD(multiply, type, square, base), square);
    }
    if (type == PEN_UINT32)
        return power;
    value is_fraction = bit_and(c, exponent, BUILD(not_equal, type, int_magnitude(c, base), bits(c, 1)));
    return if_sign(c, is_fraction, bits(c, 0), power);
}

typedef struct {
    value high, low;
} float_pair;

// ln x to about 32 bits, of which `high` has 12. With s = f / (2 + f), log(1 + f) = 2 s + s^3 p(s^2) within 8e-10.
static float_pair long_logarithm(pen_sfpu_code *c, value x) {
    pen_split_float split = pen_build_split(c, x);
    value f = add(c, split.significand, number(c, -1)), two = number(c, 2), divisor = add(c, f, two);
    value reciprocal = pen_build_plain_reciprocal(c, divisor), s_high = upper_12_bits(c, mul(c, f, reciprocal));
    value divisor_high = upper_12_bits(c, divisor), divisor_low = sub(c, f, sub(c, divisor_high, two));
    value s_low = mul(c, msub(c, s_high, divisor_low, msub(c, s_high, divisor_high, f)), reciprocal);
    value s = add(c, s_high, s_low), square = mul(c, s, s);
    value tail = mul(c, mul(c, POLYNOMIAL(c, square, 0.298710644f, 0.399775773f, 0.666667759f), square), s);
    value low = mad(c, split.exponent, number(c, LN_2_LOW), mad(c, s_low, two, tail));
    value whole = mul(c, split.exponent, number(c, LN_2_HIGH));
    value high = upper_12_bits(c, add(c, mad(c, s_high, two, whole), low));
    return (float_pair){high, add(c, mad(c, s_high, two, sub(c, whole, high)), low)};
}

// e^(exponent ln size). The product is kept in two parts, since its error becomes the result's relative error.
static value positive_power(pen_sfpu_code *c, value size, value exponent) {
    float_pair log = long_logarithm(c, size);
    value bounded = lesser(c, greater(c, exponent, number(c, -0x1p100f)), number(c, 0x1p100f));
    value upper = upper_12_bits(c, bounded), high = mul(c, upper, log.high);
    value low = mad(c, bounded, log.low, mul(c, sub(c, bounded, upper), log.high));
    value power = pen_build_exp_of_sum(c, high, low), extreme = mul(c, bounded, number(c, INFINITY));
    value sum = if_above(c, size, bits(c, EXPONENT_BITS - 1), extreme,
                         if_no_bit(c, size, negate(c, extreme), add(c, high, low)));
    return if_above(c, sum, number(c, 89), number(c, INFINITY), if_above(c, number(c, -100), sum, number(c, 0), power));
}

static value is_fractional(pen_sfpu_code *c, value size) {
    return has_bits(c, bit_xor(c, BUILD(round, PEN_FP32, size), size));
}

// The special cases are those of C's pow.
static value float_power(pen_sfpu_code *c, value base, value exponent) {
    value size = magnitude(c, base), exponent_size = magnitude(c, exponent);
    value power = positive_power(c, size, exponent), has_fraction = is_fractional(c, exponent_size);
    value is_odd = bit_and(c, is_fractional(c, mul(c, exponent_size, number(c, 0.5f))), bit_not(c, has_fraction));
    power = with_sign_of(c, power, bit_and(c, base, is_odd));
    value is_finite_negative = bit_and(c, is_above(c, number(c, -0.0f), base), BUILD(isfinite, PEN_FP32, base));
    power = if_any_bit(c, bit_and(c, is_finite_negative, has_fraction), number(c, NAN), power);
    power = keep_nan(c, base, keep_nan(c, exponent, power));
    return if_no_bit(c, exponent_size, number(c, 1), if_no_bit(c, bit_xor(c, base, number(c, 1)), number(c, 1), power));
}

// Constant exponents take the short ways that PyTorch takes.
PEN_ROUTINE(pow) {
    enum { MOST_SQUARED = 8 };
    if (type != PEN_FP32)
        return integer_power(c, type, x[0], x[1]);
    float exponent = is_constant(c, x[1]) ? pen_f32_from_bits(bits_of(c, x[1])) : NAN;
    if (exponent >= 0 && exponent <= MOST_SQUARED && exponent == (float)(int)exponent)
        return power_by_squaring(c, type, x[0], (uint32_t)exponent);
    if (exponent == -1 || exponent == -2)
        return power_by_squaring(c, type, BUILD(reciprocal, type, x[0]), (uint32_t)-exponent);
    if (exponent == 0.5f || exponent == -0.5f)
        return exponent > 0 ? BUILD(sqrt, type, x[0]) : BUILD(rsqrt, type, x[0]);
    return float_power(c, settle(c, x[0]), settle(c, x[1]));
}
