// Norms, softmax and reductions.
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "runtime/device.h"
#include "tests/support/values.h"

// Short rows, single long ones, and a few long ones, so that they are folded or not and cut into parts or not.
static values random_rows(uint64_t round, uint64_t *seed, float deviation) {
    size_t rows = round % 3 ? random_extent(seed, round % 3 == 1 ? 70 : 5) : 1;
    size_t cols = random_extent(seed, round % 3 == 1 ? 200 : rows == 1 && round % 2 ? 40000 : 2500);
    return RANDOM_INPUT(seed, deviation, round % 4 / 3 + 1, rows, cols);
}

static values output_like(uint64_t *seed, const values *in) {
    return values_for_output(random_form(seed, *pen_tensor_describe(in->tensor), false));
}

// Heads are `width` values, `stride` apart. `weight` and `bias` may be NULL.
static double *normalize(const values *in, size_t width, size_t stride, bool centres, const values *weight,
                         const values *bias) {
    double *expected = calloc(in->count, sizeof *expected);
    for (size_t first = 0; first < in->count; first += stride) {
        double mean = 0, variance = 0;
        for (size_t i = 0; i < width && centres; i++)
            mean += in->at[first + i] / (double)width;
        for (size_t i = 0; i < width; i++)
            variance += pow(in->at[first + i] - mean, 2) / (double)width;
        for (size_t i = 0; i < width; i++)
            expected[first + i] = (in->at[first + i] - mean) / sqrt(variance + 1e-5) * (weight ? weight->at[i] : 1) +
                                  (bias ? bias->at[i] : 0);
    }
    return expected;
}

static void rms_norm(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 24; round++) {
        uint64_t seed = round;
        values in = random_rows(round, &seed, round % 4 ? 100 : 0.01f), out = output_like(&seed, &in);
        values weight = RANDOM_INPUT(&seed, 1, in.cols);
        RUN(pen_rms_norm(program, out.tensor, in.tensor, round % 5 ? weight.tensor : NULL, 1e-5f, &err));
        values_check(&out, normalize(&in, in.cols, in.cols, false, round % 5 ? &weight : NULL, NULL), 0);
        VALUES_FREE(&in, &weight, &out);
    }
}

static void check_layer_norm(values *in, uint64_t *seed, bool has_weight, bool has_bias, double absolute) {
    values weight = RANDOM_INPUT(seed, 1, in->cols), bias = RANDOM_INPUT(seed, 1, in->cols),
           out = output_like(seed, in);
    RUN(pen_layer_norm(program, out.tensor, in->tensor, has_weight ? weight.tensor : NULL,
                       has_bias ? bias.tensor : NULL, 1e-5f, &err));
    values_check(&out, normalize(in, in->cols, in->cols, true, has_weight ? &weight : NULL, has_bias ? &bias : NULL),
                 absolute);
    VALUES_FREE(in, &weight, &bias, &out);
}

static void layer_norm(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 24; round++) {
        uint64_t seed = round + 100;
        values in = random_rows(round, &seed, 3);
        check_layer_norm(&in, &seed, round % 5, round % 7, 4e-6);
    }
}

static void layer_norm_far_from_zero(void **state) {
    (void)state;
    uint64_t seed = 1;
    values in = values_random((pen_tensor_spec){PEN_SHAPE(9, 4096), PEN_FP32, 0}, &seed, 1);
    for (size_t i = 0; i < in.count; i++)
        in.at[i] += 1000;
    values_upload(&in);
    check_layer_norm(&in, &seed, true, true, 1e-3);
}

static void rms_norm_of_heads(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 8; round++) {
        uint64_t seed = round;
        size_t rows = round % 2 ? 1 : random_extent(&seed, 40), width = random_extent(&seed, 160),
               stride = pen_round_up(width, PEN_TILE);
        values x = values_random((pen_tensor_spec){PEN_SHAPE(rows, 3 * stride), PEN_BF16, 0}, &seed, 2);
        values weight = RANDOM_INPUT(&seed, 1, width);
        RUN(pen_rms_norm_heads(program, x.tensor, x.tensor, weight.tensor, 1e-5f, &err));
        values_check(&x, normalize(&x, width, stride, false, &weight, NULL), 0);
        VALUES_FREE(&x, &weight);
    }
}

static double largest_of(const float *row, size_t count) {
    double largest = -INFINITY;
    for (size_t i = 0; i < count; i++)
        largest = row[i] > largest || isnan(row[i]) ? row[i] : largest;
    return largest;
}

