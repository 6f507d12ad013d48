// What the compiler does with a program's memory, and what the caller may do around a run.
#include <math.h>

#include "penrose/profile.h"
#include "tests/graph/builder.h"
#include "tests/support/emulator_only.h"

static void begin(void) {
    graph_begin(test_device, PEN_BF16, 1, true);
}

static bool listing_has(const char *words) {
    char *text;
    size_t bytes;
    FILE *file = open_memstream(&text, &bytes);
    EXPECT_OK(pen_program_print(graph.program, file, &err));
    fclose(file);
    bool has = strstr(text, words);
    free(text);
    return has;
}

static void views_of_whole_tiles(void) {
    pen_tensor *rows = RESHAPE(OP(pen_softmax, INPUT(1, 4, 64, 96)), 256, 96);
    pen_tensor *block = OP(pen_slice, OP(pen_slice, rows, 0, 32, 160, 1), 1, 64, 96, 1);
    keep(RESHAPE(OP(pen_softmax, block), 2, 64, 32));
}

static void a_chain_of_views(void) {
    keep(RESHAPE(PERMUTE(RESHAPE(PERMUTE(INPUT(1, 6, 10, 12), 2, 0, 1), 3, 4, 60), 1, 0, 2), 4, 180));
}

static void a_view_and_its_inverse(void) {
    pen_tensor *heads = PERMUTE(RESHAPE(INPUT(1, 2, 50, 96), 2, 50, 3, 32), 0, 2, 1, 3);
    keep(OP(pen_softmax, RESHAPE(PERMUTE(heads, 0, 2, 1, 3), 2, 50, 96)));
}

static void views_cost_nothing_or_one_copy(void **state) {
    (void)state;
    assert_int_equal(expect_same_optimized(views_of_whole_tiles, PEN_BF16, 1, 0), 2);
    assert_int_equal(expect_same_optimized(a_view_and_its_inverse, PEN_BF16, 1, 0), 1);
    expect_same_optimized(a_chain_of_views, PEN_FP32, 1, 0);
    begin();
    a_chain_of_views();
    graph_compile();
    assert_false(listing_has("%"));
    graph_end();
}

static void a_view_of_a_tensor_that_then_changes(void) {
    pen_tensor *x = INPUT(1, 64, 32), *before = RESHAPE(x, 2, 32, 32);
    EXPECT_OK(pen_scale(graph.program, x, x, 2, 1, &err));
    keep(OP(pen_softmax, before));
}

static void a_view_keeps_the_values_of_its_time(void **state) {
    (void)state;
    expect_same_optimized(a_view_of_a_tensor_that_then_changes, PEN_FP32, 1, 0);
}

static void dead_nodes_go(void **state) {
    (void)state;
    begin();
    pen_tensor *x = INPUT(1, 40, 40);
    OP(pen_softmax, OP(pen_matmul, x, x, NULL));
    keep(OP(pen_softmax, x));
    assert_int_equal(graph_compile(), 1);
    graph_end();
}

static void a_frozen_weight_is_transposed_once(void **state) {
    (void)state;
    begin();
    pen_tensor *weight = INPUT(1, 2, 24, 64);
    pen_tensor_freeze(weight);
    keep(OP(pen_softmax, PERMUTE(weight, 2, 1, 0)));
    assert_int_equal(graph_compile(), 1);
    assert_true(listing_has("once"));
    graph_run();
    float value = 0;
    EXPECT_ERROR(pen_tensor_write(weight, &(pen_matrix){&value, PEN_FP32, 48, 64, 0, 0}, &err), PEN_ERR_ARGUMENT,
                 "frozen");
    REFUSED(PEN_ERR_ARGUMENT, "frozen", pen_fill(program, weight, 1, &err));
    graph_end();
}

