// Ops written the plain way compile to few steps, and give the values that they give one by one.
#include "tests/graph/builder.h"
#include "tests/support/emulator_only.h"

#define CALL(function, ...)                                     \
    OP(pen_elementwise, function, (pen_operand[]){__VA_ARGS__}, \
       sizeof((pen_operand[]){__VA_ARGS__}) / sizeof(pen_operand))

static void chain_of_six(void) {
    pen_tensor *x = INPUT(1, 3, 70, 100), *y = INPUT(1, 100);
    pen_tensor *z = OP(pen_apply, OP(pen_add, OP(pen_scale, x, 2, 1), y), PEN_RELU);
    keep(OP(pen_subtract, OP(pen_multiply, OP(pen_apply, z, PEN_SIGMOID), z), x));
}

static void chain_in_place(void) {
    pen_tensor *x = INPUT(1, 40, 40);
    for (int i = 0; i < 6; i++)
        EXPECT_OK(pen_scale(graph.program, x, x, 0.5f, 1, &err));
}

static void plain_rms_norm(void) {
    pen_tensor *x = INPUT(1, 50, 96), *weight = INPUT(1, 96);
    pen_tensor *variance =
        CALL(PEN_ADD, {OP(pen_reduce, CALL(PEN_POW, {x}, {.scalar = 2}), PEN_MEAN)}, {.scalar = 1e-5});
    keep(OP(pen_multiply, weight, OP(pen_multiply, x, OP(pen_apply, variance, PEN_RSQRT))));
}

static void plain_layer_norm(void) {
    pen_tensor *x = INPUT(1, 2, 50, 100), *weight = INPUT(1, 100), *bias = INPUT(1, 100);
    pen_tensor *mean = OP(pen_reduce, x, PEN_MEAN), *centred = OP(pen_subtract, x, mean);
    pen_tensor *variance = OP(pen_scale, OP(pen_reduce, OP(pen_multiply, centred, centred), PEN_MEAN), 1, 1e-5f);
    pen_tensor *deviation = OP(pen_apply, variance, PEN_SQRT);
    keep(OP(pen_add, OP(pen_multiply, OP(pen_divide, OP(pen_subtract, x, mean), deviation), weight), bias));
}

static void plain_softmax(void) {
    pen_tensor *x = INPUT(1, 50, 100);
    pen_tensor *terms = OP(pen_apply, OP(pen_subtract, x, OP(pen_reduce, x, PEN_MAXIMUM)), PEN_EXP);
    keep(OP(pen_divide, terms, OP(pen_reduce, terms, PEN_SUM)));
}

static void linear_with_everything(void) {
    pen_tensor *x = INPUT(1, 2, 64, 96), *weight = INPUT(0.1f, 96, 96), *bias = INPUT(1, 96);
    pen_tensor *sum = OP(pen_add, x, OP(pen_add, OP(pen_matmul, x, OP(pen_transpose, weight), NULL), bias));
    keep(OP(pen_apply, sum, PEN_GELU));
}

// The norm must not be put off until its input has changed.
static void norm_whose_input_changes(void) {
    pen_tensor *x = INPUT(1, 40, 64), *weight = INPUT(1, 64), *normed = OP(pen_rms_norm, x, NULL, 1e-5f);
    EXPECT_OK(pen_scale(graph.program, x, x, 1, 1, &err));
    keep(OP(pen_multiply, normed, weight));
}

typedef struct {
    void (*record)(void);
    size_t steps;
} scenario;

static void play(void **state) {
    const scenario *s = *state;
    assert_int_equal(expect_same_optimized(s->record, PEN_BF16, 1, 0.03), s->steps);
    expect_same_optimized(s->record, PEN_FP32, 1, 2e-5);
}

static void a_cast_in_a_chain_rounds(void **state) {
    (void)state;
    graph_begin(test_device, PEN_FP32, 1, true);
    pen_tensor *x = INPUT(1, 40, 40), *narrow;
    EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(40, 40), PEN_BF16}, &narrow, &err));
    EXPECT_OK(pen_copy(graph.program, own(narrow), x, &err));
    pen_tensor *error = keep(OP(pen_subtract, narrow, x));
    assert_int_equal(graph_compile(), 1);
    graph_run();
    float *found = download(error);
    size_t rounded = 0;
    for (size_t i = 0; i < count_values(error); i++)
        rounded += found[i] != 0;
    assert_true(rounded > count_values(error) / 2);
    free(found);
    graph_end();
}

#define PATTERN(record, steps) SCENARIO(record, record, steps)

int main(void) {
    const struct CMUnitTest tests[] = {
        PATTERN(chain_of_six, 1),
        PATTERN(chain_in_place, 1),
        PATTERN(plain_rms_norm, 1),
        PATTERN(plain_layer_norm, 1),
        PATTERN(plain_softmax, 1),
        PATTERN(linear_with_everything, 1),
        PATTERN(norm_whose_input_changes, 3),
        cmocka_unit_test(a_cast_in_a_chain_rounds),
    };
    return EMULATOR_RUN(tests);
}
