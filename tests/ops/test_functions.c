// Each element-wise function against fp64, on its edges and over its whole range.
//
// PENROSE_ROUNDS=N tries N sets of random inputs and not one, and prints the largest errors, as docs/expressions.md
// gives them.
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "ops/expression/expression.h"
#include "tests/ops/elements.h"

enum { ROWS = 64, COLS = 128, COUNT = ROWS * COLS };

// The error may be `relative` times the result, plus `absolute`. A function that is not listed is exact.
static const struct {
    double relative, absolute;
} bounds[PEN_FUNCTION_COUNT] = {
    [PEN_SILU] = {4e-6, 1e-32},  [PEN_SIGMOID] = {4e-6, 1e-34},
    [PEN_GELU] = {4e-6, 1e-11},  [PEN_GELU_TANH] = {4e-6, 1e-11},
    [PEN_SOFTPLUS] = {4e-7},     [PEN_EXP] = {3e-7},
    [PEN_RECIPROCAL] = {1.3e-7}, [PEN_RSQRT] = {1.3e-7},
    [PEN_SQRT] = {1e-7},         [PEN_EXPM1] = {2e-7},
    [PEN_LOG] = {2e-7},          [PEN_LOG1P] = {2e-7},
    [PEN_TANH] = {3e-7},         [PEN_ERF] = {3e-7},
    [PEN_SIN] = {3e-7},          [PEN_COS] = {3e-7},
    [PEN_DIVIDE] = {1e-7},       [PEN_FLOOR_DIVIDE] = {3e-7},
    [PEN_POW] = {4e-7},          [PEN_MULTIPLY_ADD] = {1.3e-7},
};

// Each also stands negated.
static const float float_edges[] = {0,
                                    1,
                                    2,
                                    3,
                                    0.5f,
                                    1.5f,
                                    2.5f,
                                    10,
                                    0.1f,
                                    NAN,
                                    INFINITY,
                                    FLT_MAX,
                                    3e38f,
                                    1e38f,
                                    FLT_MIN,
                                    2e-38f,
                                    0x1p120f,
                                    0x1p126f,
                                    1e-30f,
                                    0x1p23f,
                                    0x1p31f,
                                    0x1p32f,
                                    87.2f,
                                    88.72f,
                                    88.73f,
                                    200,
                                    0x1.fffffep-1f,
                                    0x1.921fb6p1f,
                                    0x1.f37c8ap95f /* the nearest to a multiple of pi / 2 */,
                                    8388607.5f};
static const int32_t integer_edges[] = {0,       1,         2,        3, 7, 31, 32, 33, 65535, 1 << 23, (1 << 24) + 1,
                                        1 << 30, INT32_MAX, INT32_MIN};

static size_t edge_count(pen_format type) {
    return 2 * (type == PEN_FP32 ? PEN_COUNT(float_edges) : PEN_COUNT(integer_edges));
}

static double edge(pen_format type, size_t index) {
    size_t which = index / 2;
    double size = type == PEN_FP32 ? (double)float_edges[which] : (double)integer_edges[which];
    return index % 2 ? -size : size;
}

// Floats of any exponent, of moderate ones, near 1 and whole; integers of any length.
static double random_value(pen_format type, uint64_t *seed) {
    uint64_t bits = test_random(seed), choice = bits >> 32;
    if (type != PEN_FP32)
        return (int32_t)bits >> choice % 32;
    double significand = pen_f32_from_bits(((uint32_t)bits & 0x807FFFFF) | 0x3F800000);
    switch (choice % 8) {
    case 0:
    case 1: return ldexp(significand, (int)(choice / 8 % 254) - 126);
    case 2: return 1 + ldexp(significand, -(int)(choice / 8 % 24));
    case 3: return rint(significand * 20) - 30;
    default: return ldexp(significand, (int)(choice / 8 % 12) - 5);
    }
}

// Together, operands 0 and 1 start with every pair of edges.
static elements make_operand(pen_format type, uint32_t operand, uint64_t *seed) {
    elements e = elements_create((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), type});
    size_t edges = edge_count(type);
    for (size_t i = 0; i < COUNT; i++) {
        size_t index = operand == 0 ? i : operand == 1 ? i / edges : test_random(seed);
        e.at[i] = i < edges * edges ? edge(type, index % edges) : random_value(type, seed);
        if (type == PEN_BOOL)
            e.at[i] = (double)(i >> operand & 1);
    }
    elements_upload(&e);
    return e;
}