static double *softmax_of(const values *in) {
    double *expected = calloc(in->count, sizeof *expected);
    for (size_t first = 0; first < in->count; first += in->cols) {
        double largest = largest_of(in->at + first, in->cols), total = 0;
        for (size_t i = first; i < first + in->cols; i++)
            total += expected[i] = exp(in->at[i] - largest);
        for (size_t i = first; i < first + in->cols; i++)
            expected[i] /= total;
    }
    return expected;
}

static void softmax(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 18; round++) {
        uint64_t seed = round + 200;
        values in = random_rows(round, &seed, round % 4 ? 2 : 1000), out = output_like(&seed, &in);
        RUN(pen_softmax(program, out.tensor, in.tensor, &err));
        values_check(&out, softmax_of(&in), 1e-20);
        VALUES_FREE(&in, &out);
    }
}

static void softmax_of_long_rows(void **state) {
    (void)state;
    static const size_t shapes[][3] = {{1, 2, 8192}, {1, 1, 131072}};
    uint64_t seed = 2;
    for (size_t i = 0; i < PEN_COUNT(shapes); i++) {
        values x = values_random((pen_tensor_spec){PEN_SHAPE(shapes[i][0], shapes[i][1], shapes[i][2]), PEN_BF16, 0},
                                 &seed, 2);
        RUN(pen_softmax(program, x.tensor, x.tensor, &err));
        values_check(&x, softmax_of(&x), 0);
        values_free(&x);
    }
}

// Even a 32nd of such a row is too long, so it is read again for each pass.
static void rows_longer_than_l1(void **state) {
    (void)state;
    uint64_t seed = 4;
    values x = values_random((pen_tensor_spec){PEN_SHAPE(1, 350001), PEN_FP32, PEN_STORE_TILE_ROWS}, &seed, 2);
    values weight = values_random((pen_tensor_spec){PEN_SHAPE(x.cols), PEN_BF16}, &seed, 1);
    RUN(pen_layer_norm(program, x.tensor, x.tensor, weight.tensor, weight.tensor, 1e-5f, &err));
    values_check(&x, normalize(&x, x.cols, x.cols, true, &weight, &weight), 4e-6);
    values_download(&x);
    RUN(pen_softmax(program, x.tensor, x.tensor, &err));
    values_check(&x, softmax_of(&x), 0);
    VALUES_FREE(&x, &weight);
}

// Each team of cores takes several lines, whose tiles have no padding but for the last.
static void more_rows_than_cores_take_at_once(void **state) {
    (void)state;
    uint64_t seed = 5;
    values in = values_random((pen_tensor_spec){PEN_SHAPE(61 * PEN_TILE - 3, 1270), PEN_BF16}, &seed, 3);
    values weight = values_random((pen_tensor_spec){PEN_SHAPE(in.cols), PEN_BF16}, &seed, 1);
    values out = values_for_output(*pen_tensor_describe(in.tensor));
    RUN(pen_layer_norm(program, out.tensor, in.tensor, weight.tensor, weight.tensor, 1e-5f, &err));
    values_check(&out, normalize(&in, in.cols, in.cols, true, &weight, &weight), 4e-6);
    RUN(pen_softmax(program, out.tensor, in.tensor, &err));
    values_check(&out, softmax_of(&in), 0);
    VALUES_FREE(&in, &weight, &out);
}

// From the third line on, a team measures one before it has finished the last. Values in fp32 take other loops.
static void many_strips_in_mixed_formats(void **state) {
    (void)state;
    uint64_t seed = 7;
    for (uint32_t round = 0; round < 2; round++) {
        pen_tensor_spec spec = {PEN_SHAPE(63 * PEN_TILE - 16, 1111), round ? PEN_FP32 : PEN_BF16};
        values in = values_random(spec, &seed, 3);
        values bias = values_random((pen_tensor_spec){PEN_SHAPE(in.cols), spec.format}, &seed, 1);
        spec.format = round ? PEN_BF16 : PEN_FP32;
        values out = values_for_output(spec);
        RUN(pen_layer_norm(program, out.tensor, in.tensor, NULL, bias.tensor, 1e-5f, &err));
        values_check(&out, normalize(&in, in.cols, in.cols, true, NULL, &bias), 4e-6);
        RUN(pen_softmax(program, out.tensor, in.tensor, &err));
        values_check(&out, softmax_of(&in), 0);
        VALUES_FREE(&in, &bias, &out);
    }
}

