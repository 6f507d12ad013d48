// The ops of one token, written the plain way, compile to few steps and give the values that they give one by one.
#include <math.h>

#include "tests/graph/builder.h"
#include "tests/support/emulator_only.h"

static const pen_matmul_options by_weights = {.fidelity = PEN_FIDELITY_WEIGHTS};

static pen_tensor *input_as(pen_format format, pen_tensor_spec spec, float deviation) {
    pen_format usual = graph.format;
    graph.format = format;
    pen_tensor *tensor = input_of(spec, deviation);
    graph.format = usual;
    return tensor;
}

// The weights are not kept, so that the tests do not spend their time reading them back.
static pen_tensor *linear(const pen_tensor *x, size_t cols, pen_format format) {
    size_t depth = count_values(x);
    pen_tensor_spec spec = {PEN_SHAPE(depth, cols), .order = PEN_STORE_TILE_COLUMNS};
    pen_tensor *weights = input_as(format, spec, 1 / sqrtf((float)depth));
    graph.kept[graph.count - 1] = false;
    return OP(pen_matmul, x, weights, &by_weights);
}

static pen_tensor *columns(const pen_tensor *row, int64_t first, int64_t count) {
    return OP(pen_slice, row, -1, first, first + count, 1);
}

static pen_tensor *add_input(const pen_tensor *row) {
    return OP(pen_add, row, INPUT(1, count_values(row)));
}

static pen_tensor *normed_input(size_t length) {
    pen_tensor *x = INPUT(30, 1, length);
    x = OP(pen_rms_norm, x, NULL, 1e-5f);
    return OP(pen_multiply, x, INPUT(1, length));
}

static void three_products_of_a_norm(void) {
    pen_tensor *x = normed_input(100);
    keep(add_input(linear(x, 300, PEN_BFP8)));
    keep(add_input(linear(x, 64, PEN_BFP4)));
    keep(add_input(linear(x, 70, PEN_BF16)));
}

static void gate_and_up_apart(void) {
    pen_tensor *x = normed_input(1100), *gate = OP(pen_apply, linear(x, 75, PEN_BFP8), PEN_SILU);
    keep(OP(pen_multiply, gate, linear(x, 75, PEN_BFP8)));
}

static void gate_and_up_side_by_side(void) {
    pen_tensor *both = add_input(linear(normed_input(96), 2 * 96, PEN_BFP8)), *gate = columns(both, 0, 96);
    keep(OP(pen_gate, gate, columns(both, 96, 96), PEN_GELU));
}

static void residual_in_place(void) {
    pen_tensor *x = INPUT(1, 1, 200), *product = add_input(linear(INPUT(1, 1, 700), 200, PEN_BFP8));
    EXPECT_OK(pen_add(graph.program, x, x, product, &err));
}

// The padding of a sigmoid is not zero by itself, and the second product would read it.
static void chain_of_products(void) {
    pen_tensor *x = OP(pen_apply, linear(INPUT(1, 40), 1000, PEN_BFP8), PEN_SIGMOID);
    keep(linear(OP(pen_rms_norm, x, NULL, 0), 33, PEN_BFP8));
}

// The second product's row changes after the first, so it cannot join it.
static void row_that_changes(void) {
    pen_tensor *x = INPUT(1, 64), *row = INPUT(1, 64);
    keep(add_input(linear(x, 64, PEN_BFP8)));
    EXPECT_OK(pen_scale(graph.program, row, row, -2, 0, &err));
    keep(OP(pen_add, linear(x, 64, PEN_BFP8), row));
}

static pen_tensor *indices_of(pen_format format, size_t count, int32_t *numbers) {
    pen_tensor *indices;
    EXPECT_OK(pen_tensor_create(graph.device, &(pen_tensor_spec){PEN_SHAPE(count), format}, &indices, &err));
    EXPECT_OK(pen_tensor_write(own(indices), &(pen_matrix){numbers, format, 1, count, (ptrdiff_t)count, 1}, &err));
    return indices;
}

static pen_tensor *expert(const pen_tensor *x, size_t cols, const pen_tensor *index) {
    pen_tensor_spec spec = {PEN_SHAPE(5, count_values(x), cols), .order = PEN_STORE_TILE_COLUMNS};
    pen_tensor *experts = input_as(PEN_BFP8, spec, 0.1f);
    return OP(pen_matmul, x, OP(pen_index_select, experts, 0, index), &by_weights);
}

