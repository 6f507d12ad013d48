// What a product does with all of fp32, and with NaN, infinity and huge values.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "penrose/debug.h"
#include "tests/support/values.h"

#define OUT_OF_RANGE "matmul: the addend holds NaN, or an operand"

static values matrix_of(size_t rows, size_t cols, pen_format format, const float *numbers) {
    values v = values_all((pen_tensor_spec){PEN_SHAPE(rows, cols), format}, 0);
    memcpy(v.at, numbers, v.count * sizeof *v.at);
    values_upload(&v);
    return v;
}

// Each value must be within 1e-5 of the sum of the sizes of its own terms.
static void expect_fp32_product(const values *out, const values *left, const values *right,
                                const pen_matmul_options *options, const values *addend, const values *bias) {
    size_t depth = left->cols, cols = out->cols;
    size_t down = options->transpose_right ? 1 : cols, across = options->transpose_right ? depth : 1;
    for (size_t i = 0; i < out->count; i++) {
        const float *row = left->at + i / cols * depth;
        const float *col = right->at + i / cols / out->rows % right->batches * depth * cols + i % cols * across;
        double added = options->addend ? addend->at[i % addend->count] : 0;
        double biased = options->bias ? bias->at[i % cols] : 0;
        double sum = added + biased, mass = fabs(added) + fabs(biased);
        for (size_t k = 0; k < depth; k++) {
            sum += (double)row[k] * col[k * down];
            mass += fabs((double)row[k] * col[k * down]);
        }
        if (!(fabs(out->at[i] - sum) <= 1e-5 * mass))
            fail_msg("%zux%zux%zu: value %zu is %.9g, not %.9g", out->rows, depth, cols, i, out->at[i], sum);
    }
}

static void scatter_magnitudes(values *v, uint64_t *seed) {
    for (size_t i = 0; i < v->count; i++)
        v->at[i] = test_random(seed) % 8 ? ldexpf(v->at[i], (int)(test_random(seed) % 41) - 20) : 0;
    values_upload(v);
}

static void an_fp32_operand_keeps_its_precision(void **state) {
    (void)state;
    static const pen_format others[] = {PEN_FP32, PEN_BF16, PEN_FP32, PEN_BFP8, PEN_FP32};
    for (uint64_t round = 0; round < 30; round++) {
        uint64_t seed = round;
        size_t m = random_extent(&seed, 70), k = random_extent(&seed, 100), n = random_extent(&seed, 140);
        size_t batches = round % 4 == 3 ? 2 : 1, of_right = round % 8 == 3 ? batches : 1;
        bool transposed = round % 7 == 2;
        pen_format other = others[round % 5];
        values left =
            values_random((pen_tensor_spec){PEN_SHAPE(batches, m, k), round % 2 ? other : PEN_FP32}, &seed, 1);
        values right = values_random((pen_tensor_spec){PEN_SHAPE(of_right, transposed ? n : k, transposed ? k : n),
                                                       round % 2 ? PEN_FP32 : other,
                                                       round % 3 ? PEN_STORE_AUTO : PEN_STORE_TILE_COLUMNS},
                                     &seed, 1);
        scatter_magnitudes(&left, &seed);
        scatter_magnitudes(&right, &seed);
        values addend = values_random((pen_tensor_spec){PEN_SHAPE(batches, m, n), PEN_FP32}, &seed, 1);
        values bias = RANDOM_INPUT(&seed, 1, 1, n);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(batches, m, n), PEN_FP32});
        pen_matmul_options options = {round % 3 == 1 ? addend.tensor : NULL, .cores = round % 3,
                                      .bias = round & 4 ? bias.tensor : NULL, .transpose_right = transposed};
        RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &options, &err));
        values_collect(&out);
        expect_fp32_product(&out, &left, &right, &options, &addend, &bias);
        VALUES_FREE(&left, &right, &addend, &bias, &out);
    }
}

