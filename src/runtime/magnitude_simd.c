// Maxima over a line of 64 bytes at a time, in loops of fixed length that the compiler turns into vector code.
#include <string.h>

#include "runtime/magnitude.h"

enum { LINE = 64 }; // also the bytes of exponents with which a tile of a block float starts

#define DEFINE_LARGEST(name, type, mask, shift)                               \
    static uint32_t name(const uint8_t *values, size_t bytes, size_t pitch) { \
        type lanes[LINE / sizeof(type)] = {0}, largest = 0;                   \
        for (size_t at = 0; at < bytes; at += pitch)                          \
            for (size_t i = 0; i < LINE / sizeof(type); i++) {                \
                type value;                                                   \
                memcpy(&value, values + at + i * sizeof value, sizeof value); \
                value &= (mask);                                              \
                lanes[i] = value > lanes[i] ? value : lanes[i];               \
            }                                                                 \
        for (size_t i = 0; i < LINE / sizeof(type); i++)                      \
            largest = lanes[i] > largest ? lanes[i] : largest;                \
        return (uint32_t)largest << (shift);                                  \
    }

DEFINE_LARGEST(largest_32, int32_t, INT32_MAX, 0)
DEFINE_LARGEST(largest_16, int16_t, INT16_MAX, 16)
DEFINE_LARGEST(largest_exponent, uint8_t, UINT8_MAX, 23)

static uint32_t largest_fp32(const uint8_t *values, size_t bytes) {
    return largest_32(values, bytes, LINE);
}

static uint32_t largest_bf16(const uint8_t *values, size_t bytes) {
    return largest_16(values, bytes, LINE);
}

const pen_magnitude_routines PEN_SIMD_NAME(pen_largest) = {largest_fp32, largest_bf16, largest_exponent};
