#include <math.h>
#include <stdlib.h>

#include "tests/support/values.h"

// The reference, and the largest sum of products' sizes, which bounds what the matrix unit's rounding can lose.
static double *multiply(const values *left, const values *right, const values *addend, double *largest_mass) {
    size_t rows = left->batches * left->rows, depth = left->cols, cols = right->cols;
    double *product = calloc(rows * cols, sizeof *product);
    *largest_mass = 0;
    for (size_t i = 0; i < rows * cols; i++) {
        const float *row = left->at + i / cols * depth;
        const float *col = right->at + i / cols / left->rows % right->batches * depth * cols + i % cols;
        double mass = 0;
        product[i] = addend ? addend->at[i % addend->count] : 0;
        for (size_t k = 0; k < depth; k++) {
            product[i] += (double)row[k] * col[k * cols];
            mass += fabs((double)row[k] * col[k * cols]);
        }
        *largest_mass = fmax(*largest_mass, mass);
    }
    return product;
}

// `loss` is the share of the products' mass that may be lost.
static void check(values *out, const values *left, const values *right, const values *addend,
                  pen_matmul_options options, double loss) {
    double mass, *expected = multiply(left, right, addend, &mass);
    options.addend = addend ? addend->tensor : NULL;
    RUN(pen_matmul(program, out->tensor, left->tensor, right->tensor, &options, &err));
    values_collect(out);
    values_expect(out, expected, rounding_of(pen_tensor_describe(out->tensor)->format), loss * mass + 1e-6);
    free(expected);
}

static void random_shapes_and_formats(void **state) {
    (void)state;
    static const pen_format formats[] = {PEN_BF16, PEN_BFP8, PEN_BF16, PEN_BFP4, PEN_FP32};
    for (uint64_t round = 0; round < 40; round++) {
        uint64_t seed = round;
        size_t m = random_extent(&seed, 100), k = random_extent(&seed, 200), n = random_extent(&seed, 200);
        size_t batches = round % 4 == 3 ? 3 : 1;
        values left = values_random((pen_tensor_spec){PEN_SHAPE(batches, m, k), formats[round % 2], 0}, &seed, 1);
        values right =
            values_random((pen_tensor_spec){PEN_SHAPE(round % 8 == 3 ? batches : 1, k, n), formats[round % 5],
                                            round % 3 ? PEN_STORE_TILE_COLUMNS : PEN_STORE_AUTO},
                          &seed, 1);
        pen_tensor_spec spec = {PEN_SHAPE(batches, m, n), round % 7 < 4 ? PEN_BF16 : PEN_FP32, 0};
        values out = values_for_output(spec);
        values addend = values_random(round % 3 == 1 ? (pen_tensor_spec){PEN_SHAPE(n), PEN_BF16, 0} : spec, &seed, 4);
        check(&out, &left, &right, round % 3 ? &addend : NULL, (pen_matmul_options){.cores = round % 6 * 3}, 0x1p-9);
        VALUES_FREE(&left, &right, &out, &addend);
    }
}

static void each_fidelity_keeps_its_bits(void **state) {
    (void)state;
    // 1 + 2^-7 times 1 + 2^-6: the first pass sees neither small part, the second the right's, the third the left's.
    values left = values_all((pen_tensor_spec){PEN_SHAPE(2, 1), PEN_BF16, 0}, 1 + 0x1p-7f);
    values right = values_all((pen_tensor_spec){PEN_SHAPE(1, 2), PEN_BF16, 0}, 1 + 0x1p-6f);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(2, 2), PEN_FP32, 0});
    const float expected[] = {1, 1 + 0x1p-6f, 1 + 0x1p-6f + 0x1p-7f, 1 + 0x1p-6f + 0x1p-7f + 0x1p-13f};
    for (pen_fidelity fidelity = PEN_LOFI; fidelity <= PEN_HIFI4; fidelity++) {
        pen_matmul_options options = {.fidelity = fidelity};
        RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &options, &err));
        values_collect(&out);
        assert_true(out.at[3] == expected[fidelity - PEN_LOFI]);
    }
    VALUES_FREE(&left, &right, &out);
}

