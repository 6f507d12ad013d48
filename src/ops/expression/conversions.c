// Between floats, integers and truths, and from floats to whole numbers.
#include "ops/expression/functions.h"

value pen_build_natural(pen_sfpu_code *c, value x) {
    value exponent = exponent_of(c, x), significand = shift_left(c, from_vc(c, PEN_INSN(SFPEXMAN), x), 8);
    return if_sign(c, exponent, bits(c, 0), shift_by(c, significand, int_add_small(c, exponent, -31), false));
}

// Towards zero. What the type cannot hold saturates, and NaN gives 0.
static value integer_of_float(pen_sfpu_code *c, value x, bool is_signed) {
    x = settle(c, x);
    value size = magnitude(c, x), whole = pen_build_natural(c, size);
    if (is_signed) {
        value sign = shift_right_signed(c, x, 31);
        whole = if_above(c, size, number(c, 0x1.fffffep30f), bit_xor(c, sign, bits(c, INT32_MAX)),
                         int_sub(c, bit_xor(c, whole, sign), sign));
    } else {
        whole = if_sign(c, x, bits(c, 0), if_above(c, x, number(c, 0x1.fffffep31f), bits(c, UINT32_MAX), whole));
    }
    return if_above(c, x, number(c, INFINITY), bits(c, 0), whole);
}

// Both halves are exact, so their sum rounds once.
static value float_of_integer(pen_sfpu_code *c, value x, bool is_signed) {
    value high =
        is_signed ? float_of_small(c, shift_right_signed(c, x, 16)) : float_of_natural(c, shift_right(c, x, 16));
    return mad(c, high, number(c, 0x1p16f), float_of_natural(c, bit_and(c, x, bits(c, UINT16_MAX))));
}

value pen_build_conversion(pen_sfpu_code *c, value x, pen_format from, pen_format to) {
    if (from == to)
        return x;
    if (to == PEN_BOOL)
        return has_bits(c, from == PEN_FP32 ? magnitude(c, x) : x);
    if (from == PEN_BOOL)
        return to == PEN_FP32 ? known(c, PEN_IS_SETTLED | PEN_IS_BF16, bit_and(c, x, number(c, 1)))
                              : shift_right(c, x, 31);
    if (from == PEN_FP32)
        return integer_of_float(c, x, to == PEN_INT32);
    return to == PEN_FP32 ? float_of_integer(c, x, from == PEN_INT32) : x;
}

// A NaN is settled first, since the carry could make another infinite.
value pen_build_bf16_rounding(pen_sfpu_code *c, value x) {
    if (node_of(c, x)->facts & PEN_IS_BF16)
        return x;
    x = settle(c, x);
    value odd = shift_right(c, shift_left(c, x, 15), 31);
    return int_add(c, int_add(c, x, odd), bits(c, INT16_MAX));
}

PEN_ROUTINE(identity) {
    (void)c;
    return x[0];
}

// Its operand has been converted already, and lower.c rounds its result.
PEN_ROUTINE(cast) {
    return BUILD(identity, type, x[0]);
}

// From 2^23 on every float is whole. Below, adding 2^23 rounds away the fraction, with ties to even.
PEN_ROUTINE(round) {
    if (type != PEN_FP32)
        return x[0];
    value size = magnitude(c, x[0]), limit = number(c, 0x1p23f);
    return if_above(c, size, limit, x[0], with_sign_of(c, sub(c, add(c, size, limit), limit), x[0]));
}

PEN_ROUTINE(floor) {
    if (type != PEN_FP32)
        return x[0];
    value nearest = BUILD(round, type, x[0]);
    return sub(c, nearest, bit_and(c, is_above(c, nearest, x[0]), number(c, 1)));
}

PEN_ROUTINE(ceil) {
    return type == PEN_FP32 ? negate(c, BUILD(floor, type, negate(c, x[0]))) : x[0];
}

PEN_ROUTINE(trunc) {
    return type == PEN_FP32 ? with_sign_of(c, BUILD(floor, type, magnitude(c, x[0])), x[0]) : x[0];
}
