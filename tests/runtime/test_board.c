// What a board's firmware and a chip's errata do to our programs, as the emulator imitates them.
#include <stdlib.h>

#include "base/arith.h"
#include "ops/op.h"
#include "penrose/ops.h"
#include "runtime/firmware.h"
#include "runtime/rescue.h"
#include "runtime/run.h"
#include "tests/runtime/kernels/errata.h"
#include "tests/support/test.h"

extern const pen_image pen_image_errata;

enum { SIDE = 256, TILES = SIDE / PEN_TILE, HIFI2_CYCLES = TILES * TILES * TILES * 32 };

static pen_device *device;

typedef struct {
    float values[SIDE * SIDE];
    uint64_t cycles;
} outcome;

static outcome expected, again;

static int close_device(void **state) {
    (void)state;
    pen_device_close(device);
    device = NULL;
    return unsetenv("PENROSE_CHECK") | unsetenv("PENROSE_SEED");
}

static void open_device(const char *name) {
    pen_device_close(device);
    device = NULL;
    EXPECT_OK(pen_device_open(name, &device, &err));
}

static void write_boards_bytes(uint32_t word) {
    const uint32_t words[] = {word, word, word, word};
    EXPECT_OK(pen_device_broadcast(device, PEN_ARC_L1_ADDRESS, words, sizeof words, &err));
}

static uint32_t throttle_word(void) {
    uint32_t word;
    EXPECT_OK(pen_l1_read(device->chip, pen_device_tile(device, 1), PEN_ARC_THROTTLE_WORD, &word, sizeof word, &err));
    return word;
}

// Squares a matrix on one core, with 16-bit Dest and a block float for the result; or takes its softmax.
static void compute(bool softmax, outcome *result) {
    uint64_t seed = 1, start;
    for (size_t i = 0; i < PEN_COUNT(result->values); i++)
        result->values[i] = (float)(test_random(&seed) % 64) / 16;
    size_t cols = softmax ? 2 * SIDE : SIDE, rows = PEN_COUNT(result->values) / cols; // several tiles for each core
    const pen_matrix matrix = {result->values, PEN_FP32, rows, cols, (ptrdiff_t)cols, 1};
    const pen_tensor_spec spec = {PEN_SHAPE(rows, cols), .format = softmax ? PEN_BF16 : PEN_BFP8};
    const pen_matmul_options options = {.fidelity = PEN_HIFI2, .bf16_sums = true, .cores = 1};
    pen_tensor *in, *out;
    pen_program *program;
    EXPECT_OK(pen_tensor_create(device, &spec, &in, &err));
    EXPECT_OK(pen_tensor_create(device, &spec, &out, &err));
    EXPECT_OK(pen_tensor_write(in, &matrix, &err));
    EXPECT_OK(pen_program_create(device, &program, &err));
    EXPECT_OK(softmax ? pen_softmax(program, out, in, &err) : pen_matmul(program, out, in, in, &options, &err));
    EXPECT_OK(pen_chip_clock(device->chip, &start, &err));
    EXPECT_OK(pen_program_run(program, NULL, 0, &err));
    EXPECT_OK(pen_chip_clock(device->chip, &result->cycles, &err));
    result->cycles -= start;
    EXPECT_OK(pen_tensor_read(out, &matrix, &err));
    pen_program_free(program);
    pen_tensor_free(in);
    pen_tensor_free(out);
}

static void expect_the_product(void) {
    compute(false, &again);
    assert_memory_equal(again.values, expected.values, sizeof again.values);
}

static int find_the_product(void **state) {
    open_device("emu:p150,timing");
    compute(false, &expected);
    return close_device(state);
}

static void the_boards_bytes_are_neither_run_nor_overwritten(void **state) {
    (void)state;
    open_device("emu:p150");
    write_boards_bytes(2);
    expect_the_product();
    write_boards_bytes(3);
    EXPECT_OK(pen_rescue(device->chip, &err));
    EXPECT_OK(pen_firmware_boot(device, &err));
    assert_int_equal(throttle_word(), 3);
    expect_the_product();
}

static void under_old_firmware_no_leftover_throttles(void **state) {
    (void)state;
    open_device("emu:columns=0x1,banks=0x1");
    write_boards_bytes(3);
    EXPECT_OK(pen_firmware_boot(device, &err));
    assert_int_equal(throttle_word(), 0);
}

