// Expressions of many terms: substitution, types, and the assembler's registers and spills.
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "graph/node.h"
#include "tests/ops/elements.h"

static const pen_tensor *tensor_of(uintptr_t operand) {
    return (const pen_tensor *)operand; // NOLINT(performance-no-int-to-ptr)
}

static pen_status record(pen_program *program, pen_tensor *out, const pen_bound_expression *bound, pen_error *err) {
    pen_node node = {PEN_NODE_elementwise, .out = {out}, .elementwise = {.expression = bound->expression}};
    for (uint32_t i = 0; i < bound->expression.operand_count; i++)
        node.in[i] = tensor_of(bound->operands[i]);
    return pen_program_append(program, &node, err);
}

static bool bind(pen_function function, const pen_operand *operands, pen_format out, pen_bound_expression *bound) {
    const pen_tensor *tensors[PEN_MAX_OPERANDS];
    *bound = (pen_bound_expression){0};
    if (pen_expression_of(function, operands, pen_function_arity(function), out, &bound->expression, tensors, NULL))
        return false;
    for (uint32_t i = 0; i < bound->expression.operand_count; i++)
        bound->operands[i] = (uintptr_t)tensors[i];
    return true;
}

// Substitutes `inner` for `tensor`, if that is an operand.
static bool replace(pen_bound_expression *outer, const pen_tensor *tensor, const pen_bound_expression *inner) {
    for (uint32_t slot = 0; slot < outer->expression.operand_count; slot++)
        if (tensor_of(outer->operands[slot]) == tensor)
            return pen_expression_substitute(outer, slot, inner);
    return true;
}

static void expect_same(const pen_bound_expression *fused, elements *got, const elements *want) {
    RUN(record(program, got->tensor, fused, &err));
    elements_collect(got);
    for (size_t i = 0; i < got->count; i++)
        if (got->at[i] != want->at[i] && !(isnan(got->at[i]) && isnan(want->at[i]))) {
            char text[1000];
            pen_expression_print(&fused->expression, text, sizeof text);
            fail_msg("value %zu of %s is %.9g, not %.9g", i, text, got->at[i], want->at[i]);
        }
}

// Of any type and order of storage, with each dimension 1 by chance.
static elements random_operand(uint64_t *seed, const size_t shape[3]) {
    static const pen_format formats[] = {PEN_FP32, PEN_BF16, PEN_FP32, PEN_BF16, PEN_INT32, PEN_INT32, PEN_BOOL};
    uint64_t bits = test_random(seed);
    pen_tensor_spec spec = {3, .format = formats[bits % PEN_COUNT(formats)],
                            .order = (bits >> 8) % (PEN_STORE_ROWS + 1)};
    for (uint32_t i = 0; i < spec.rank; i++)
        spec.shape[i] = bits >> (16 + 2 * i) & 3 ? shape[i] : 1;
    elements e = elements_create(spec);
    for (size_t i = 0; i < e.count; i++)
        e.at[i] = spec.format == PEN_BOOL ? (double)(test_random(seed) & 1) : (int8_t)test_random(seed) / 7.0;
    elements_upload(&e);
    return e;
}

enum { INPUTS = PEN_MAX_OPERANDS, MOST_VALUES = INPUTS + 22 };

// Inputs, and then results: each as a tensor that one function has made, and as an expression of the inputs.
typedef struct {
    elements values[MOST_VALUES];
    pen_bound_expression fused[MOST_VALUES];
    size_t count;
} chain;

// The first operand is the latest result. Products are left out, since one that is added to is not rounded.
static void lengthen(chain *c, uint64_t *seed, const size_t shape[3]) {
    pen_function function =
        test_random(seed) % 2 ? test_random(seed) % PEN_FUNCTION_COUNT : PEN_ADD + test_random(seed) % 5;
    size_t picks[PEN_MAX_ARITY] = {c->count - 1, test_random(seed) % c->count, test_random(seed) % c->count};
    pen_operand operands[PEN_MAX_ARITY];
    for (size_t i = 0; i < PEN_MAX_ARITY; i++)
        operands[i] = i && test_random(seed) % 6 == 0 ? (pen_operand){.scalar = 3, .format = PEN_INT32}
                                                      : (pen_operand){c->values[picks[i]].tensor};
    pen_bound_expression single, *fused = &c->fused[c->count];
    if (function == PEN_MULTIPLY || !bind(function, operands, PEN_BF16, &single))
        return;
    *fused = single;
    for (size_t i = 0; i < PEN_MAX_ARITY; i++)
        if (picks[i] >= INPUTS && !replace(fused, c->values[picks[i]].tensor, &c->fused[picks[i]]))
            return;
    pen_format format = function == PEN_CAST ? PEN_BF16 : pen_value_type(pen_expression_format(&single.expression));
    elements *made = &c->values[c->count++];
    *made = elements_create((pen_tensor_spec){PEN_SHAPE(shape[0], shape[1], shape[2]), format});
    RUN(record(program, made->tensor, &single, &err));
}

