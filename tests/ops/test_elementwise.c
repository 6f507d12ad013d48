#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "tests/ops/elements.h"

typedef pen_status binary_op(pen_program *, pen_tensor *, const pen_tensor *, const pen_tensor *, pen_error *);
static binary_op *const binary_ops[] = {pen_add, pen_subtract, pen_multiply, pen_divide, pen_silu_multiply};

static double binary_of(size_t op, double a, double b) {
    const double results[] = {a + b, a - b, a * b, a / b, function_reference(PEN_SILU, PEN_FP32, &a) * b};
    return results[op];
}

// What overflows fp32 is infinite.
static double in_range(double x) {
    return fabs(x) > FLT_MAX ? x * INFINITY : x;
}

static void check_binary(size_t op, values *out, const values *a, const values *b) {
    double *expected = calloc(out->count, sizeof *expected);
    for (size_t i = 0; i < out->count; i++)
        expected[i] = in_range(binary_of(op, a->at[values_source(a, out, i)], b->at[values_source(b, out, i)]));
    RUN(binary_ops[op](program, out->tensor, a->tensor, b->tensor, &err));
    values_check(out, expected, 1e-30);
}

// An operand for `shape`, with each dimension 1 by chance.
static values random_operand(uint64_t *seed, const size_t shape[4]) {
    uint64_t bits = test_random(seed);
    pen_tensor_spec spec = {.rank = bits % 3 ? 4 : bits / 4 % 4};
    for (uint32_t back = 1; back <= spec.rank; back++)
        spec.shape[spec.rank - back] = bits >> 8 * back & 3 ? shape[4 - back] : 1;
    return values_random(random_form(seed, spec, true), seed, 3);
}

static void operands_broadcast(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 100; round++) {
        uint64_t seed = round;
        size_t rows = round % 4 ? random_extent(&seed, 70) : 1;
        size_t shape[] = {round % 2 + 1, round % 3 + 1, rows, random_extent(&seed, rows == 1 ? 3000 : 100)};
        values a = random_operand(&seed, shape), b = random_operand(&seed, shape);
        values out = RANDOM_OUTPUT(&seed, shape[0], shape[1], shape[2], shape[3]);
        check_binary(round % PEN_COUNT(binary_ops), &out, &a, &b);
        VALUES_FREE(&a, &b, &out);
    }
}

// Each core has several spans of whole tiles, and keeps a broadcast operand's page from one to the next.
static void broadcasts_over_many_rows(void **state) {
    (void)state;
    enum { BATCH = 3, ROWS = 700, COLS = 550 };
    static const size_t shapes[][3] = {{1, 1, COLS}, {BATCH, 1, COLS}, {1, ROWS, 1}, {1, 1, 1}};
    uint64_t seed = 4;
    values a = values_random((pen_tensor_spec){PEN_SHAPE(BATCH, ROWS, COLS), PEN_BF16}, &seed, 3);
    values out = values_for_output(*pen_tensor_describe(a.tensor));
    for (size_t i = 0; i < PEN_COUNT(shapes); i++) {
        values b =
            values_random((pen_tensor_spec){PEN_SHAPE(shapes[i][0], shapes[i][1], shapes[i][2]), PEN_BF16}, &seed, 3);
        check_binary(i, &out, i % 2 ? &a : &b, i % 2 ? &b : &a);
        values_free(&b);
    }
    VALUES_FREE(&a, &out);
}

static void fp32_broadcasts_exactly(void **state) {
    (void)state;
    uint64_t seed = 1;
    values column = values_random((pen_tensor_spec){PEN_SHAPE(37, 1), PEN_FP32, 0}, &seed, 1.1f);
    values row = values_random((pen_tensor_spec){PEN_SHAPE(45), PEN_FP32, 0}, &seed, 1.1f);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(37, 45), PEN_FP32, 0});
    for (int by_row = 0; by_row < 2; by_row++) {
        const values *in = by_row ? &row : &column;
        RUN(pen_copy(program, out.tensor, in->tensor, &err));
        values_collect(&out);
        for (size_t i = 0; i < out.count; i++)
            assert_true(out.at[i] == in->at[values_source(in, &out, i)]);
    }
    VALUES_FREE(&column, &row, &out);
}

static void check_function(pen_function function, values *out, const values *in, double absolute) {
    double *expected = calloc(out->count, sizeof *expected);
    for (size_t i = 0; i < out->count; i++)
        expected[i] = in_range(function_reference(function, PEN_FP32, &(double){in->at[i]}));
    RUN(pen_apply(program, out->tensor, in->tensor, function, &err));
    values_check(out, expected, absolute);
}

