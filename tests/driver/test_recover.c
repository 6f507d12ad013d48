// What a killed process leaves on a card, and how the next one copes. To the card, a host that has died is one whose
// writes no longer arrive, which the stand-in can arrange at any read.
#include "penrose/health.h"
#include "penrose/kernel.h"
#include "penrose/ops.h"
#include "runtime/image.h"
#include "runtime/rescue.h"
#include "tests/driver/kernels/hang.h"
#include "tests/driver/program.h"
#include "tests/driver/stand_in.h"
#include "tests/support/test.h"

extern const pen_image pen_image_hang;

static int make_host(void **state) {
    (void)state;
    stand_in_create(HOST_WITH_KMD);
    return 0;
}

static void die_while_running(pen_device *device, pen_program *work, unsigned reads) {
    stand_in.dying_read = stand_in.reads + reads;
    EXPECT_ERROR(pen_program_run(work, NULL, 0, &err), PEN_ERR_DEVICE, "does not answer");
    pen_program_free(work);
    pen_device_close(device);
    stand_in.dead = false;
}

static pen_program *open_with_program(pen_device **device) {
    pen_program *work = NULL;
    EXPECT_OK(pen_device_open("card:0", device, &err));
    EXPECT_OK(pen_program_create(*device, &work, &err));
    return work;
}

// Loading a kernel takes a read for each tile; the rest leave the program well under way.
enum { READS_TO_START = 200 };

static void die_in_a_hung_kernel(uint32_t how) {
    pen_device *device;
    pen_kernel *kernel;
    pen_program *work = open_with_program(&device);
    EXPECT_OK(pen_kernel_load(device, "hang", pen_image_hang.start, pen_image_hang.end - pen_image_hang.start, &kernel,
                              &err));
    pen_launch launch = {.kernel = kernel, .cores = {1, 1, 1, 1}, .arguments = &how, .argument_bytes = sizeof how};
    EXPECT_OK(pen_program_add(work, &launch, &err));
    pen_kernel_free(kernel);
    die_while_running(device, work, 10 * READS_TO_START);
}

static void die_in_a_matmul(unsigned reads) {
    enum { STEPS = 300 };
    static float zeros[256][256];
    pen_device *device;
    pen_tensor *in, *out;
    pen_program *work = open_with_program(&device);
    pen_program_set_optimized(work, false);
    pen_tensor_spec spec = {PEN_SHAPE(256, 256), .format = PEN_BF16};
    EXPECT_OK(pen_tensor_create(device, &spec, &in, &err));
    EXPECT_OK(pen_tensor_create(device, &spec, &out, &err));
    EXPECT_OK(pen_tensor_write(in, &(pen_matrix){zeros, PEN_FP32, 256, 256, 256, 1}, &err));
    for (int step = 0; step < STEPS; step++)
        EXPECT_OK(pen_matmul(work, out, in, in, &(pen_matmul_options){.cores = 4}, &err));
    pen_tensor_free(in);
    pen_tensor_free(out);
    die_while_running(device, work, reads);
}

static void expect_card_computes(void) {
    pen_device *device;
    EXPECT_OK(pen_device_open("card:0", &device, &err));
    for (uint32_t i = 0; i < 4; i++)
        EXPECT_OK(pen_device_test_tile(device, i % 2, i / 2, &err));
    EXPECT_ERROR(pen_device_test_tile(device, 12, 0, &err), PEN_ERR_RANGE, "not within the grid");
    pen_device_close(device);
    assert_int_equal(stand_in.resets, 0);
}

static void expect_core(pen_chip *chip, pen_xy tile, pen_risc risc, const char *words) {
    pen_tile_report report;
    EXPECT_OK(pen_tile_inspect(chip, tile, &report, &err));
    assert_string_equal(report.cores[risc], words);
}

static void expect_recovery(pen_chip *chip, pen_recovery expected) {
    pen_recovery found;
    EXPECT_OK(pen_chip_recover(chip, &found, &err));
    assert_int_equal(found, expected);
    expect_core(chip, (pen_xy){2, 3}, PEN_NCRISC, "in reset");
}

static void a_hung_program_is_seen_and_stopped(void **state) {
    (void)state;
    pen_chip *chip;
    die_in_a_hung_kernel(HANG_UNTIL_ASKED);
    EXPECT_OK(pen_chip_open("card:0", &chip, &err));
    expect_core(chip, (pen_xy){1, 2}, PEN_BRISC, "waiting for the tiles' reports");
    expect_core(chip, (pen_xy){2, 3}, PEN_NCRISC, "in step 3");
    expect_core(chip, (pen_xy){2, 3}, PEN_TRISC1, "waiting for a step");
    expect_core(chip, (pen_xy){3, 3}, PEN_NCRISC, "waiting for a step");
    expect_recovery(chip, PEN_FOUND_STOPPED);
    expect_recovery(chip, PEN_FOUND_AT_REST);
    pen_chip_close(chip);
    expect_card_computes();
}

static void a_deaf_program_is_reset(void **state) {
    (void)state;
    pen_chip *chip;
    for (uint32_t how = HANG_READER; how <= HANG_MATH; how++) {
        die_in_a_hung_kernel(how);
        EXPECT_OK(pen_chip_open("card:0", &chip, &err));
        expect_recovery(chip, PEN_FOUND_HUNG);
        pen_chip_close(chip);
        expect_card_computes();
    }
}

static void threads_left_waiting_by_a_bare_reset_are_freed(void **state) {
    (void)state;
    pen_chip *chip;
    die_in_a_hung_kernel(HANG_MATH);
    EXPECT_OK(pen_chip_open("card:0", &chip, &err));
    EXPECT_OK(pen_stop_tiles(chip, &err));
    pen_chip_close(chip);
    expect_card_computes();
}

static void a_ring_of_mutexes_asks_for_a_card_reset(void **state) {
    (void)state;
    pen_device *device;
    die_in_a_hung_kernel(HANG_MUTEXES);
    EXPECT_ERROR(pen_device_open("card:0", &device, &err), PEN_ERR_DEVICE,
                 "tile (2,3) wait for one another, and only a reset of the whole chip frees them");
}

static void other_software_is_reset(void **state) {
    (void)state;
    pen_chip *chip;
    EXPECT_OK(pen_chip_open("card:0", &chip, &err));
    program_run(chip, (pen_xy){2, 3}, (program[PROGRAM_CORES]){0});
    expect_core(chip, (pen_xy){2, 3}, PEN_BRISC, "running other software");
    expect_recovery(chip, PEN_FOUND_IDLE);
    pen_chip_close(chip);
}

static void the_next_process_needs_no_help(void **state) {
    (void)state;
    for (unsigned reads = 1; reads < 2 * READS_TO_START; reads += 31) {
        die_in_a_matmul(reads);
        expect_card_computes();
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_hung_program_is_seen_and_stopped, make_host),
        cmocka_unit_test_setup(a_deaf_program_is_reset, make_host),
        cmocka_unit_test_setup(threads_left_waiting_by_a_bare_reset_are_freed, make_host),
        cmocka_unit_test_setup(a_ring_of_mutexes_asks_for_a_card_reset, make_host),
        cmocka_unit_test_setup(other_software_is_reset, make_host),
        cmocka_unit_test_setup(the_next_process_needs_no_help, make_host),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    stand_in_destroy();
    return failed;
}
