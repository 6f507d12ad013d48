// Takes GGUF's blocks apart, and computes their values. The loops have fixed lengths and no branches, and the compiler
// vectorizes them for each instruction set.
#include <math.h>

#include "base/arith.h"
#include "format/quantized.h"

#define INLINE static inline __attribute__((always_inline))

enum { SMALL_BLOCK = PEN_SMALL_BLOCK, LARGE_BLOCK = PEN_LARGE_BLOCK };

INLINE uint16_t half_at(const uint8_t *bytes) {
    return bytes[0] | bytes[1] << 8;
}

INLINE float from_half(uint32_t half) {
    uint32_t magnitude = half & 0x7fff;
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

INLINE void subtract(int8_t *restrict to, const uint8_t *restrict from, int count, int zero) {
    for (int i = 0; i < count; i++)
        to[i] = (int8_t)(from[i] - zero);
}

// Each of these fills in block `i` of the fields.

// A scale; then a minimum if any; the fifth bits if any; the nibbles.
INLINE void parse_small(const uint8_t *block, pen_block_fields *fields, size_t i, int bits, int zero,
                        bool has_minimum) {
    uint8_t levels[SMALL_BLOCK] = {0};
    const uint8_t *rest = block + (has_minimum ? 4 : 2);
    gather(levels, SMALL_BLOCK, 0, rest + (bits == 5 ? 4 : 0), 16, 4);
    if (bits == 5)
        gather_fifth_bits(levels, rest);
    subtract(fields->levels + i * SMALL_BLOCK, levels, SMALL_BLOCK, zero);
    fields->scales[i] = half_at(block);
    fields->minimums[i] = has_minimum ? half_at(block + 2) : 0;
}

INLINE void parse_q8_0(const uint8_t *block, pen_block_fields *fields, size_t i) {
    memcpy(fields->levels + i * SMALL_BLOCK, block + 2, SMALL_BLOCK);
    fields->scales[i] = half_at(block);
}

INLINE void parse_mxfp4(const uint8_t *block, pen_block_fields *fields, size_t i) {
    uint8_t levels[SMALL_BLOCK] = {0};
    gather(levels, SMALL_BLOCK, 0, block + 1, 16, 4);
    memcpy(fields->levels + i * SMALL_BLOCK, levels, SMALL_BLOCK);
    fields->scales[i] = block[0];
}

INLINE void parse_q2_k(const uint8_t *bytes, pen_block_fields *fields) {
    const struct { uint8_t factors[16], levels[64], scale[2], minimum[2]; } *block = (const void *)bytes;
    uint8_t levels[LARGE_BLOCK] = {0};
    gather(levels, LARGE_BLOCK, 0, block->levels, 32, 2);
    memcpy(fields->levels, levels, LARGE_BLOCK);
    for (int g = 0; g < 16; g++) {
        fields->factors[g] = (int8_t)(block->factors[g] & 15);
        fields->minimum_factors[g] = block->factors[g] >> 4;
    }
    fields->scales[0] = half_at(block->scale);
    fields->minimums[0] = half_at(block->minimum);
}

INLINE void parse_q3_k(const uint8_t *bytes, pen_block_fields *fields) {
    const struct { uint8_t high[32], low[64], low_factors[8], high_factors[4], scale[2]; } *block = (const void *)bytes;
    uint8_t levels[LARGE_BLOCK] = {0}, factors[16] = {0};
    gather(levels, LARGE_BLOCK, 0, block->low, 32, 2);
    gather(levels, LARGE_BLOCK, 2, block->high, 32, 1);
    gather(factors, 16, 0, block->low_factors, 8, 4);
    gather(factors, 16, 4, block->high_factors, 4, 2);
    subtract(fields->levels, levels, LARGE_BLOCK, 4);
    subtract(fields->factors, factors, 16, 32);
    fields->scales[0] = half_at(block->scale);
}

// Q4_K and Q5_K open alike. 12 bytes hold two 6-bit factors for each of 8 groups: those of the first four groups in the
// low bits of bytes 0 to 7, and the others in the nibbles of bytes 8 to 11 and the bits left over.
INLINE void parse_q4_k_or_q5_k(const uint8_t *bytes, pen_block_fields *fields, int bits) {
    const struct {
        uint8_t scale[2], minimum[2], factors[4], minimum_factors[4], nibbles[4];
    } *header = (const void *)bytes;
    const uint8_t *rest = bytes + sizeof *header;
    uint8_t levels[LARGE_BLOCK] = {0};
    gather(levels, LARGE_BLOCK, 0, rest + (bits == 5 ? 32 : 0), 32, 4);
    if (bits == 5)
        gather(levels, LARGE_BLOCK, 4, rest, 32, 1);
    memcpy(fields->levels, levels, LARGE_BLOCK);
    for (int g = 0; g < 4; g++) {
        fields->factors[g] = (int8_t)(header->factors[g] & 63);
        fields->factors[g + 4] = (int8_t)(header->factors[g] >> 6 << 4 | (header->nibbles[g] & 15));
        fields->minimum_factors[g] = header->minimum_factors[g] & 63;
        fields->minimum_factors[g + 4] = header->minimum_factors[g] >> 6 << 4 | header->nibbles[g] >> 4;
    }
    fields->scales[0] = half_at(header->scale);
    fields->minimums[0] = half_at(header->minimum);
}

INLINE void parse_q6_k(const uint8_t *bytes, pen_block_fields *fields) {
    const struct { uint8_t low[128], high[64], factors[16], scale[2]; } *block = (const void *)bytes;
    uint8_t levels[LARGE_BLOCK] = {0};
    gather(levels, LARGE_BLOCK, 0, block->low, 64, 4);
    gather(levels, LARGE_BLOCK, 4, block->high, 32, 2);
    subtract(fields->levels, levels, LARGE_BLOCK, 32);
    memcpy(fields->factors, block->factors, sizeof block->factors);
    fields->scales[0] = half_at(block->scale);
}

INLINE void parse_iq4_xs(const uint8_t *bytes, pen_block_fields *fields) {
    const struct { uint8_t scale[2], high_factors[2], low_factors[4], levels[128]; } *block = (const void *)bytes;
    uint8_t levels[LARGE_BLOCK] = {0}, factors[8] = {0};
    for (size_t g = 0; g < 8; g++)
        gather(levels + 32 * g, 32, 0, block->levels + 16 * g, 16, 4);
    gather(factors, 8, 0, block->low_factors, 1, 4);
    gather(factors, 8, 4, block->high_factors, 1, 2);
    memcpy(fields->levels, levels, LARGE_BLOCK);
    subtract(fields->factors, factors, 8, 32);
    fields->scales[0] = half_at(block->scale);
}

INLINE void parse(pen_format format, const uint8_t *block, pen_block_fields *fields, size_t i) {
    switch (format) {
    case PEN_Q4_0: parse_small(block, fields, i, 4, 8, false); break;
    case PEN_Q4_1: parse_small(block, fields, i, 4, 0, true); break;
    case PEN_Q5_0: parse_small(block, fields, i, 5, 16, false); break;
    case PEN_Q5_1: parse_small(block, fields, i, 5, 0, true); break;
    case PEN_Q8_0: parse_q8_0(block, fields, i); break;
    case PEN_Q2_K: parse_q2_k(block, fields); break;
    case PEN_Q3_K: parse_q3_k(block, fields); break;
    case PEN_Q4_K: parse_q4_k_or_q5_k(block, fields, 4); break;
    case PEN_Q5_K: parse_q4_k_or_q5_k(block, fields, 5); break;
    case PEN_Q6_K: parse_q6_k(block, fields); break;
    case PEN_IQ4_NL: parse_small(block, fields, i, 4, 0, false); break;
    case PEN_IQ4_XS: parse_iq4_xs(block, fields); break;
    default: parse_mxfp4(block, fields, i); break;
    }
}

// The values of the first block.
INLINE void compute(pen_format format, const pen_block_fields *fields, int count, int group, bool has_minimum,
                    float *restrict values) {
    static const int8_t iq4[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
    static const int8_t twice_e2m1[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
    const int8_t *table = format == PEN_MXFP4 ? twice_e2m1 : format == PEN_IQ4_NL || format == PEN_IQ4_XS ? iq4 : NULL;
    float scale = format == PEN_MXFP4 ? ldexpf(1, fields->scales[0] - 128) : from_half(fields->scales[0]);
    float minimum = has_minimum ? from_half(fields->minimums[0]) : 0;
    for (int g = 0; g < count / group; g++) {
        float step = count == SMALL_BLOCK ? scale : scale * (float)fields->factors[g];
        float below = !has_minimum ? 0 : count == SMALL_BLOCK ? -minimum : minimum * (float)fields->minimum_factors[g];
        for (int i = g * group; i < (g + 1) * group; i++)
            values[i] = step * (float)(table ? table[fields->levels[i]] : fields->levels[i]) - below;
    }
}

#define DEFINE(name, type, block_values, block_bytes, group, scales_at, scales)                                 \
    static void parse_##name(const uint8_t *restrict blocks, size_t count, pen_block_fields *restrict fields) { \
        for (size_t i = 0; i < count; i++)                                                                      \
            parse(PEN_##name, blocks + i * (block_bytes), fields, i);                                           \
    }                                                                                                           \
    static void dequantize_##name(const uint8_t *restrict blocks, size_t count, float *restrict values) {       \
        for (size_t i = 0; i < count; i++) {                                                                    \
            pen_block_fields fields;                                                                            \
            parse(PEN_##name, blocks + i * (block_bytes), &fields, 0);                                          \
            compute(PEN_##name, &fields, block_values, group, (scales) == 2, values + i * (block_values));      \
        }                                                                                                       \
    }
PEN_QUANTIZATIONS(DEFINE)

#define DEQUANTIZE(name, ...) dequantize_##name,
#define PARSE(name, ...) parse_##name,
const pen_quantized_routines PEN_SIMD_NAME(pen_quantized) = {{PEN_QUANTIZATIONS(DEQUANTIZE)},
                                                             {PEN_QUANTIZATIONS(PARSE)}};