// The shapes are a decode step, a short prompt, and one whose sums leave Dest on few cores but not on many.
static void same_bytes_on_any_number_of_cores(void **state) {
    (void)state;
    static const size_t shapes[][3] = {{1, 576, 4700}, {20, 576, 960}, {192, 1100, 200}};
    static const uint32_t cores[] = {1, 12, 16, UINT32_MAX, 0};
    uint64_t seed = 1;
    for (size_t s = 0; s < 3; s++) {
        size_t m = shapes[s][0], k = shapes[s][1], n = shapes[s][2];
        values left = values_random((pen_tensor_spec){PEN_SHAPE(m, k), PEN_BF16, 0}, &seed, 1);
        values right = values_random((pen_tensor_spec){PEN_SHAPE(k, n), PEN_BFP8, PEN_STORE_TILE_COLUMNS}, &seed, 1);
        values outs[5];
        for (size_t c = 0; c < 5; c++) {
            outs[c] = values_for_output((pen_tensor_spec){PEN_SHAPE(m, n), PEN_FP32, 0});
            check(&outs[c], &left, &right, NULL, (pen_matmul_options){.fidelity = PEN_HIFI2, .cores = cores[c]},
                  0x1p-8);
            assert_memory_equal(outs[c].at, outs[0].at, outs[0].count * sizeof(float));
        }
        for (size_t c = 0; c < 5; c++)
            values_free(&outs[c]);
        VALUES_FREE(&left, &right);
    }
}

static void check_constant(size_t m, size_t k, size_t n, pen_format format, float value, pen_matmul_options options) {
    values left = values_all((pen_tensor_spec){PEN_SHAPE(m, k), format, 0}, 1);
    values right = values_all((pen_tensor_spec){PEN_SHAPE(k, n), format, 0}, value);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(m, n), PEN_FP32, 0});
    RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &options, &err));
    values_collect(&out);
    for (size_t i = 0; i < out.count; i++)
        assert_true(out.at[i] == (float)k * value);
    VALUES_FREE(&left, &right, &out);
}

static void exact_sums(void **state) {
    (void)state;
    check_constant(1, 1, 16, PEN_BF16, 2, (pen_matmul_options){0});
    check_constant(1, 4096, 32, PEN_BFP4, 1, (pen_matmul_options){.fidelity = PEN_LOFI});
    check_constant(192, 1536, 32, PEN_BF16, 1, (pen_matmul_options){.fidelity = PEN_LOFI});
    // These sums leave Dest, and need 19 bits.
    check_constant(64, 2049, 32, PEN_BF16, 1 + 0x1p-7f, (pen_matmul_options){.fidelity = PEN_HIFI2, .cores = 1});
}

static void batches_and_addends_broadcast(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 16; round++) {
        uint64_t seed = round;
        size_t m = random_extent(&seed, 40), k = random_extent(&seed, 40), n = random_extent(&seed, 70);
        values left = RANDOM_INPUT(&seed, 1, round % 4 == 1 ? 1 : 2, round % 4 == 2 ? 1 : 3, m, k);
        values right = RANDOM_INPUT(&seed, 1, round % 4 == 3 ? 1 : 2, round % 4 == 0 ? 1 : 3, k, n);
        values addend = RANDOM_INPUT(&seed, 1, round & 4 ? 3 : 1, round % 3 ? 1 : m, round % 5 ? n : 1);
        values out = RANDOM_OUTPUT(&seed, 2, 3, m, n);
        double *expected = calloc(out.count, sizeof *expected);
        for (size_t i = 0; i < out.count; i++) {
            size_t corner = i - i % (m * n);
            const float *row = left.at + values_source(&left, &out, corner) + i / n % m * k;
            const float *col = right.at + values_source(&right, &out, corner) + i % n;
            double sum = addend.at[values_source(&addend, &out, i)];
            for (size_t j = 0; j < k; j++)
                sum += (double)row[j] * col[j * n];
            expected[i] = 1 / (1 + exp(-sum));
        }
        pen_matmul_options options = {.addend = addend.tensor, .activation = PEN_SIGMOID};
        RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &options, &err));
        values_check(&out, expected, 0x1p-7);
        VALUES_FREE(&left, &right, &addend, &out);
    }
}

