// GGUF's block formats, decoded to fp32.
#ifndef PEN_MODEL_FILES_DEQUANTIZE_H
#define PEN_MODEL_FILES_DEQUANTIZE_H

#include <stddef.h>
#include <stdint.h>

#include "base/simd.h"

// Name, the type's number in a GGUF file, values in a block, bytes in a block.
#define PEN_QUANTIZATIONS(Q) \
    Q(Q4_0, 2, 32, 18)       \
    Q(Q4_1, 3, 32, 20)       \
    Q(Q5_0, 6, 32, 22)       \
    Q(Q5_1, 7, 32, 24)       \
    Q(Q8_0, 8, 32, 34)       \
    Q(Q2_K, 10, 256, 84)     \
    Q(Q3_K, 11, 256, 110)    \
    Q(Q4_K, 12, 256, 144)    \
    Q(Q5_K, 13, 256, 176)    \
    Q(Q6_K, 14, 256, 210)

#define PEN_QUANTIZATION_ENUM(name, type, values, bytes) PEN_##name,
typedef enum { PEN_UNQUANTIZED, PEN_QUANTIZATIONS(PEN_QUANTIZATION_ENUM) PEN_QUANTIZATION_COUNT } pen_quantization;

typedef struct {
    void (*blocks[PEN_QUANTIZATION_COUNT])(const uint8_t *blocks, size_t count, float *values);
} pen_dequantize_routines;

PEN_SIMD_DECLARE(pen_dequantize_routines, pen_dequantize);

#endif