static void experts_by_index(void) {
    pen_tensor *x = INPUT(1, 1, 70), *chosen = indices_of(PEN_INT32, 3, (int32_t[]){0, 3, -4});
    for (int64_t i = 1; i < 3; i++) {
        pen_tensor *index = OP(pen_slice, chosen, 0, i, i + 1, 1), *gate = expert(x, 100, index);
        keep(expert(OP(pen_silu_multiply, gate, expert(x, 100, index)), 70, index));
    }
}

static void an_index_past_the_experts_fails_the_run(void **state) {
    (void)state;
    graph_begin(test_device, PEN_BF16, 1, true);
    pen_tensor *index = indices_of(PEN_UINT32, 1, (int32_t[]){5});
    keep(expert(INPUT(1, 1, 64), 256, index));
    assert_int_equal(graph_compile(), 1);
    EXPECT_ERROR(pen_program_run(graph.program, NULL, 0, &err), PEN_ERR_DEVICE, "out of range");
    graph_end();
}

// The two halves of the cosines differ, as nothing in the graph says that they are equal.
static void rope_from_parts(pen_tensor *x, size_t rows, int64_t half, float sign) {
    pen_tensor *cosines = INPUT(1, rows, 2 * half), *sines = INPUT(1, rows, 2 * half);
    const pen_tensor *halves[2] = {OP(pen_scale, columns(x, half, half), sign, 0)};
    halves[1] = columns(x, 0, half);
    pen_tensor *turned = OP(pen_multiply, sines, OP(pen_concatenate, halves, 2, -1));
    keep(OP(pen_add, OP(pen_multiply, x, cosines), turned));
}

static void plain_rope(void) {
    rope_from_parts(INPUT(1, 2, 3, 40, 128), 40, 64, -1);
    rope_from_parts(INPUT(1, 3, 1, 64), 1, 32, -1);
    rope_from_parts(INPUT(1, 3, 5, 64), 1, 32, -1);
}

static void rope_of_narrow_heads_and_no_rope(void) {
    rope_from_parts(INPUT(1, 3, 7, 40), 7, 20, -1);
    rope_from_parts(INPUT(1, 7, 64), 7, 32, 1);
}

enum { HEADS = 4, KEY_HEADS = 2, WIDTH = 64, KEY_COLS = KEY_HEADS * WIDTH, CONTEXT = 96, POSITION = 41 };

static pen_tensor *cache_of(pen_tensor_spec spec) {
    spec.order = PEN_STORE_TILE_ROWS;
    return input_as(PEN_BF16, spec, 1);
}

static void token_with_a_cache(void) {
    pen_tensor *cache = cache_of((pen_tensor_spec){PEN_SHAPE(2 * KEY_HEADS, CONTEXT, WIDTH)});
    pen_tensor *qkv = INPUT(1, 1, HEADS * WIDTH + 2 * KEY_COLS), *angles = INPUT(0.5f, 1, WIDTH);
    pen_tensor *q = OP(pen_rope, columns(qkv, 0, HEADS * WIDTH), angles);
    pen_tensor *k = OP(pen_rope, columns(qkv, HEADS * WIDTH, KEY_COLS), angles);
    pen_tensor *v = columns(qkv, HEADS * WIDTH + KEY_COLS, KEY_COLS);
    EXPECT_OK(pen_cache_append_apart(graph.program, cache, k, v, (pen_number){POSITION}, &err));
    keep(OP(pen_attention, q, cache, (pen_number){POSITION}, 0.125f));
}

static void append_and_attend(uint32_t appended_at) {
    pen_tensor *cache = cache_of((pen_tensor_spec){PEN_SHAPE(2 * KEY_HEADS, CONTEXT, WIDTH)});
    EXPECT_OK(pen_cache_append(graph.program, cache, INPUT(1, 1, 2 * KEY_COLS), (pen_number){appended_at}, &err));
    keep(OP(pen_attention, INPUT(1, 1, HEADS * WIDTH), cache, (pen_number){POSITION}, 0.125f));
}

static void token_without_rope(void) {
    append_and_attend(POSITION);
}

static void token_at_another_position(void) {
    append_and_attend(POSITION - 1);
}

