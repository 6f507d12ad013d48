#include "emulator/common/fma.h"

#include <stdbool.h>

#include "base/arith.h"

// The adder carries guard, round and sticky bits below the mantissa.
enum { EXTRA_BITS = 3, UNIT_BIT = PEN_F32_MANTISSA_BITS + EXTRA_BITS };

// An input of the adder: magnitude * 2^(exponent - PEN_F32_BIAS - UNIT_BIT).
typedef struct {
    uint32_t sign, magnitude;
    int exponent;
} term;

static int exponent_of(uint32_t x) {
    return (int)((x & PEN_F32_EXPONENT) >> PEN_F32_MANTISSA_BITS);
}

static uint32_t significand_of(uint32_t x) {
    return exponent_of(x) ? (x & PEN_F32_MANTISSA) | PEN_F32_HIDDEN_BIT : 0;
}

static bool is_nan(uint32_t x) {
    return (x & ~PEN_F32_SIGN) > PEN_F32_EXPONENT;
}

static bool is_finite(uint32_t x) {
    return exponent_of(x) != PEN_F32_MAX_EXPONENT;
}

// The product is not normalised: its magnitude stands for a value in [1, 4).
static term multiply(uint32_t a, uint32_t b) {
    const unsigned dropped = PEN_F32_MANTISSA_BITS - EXTRA_BITS;
    uint64_t exact = (uint64_t)significand_of(a) * significand_of(b);
    bool sticky = exact & ((1U << dropped) - 1);
    return (term){
        .sign = (a ^ b) & PEN_F32_SIGN,
        .magnitude = (uint32_t)(exact >> dropped) | sticky,
        .exponent = exponent_of(a) + exponent_of(b) - PEN_F32_BIAS,
    };
}

// The result when an input is Inf or NaN, or the product overflows.
static uint32_t not_finite(uint32_t a, uint32_t b, uint32_t c, term product) {
    bool infinite_factor = !is_finite(a) || !is_finite(b);
    if (is_nan(a) || is_nan(b) || is_nan(c) || (infinite_factor && product.magnitude == 0))
        return PEN_F32_NAN;
    if (is_finite(c))
        return product.sign | PEN_F32_EXPONENT;
    return infinite_factor && product.sign != (c & PEN_F32_SIGN) ? PEN_F32_NAN : c;
}

// A term that is shifted out whole leaves no sticky bit.
static int32_t aligned(term t, int exponent) {
    int shift = exponent - t.exponent;
    uint32_t kept = shift < 32 ? t.magnitude >> shift : 0;
    if (kept != 0 && kept << shift != t.magnitude)
        kept |= 1;
    return t.sign ? -(int32_t)kept : (int32_t)kept;
}

// Normalises a magnitude that is not zero, and rounds it to nearest even.
static uint32_t round_sum(uint32_t magnitude, int exponent) {
    int excess = 31 - __builtin_clz(magnitude) - UNIT_BIT;
    exponent += excess;
    if (exponent >= PEN_F32_MAX_EXPONENT)
        return PEN_F32_EXPONENT;
    if (exponent <= 0) {
        // One more shift however small the result is, so an all-ones mantissa can round up to the least normal.
        exponent = 0;
        excess++;
    }
    if (excess > 0) // the hardware's sticky mask is 1, 3, 3 for a shift of 1, 2, 3
        magnitude = magnitude >> excess | ((magnitude & (excess == 1 ? 1 : 3)) != 0);
    else
        magnitude <<= -excess;

    const uint32_t half = 1U << (EXTRA_BITS - 1);
    uint32_t result = (uint32_t)exponent << PEN_F32_MANTISSA_BITS | (magnitude >> EXTRA_BITS & PEN_F32_MANTISSA);
    uint32_t rest = magnitude & (2 * half - 1);
    result += rest > half || (rest == half && (result & 1));
    return exponent_of(result) ? result : 0;
}

uint32_t pen_fma(uint32_t a, uint32_t b, uint32_t c) {
    term product = multiply(a, b);
    if (!is_finite(a) || !is_finite(b) || !is_finite(c) || product.exponent >= PEN_F32_MAX_EXPONENT)
        return not_finite(a, b, c, product);

    term addend = {.sign = c & PEN_F32_SIGN, .magnitude = significand_of(c) << EXTRA_BITS, .exponent = exponent_of(c)};
    uint32_t zero = product.sign & addend.sign;
    if (product.magnitude == 0 || product.exponent < 0)
        return addend.magnitude ? c : zero;

    int exponent = PEN_MAX(product.exponent, addend.exponent);
    int32_t sum = aligned(product, exponent) + aligned(addend, exponent);
    if (sum == 0)
        return zero;
    return sum < 0 ? PEN_F32_SIGN | round_sum((uint32_t)-sum, exponent) : round_sum((uint32_t)sum, exponent);
}
