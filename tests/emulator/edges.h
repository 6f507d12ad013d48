// The fp32 values at which a rounding or a range check changes its mind, for the tests of the emulator's arithmetic.
#ifndef PEN_TESTS_EMULATOR_EDGES_H
#define PEN_TESTS_EMULATOR_EDGES_H

#include <stdint.h>

enum { EDGE_SHAPES = 6, EDGE_F32S = 512 * 23 * EDGE_SHAPES };

// Every sign and exponent, which change fastest. For each bit of the mantissa: a tie that rounds to even by going down,
// its two neighbours, one that goes up, one that carries into the exponent, and the value below that.
static inline uint32_t edge_f32(uint32_t index) {
    uint32_t bit = 1U << index / 512 % 23;
    const uint32_t mantissas[EDGE_SHAPES] = {bit, bit - 1, bit + 1, 3 * bit, -bit, -bit - 1};
    return index << 23 | (mantissas[index / 512 / 23 % EDGE_SHAPES] & 0x7fffff);
}

#endif
