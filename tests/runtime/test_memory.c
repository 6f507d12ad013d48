// The DRAM allocator, and tensors.
#include "hw/protocol.h"
#include "runtime/heap.h"
#include "tests/support/values.h"

static void ranges_never_overlap_and_all_come_back(void **state) {
    (void)state;
    enum { SLOTS = 64, BANK_BYTES = 1 << 20 };
    pen_heap heap;
    pen_range held[SLOTS] = {0};
    uint64_t seed = 1;
    EXPECT_OK(pen_heap_init(&heap, "DRAM", 1, BANK_BYTES, &err));
    for (int round = 0; round < 20000; round++) {
        pen_range *range = &held[test_random(&seed) % SLOTS];
        pen_heap_give_back(&heap, *range);
        *range = (pen_range){0};
        uint64_t bytes = test_random(&seed) % 40000 + 1;
        if (pen_heap_take(&heap, bytes, range, NULL) != PEN_OK)
            continue;
        assert_true(range->bytes >= bytes && range->address % 64 == 0 && range->address + range->bytes <= BANK_BYTES);
        for (pen_range *other = held; other < held + SLOTS; other++)
            assert_true(other == range || other->address + other->bytes <= range->address ||
                        range->address + range->bytes <= other->address);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        pen_heap_give_back(&heap, held[slot]);
    EXPECT_OK(pen_heap_take(&heap, BANK_BYTES, held, &err));
    pen_heap_destroy(&heap);
}

static void values_come_back_in_every_order(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 40; round++) {
        uint64_t seed = round;
        size_t rows = random_extent(&seed, round % 5 ? 70 : 9000),
               cols = random_extent(&seed, round % 5 == 1 ? 20000 : 70);
        values v = values_all((pen_tensor_spec){PEN_SHAPE(round % 3 + 1, rows, cols), PEN_FP32, round % 4}, 0);
        for (size_t i = 0; i < v.count; i++)
            v.at[i] = (float)i;
        values_upload(&v);
        for (size_t i = 0; i < v.count; i++)
            assert_true(v.at[i] == (float)i);
        values_free(&v);
    }
}

static void ready_strips_are_copied_as_they_are(void **state) {
    (void)state;
    enum { ROWS = 40, COLS = 70, STRIP_BYTES = 3 * PEN_TILE * PEN_TILE * sizeof(float) };
    static float written[ROWS][COLS], read[ROWS][COLS];
    static uint8_t strips[2][STRIP_BYTES];
    for (int i = 0; i < ROWS * COLS; i++)
        written[i / COLS][i % COLS] = (float)i;
    pen_tensor *tensor;
    EXPECT_OK(pen_tilize(&(pen_matrix){written, PEN_FP32, ROWS, COLS, COLS, 1}, PEN_FP32, strips, sizeof strips, &err));
    EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_FP32}, &tensor, &err));
    EXPECT_OK(pen_tensor_write_strips(tensor, 1, strips[1], STRIP_BYTES, &err));
    EXPECT_OK(pen_tensor_write_strips(tensor, 0, strips[0], STRIP_BYTES, &err));
    assert_int_equal(pen_tensor_write_strips(tensor, 1, strips, sizeof strips, NULL), PEN_ERR_RANGE);
    assert_int_equal(pen_tensor_write_strips(tensor, 0, strips, STRIP_BYTES - 1, NULL), PEN_ERR_RANGE);
    EXPECT_OK(pen_tensor_read(tensor, &(pen_matrix){read, PEN_FP32, ROWS, COLS, COLS, 1}, &err));
    assert_memory_equal(read, written, sizeof read);
    pen_tensor_free(tensor);
}

static void a_part_never_overwrites_its_neighbours(void **state) {
    (void)state;
    enum { ROWS = 40, COLS = 70 };
    float old = 1, new = 2, read[ROWS][COLS];
    pen_tensor *tensor;
    EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_FP32}, &tensor, &err));
    EXPECT_OK(pen_tensor_write(tensor, &(pen_matrix){&old, PEN_FP32, ROWS, COLS}, &err));
    EXPECT_ERROR(pen_tensor_write_at(tensor, 0, 0, &(pen_matrix){&new, PEN_FP32, 31, 32}, &err), PEN_ERR_RANGE, "lost");
    EXPECT_ERROR(pen_tensor_write_at(tensor, 0, 0, &(pen_matrix){&new, PEN_FP32, 32, 69}, &err), PEN_ERR_RANGE, "lost");
    EXPECT_OK(pen_tensor_write_at(tensor, 32, 32, &(pen_matrix){&new, PEN_FP32, ROWS - 32, COLS - 32}, &err));
    EXPECT_OK(pen_tensor_read(tensor, &(pen_matrix){read, PEN_FP32, ROWS, COLS, COLS, 1}, &err));
    for (int row = 0; row < ROWS; row++)
        for (int col = 0; col < COLS; col++)
            assert_true(read[row][col] == (row >= 32 && col >= 32 ? new : old));
    pen_tensor_free(tensor);
}

