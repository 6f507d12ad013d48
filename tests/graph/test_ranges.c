// What the compiler concludes from the ranges of values: constants, masks of one row, and checks that can go.
#include <math.h>

#include "tests/graph/builder.h"
#include "tests/support/emulator_only.h"

enum { TOKENS = 40, WIDTH = 64 };

static pen_tensor *positions(void) {
    pen_tensor *counted;
    pen_tensor_spec spec = {.format = PEN_INT32, .infer = PEN_INFER_SHAPE};
    EXPECT_OK(pen_tensor_create(graph.device, &spec, &counted, &err));
    EXPECT_OK(pen_arange(graph.program, own(counted), 0, TOKENS, 1, &err));
    return counted;
}

static pen_operand integer(double value) {
    return (pen_operand){.scalar = value, .format = PEN_INT32};
}

// Each limit lies at an end of the positions' range, or just beside it.
static void comparisons_at_the_ends(void) {
    static const double limits[] = {-1, 0, 1, TOKENS - 2, TOKENS - 1, TOKENS};
    pen_tensor *places = positions(), *x = INPUT(1, TOKENS);
    for (pen_function function = PEN_LESS; function <= PEN_GREATER_EQUAL; function++)
        for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
            keep(CALL(PEN_WHERE, {CALL(function, {places}, integer(limits[i]))}, {x}, {.scalar = 5}));
    pen_tensor *wrapped = CALL(PEN_MULTIPLY, {places}, integer(1 << 30));
    keep(CALL(PEN_WHERE, {CALL(PEN_GREATER_EQUAL, {wrapped}, integer(0))}, {x}, {.scalar = 5}));
}

static void two_layers_with_a_mask(double first_query) {
    pen_tensor *x = INPUT(1, 2, 1, TOKENS, WIDTH),
               *keys = CALL(PEN_GREATER, {INPUT(1, 2, 1, 1, TOKENS)}, {.scalar = 0});
    pen_tensor *queries = CALL(PEN_GREATER_EQUAL, {RESHAPE(positions(), TOKENS, 1)}, integer(first_query));
    pen_tensor *mask = CALL(PEN_LOGICAL_AND, {queries}, {keys});
    for (int layer = 0; layer < 2; layer++)
        x = OP(pen_scaled_dot_product_attention, x, x, x, &(pen_attention_options){mask, 0.125f});
    keep(x);
}

static void mask_of_keys(void) {
    two_layers_with_a_mask(0);
}

static void mask_of_queries_too(void) {
    two_layers_with_a_mask(3);
}

static void integers_keep_their_values(void **state) {
    (void)state;
    expect_same_optimized(comparisons_at_the_ends, PEN_FP32, 1, 0);
}

static void layers_share_a_mask(void **state) {
    (void)state;
    assert_true(expect_same_optimized(mask_of_keys, PEN_BF16, 1, 0.03) <= 5);
    assert_true(expect_same_optimized(mask_of_queries_too, PEN_BF16, 1, 0.03) <= 5);
}

// norm(x * factor) @ weights, where only the factor and the norm's weight can spoil the product's left operand.
static pen_status run_layer(float factor, float norm_weight) {
    graph_begin(test_device, PEN_BF16, 1, true);
    pen_tensor *x = OP(pen_scale, frozen(INPUT(1, TOKENS, WIDTH)), factor, 0),
               *weight = frozen(INPUT(norm_weight, WIDTH));
    pen_tensor *normed = OP(pen_layer_norm, x, weight, NULL, 1e-5f), *matrix = frozen(INPUT(1, WIDTH, WIDTH));
    pen_tensor *product = keep(OP(pen_matmul, normed, matrix, NULL));
    graph_compile();
    pen_status status = pen_program_run(graph.program, NULL, 0, &graph.err);
    float *found = status == PEN_OK ? download(product) : NULL;
    for (size_t i = 0; found && i < count_values(product); i++)
        assert_true(fabsf(found[i]) < 1000);
    free(found);
    graph_end();
    return status;
}

static void a_product_still_fails_where_it_must(void **state) {
    (void)state;
    assert_int_equal(run_layer(1, 1), PEN_OK);
    assert_int_equal(run_layer(0x1p100f, 1), PEN_OK); // the norm's squares overflow
    assert_int_not_equal(run_layer(INFINITY, 1), PEN_OK);
    assert_int_not_equal(run_layer(0x1p127f, 1), PEN_OK);
    assert_int_not_equal(run_layer(1, 0x1p48f), PEN_OK);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(integers_keep_their_values),
        cmocka_unit_test(layers_share_a_mask),
        cmocka_unit_test(a_product_still_fails_where_it_must),
    };
    return EMULATOR_RUN(tests);
}