static void a_throttled_matmul_runs_at_a_third(void **state) {
    (void)state;
    open_device("emu:p150,timing");
    assert_in_range(expected.cycles, HIFI2_CYCLES, 2 * HIFI2_CYCLES);
    write_boards_bytes(1);
    expect_the_product();
    assert_in_range(again.cycles, 3 * HIFI2_CYCLES, 5 * HIFI2_CYCLES);
    write_boards_bytes(2);
    expect_the_product();
    assert_in_range(again.cycles, HIFI2_CYCLES, 2 * HIFI2_CYCLES);
}

static void a_seeded_chip_throttles(void **state) {
    (void)state;
    setenv("PENROSE_SEED", "1", 1);
    open_device("emu:p150");
    uint32_t before = throttle_word();
    expect_the_product();
    assert_true(throttle_word() > before + 1);
    EXPECT_OK(pen_rescue(device->chip, &err));
    EXPECT_OK(pen_firmware_boot(device, &err));
}

static void the_first_unpack_is_a_dummy(void **state) {
    (void)state;
    open_device("emu:p150,fault=first-unpack");
    expect_the_product();
}

static void a_failed_bank_is_retrained_or_refused(void **state) {
    (void)state;
    pen_chip *chip;
    EXPECT_OK(pen_chip_open("emu:p100,fault=weak-dram", &chip, &err));
    pen_chip_close(chip);
    EXPECT_ERROR(pen_chip_open("emu:banks=0x3f,fault=broken-dram", &chip, &err), PEN_ERR_DEVICE,
                 "DRAM bank 5 failed its memory test");
}

static void a_missing_power_cable_is_named(void **state) {
    (void)state;
    pen_chip *chip;
    EXPECT_ERROR(pen_chip_open("emu:p150,fault=power-cable", &chip, &err), PEN_ERR_DEVICE, "power cable is missing");
    EXPECT_ERROR(pen_chip_open("emu:p150,fault=cable", &chip, &err), PEN_ERR_ARGUMENT, "the faults are power-cable");
}

static pen_status commit(misdeed chosen, pen_error *err) {
    pen_steps steps;
    pen_steps_init(&steps, device);
    pen_launch launch = {.cores = {0, 0, 1, 1},
                         .buffers = {{pen_layout_of(PEN_BFP8, PEN_TILE), 1, 4}},
                         .arguments = &chosen,
                         .argument_bytes = sizeof chosen};
    pen_status status = pen_op_record(&steps, &pen_image_errata, launch, err);
    if (status == PEN_OK)
        status = pen_steps_run(&steps, err);
    pen_steps_destroy(&steps);
    return status;
}

static void a_boot_undoes_other_softwares_settings(void **state) {
    (void)state;
    open_device("emu:columns=0x1,banks=0x1");
    EXPECT_OK(commit(LEAVE_SETTINGS, &err));
    EXPECT_OK(pen_firmware_boot(device, &err));
    expect_the_product();
}

static void the_ops_keep_clear_of_dests_errata(void **state) {
    (void)state;
    setenv("PENROSE_CHECK", "1", 1);
    open_device("emu:columns=0x1,banks=0x1,fault=reported-hangs");
    expect_the_product();
    compute(true, &again);
    EXPECT_ERROR(commit(CLEAR_UNDER_THE_MATRIX_UNIT, &err), PEN_ERR_DEVICE, "reported to hang");
    EXPECT_ERROR(commit(UNPACK_UNDER_THE_SFPU, &err), PEN_ERR_DEVICE, "must take turns");
}

#define BOARD_TEST(name) cmocka_unit_test_teardown(name, close_device)

int main(void) {
    const struct CMUnitTest tests[] = {
        BOARD_TEST(the_boards_bytes_are_neither_run_nor_overwritten),
        BOARD_TEST(under_old_firmware_no_leftover_throttles),
        BOARD_TEST(a_throttled_matmul_runs_at_a_third),
        BOARD_TEST(a_seeded_chip_throttles),
        BOARD_TEST(the_first_unpack_is_a_dummy),
        BOARD_TEST(a_failed_bank_is_retrained_or_refused),
        BOARD_TEST(a_missing_power_cable_is_named),
        BOARD_TEST(a_boot_undoes_other_softwares_settings),
        BOARD_TEST(the_ops_keep_clear_of_dests_errata),
    };
    close_device(NULL);
    return cmocka_run_group_tests(tests, find_the_product, NULL);
}