// Equal terms round the same way again and again, which a plain running sum of so many would show.
static void a_long_fp32_sum_keeps_it_too(void **state) {
    (void)state;
    enum { DEPTH = 40000 };
    values left = values_all((pen_tensor_spec){PEN_SHAPE(1, DEPTH), PEN_FP32}, 0.1f);
    values right = values_all((pen_tensor_spec){PEN_SHAPE(DEPTH, 33), PEN_BF16}, 1);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(1, 33), PEN_FP32});
    pen_matmul_options options = {.cores = 1};
    RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &options, &err));
    values_collect(&out);
    expect_fp32_product(&out, &left, &right, &options, NULL, NULL);
    VALUES_FREE(&left, &right, &out);
}

static void the_identity_changes_no_fp32_value(void **state) {
    (void)state;
    const float numbers[] = {2049, 1.0009f, 100001, -3.4e38f, 1.2e-38f, 0x1.fffffep0f, 0, 1e-20f, -7};
    values x = matrix_of(3, 3, PEN_FP32, numbers);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(3, 3), PEN_FP32});
    for (int side = 0; side < 4; side++) {
        values one = matrix_of(3, 3, side & 2 ? PEN_BF16 : PEN_FP32, (float[]){1, 0, 0, 0, 1, 0, 0, 0, 1});
        RUN(pen_matmul(program, out.tensor, (side & 1 ? one : x).tensor, (side & 1 ? x : one).tensor, NULL, &err));
        values_collect(&out);
        assert_memory_equal(out.at, numbers, sizeof numbers);
        values_free(&one);
    }
    VALUES_FREE(&x, &out);
}

static void expect_same(float got, float wanted) {
    if (isnan(wanted) ? !isnan(got) : got != wanted)
        fail_msg("%g is not %g", got, wanted);
}

static void what_the_host_wrote_propagates(void **state) {
    (void)state;
    static const struct {
        float left[2], right[2], addend;
        pen_function activation;
        float result;
    } cases[] = {
        {{NAN, 1}, {0, 1}, .result = NAN},
        {{0, 1}, {NAN, 1}, .result = NAN},
        {{INFINITY, 1}, {0.001f, 1}, .result = INFINITY},
        {{INFINITY, 1}, {0, 1}, .result = NAN},
        {{INFINITY, -INFINITY}, {1, 1}, .result = NAN},
        {{NAN, 1}, {-1, 1}, 0, PEN_RELU, NAN},
        {{1, 1}, {1, 1}, -NAN, PEN_RELU, NAN},
        {{1, 1}, {1, 1}, NAN, PEN_SIGMOID, NAN},
        {{1, 1}, {1, 1}, -INFINITY, .result = -INFINITY},
        {{1, 1}, {1, 1}, -INFINITY, PEN_SILU, NAN},
        {{0x1p127f, 0x1p127f}, {1, 1}, .result = INFINITY},
        {{0x1p100f, 0x1p100f}, {0x1p100f, -0x1p100f}, .result = NAN},
        {{0x1p100f, 1}, {0x1p-100f, 1}, .result = 2},
    };
    for (size_t i = 0; i < 2 * PEN_COUNT(cases); i++) {
        pen_format format = i % 2 ? PEN_BF16 : PEN_FP32;
        values left = matrix_of(1, 2, format, cases[i / 2].left), right = matrix_of(2, 1, format, cases[i / 2].right);
        values addend = matrix_of(1, 1, format, &cases[i / 2].addend);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(1, 1), format});
        pen_matmul_options options = {addend.tensor, .activation = cases[i / 2].activation};
        RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &options, &err));
        values_collect(&out);
        expect_same(out.at[0], cases[i / 2].result);
        VALUES_FREE(&left, &right, &addend, &out);
    }
}

