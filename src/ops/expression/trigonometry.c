// Sine and cosine. Lanes cannot branch, so every argument is reduced exactly, by Payne and Hanek's method: its
// significand is multiplied by just those bits of 1 / (2 pi) that give the fraction of a turn.
#include "ops/expression/functions.h"

// 23 zeros, and then the bits after the point.
static const uint32_t turns_per_radian[] = {0x00000051, 0x7CC1B727, 0x220A94FE, 0x13ABE8FA,
                                            0x9A6EE06D, 0xB14ACC9E, 0x21C820FF};

enum { WINDOW_WORDS = 3, DIGITS = 4, DIGIT_MASK = (1 << MANTISSA_WIDTH) - 1 };

// The 96 bits from bit `exponent` on, which is from 0 to 127.
static void find_window(pen_sfpu_code *c, value exponent, value window[WINDOW_WORDS]) {
    value words[WINDOW_WORDS + 2], has_64 = shift_left(c, exponent, 25), has_32 = shift_left(c, exponent, 26);
    for (uint32_t i = 0; i < WINDOW_WORDS + 2; i++)
        words[i] = if_sign(c, has_64, bits(c, turns_per_radian[i + 2]), bits(c, turns_per_radian[i]));
    for (uint32_t i = 0; i < WINDOW_WORDS + 1; i++)
        words[i] = if_sign(c, has_32, words[i + 1], words[i]);
    value rightwards = int_add_small(c, bit_and(c, exponent, bits(c, 31)), -31);
    for (uint32_t i = 0; i < WINDOW_WORDS; i++)
        window[i] = bit_or(c, shift_by(c, words[i], exponent, false),
                           shift_by(c, shift_right(c, words[i + 1], 1), rightwards, false));
}

// In units of 2^-32 of a turn, and of 2^-55.
typedef struct {
    value coarse, fine;
} turn;

// For a size of 1 or more. The multiplier takes digits of 23 bits, and does not see the significand's leading 1.
static turn fraction_of_turn(pen_sfpu_code *c, value size) {
    value w[WINDOW_WORDS], mask = bits(c, DIGIT_MASK), sums[DIGITS - 1];
    find_window(c, exponent_of(c, size), w);
    value digits[DIGITS] = {shift_right(c, w[0], 9),
                            bit_and(c, bit_or(c, shift_left(c, w[0], 14), shift_right(c, w[1], 18)), mask),
                            bit_and(c, bit_or(c, shift_left(c, w[1], 5), shift_right(c, w[2], 27)), mask),
                            bit_and(c, shift_right(c, w[2], 4), mask)};
    for (uint32_t i = 0; i < DIGITS - 1; i++)
        sums[i] = int_add(c, int_add(c, product_23(c, size, digits[i + 1], true), digits[i + 1]),
                          product_23(c, size, digits[i], false));
    return (turn){int_add(c, shift_left(c, sums[0], 9), shift_right(c, sums[1], 14)),
                  int_add(c, shift_right(c, shift_left(c, sums[1], 18), 9), shift_right(c, sums[2], 14))};
}

// sin(|x| + quarters * pi / 2). `small` is that angle, or one with the same sine, for an x under 1 in size.
static value sine(pen_sfpu_code *c, value x, uint32_t quarters, value small) {
    enum { QUARTER = 1 << 30 };
    value size = magnitude(c, x);
    turn t = fraction_of_turn(c, size);
    value coarse = quarters ? int_add(c, t.coarse, bits(c, quarters * QUARTER)) : t.coarse;
    // Whole half turns come off, and each changes the sign.
    value within = shift_right_signed(c, shift_left(c, coarse, 1), 1);
    value angle = mad(c, float_of_natural(c, t.fine), number(c, 0x1p-23f), float_of_small(c, within));
    angle = mul(c, angle, number(c, (float)(M_PI * 0x1p-31)));
    angle = bit_xor(c, angle, int_sub(c, coarse, within));
    angle = if_above(c, number(c, 1), size, small, angle);
    value square = mul(c, angle, angle); // the fit is within 6.2e-9
    value tail = POLYNOMIAL(c, square, 2.60610273e-06f, -0.000198097783f, 0.00833306927f, -0.166666597f);
    value result = mad(c, mul(c, tail, square), angle, angle);
    result = with_sign_of(c, lesser(c, magnitude(c, result), number(c, 1)), angle);
    return if_above(c, size, bits(c, EXPONENT_BITS - 1), number(c, NAN), result);
}

PEN_ROUTINE(sin) {
    return bit_xor(c, sine(c, x[0], 0, magnitude(c, x[0])), bit_and(c, x[0], bits(c, SIGN_BIT)));
}

// Rounding would leave the cosine of a tiny angle short of 1.
PEN_ROUTINE(cos) {
    value size = magnitude(c, x[0]);
    return if_above(c, number(c, 0x1p-12f), size, number(c, 1),
                    sine(c, x[0], 1, sub(c, number(c, (float)M_PI_2), size)));
}
