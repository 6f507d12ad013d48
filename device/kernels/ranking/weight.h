// A logit's weight in sampling, exp((logit - best) / temperature), by integer arithmetic: these cores have no other.
// Integer weights also add up to the same total in any order.
#ifndef PEN_KERNELS_WEIGHT_H
#define PEN_KERNELS_WEIGHT_H

#include "device/lib/kernel.h"

enum {
    MANTISSA_BITS = 23,
    FIXED_BITS = 30,         // of a logit in fixed point
    WEIGHT_BITS = 31,        // the best logit weighs 2^31
    FRACTION_BITS = 24,      // of the number of halvings that a weight is from that
    REACH_BITS = 6,          // no logit further than 2^6 temperatures from the best has any weight
    FLOOR_TEMPERATURES = 23, // over 32 halvings
    FLOOR_MARGIN = 256,      // over what fp32 drops of a fixed-point number
};

typedef struct {
    uint32_t top; // the exponent of the largest logit that fixed point holds
    int32_t best;
    int32_t floor;          // no logit below it has any weight
    uint32_t factor, shift; // turn a distance from the best into halvings
} scales;

PEN_INLINE uint32_t exponent_of(uint32_t bits) {
    return bits >> MANTISSA_BITS & UINT8_MAX;
}

PEN_INLINE uint32_t significand_of(uint32_t bits) {
    return (bits & ((1u << MANTISSA_BITS) - 1)) | 1u << MANTISSA_BITS;
}

PEN_INLINE uint32_t high_product(uint32_t a, uint32_t b) {
    return (uint64_t)a * b >> 32;
}

PEN_INLINE int32_t to_fixed(uint32_t bits, uint32_t top) {
    int32_t size = significand_of(bits) << (FIXED_BITS - 1 - MANTISSA_BITS) >> pen_min(top - exponent_of(bits), 31);
    return (int32_t)bits < 0 ? -size : size;
}

// Both are the bits of finite numbers, and the temperature is positive.
PEN_INLINE scales make_scales(uint32_t best, uint32_t temperature) {
    uint32_t reach = exponent_of(temperature) + REACH_BITS, beyond_best = exponent_of(best) + 1;
    scales s = {.top = reach > beyond_best ? reach : beyond_best};
    s.best = to_fixed(best, s.top);
    s.floor = s.best - FLOOR_TEMPERATURES * (to_fixed(temperature, s.top) + 1) - FLOOR_MARGIN;
    // By long division, log2(e) over the temperature's significand, with 31 bits after the point.
    uint32_t divisor = significand_of(temperature) << 7, rest = (uint32_t)(1.4426950408889634 * (1 << 30));
    for (uint32_t bit = 0; bit < 32; bit++, rest *= 2) {
        s.factor = 2 * s.factor + (rest >= divisor);
        rest -= rest >= divisor ? divisor : 0;
    }
    // Past this, the least distance between two logits is out of reach already.
    uint32_t whole = 31 + FIXED_BITS - 1 - FRACTION_BITS;
    s.shift = whole - pen_min(s.top - exponent_of(temperature), whole);
    return s;
}

// The bits of an fp32 near the floor, or of minus infinity if fp32 has no such number.
PEN_INLINE uint32_t floor_bits(scales s) {
    uint32_t size = (s.floor < 0 ? -s.floor : s.floor) | 1, zeros = __builtin_clz(size);
    uint32_t exponent = s.top + 32 - FIXED_BITS - zeros, mantissa = size << zeros << 1 >> (32 - MANTISSA_BITS);
    if (exponent - 1 >= UINT8_MAX - 1)
        return pen_float_bits(-__builtin_inff());
    return (uint32_t)(s.floor < 0) << 31 | exponent << MANTISSA_BITS | mantissa;
}

// 2^31 times 2 to the power of minus a fraction of 2^32: a minimax fit, within 3e-6.
PEN_INLINE uint32_t fall_by(uint32_t fraction) {
    uint32_t sum = (uint32_t)(0.006831949 * 0x1p31);
    sum = (uint32_t)(0.053223671 * 0x1p31) - high_product(sum, fraction);
    sum = (uint32_t)(0.239456790 * 0x1p31) - high_product(sum, fraction);
    sum = (uint32_t)(0.693063576 * 0x1p31) - high_product(sum, fraction);
    return (1u << WEIGHT_BITS) - high_product(sum, fraction);
}

PEN_INLINE uint32_t weight_of(scales s, uint32_t bits) {
    if (exponent_of(bits) > s.top || exponent_of(bits) == UINT8_MAX)
        return 0;
    uint64_t halvings = (uint64_t)(uint32_t)(s.best - to_fixed(bits, s.top)) * s.factor >> s.shift;
    if (halvings >> FRACTION_BITS > WEIGHT_BITS)
        return 0;
    return fall_by((uint32_t)halvings << (32 - FRACTION_BITS)) >> ((uint32_t)halvings >> FRACTION_BITS);
}

#endif
