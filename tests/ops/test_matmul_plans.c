// Products large enough to take every way of dividing the work. Their values are small integers, so results are exact.
#include <stdlib.h>

#include "base/arith.h"
#include "tests/support/values.h"

// Mostly zeros, so that sums stay within what bf16 holds exactly.
static values sparse_integers(pen_tensor_spec spec, uint64_t *seed) {
    values v = values_all(spec, 0);
    for (size_t i = 0; i < v.count; i++)
        v.at[i] = (float[]){-1, 1, 0, 0}[test_random(seed) % 4];
    values_upload(&v);
    return v;
}

static void apply(const float *matrix, size_t rows, size_t cols, const double *in, double *out) {
    for (size_t row = 0; row < rows; row++) {
        out[row] = 0;
        for (size_t col = 0; col < cols; col++)
            out[row] += matrix[row * cols + col] * in[col];
    }
}

// Freivalds' check: both sides times one random vector, which any wrong or misplaced value would change.
static void expect_product(const values *out, const values *left, const values *right, const values *addend) {
    uint64_t seed = 1;
    size_t m = out->rows, k = left->cols, n = out->cols;
    double *probe = calloc(n + k + 3 * m, sizeof *probe), *inner = probe + n, *want = inner + k, *got = want + m;
    double *added = got + m;
    for (size_t i = 0; i < n; i++)
        probe[i] = (double)(test_random(&seed) % (1 << 20) + 1);
    for (size_t batch = 0; batch < out->batches; batch++) {
        apply(right->at + batch % right->batches * k * n, k, n, probe, inner);
        apply(left->at + batch * m * k, m, k, inner, want);
        apply(out->at + batch * m * n, m, n, probe, got);
        if (addend)
            apply(addend->at + batch % addend->batches * m * n, addend->rows, n, probe, added);
        for (size_t row = 0; row < m; row++)
            if (got[row] != want[row] + (addend ? added[row % addend->rows] : 0))
                fail_msg("%zux%zux%zu: row %zu of matrix %zu is wrong", m, k, n, row, batch);
    }
    free(probe);
}

static values transpose_of(const values *in, pen_format format, pen_storage_order order) {
    values v = values_all((pen_tensor_spec){PEN_SHAPE(in->batches, in->cols, in->rows), format, order}, 0);
    for (size_t i = 0, size = v.rows * v.cols; i < v.count; i++)
        v.at[i] = in->at[i - i % size + i % v.cols * v.rows + i % size / v.cols];
    values_upload(&v);
    return v;
}

static void play(size_t batches, const size_t most[3], uint64_t seed) {
    size_t sides[3];
    for (size_t i = 0; i < 3; i++)
        sides[i] = most[i] - test_random(&seed) % pen_ceil_div(most[i], 3);
    size_t m = sides[0], k = sides[1], n = sides[2];
    uint64_t bits = test_random(&seed);
    pen_storage_order left_order = bits % 5 || m == 1 ? PEN_STORE_AUTO : PEN_STORE_TILE_COLUMNS;
    pen_memory memory = bits & 8 && batches * m < 1000 ? PEN_IN_L1 : PEN_IN_DRAM;
    values left = sparse_integers((pen_tensor_spec){PEN_SHAPE(batches, m, k), PEN_BF16, left_order, memory}, &seed);
    values right = sparse_integers((pen_tensor_spec){PEN_SHAPE(batches, k, n), bits & 16 ? PEN_BFP8 : PEN_BF16,
                                                     bits % 7 ? PEN_STORE_TILE_COLUMNS : PEN_STORE_TILE_ROWS},
                                   &seed);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(batches, m, n), PEN_BF16, .memory = memory});
    values addend =
        sparse_integers((pen_tensor_spec){PEN_SHAPE(bits & 32 ? batches : 1, bits & 32 ? m : 1, n), PEN_BF16}, &seed);
    pen_matmul_options options = {.addend = bits % 3 ? addend.tensor : NULL,
                                  .fidelity = PEN_LOFI,
                                  .bf16_sums = bits & 64,
                                  .cores = (uint32_t[]){0, 0, 1, 6, 20, 0, 2, 0}[bits >> 8 & 7]};
    values bias = sparse_integers((pen_tensor_spec){PEN_SHAPE(n), bits >> 11 & 3 ? PEN_BF16 : PEN_FP32}, &seed);
    options.bias = bits >> 13 & 1 ? bias.tensor : NULL;
    options.transpose_right = (bits >> 14) % 3 == 0;
    const pen_tensor_spec *stored = pen_tensor_describe(right.tensor);
    values given = options.transpose_right
                       ? transpose_of(&right, stored->format, bits % 7 ? PEN_STORE_TILE_ROWS : PEN_STORE_TILE_COLUMNS)
                       : right;
    RUN(pen_matmul(program, out.tensor, left.tensor, given.tensor, &options, &err));
    values_collect(&out);
    for (size_t i = 0; options.bias && i < out.count; i++)
        out.at[i] -= bias.at[i % n];
    expect_product(&out, &left, &right, options.addend ? &addend : NULL);
    if (options.transpose_right)
        values_free(&given);
    VALUES_FREE(&left, &right, &out, &addend, &bias);
}