static void padding_is_clean_after_any_op(void **state) {
    (void)state;
    values left = values_all((pen_tensor_spec){PEN_SHAPE(1, 1), PEN_BF16, PEN_STORE_TILE_ROWS}, 0);
    values right = values_all((pen_tensor_spec){PEN_SHAPE(1, 16), PEN_BF16, PEN_STORE_TILE_ROWS}, 0.5f);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(1, 16), PEN_BF16, 0});
    RUN(pen_apply(program, left.tensor, left.tensor, PEN_EXP, &err) ||
        pen_apply(program, right.tensor, right.tensor, PEN_RECIPROCAL, &err) ||
        pen_matmul(program, out.tensor, left.tensor, right.tensor, NULL, &err));
    values_collect(&out);
    for (size_t i = 0; i < out.count; i++)
        assert_true(out.at[i] == 2);
    VALUES_FREE(&left, &right, &out);
}

static void a_copy_after_a_matmul_overwrites(void **state) {
    (void)state;
    values in = values_all((pen_tensor_spec){PEN_SHAPE(32, 32), PEN_BF16, 0}, 3);
    values out = values_all((pen_tensor_spec){PEN_SHAPE(32, 32), PEN_FP32, 0}, 1);
    RUN(pen_matmul(program, out.tensor, in.tensor, in.tensor, &(pen_matmul_options){.addend = out.tensor}, &err) ||
        pen_copy(program, out.tensor, in.tensor, &err));
    values_collect(&out);
    assert_memory_equal(out.at, in.at, in.count * sizeof *in.at);
    VALUES_FREE(&in, &out);
}

static void activation_of_bf16_sums(void **state) {
    (void)state;
    uint64_t seed = 5;
    values left = values_random((pen_tensor_spec){PEN_SHAPE(40, 33), PEN_BF16, 0}, &seed, 0.3f);
    values right = values_random((pen_tensor_spec){PEN_SHAPE(33, 250), PEN_BF16, 0}, &seed, 1);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(40, 250), PEN_BF16, 0});
    double mass, *expected = multiply(&left, &right, NULL, &mass);
    for (size_t i = 0; i < out.count; i++)
        expected[i] *= erfc(-expected[i] * M_SQRT1_2) / 2;
    pen_matmul_options options = {.bf16_sums = true, .cores = 1, .activation = PEN_GELU};
    RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &options, &err));
    values_check(&out, expected, 0x1p-6 * mass);
    VALUES_FREE(&left, &right, &out);
}

static void sums_in_bf16(void **state) {
    (void)state;
    uint64_t seed = 2;
    values left = values_random((pen_tensor_spec){PEN_SHAPE(70, 600), PEN_BFP8, 0}, &seed, 1);
    values right = values_random((pen_tensor_spec){PEN_SHAPE(600, 300), PEN_BFP8, 0}, &seed, 1);
    values bias = values_random((pen_tensor_spec){PEN_SHAPE(300), PEN_BF16, 0}, &seed, 1);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(70, 300), PEN_BF16, 0});
    check(&out, &left, &right, &bias, (pen_matmul_options){.fidelity = PEN_HIFI2, .bf16_sums = true, .cores = 1},
          0x1p-5);
    VALUES_FREE(&left, &right, &bias, &out);
}

