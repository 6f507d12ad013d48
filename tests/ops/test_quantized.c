// Weights in GGUF's formats, against the values that pen_dequantize gives. tests/model/test_gguf.py holds those to
// llama.cpp's.
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "runtime/tensor.h"
#include "tests/support/quantized.h"

#define FOR_FORMATS(format) for (pen_format format = PEN_Q4_0; format <= PEN_MXFP4; format++)

static const float weight_size = 0.05f;

// `tiles` if the blocks allow, and else the next multiple of a block.
static size_t depth_of(pen_format format, size_t tiles) {
    return pen_round_up(tiles * PEN_TILE, pen_block_values(format));
}

static double *zeros(size_t count) {
    double *all = calloc(count, sizeof *all);
    assert_non_null(all);
    return all;
}

// An offset is rounded to fp32 before it is added, so a value may miss by the last bit of its block's largest.
static void check_values(values *out, double *expected) {
    values_collect(out);
    values_expect(out, expected, out->tensor->spec.format == PEN_FP32 ? 0 : 0x1p-8, weight_size * 0x1p-21);
    free(expected);
}

static void widening_gives_the_files_values(void **state) {
    (void)state;
    uint64_t seed = 1;
    FOR_FORMATS(format) {
        size_t depth = depth_of(format, 9 + format % 7), cols = 33 + format;
        values weights = values_quantized((pen_tensor_spec){PEN_SHAPE(2, depth, cols), format}, &seed, weight_size);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(2, depth, cols), PEN_FP32, 1 + format % 2});
        RUN(pen_widen(program, out.tensor, weights.tensor, &err));
        double *expected = zeros(out.count);
        for (size_t i = 0; i < out.count; i++)
            expected[i] = weights.at[i];
        check_values(&out, expected);
        VALUES_FREE(&weights, &out);
    }
}

// More chunks than cores, so that each core has several.
static void indices_pick_matrices(void **state) {
    (void)state;
    uint64_t seed = 2;
    const float picks[] = {2, -3, 1, 2};
    values weights = values_quantized((pen_tensor_spec){PEN_SHAPE(3, 288, 1000), PEN_Q5_0}, &seed, weight_size);
    values indices = values_of(PEN_INT32, picks, 4);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(4, 288, 1000), PEN_BF16});
    RUN(pen_index_select(program, out.tensor, weights.tensor, 0, indices.tensor, &err));
    double *expected = zeros(out.count);
    for (size_t i = 0, each = out.count / 4; i < out.count; i++)
        expected[i] = weights.at[(size_t)(picks[i / each] + 3) % 3 * each + i % each];
    check_values(&out, expected);
    VALUES_FREE(&weights, &indices, &out);
}

static void columns_are_looked_up(void **state) {
    (void)state;
    uint64_t seed = 3;
    const float picks[] = {299, 0, -1, 17, 32, 17};
    FOR_FORMATS(format) {
        size_t depth = depth_of(format, 11), count = format % 3 ? 6 : 1;
        values weights = values_quantized((pen_tensor_spec){PEN_SHAPE(depth, 300), format}, &seed, weight_size);
        values indices = values_of(PEN_INT32, picks, count);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(count, depth), format % 2 ? PEN_FP32 : PEN_BF16});
        RUN(pen_take_columns(program, out.tensor, weights.tensor, indices.tensor, &err));
        double *expected = zeros(out.count);
        for (size_t i = 0; i < out.count; i++)
            expected[i] = weights.at[i % depth * 300 + (size_t)(picks[i / depth] + 300) % 300];
        check_values(&out, expected);
        VALUES_FREE(&weights, &indices, &out);
    }
}

typedef struct {
    size_t rows, tiles, cols;
    pen_format left;
    pen_fidelity fidelity;
    double bound;       // of an error, as a share of the sum of |left| * the largest |weight| of its block of 32
    double table_bound; // if the formats that are always widened have another
} scenario;

// docs/quantized.md states these bounds. Errors that add up like random ones stay far below them, and a wrong level or
// scale would not, so the test also asks for a root mean square of under the bound times the results' own.
static void check_product(const values *left, const values *weights, const values *bias, values *out, double bound) {
    double squares = 0, error_squares = 0;
    values_collect(out);
    for (size_t i = 0; i < out->count; i++) {
        const float *row = left->at + i / out->cols * left->cols, *column = weights->at + i % out->cols;
        double sum = 0, size = 0;
        for (size_t first = 0; first < left->cols; first += PEN_TILE) {
            double magnitudes = 0, largest = 0;
            for (size_t k = first; k < first + PEN_TILE; k++) {
                sum += (double)row[k] * column[k * out->cols];
                magnitudes += fabsf(row[k]);
                largest = fmax(largest, fabsf(column[k * out->cols]));
            }
            size += magnitudes * largest;
        }
        double error = fabs(out->at[i] - sum - bias->at[i % out->cols]);
        if (!(error <= bound * size))
            fail_msg("%s: value %zu is %g, not %g", pen_format_name(weights->tensor->spec.format), i, out->at[i], sum);
        squares += sum * sum;
        error_squares += error * error;
    }
    if (!(error_squares <= bound * bound * squares))
        fail_msg("%s: the error is %g", pen_format_name(weights->tensor->spec.format), sqrt(error_squares / squares));
}