static void a_view_shares_and_keeps_its_memory(void **state) {
    (void)state;
    uint64_t free_bytes = pen_device_free_bytes(test_device), seed = 1;
    values whole = values_random((pen_tensor_spec){PEN_SHAPE(40, 100), PEN_BF16}, &seed, 1);
    pen_tensor *view;
    EXPECT_ERROR(pen_tensor_columns(whole.tensor, 32, 40, &view, &err), PEN_ERR_RANGE, "not whole tiles");
    EXPECT_OK(pen_tensor_columns(whole.tensor, 64, 36, &view, &err));
    pen_tensor_free(whole.tensor);
    float part[40][36];
    EXPECT_OK(pen_tensor_read(view, &(pen_matrix){part, PEN_FP32, 40, 36, 36, 1}, &err));
    for (size_t row = 0; row < 40; row++)
        assert_memory_equal(part[row], whole.at + row * 100 + 64, sizeof part[row]);
    assert_true(pen_device_free_bytes(test_device) < free_bytes);
    whole.tensor = view;
    values_free(&whole);
    assert_int_equal(pen_device_free_bytes(test_device), free_bytes);
}

static void impossible_tensors_are_refused(void **state) {
    (void)state;
    pen_tensor *tensor;
    pen_tensor_spec wide = {PEN_SHAPE(3, (size_t)1 << 32)}, huge = {PEN_SHAPE(1u << 31, 1u << 31)},
                    large = {PEN_SHAPE(100000, 100000)};
    EXPECT_ERROR(pen_tensor_create(test_device, &wide, &tensor, &err), PEN_ERR_RANGE, "dimension 1");
    EXPECT_ERROR(pen_tensor_create(test_device, &huge, &tensor, &err), PEN_ERR_MEMORY, "no room");
    EXPECT_ERROR(pen_tensor_create(test_device, &large, &tensor, &err), PEN_ERR_MEMORY, "no room");
}

static void l1_fills_up_and_empties(void **state) {
    (void)state;
    enum { SLOTS = 120 * PEN_POOL_SLOTS, ROWS = 32 * SLOTS / 4 }; // a slot takes a row of 8 such tiles
    uint64_t seed = 1, dram = pen_device_free_bytes(test_device);
    pen_tensor_spec quarter = {PEN_SHAPE(ROWS, 256), PEN_BF16, .memory = PEN_IN_L1};
    values held[4];
    pen_tensor *refused;
    for (size_t i = 0; i < 4; i++)
        held[i] = values_random(quarter, &seed, 1);
    EXPECT_ERROR(pen_tensor_create(test_device, &quarter, &refused, &err), PEN_ERR_MEMORY, "L1 has no room");
    assert_int_equal(pen_device_free_bytes(test_device), dram);
    for (size_t i = 0; i < 4; i++) {
        values again = held[i];
        again.at = calloc(again.count, sizeof *again.at);
        values_download(&again);
        assert_memory_equal(again.at, held[i].at, again.count * sizeof *again.at);
        free(again.at);
        values_free(&held[i]);
    }
    quarter.shape[0] *= 4;
    held[0] = values_all(quarter, 1);
    values_free(&held[0]);
}

static void a_tensor_may_outlive_its_device(void **state) {
    (void)state;
    pen_device *device;
    pen_tensor *tensor;
    float value = 1;
    EXPECT_OK(pen_device_open("emu", &device, &err));
    EXPECT_OK(pen_tensor_create(device, &(pen_tensor_spec){0}, &tensor, &err));
    pen_device_close(device);
    EXPECT_ERROR(pen_tensor_write(tensor, &(pen_matrix){&value, PEN_FP32, 1, 1, 1, 1}, &err), PEN_ERR_ARGUMENT,
                 "closed");
    pen_tensor_free(tensor);
}

static int open_device(void **state) {
    (void)state;
    return pen_device_open("emu:p100", &test_device, NULL);
}

static int close_device(void **state) {
    (void)state;
    pen_device_close(test_device);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_never_overlap_and_all_come_back), cmocka_unit_test(values_come_back_in_every_order),
        cmocka_unit_test(a_view_shares_and_keeps_its_memory),     cmocka_unit_test(impossible_tensors_are_refused),
        cmocka_unit_test(a_tensor_may_outlive_its_device),        cmocka_unit_test(ready_strips_are_copied_as_they_are),
        cmocka_unit_test(a_part_never_overwrites_its_neighbours), cmocka_unit_test(l1_fills_up_and_empties),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