static void every_kind_of_shape(void **state) {
    (void)state;
    static const size_t kinds[][4] = {
        {1, 1, 1500, 2600}, {1, 70, 900, 1300},  {1, 450, 420, 1100}, {1, 2600, 300, 70},
        {1, 900, 60, 900},  {1, 200, 2400, 200}, {5, 140, 200, 300},  {150, 40, 40, 70},
    };
    for (uint64_t seed = 0; seed < 3 * PEN_COUNT(kinds); seed++)
        play(kinds[seed % PEN_COUNT(kinds)][0], kinds[seed % PEN_COUNT(kinds)] + 1, seed);
}

// Deep products whose shares are once or twice all of Dest, with a bias or a whole addend.
static void blocks_may_take_all_of_dest(void **state) {
    (void)state;
    for (uint64_t kind = 0; kind < 4; kind++) {
        uint64_t seed = kind;
        bool bf16_sums = kind & 1;
        size_t m = 90, k = 2900, n = (kind & 2 ? 500 : 250) << bf16_sums;
        values left = sparse_integers((pen_tensor_spec){PEN_SHAPE(m, k), PEN_BFP8}, &seed);
        values right = sparse_integers((pen_tensor_spec){PEN_SHAPE(k, n), PEN_BFP8, PEN_STORE_TILE_COLUMNS}, &seed);
        values addend =
            sparse_integers((pen_tensor_spec){PEN_SHAPE(kind % 3 ? m : 1, n), bf16_sums ? PEN_BF16 : PEN_FP32}, &seed);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(m, n), PEN_BF16});
        pen_matmul_options options = {addend.tensor, PEN_HIFI2, .bf16_sums = bf16_sums, .cores = 4};
        RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &options, &err));
        values_collect(&out);
        expect_product(&out, &left, &right, &addend);
        VALUES_FREE(&left, &right, &addend, &out);
    }
}

// The packer applies it, to the output but not to the sums that wait in L1.
static void relu_follows_the_whole_sum(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 4; round++) {
        uint64_t seed = round;
        size_t m = 200, k = 900, n = 200;
        values left = sparse_integers((pen_tensor_spec){PEN_SHAPE(m, k), PEN_BF16}, &seed);
        values right = sparse_integers((pen_tensor_spec){PEN_SHAPE(k, n), PEN_BF16}, &seed);
        values bias = sparse_integers((pen_tensor_spec){PEN_SHAPE(n), PEN_BF16}, &seed);
        pen_tensor_spec spec = {PEN_SHAPE(m, n), round & 1 ? PEN_FP32 : PEN_BF16};
        values plain = values_for_output(spec), out = values_for_output(spec);
        pen_matmul_options options = {round ? bias.tensor : NULL, PEN_LOFI, .bf16_sums = round & 2, .cores = 1};
        pen_matmul_options with_relu = options;
        with_relu.activation = PEN_RELU;
        RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &with_relu, &err) ||
            pen_matmul(program, plain.tensor, left.tensor, right.tensor, &options, &err));
        values_download(&plain);
        expect_product(&plain, &left, &right, round ? &bias : NULL);
        values_collect(&out);
        for (size_t i = 0; i < out.count; i++)
            assert_true(out.at[i] == (plain.at[i] > 0 ? plain.at[i] : 0));
        VALUES_FREE(&left, &right, &bias, &plain, &out);
    }
}

