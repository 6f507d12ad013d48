// Quotients and remainders. The SFPU only estimates reciprocals, so each refines that estimate.
#include "ops/expression/functions.h"

// The estimate y has the error e = 1 - x y, and y + y (e + e^2 + e^3) is right to the last bits.
value pen_build_plain_reciprocal(pen_sfpu_code *c, value x) {
    value estimate = estimate_reciprocal(c, x), error = msub(c, x, estimate, number(c, 1));
    return mad(c, mad(c, mad(c, error, error, error), error, error), estimate, estimate);
}

// A rougher reciprocal does here, since the remainder corrects the quotient.
value pen_build_plain_quotient(pen_sfpu_code *c, value a, value x) {
    value estimate = estimate_reciprocal(c, x), error = msub(c, x, estimate, number(c, 1));
    value reciprocal = mad(c, mad(c, error, error, error), estimate, estimate), quotient = mul(c, a, reciprocal);
    return mad(c, msub(c, x, quotient, a), reciprocal, quotient);
}

// 2^e and 2^(1 - e) for the exponent e of x. They are 0 and infinity for a zero, and the reverse for an infinity.
static value power_of(pen_sfpu_code *c, value x) {
    return bit_and(c, x, bits(c, EXPONENT_BITS));
}
static value twice_inverse_power_of(pen_sfpu_code *c, value x) {
    return int_sub(c, bits(c, EXPONENT_BITS), power_of(c, x));
}

// Significands are divided apart from their exponents, so that no step on the way overflows or is flushed to zero.
PEN_ROUTINE(reciprocal) {
    value half = pen_build_plain_reciprocal(c, with_exponent(c, x[0], 1));
    return keep_nan(c, x[0], mul(c, half, twice_inverse_power_of(c, x[0])));
}

PEN_ROUTINE(divide) {
    float divisor = is_constant(c, x[1]) ? pen_f32_from_bits(bits_of(c, x[1])) : 0;
    if (isnormal(divisor) && isnormal(1 / divisor) && !(pen_f32_bits(divisor) << 9))
        return mul(c, x[0], number(c, 1 / divisor));
    // Half the significands' quotient is under 1, so the larger power cannot make it overflow.
    value half = pen_build_plain_quotient(c, with_exponent(c, x[0], 0), with_exponent(c, x[1], 1));
    value up = power_of(c, x[0]), down = twice_inverse_power_of(c, x[1]);
    return keep_nan(c, x[0], keep_nan(c, x[1], mul(c, mul(c, half, greater(c, up, down)), lesser(c, up, down))));
}

typedef struct {
    value quotient, remainder;
} division;

// Each round takes off a quotient that is estimated a little low, in fp32. After two, it lacks 1 at most.
static division divide_naturals(pen_sfpu_code *c, value a, value b) {
    value reciprocal = pen_build_plain_reciprocal(c, pen_build_conversion(c, b, PEN_UINT32, PEN_FP32));
    reciprocal = mul(c, reciprocal, number(c, 1 - 0x1p-20f));
    division d = {0, a};
    for (int round = 0; round < 2; round++) {
        value part =
            pen_build_natural(c, mul(c, pen_build_conversion(c, d.remainder, PEN_UINT32, PEN_FP32), reciprocal));
        d.quotient = round ? int_add(c, d.quotient, part) : part;
        d.remainder = int_sub(c, d.remainder, BUILD(multiply, PEN_UINT32, part, b));
    }
    value lacks = BUILD(less_equal, PEN_UINT32, b, d.remainder);
    return (division){int_sub(c, d.quotient, lacks), int_sub(c, d.remainder, bit_and(c, lacks, b))};
}

static value negate_where(pen_sfpu_code *c, value mask, value x) {
    return int_sub(c, bit_xor(c, x, mask), mask);
}

// The quotient rounds down, so the remainder has the divisor's sign. A divisor of 0 gives 0 for both, as in NumPy.
static division divide_integers(pen_sfpu_code *c, pen_format type, value a, value b) {
    division d;
    if (type == PEN_UINT32) {
        d = divide_naturals(c, a, b);
    } else {
        d = divide_naturals(c, int_magnitude(c, a), int_magnitude(c, b));
        value signs_differ = shift_right_signed(c, bit_xor(c, a, b), 31);
        value steps_down = bit_and(c, signs_differ, has_bits(c, d.remainder));
        d.quotient = int_add(c, negate_where(c, signs_differ, d.quotient), steps_down);
        d.remainder = int_add(c, negate_where(c, shift_right_signed(c, a, 31), d.remainder), bit_and(c, steps_down, b));
    }
    return (division){if_no_bit(c, b, bits(c, 0), d.quotient), if_no_bit(c, b, bits(c, 0), d.remainder)};
}

