// Products with quantized weights, fused as a model's are, give the values that their widened weights give op by op.
#include "tests/support/quantized.h"

#include <math.h>

#include "tests/graph/builder.h"

static const pen_matmul_options by_weights = {.fidelity = PEN_FIDELITY_WEIGHTS};

static bool widens; // the weights are replaced by their values

static pen_tensor *weights_of(pen_tensor_spec spec) {
    values made = values_quantized(spec, &graph.seed, 1 / sqrtf((float)spec.shape[spec.rank - 2]));
    if (widens) {
        pen_tensor_free(made.tensor);
        spec.format = PEN_BF16;
        spec.order = PEN_STORE_TILE_COLUMNS;
        EXPECT_OK(pen_tensor_create(test_device, &spec, &made.tensor, &err));
        values_upload(&made);
    }
    free(made.at);
    return own(made.tensor);
}

static pen_tensor *linear(const pen_tensor *x, size_t cols, pen_format format) {
    const pen_tensor_spec *spec = pen_tensor_describe(x);
    pen_tensor *weights = weights_of((pen_tensor_spec){PEN_SHAPE(spec->shape[spec->rank - 1], cols), format});
    return OP(pen_matmul, x, weights, &by_weights);
}

typedef struct {
    void (*record)(size_t rows);
    size_t rows, steps; // 0 steps are any number
} scenario;

static void projections(size_t rows) {
    pen_tensor *x = INPUT(30, rows, 1280), *weight = INPUT(1, 1280);
    x = OP(pen_rms_norm, x, weight, 1e-5f);
    keep(linear(x, 200, PEN_Q4_K));
    keep(linear(x, 40, PEN_Q5_0));
    keep(linear(x, 64, PEN_Q6_K));
}

static void mlp(size_t rows) {
    pen_tensor *x = INPUT(1, rows, 160), *both = linear(x, 2 * 288, PEN_Q4_0);
    pen_tensor *gate = OP(pen_slice, both, -1, 0, 288, 1);
    pen_tensor *hidden = OP(pen_silu_multiply, gate, OP(pen_slice, both, -1, 288, 2 * 288, 1));
    keep(OP(pen_add, x, linear(hidden, 160, PEN_Q8_0)));
}

// Enough columns that each core has several.
static void wide_with_an_activation(size_t rows) {
    pen_tensor *bias = INPUT(1, 2900), *sums = OP(pen_add, linear(INPUT(1, rows, 96), 2900, PEN_Q5_1), bias);
    keep(OP(pen_apply, sums, PEN_GELU));
}

static void experts(size_t rows) {
    pen_tensor *chosen, *x = INPUT(1, rows, 256), *shares = INPUT(1, rows, 2);
    EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(rows, 2), PEN_INT32}, &chosen, &err));
    EXPECT_OK(pen_tensor_write(own(chosen), &(pen_matrix){(int32_t[]){2, 0, 1, 2}, PEN_INT32, rows, 2, 2, 1}, &err));
    pen_experts mixture = {.activation = PEN_SILU};
    mixture.gate = weights_of((pen_tensor_spec){PEN_SHAPE(3, 256, 96), PEN_Q3_K});
    mixture.up = weights_of((pen_tensor_spec){PEN_SHAPE(3, 256, 96), PEN_Q4_K});
    mixture.down = weights_of((pen_tensor_spec){PEN_SHAPE(3, 96, 64), PEN_Q4_1});
    keep(OP(pen_expert_mlp, x, &mixture, chosen, shares));
    keep(OP(pen_expert_matmul, x, weights_of((pen_tensor_spec){PEN_SHAPE(3, 256, 40), PEN_MXFP4}), chosen));
}