static void functions_in_every_form(void **state) {
    (void)state;
    enum { FUNCTIONS = PEN_COS + 1 };
    for (uint64_t round = 0; round < 3ul * FUNCTIONS; round++) {
        uint64_t seed = round;
        size_t rows = random_extent(&seed, 40), cols = random_extent(&seed, 4000 / rows);
        uint64_t deviation = round / FUNCTIONS * 3 + 1;
        values in = RANDOM_INPUT(&seed, (float)deviation, rows, cols);
        values out = RANDOM_OUTPUT(&seed, rows, cols);
        check_function(round % FUNCTIONS, &out, &in, 1e-10);
        VALUES_FREE(&in, &out);
    }
}

// Rounding must not turn a NaN into an infinity, whatever its sign and however it was made.
static void nan_and_infinity_survive_in_bf16(void **state) {
    (void)state;
    static const float awkward[] = {NAN, -NAN,  INFINITY, -INFINITY, 0,    -0.0f, 1,
                                    -1,  3e38f, -3e38f,   200,       -200, 88.8f, -5.5f};
    values row = values_of(PEN_BF16, awkward, PEN_COUNT(awkward));
    values results = values_for_output(*pen_tensor_describe(row.tensor));
    for (pen_function function = 0; function <= PEN_TRUNC; function++)
        check_function(function, &results, &row, 1e-36);
    VALUES_FREE(&row, &results);
}

// One bit too few would cost a block float a whole step, since it rounds within its exponent.
static void powers_of_two_are_exact(void **state) {
    (void)state;
    values in = values_all((pen_tensor_spec){PEN_SHAPE(120), PEN_FP32, 0}, 0),
           out = values_for_output(*pen_tensor_describe(in.tensor));
    for (int i = 0; i < (int)in.count; i++)
        in.at[i] = ldexpf(1, 2 * i - 120);
    values_upload(&in);
    for (pen_function function = PEN_RECIPROCAL; function <= PEN_RSQRT; function++) {
        RUN(pen_apply(program, out.tensor, in.tensor, function, &err));
        values_collect(&out);
        for (size_t i = 0; i < in.count; i++)
            assert_true(out.at[i] == function_reference(function, PEN_FP32, &(double){in.at[i]}));
    }
    VALUES_FREE(&in, &out);
}

static void scalars(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 8; round++) {
        uint64_t seed = round;
        size_t rows = random_extent(&seed, 70), cols = random_extent(&seed, 1100);
        values in = RANDOM_INPUT(&seed, 1, rows, cols), out = RANDOM_OUTPUT(&seed, rows, cols);
        double *expected = calloc(out.count, sizeof *expected);
        for (size_t i = 0; i < out.count; i++)
            expected[i] = (round % 2 ? 0 : in.at[i] * (double)-0.3f) + 1.7f;
        RUN(round % 2 ? pen_fill(program, out.tensor, 1.7f, &err)
                      : pen_scale(program, out.tensor, in.tensor, -0.3f, 1.7f, &err));
        values_check(&out, expected, 2e-7);
        VALUES_FREE(&in, &out);
    }
}

static void bf16_rounds_as_the_host_does(void **state) {
    (void)state;
    uint64_t seed = 2;
    values in = values_all((pen_tensor_spec){PEN_SHAPE(33, 70), PEN_FP32, 0}, 0);
    values host = values_all((pen_tensor_spec){PEN_SHAPE(33, 70), PEN_BF16, 0}, 0),
           out = values_for_output(*pen_tensor_describe(host.tensor));
    for (size_t i = 0; i < in.count; i++) {
        uint32_t bits = (uint32_t)test_random(&seed) | 1 << 24; // no denormals
        in.at[i] = host.at[i] = pen_f32_from_bits(i % 2 ? bits : (bits & ~0xFFFFu) | 0x8000);
    }
    values_upload(&in), values_upload(&host);
    RUN(pen_copy(program, out.tensor, in.tensor, &err));
    values_collect(&out);
    for (size_t i = 0; i < in.count; i++)
        assert_true(out.at[i] == host.at[i] || (isnan(out.at[i]) && isnan(host.at[i])));
    VALUES_FREE(&in, &host, &out);
}