// Softmax borrows a constant register of the SFPU's, which pen_apply's exp needs.
static void softmax_leaves_the_constants(void **state) {
    (void)state;
    values x = values_all((pen_tensor_spec){PEN_SHAPE(1, 2), PEN_FP32}, 0);
    RUN(pen_softmax(program, x.tensor, x.tensor, &err));
    RUN(pen_apply(program, x.tensor, x.tensor, PEN_EXP, &err));
    double *expected = calloc(x.count, sizeof *expected);
    expected[0] = expected[1] = exp(0.5);
    values_check(&x, expected, 0);
    values_free(&x);
}

// Row 0 is all -infinity, and each of the next three has one special value.
static values special_rows(pen_format format, size_t cols) {
    uint64_t seed = cols;
    values x = values_random((pen_tensor_spec){PEN_SHAPE(5, cols), format, 0}, &seed, 1);
    for (size_t i = 0; i < cols; i++)
        x.at[i] = -INFINITY;
    x.at[2 * cols - 1] = -NAN, x.at[2 * cols] = INFINITY, x.at[3 * cols + 1] = -INFINITY;
    values_upload(&x);
    return x;
}

static void softmax_of_special_values(void **state) {
    (void)state;
    for (uint32_t round = 0; round < 4; round++) {
        values in = special_rows(round % 2 ? PEN_BF16 : PEN_FP32, round / 2 ? 600 : 40);
        values out = values_for_output(*pen_tensor_describe(in.tensor));
        RUN(pen_softmax(program, out.tensor, in.tensor, &err));
        values_check(&out, softmax_of(&in), 0);
        assert_true(isnan(out.at[0]));
        VALUES_FREE(&in, &out);
    }
}

// The cores that share the row find maxima that lie far apart, and some find none.
static void softmax_of_unlike_parts(void **state) {
    (void)state;
    uint64_t seed = 6;
    values x = values_random((pen_tensor_spec){PEN_SHAPE(6, 2048), PEN_FP32}, &seed, 1);
    static const float offsets[] = {-INFINITY, 0, -3e38f, 10, -200, -INFINITY, 9, -20};
    for (size_t i = 0; i < x.count; i++)
        x.at[i] += offsets[(i / x.cols + i / 256) % PEN_COUNT(offsets)];
    values_upload(&x);
    RUN(pen_softmax(program, x.tensor, x.tensor, &err));
    values_check(&x, softmax_of(&x), 1e-12);
    values_free(&x);
}

static void a_masked_row_gives_zeros(void **state) {
    (void)state;
    uint64_t seed = 3;
    values mask = special_rows(PEN_BF16, 45),
           x = values_random((pen_tensor_spec){PEN_SHAPE(2, 5, 45), PEN_FP32, 0}, &seed, 4);
    RUN(pen_masked_softmax(program, x.tensor, x.tensor, mask.tensor, 0.25f, &err));
    for (size_t i = 0; i < x.count; i++)
        x.at[i] = x.at[i] / 4 + mask.at[i % mask.count];
    double *expected = softmax_of(&x);
    for (size_t first = 0; first < x.count; first += mask.count)
        memset(expected + first, 0, x.cols * sizeof *expected);
    values_check(&x, expected, 0);
    VALUES_FREE(&mask, &x);
}

static void check_reduction(const values *in, pen_reduction reduction, uint64_t *seed) {
    values out = RANDOM_OUTPUT(seed, in->batches, in->rows, 1);
    double *expected = calloc(out.count, sizeof *expected), divisor = reduction == PEN_MEAN ? (double)in->cols : 1;
    for (size_t i = 0; i < in->count; i++)
        expected[i / in->cols] += in->at[i] / divisor;
    for (size_t row = 0; row < out.count && reduction == PEN_MAXIMUM; row++)
        expected[row] = largest_of(in->at + row * in->cols, in->cols);
    RUN(pen_reduce(program, out.tensor, in->tensor, reduction, &err));
    values_check(&out, expected, reduction == PEN_MAXIMUM ? 0 : 1e-7 * (double)in->cols / divisor);
    values_free(&out);
}

static void reductions(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 14; round++) {
        uint64_t seed = round + 300;
        values in = round < 2 ? special_rows(round, 50) : random_rows(round, &seed, 1);
        // Below the zeros of the padding.
        for (size_t i = 0; i < in.count && round % 4 == 3; i++)
            in.at[i] -= 4;
        values_upload(&in);
        for (pen_reduction reduction = PEN_SUM; reduction <= PEN_MAXIMUM; reduction++)
            check_reduction(&in, reduction, &seed);
        values_free(&in);
    }
}