static void vectors_mean_what_they_do_in_numpy(void **state) {
    (void)state;
    const pen_tensor_spec cases[][4] = {
        // left, right, addend and result
        {{PEN_SHAPE(4)}, {PEN_SHAPE(2, 2, 4, 3)}, {PEN_SHAPE(2, 1, 1)}, {PEN_SHAPE(2, 2, 3)}},
        {{PEN_SHAPE(2, 2, 3, 4)}, {PEN_SHAPE(4)}, {PEN_SHAPE(2, 1, 1)}, {PEN_SHAPE(2, 2, 3)}},
        {{PEN_SHAPE(3, 4)}, {PEN_SHAPE(4)}, {PEN_SHAPE(3)}, {PEN_SHAPE(3)}},
        {{PEN_SHAPE(4)}, {PEN_SHAPE(4, 3)}, {PEN_SHAPE(3)}, {PEN_SHAPE(3)}},
        {{PEN_SHAPE(4)}, {PEN_SHAPE(4)}, {0}, {0}},
    };
    for (size_t c = 0; c < 2 * sizeof cases / sizeof *cases; c++) {
        uint64_t seed = c;
        pen_tensor_spec left_spec = cases[c / 2][0], right_spec = cases[c / 2][1];
        left_spec.format = right_spec.format = c % 2 ? PEN_BF16 : PEN_FP32;
        values left = values_all(left_spec, 1), right = values_all(right_spec, 2);
        values addend = values_random(cases[c / 2][2], &seed, 1), out = values_for_output(cases[c / 2][3]);
        pen_tensor_free(out.tensor);
        pen_tensor_spec inferred = {.format = PEN_FP32, .infer = PEN_INFER_SHAPE};
        EXPECT_OK(pen_tensor_create(test_device, &inferred, &out.tensor, &err));
        RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &(pen_matmul_options){addend.tensor}, &err));
        const pen_tensor_spec *made = pen_tensor_describe(out.tensor);
        assert_int_equal(made->rank, cases[c / 2][3].rank);
        assert_memory_equal(made->shape, cases[c / 2][3].shape, made->rank * sizeof *made->shape);
        values_download(&out);
        for (size_t i = 0; i < out.count; i++)
            assert_float_equal(out.at[i], 8 + addend.at[values_source(&addend, &out, i)], 1e-5);
        VALUES_FREE(&left, &right, &addend, &out);
    }
}

static void mismatches_are_refused(void **state) {
    (void)state;
    values a = values_all((pen_tensor_spec){PEN_SHAPE(3, 4), PEN_BF16, 0}, 1);
    values b = values_all((pen_tensor_spec){PEN_SHAPE(4, 4), PEN_BF16, 0}, 1);
    pen_program *program;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_ERROR(pen_matmul(program, a.tensor, b.tensor, a.tensor, NULL, &err), PEN_ERR_ARGUMENT, "4x4 and 3x4");
    EXPECT_ERROR(pen_matmul(program, b.tensor, a.tensor, b.tensor, NULL, &err), PEN_ERR_ARGUMENT, "is not 4x4");
    EXPECT_ERROR(pen_matmul(program, a.tensor, a.tensor, b.tensor, NULL, &err), PEN_ERR_ARGUMENT, "overlaps");
    pen_program_free(program);
    VALUES_FREE(&a, &b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_fidelity_keeps_its_bits),
        cmocka_unit_test(random_shapes_and_formats),
        cmocka_unit_test(same_bytes_on_any_number_of_cores),
        cmocka_unit_test(exact_sums),
        cmocka_unit_test(batches_and_addends_broadcast),
        cmocka_unit_test(padding_is_clean_after_any_op),
        cmocka_unit_test(a_copy_after_a_matmul_overwrites),
        cmocka_unit_test(activation_of_bf16_sums),
        cmocka_unit_test(sums_in_bf16),
        cmocka_unit_test(vectors_mean_what_they_do_in_numpy),
        cmocka_unit_test(mismatches_are_refused),
    };
    return WITNESS_RUN("tests/ops/digests/matmul.txt", tests);
}
