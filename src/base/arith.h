// Integer and bit helpers.
#ifndef PEN_BASE_ARITH_H
#define PEN_BASE_ARITH_H

#include <stdint.h>
#include <string.h>

#define PEN_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define PEN_MIN(a, b) ((a) < (b) ? (a) : (b))
#define PEN_MAX(a, b) ((a) > (b) ? (a) : (b))
#define PEN_LIKELY(x) __builtin_expect(!!(x), 1)
#define PEN_UNLIKELY(x) __builtin_expect(!!(x), 0)

static inline uint64_t pen_ceil_div(uint64_t n, uint64_t d) {
    return n / d + (n % d != 0);
}

static inline uint64_t pen_round_up(uint64_t n, uint64_t step) {
    return pen_ceil_div(n, step) * step;
}

static inline uint32_t pen_f32_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float pen_f32_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

#endif
