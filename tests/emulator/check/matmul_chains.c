// Products that lean on the matmul's waits: large blocks on few cores, and steps that need the one before.
#include "tests/support/marks.h"
#include "tests/support/values.h"

typedef struct {
    size_t m, k, n;
    pen_format weights, addend;
    pen_matmul_options options;
    bool has_bias; // of zeros
} product;

// Ones times 1/k, which is a power of two, plus ones; and then the same again, in place of the first addend.
static void check_chain(product p) {
    values first = values_all((pen_tensor_spec){PEN_SHAPE(p.m, p.k), PEN_BF16, 0}, 1);
    values left = values_for_output((pen_tensor_spec){PEN_SHAPE(p.m, p.k), PEN_BF16, 0});
    values right =
        values_all((pen_tensor_spec){PEN_SHAPE(p.k, p.n), p.weights, PEN_STORE_TILE_COLUMNS}, 1.0F / (float)p.k);
    values sum = values_all((pen_tensor_spec){PEN_SHAPE(p.m, p.n), p.addend, 0}, 1);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(p.m, p.n), p.addend, 0});
    values bias = values_all((pen_tensor_spec){PEN_SHAPE(p.n), PEN_BF16}, 0);
    p.options.bias = p.has_bias ? bias.tensor : NULL;
    pen_matmul_options there = p.options, back = p.options;
    there.addend = sum.tensor;
    back.addend = out.tensor;
    RUN(pen_copy(program, left.tensor, first.tensor, &err) ||
        pen_matmul(program, out.tensor, left.tensor, right.tensor, &there, &err) ||
        pen_matmul(program, sum.tensor, first.tensor, right.tensor, &back, &err));
    values_download(&sum);
    for (size_t i = 0; i < sum.count; i++)
        assert_float_equal(sum.at[i], 3, 0.1);
    VALUES_FREE(&first, &left, &right, &sum, &out, &bias);
}

static void chains_of_products(void **state) {
    (void)state;
    static const product products[] = {
        {1, 512, 1024, PEN_BFP8, PEN_FP32, {.fidelity = PEN_LOFI}},
        {128, 256, 256, PEN_BFP8, PEN_BF16, {.fidelity = PEN_LOFI}},
        {256, 64, 256, PEN_BFP8, PEN_FP32, {.fidelity = PEN_LOFI, .cores = 1}},
        {256, 64, 256, PEN_BFP8, PEN_BF16, {.fidelity = PEN_LOFI, .cores = 1}},
        {512, 1024, 512, PEN_BFP8, PEN_FP32, {.fidelity = PEN_LOFI, .cores = 4}},
        {64, 4096, 1024, PEN_BFP8, PEN_FP32, {.fidelity = PEN_LOFI, .cores = 1}}, // leaves the output little room
        {64, 4096, 1024, PEN_BFP8, PEN_FP32, {.fidelity = PEN_LOFI, .cores = 1, .activation = PEN_ABS}},
        {256, 64, 256, PEN_BFP8, PEN_BF16, {.fidelity = PEN_LOFI, .cores = 1, .activation = PEN_ABS}, true},
        {256, 512, 256, PEN_BFP8, PEN_FP32, {.fidelity = PEN_LOFI, .cores = 1, .activation = PEN_ABS}, true},
        {256, 512, 256, PEN_BFP8, PEN_BF16, {.fidelity = PEN_LOFI, .cores = 2, .activation = PEN_RELU}, true},
    };
    for (size_t i = 0; i < sizeof products / sizeof *products; i++)
        check_chain(products[i]);
}

// Each page of plain rows is the only one of its buffer, so the sender reads the next into the place that it has sent.
static void a_sender_fills_one_page_again_and_again(void **state) {
    (void)state;
    enum { M = 64, K = 2048, N = 64 };
    values left = values_all((pen_tensor_spec){PEN_SHAPE(M, K), PEN_BF16, PEN_STORE_ROWS}, 1);
    values right = values_all((pen_tensor_spec){PEN_SHAPE(K, N), PEN_BFP8, PEN_STORE_TILE_COLUMNS}, 1.0F / K);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(M, N), PEN_FP32, PEN_STORE_ROWS});
    pen_matmul_options options = {.fidelity = PEN_LOFI, .cores = 2};
    RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, &options, &err));
    values_download(&out);
    for (size_t i = 0; i < out.count; i++)
        assert_float_equal(out.at[i], 1, 0.1);
    VALUES_FREE(&left, &right, &out);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(chains_of_products),
                                       cmocka_unit_test(a_sender_fills_one_page_again_and_again)};
    return EMULATOR_RUN(tests);
}
