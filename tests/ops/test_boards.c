// What must not depend on the board, and the largest tensors.
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "tests/support/values.h"

// The shapes fill every core, and the rows of the result are long enough to be cut into parts.
static values run_on(const char *board) {
    EXPECT_OK(pen_device_open(board, &test_device, &err));
    uint64_t seed = 1;
    values x = values_random((pen_tensor_spec){PEN_SHAPE(70, 300), PEN_FP32, 0}, &seed, 1);
    values w = values_random((pen_tensor_spec){PEN_SHAPE(5000, 300), PEN_BFP8, 0}, &seed, 1);
    values turned = values_for_output((pen_tensor_spec){PEN_SHAPE(300, 5000), PEN_BF16, 0});
    values y = values_for_output((pen_tensor_spec){PEN_SHAPE(70, 5000), PEN_FP32, 0});
    values drawn = values_for_output((pen_tensor_spec){PEN_SHAPE(70, 1), PEN_UINT32, 0});
    pen_sampling sampling = {.temperature = {pen_f32_bits(1)}, .top_k = {5}};
    RUN(pen_transpose(program, turned.tensor, w.tensor, &err) ||
        pen_matmul(program, y.tensor, x.tensor, turned.tensor, NULL, &err) ||
        pen_layer_norm(program, y.tensor, y.tensor, NULL, NULL, 0, &err) ||
        pen_apply(program, y.tensor, y.tensor, PEN_GELU, &err) ||
        pen_sample(program, drawn.tensor, y.tensor, &sampling, &err) || pen_softmax(program, y.tensor, y.tensor, &err));
    values_download(&y);
    values_download(&drawn);
    for (size_t row = 0; row < y.rows; row++)
        y.at[row * y.cols + (size_t)drawn.at[row]] *= -1;
    VALUES_FREE(&x, &w, &turned, &drawn);
    pen_device_close(test_device);
    return y;
}

static void every_board_gives_the_same_bytes(void **state) {
    (void)state;
    values p150 = run_on("emu:p150"), p100 = run_on("emu:p100"), whole = run_on("emu:p150-140");
    assert_memory_equal(p100.at, p150.at, p150.count * sizeof(float));
    assert_memory_equal(whole.at, p150.at, p150.count * sizeof(float));
    VALUES_FREE(&p150, &p100, &whole);
}

static void two_to_the_31_ones_come_back(void **state) {
    (void)state;
    if (!getenv("PENROSE_LARGE_TESTS")) {
        puts("it needs 8 GiB of memory: set PENROSE_LARGE_TESTS=1");
        skip();
    }
    enum { ROWS = 1 << 15, COLS = 1 << 16, ONE = 0x3F80 };
    uint16_t *host = calloc((size_t)ROWS * COLS, sizeof *host);
    assert_non_null(host);
    for (size_t i = 0; i < COLS; i++)
        host[i] = ONE;
    pen_tensor *tensor;
    EXPECT_OK(pen_device_open("emu", &test_device, &err));
    EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_BF16}, &tensor, &err));
    EXPECT_OK(pen_tensor_write(tensor, &(pen_matrix){host, PEN_BF16, ROWS, COLS, 0, 1}, &err));
    memset(host, 0, COLS * sizeof *host);
    EXPECT_OK(pen_tensor_read(tensor, &(pen_matrix){host, PEN_BF16, ROWS, COLS, COLS, 1}, &err));
    size_t ones = 0;
    for (size_t i = 0; i < (size_t)ROWS * COLS; i++)
        ones += host[i] == ONE;
    assert_int_equal(ones, (size_t)ROWS * COLS);
    pen_tensor_free(tensor);
    pen_device_close(test_device);
    free(host);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_board_gives_the_same_bytes),
        cmocka_unit_test(two_to_the_31_ones_come_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