// The relative error beyond `absolute`. A result below the normal numbers may be flushed to zero.
static double error_of(double got, double want, double absolute) {
    if (got == (float)want || (isnan(got) && isnan(want)) ||
        (fabs(want) < FLT_MIN * (1 + 1e-6) && fabs(got) <= FLT_MIN))
        return 0;
    if (!isfinite(want) || isnan(got))
        return INFINITY;
    double reached = isinf(got) ? copysign(0x1p128, got) : got;
    return fabs(reached - want) <= absolute ? 0 : (fabs(reached - want) - absolute) / fabs(want);
}

static bool zeros_differ(pen_function function, double got, double want) {
    bool either_will_do = function == PEN_MINIMUM_OF || function == PEN_MAXIMUM_OF || function == PEN_CLAMP;
    return !either_will_do && got == 0 && want == 0 && !signbit(got) != !signbit(want);
}

// Runs a function unless it refuses these operands, and gives its largest error. `inputs` has the tensors' values.
static double check(pen_function function, const pen_operand *operands, const elements *inputs, pen_format type) {
    uint32_t arity = pen_function_arity(function);
    pen_format format;
    if (pen_function_format(function, operands, arity, &format, NULL) != PEN_OK)
        return 0;
    elements out = elements_create((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), format});
    RUN(pen_elementwise(program, out.tensor, function, operands, arity, &err));
    elements_collect(&out);
    double largest = 0;
    for (size_t i = 0; i < COUNT; i++) {
        double x[PEN_MAX_ARITY] = {0};
        for (uint32_t j = 0; j < arity; j++)
            x[j] = cast_reference(operands[j].tensor ? inputs[j].at[i] : operands[j].scalar, type,
                                  format == PEN_FP32 ? format : type);
        double want = function_reference(function, format == PEN_FP32 ? format : type, x),
               absolute = bounds[function].absolute;
        if (function == PEN_MULTIPLY_ADD && format == PEN_FP32) { // the product is not kept whole
            if (fabs(x[0] * x[1]) > FLT_MAX)
                continue;
            absolute = fabs(x[0] * x[1]) * 0x1p-24 + 2 * FLT_MIN;
        }
        double error = format == PEN_FP32 ? error_of(out.at[i], want, absolute) : out.at[i] == want ? 0 : INFINITY;
        if (error > bounds[function].relative || zeros_differ(function, out.at[i], want))
            fail_msg("%s(%.10g, %.10g, %.10g) in %s is %.10g, not %.10g", pen_function_name(function), x[0], x[1], x[2],
                     pen_format_name(type), out.at[i], want);
        largest = fmax(largest, error);
    }
    elements_free(&out);
    return largest;
}

static void check_all(pen_format type, pen_function first) {
    const char *asked = getenv("PENROSE_ROUNDS");
    double largest[PEN_FUNCTION_COUNT] = {0};
    for (uint64_t round = 0; round < (asked ? strtoull(asked, NULL, 10) : 1); round++) {
        uint64_t seed = round;
        elements in[] = {make_operand(type, 0, &seed), make_operand(type, 1, &seed), make_operand(type, 2, &seed)};
        pen_operand operands[] = {{in[0].tensor}, {in[1].tensor}, {in[2].tensor}};
        for (pen_function function = first; function < PEN_FUNCTION_COUNT; function++)
            largest[function] = fmax(largest[function], check(function, operands, in, type));
        for (size_t i = 0; i < PEN_COUNT(in); i++)
            elements_free(&in[i]);
    }
    for (pen_function function = 0; asked && type == PEN_FP32 && function < PEN_FUNCTION_COUNT; function++)
        if (largest[function] > 0)
            printf("%s: %.2g\n", pen_function_name(function), largest[function]);
}

static void floats(void **state) {
    (void)state;
    check_all(PEN_FP32, PEN_IDENTITY);
}

// The functions of floats all convert integers alike, so one of them will do.
static void integers_and_bools(void **state) {
    (void)state;
    check_all(PEN_INT32, PEN_COS);
    check_all(PEN_UINT32, PEN_COS);
    check_all(PEN_BOOL, PEN_COS);
}

