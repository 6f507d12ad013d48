// The quicker ways of norms and attention, for values whose range the compiler knows.
#include <math.h>

#include "penrose/debug.h"
#include "tests/graph/builder.h"

typedef struct {
    size_t rows, cols;
    bool centres;
    float spread, mean;
} norm_case;

static void expect_norm(const norm_case *c, const float *in, const float *weight, const float *bias, const float *out) {
    for (size_t row = 0; row < c->rows; row++, in += c->cols, out += c->cols) {
        double mean = 0, variance = 0;
        for (size_t i = 0; c->centres && i < c->cols; i++)
            mean += in[i] / (double)c->cols;
        for (size_t i = 0; i < c->cols; i++)
            variance += (in[i] - mean) * (in[i] - mean) / (double)c->cols;
        for (size_t i = 0; i < c->cols; i++) {
            double scaled = (in[i] - mean) / sqrt(variance + 1e-5) * weight[i];
            double wanted = scaled + (c->centres ? bias[i] : 0);
            if (!(fabs(out[i] - wanted) <= 0x1p-8 * fabs(wanted) + 3e-4 * (fabs(scaled) + 1)))
                fail_msg("%zux%zu: row %zu, column %zu is %g, not %g", c->rows, c->cols, row, i, out[i], wanted);
        }
    }
}

// The norm's input and its result must be values, so copies stand between them and what the test reads.
static void norms_match_their_definitions(void **state) {
    (void)state;
    static const norm_case cases[] = {{37, 96, true, 1, 0},     {64, 384, true, 1, 20},  {70, 32, false, 3, 1},
                                      {40, 608, false, 1, 0},   {33, 64, true, 0, 1000}, {8, 160, true, 1e-3f, 0},
                                      {4000, 32, true, 100, 0}, {2600, 64, false, 1, 0}, {32, 768, true, 0.18f, 256}};
    for (const norm_case *c = cases; c < cases + sizeof cases / sizeof *cases; c++) {
        graph_begin(test_device, PEN_BF16, c->rows, true);
        pen_tensor *x = frozen(INPUT(1, c->rows, c->cols)), *weight = frozen(INPUT(1, c->cols));
        pen_tensor *bias = frozen(INPUT(1, c->cols)), *seen = keep(OP(pen_scale, x, c->spread, c->mean));
        pen_tensor *y = OP(pen_scale, x, c->spread, c->mean);
        y = c->centres ? OP(pen_layer_norm, y, weight, bias, 1e-5f) : OP(pen_rms_norm, y, weight, 1e-5f);
        y = keep(OP(pen_apply, OP(pen_apply, y, PEN_NEGATIVE), PEN_NEGATIVE));
        size_t steps = graph_compile();
        assert_string_equal(pen_program_step_name(graph.program, steps - 2), "bounded_norm");
        graph_run();
        float *found[] = {download(seen), download(weight), download(bias), download(y)};
        expect_norm(c, found[0], found[1], found[2], found[3]);
        witness_bytes(found[3], count_values(y) * sizeof *found[3]);
        for (size_t i = 0; i < sizeof found / sizeof *found; i++)
            free(found[i]);
        graph_end();
    }
}

enum { WIDTH = 64, TOKENS = 230 };

static pen_tensor *project(pen_tensor *x) {
    pen_tensor *weight = frozen(INPUT(0.15f, WIDTH, WIDTH)), *bias = frozen(INPUT(0.3f, WIDTH));
    return OP(pen_matmul, x, weight, &(pen_matmul_options){.bias = bias, .fidelity = PEN_HIFI2});
}

// The last product would show a norm or an attention that left something in the padding.
static void layer(size_t mask_rows, double hidden_score) {
    pen_tensor *x = OP(pen_scale, frozen(INPUT(1, 2, TOKENS, WIDTH)), 1, 0), *weight = frozen(INPUT(0.7f, WIDTH));
    x = OP(pen_layer_norm, x, weight, weight, 1e-5f);
    pen_tensor *q = project(x), *k = project(x), *v = project(x), *mask = NULL;
    if (mask_rows) {
        mask = CALL(PEN_GREATER, {INPUT(1, 2, 1, mask_rows, TOKENS)}, {.scalar = 0});
        pen_tensor *scores;
        pen_operand choice[] = {{mask}, {.scalar = 0}, {.scalar = hidden_score}};
        pen_tensor_spec spec = {.format = PEN_BF16, .infer = PEN_INFER_SHAPE};
        EXPECT_OK(pen_tensor_create(graph.device, &spec, &scores, &err));
        EXPECT_OK(pen_elementwise(graph.program, mask = own(scores), PEN_WHERE, choice, 3, &err));
    }
    pen_tensor *y = OP(pen_scaled_dot_product_attention, q, k, v, &(pen_attention_options){mask, 0.18f, .heads = 2});
    keep(OP(pen_matmul, OP(pen_transpose, x), keep(y), NULL));
}

static void with_no_mask(void) {
    layer(0, 0);
}

static void with_hidden_keys(void) {
    layer(1, -INFINITY);
}

static void with_the_lowest_float_for_each_query(void) {
    layer(TOKENS, -0x1.fep127);
}

static void with_a_mask_that_only_weakens(void) {
    layer(1, -2);
}

// As in T5: no scale, and a mask that has a bias for each head where it shows a key.
static void with_biases_for_positions(void) {
    enum { FEW = 50 };
    pen_tensor *x = frozen(INPUT(1, FEW, WIDTH)), *qkv[3];
    for (int i = 0; i < 3; i++)
        qkv[i] = OP(pen_matmul, x, frozen(INPUT(0.06f, WIDTH, WIDTH)), NULL);
    pen_tensor *shown = CALL(PEN_GREATER, {INPUT(1, FEW)}, {.scalar = -0.5}), *biases = frozen(INPUT(2, 2, FEW, FEW));
    pen_tensor *mask = CALL(PEN_WHERE, {shown}, {biases}, {.scalar = -0x1.fep127});
    keep(OP(pen_scaled_dot_product_attention, qkv[0], qkv[1], qkv[2], &(pen_attention_options){mask, 1, .heads = 2}));
}

static void surveyed_scores_start_from_a_mask_too(void **state) {
    (void)state;
    expect_same_optimized(with_biases_for_positions, PEN_BF16, 1, 0.01);
}

static void attention_matches_its_exact_form(void **state) {
    (void)state;
    void (*const layers[])(void) = {with_no_mask, with_hidden_keys, with_the_lowest_float_for_each_query,
                                    with_a_mask_that_only_weakens};
    for (size_t i = 0; i < sizeof layers / sizeof *layers; i++)
        expect_same_optimized(layers[i], PEN_BF16, i, 0.02);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(norms_match_their_definitions),
        cmocka_unit_test(surveyed_scores_start_from_a_mask_too),
        cmocka_unit_test(attention_matches_its_exact_form),
    };
    return WITNESS_RUN("tests/graph/digests/bounded.txt", tests);
}
