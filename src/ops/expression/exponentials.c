// Exponentials, logarithms, and the activations that are made of them. The polynomials are minimax fits.
#include "ops/expression/functions.h"

// The power of 2 whose exponent has been added to ROUNDER.
static value power_of_two(pen_sfpu_code *c, value rounded) {
    return shift_left(c, rounded, MANTISSA_WIDTH);
}

// x - n ln 2, for the n that has been added to ROUNDER.
static value reduce(pen_sfpu_code *c, value x, value rounded) {
    value n = sub(c, rounded, number(c, ROUNDER));
    return msub(c, n, number(c, LN_2_LOW), msub(c, n, number(c, LN_2_HIGH), x));
}

// The power of 2 is applied in two halves, since 2^128 is not an fp32. The fit is within 1.1e-7.
static value exp_near(pen_sfpu_code *c, value bounded, value high, value low) {
    value rounded = mad(c, bounded, number(c, LOG2_E), number(c, ROUNDER)), r = reduce(c, high, rounded);
    value fraction =
        POLYNOMIAL(c, low ? add(c, r, low) : r, 0.00831220951f, 0.0418902785f, 0.166671187f, 0.499992311f, 1, 1);
    value half = mad(c, bounded, number(c, LN_2), number(c, ROUNDER)); // about half: any part that fp32 holds will do
    value other_half = sub(c, rounded, sub(c, half, number(c, ROUNDER)));
    return mul(c, mul(c, fraction, power_of_two(c, half)), power_of_two(c, other_half));
}

value pen_build_exp_of_sum(pen_sfpu_code *c, value high, value low) {
    return exp_near(c, add(c, high, low), high, low);
}

// A NaN or a large x stays in the fraction, and makes the result NaN or infinite.
PEN_ROUTINE(exp) {
    value raised = greater(c, settle(c, x[0]), number(c, -100));
    return exp_near(c, lesser(c, raised, number(c, 89)), raised, 0);
}

// For x in [-20, 89], or NaN or larger in `x` alone. The fit is within 1.4e-8 of e^r - 1.
static value expm1_near(pen_sfpu_code *c, value bounded, value x) {
    value rounded = mad(c, bounded, number(c, LOG2_E), number(c, ROUNDER)), r = reduce(c, x, rounded);
    value tail = POLYNOMIAL(c, r, 0.00138706749f, 0.00836626533f, 0.0416674353f, 0.166665465f, 0.49999997f);
    value fraction = mad(c, mul(c, tail, r), r, r), half_power = power_of_two(c, add(c, rounded, number(c, -1)));
    value half = mad(c, fraction, half_power, sub(c, half_power, number(c, 0.5f)));
    return if_above(c, number(c, 0x1p-100f), magnitude(c, x), x, add(c, half, half));
}

PEN_ROUTINE(expm1) {
    value raised = greater(c, settle(c, x[0]), number(c, -20));
    return expm1_near(c, lesser(c, raised, number(c, 89)), raised);
}

PEN_ROUTINE(tanh) {
    value size = lesser(c, magnitude(c, x[0]), number(c, 10)), twice = add(c, size, size);
    value grown = expm1_near(c, twice, twice);
    return keep_nan(c, x[0], with_sign_of(c, pen_build_plain_quotient(c, grown, add(c, grown, number(c, 2))), x[0]));
}

// erf x = 1 - e^(x p(x)), within 5.2e-8 of it. From 4 on it is 1.
PEN_ROUTINE(erf) {
    value size = lesser(c, magnitude(c, x[0]), number(c, 4));
    value power = mul(c, size,
                      POLYNOMIAL(c, size, -4.27433224e-06f, -4.79679738e-06f, 0.000262130983f, -0.00105344807f,
                                 -0.000382667524f, 0.0194042884f, -0.102832578f, -0.636615038f, -1.12837923f));
    return keep_nan(c, x[0], with_sign_of(c, expm1_near(c, power, power), x[0]));
}

// addend + 2^(x * scale), for a power in [-127, 128). It is quicker than exp, and its error grows with the power, to
// 1e-6 at 30. The fit is within 1.1e-7.
static value quick_power(pen_sfpu_code *c, value x, value scale, value addend) {
    value rounded = mad(c, x, scale, number(c, ROUNDER));
    value r = mad(c, x, scale, sub(c, number(c, ROUNDER), rounded));
    value fraction = POLYNOMIAL(c, r, 0x1.5ep-10f, 0.0096717834f, 0.0555047172f, 0.2402224809f, LN_2, 1);
    return mad(c, fraction, power_of_two(c, rounded), addend);
}

// NaN gives 0 or 1.
static value logistic(pen_sfpu_code *c, value x) {
    value bounded = lesser(c, greater(c, x, number(c, -88)), number(c, 88));
    return pen_build_plain_reciprocal(c, quick_power(c, bounded, number(c, -LOG2_E), number(c, 1)));
}

