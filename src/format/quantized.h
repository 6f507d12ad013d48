// GGUF's blocks, taken apart.
#ifndef PEN_FORMAT_QUANTIZED_H
#define PEN_FORMAT_QUANTIZED_H

#include "base/simd.h"
#include "penrose/quantized.h"

// clang-format off
// Q(name, the type's number in a GGUF file, values in a block, bytes in a block, values in a group, where the block has
// its first scale, how many it has there), in the order of pen_format.
#define PEN_QUANTIZATIONS(Q)            \
    Q(Q4_0,    2,  32,  18, 32,   0, 1) \
    Q(Q4_1,    3,  32,  20, 32,   0, 2) \
    Q(Q5_0,    6,  32,  22, 32,   0, 1) \
    Q(Q5_1,    7,  32,  24, 32,   0, 2) \
    Q(Q8_0,    8,  32,  34, 32,   0, 1) \
    Q(Q2_K,   10, 256,  84, 16,  80, 2) \
    Q(Q3_K,   11, 256, 110, 16, 108, 1) \
    Q(Q4_K,   12, 256, 144, 32,   0, 2) \
    Q(Q5_K,   13, 256, 176, 32,   0, 2) \
    Q(Q6_K,   14, 256, 210, 16, 208, 1) \
    Q(IQ4_NL, 20,  32,  18, 32,   0, 1) \
    Q(IQ4_XS, 23, 256, 136, 32,   0, 1) \
    Q(MXFP4,  39,  32,  17, 32,   0, 1)
// clang-format on

enum { PEN_QUANTIZED_FORMATS = PEN_MXFP4 - PEN_Q4_0 + 1, PEN_SMALL_BLOCK = 32, PEN_LARGE_BLOCK = 256 };

// Up to 256 values: one large block, or 8 small ones. In a large block, a value is
// scale * factor * level - minimum * minimum_factor; in a small one, scale * level + minimum.
typedef struct {
    int8_t levels[PEN_LARGE_BLOCK];  // or places in the format's table
    uint16_t scales[8], minimums[8]; // fp16, one for each block; but an MXFP4 scale is an exponent
    int8_t factors[16];              // one for each group
    uint8_t minimum_factors[16];
} pen_block_fields;

typedef struct {
    // `count` is of blocks. The second takes at most 256 values.
    void (*dequantize[PEN_QUANTIZED_FORMATS])(const uint8_t *blocks, size_t count, float *values);
    void (*parse[PEN_QUANTIZED_FORMATS])(const uint8_t *blocks, size_t count, pen_block_fields *fields);
} pen_quantized_routines;

PEN_SIMD_DECLARE(pen_quantized_routines, pen_quantized);

#endif