static void play(void **state) {
    enum { MOST_KEPT = 8 };
    const scenario *s = *state;
    float *expected[MOST_KEPT] = {0};
    for (int pass = 0; pass < 2; pass++) {
        widens = !pass;
        graph_begin(test_device, PEN_BF16, 1, pass);
        s->record(s->rows);
        size_t steps = graph_compile();
        if (pass && s->steps)
            assert_int_equal(steps, s->steps);
        graph_run();
        assert_true(graph.count <= MOST_KEPT);
        for (size_t i = 0; i < graph.count; i++) {
            float *found = download(graph.tensors[i]), largest = 0, error = 0;
            size_t count = count_values(graph.tensors[i]);
            if (!pass) {
                expected[i] = found;
                continue;
            }
            witness_bytes(found, count * sizeof *found);
            for (size_t j = 0; j < count; j++) {
                assert_true(isfinite(found[j]));
                largest = fmaxf(largest, fabsf(expected[i][j]));
                error = fmaxf(error, fabsf(found[j] - expected[i][j]));
            }
            if (error > 0.02f * largest)
                fail_msg("result %zu is off by %g, and reaches %g", i, error, largest);
            free(found);
            free(expected[i]);
        }
        graph_end();
    }
}

static void a_row_that_is_not_finite_fails_the_run(void **state) {
    (void)state;
    widens = false;
    for (size_t i = 0; i < 6; i++) {
        graph_begin(test_device, PEN_BF16, i, true);
        values rows = values_all((pen_tensor_spec){PEN_SHAPE(i % 2 ? 5 : 1, 288), PEN_BF16}, 1);
        rows.at[rows.count - 1 - 50 * i] = (float[]){NAN, INFINITY, 0x1p60f}[i / 2];
        values_upload(&rows);
        keep(linear(keep(OP(pen_scale, rows.tensor, -1, 0)), 40, PEN_Q4_0));
        values_free(&rows);
        graph_compile();
        EXPECT_ERROR(pen_program_run(graph.program, NULL, 0, &err), PEN_ERR_DEVICE, "NaN");
        graph_end();
    }
}

// A board of one column of cores has room for so few columns that this takes several slices.
static void slices_give_the_bits_of_the_whole(void **state) {
    (void)state;
    pen_device *devices[2] = {test_device};
    EXPECT_OK(pen_device_open("emu:columns=0x1,banks=0xff", &devices[1], &graph.err));
    float *found[2];
    widens = false;
    for (size_t i = 0; i < 2; i++) {
        test_device = devices[i];
        graph_begin(test_device, PEN_BF16, 1, true);
        pen_tensor *x = INPUT(1, 33, 1024), *residual = INPUT(1, 33, 2100);
        pen_tensor *sum = keep(OP(pen_add, linear(x, 2100, PEN_Q4_K), residual));
        assert_true(i ? graph_compile() > 2 : graph_compile() == 2);
        graph_run();
        found[i] = download(sum);
        graph_end();
    }
    test_device = devices[0];
    pen_device_close(devices[1]);
    assert_memory_equal(found[0], found[1], sizeof(float) * 33 * 2100);
    free(found[0]);
    free(found[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENARIO(projections_of_a_token, projections, 1, 1),
        SCENARIO(projections_of_five_tokens, projections, 5, 4),
        SCENARIO(mlp_of_a_token, mlp, 1, 2),
        SCENARIO(mlp_of_eight_tokens, mlp, 8, 0),
        SCENARIO(mlp_of_a_prompt, mlp, 40, 0),
        SCENARIO(wide_product_of_a_token, wide_with_an_activation, 1, 1),
        SCENARIO(wide_product_of_twelve_tokens, wide_with_an_activation, 12, 0),
        SCENARIO(experts_of_a_token, experts, 1, 0),
        SCENARIO(experts_of_two_tokens, experts, 2, 0),
        cmocka_unit_test(a_row_that_is_not_finite_fails_the_run),
        cmocka_unit_test(slices_give_the_bits_of_the_whole),
    };
    return WITNESS_RUN("tests/graph/digests/quantized.txt", tests);
}