// As llama.cpp has it: separate weights, caches written by an index, and a mask over their first rows.
static void layer_with_indexed_caches(void) {
    enum { HIDDEN = 160, SEEN = 64 };
    pen_tensor *caches[2], *seen[2], *index = indices_of(PEN_UINT32, 1, (int32_t[]){POSITION});
    pen_tensor *angles = INPUT(0.5f, 1, WIDTH), *x = normed_input(HIDDEN);
    pen_tensor *q = OP(pen_rope, linear(x, HEADS * WIDTH, PEN_BFP8), angles), *v = linear(x, KEY_COLS, PEN_BFP8);
    pen_tensor *k = OP(pen_rope, linear(x, KEY_COLS, PEN_BFP8), angles);
    for (size_t i = 0; i < 2; i++) {
        caches[i] = cache_of((pen_tensor_spec){PEN_SHAPE(CONTEXT, KEY_COLS)});
        EXPECT_OK(pen_put_rows(graph.program, caches[i], i ? v : k, index, &err));
    }
    for (size_t i = 0; i < 2; i++)
        seen[i] = OP(pen_slice, caches[i], 0, 0, SEEN, 1);
    pen_attention_options options = {INPUT(1, 1, SEEN), 0.125f, .heads = HEADS};
    q = RESHAPE(q, 1, 1, HEADS * WIDTH);
    keep(add_input(linear(OP(pen_scaled_dot_product_attention, q, seen[0], seen[1], &options), HIDDEN, PEN_BFP8)));
}

typedef struct {
    void (*record)(void);
    size_t steps;
} scenario;

// Even fp32 rows keep only 7 bits in the products, so the tolerance is the same for both formats.
static void play(void **state) {
    const scenario *s = *state;
    assert_int_equal(expect_same_optimized(s->record, PEN_BF16, 1, 0.02), s->steps);
    assert_int_equal(expect_same_optimized(s->record, PEN_FP32, 2, 0.02), s->steps);
}

static void near_misses_keep_their_values(void **state) {
    (void)state;
    assert_int_equal(expect_same_optimized(token_at_another_position, PEN_BF16, 1, 0), 2);
    expect_same_optimized(rope_of_narrow_heads_and_no_rope, PEN_FP32, 1, 1e-6);
}

static void random_products(void) {
    uint64_t *seed = &graph.seed;
    size_t depth = random_extent(seed, 2200);
    pen_tensor *x = test_random(seed) % 2 ? normed_input(depth) : INPUT(1, depth);
    for (uint64_t count = 1 + test_random(seed) % 4; count; count--) {
        size_t cols = random_extent(seed, 200000 / (depth + 100));
        pen_format format = (pen_format[]){PEN_BFP8, PEN_BFP4, PEN_BF16}[test_random(seed) % 3];
        pen_tensor *product = linear(x, cols, format);
        keep(test_random(seed) % 4 ? product : add_input(product));
    }
    graph.least_scale = 2;
}

static void products_of_any_size(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 10; seed++)
        expect_same_optimized(random_products, seed % 2 ? PEN_FP32 : PEN_BF16, seed, 0.02);
}

// A row of ones with one other value, which an op has written, so that the host does not know of it.
static pen_tensor *row_with(float value, size_t length, size_t place) {
    values row = values_all((pen_tensor_spec){PEN_SHAPE(length), graph.format}, 1);
    row.at[place] = value;
    values_upload(&row);
    pen_tensor *copy = OP(pen_scale, row.tensor, -1, 0);
    values_free(&row);
    return keep(copy);
}

static void an_unfit_row_fails_the_run(void **state) {
    (void)state;
    const float unfit[] = {NAN, INFINITY, 0x1p60f};
    for (size_t i = 0; i < 10; i++) {
        graph_begin(test_device, i % 2 ? PEN_FP32 : PEN_BF16, i, true);
        pen_tensor *x = row_with(unfit[i / 2 % 3], 1090, i * 121);
        keep(linear(i < 6 ? x : OP(pen_rms_norm, x, NULL, 1e-5f), 40, PEN_BFP8));
        assert_int_equal(graph_compile(), 2);
        EXPECT_ERROR(pen_program_run(graph.program, NULL, 0, &err), PEN_ERR_DEVICE, "NaN");
        graph_end();
    }
}