// Each value has 17 MB. Two are alive at a time, so all stay on the chip, until the caller takes most of L1.
static void large_values_stay_in_l1_while_there_is_room(void **state) {
    (void)state;
    begin();
    pen_tensor *x = INPUT(1, 8192, 1024), *hog;
    for (int i = 0; i < 4; i++)
        x = OP(pen_rms_norm, x, NULL, 0.5f);
    keep(x);
    graph_run();
    assert_true(listing_has("and 0.00 MB of DRAM"));
    float *first = download(x);
    values held = values_all((pen_tensor_spec){PEN_SHAPE(26000, 1024), PEN_BF16, .memory = PEN_IN_L1}, 3);
    hog = held.tensor;
    graph_run();
    assert_false(listing_has("and 0.00 MB of DRAM"));
    float *second = download(x), *untouched = download(hog);
    assert_memory_equal(first, second, count_values(x) * sizeof *first);
    assert_memory_equal(untouched, held.at, held.count * sizeof *untouched);
    free(first), free(second), free(untouched);
    values_free(&held);
    graph_end();
}

static void results_exist_only_after_a_run(void **state) {
    (void)state;
    begin();
    pen_tensor *y = keep(OP(pen_softmax, INPUT(1, 1)));
    float value;
    EXPECT_ERROR(pen_tensor_read(y, &(pen_matrix){&value, PEN_FP32, 1, 1, 1, 1}, &err), PEN_ERR_ARGUMENT,
                 "has not run");
    pen_program *reader;
    EXPECT_OK(pen_program_create(test_device, &reader, &err));
    EXPECT_OK(pen_softmax(reader, keep(result()), y, &err));
    EXPECT_ERROR(pen_program_run(reader, NULL, 0, &err), PEN_ERR_ARGUMENT, "has not run");
    graph_run();
    EXPECT_OK(pen_program_run(reader, NULL, 0, &err));
    pen_program_free(reader);
    graph_end();
}

static void the_host_works_between_submit_and_wait(void **state) {
    (void)state;
    values table = values_all((pen_tensor_spec){PEN_SHAPE(4, 40), PEN_BF16}, 2);
    values row = values_for_output((pen_tensor_spec){PEN_SHAPE(40), PEN_BF16});
    pen_program *programs[2];
    for (int i = 0; i < 2; i++) {
        EXPECT_OK(pen_program_create(test_device, &programs[i], &err));
        EXPECT_OK(pen_take_rows(programs[i], row.tensor, table.tensor, (pen_number){0, PEN_VARIABLE(0)}, &err));
    }
    // A failure waits for the program that had it, whatever ends its run.
    EXPECT_OK(pen_program_submit(programs[0], (uint32_t[]){9}, 1, &err));
    EXPECT_OK(pen_program_submit(programs[1], (uint32_t[]){3}, 1, &err));
    values other = values_all((pen_tensor_spec){PEN_SHAPE(600, 600), PEN_FP32}, 7);
    for (size_t i = 0; i < table.count; i++)
        table.at[i] = 5;
    values_upload(&table);
    EXPECT_OK(pen_program_wait(programs[1], &err));
    EXPECT_ERROR(pen_program_wait(programs[0], &err), PEN_ERR_DEVICE, "no row 9");
    values_download(&row);
    assert_true(row.at[39] == 2 && other.at[other.count - 1] == 7);
    EXPECT_OK(pen_program_submit(programs[0], NULL, 0, &err));
    values_download(&row);
    assert_true(row.at[39] == 5);
    EXPECT_OK(pen_program_submit(programs[1], NULL, 0, &err));
    pen_program_free(programs[0]);
    pen_program_free(programs[1]);
    VALUES_FREE(&table, &row, &other);
}