static void play(void **state) {
    const scenario *s = *state;
    uint64_t seed = s->rows + s->cols;
    FOR_FORMATS(format) {
        size_t depth = depth_of(format, s->tiles);
        values left = values_random((pen_tensor_spec){PEN_SHAPE(s->rows, depth), s->left}, &seed, 3);
        values weights = values_quantized((pen_tensor_spec){PEN_SHAPE(depth, s->cols), format}, &seed, weight_size);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(s->rows, s->cols), PEN_FP32});
        values bias = values_random((pen_tensor_spec){PEN_SHAPE(s->cols), PEN_BF16}, &seed, 1);
        pen_matmul_options options = {.fidelity = s->fidelity, .bias = bias.tensor};
        RUN(pen_matmul(program, out.tensor, left.tensor, weights.tensor, &options, &err));
        check_product(&left, &weights, &bias, &out, format >= PEN_IQ4_NL && s->table_bound ? s->table_bound : s->bound);
        VALUES_FREE(&left, &weights, &bias, &out);
    }
}

static void tensors_are_at_most_a_twentieth_larger_than_files(void **state) {
    (void)state;
    FOR_FORMATS(format)
    for (size_t tiles = 16; tiles < 40; tiles++) {
        size_t depth = depth_of(format, tiles), banks = test_device->info.banks;
        pen_tensor *tensor;
        pen_tensor_spec spec = {PEN_SHAPE(depth, banks * PEN_TILE), format};
        EXPECT_OK(pen_tensor_declare(test_device, &spec, &tensor, &err));
        size_t file_bytes = PEN_TILE * depth / pen_block_values(format) * pen_block_bytes(format);
        assert_in_range(pen_tensor_footprint(tensor, PEN_IN_DRAM), file_bytes, file_bytes * 21 / 20);
        pen_tensor_free(tensor);
    }
}

// Q4_0 has a level fewer on the side opposite its largest value.
static void quantizing_rounds_to_the_nearest_level(void **state) {
    (void)state;
    enum { COUNT = 100 * PEN_TILE };
    uint64_t seed = 6;
    static float given[COUNT], kept[COUNT];
    static uint8_t blocks[2 * COUNT];
    for (size_t i = PEN_TILE; i < COUNT; i++)
        given[i] = ldexpf((float)(int16_t)test_random(&seed), -(int)(i / PEN_TILE % 20));
    for (pen_format format = PEN_Q4_0; format <= PEN_Q8_0; format += PEN_Q8_0 - PEN_Q4_0) {
        EXPECT_OK(pen_quantize(given, COUNT, format, blocks, &err));
        EXPECT_OK(pen_dequantize(blocks, format, COUNT, kept, &err));
        for (size_t i = 0; i < COUNT; i++) {
            float largest = 0;
            for (size_t j = i & -PEN_TILE; j < (i | (PEN_TILE - 1)) + 1; j++)
                largest = fmaxf(largest, fabsf(given[j]));
            float step = largest / (format == PEN_Q4_0 ? 8 : 127);
            bool may_clip = format == PEN_Q4_0 && fabsf(given[i]) > 7.5f * step;
            assert_true(fabsf(kept[i] - given[i]) <= step * (may_clip ? 1 : 0.5f) + largest * 0x1p-10f);
        }
    }
    EXPECT_ERROR(pen_quantize(given, 33, PEN_Q8_0, blocks, &err), PEN_ERR_ARGUMENT, "not whole blocks");
    EXPECT_ERROR(pen_quantize(given, 256, PEN_Q4_K, blocks, &err), PEN_ERR_UNSUPPORTED, "not to q4_k");
    for (size_t i = 0; i < 3; i++) {
        given[70] = (float[]){NAN, -INFINITY, 1e7f}[i];
        EXPECT_ERROR(pen_quantize(given, COUNT, PEN_Q8_0, blocks, &err), PEN_ERR_RANGE, "block 2");
    }
}

static void damaged_blocks_are_refused(void **state) {
    (void)state;
    uint64_t seed = 4;
    FOR_FORMATS(format) {
        pen_tensor *tensor;
        EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(512, 40), format}, &tensor, &err));
        size_t column_blocks = 512 / pen_block_values(format), bytes = pen_block_bytes(format);
        uint8_t *blocks = random_blocks(format, (size_t)512 * 8, weight_size, &seed);
        memset(blocks + (5 * column_blocks + 1) * bytes, 0xFF, bytes);
        EXPECT_ERROR(pen_tensor_write_blocks(tensor, 0, 32, blocks, 8, &err), PEN_ERR_FORMAT, "column 37");
        EXPECT_ERROR(pen_tensor_write_blocks(tensor, 0, 32, blocks, 8, &err), PEN_ERR_FORMAT, "block 1 is damaged");
        free(blocks);
        pen_tensor_free(tensor);
    }
}