static void padding_does_not_reach_a_block_float(void **state) {
    (void)state;
    for (size_t cols = 1; cols < PEN_FACE; cols++) {
        values x = values_all((pen_tensor_spec){PEN_SHAPE(3, cols), PEN_BFP8, 0}, 4);
        RUN(pen_apply(program, x.tensor, x.tensor, PEN_RECIPROCAL, &err));
        values_collect(&x);
        for (size_t i = 0; i < x.count; i++)
            assert_true(x.at[i] == 0.25f);
        values_free(&x);
    }
}

// Blocks of any size of value, with ties, values just past them, and largest values that round up out of range.
static values awkward_blocks(size_t rows, size_t cols, uint64_t *seed) {
    values v = values_all((pen_tensor_spec){PEN_SHAPE(rows, cols), PEN_FP32, 0}, 0);
    for (size_t i = 0; i < v.count; i++) {
        uint64_t bits = test_random(seed);
        static const uint32_t kept[] = {0x7FFFFF, 0x7F0000, 0x700000, 0x780001, 0x7E0003, 0};
        uint32_t top = i / cols % 4 ? i / cols * 37 % 254 + 1 : i / cols % 8 ? 254 : 2;
        uint32_t below = bits >> 32 & 7 ? (bits >> 40) % 5 : (bits >> 40) % 40, exponent = top - PEN_MIN(below, top);
        uint32_t fraction = (bits >> 48) % 16 ? bits & kept[(bits >> 52) % PEN_COUNT(kept)] : 0x7FF000;
        v.at[i] = pen_f32_from_bits((bits & 1u << 31) | exponent << 23 | fraction);
    }
    values_upload(&v);
    return v;
}

// `exact` has an op's results in fp32, and `packed` the same op's as a block float.
static void expect_hosts_bytes(values *exact, values *packed) {
    values host = values_all(*pen_tensor_describe(packed->tensor), 0);
    values_download(exact);
    memcpy(host.at, exact->at, host.count * sizeof *host.at);
    values_upload(&host);
    values_collect(packed);
    assert_memory_equal(packed->at, host.at, host.count * sizeof *host.at);
    values_free(&host);
}

static pen_status record_op(uint32_t op, pen_program *program, pen_tensor *out, const pen_tensor *in,
                            const pen_tensor *square, pen_error *err) {
    switch (op) {
    case 0: return pen_copy(program, out, in, err);
    case 1: return pen_apply(program, out, in, PEN_SIGMOID, err);
    case 2: return pen_rms_norm(program, out, in, NULL, 1e-5f, err);
    case 3: return pen_layer_norm(program, out, in, NULL, NULL, 1e-5f, err);
    case 4: return pen_softmax(program, out, in, err);
    case 5: return pen_rope(program, out, in, in, err);
    default: return pen_matmul(program, out, in, square, NULL, err);
    }
}

enum { PACKING_OPS = 7 };

static void ops_pack_block_floats_as_the_host_does(void **state) {
    (void)state;
    enum { ROWS = 70, COLS = 108 };
    uint64_t seed = 3;
    values awkward = awkward_blocks(ROWS, COLS, &seed), exact = values_for_output(*pen_tensor_describe(awkward.tensor));
    values normal = values_random((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_BF16, 0}, &seed, 1);
    values square = values_random((pen_tensor_spec){PEN_SHAPE(COLS, COLS), PEN_BF16, 0}, &seed, 1);
    for (pen_format format = PEN_BFP8; format <= PEN_BFP4; format++) {
        values packed = values_for_output((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), format, 0});
        RUN(pen_copy(program, packed.tensor, awkward.tensor, &err));
        expect_hosts_bytes(&awkward, &packed);
        for (uint32_t op = 0; op < PACKING_OPS; op++) {
            RUN(record_op(op, program, exact.tensor, normal.tensor, square.tensor, &err) ||
                record_op(op, program, packed.tensor, normal.tensor, square.tensor, &err));
            expect_hosts_bytes(&exact, &packed);
        }
        values_free(&packed);
    }
    VALUES_FREE(&awkward, &exact, &normal, &square);
}

