// Ops written the plain way compile to few steps, and give the values that they give one by one.
#include <math.h>

#include "tests/graph/builder.h"
#include "tests/support/emulator_only.h"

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

static void norm_of_each_head(void) {
    pen_tensor *x = INPUT(1, 5, 192), *weight = INPUT(1, 64);
    keep(RESHAPE(OP(pen_multiply, OP(pen_rms_norm, RESHAPE(x, 5, 3, 64), NULL, 1e-5f), weight), 5, 192));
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

enum { BATCHES = 2, HEADS = 4, WIDTH = 32, HIDDEN = HEADS * WIDTH };

static pen_tensor *split_heads(pen_tensor *rows, int64_t heads) {
    return PERMUTE(RESHAPE(rows, BATCHES, -1, heads, WIDTH), 0, 2, 1, 3);
}

static void attend(pen_tensor *weights, pen_tensor *v) {
    keep(RESHAPE(PERMUTE(OP(pen_matmul, weights, v, NULL), 0, 2, 1, 3), BATCHES, -1, HIDDEN));
}

static void plain_attention(void) {
    pen_tensor *q = split_heads(INPUT(1, BATCHES, 50, HIDDEN), HEADS);
    pen_tensor *k = split_heads(INPUT(1, BATCHES, 70, HIDDEN), HEADS);
    pen_tensor *v = split_heads(INPUT(1, BATCHES, 70, HIDDEN), HEADS), *mask = INPUT(2, BATCHES, 1, 1, 70);
    pen_tensor *scores = CALL(PEN_DIVIDE, {OP(pen_matmul, q, OP(pen_transpose, k), NULL)}, {.scalar = 5.66});
    attend(OP(pen_softmax, OP(pen_add, scores, mask)), v);
}

// The three are columns of one matrix, whose rows run through the whole batch.
static void attention_of_one_projection(void) {
    pen_tensor *all = PERMUTE(RESHAPE(INPUT(1, BATCHES * 64, 3 * HIDDEN), BATCHES, 64, 3, HEADS, WIDTH), 2, 0, 3, 1, 4);
    pen_tensor *qkv[3];
    for (int64_t i = 0; i < 3; i++)
        qkv[i] = RESHAPE(OP(pen_slice, all, 0, i, i + 1, 1), BATCHES, HEADS, 64, WIDTH);
    attend(OP(pen_masked_softmax, OP(pen_matmul, qkv[0], OP(pen_transpose, qkv[1]), NULL), NULL, 0.2f), qkv[2]);
}

static pen_tensor *repeated_heads(void) {
    pen_tensor *heads = RESHAPE(split_heads(INPUT(1, BATCHES, 40, 2 * WIDTH), 2), BATCHES, 2, 1, 40, WIDTH);
    return RESHAPE(OP(pen_broadcast, heads, (int64_t[]){BATCHES, 2, 2, 40, WIDTH}, 5), BATCHES, HEADS, 40, WIDTH);
}

static void grouped_attention_with_hidden_keys(void) {
    pen_tensor *q = split_heads(INPUT(1, BATCHES, 40, HIDDEN), HEADS), *k = repeated_heads(), *v = repeated_heads();
    pen_tensor *hidden = CALL(PEN_GREATER, {INPUT(1, 40, 40)}, {.scalar = 0.5});
    pen_tensor *scores = OP(pen_scale, OP(pen_matmul, q, OP(pen_transpose, k), NULL), 0.2f, 0);
    attend(OP(pen_softmax, CALL(PEN_WHERE, {hidden}, {.scalar = -INFINITY}, {scores})), v);
}

// As a KV cache holds them: the heads are not side by side.
static pen_tensor *repeated_cache(void) {
    pen_tensor *heads = RESHAPE(INPUT(1, BATCHES, 2, 64, WIDTH), BATCHES, 2, 1, 64, WIDTH);
    return RESHAPE(OP(pen_broadcast, heads, (int64_t[]){BATCHES, 2, 2, 64, WIDTH}, 5), BATCHES, HEADS, 64, WIDTH);
}

static void grouped_attention_over_a_cache(void) {
    pen_tensor *q = INPUT(1, BATCHES, HEADS, 40, WIDTH), *k = repeated_cache(), *v = repeated_cache();
    keep(OP(pen_scaled_dot_product_attention, q, k, v, &(pen_attention_options){.scale = 0.2f}));
}

static pen_tensor *convert(pen_tensor *x, pen_function function, pen_format format) {
    pen_tensor_spec spec = {.format = format, .infer = PEN_INFER_SHAPE};
    pen_tensor *out;
    EXPECT_OK(pen_tensor_create(test_device, &spec, &out, &err));
    EXPECT_OK(pen_apply(graph.program, own(out), x, function, &err));
    return out;
}

static void norm_between(pen_function conversion) {
    pen_tensor *x = convert(INPUT(1, 50, 96), conversion, PEN_FP32), *weight = INPUT(1, 96);
    keep(OP(pen_multiply, weight, convert(OP(pen_rms_norm, x, NULL, 1e-5f), conversion, graph.format)));
}

static void norm_between_conversions(void) {
    norm_between(PEN_IDENTITY);
}

// As in T5: only the squares are of the widened values.
static void norm_that_widens_its_squares(void) {
    pen_tensor *x = INPUT(1, 50, 96), *squares = CALL(PEN_POW, {convert(x, PEN_CAST, PEN_FP32)}, {.scalar = 2});
    pen_tensor *variance = CALL(PEN_ADD, {OP(pen_reduce, squares, PEN_MEAN)}, {.scalar = 1e-5});
    keep(OP(pen_multiply, x, OP(pen_apply, variance, PEN_RSQRT)));
}

// The cast must round before the weight is applied.
static void norm_between_casts(void) {
    norm_between(PEN_CAST);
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

// A product with the identity, so that the sums are the inputs.
static void a_fused_gelu_errs_no_more_than_rounding(void **state) {
    (void)state;
    for (pen_function function = PEN_GELU; function <= PEN_GELU_TANH; function++) {
        graph_begin(test_device, PEN_BF16, 1, true);
        values one = values_all((pen_tensor_spec){PEN_SHAPE(32, 32), PEN_BF16}, 0);
        for (size_t i = 0; i < 32; i++)
            one.at[i * 33] = 1;
        values_upload(&one);
        pen_tensor *x = INPUT(3, 256, 32), *y = keep(OP(pen_apply, OP(pen_matmul, x, one.tensor, NULL), function));
        assert_int_equal(graph_compile(), 1);
        graph_run();
        float *in = download(x), *out = download(y);
        for (size_t i = 0; i < count_values(y); i++) {
            double v = in[i], inner = function == PEN_GELU ? erf(v * M_SQRT1_2)
                                                           : tanh(M_2_SQRTPI * M_SQRT1_2 * (v + 0.044715 * v * v * v));
            assert_true(fabs(out[i] - v / 2 * (1 + inner)) <= fmin(4e-4, 1e-3 * fabs(v)) + 0x1p-8 * fabsf(out[i]));
        }
        free(in);
        free(out);
        graph_end();
        values_free(&one);
    }
}

#define PATTERN(record, steps) SCENARIO(record, record, steps)

int main(void) {
    const struct CMUnitTest tests[] = {
        PATTERN(chain_of_six, 1),
        PATTERN(chain_in_place, 1),
        PATTERN(plain_rms_norm, 1),
        PATTERN(norm_of_each_head, 1),
        PATTERN(plain_layer_norm, 1),
        PATTERN(plain_softmax, 1),
        PATTERN(linear_with_everything, 1),
        PATTERN(plain_attention, 1),
        PATTERN(attention_of_one_projection, 1),
        PATTERN(grouped_attention_with_hidden_keys, 2),
        PATTERN(grouped_attention_over_a_cache, 1),
        PATTERN(norm_between_conversions, 1),
        PATTERN(norm_that_widens_its_squares, 1),
        PATTERN(norm_between_casts, 2),
        PATTERN(norm_whose_input_changes, 3),
        cmocka_unit_test(a_fused_gelu_errs_no_more_than_rounding),
        cmocka_unit_test(a_cast_in_a_chain_rounds),
    };
    return EMULATOR_RUN(tests);
}