static void a_program_follows_what_the_host_writes_between_runs(void **state) {
    (void)state;
    values left = matrix_of(1, 2, PEN_BF16, (float[]){2, 1}), right = matrix_of(2, 1, PEN_BF16, (float[]){0, 1});
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(1, 1), PEN_BF16});
    pen_program *program;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_matmul(program, out.tensor, left.tensor, right.tensor, NULL, &err));
    for (int run = 0; run < 3; run++) {
        left.at[0] = run == 1 ? NAN : 2;
        values_upload(&left);
        EXPECT_OK(pen_program_run(program, NULL, 0, &err));
        values_collect(&out);
        expect_same(out.at[0], run == 1 ? NAN : 1);
        assert_string_equal(pen_program_step_name(program, 0), run == 1 ? "matmul_ieee" : "matmul");
    }
    pen_program_free(program);
    VALUES_FREE(&left, &right, &out);
}

// The host no longer knows the values of a tensor that a recorded op may write.
static void hide_from_host(const values *v) {
    pen_program *program;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_fill(program, v->tensor, 0, &err));
    pen_program_free(program);
}

// One bad value, anywhere in any of the three tensors, fails the run; and without it the checks change no bit.
static void what_an_op_wrote_is_checked(void **state) {
    (void)state;
    static const size_t shapes[][4] = {{1, 1, 300, 500}, {1, 130, 260, 200}, {1, 300, 70, 40}, {3, 40, 100, 70}};
    static const float bad[] = {NAN, INFINITY, -INFINITY, -0x1p50f};
    for (uint64_t round = 0; round < 12; round++) {
        uint64_t seed = round;
        const size_t *shape = shapes[round % 4], batches = shape[0], m = shape[1], k = shape[2], n = shape[3];
        bool transposed = round % 5 == 1;
        pen_format format = round % 5 == 2 ? PEN_FP32 : PEN_BF16;
        values in[3] = {
            values_random((pen_tensor_spec){PEN_SHAPE(batches, m, k), format}, &seed, 1),
            values_random((pen_tensor_spec){PEN_SHAPE(batches, transposed ? n : k, transposed ? k : n), PEN_BF16},
                          &seed, 1),
            values_random((pen_tensor_spec){PEN_SHAPE(batches, m, n), format}, &seed, 1)};
        values known = values_for_output((pen_tensor_spec){PEN_SHAPE(batches, m, n), PEN_FP32});
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(batches, m, n), PEN_FP32});
        pen_matmul_options options = {in[2].tensor, PEN_LOFI, round % 7 == 3, (uint32_t[]){0, 1, 6}[round % 3],
                                      .transpose_right = transposed};
        in[2].at[0] = -INFINITY;
        values_upload(&in[2]);
        RUN(pen_matmul(program, known.tensor, in[0].tensor, in[1].tensor, &options, &err));
        values_collect(&known);
        assert_true(known.at[0] == -INFINITY);

        for (size_t i = 0; i < 3; i++)
            hide_from_host(&in[i]);
        pen_program *program;
        EXPECT_OK(pen_program_create(test_device, &program, &err));
        EXPECT_OK(pen_matmul(program, out.tensor, in[0].tensor, in[1].tensor, &options, &err));
        for (size_t i = 0; i < 3; i++) {
            float *value = &in[i].at[round < 4 ? in[i].count - 1 : test_random(&seed) % in[i].count], good = *value;
            *value = i == 2 ? -NAN : bad[test_random(&seed) % PEN_COUNT(bad)];
            values_upload(&in[i]);
            EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_DEVICE, OUT_OF_RANGE);
            *value = good;
            values_upload(&in[i]);
        }
        EXPECT_OK(pen_program_run(program, NULL, 0, &err));
        pen_program_free(program);
        values_collect(&out);
        assert_memory_equal(out.at, known.at, out.count * sizeof *out.at);
        VALUES_FREE(&in[0], &in[1], &in[2], &known, &out);
    }
}

