// Sums, products and signs. Integers wrap round.
#include "ops/expression/functions.h"

PEN_ROUTINE(add) {
    return type == PEN_FP32 ? add(c, x[0], x[1]) : int_add(c, x[0], x[1]);
}

PEN_ROUTINE(subtract) {
    return type == PEN_FP32 ? sub(c, x[0], x[1]) : int_sub(c, x[0], x[1]);
}

// The multiplier takes 23 bits, so an integer is two digits of that base.
PEN_ROUTINE(multiply) {
    if (type == PEN_FP32)
        return mul(c, x[0], x[1]);
    value upper = product_23(c, x[0], x[1], true);
    for (uint32_t i = 0; i < 2; i++)
        if (!is_constant(c, x[i]) || bits_of(c, x[i]) >> MANTISSA_WIDTH)
            upper = int_add(c, upper, product_23(c, shift_right(c, x[i], MANTISSA_WIDTH), x[!i], false));
    return int_add(c, shift_left(c, upper, MANTISSA_WIDTH), product_23(c, x[0], x[1], false));
}

PEN_ROUTINE(multiply_add) {
    return type == PEN_FP32 ? mad(c, x[0], x[1], x[2]) : int_add(c, BUILD(multiply, type, x[0], x[1]), x[2]);
}

PEN_ROUTINE(negative) {
    return type == PEN_FP32 ? negate(c, x[0]) : int_negate(c, x[0]);
}

PEN_ROUTINE(abs) {
    return type == PEN_FP32 ? magnitude(c, x[0]) : type == PEN_INT32 ? int_magnitude(c, x[0]) : x[0];
}

PEN_ROUTINE(sign) {
    if (type == PEN_FP32)
        return keep_nan(c, x[0], if_no_bit(c, magnitude(c, x[0]), number(c, 0), with_sign_of(c, number(c, 1), x[0])));
    value is_not_zero = shift_right(c, has_bits(c, x[0]), 31);
    return type == PEN_INT32 ? bit_or(c, is_not_zero, shift_right_signed(c, x[0], 31)) : is_not_zero;
}