static void fused_chains_give_the_bits_of_their_steps(void **state) {
    (void)state;
    const char *asked = getenv("PENROSE_ROUNDS");
    chain *c = malloc(sizeof *c);
    for (uint64_t round = 0; round < (asked ? strtoull(asked, NULL, 10) : 24); round++) {
        uint64_t seed = round;
        size_t rows = round % 3 ? random_extent(&seed, 40) : 1;
        size_t shape[] = {round % 2 + 1, rows, random_extent(&seed, rows == 1 ? 1500 : 70)};
        for (c->count = 0; c->count < INPUTS; c->count++)
            c->values[c->count] = random_operand(&seed, shape);
        for (int tries = 0; tries < 40 && c->count < MOST_VALUES; tries++)
            lengthen(c, &seed, shape);
        for (size_t i = c->count - 1; i > INPUTS; i -= 4) {
            elements got = elements_create(*pen_tensor_describe(c->values[i].tensor));
            elements_collect(&c->values[i]);
            expect_same(&c->fused[i], &got, &c->values[i]);
            elements_free(&got);
        }
        while (c->count)
            elements_free(&c->values[--c->count]);
    }
    free(c);
}

// Each value is used on the way up and again on the way down, so all of them are alive at the top.
static void values_spill_to_dest(void **state) {
    (void)state;
    for (uint32_t operands = 1; operands <= PEN_MAX_OPERANDS; operands++) {
        enum { ROWS = 45, COLS = 40, DEPTH = 12 };
        elements in[PEN_MAX_OPERANDS], want = elements_create((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_INT32});
        elements got = elements_create(*pen_tensor_describe(want.tensor));
        pen_bound_expression bound = {0};
        uint8_t inputs[PEN_MAX_OPERANDS], rising[DEPTH + 1];
        uint64_t seed = operands;
        for (uint32_t i = 0; i < operands; i++) {
            in[i] = elements_create(*pen_tensor_describe(want.tensor));
            for (size_t j = 0; j < want.count; j++)
                in[i].at[j] = (int32_t)test_random(&seed);
            elements_upload(&in[i]);
            bound.operands[i] = (uintptr_t)in[i].tensor;
            rising[0] = inputs[i] = pen_expression_operand(&bound.expression, i, PEN_INT32);
        }
        for (uint32_t i = 0; i < DEPTH; i++)
            EXPECT_OK(pen_expression_apply(&bound.expression, PEN_ADD, (uint8_t[]){rising[i], inputs[i % operands]},
                                           &rising[i + 1], &err));
        for (uint32_t i = DEPTH; i--;)
            EXPECT_OK(pen_expression_apply(&bound.expression, PEN_BITWISE_XOR, &rising[i], &rising[i], &err));
        for (size_t j = 0; j < want.count; j++) {
            uint32_t sum = (int32_t)in[operands - 1].at[j], all = sum;
            for (uint32_t i = 0; i < DEPTH; i++)
                all ^= sum += (int32_t)in[i % operands].at[j];
            want.at[j] = (int32_t)all;
        }
        expect_same(&bound, &got, &want);
        for (uint32_t i = 0; i < operands; i++)
            elements_free(&in[i]);
        elements_free(&want), elements_free(&got);
    }
}

