// The element-wise ops, RMS norm, RoPE, row look-ups and argmax.
#include <math.h>
#include <stdlib.h>

#include "tests/support/values.h"

// The value of `in` that stands at index `i` of `out`.
static double broadcast(const values *in, const values *out, size_t i) {
    size_t batch = i / out->cols / out->rows % in->batches, row = i / out->cols % out->rows % in->rows;
    return in->at[(batch * in->rows + row) * in->cols + i % out->cols % in->cols];
}

static void add_and_silu_multiply(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 32; round++) {
        uint64_t seed = round;
        size_t rows = random_extent(&seed, 70), cols = random_extent(&seed, 300), batches = round % 3 + 1;
        pen_format format = round % 5 == 4 ? PEN_FP32 : PEN_BF16;
        values a = values_random((pen_tensor_spec){PEN_SHAPE(batches, rows, cols), format, 0}, &seed, 8);
        values b = values_random((pen_tensor_spec){PEN_SHAPE(round & 2 ? 1 : rows, round & 4 ? 1 : cols),
                                                   round & 8 ? PEN_BFP8 : PEN_BF16, 0},
                                 &seed, 1);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(batches, rows, cols), format, 0});
        double *expected = calloc(out.count, sizeof *expected);
        for (size_t i = 0; i < out.count; i++) {
            double x = a.at[i], y = broadcast(&b, &out, i);
            expected[i] = round & 1 ? x / (1 + exp(-x)) * y : x + y;
        }
        RUN((round & 1 ? pen_silu_multiply : pen_add)(program, out.tensor, a.tensor, b.tensor, &err));
        values_collect(&out);
        values_expect(&out, expected, rounding_of(format), 0);
        values_free(&a), values_free(&b), values_free(&out), free(expected);
    }
}

static void silu_of_extremes(void **state) {
    (void)state;
    static const float gates[] = {-3e38f, -200, -80, -1e-30f, 0, 1e-30f, 80, 200, 3e38f};
    values gate = values_all((pen_tensor_spec){PEN_SHAPE(9), PEN_FP32, 0}, 0);
    values up = values_all((pen_tensor_spec){PEN_SHAPE(9), PEN_FP32, 0}, 1);
    double expected[9];
    for (size_t i = 0; i < 9; i++) {
        gate.at[i] = gates[i];
        expected[i] = gates[i] / (1 + exp(-(double)gates[i]));
    }
    values_upload(&gate);
    RUN(pen_silu_multiply(program, gate.tensor, gate.tensor, up.tensor, &err));
    values_collect(&gate);
    values_expect(&gate, expected, 1e-5, 1e-38);
    values_free(&gate), values_free(&up);
}

static void copy_keeps_fp32_bits(void **state) {
    (void)state;
    uint64_t seed = 3;
    values in = values_random((pen_tensor_spec){PEN_SHAPE(64, 1056), PEN_FP32, 0}, &seed, 1.9908e-5f);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(64, 1056), PEN_FP32, PEN_STORE_TILE_COLUMNS});
    RUN(pen_copy(program, out.tensor, in.tensor, &err));
    values_collect(&out);
    assert_memory_equal(out.at, in.at, in.count * sizeof *in.at);
    values_free(&in), values_free(&out);
}

static void copy_to_bfp8_saturates(void **state) {
    (void)state;
    values in = values_all((pen_tensor_spec){PEN_SHAPE(2, 20), PEN_BF16, 0}, -1.9921875f);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(2, 20), PEN_BFP8, 0});
    RUN(pen_copy(program, out.tensor, in.tensor, &err));
    values_collect(&out);
    for (size_t i = 0; i < out.count; i++)
        assert_true(out.at[i] == -127.0f / 64);
    values_free(&in), values_free(&out);
}

static void rms_norm(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 12; round++) {
        uint64_t seed = round;
        size_t rows = random_extent(&seed, 70), cols = random_extent(&seed, round < 2 ? 5000 : 600);
        pen_tensor_spec spec = {PEN_SHAPE(round % 2 + 1, rows, cols), round % 3 ? PEN_BF16 : PEN_FP32, 0};
        values in = values_random(spec, &seed, round % 4 ? 100 : 0.01f), out = values_for_output(spec);
        values weight = values_random((pen_tensor_spec){PEN_SHAPE(cols), PEN_BF16, 0}, &seed, 1);
        double *expected = calloc(out.count, sizeof *expected);
        for (size_t first = 0; first < out.count; first += cols) {
            double squares = 0;
            for (size_t i = first; i < first + cols; i++)
                squares += (double)in.at[i] * in.at[i];
            for (size_t i = first; i < first + cols; i++)
                expected[i] = in.at[i] / sqrt(squares / (double)cols + 1e-5) * weight.at[i - first];
        }
        RUN(pen_rms_norm(program, out.tensor, in.tensor, weight.tensor, 1e-5f, &err));
        values_collect(&out);
        values_expect(&out, expected, rounding_of(spec.format), 0);
        values_free(&in), values_free(&weight), values_free(&out), free(expected);
    }
}

