#include "tests/support/quantized.h"

#include <math.h>
#include <stdlib.h>

#include "format/quantized.h"

#define SCALES(name, type, values, bytes, group, at, count) [PEN_##name] = {at, count},
static const struct { size_t at, count; } scales[] = {PEN_QUANTIZATIONS(SCALES)};

// About the most that a block's scale is multiplied by.
static const float ranges[] = {
    [PEN_Q4_0] = 8,     [PEN_Q4_1] = 16,     [PEN_Q5_0] = 16,   [PEN_Q5_1] = 32,   [PEN_Q8_0] = 128,
    [PEN_Q2_K] = 45,    [PEN_Q3_K] = 128,    [PEN_Q4_K] = 1000, [PEN_Q5_K] = 2000, [PEN_Q6_K] = 4096,
    [PEN_IQ4_NL] = 128, [PEN_IQ4_XS] = 4096, [PEN_MXFP4] = 6,
};

uint8_t *random_blocks(pen_format format, size_t count, float size, uint64_t *seed) {
    size_t block_bytes = pen_block_bytes(format), bytes = count / pen_block_values(format) * block_bytes;
    uint8_t *blocks = malloc(bytes);
    assert_non_null(blocks);
    for (size_t i = 0; i < bytes; i++)
        blocks[i] = (uint8_t)test_random(seed);
    for (uint8_t *block = blocks; block < blocks + bytes; block += block_bytes)
        for (size_t i = 0; i < scales[format].count; i++) {
            float scale = size * (float)(int16_t)test_random(seed) * 0x1p-14f / ranges[format] * (i ? 8.f : 1.f);
            if (format == PEN_MXFP4)
                block[0] = (uint8_t)(scale == 0 ? 0 : 127 + ilogbf(scale));
            else
                EXPECT_OK(pen_convert(&scale, PEN_FP32, block + scales[format].at + 2 * i, PEN_FP16, 1, &err));
        }
    return blocks;
}

values values_quantized(pen_tensor_spec spec, uint64_t *seed, float size) {
    values v = {.batches = 1, .rows = spec.shape[spec.rank - 2], .cols = spec.shape[spec.rank - 1]};
    for (uint32_t i = 0; i + 2 < spec.rank; i++)
        v.batches *= spec.shape[i];
    size_t matrix_values = v.rows * v.cols;
    v.count = v.batches * matrix_values;
    v.at = malloc(v.count * sizeof *v.at);
    float *transposed = malloc(matrix_values * sizeof *transposed);
    assert_true(v.at && transposed);
    EXPECT_OK(pen_tensor_create(test_device, &spec, &v.tensor, &err));
    for (size_t matrix = 0; matrix < v.batches; matrix++) {
        uint8_t *blocks = random_blocks(spec.format, matrix_values, size, seed);
        EXPECT_OK(pen_tensor_write_blocks(v.tensor, matrix, 0, blocks, v.cols, &err));
        EXPECT_OK(pen_dequantize(blocks, spec.format, matrix_values, transposed, &err));
        for (size_t i = 0; i < matrix_values; i++)
            v.at[matrix * matrix_values + i] = transposed[i % v.cols * v.rows + i / v.cols];
        free(blocks);
    }
    free(transposed);
    return v;
}