static void a_block_float_output_refuses_infinity(void **state) {
    (void)state;
    for (int round = 0; round < 4; round++) {
        values in = values_all((pen_tensor_spec){PEN_SHAPE(3, 3), round & 1 ? PEN_FP32 : PEN_BF16}, 1);
        values addend = matrix_of(1, 3, PEN_BF16, (float[]){1, -INFINITY, 2});
        values out = values_all((pen_tensor_spec){PEN_SHAPE(3, 3), round & 2 ? PEN_BFP4 : PEN_BFP8}, 0);
        pen_program *program;
        EXPECT_OK(pen_program_create(test_device, &program, &err));
        EXPECT_OK(pen_matmul(program, out.tensor, in.tensor, in.tensor, &(pen_matmul_options){addend.tensor}, &err));
        EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_DEVICE, "block float");
        pen_program_free(program);
        VALUES_FREE(&in, &addend, &out);
    }
}

static void a_block_float_output_rounds_as_the_host_does(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 4; round++) {
        uint64_t seed = round;
        pen_tensor_spec spec = {PEN_SHAPE(40, 50), round & 2 ? PEN_BFP4 : PEN_BFP8};
        values in = values_random((pen_tensor_spec){PEN_SHAPE(40, 50), PEN_BF16}, &seed, 1);
        values one = values_all((pen_tensor_spec){PEN_SHAPE(50, 50), round & 1 ? PEN_FP32 : PEN_BF16}, 0);
        values out = values_all(spec, 0), wanted = values_all(spec, 0);
        for (size_t i = 0; i < one.count; i += one.cols + 1)
            one.at[i] = 1;
        values_upload(&one);
        memcpy(wanted.at, in.at, in.count * sizeof *in.at);
        values_upload(&wanted);
        RUN(pen_matmul(program, out.tensor, in.tensor, one.tensor, NULL, &err));
        values_collect(&out);
        assert_memory_equal(out.at, wanted.at, out.count * sizeof *out.at);
        VALUES_FREE(&in, &one, &out, &wanted);
    }
}

// The tile is all the room that an epilogue has, and a bf16 result overwrites the sums.
static void every_function_of_one_operand_can_be_the_activation(void **state) {
    (void)state;
    for (pen_function function = 0; function < PEN_FUNCTION_COUNT; function++) {
        if (pen_function_arity(function) != 1 || function == PEN_BITWISE_NOT)
            continue;
        uint64_t seed = function;
        size_t m = (size_t[]){1, 20, 33}[function % 3];
        pen_tensor_spec spec = {PEN_SHAPE(m, 40), function % 5 ? PEN_BF16 : PEN_FP32};
        values in = values_random((pen_tensor_spec){PEN_SHAPE(m, 1), PEN_BFP4}, &seed, 1);
        values scales = values_random((pen_tensor_spec){PEN_SHAPE(1, 40), PEN_BFP4}, &seed, 1);
        values plain = values_for_output(spec), apart = values_for_output(spec), fused = values_for_output(spec);
        pen_matmul_options options = {.activation = function, .bf16_sums = function % 5 == 1, .cores = 1};
        RUN(pen_matmul(program, plain.tensor, in.tensor, scales.tensor, NULL, &err));
        RUN(pen_apply(program, apart.tensor, plain.tensor, function, &err));
        RUN(pen_matmul(program, fused.tensor, in.tensor, scales.tensor, &options, &err));
        values_download(&apart);
        values_collect(&fused);
        for (size_t i = 0; i < fused.count; i++)
            expect_same(fused.at[i], apart.at[i]);
        VALUES_FREE(&in, &scales, &plain, &apart, &fused);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_identity_changes_no_fp32_value),
        cmocka_unit_test(an_fp32_operand_keeps_its_precision),
        cmocka_unit_test(a_long_fp32_sum_keeps_it_too),
        cmocka_unit_test(what_the_host_wrote_propagates),
        cmocka_unit_test(a_program_follows_what_the_host_writes_between_runs),
        cmocka_unit_test(what_an_op_wrote_is_checked),
        cmocka_unit_test(a_block_float_output_refuses_infinity),
        cmocka_unit_test(a_block_float_output_rounds_as_the_host_does),
        cmocka_unit_test(every_function_of_one_operand_can_be_the_activation),
    };
    return WITNESS_RUN("tests/ops/digests/matmul_values.txt", tests);
}