static void rope(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 6; round++) {
        uint64_t seed = round;
        size_t rows = round % 2 ? 1 : random_extent(&seed, 70), width = (round % 3 + 1) * 32;
        values in = values_random((pen_tensor_spec){PEN_SHAPE(rows, 5 * width), PEN_BF16, 0}, &seed, 1);
        values angles =
            values_random((pen_tensor_spec){PEN_SHAPE(rows, width), round < 3 ? PEN_BF16 : PEN_FP32, 0}, &seed, 1);
        double *expected = calloc(in.count, sizeof *expected);
        for (size_t i = 0; i < in.count; i += 2) {
            double cosine = broadcast(&angles, &in, i), sine = broadcast(&angles, &in, i + 1);
            expected[i] = in.at[i] * cosine - in.at[i + 1] * sine;
            expected[i + 1] = in.at[i + 1] * cosine + in.at[i] * sine;
        }
        RUN(pen_rope(program, in.tensor, in.tensor, angles.tensor, &err));
        values_collect(&in);
        values_expect(&in, expected, rounding_of(PEN_BF16), 1e-6);
        values_free(&in), values_free(&angles), free(expected);
    }
}

static void embedding_and_take_rows(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 12; round++) {
        uint64_t seed = round;
        size_t rows = round % 3 ? random_extent(&seed, 70) : 1, cols = random_extent(&seed, 300);
        pen_format format = round % 5 ? PEN_BF16 : PEN_FP32;
        values table =
            values_random((pen_tensor_spec){PEN_SHAPE(100, cols), format, round & 1 ? PEN_STORE_ROWS : 0}, &seed, 1);
        values indices = values_all((pen_tensor_spec){PEN_SHAPE(rows), PEN_UINT32, 0}, 0);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(rows, cols), format, 0});
        for (size_t i = 0; i < rows; i++)
            indices.at[i] = (float)(round & 2 ? test_random(&seed) % 100 : 100 - rows + i);
        values_upload(&indices);
        RUN(round & 2 ? pen_embedding(program, out.tensor, table.tensor, indices.tensor, &err)
                      : pen_take_rows(program, out.tensor, table.tensor, (pen_number){100 - rows, 0}, &err));
        values_collect(&out);
        for (size_t i = 0; i < rows; i++)
            assert_memory_equal(out.at + i * cols, table.at + (size_t)indices.at[i] * cols, cols * sizeof(float));
        values_free(&table), values_free(&indices), values_free(&out);
    }
}

static void argmax_takes_the_lowest_of_equals(void **state) {
    (void)state;
    static const size_t lengths[] = {1, 33, 5000, 49152, 400001};
    uint64_t seed = 4;
    for (size_t n = 0; n < 5; n++) {
        // All below the padding's zeros.
        values in = values_all((pen_tensor_spec){PEN_SHAPE(lengths[n]), PEN_FP32, 0}, -5);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(1), PEN_UINT32, 0});
        size_t lowest = SIZE_MAX;
        for (int tie = 0; tie < 6; tie++) {
            size_t index = test_random(&seed) % in.count;
            in.at[index] = -2;
            lowest = index < lowest ? index : lowest;
        }
        values_upload(&in);
        RUN(pen_argmax(program, out.tensor, in.tensor, &err));
        values_collect(&out);
        assert_int_equal((size_t)out.at[0], lowest);
        values_free(&in), values_free(&out);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(add_and_silu_multiply),
        cmocka_unit_test(silu_of_extremes),
        cmocka_unit_test(copy_keeps_fp32_bits),
        cmocka_unit_test(copy_to_bfp8_saturates),
        cmocka_unit_test(rms_norm),
        cmocka_unit_test(rope),
        cmocka_unit_test(embedding_and_take_rows),
        cmocka_unit_test(argmax_takes_the_lowest_of_equals),
    };
    return WITNESS_RUN("tests/ops/digests/rowwise.txt", tests);
}
