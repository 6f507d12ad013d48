// Products of one left operand become one step, and give the bytes that they give one by one.
#include "tests/graph/builder.h"

typedef enum { BY_COLUMNS, BY_ROWS, TRANSPOSED, UNLIKE, HUGE_VALUES, COMPUTED } weights;

typedef struct {
    weights kind;
    uint32_t count, cores;
    bool has_bias;
    size_t steps;
} scenario;

static const scenario *playing;

// The sum of each product's columns stands for its readers.
static void record(void) {
    static const size_t widths[] = {96, 32, 64, 32};
    pen_tensor *x = INPUT(1, 2, 40, 70);
    for (uint32_t i = 0; i < playing->count; i++) {
        weights kind = playing->kind;
        pen_tensor_spec spec = {PEN_SHAPE(kind == TRANSPOSED ? widths[i] : 70, kind == TRANSPOSED ? 70 : widths[i])};
        spec.order = kind == BY_COLUMNS || (kind == UNLIKE && i) ? PEN_STORE_TILE_COLUMNS : PEN_STORE_TILE_ROWS;
        pen_tensor *weight = input_of(spec, kind == HUGE_VALUES && i ? 1e20f : 0.1f);
        pen_matmul_options options = {playing->has_bias ? INPUT(1, widths[i]) : NULL, .cores = playing->cores};
        weight = kind == TRANSPOSED ? OP(pen_transpose, weight) : weight;
        weight = kind == COMPUTED ? OP(pen_softmax, weight) : weight;
        keep(OP(pen_reduce, OP(pen_matmul, x, weight, &options), PEN_SUM));
    }
}

static void play(void **state) {
    playing = *state;
    assert_int_equal(expect_same_optimized(record, PEN_BF16, 1, 0), playing->steps + playing->count);
    graph_begin(test_device, PEN_BF16, 1, true);
    record();
    graph_compile();
    graph_run();
    float *last = download(graph.tensors[graph.count - 1]);
    witness_bytes(last, count_values(graph.tensors[graph.count - 1]) * sizeof *last);
    free(last);
    graph_end();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCENARIO(three_with_biases, BY_COLUMNS, 3, 0, true, 1),
        SCENARIO(three_on_one_core, BY_COLUMNS, 3, 1, true, 1),
        SCENARIO(three_stored_by_rows, BY_ROWS, 3, 2, true, 1),
        SCENARIO(two_transposed, TRANSPOSED, 2, 2, false, 1),
        SCENARIO(four_take_two_steps, BY_ROWS, 4, 0, false, 2),
        SCENARIO(weights_in_other_orders_stay_apart, UNLIKE, 2, 0, true, 2),
        SCENARIO(so_does_a_huge_weight, HUGE_VALUES, 2, 0, true, 2),
        SCENARIO(and_one_that_is_computed_in_between, COMPUTED, 2, 0, false, 4),
    };
    return WITNESS_RUN("tests/graph/digests/joined_products.txt", tests);
}
