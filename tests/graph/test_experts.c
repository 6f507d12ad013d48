// Mixtures of experts against their definition in fp64: one token by slots, and many by groups.
#include <math.h>

#include "penrose/quantized.h"
#include "tests/graph/builder.h"
#include "tests/support/quantized.h"

typedef struct {
    size_t tokens, k, experts, depth, width;
    pen_format rows, weights;
    size_t steps; // of the MLP with a residual; 0 for any number
} sizes;

static const sizes cases[] = {
    {1, 3, 5, 64, 96, PEN_BF16, PEN_BFP8, 3}, {1, 20, 24, 32, 32, PEN_FP32, PEN_BF16, 3},
    {1, 1, 2, 1120, 32, PEN_BF16, PEN_BFP4},  {1, 2, 4, 70, 33, PEN_BF16, PEN_BFP8},
    {70, 2, 3, 300, 100, PEN_BF16, PEN_BFP8}, {5, 4, 40, 64, 290, PEN_FP32, PEN_BF16},
    {3, 2, 4, 64, 32, PEN_BF16, PEN_Q4_0},    {2, 2, 7, 32, 64, PEN_FP32, PEN_IQ4_NL},
    {40, 2, 3, 32, 32, PEN_BF16, PEN_Q8_0},
};

static values random_weights(const sizes *s, size_t depth, size_t width) {
    pen_tensor_spec spec = {PEN_SHAPE(s->experts, depth, width), s->weights, PEN_STORE_TILE_COLUMNS};
    return (pen_block_values(s->weights) ? values_quantized : values_random)(spec, &graph.seed,
                                                                             1 / sqrtf((float)depth));
}

// Expert 1 is never chosen, and a token may choose another twice. Some indices count from the end.
static pen_tensor *choose(const sizes *s, int32_t *chosen) {
    pen_tensor *tensor;
    pen_format format = s->rows == PEN_FP32 ? PEN_INT32 : PEN_UINT32;
    int32_t given[s->tokens * s->k];
    for (size_t i = 0; i < s->tokens * s->k; i++) {
        chosen[i] = (int32_t)(test_random(&graph.seed) % s->experts);
        chosen[i] -= chosen[i] == 1;
        given[i] = chosen[i] - (format == PEN_INT32 && i % 3 == 0 ? (int32_t)s->experts : 0);
    }
    EXPECT_OK(pen_tensor_create(graph.device, &(pen_tensor_spec){PEN_SHAPE(s->tokens, s->k), format}, &tensor, &err));
    EXPECT_OK(pen_tensor_write(own(tensor), &(pen_matrix){given, format, s->tokens, s->k, (ptrdiff_t)s->k, 1}, &err));
    return tensor;
}

static double product(const float *row, const values *weights, int32_t expert, size_t col) {
    double sum = 0;
    for (size_t i = 0; i < weights->rows; i++)
        sum += (double)row[i] * weights->at[(expert * weights->rows + i) * weights->cols + col];
    return sum;
}

// Products with block floats keep 7 bits of each input. All values are near 1.
static void expect_result(const sizes *s, const pen_tensor *out, double *expected) {
    graph_run();
    float *found = download(out);
    witness_bytes(found, count_values(out) * sizeof *found);
    for (size_t i = 0; i < count_values(out); i++)
        if (!(fabs(found[i] - expected[i]) <= (s->weights == PEN_BF16 ? 0.01 : 0.02) * (1 + fabs(expected[i]))))
            fail_msg("case %d: value %zu is %g, and not %g", (int)(s - cases), i, found[i], expected[i]);
    free(found);
    free(expected);
    graph_end();
}

static void products_with_shared_and_own_inputs(void **state) {
    (void)state;
    for (size_t i = 0; i < 2 * sizeof cases / sizeof *cases; i++) {
        const sizes *s = &cases[i / 2];
        size_t inputs = i % 2 ? s->k : 1;
        int32_t chosen[s->tokens * s->k];
        graph_begin(test_device, s->rows, i, true);
        values x = values_random((pen_tensor_spec){PEN_SHAPE(s->tokens, inputs * s->depth), s->rows}, &graph.seed, 1);
        values weights = random_weights(s, s->depth, s->width);
        pen_tensor *out = keep(OP(pen_expert_matmul, x.tensor, weights.tensor, choose(s, chosen)));
        double *expected = calloc(count_values(out), sizeof *expected);
        for (size_t choice = 0; choice < s->tokens * s->k; choice++)
            for (size_t col = 0; col < s->width; col++)
                expected[choice * s->width + col] =
                    product(x.at + choice * inputs / s->k * s->depth, &weights, chosen[choice], col);
        expect_result(s, out, expected);
        VALUES_FREE(&x, &weights);
    }
}

