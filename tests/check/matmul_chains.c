// Products that lean on the matmul's waits: large blocks on few cores, and steps that need the one before.
#include "tests/support/marks.h"
#include "tests/support/values.h"

typedef struct {
    size_t m, k, n;
    pen_format weights, addend;
    pen_matmul_options options;
} product;

// Ones times 1/k, which is a power of two, plus ones; and then the same again, in place of the first addend.
static void check_chain(product p) {
    values first = values_all((pen_tensor_spec){PEN_SHAPE(p.m, p.k), PEN_BF16, 0}, 1);
    values left = values_for_output((pen_tensor_spec){PEN_SHAPE(p.m, p.k), PEN_BF16, 0});
    values right =
        values_all((pen_tensor_spec){PEN_SHAPE(p.k, p.n), p.weights, PEN_STORE_TILE_COLUMNS}, 1.0F / (float)p.k);
    values sum = values_all((pen_tensor_spec){PEN_SHAPE(p.m, p.n), p.addend, 0}, 1);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(p.m, p.n), p.addend, 0});
    pen_matmul_options there = p.options, back = p.options;
    there.addend = sum.tensor;
    back.addend = out.tensor;
    RUN(pen_copy(program, left.tensor, first.tensor, &err) ||
        pen_matmul(program, out.tensor, left.tensor, right.tensor, &there, &err) ||
        pen_matmul(program, sum.tensor, first.tensor, right.tensor, &back, &err));
    values_download(&sum);
    for (size_t i = 0; i < sum.count; i++)
        assert_float_equal(sum.at[i], 3, 0.1);
    VALUES_FREE(&first, &left, &right, &sum, &out);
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
    };
    for (size_t i = 0; i < sizeof products / sizeof *products; i++)
        check_chain(products[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(chains_of_products)};
    return EMULATOR_RUN(tests);
}