static void misuse_is_refused(void **state) {
    (void)state;
    uint64_t seed = 5;
    pen_tensor *tensor;
    EXPECT_ERROR(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(96, 8), PEN_Q4_K}, &tensor, &err),
                 PEN_ERR_ARGUMENT, "a multiple of 256");
    pen_tensor_spec in_l1 = {PEN_SHAPE(32, 8), PEN_Q4_0, .memory = PEN_IN_L1};
    EXPECT_ERROR(pen_tensor_create(test_device, &in_l1, &tensor, &err), PEN_ERR_ARGUMENT, "in DRAM");
    values weights = values_quantized((pen_tensor_spec){PEN_SHAPE(32, 32), PEN_Q4_0}, &seed, 1);
    values plain = values_all((pen_tensor_spec){PEN_SHAPE(32, 32), PEN_BF16}, 1);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(32, 32), PEN_BF16});
    pen_matrix host = {out.at, PEN_FP32, 32, 32, 32, 1};
    EXPECT_ERROR(pen_tensor_read(weights.tensor, &host, &err), PEN_ERR_ARGUMENT, "pen_widen");
    EXPECT_ERROR(pen_tensor_write(weights.tensor, &host, &err), PEN_ERR_ARGUMENT, "pen_tensor_write_blocks");
    EXPECT_ERROR(pen_tensor_write_blocks(plain.tensor, 0, 0, out.at, 1, &err), PEN_ERR_ARGUMENT, "this one is bf16");
    EXPECT_ERROR(pen_tensor_write_blocks(weights.tensor, 0, 0, out.at, 33, &err), PEN_ERR_RANGE, "33 columns");
    EXPECT_ERROR(pen_tensor_write_blocks(weights.tensor, 0, 0, out.at, 31, &err), PEN_ERR_RANGE, "would be lost");
    EXPECT_ERROR(pen_tensor_write_blocks(weights.tensor, 1, 0, out.at, 1, &err), PEN_ERR_RANGE, "of matrix 1");
    REFUSED(PEN_ERR_ARGUMENT, "q4_0", pen_add(program, out.tensor, plain.tensor, weights.tensor, &err));
    REFUSED(PEN_ERR_ARGUMENT, "q4_0", pen_matmul(program, out.tensor, weights.tensor, plain.tensor, NULL, &err));
    REFUSED(PEN_ERR_ARGUMENT, "q4_0", pen_matmul(program, weights.tensor, plain.tensor, plain.tensor, NULL, &err));
    REFUSED(PEN_ERR_ARGUMENT, "not a quantized format", pen_widen(program, out.tensor, plain.tensor, &err));
    VALUES_FREE(&weights, &plain, &out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(widening_gives_the_files_values),
        cmocka_unit_test(indices_pick_matrices),
        cmocka_unit_test(columns_are_looked_up),
        SCENARIO(one_row, 1, 19, 75, PEN_BF16, PEN_FIDELITY_WEIGHTS, 0x1p-7),
        SCENARIO(one_short_row, 1, 1, 15, PEN_BF16, PEN_FIDELITY_WEIGHTS, 0x1p-6),
        SCENARIO(one_row_in_full, 1, 37, 45, PEN_BF16, PEN_FIDELITY_FULL, 0x1p-8),
        SCENARIO(three_rows, 3, 14, 70, PEN_BF16, PEN_FIDELITY_WEIGHTS, 0x1p-8, 0x1p-7),
        SCENARIO(eight_rows_in_full, 8, 27, 33, PEN_BF16, PEN_FIDELITY_FULL, 0x1p-8),
        SCENARIO(three_blocks_of_rows, 19, 5, 40, PEN_BF16, PEN_FIDELITY_WEIGHTS, 0x1p-8, 0x1p-7),
        SCENARIO(a_prompt, 37, 10, 100, PEN_BF16, PEN_FIDELITY_WEIGHTS, 0x1p-7),
        SCENARIO(a_prompt_in_full, 33, 3, 20, PEN_BF16, PEN_FIDELITY_FULL, 0x1p-8),
        SCENARIO(one_row_of_fp32, 1, 9, 20, PEN_FP32, PEN_FIDELITY_WEIGHTS, 0x1p-7),
        SCENARIO(fp32_in_full, 2, 3, 20, PEN_FP32, PEN_FIDELITY_FULL, 1e-5),
        cmocka_unit_test(tensors_are_at_most_a_twentieth_larger_than_files),
        cmocka_unit_test(quantizing_rounds_to_the_nearest_level),
        cmocka_unit_test(damaged_blocks_are_refused),
        cmocka_unit_test(misuse_is_refused),
    };
    return WITNESS_RUN("tests/ops/digests/quantized.txt", tests);
}
