// Every format comes down to value = step * level - offset, with a step and an offset for each group of levels. The
// loops have fixed lengths and no branches, and the compiler vectorizes them for each instruction set.
#include "model/files/dequantize.h"

#include <math.h>

#include "base/arith.h"

#define INLINE static inline __attribute__((always_inline))

enum { SMALL_BLOCK = 32, LARGE_BLOCK = 256 };

INLINE float half_at(const uint8_t *bytes) {
    uint32_t half = bytes[0] | (uint32_t)bytes[1] << 8, magnitude = half & 0x7fff;
    uint32_t bits = magnitude < 0x0400   ? pen_f32_bits((float)magnitude * 0x1p-24f) // denormal
                    : magnitude < 0x7c00 ? (magnitude << 13) + ((127 - 15) << 23)
                                         : magnitude << 13 | pen_f32_bits(INFINITY);
    return pen_f32_from_bits(bits | (half & 0x8000) << 16);
}

// ORs a field of `bits` bits into each of `count` levels, at bit `at`. Each run of `width` bytes gives its lowest field
// to `width` levels, its next field to the next `width` levels, and so on.
INLINE void gather(uint8_t *restrict levels, int count, int at, const uint8_t *restrict bytes, int width, int bits) {
    int fields = 8 / bits;
    const int runs = count / width;
#pragma GCC unroll 16
    for (int run = 0; run < runs; run++)
        for (int i = 0; i < width; i++)
            levels[run * width + i] |= (bytes[run / fields * width + i] >> run % fields * bits & ((1 << bits) - 1))
                                       << at;
}

// ORs bit i of 32 into level i as its fifth bit.
INLINE void gather_fifth_bits(uint8_t *restrict levels, const uint8_t *restrict bytes) {
    static const uint8_t bit[SMALL_BLOCK] = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128,
                                             1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint8_t copies[SMALL_BLOCK];
    for (int i = 0; i < SMALL_BLOCK / 8; i++)
        memset(copies + 8 * i, bytes[i], 8);
    for (int i = 0; i < SMALL_BLOCK; i++)
        levels[i] |= copies[i] & bit[i] ? 16 : 0;
}

INLINE void scale(float *restrict values, const uint8_t *restrict levels, int count, int zero, float step,
                  float offset) {
    for (int i = 0; i < count; i++)
        values[i] = step * (float)(int8_t)(levels[i] - zero) - offset;
}

// A half step; then a half minimum, or else levels that count from their midpoint; the fifth bits if any; the nibbles.
INLINE void decode_small(const uint8_t *block, float *values, int bits, int has_minimum) {
    uint8_t levels[SMALL_BLOCK] = {0};
    const uint8_t *fields = block + (has_minimum ? 4 : 2);
    gather(levels, SMALL_BLOCK, 0, fields + (bits == 5 ? 4 : 0), 16, 4);
    if (bits == 5)
        gather_fifth_bits(levels, fields);
    scale(values, levels, SMALL_BLOCK, has_minimum ? 0 : 1 << (bits - 1), half_at(block),
          has_minimum ? -half_at(block + 2) : 0);
}

INLINE void decode_Q4_0(const uint8_t *block, float *values) {
    decode_small(block, values, 4, 0);
}

INLINE void decode_Q4_1(const uint8_t *block, float *values) {
    decode_small(block, values, 4, 1);
}

INLINE void decode_Q5_0(const uint8_t *block, float *values) {
    decode_small(block, values, 5, 0);
}

INLINE void decode_Q5_1(const uint8_t *block, float *values) {
    decode_small(block, values, 5, 1);
}

INLINE void decode_Q8_0(const uint8_t *block, float *values) {
    scale(values, block + 2, SMALL_BLOCK, 0, half_at(block), 0);
}

INLINE void decode_Q2_K(const uint8_t *bytes, float *values) {
    const struct { uint8_t scales[16], levels[64], step[2], offset[2]; } *block = (const void *)bytes;
    uint8_t levels[LARGE_BLOCK] = {0};
    gather(levels, LARGE_BLOCK, 0, block->levels, 32, 2);
    float step = half_at(block->step), offset = half_at(block->offset);
    for (int g = 0; g < 16; g++)
        scale(values + 16 * g, levels + 16 * g, 16, 0, step * (float)(block->scales[g] & 15),
              offset * (float)(block->scales[g] >> 4));
}

