// Device names, and what only the simulated devices do.
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"
#include "tests/driver/program.h"
#include "tests/support/test.h"

enum { FLAG = 0x10000, BUFFER = 0x20000, HOUR_MS = 3600 * 1000 };

static pen_chip *open_chip(const char *name) {
    pen_chip *chip = NULL;
    EXPECT_OK(pen_chip_open(name, &chip, &err));
    return chip;
}

static void expect_shape(const char *name, const char *full_name, uint32_t cores, uint32_t banks) {
    pen_chip *chip = open_chip(name);
    const pen_chip_info *info = pen_chip_describe(chip);
    assert_string_equal(info->name, full_name);
    assert_int_equal(info->columns * info->rows, cores);
    assert_int_equal(info->banks, banks);
    pen_chip_close(chip);
}

static void names_choose_boards(void **state) {
    (void)state;
    setenv("PENROSE_DEVICE", "emu:p100", 1);
    expect_shape(NULL, "emu:p100", 120, 7);
    expect_shape("emu", "emu:p150", 120, 8);
    expect_shape("emu:p150-140", "emu:p150-140", 140, 8);
    expect_shape("emu:columns=0x7,banks=0x81", "emu:columns=0x7,banks=0x81", 30, 2);
    unsetenv("PENROSE_DEVICE");
    EXPECT_OK(pen_chip_reset("emu", &err));
}

static void bad_names_are_refused(void **state) {
    (void)state;
    char long_name[300] = "ttsim:";
    memset(long_name + strlen(long_name), 'a', 290);
    const char *const cases[][2] = {
        {"gpu", "unknown device \"gpu\""},
        {"ttsim:", "unknown device"},
        {"card", "unknown device"},
        {"card:-1", "not a card's number"},
        {"card:0x", "not a card's number"},
        {"card:99999999999", "not a card's number"},
        {"pci:../0", "not a PCI address"},
        {"pci:01:20.0", "not a PCI address"},
        {"emu:p9", "p9"},
        {long_name, "at most 255"},
    };
    pen_chip *chip = NULL;
    for (size_t i = 0; i < PEN_COUNT(cases); i++)
        EXPECT_ERROR(pen_chip_open(cases[i][0], &chip, &err), PEN_ERR_ARGUMENT, cases[i][1]);
    EXPECT_ERROR(pen_chip_open("ttsim:/no/such.so", &chip, &err), PEN_ERR_DEVICE, "/no/such.so");
    EXPECT_ERROR(pen_chip_open("ttsim:libm.so.6", &chip, &err), PEN_ERR_DEVICE, "lacks libttsim_init");
    assert_null(chip);
}

static void a_library_is_one_chip_and_starts_afresh(void **state) {
    (void)state;
    const char *const libraries[] = {PEN_SIM_LIBRARY, getenv("TTSIM_LIB")};
    for (size_t i = 0; i < PEN_COUNT(libraries) && libraries[i]; i++) {
        char name[256];
        snprintf(name, sizeof name, "ttsim:%s", libraries[i]);
        pen_chip *chip = open_chip(name);
        EXPECT_ERROR(pen_chip_open(name, &chip, &err), PEN_ERR_DEVICE, "already open");
        uint32_t word = 0x12345678;
        EXPECT_OK(pen_l1_write(chip, (pen_xy){1, 2}, FLAG, &word, sizeof word, &err));
        pen_chip_close(chip);
        chip = open_chip(name);
        EXPECT_OK(pen_l1_read(chip, (pen_xy){1, 2}, FLAG, &word, sizeof word, &err));
        assert_int_not_equal(word, 0x12345678);
        pen_chip_close(chip);
    }
}

static pen_status wait_for_flag(pen_chip *chip, pen_error *err) {
    PEN_TRY(pen_l1_write(chip, (pen_xy){1, 2}, FLAG, &(uint32_t){0}, sizeof(uint32_t), err));
    return pen_chip_wait(chip, &(pen_wait){.tile = {1, 2}, .address = FLAG, .timeout_ms = HOUR_MS}, NULL, err);
}

static void a_deadlock_is_reported_at_once_and_briefly(void **state) {
    (void)state;
    pen_chip *chip = open_chip("emu");
    const pen_chip_info *info = pen_chip_describe(chip);
    EXPECT_ERROR(wait_for_flag(chip, &err), PEN_ERR_DEADLOCK, "every core is held in reset");
    for (uint32_t i = 0; i < info->columns * info->rows; i++) {
        program codes[PROGRAM_CORES] = {0};
        if (i == 14)
            program_store(&codes[3], BUFFER, 1); // moves its wait to another pc
        program_run(chip, (pen_xy){info->column_x[i % info->columns], info->row_y[i / info->columns]}, codes);
    }
    pen_error err;
    assert_int_equal(wait_for_flag(chip, &err), PEN_ERR_DEADLOCK);
    print_message("%s\n", err.message);
    assert_ptr_equal(strstr(err.message, "deadlock: "), err.message);
    assert_ptr_equal(strstr(err.message, "\n  TRISC1 of (3,3) at pc 0x30"), strchr(err.message, '\n'));
    assert_non_null(strstr(err.message, "\n  TRISC1 of (1,2) and 118 more"));
    assert_non_null(strstr(err.message, "\n  BRISC of (1,2) and 119 more"));
    static pen_core_state states[PEN_MAX_CORES];
    assert_int_equal(pen_chip_cores(chip, states), 600);
    pen_chip_close(chip);
}