static void gated_mlps_with_a_residual(void **state) {
    (void)state;
    for (const sizes *s = cases; s < cases + sizeof cases / sizeof *cases; s++) {
        int32_t chosen[s->tokens * s->k];
        graph_begin(test_device, s->rows, s - cases, true);
        values x = values_random((pen_tensor_spec){PEN_SHAPE(s->tokens, s->depth), s->rows}, &graph.seed, 1);
        values shares = values_random((pen_tensor_spec){PEN_SHAPE(s->tokens, s->k), PEN_FP32}, &graph.seed, 0.2f);
        values gate = random_weights(s, s->depth, s->width), up = random_weights(s, s->depth, s->width);
        values down = random_weights(s, s->width, s->depth);
        pen_experts experts = {gate.tensor, up.tensor, down.tensor, PEN_SILU};
        pen_tensor *mixed = OP(pen_expert_mlp, x.tensor, &experts, choose(s, chosen), shares.tensor);
        pen_tensor *out = keep(OP(pen_add, mixed, x.tensor));
        double *expected = calloc(x.count, sizeof *expected);
        for (size_t choice = 0; choice < shares.count; choice++) {
            size_t first = choice / s->k * s->depth;
            float hidden[s->width];
            for (size_t col = 0; col < s->width; col++) {
                double g = product(x.at + first, &gate, chosen[choice], col);
                hidden[col] = (float)(g / (1 + exp(-g)) * product(x.at + first, &up, chosen[choice], col));
            }
            for (size_t col = 0; col < s->depth; col++)
                expected[first + col] += shares.at[choice] * product(hidden, &down, chosen[choice], col) +
                                         (choice % s->k ? 0 : x.at[first + col]);
        }
        if (s->steps)
            assert_int_equal(graph_compile(), s->steps);
        expect_result(s, out, expected);
        VALUES_FREE(&x, &shares, &gate, &up, &down);
    }
}

static void a_missing_expert_or_nan_fails_the_run(void **state) {
    (void)state;
    for (size_t i = 0; i < 4; i++) {
        bool has_nan = i % 2;
        sizes s = {i < 2 ? 1 : 40, 2, 3, 64, 32, PEN_BF16, PEN_BFP8}, fewer = s;
        int32_t chosen[s.tokens * s.k];
        fewer.experts -= has_nan ? 0 : 2;
        graph_begin(test_device, s.rows, 2, true);
        values x = values_all((pen_tensor_spec){PEN_SHAPE(s.tokens, s.depth), s.rows}, 1);
        values weights = random_weights(&fewer, s.depth, s.width);
        x.at[x.count - 1] = has_nan ? NAN : 1;
        values_upload(&x);
        s.experts = has_nan ? s.experts : 1000;
        pen_tensor *computed = OP(pen_scale, x.tensor, 2, 0);
        keep(OP(pen_expert_matmul, computed, weights.tensor, choose(&s, chosen)));
        graph_compile();
        EXPECT_ERROR(pen_program_run(graph.program, NULL, 0, &err), PEN_ERR_DEVICE, has_nan ? "NaN" : "out of range");
        graph_end();
        VALUES_FREE(&x, &weights);
    }
}

static void unfit_operands_are_refused(void **state) {
    (void)state;
    sizes s = {2, 2, 3, 64, 32, PEN_BF16, PEN_FP32};
    int32_t numbers[4];
    graph_begin(test_device, s.rows, 1, true);
    values exact = random_weights(&s, s.depth, s.width);
    s.weights = PEN_BFP8;
    values weights = random_weights(&s, s.depth, s.width);
    pen_tensor *chosen = choose(&s, numbers), *x = INPUT(1, 2, 64), *out = result();
    pen_experts experts = {weights.tensor, weights.tensor, weights.tensor, PEN_SILU};
    REFUSED(PEN_ERR_ARGUMENT, "not fp32", pen_expert_matmul(program, out, x, exact.tensor, chosen, &err));
    REFUSED(PEN_ERR_ARGUMENT, "neither",
            pen_expert_matmul(program, out, INPUT(1, 2, 96), weights.tensor, chosen, &err));
    REFUSED(PEN_ERR_ARGUMENT, "each row",
            pen_expert_matmul(program, out, INPUT(1, 3, 64), weights.tensor, chosen, &err));
    REFUSED(PEN_ERR_ARGUMENT, "do not fit", pen_expert_mlp(program, out, x, &experts, chosen, x, &err));
    graph_end();
    VALUES_FREE(&exact, &weights);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_with_shared_and_own_inputs),
        cmocka_unit_test(gated_mlps_with_a_residual),
        cmocka_unit_test(a_missing_expert_or_nan_fails_the_run),
        cmocka_unit_test(unfit_operands_are_refused),
    };
    return WITNESS_RUN("tests/graph/digests/experts.txt", tests);
}