INLINE void decode_Q3_K(const uint8_t *bytes, float *values) {
    const struct { uint8_t high[32], low[64], low_scales[8], high_scales[4], step[2]; } *block = (const void *)bytes;
    uint8_t levels[LARGE_BLOCK] = {0}, scales[16] = {0};
    gather(levels, LARGE_BLOCK, 0, block->low, 32, 2);
    gather(levels, LARGE_BLOCK, 2, block->high, 32, 1);
    gather(scales, 16, 0, block->low_scales, 8, 4);
    gather(scales, 16, 4, block->high_scales, 4, 2);
    float step = half_at(block->step);
    for (int g = 0; g < 16; g++)
        scale(values + 16 * g, levels + 16 * g, 16, 4, step * (float)(scales[g] - 32), 0);
}

// Q4_K and Q5_K open alike. Their 12 bytes hold a 6-bit scale and minimum for each of 8 groups: those of the first four
// groups in the low bits of bytes 0 to 7, and the others in the nibbles of bytes 8 to 11 and the bits left over.
typedef struct {
    uint8_t step[2], offset[2], scales[4], minimums[4], nibbles[4];
} k_header;

INLINE void scale_k_groups(const k_header *header, const uint8_t *levels, float *values) {
    float step = half_at(header->step), offset = half_at(header->offset);
    for (int g = 0; g < 8; g++) {
        int scale_byte = header->scales[g % 4], minimum_byte = header->minimums[g % 4];
        int group_scale = g < 4 ? scale_byte & 63 : scale_byte >> 6 << 4 | (header->nibbles[g % 4] & 15);
        int minimum = g < 4 ? minimum_byte & 63 : minimum_byte >> 6 << 4 | header->nibbles[g % 4] >> 4;
        scale(values + 32 * g, levels + 32 * g, 32, 0, step * (float)group_scale, offset * (float)minimum);
    }
}

INLINE void decode_Q4_K(const uint8_t *bytes, float *values) {
    uint8_t levels[LARGE_BLOCK] = {0};
    gather(levels, LARGE_BLOCK, 0, bytes + sizeof(k_header), 32, 4);
    scale_k_groups((const k_header *)bytes, levels, values);
}

INLINE void decode_Q5_K(const uint8_t *bytes, float *values) {
    const struct {
        k_header header;
        uint8_t high[32], low[128];
    } *block = (const void *)bytes;
    uint8_t levels[LARGE_BLOCK] = {0};
    gather(levels, LARGE_BLOCK, 0, block->low, 32, 4);
    gather(levels, LARGE_BLOCK, 4, block->high, 32, 1);
    scale_k_groups(&block->header, levels, values);
}

INLINE void decode_Q6_K(const uint8_t *bytes, float *values) {
    const struct {
        uint8_t low[128], high[64];
        int8_t scales[16];
        uint8_t step[2];
    } *block = (const void *)bytes;
    uint8_t levels[LARGE_BLOCK] = {0};
    gather(levels, LARGE_BLOCK, 0, block->low, 64, 4);
    gather(levels, LARGE_BLOCK, 4, block->high, 32, 2);
    float step = half_at(block->step);
    for (int g = 0; g < 16; g++)
        scale(values + 16 * g, levels + 16 * g, 16, 32, step * (float)block->scales[g], 0);
}

#define DEFINE(name, type, block_values, block_bytes)                                                 \
    static void blocks_##name(const uint8_t *restrict blocks, size_t count, float *restrict values) { \
        for (size_t i = 0; i < count; i++)                                                            \
            decode_##name(blocks + i * block_bytes, values + i * block_values);                       \
    }
PEN_QUANTIZATIONS(DEFINE)

#define ENTRY(name, type, block_values, block_bytes) [PEN_##name] = blocks_##name,
const pen_dequantize_routines PEN_SIMD_NAME(pen_dequantize) = {{PEN_QUANTIZATIONS(ENTRY)}};
