#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "tests/support/values.h"

typedef pen_status binary_op(pen_program *, pen_tensor *, const pen_tensor *, const pen_tensor *, pen_error *);
static binary_op *const binary_ops[] = {pen_add, pen_subtract, pen_multiply, pen_divide, pen_silu_multiply};

static const float awkward[] = {NAN, -NAN, INFINITY, -INFINITY, 0,   1,  -1,  3e38f, -3e38f, 1e30f,
                                200, -200, 88.7f,    88.8f,     -86, 20, -20, -5.5f, 1e-30f, -1e-30f};

static double function_of(pen_function function, double x) {
    switch (function) {
    case PEN_RELU: return x < 0 ? 0 : x;
    case PEN_SILU: return x * (1 / (1 + exp(-x)));
    case PEN_SIGMOID: return 1 / (1 + exp(-x));
    case PEN_GELU: return x * erfc(-x * M_SQRT1_2) / 2;
    case PEN_GELU_TANH: return x * (1 / (1 + exp(-2 * sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))));
    case PEN_SOFTPLUS: return x > 40 ? x : log1p(exp(x));
    case PEN_EXP: return exp(x);
    case PEN_RECIPROCAL: return 1 / x;
    case PEN_RSQRT: return 1 / sqrt(x);
    default: return x;
    }
}

static double binary_of(size_t op, double a, double b) {
    const double results[] = {a + b, a - b, a * b, a / b, function_of(PEN_SILU, a) * b};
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
    values operand = values_random(random_form(seed, spec, true), seed, 3);
    for (size_t i = 0; i < operand.count; i++)
        operand.at[i] += 0.0f; // a block float's -0 reaches the SFPU as 0
    values_upload(&operand);
    return operand;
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
        expected[i] = in_range(function_of(function, in->at[i] + 0.0f));
    RUN(pen_apply(program, out->tensor, in->tensor, function, &err));
    values_check(out, expected, absolute);
}

static void functions(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 4 * PEN_SQRT; round++) {
        uint64_t seed = round;
        size_t rows = random_extent(&seed, 40), cols = random_extent(&seed, 4000 / rows);
        uint64_t deviation = round / PEN_SQRT * 3 + 1;
        values in = RANDOM_INPUT(&seed, (float)deviation, rows, cols);
        values out = RANDOM_OUTPUT(&seed, rows, cols);
        check_function(round % PEN_SQRT, &out, &in, 1e-10);
        VALUES_FREE(&in, &out);
    }
}

static void nan_and_infinity_follow_ieee(void **state) {
    (void)state;
    enum { COUNT = PEN_COUNT(awkward) };
    for (pen_format format = PEN_FP32; format <= PEN_BF16; format++) {
        values row = values_of(format, awkward, COUNT),
               results = values_for_output((pen_tensor_spec){PEN_SHAPE(COUNT), format, 0});
        for (pen_function function = 0; function < PEN_SQRT; function++)
            check_function(function, &results, &row, 1e-36);
        // Only the special values and the small ones, since a quotient's divisor must be under 2^126.
        values divisors = values_of(format, awkward, 7),
               column = values_all((pen_tensor_spec){PEN_SHAPE(COUNT, 1), format, 0}, 0);
        values pairs = values_for_output((pen_tensor_spec){PEN_SHAPE(COUNT, 7), format, 0});
        memcpy(column.at, awkward, sizeof awkward);
        values_upload(&column);
        for (size_t op = 0; binary_ops[op] != pen_silu_multiply; op++)
            check_binary(op, &pairs, &column, &divisors);
        VALUES_FREE(&row, &results, &divisors, &column, &pairs);
    }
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
            assert_true(out.at[i] == function_of(function, in.at[i]));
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

static void every_op_packs_bfp8_alike(void **state) {
    (void)state;
    uint64_t seed = 3;
    pen_tensor_spec packed = {PEN_SHAPE(40, 50), PEN_BFP8, 0};
    values in = values_random((pen_tensor_spec){PEN_SHAPE(40, 50), PEN_BF16, 0}, &seed, 0.5f);
    values ones = values_all((pen_tensor_spec){PEN_SHAPE(50), PEN_BF16, 0}, 1);
    values identity = values_all((pen_tensor_spec){PEN_SHAPE(50, 50), PEN_BF16, 0}, 0);
    values copied = values_for_output(packed), multiplied = values_for_output(packed),
           product = values_for_output(packed);
    for (size_t i = 0; i < 50; i++)
        identity.at[i * 51] = 1;
    in.at[0] = -1.9921875f; // rounds up past the largest mantissa
    values_upload(&identity), values_upload(&in);
    RUN(pen_copy(program, copied.tensor, in.tensor, &err) ||
        pen_multiply(program, multiplied.tensor, in.tensor, ones.tensor, &err) ||
        pen_matmul(program, product.tensor, in.tensor, identity.tensor, NULL, &err));
    values_collect(&copied), values_collect(&multiplied), values_collect(&product);
    assert_true(copied.at[0] == -127.0f / 64);
    assert_memory_equal(copied.at, multiplied.at, in.count * sizeof *in.at);
    VALUES_FREE(&in, &ones, &identity, &copied, &multiplied, &product);
}

static void mismatches_are_refused(void **state) {
    (void)state;
    values a = values_all((pen_tensor_spec){PEN_SHAPE(2, 3, 4, 5), PEN_BF16, 0}, 1);
    values b = values_all((pen_tensor_spec){PEN_SHAPE(3, 2, 4, 5), PEN_BF16, 0}, 1);
    values indices = values_all((pen_tensor_spec){PEN_SHAPE(5), PEN_UINT32, 0}, 1);
    REFUSED(PEN_ERR_ARGUMENT, "3x2x4x5 operand does not broadcast",
            pen_add(program, a.tensor, a.tensor, b.tensor, &err));
    REFUSED(PEN_ERR_ARGUMENT, "no function", pen_apply(program, a.tensor, a.tensor, PEN_FUNCTION_COUNT, &err));
    VALUES_FREE(&a, &b, &indices);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(operands_broadcast),
        cmocka_unit_test(broadcasts_over_many_rows),
        cmocka_unit_test(fp32_broadcasts_exactly),
        cmocka_unit_test(functions),
        cmocka_unit_test(nan_and_infinity_follow_ieee),
        cmocka_unit_test(powers_of_two_are_exact),
        cmocka_unit_test(scalars),
        cmocka_unit_test(bf16_rounds_as_the_host_does),
        cmocka_unit_test(padding_does_not_reach_a_block_float),
        cmocka_unit_test(every_op_packs_bfp8_alike),
        cmocka_unit_test(mismatches_are_refused),
    };
    return WITNESS_RUN("tests/ops/digests/elementwise.txt", tests);
}