PEN_ROUTINE(sigmoid) {
    return keep_nan(c, x[0], logistic(c, x[0]));
}

PEN_ROUTINE(silu) {
    return mul(c, logistic(c, x[0]), x[0]);
}

// Either form of GELU is h + |h| (1 - q^2), for h = x / 2 and a q that falls from 1 to 0. With a quartic in |h| for q,
// whose coefficients but the last take one load each, that is within 3e-4, and within 1e-3 of |h|.
static value rough_gelu(pen_sfpu_code *c, value x, const float coefficients[4]) {
    value half = mul(c, x, number(c, 0.5f)), size = magnitude(c, half), one = number(c, 1);
    value q = greater(c, mad(c, pen_sfpu_polynomial(c, size, coefficients, 4), size, one), number(c, 0));
    return mad(c, msub(c, q, q, one), size, half);
}

PEN_ROUTINE(gelu_tanh) {
    if (c->is_rough)
        return rough_gelu(c, x[0], (const float[]){-0.1376953125f, 0.55078125f, -0.4140625f, -0.78623436f});
    const float slope = 1.5957691216f; // 2 sqrt(2 / pi), since 1 + tanh(u) = 2 sigmoid(2 u)
    return mul(c, logistic(c, mul(c, POLYNOMIAL(c, mul(c, x[0], x[0]), slope * 0.044715f, slope), x[0])), x[0]);
}

// The normal distribution's tail beyond |x| is 2 to the power of a polynomial in |x|, within 5.1e-7 of the tail up to
// 5.6, where that is 1e-8. Further out the fit loosens, and keeps falling.
PEN_ROUTINE(gelu) {
    if (c->is_rough)
        return rough_gelu(c, x[0], (const float[]){-0.138671875f, 0.5546875f, -0.416015625f, -0.7868949f});
    value power =
        POLYNOMIAL(c, magnitude(c, x[0]), -8.20728019e-09f, 2.96160579e-07f, -4.49528034e-06f, 3.56215569e-05f,
                   -0.000125657592f, -0.000354736258f, 0.00743604312f, -0.0528196469f, -0.459078401f, -1.15112257f, -1);
    value tail = quick_power(c, greater(c, power, number(c, -127)), number(c, 1), number(c, 0));
    return mul(c, if_sign(c, x[0], tail, sub(c, number(c, 1), tail)), x[0]);
}

// max(x, 0) + log(1 + u) with u = e^-|x|. The fit is within 3.3e-8 of the logarithm.
PEN_ROUTINE(softplus) {
    value power = negate(c, lesser(c, magnitude(c, x[0]), number(c, 100))), u = exp_near(c, power, power, 0);
    value ratio = POLYNOMIAL(c, u, 0.00536542246f, -0.0300683007f, 0.0792088285f, -0.137541875f, 0.191538483f,
                             -0.248572171f, 0.3332133f, -0.499996483f, 1);
    return mad(c, ratio, u, BUILD(relu, type, x[0]));
}

pen_split_float pen_build_split(pen_sfpu_code *c, value x) {
    value exponent = shift_right_signed(c, int_add(c, x, bits(c, -pen_f32_bits(0.70710678f))), MANTISSA_WIDTH);
    value exponent_bits = shift_left(c, exponent, MANTISSA_WIDTH);
    return (pen_split_float){float_of_small(c, exponent), int_sub(c, x, exponent_bits), exponent_bits};
}

// The logarithm of x, which is comparable, and is 2^exponent (1 + f). The fit is within 3e-8 of log(1 + f).
static value logarithm(pen_sfpu_code *c, value x, value exponent, value f) {
    value tail = POLYNOMIAL(c, f, 0.0874257162f, -0.143128365f, 0.149174452f, -0.165696934f, 0.199620545f,
                            -0.250017941f, 0.333339512f, -0.499999911f);
    value sum = mad(c, exponent, number(c, LN_2), mad(c, mul(c, tail, f), f, f));
    sum = if_no_bit(c, x, number(c, -INFINITY), if_sign(c, x, number(c, NAN), sum));
    return if_above(c, x, bits(c, EXPONENT_BITS - 1), x, sum);
}

PEN_ROUTINE(log) {
    value argument = comparable(c, x[0]);
    pen_split_float split = pen_build_split(c, argument);
    return logarithm(c, argument, split.exponent, add(c, split.significand, number(c, -1)));
}

// What 1 + x loses to rounding is added to the significand's distance from 1.
PEN_ROUTINE(log1p) {
    value sum = add(c, x[0], number(c, 1)), lost = sub(c, x[0], add(c, sum, number(c, -1)));
    pen_split_float split = pen_build_split(c, sum);
    value inverse_power = greater(c, int_sub(c, number(c, 1), split.exponent_bits), number(c, 0));
    value f = mad(c, lost, inverse_power, add(c, split.significand, number(c, -1)));
    return with_sign_of(c, logarithm(c, sum, split.exponent, f), x[0]);
}