static void block_floats_refuse_nan_and_infinity(void **state) {
    (void)state;
    values in = values_all((pen_tensor_spec){PEN_SHAPE(40, 64), PEN_BF16, 0}, 1);
    values square = values_all((pen_tensor_spec){PEN_SHAPE(64, 64), PEN_BF16, 0}, 1);
    for (uint32_t round = 0; round < PACKING_OPS + 2; round++) {
        static const char *const names[] = {"of copy",   "of sigmoid", "(rms_norm)", "(layer_norm)",
                                            "(softmax)", "(rope)",     "matmul"};
        uint32_t op = round < PACKING_OPS ? round : 0;
        in.at[round * 277ul] = round == PACKING_OPS ? -INFINITY : round > PACKING_OPS ? INFINITY : NAN;
        values_upload(&in);
        in.at[round * 277ul] = 1;
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(40, 64), round % 2 ? PEN_BFP8 : PEN_BFP4, 0});
        pen_program *program;
        EXPECT_OK(pen_program_create(test_device, &program, &err));
        EXPECT_OK(record_op(op, program, out.tensor, in.tensor, square.tensor, &err));
        pen_error failure;
        assert_int_equal(pen_program_run(program, NULL, 0, &failure), PEN_ERR_DEVICE);
        assert_non_null(strstr(failure.message, "NaN or infinite"));
        if (!strstr(failure.message, names[op]))
            fail_msg("\"%s\" does not name the op", failure.message);
        pen_program_free(program);
        values_free(&out);
    }
    VALUES_FREE(&in, &square);
}

static void mismatches_are_refused(void **state) {
    (void)state;
    values a = values_all((pen_tensor_spec){PEN_SHAPE(2, 3, 4, 5), PEN_BF16, 0}, 1);
    values b = values_all((pen_tensor_spec){PEN_SHAPE(3, 2, 4, 5), PEN_BF16, 0}, 1);
    values halves = values_all((pen_tensor_spec){PEN_SHAPE(5), PEN_FP16, 0}, 1);
    REFUSED(PEN_ERR_ARGUMENT, "3x2x4x5 operand does not broadcast",
            pen_add(program, a.tensor, a.tensor, b.tensor, &err));
    REFUSED(PEN_ERR_ARGUMENT, "multiply: a tensor is fp16",
            pen_multiply(program, a.tensor, a.tensor, halves.tensor, &err));
    REFUSED(PEN_ERR_ARGUMENT, "no function", pen_apply(program, a.tensor, a.tensor, PEN_FUNCTION_COUNT, &err));
    REFUSED(PEN_ERR_ARGUMENT, "pow takes 2 operands, not 1", pen_apply(program, a.tensor, a.tensor, PEN_POW, &err));
    REFUSED(PEN_ERR_ARGUMENT, "bitwise_not does not take bf16",
            pen_apply(program, a.tensor, a.tensor, PEN_BITWISE_NOT, &err));
    VALUES_FREE(&a, &b, &halves);
}

static void bool_masks_hide_scores(void **state) {
    (void)state;
    enum { ROWS = 35, COLS = 50 };
    uint64_t seed = 5;
    values in = values_random((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_FP32, 0}, &seed, 2);
    values out = values_for_output(*pen_tensor_describe(in.tensor));
    elements mask = elements_create((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_BOOL});
    double *expected = calloc(out.count, sizeof *expected), sums[ROWS] = {0};
    for (size_t i = 0; i < out.count; i++) {
        mask.at[i] = i >= COLS && test_random(&seed) % 3;
        sums[i / COLS] += expected[i] = mask.at[i] * exp(in.at[i] * 0.5);
    }
    for (size_t i = COLS; i < out.count; i++)
        expected[i] /= sums[i / COLS];
    elements_upload(&mask);
    RUN(pen_masked_softmax(program, out.tensor, in.tensor, mask.tensor, 0.5f, &err));
    values_check(&out, expected, 0);
    VALUES_FREE(&in, &out);
    elements_free(&mask);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operands_broadcast),
        cmocka_unit_test(broadcasts_over_many_rows),
        cmocka_unit_test(fp32_broadcasts_exactly),
        cmocka_unit_test(functions_in_every_form),
        cmocka_unit_test(nan_and_infinity_survive_in_bf16),
        cmocka_unit_test(powers_of_two_are_exact),
        cmocka_unit_test(scalars),
        cmocka_unit_test(bf16_rounds_as_the_host_does),
        cmocka_unit_test(padding_does_not_reach_a_block_float),
        cmocka_unit_test(ops_pack_block_floats_as_the_host_does),
        cmocka_unit_test(block_floats_refuse_nan_and_infinity),
        cmocka_unit_test(bool_masks_hide_scores),
        cmocka_unit_test(mismatches_are_refused),
    };
    return WITNESS_RUN("tests/ops/digests/elementwise.txt", tests);
}