static void a_failed_run_is_not_read_unawares(void **state) {
    (void)state;
    begin();
    pen_tensor *row = INPUT(1, 1);
    EXPECT_OK(pen_take_rows(graph.program, row, INPUT(1, 4, 1), (pen_number){9, PEN_VARIABLE(0)}, &err));
    pen_program *reader;
    EXPECT_OK(pen_program_create(test_device, &reader, &err));
    EXPECT_OK(pen_softmax(reader, keep(result()), row, &err));
    float value;
    pen_matrix host = {&value, PEN_FP32, 1, 1, 1, 1};
    EXPECT_OK(pen_program_submit(graph.program, NULL, 0, &err));
    EXPECT_ERROR(pen_program_run(reader, NULL, 0, &err), PEN_ERR_DEVICE, "no row 9");
    EXPECT_ERROR(pen_tensor_read(row, &host, &err), PEN_ERR_DEVICE, "no row 9");
    pen_program_clear(graph.program);
    EXPECT_ERROR(pen_tensor_read(row, &host, &err), PEN_ERR_ARGUMENT, "no values");
    pen_program_free(reader);
    graph_end();
}

static void count_step(const pen_step_profile *profile, void *steps) {
    *(size_t *)steps += !profile->is_transfer;
}

static pen_tensor *flushed(pen_tensor *tensor) {
    EXPECT_OK(pen_program_flush(graph.program, &err));
    return tensor;
}

static void flushed_views_are_copied_only_when_needed(void **state) {
    (void)state;
    uint64_t free_bytes = pen_device_free_bytes(test_device);
    begin();
    pen_tensor *x = INPUT(1, 2, 32, 64), *w = INPUT(1, 96, 64);
    float *before = download(x);
    size_t steps = 0;
    pen_device_watch_steps(test_device, count_step, &steps);
    pen_tensor *rows = flushed(RESHAPE(x, 64, 64)), *lower = flushed(OP(pen_slice, rows, 0, 32, 64, 1));
    flushed(OP(pen_matmul, lower, flushed(OP(pen_transpose, w)), NULL));
    assert_int_equal(steps, 1);
    pen_device_watch_steps(test_device, NULL, NULL);
    EXPECT_OK(pen_fill(graph.program, x, 1, &err));
    float *kept = download(flushed(lower));
    assert_memory_equal(kept, before + 2048, 2048 * sizeof *kept);
    free(before), free(kept);
    graph_end();
    assert_int_equal(pen_device_free_bytes(test_device), free_bytes);
}

static void empty_tensors_follow_numpy(void **state) {
    (void)state;
    begin();
    pen_tensor *x = INPUT(1, 3, 5), *none = OP(pen_slice, x, 1, 4, 2, 1);
    pen_tensor *results[] = {keep(OP(pen_softmax, OP(pen_add, none, INPUT(1, 3, 1)))),
                             keep(OP(pen_reduce, none, PEN_SUM)), keep(OP(pen_reduce, none, PEN_MEAN)),
                             keep(OP(pen_matmul, none, INPUT(1, 0, 7), NULL))};
    EXPECT_ERROR(pen_reduce(graph.program, result(), none, PEN_MAXIMUM, &err), PEN_ERR_ARGUMENT, "empty");
    EXPECT_ERROR(pen_add(graph.program, x, none, none, &err), PEN_ERR_ARGUMENT, "3x0");
    graph_run();
    const size_t counts[] = {0, 3, 3, 21};
    for (size_t i = 0; i < 4; i++) {
        float *found = download(results[i]);
        assert_int_equal(count_values(results[i]), counts[i]);
        for (size_t j = 0; j < counts[i]; j++)
            assert_true(i == 2 ? isnan(found[j]) : found[j] == 0);
        free(found);
    }
    graph_end();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(views_cost_nothing_or_one_copy),
        cmocka_unit_test(a_view_keeps_the_values_of_its_time),
        cmocka_unit_test(dead_nodes_go),
        cmocka_unit_test(a_frozen_weight_is_transposed_once),
        cmocka_unit_test(large_values_stay_in_l1_while_there_is_room),
        cmocka_unit_test(results_exist_only_after_a_run),
        cmocka_unit_test(the_host_works_between_submit_and_wait),
        cmocka_unit_test(a_failed_run_is_not_read_unawares),
        cmocka_unit_test(flushed_views_are_copied_only_when_needed),
        cmocka_unit_test(empty_tensors_follow_numpy),
    };
    return EMULATOR_RUN(tests);
}