// With L1 full of tensors, a part no longer stays there between passes, and softmax computes its terms twice.
static void the_room_in_l1_changes_no_bit(void **state) {
    (void)state;
    enum { COLS = 32 * 160 * PEN_TILE, OPS = 3 };
    uint64_t seed = 1;
    values in = values_random((pen_tensor_spec){PEN_SHAPE(2, COLS), PEN_FP32}, &seed, 3);
    values weight = values_random((pen_tensor_spec){PEN_SHAPE(COLS), PEN_BF16}, &seed, 1), outs[2][OPS];
    pen_tensor *filler = NULL;
    for (size_t is_full = 0; is_full < 2; is_full++) {
        size_t slots = (size_t)PEN_POOL_SLOTS * test_device->info.columns * test_device->info.rows;
        pen_tensor_spec spec = {PEN_SHAPE(slots * PEN_TILE, PEN_TILE), PEN_BF16, .memory = PEN_IN_L1};
        if (is_full)
            EXPECT_OK(pen_tensor_create(test_device, &spec, &filler, &err));
        values *out = outs[is_full];
        for (size_t op = 0; op < OPS; op++)
            out[op] = values_all(*pen_tensor_describe(in.tensor), 0);
        RUN(pen_softmax(program, out[0].tensor, in.tensor, &err));
        RUN(pen_rms_norm(program, out[1].tensor, in.tensor, weight.tensor, 1e-5f, &err));
        RUN(pen_layer_norm(program, out[2].tensor, in.tensor, weight.tensor, weight.tensor, 1e-5f, &err));
    }
    pen_tensor_free(filler);
    for (size_t op = 0; op < OPS; op++) {
        values_download(&outs[0][op]);
        values_download(&outs[1][op]);
        witness_bytes(outs[1][op].at, in.count * sizeof(float));
        assert_true(memcmp(outs[0][op].at, outs[1][op].at, in.count * sizeof(float)) == 0);
        VALUES_FREE(&outs[0][op], &outs[1][op]);
    }
    VALUES_FREE(&in, &weight);
}

static void mismatches_are_refused(void **state) {
    (void)state;
    values x = values_all((pen_tensor_spec){PEN_SHAPE(3, 40), PEN_BF16, 0}, 1);
    values vector = values_all((pen_tensor_spec){PEN_SHAPE(20), PEN_BF16, 0}, 1);
    pen_tensor *t = x.tensor, *v = vector.tensor;
    REFUSED(PEN_ERR_ARGUMENT, "20 bias does not fit", pen_layer_norm(program, t, t, NULL, v, 0, &err));
    REFUSED(PEN_ERR_ARGUMENT, "epsilon is -1", pen_rms_norm(program, t, t, NULL, -1, &err));
    REFUSED(PEN_ERR_ARGUMENT, "not heads of 20", pen_rms_norm_heads(program, t, t, v, 0, &err));
    REFUSED(PEN_ERR_ARGUMENT, "the output is 20", pen_softmax(program, v, t, &err));
    REFUSED(PEN_ERR_ARGUMENT, "20 mask", pen_masked_softmax(program, t, t, v, 1, &err));
    REFUSED(PEN_ERR_ARGUMENT, "the result is 3x1", pen_reduce(program, v, t, PEN_SUM, &err));
    VALUES_FREE(&x, &vector);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rms_norm),
        cmocka_unit_test(layer_norm),
        cmocka_unit_test(layer_norm_far_from_zero),
        cmocka_unit_test(rms_norm_of_heads),
        cmocka_unit_test(softmax),
        cmocka_unit_test(softmax_of_long_rows),
        cmocka_unit_test(rows_longer_than_l1),
        cmocka_unit_test(more_rows_than_cores_take_at_once),
        cmocka_unit_test(many_strips_in_mixed_formats),
        cmocka_unit_test(softmax_leaves_the_constants),
        cmocka_unit_test(softmax_of_special_values),
        cmocka_unit_test(softmax_of_unlike_parts),
        cmocka_unit_test(a_masked_row_gives_zeros),
        cmocka_unit_test(reductions),
        cmocka_unit_test(mismatches_are_refused),
        cmocka_unit_test(the_room_in_l1_changes_no_bit),
    };
    return WITNESS_RUN("tests/ops/digests/row.txt", tests);
}