// Every operand is a broadcast row in the largest tiles, every term is the longest routine, and L1 is at its smallest.
static void the_largest_expression_runs(void **state) {
    (void)state;
    enum { ROWS = 2, COLS = 3 };
    elements in[PEN_MAX_OPERANDS], want = elements_create((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_BF16});
    elements got = elements_create(*pen_tensor_describe(want.tensor));
    pen_bound_expression bound = {0};
    uint8_t inputs[PEN_MAX_OPERANDS], power = 0;
    for (uint32_t i = 0; i < PEN_MAX_OPERANDS; i++) {
        in[i] = elements_create((pen_tensor_spec){PEN_SHAPE(COLS), PEN_INT32});
        for (uint32_t j = 0; j < COLS; j++)
            in[i].at[j] = 3 + 2 * (i + j);
        elements_upload(&in[i]);
        bound.operands[i] = (uintptr_t)in[i].tensor;
        inputs[i] = pen_expression_operand(&bound.expression, i, PEN_INT32);
    }
    for (uint32_t i = PEN_MAX_OPERANDS; i < PEN_MAX_TERMS; i++)
        EXPECT_OK(pen_expression_apply(&bound.expression, PEN_POW, (uint8_t[]){power, inputs[i % PEN_MAX_OPERANDS]},
                                       &power, &err));
    for (size_t j = 0; j < want.count; j++) {
        double x = in[0].at[j % COLS];
        for (uint32_t i = PEN_MAX_OPERANDS; i < PEN_MAX_TERMS; i++)
            x = function_reference(PEN_POW, PEN_INT32, (double[]){x, in[i % PEN_MAX_OPERANDS].at[j % COLS]});
        want.at[j] = cast_reference(x, PEN_INT32, PEN_BF16);
    }
    const pen_chip_info *chip = pen_device_describe(test_device);
    pen_tensor *hog;
    size_t pool_values = (size_t)PEN_POOL_SLOTS * PEN_POOL_SLOT_BYTES / sizeof(float);
    pen_tensor_spec pool = {PEN_SHAPE((size_t)chip->columns * chip->rows, pool_values), PEN_FP32, PEN_STORE_ROWS,
                            PEN_IN_L1};
    EXPECT_OK(pen_tensor_create(test_device, &pool, &hog, &err));
    expect_same(&bound, &got, &want);
    pen_tensor_free(hog);
    for (uint32_t i = 0; i < PEN_MAX_OPERANDS; i++)
        elements_free(&in[i]);
    elements_free(&want), elements_free(&got);
}

static pen_bound_expression sum_of(uintptr_t a, uintptr_t b, pen_format format) {
    pen_bound_expression bound = {.operands = {a, b}};
    uint8_t inputs[2], sum;
    for (uint32_t i = 0; i < 2; i++)
        inputs[i] = pen_expression_operand(&bound.expression, i, format);
    EXPECT_OK(pen_expression_apply(&bound.expression, PEN_ADD, inputs, &sum, &err));
    return bound;
}

static void substitution_merges_and_keeps_to_the_limits(void **state) {
    (void)state;
    char text[100];
    pen_bound_expression outer = sum_of(1, 2, PEN_BF16), inner = sum_of(2, 3, PEN_BF16),
                         blocks = sum_of(1, 2, PEN_BFP8);
    assert_false(pen_expression_substitute(&blocks, 0, &outer));
    assert_true(pen_expression_substitute(&outer, 0, &inner));
    pen_expression_print(&outer.expression, text, sizeof text);
    assert_string_equal(text, "add(add(x0, x1), x0)");
    inner = sum_of(4, 5, PEN_INT32);
    assert_true(pen_expression_substitute(&outer, 1, &inner));
    pen_expression_print(&outer.expression, text, sizeof text);
    assert_string_equal(text, "add(add(x2, bf16(add(x0, x1))), x2)");
    for (uintptr_t next = 10; outer.expression.operand_count < PEN_MAX_OPERANDS; next += 2) {
        inner = sum_of(next, next + 1, PEN_BF16);
        assert_true(pen_expression_substitute(&outer, 0, &inner));
    }
    pen_bound_expression before = outer;
    inner = sum_of(100, 101, PEN_BF16);
    assert_false(pen_expression_substitute(&outer, 0, &inner));
    assert_memory_equal(&outer, &before, sizeof outer);
}

static void types_are_promoted_as_in_pytorch(void **state) {
    (void)state;
    enum { REAL = PEN_BOOL + 1, WHOLE, HUGE_WHOLE, REFUSE }; // scalars, and no result
    static const uint8_t cases[][4] = {
        {PEN_ADD, PEN_BF16, PEN_FP32, PEN_FP32},      {PEN_ADD, PEN_BF16, PEN_INT32, PEN_BF16},
        {PEN_ADD, PEN_BF16, REAL, PEN_BF16},          {PEN_ADD, PEN_BFP8, PEN_BFP4, PEN_BF16},
        {PEN_ADD, PEN_INT32, REAL, PEN_FP32},         {PEN_ADD, PEN_BOOL, WHOLE, PEN_INT32},
        {PEN_ADD, PEN_UINT32, WHOLE, PEN_UINT32},     {PEN_ADD, PEN_BOOL, PEN_BOOL, PEN_BOOL},
        {PEN_DIVIDE, PEN_INT32, PEN_INT32, PEN_FP32}, {PEN_DIVIDE, PEN_INT32, PEN_BF16, PEN_BF16},
        {PEN_LESS, PEN_BF16, WHOLE, PEN_BOOL},        {PEN_ADD, PEN_BF16, HUGE_WHOLE, PEN_BF16},
        {PEN_ADD, PEN_INT32, HUGE_WHOLE, REFUSE},     {PEN_ADD, PEN_INT32, PEN_UINT32, REFUSE},
        {PEN_SUBTRACT, PEN_BOOL, PEN_BOOL, REFUSE},   {PEN_LEFT_SHIFT, PEN_INT32, REAL, REFUSE}};
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        pen_expression e = {0};
        uint8_t second = cases[i][2], inputs[2] = {pen_expression_operand(&e, 0, cases[i][1])}, result;
        inputs[1] = second < REAL ? pen_expression_operand(&e, 1, second)
                                  : pen_expression_constant(&e, second == HUGE_WHOLE ? 0x1p31 : 2,
                                                            second == REAL ? PEN_FP32 : PEN_INT32);
        bool is_taken = pen_expression_apply(&e, cases[i][0], inputs, &result, NULL) == PEN_OK;
        assert_int_equal(is_taken ? (int)pen_expression_format(&e) : REFUSE, cases[i][3]);
    }
}