// Dest has only a small place for each tile of such an output, and the bias comes in full ones.
static void an_output_of_plain_rows_takes_a_bias_in_tiles(void **state) {
    (void)state;
    uint64_t seed = 1;
    values left = sparse_integers((pen_tensor_spec){PEN_SHAPE(40, 40), PEN_BF16}, &seed);
    values right = sparse_integers((pen_tensor_spec){PEN_SHAPE(40, 500), PEN_BF16}, &seed);
    values bias = sparse_integers((pen_tensor_spec){PEN_SHAPE(1, 500), PEN_FP32, PEN_STORE_TILE_ROWS}, &seed);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(40, 500), PEN_FP32, PEN_STORE_ROWS});
    pen_matmul_options options = {bias.tensor, PEN_LOFI, .cores = 1};
    RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &options, &err));
    values_collect(&out);
    expect_product(&out, &left, &right, &bias);
    VALUES_FREE(&left, &right, &bias, &out);
}

// A product starts before the step ahead of it has ended, and must still see all that this wrote.
static void each_operand_may_come_from_the_step_before(void **state) {
    (void)state;
    for (size_t round = 0; round < 6; round++) {
        uint64_t seed = round;
        size_t m = round < 3 ? 1 : 130;
        pen_tensor_spec specs[3] = {{PEN_SHAPE(m, 200), PEN_BF16},
                                    {PEN_SHAPE(200, 700), PEN_BF16, PEN_STORE_TILE_COLUMNS},
                                    {PEN_SHAPE(m, 700), PEN_BF16}};
        values in[3], late = values_for_output(specs[round % 3]), out = values_for_output(specs[2]);
        pen_tensor *used[3];
        for (size_t i = 0; i < 3; i++) {
            in[i] = sparse_integers(specs[i], &seed);
            used[i] = i == round % 3 ? late.tensor : in[i].tensor;
        }
        RUN(pen_copy(program, late.tensor, in[round % 3].tensor, &err) ||
            pen_matmul(program, out.tensor, used[0], used[1], &(pen_matmul_options){used[2], PEN_LOFI}, &err));
        values_collect(&out);
        expect_product(&out, &in[0], &in[1], &in[2]);
        VALUES_FREE(&in[0], &in[1], &in[2], &late, &out);
    }
}

static void a_failure_ends_the_product_that_had_started_early(void **state) {
    (void)state;
    uint64_t seed = 1;
    values cache = values_all((pen_tensor_spec){PEN_SHAPE(2, 32, 32), PEN_BF16}, 0);
    values left = sparse_integers((pen_tensor_spec){PEN_SHAPE(1, 64), PEN_BF16}, &seed);
    values right = sparse_integers((pen_tensor_spec){PEN_SHAPE(64, 3000), PEN_BF16, PEN_STORE_TILE_COLUMNS}, &seed);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(1, 3000), PEN_BF16});
    pen_program *program;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_cache_append(program, cache.tensor, left.tensor, (pen_number){0, PEN_VARIABLE(0)}, &err));
    for (uint32_t cores = 0; cores <= 12; cores += 12)
        EXPECT_OK(
            pen_matmul(program, out.tensor, left.tensor, right.tensor, &(pen_matmul_options){.cores = cores}, &err));
    EXPECT_ERROR(pen_program_run(program, (uint32_t[]){32}, 1, &err), PEN_ERR_DEVICE, "in step 0 (cache_append)");
    EXPECT_OK(pen_program_run(program, (uint32_t[]){31}, 1, &err));
    pen_program_free(program);
    values_collect(&out);
    expect_product(&out, &left, &right, NULL);
    VALUES_FREE(&cache, &left, &right, &out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kind_of_shape),
        cmocka_unit_test(blocks_may_take_all_of_dest),
        cmocka_unit_test(relu_follows_the_whole_sum),
        cmocka_unit_test(an_output_of_plain_rows_takes_a_bias_in_tiles),
        cmocka_unit_test(each_operand_may_come_from_the_step_before),
        cmocka_unit_test(a_failure_ends_the_product_that_had_started_early),
    };
    return WITNESS_RUN("tests/ops/digests/matmul_plans.txt", tests);
}
