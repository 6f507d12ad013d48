// Comparing and choosing, and the functions of truths and bits.
#include "ops/expression/functions.h"

// Bits whose order as sign and magnitude is the integers' order.
static value integer_rank(pen_sfpu_code *c, pen_format type, value x) {
    if (type == PEN_UINT32)
        x = bit_xor(c, x, bits(c, SIGN_BIT));
    if (is_constant(c, x))
        return bits_of(c, x) & SIGN_BIT ? bits(c, bits_of(c, x) ^ ~SIGN_BIT) : x;
    return bit_xor(c, x, shift_right(c, shift_right_signed(c, x, 31), 1));
}

// `truth`, but false where x, which is comparable, is NaN.
static value unless_nan(pen_sfpu_code *c, value x, value truth) {
    if (is_constant(c, x))
        return bits_of(c, x) == QUIET_NAN ? bits(c, 0) : truth;
    return bit_and(c, truth, is_not_above(c, x, number(c, INFINITY)));
}

PEN_ROUTINE(less) {
    if (type != PEN_FP32)
        return is_above(c, integer_rank(c, type, x[1]), integer_rank(c, type, x[0]));
    value larger = comparable(c, x[1]);
    return unless_nan(c, larger, is_above(c, larger, comparable(c, x[0])));
}

PEN_ROUTINE(less_equal) {
    if (type != PEN_FP32)
        return is_not_above(c, integer_rank(c, type, x[0]), integer_rank(c, type, x[1]));
    value larger = comparable(c, x[1]);
    return unless_nan(c, larger, is_not_above(c, comparable(c, x[0]), larger));
}

PEN_ROUTINE(greater) {
    return BUILD(less, type, x[1], x[0]);
}

PEN_ROUTINE(greater_equal) {
    return BUILD(less_equal, type, x[1], x[0]);
}

PEN_ROUTINE(equal) {
    if (type != PEN_FP32)
        return bit_not(c, has_bits(c, bit_xor(c, x[0], x[1])));
    value second = comparable(c, x[1]);
    return unless_nan(c, second, BUILD(equal, PEN_INT32, comparable(c, x[0]), second));
}

PEN_ROUTINE(not_equal) {
    return bit_not(c, BUILD(equal, type, x[0], x[1]));
}

PEN_ROUTINE(isnan) {
    return type == PEN_FP32 ? is_above(c, magnitude(c, x[0]), number(c, INFINITY)) : bits(c, 0);
}

PEN_ROUTINE(isinf) {
    return type == PEN_FP32 ? BUILD(equal, PEN_INT32, magnitude(c, x[0]), number(c, INFINITY)) : bits(c, 0);
}

PEN_ROUTINE(isfinite) {
    return type == PEN_FP32 ? is_not_above(c, magnitude(c, x[0]), bits(c, EXPONENT_BITS - 1)) : bits(c, UINT32_MAX);
}

PEN_ROUTINE(where) {
    return if_any_bit(c, x[0], x[1], x[2]);
}

// A settled NaN is the greatest value, so it wins.
PEN_ROUTINE(maximum) {
    if (type != PEN_FP32)
        return if_any_bit(c, BUILD(less, type, x[0], x[1]), x[1], x[0]);
    return greater(c, settle(c, x[0]), settle(c, x[1]));
}

PEN_ROUTINE(minimum) {
    if (type != PEN_FP32)
        return if_any_bit(c, BUILD(less, type, x[1], x[0]), x[1], x[0]);
    return negate(c, BUILD(maximum, type, negate(c, x[0]), negate(c, x[1])));
}

PEN_ROUTINE(clamp) {
    return BUILD(minimum, type, BUILD(maximum, type, x[0], x[1]), x[2]);
}

PEN_ROUTINE(relu) {
    return BUILD(maximum, type, x[0], bits(c, 0));
}

PEN_ROUTINE(bitwise_not) {
    return bit_not(c, x[0]);
}

PEN_ROUTINE(bitwise_and) {
    return bit_and(c, x[0], x[1]);
}

PEN_ROUTINE(bitwise_or) {
    return bit_or(c, x[0], x[1]);
}

PEN_ROUTINE(bitwise_xor) {
    return bit_xor(c, x[0], x[1]);
}

PEN_ROUTINE(logical_not) {
    return bit_not(c, x[0]);
}

PEN_ROUTINE(logical_and) {
    return bit_and(c, x[0], x[1]);
}

PEN_ROUTINE(logical_or) {
    return bit_or(c, x[0], x[1]);
}

PEN_ROUTINE(logical_xor) {
    return bit_xor(c, x[0], x[1]);
}

// A count outside [0, 31] shifts every bit out.
PEN_ROUTINE(left_shift) {
    return if_any_bit(c, shift_right(c, x[1], 5), bits(c, 0), shift_by(c, x[0], x[1], false));
}

PEN_ROUTINE(right_shift) {
    value fill = type == PEN_INT32 ? shift_right_signed(c, x[0], 31) : bits(c, 0);
    return if_any_bit(c, shift_right(c, x[1], 5), fill, shift_by(c, x[0], int_negate(c, x[1]), type == PEN_INT32));
}