// A constant takes other ways through a routine than a tensor does.
static void scalars_on_either_side(void **state) {
    (void)state;
    static const double reals[] = {0, 1, -1, 2, -2, 0.25, 3, 8, 9, 0.1f, -1e-30f, INFINITY, NAN},
                        wholes[] = {0, 1, -1, 5, -1000, 1 << 24};
    uint64_t seed = 1;
    for (int is_real = 0; is_real < 2; is_real++) {
        pen_format type = is_real ? PEN_FP32 : PEN_INT32;
        elements in = make_operand(type, 0, &seed), all[] = {in, in, in};
        for (pen_function function = 0; function < PEN_FUNCTION_COUNT; function++)
            for (size_t i = 0; pen_function_arity(function) > 1 && i < (is_real ? PEN_COUNT(reals) : PEN_COUNT(wholes));
                 i++) {
                pen_operand scalar = {.scalar = is_real ? reals[i] : wholes[i], .format = type};
                pen_operand operands[] = {{in.tensor}, scalar, {in.tensor}, scalar};
                bool second = (test_random(&seed) & 3) || function == PEN_POW;
                if (function == PEN_POW || test_random(&seed) % 2)
                    check(function, operands + !second, all, type);
            }
        elements_free(&in);
    }
}

static void casts_saturate_and_round(void **state) {
    (void)state;
    static const pen_format types[] = {PEN_FP32, PEN_INT32, PEN_UINT32, PEN_BOOL, PEN_BF16};
    uint64_t seed = 2;
    for (size_t from = 0; types[from] != PEN_BF16; from++) {
        elements in = make_operand(types[from], 0, &seed);
        for (size_t to = 0; to < PEN_COUNT(types); to++) {
            elements out = elements_create((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), types[to]});
            RUN(pen_copy(program, out.tensor, in.tensor, &err));
            elements_collect(&out);
            for (size_t i = 0; i < COUNT; i++) {
                double want = cast_reference(in.at[i], types[from], types[to]);
                if (out.at[i] != want && !(isnan(out.at[i]) && isnan(want)))
                    fail_msg("%.10g as %s is %.10g", in.at[i], pen_format_name(types[to]), out.at[i]);
            }
            elements_free(&out);
        }
        elements_free(&in);
    }
}

static void exact_results_are_exact(void **state) {
    (void)state;
    enum { PRODUCT, FACTOR, SQUARE, OUT, TENSORS };
    uint64_t seed = 3;
    elements t[TENSORS];
    for (size_t i = 0; i < TENSORS; i++)
        t[i] = elements_create((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_FP32});
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t bits = test_random(&seed);
        t[FACTOR].at[i] = ldexp((double)(bits % 4095 + 1), (int)(bits / 4096 % 110) - 62);
        t[PRODUCT].at[i] = t[FACTOR].at[i] * ldexp((double)((bits >> 32) % 4095 + 1), (int)(bits >> 44) % 110 - 62);
        t[SQUARE].at[i] = t[FACTOR].at[i] * t[FACTOR].at[i];
    }
    for (size_t i = 0; i < OUT; i++)
        elements_upload(&t[i]);
    RUN(pen_divide(program, t[OUT].tensor, t[PRODUCT].tensor, t[FACTOR].tensor, &err));
    elements_collect(&t[OUT]);
    for (size_t i = 0; i < COUNT; i++)
        assert_true(t[OUT].at[i] == t[PRODUCT].at[i] / t[FACTOR].at[i]);
    RUN(pen_apply(program, t[OUT].tensor, t[SQUARE].tensor, PEN_SQRT, &err));
    elements_collect(&t[OUT]);
    assert_memory_equal(t[OUT].at, t[FACTOR].at, COUNT * sizeof(double));
    for (size_t i = 0; i < TENSORS; i++)
        elements_free(&t[i]);
}

static void functions_are_found_by_name(void **state) {
    (void)state;
    pen_function parsed;
    for (pen_function function = 0; function < PEN_FUNCTION_COUNT; function++) {
        EXPECT_OK(pen_function_parse(pen_function_name(function), &parsed, &err));
        assert_int_equal(parsed, function);
    }
    EXPECT_ERROR(pen_function_parse("cosine", &parsed, &err), PEN_ERR_ARGUMENT, "no element-wise function \"cosine\"");
    assert_null(pen_function_name(PEN_FUNCTION_COUNT));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats),
        cmocka_unit_test(integers_and_bools),
        cmocka_unit_test(scalars_on_either_side),
        cmocka_unit_test(casts_saturate_and_round),
        cmocka_unit_test(exact_results_are_exact),
        cmocka_unit_test(functions_are_found_by_name),
    };
    return WITNESS_RUN("tests/ops/digests/functions.txt", tests);
}