static void a_residual_keeps_nan_and_infinity(void **state) {
    (void)state;
    for (size_t i = 0; i < 4; i++) {
        graph_begin(test_device, i % 2 ? PEN_FP32 : PEN_BF16, i, true);
        pen_tensor *residual = row_with(i < 2 ? NAN : INFINITY, 70, 37);
        pen_tensor *sum = keep(OP(pen_add, linear(INPUT(1, 50), 70, PEN_BFP8), residual));
        graph_run();
        float *found = download(sum);
        for (size_t col = 0; col < 70; col++)
            assert_true(col != 37 ? isfinite(found[col]) : i < 2 ? isnan(found[col]) : found[col] == -INFINITY);
        free(found);
        graph_end();
    }
}

static pen_tensor *page_table(size_t sequences, size_t pages, int32_t pool_pages) {
    int32_t indices[2 * 70];
    for (size_t i = 0; i < sequences * pages; i++)
        indices[i] = (int32_t)(test_random(&graph.seed) % (2 * (size_t)pool_pages)) - pool_pages;
    pen_tensor *table;
    EXPECT_OK(
        pen_tensor_create(graph.device, &(pen_tensor_spec){PEN_SHAPE(sequences, pages), PEN_INT32}, &table, &err));
    EXPECT_OK(
        pen_tensor_write(own(table), &(pen_matrix){indices, PEN_INT32, sequences, pages, (ptrdiff_t)pages, 1}, &err));
    return table;
}

static void attend_to_pages(pen_tensor *table, int64_t sequences, size_t page_rows) {
    pen_tensor *gathered[2];
    for (size_t i = 0; i < 2; i++)
        gathered[i] = RESHAPE(OP(pen_index_select, INPUT(1, 5, page_rows, 64), 0, table), sequences, -1, 64);
    pen_attention_options options = {INPUT(1, sequences, 1, 1, count_values(table) / sequences * page_rows), 0.2f};
    options.heads = 4;
    keep(OP(pen_scaled_dot_product_attention, INPUT(1, sequences, 1, 128), gathered[0], gathered[1], &options));
}

static void pages_of_two_sequences(void) {
    attend_to_pages(page_table(2, 3, 5), 2, 64);
}

static void many_pages(void) {
    attend_to_pages(page_table(1, 70, 5), 1, 32);
}

static void pages_are_read_where_they_lie(void **state) {
    (void)state;
    assert_int_equal(expect_same_optimized(pages_of_two_sequences, PEN_BF16, 1, 0), 1);
    assert_int_equal(expect_same_optimized(many_pages, PEN_BF16, 1, 0), 1);
    graph_begin(test_device, PEN_BF16, 1, true);
    attend_to_pages(page_table(1, 9, 1000), 1, 32);
    assert_int_equal(graph_compile(), 1);
    EXPECT_ERROR(pen_program_run(graph.program, NULL, 0, &err), PEN_ERR_DEVICE, "out of range");
    graph_end();
}

static void a_board_with_few_columns_takes_the_matmul(void **state) {
    (void)state;
    pen_device *narrow;
    EXPECT_OK(pen_device_open("emu:columns=0x3,banks=0xff", &narrow, &graph.err));
    graph_begin(narrow, PEN_BF16, 1, true);
    three_products_of_a_norm();
    graph_run();
    graph_end();
    pen_device_close(narrow);
}

#define PATTERN(record, steps) SCENARIO(record, record, steps)

int main(void) {
    const struct CMUnitTest tests[] = {
        PATTERN(three_products_of_a_norm, 1),
        PATTERN(gate_and_up_apart, 1),
        PATTERN(gate_and_up_side_by_side, 1),
        PATTERN(residual_in_place, 1),
        PATTERN(chain_of_products, 2),
        PATTERN(row_that_changes, 3),
        PATTERN(token_with_a_cache, 1),
        PATTERN(token_without_rope, 1),
        PATTERN(layer_with_indexed_caches, 3),
        PATTERN(experts_by_index, 4),
        PATTERN(plain_rope, 3),
        cmocka_unit_test(near_misses_keep_their_values),
        cmocka_unit_test(an_index_past_the_experts_fails_the_run),
        cmocka_unit_test(products_of_any_size),
        cmocka_unit_test(pages_are_read_where_they_lie),
        cmocka_unit_test(an_unfit_row_fails_the_run),
        cmocka_unit_test(a_residual_keeps_nan_and_infinity),
    };
    const struct CMUnitTest others[] = {cmocka_unit_test(a_board_with_few_columns_takes_the_matmul)};
    return WITNESS_RUN("tests/graph/digests/decoding.txt", tests) | EMULATOR_RUN(others);
}