// What a remainder is multiplied by while it is in use. By a tiny divisor it would otherwise be flushed to zero.
static value remainder_scale(pen_sfpu_code *c, value b) {
    return if_above(c, number(c, 0x1p-100f), magnitude(c, b), number(c, 0x1p24f), number(c, 1));
}

// C's fmod times `scale`, exactly: long division of the significands, 11 bits to a round, for as many rounds as the
// exponents could differ by. A digit times 12 bits of the divisor is exact, and so is what remains.
static value truncated_remainder(pen_sfpu_code *c, value a, value b, value scale) {
    enum { DIGIT_BITS = 11 };
    value a_size = magnitude(c, settle(c, a)), b_size = magnitude(c, settle(c, b));
    value divisor = with_exponent(c, b_size, 0), reciprocal = pen_build_plain_reciprocal(c, divisor);
    value high = upper_12_bits(c, divisor), low = sub(c, divisor, high), rest = with_exponent(c, a_size, 0);
    value bits_left = shift_left(c, int_sub(c, exponent_of(c, a_size), exponent_of(c, b_size)), MANTISSA_WIDTH);
    int32_t most = 2 * EXPONENT_BIAS - (is_constant(c, b_size) ? (int32_t)(bits_of(c, b_size) >> MANTISSA_WIDTH) : 1);
    for (int32_t done = 0;; done += DIGIT_BITS) {
        value digit = sub(c, mad(c, rest, reciprocal, number(c, ROUNDER)), number(c, ROUNDER));
        rest = msub(c, digit, low, msub(c, digit, high, rest));
        if (done >= most)
            break;
        value step = lesser(c, bits_left, bits(c, DIGIT_BITS << MANTISSA_WIDTH));
        bits_left = int_sub(c, bits_left, step);
        rest = mul(c, rest, int_add(c, step, number(c, 1)));
    }
    rest = comparable(c, rest);
    rest = mul(c, if_sign(c, rest, add(c, rest, divisor), rest), mul(c, power_of(c, b_size), scale));
    rest = with_sign_of(c, if_above(c, b_size, a_size, mul(c, a_size, scale), rest), a);
    rest = if_no_bit(c, b_size, number(c, NAN), if_above(c, a_size, bits(c, EXPONENT_BITS - 1), number(c, NAN), rest));
    return keep_nan(c, b_size, rest);
}

// Whether that remainder is not zero, and has not the divisor's sign.
static value overshoots(pen_sfpu_code *c, value rest, value b) {
    return bit_and(c, shift_right_signed(c, bit_xor(c, rest, b), 31), has_bits(c, magnitude(c, rest)));
}

PEN_ROUTINE(remainder) {
    if (type != PEN_FP32)
        return divide_integers(c, type, x[0], x[1]).remainder;
    value scale = remainder_scale(c, x[1]), rest = truncated_remainder(c, x[0], x[1], scale);
    rest = mad(c, bit_and(c, overshoots(c, rest, x[1]), x[1]), scale, rest);
    return with_sign_of(c, mul(c, rest, int_sub(c, number(c, 0x1p127f), scale)), x[1]); // 1 / scale
}

// As Python's: the quotient of what is left once the remainder is taken off.
PEN_ROUTINE(floor_divide) {
    if (type != PEN_FP32)
        return divide_integers(c, type, x[0], x[1]).quotient;
    value scale = remainder_scale(c, x[1]);
    value rest = if_no_bit(c, power_of(c, x[1]), number(c, 0), truncated_remainder(c, x[0], x[1], scale));
    value quotient = BUILD(divide, type, mad(c, x[0], scale, negate(c, rest)), mul(c, x[1], scale));
    quotient = BUILD(round, type, quotient);
    quotient = sub(c, quotient, bit_and(c, overshoots(c, rest, x[1]), number(c, 1)));
    return with_sign_of(c, quotient, bit_xor(c, x[0], x[1]));
}