static void a_scalar_is_rounded_to_meet_bf16(void **state) {
    (void)state;
    elements x = elements_create((pen_tensor_spec){PEN_SHAPE(2), PEN_BF16});
    elements same = elements_create((pen_tensor_spec){PEN_SHAPE(2), PEN_BOOL});
    x.at[0] = 0.1;
    elements_upload(&x);
    RUN(pen_elementwise(program, same.tensor, PEN_EQUAL, (pen_operand[]){{x.tensor}, {.scalar = 0.1}}, 2, &err));
    elements_collect(&same);
    assert_true(same.at[0] == 1 && same.at[1] == 0);
    elements_free(&x), elements_free(&same);
}

static void integers_and_bools_move_unchanged(void **state) {
    (void)state;
    enum { ROWS = 37, COLS = 45 };
    for (uint64_t round = 0; round < 8; round++) {
        uint64_t seed = round;
        pen_format format = round % 2 ? PEN_BOOL : PEN_INT32;
        elements in = elements_create((pen_tensor_spec){PEN_SHAPE(ROWS, COLS), format, round & 2 ? PEN_STORE_ROWS : 0});
        elements out =
            elements_create((pen_tensor_spec){PEN_SHAPE(COLS, ROWS), format, round & 4 ? PEN_STORE_ROWS : 0});
        for (size_t i = 0; i < in.count; i++)
            in.at[i] = i ? (int32_t)test_random(&seed) >> i % 32 : INT32_MIN;
        elements_upload(&in);
        assert_true(in.at[0] == (format == PEN_BOOL ? 1 : INT32_MIN));
        RUN(pen_transpose(program, out.tensor, in.tensor, &err));
        elements_collect(&out);
        for (size_t i = 0; i < in.count; i++)
            assert_true(out.at[i % COLS * ROWS + i / COLS] == in.at[i]);
        elements_free(&in), elements_free(&out);
    }
}

// Sine and cosine need more registers than an epilogue has, and take a step of their own.
static void every_activation_follows_a_matmul(void **state) {
    (void)state;
    values x = values_all((pen_tensor_spec){PEN_SHAPE(3, 1), PEN_BF16, 0}, 0.75f);
    values w = values_all((pen_tensor_spec){PEN_SHAPE(1, 5), PEN_BF16, 0}, 2);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(3, 5), PEN_FP32, 0});
    for (pen_function function = 0; function <= PEN_TRUNC; function++) {
        double *expected = calloc(out.count, sizeof *expected);
        for (size_t i = 0; i < out.count; i++)
            expected[i] = function_reference(function, PEN_FP32, &(double){1.5});
        RUN(pen_matmul(program, out.tensor, x.tensor, w.tensor, &(pen_matmul_options){.activation = function}, &err));
        values_check(&out, expected, 0);
    }
    VALUES_FREE(&x, &w, &out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fused_chains_give_the_bits_of_their_steps),
        cmocka_unit_test(values_spill_to_dest),
        cmocka_unit_test(the_largest_expression_runs),
        cmocka_unit_test(substitution_merges_and_keeps_to_the_limits),
        cmocka_unit_test(types_are_promoted_as_in_pytorch),
        cmocka_unit_test(a_scalar_is_rounded_to_meet_bf16),
        cmocka_unit_test(integers_and_bools_move_unchanged),
        cmocka_unit_test(every_activation_follows_a_matmul),
    };
    return WITNESS_RUN("tests/ops/digests/expressions.txt", tests);
}