static void a_freed_host_buffer_is_out_of_reach(void **state) {
    (void)state;
    char ttsim[256];
    snprintf(ttsim, sizeof ttsim, "ttsim:%s", getenv("TTSIM_LIB") ? getenv("TTSIM_LIB") : "");
    const char *const names[] = {"emu", getenv("TTSIM_LIB") ? ttsim : NULL};
    for (size_t i = 0; i < PEN_COUNT(names) && names[i]; i++) {
        pen_chip *chip = open_chip(names[i]);
        pen_host_buffer host;
        EXPECT_OK(pen_host_alloc(chip, 64, &host, &err));
        pen_host_free(chip, &host);
        program codes[PROGRAM_CORES] = {0};
        program_noc_write(codes, (pen_xy){1, 2}, BUFFER, host.tile, host.noc_address, 64);
        program_run(chip, (pen_xy){1, 2}, codes);
        EXPECT_ERROR(wait_for_flag(chip, &err), PEN_ERR_DEVICE, "bad_address");
        pen_chip_close(chip);
    }
}

static void host_buffers_have_limits(void **state) {
    (void)state;
    pen_chip *chip = open_chip("emu");
    pen_host_buffer host;
    EXPECT_ERROR(pen_host_alloc(chip, 0, &host, &err), PEN_ERR_RANGE, "from 1 byte");
    EXPECT_ERROR(pen_host_alloc(chip, SIZE_MAX, &host, &err), PEN_ERR_RANGE, "to 1 TiB");
    for (int i = 0; i < PEN_MAX_HOST_BUFFERS; i++)
        EXPECT_OK(pen_host_alloc(chip, 1, &host, &err));
    EXPECT_ERROR(pen_host_alloc(chip, 1, &host, &err), PEN_ERR_RANGE, "only 16");
    pen_host_free(chip, &host);
    EXPECT_OK(pen_host_alloc(chip, 1, &host, &err));
    pen_chip_close(chip);
}

static void coordinates_convert_every_way(void **state) {
    (void)state;
    pen_chip *chip = open_chip("emu:columns=0x3fe7,banks=0xfb"); // lacks X = 3, X = 15 and bank 2
    const pen_xy names[] = {{7, 1}, {11, 3}, {5, 8}, {10, 3}};   // in the order of pen_coords
    pen_xy result;
    for (pen_coords from = 0; from < PEN_COUNT(names); from++) {
        for (pen_coords to = 0; to < PEN_COUNT(names); to++) {
            EXPECT_OK(pen_chip_convert(chip, names[from], from, to, &result, &err));
            assert_memory_equal(&result, &names[to], sizeof result);
        }
    }
    pen_xy endpoint = pen_chip_describe(chip)->bank_endpoints[2][0];
    EXPECT_OK(pen_chip_convert(chip, endpoint, PEN_COORDS_TRANSLATED, PEN_COORDS_NOC0, &result, &err));
    assert_memory_equal(&result, &((pen_xy){0, 5}), sizeof result);
    assert_int_equal(pen_chip_kind_at(chip, result), PEN_KIND_DRAM);
    assert_int_equal(pen_chip_kind_at(chip, (pen_xy){0, 9}), PEN_KIND_DISABLED);
    assert_int_equal(pen_chip_kind_at(chip, (pen_xy){15, 2}), PEN_KIND_DISABLED);
    assert_int_equal(pen_chip_kind_at(chip, (pen_xy){16, 2}), PEN_KIND_TENSIX);
    assert_int_equal(pen_chip_kind_at(chip, (pen_xy){17, 2}), PEN_KIND_NONE);
    EXPECT_ERROR(pen_chip_convert(chip, (pen_xy){3, 2}, PEN_COORDS_NOC0, PEN_COORDS_LOGICAL, &result, &err),
                 PEN_ERR_RANGE, "no logical");
    EXPECT_ERROR(pen_chip_convert(chip, (pen_xy){12, 0}, PEN_COORDS_LOGICAL, PEN_COORDS_NOC0, &result, &err),
                 PEN_ERR_RANGE, "names no tile");
    EXPECT_ERROR(pen_chip_convert(chip, (pen_xy){17, 0}, PEN_COORDS_NOC1, PEN_COORDS_NOC0, &result, &err),
                 PEN_ERR_RANGE, "names no tile");
    pen_chip_close(chip);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_choose_boards),
        cmocka_unit_test(bad_names_are_refused),
        cmocka_unit_test(a_library_is_one_chip_and_starts_afresh),
        cmocka_unit_test(a_deadlock_is_reported_at_once_and_briefly),
        cmocka_unit_test(a_freed_host_buffer_is_out_of_reach),
        cmocka_unit_test(host_buffers_have_limits),
        cmocka_unit_test(coordinates_convert_every_way),
    };
    if (!getenv("TTSIM_LIB"))
        puts("ttsim is skipped: TTSIM_LIB is not set");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
