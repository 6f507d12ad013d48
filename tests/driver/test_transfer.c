// Large tensors reach a card and come back through a pinned buffer, or through windows where there is none.
#include "penrose/tensor.h"
#include "tests/driver/stand_in.h"
#include "tests/support/test.h"

enum { ROWS = 70, COLS = 12000, BYTES = ROWS * COLS * 4 }; // more than one pinned buffer holds

static uint32_t written[ROWS][COLS], found[ROWS][COLS];

static pen_matrix whole(uint32_t values[ROWS][COLS]) {
    return (pen_matrix){values, PEN_UINT32, ROWS, COLS, COLS, 1};
}

// A strip is too small for a kernel to move, so the two ways check each other.
static void expect_strips(pen_tensor *tensor) {
    for (size_t col = 0; col + PEN_TILE <= COLS; col += 7 * PEN_TILE) {
        pen_tensor *view;
        uint32_t strip[ROWS][PEN_TILE];
        EXPECT_OK(pen_tensor_columns(tensor, col, PEN_TILE, &view, &err));
        EXPECT_OK(pen_tensor_read(view, &(pen_matrix){strip, PEN_UINT32, ROWS, PEN_TILE, PEN_TILE, 1}, &err));
        for (size_t row = 0; row < ROWS; row++)
            assert_memory_equal(strip[row], &written[row][col], sizeof strip[row]);
        pen_tensor_free(view);
    }
}

// Returns the most bytes that a write and a read together moved through the BARs.
static uint64_t round_trips(const char *name) {
    pen_device *device;
    pen_matrix in = whole(written), out = whole(found);
    uint64_t seed = 1, most = 0;
    EXPECT_OK(pen_device_open(name, &device, &err));
    for (pen_storage_order order = PEN_STORE_TILE_ROWS; order <= PEN_STORE_ROWS; order++) {
        pen_tensor *tensor;
        for (size_t i = 0; i < ROWS * COLS; i++)
            written[i / COLS][i % COLS] = (uint32_t)test_random(&seed);
        EXPECT_OK(
            pen_tensor_create(device, &(pen_tensor_spec){PEN_SHAPE(ROWS, COLS), PEN_UINT32, order}, &tensor, &err));
        stand_in.bytes_moved = 0;
        EXPECT_OK(pen_tensor_write(tensor, &in, &err));
        EXPECT_OK(pen_tensor_read(tensor, &out, &err));
        most = stand_in.bytes_moved > most ? stand_in.bytes_moved : most;
        assert_int_equal(memcmp(found, written, sizeof found), 0);
        expect_strips(tensor);
        pen_tensor_free(tensor);
    }
    pen_device_close(device);
    return most;
}

static void the_chip_pulls_and_pushes(void **state) {
    (void)state;
    stand_in_create(HOST_WITH_KMD);
    assert_in_range(round_trips("card:0"), 1, BYTES / 10);
}

static void windows_serve_a_host_that_cannot_pin(void **state) {
    (void)state;
    stand_in_create(HOST_WITH_KMD);
    stand_in.scattered_pages = true;
    assert_true(round_trips("card:0") >= 2 * BYTES);
    stand_in_create(HOST_WITHOUT_KMD);
    assert_true(round_trips("pci:" STAND_IN_ADDRESS) >= 2 * BYTES);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_chip_pulls_and_pushes),
        cmocka_unit_test(windows_serve_a_host_that_cannot_pin),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    stand_in_destroy();
    return failed;
}
