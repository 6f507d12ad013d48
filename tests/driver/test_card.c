// card:N and pci:BDF, on a stand-in host.
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "hw/arc.h"
#include "hw/pcie.h"
#include "penrose/tensor.h"
#include "tests/driver/stand_in.h"
#include "tests/driver/suite.h"
#include "tests/support/test.h"

#define PCI_NAME "pci:" STAND_IN_ADDRESS

static const pen_xy tile = {1, 2};
static pen_chip *chip;

static int count_open_files(void) {
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static int files_at_start;

static int make_host(void **state) {
    (void)state;
    stand_in_create(HOST_WITH_KMD);
    files_at_start = count_open_files();
    return 0;
}

static void close_chip(void) {
    pen_chip_close(chip);
    chip = NULL;
}

static int check_for_leaks(void **state) {
    (void)state;
    close_chip();
    return count_open_files() == files_at_start ? 0 : -1;
}

static pen_status try_open(const char *name, pen_error *err) {
    close_chip();
    return pen_chip_open(name, &chip, err);
}

static void the_default_is_the_card_even_if_unusable(void **state) {
    (void)state;
    EXPECT_OK(try_open(NULL, &err));
    assert_string_equal(pen_chip_describe(chip)->name, "card:0");
    assert_int_equal(stand_in.power_flags, PEN_POWER_ALL);
    stand_in.open_error = EACCES;
    EXPECT_ERROR(try_open(NULL, &err), PEN_ERR_DEVICE, STAND_IN_FILE ": Permission denied; install tt-kmd's udev rule");
    stand_in_create(HOST_WITHOUT_KMD);
    EXPECT_ERROR(try_open(NULL, &err), PEN_ERR_DEVICE, "a Blackhole is at " STAND_IN_ADDRESS "; install tt-kmd");
    stand_in_create(HOST_WITHOUT_CARD);
    EXPECT_OK(try_open(NULL, &err));
    assert_string_equal(pen_chip_describe(chip)->name, "emu:p150");
}

static void a_missing_or_other_card_is_named(void **state) {
    (void)state;
    EXPECT_ERROR(try_open("card:3", &err), PEN_ERR_DEVICE,
                 "tenstorrent/3 does not exist; the first card here is card:0");
    stand_in.device_id = PEN_PCI_WORMHOLE;
    EXPECT_ERROR(try_open("card:0", &err), PEN_ERR_UNSUPPORTED, STAND_IN_FILE " is a Wormhole");
    stand_in_create(HOST_WITHOUT_CARD);
    EXPECT_ERROR(try_open("card:0", &err), PEN_ERR_DEVICE, STAND_IN_FILE " does not exist, and no Blackhole");
    EXPECT_ERROR(try_open(PCI_NAME, &err), PEN_ERR_DEVICE, STAND_IN_FOLDER ": no device");
    EXPECT_ERROR(try_open("pci:0:0.0", &err), PEN_ERR_UNSUPPORTED, "PCI ID 8086:1234");
}

static void a_busy_card_is_refused(void **state) {
    (void)state;
    for (stand_in.minor = 9; stand_in.minor <= 10; stand_in.minor++) { // before and after exclusive opens
        EXPECT_OK(try_open("card:0", &err));
        EXPECT_ERROR(pen_chip_open("card:0", &chip, &err), PEN_ERR_DEVICE, STAND_IN_FILE ": another program");
        EXPECT_ERROR(pen_chip_reset("card:0", &err), PEN_ERR_DEVICE, "another program");
        EXPECT_OK(pen_tile_stop(chip, tile, &err));
    }
    assert_int_equal(stand_in.resets, 0);
}

static void the_drivers_version_is_checked(void **state) {
    (void)state;
    stand_in.major = 1;
    EXPECT_ERROR(try_open("card:0", &err), PEN_ERR_UNSUPPORTED,
                 STAND_IN_FILE ": the kernel driver is too old; install");
    stand_in.major = stand_in.api = 3;
    EXPECT_ERROR(try_open("card:0", &err), PEN_ERR_UNSUPPORTED, "update Penrose");
}

static void without_the_power_call_the_firmware_is_asked(void **state) {
    (void)state;
    stand_in.minor = 5;
    EXPECT_OK(try_open("card:0", &err));
    assert_int_equal(pen_chip_describe(chip)->clock_mhz, PEN_AI_CLOCK_BUSY_MHZ);
    close_chip();
    assert_int_equal(stand_in_arc_read(stand_in_tag_address(PEN_TAG_AI_CLOCK)), PEN_AI_CLOCK_IDLE_MHZ);
}

static pen_status use_everything(pen_error *err) {
    pen_host_buffer host;
    uint32_t word = 0;
    PEN_TRY(try_open("card:0", err));
    PEN_TRY(pen_l1_write(chip, tile, 0, &word, sizeof word, err));
    PEN_TRY(pen_dram_read(chip, 0, 0, &word, sizeof word, err));
    PEN_TRY(pen_tile_stop(chip, tile, err));
    return pen_host_alloc(chip, 1, &host, err);
}

static void every_call_may_fail(void **state) {
    (void)state;
    EXPECT_OK(use_everything(&err));
    unsigned calls = stand_in.calls;
    close_chip();
    assert_int_equal(stand_in.pins, 0);
    assert_true(calls > 10);
    for (stand_in.failing_call = 1; stand_in.failing_call <= calls; stand_in.failing_call++) {
        stand_in.calls = 0;
        EXPECT_ERROR(use_everything(&err), PEN_ERR_DEVICE, STAND_IN_FILE ": cannot ");
        close_chip();
    }
}

static void aims_are_remembered(void **state) {
    (void)state;
    EXPECT_OK(try_open("card:0", &err));
    stand_in.aims = 0;
    for (uint32_t i = 0; i < 64; i++) {
        EXPECT_OK(pen_l1_write(chip, (pen_xy){1 + i % 2, 2}, 64 * i, &i, sizeof i, &err));
        EXPECT_OK(pen_dram_write(chip, i % 2, (uint64_t)i << 25, &i, sizeof i, &err));
    }
    assert_int_equal(stand_in.aims, 4);
}

static void scattered_pages_get_a_remedy(void **state) {
    (void)state;
    pen_host_buffer host;
    stand_in.scattered_pages = true;
    EXPECT_OK(try_open("card:0", &err));
    EXPECT_ERROR(pen_host_alloc(chip, 1 << 20, &host, &err), PEN_ERR_MEMORY, "turn the IOMMU on");
}

static void no_buffer_is_given_under_an_earlier_programs_kernels(void **state) {
    (void)state;
    enum { JUMP_TO_SELF = 0x6f };
    pen_host_buffer host;
    EXPECT_OK(try_open("card:0", &err));
    EXPECT_OK(pen_l1_write(chip, tile, 0, &(uint32_t){JUMP_TO_SELF}, sizeof(uint32_t), &err));
    EXPECT_OK(pen_tile_start(chip, tile, (uint32_t[4]){0}, &err));
    EXPECT_OK(pen_host_alloc(chip, 1, &host, &err));
    EXPECT_OK(try_open("card:0", &err));
    EXPECT_ERROR(pen_host_alloc(chip, 1, &host, &err), PEN_ERR_DEVICE, "tile (1,2) still runs an earlier program");
    EXPECT_OK(pen_tile_stop(chip, tile, &err));
    EXPECT_OK(pen_host_alloc(chip, 1, &host, &err));
}

static void a_removed_card_is_an_error(void **state) {
    (void)state;
    struct sigaction before, after;
    sigaction(SIGBUS, NULL, &before);
    EXPECT_OK(use_everything(&err));
    stand_in_remove_card();
    char data[100] = "";
    const char *gone = "the card was reset or removed";
    EXPECT_ERROR(pen_l1_write(chip, tile, 0, data, sizeof data, &err), PEN_ERR_DEVICE, gone);
    EXPECT_ERROR(pen_dram_read(chip, 0, 0, data, sizeof data, &err), PEN_ERR_DEVICE, gone);
    EXPECT_ERROR(pen_dram_read(chip, 1, 0, data, sizeof data, &err), PEN_ERR_DEVICE, gone);
    EXPECT_ERROR(pen_chip_wait(chip, &(pen_wait){.tile = tile}, NULL, &err), PEN_ERR_DEVICE, gone);
    close_chip();
    sigaction(SIGBUS, NULL, &after);
    assert_true(after.sa_handler == before.sa_handler);
}

static struct sigaction guard;

static void pass_on(int number, siginfo_t *info, void *context) {
    guard.sa_sigaction(number, info, context);
}

// As a crash reporter does. It runs with SIGBUS blocked, and the guard never returns to it.
static void a_later_handler_may_pass_faults_on(void **state) {
    (void)state;
    EXPECT_OK(use_everything(&err));
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO}, &guard);
    stand_in_remove_card();
    char data[100] = "";
    EXPECT_ERROR(pen_l1_write(chip, tile, 0, data, sizeof data, &err), PEN_ERR_DEVICE, "removed");
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    sigaction(SIGBUS, &guard, NULL);
    assert_false(sigismember(&blocked, SIGBUS));
}

static volatile sig_atomic_t bus_errors;

static void count_bus_error(int number) {
    bus_errors += number == SIGBUS;
}

static void other_bus_errors_reach_their_handler(void **state) {
    (void)state;
    struct sigaction before;
    sigaction(SIGBUS, &(struct sigaction){.sa_handler = count_bus_error}, &before);
    EXPECT_OK(try_open("card:0", &err));
    raise(SIGBUS);
    close_chip();
    sigaction(SIGBUS, &before, NULL);
    assert_int_equal(bus_errors, 1);
}

static void a_silent_card_is_not_taken_for_data(void **state) {
    (void)state;
    uint32_t word = UINT32_MAX;
    EXPECT_OK(try_open("card:0", &err));
    EXPECT_OK(pen_l1_write(chip, tile, 0, &word, sizeof word, &err));
    EXPECT_OK(pen_l1_read(chip, tile, 0, &word, sizeof word, &err));
    stand_in.dead = true;
    const char *silent = STAND_IN_FILE ": the card does not answer";
    EXPECT_ERROR(pen_chip_wait(chip, &(pen_wait){.tile = tile}, &word, &err), PEN_ERR_DEVICE, silent);
    EXPECT_ERROR(pen_dram_write(chip, 0, 0, "a", 1, &err), PEN_ERR_DEVICE, silent);
    EXPECT_ERROR(try_open("card:0", &err), PEN_ERR_DEVICE, silent);
    EXPECT_OK(pen_chip_reset("card:0", &err));
    EXPECT_OK(try_open("card:0", &err));
}

static void a_reset_follows_the_card(void **state) {
    (void)state;
    stand_in.reset_renumbers = true;
    EXPECT_OK(pen_chip_reset(NULL, &err));
    assert_int_equal(stand_in.resets, 1);
    EXPECT_OK(try_open(NULL, &err));
    assert_string_equal(pen_chip_describe(chip)->name, "card:5");
    close_chip();
    stand_in.reset_fails = true;
    EXPECT_ERROR(pen_chip_reset(NULL, &err), PEN_ERR_DEVICE, "power the host off and on");
    stand_in.minor = 3;
    EXPECT_ERROR(pen_chip_reset(NULL, &err), PEN_ERR_UNSUPPORTED, "2.4 or later");
}

static void expect_refusal(uint32_t address, uint32_t value, pen_status status, const char *words) {
    uint32_t before = stand_in_arc_read(address);
    stand_in_arc_write(address, value);
    EXPECT_ERROR(try_open("card:0", &err), status, words);
    stand_in_arc_write(address, before);
}

static void bad_telemetry_is_refused(void **state) {
    (void)state;
    uint32_t table = stand_in_arc_read(PEN_ARC_TELEMETRY_TABLE);
    expect_refusal(PEN_ARC_TELEMETRY_TABLE, 0, PEN_ERR_DEVICE, "bad address 0x0");
    expect_refusal(PEN_ARC_TELEMETRY_VALUES, PEN_ARC_MEMORY + PEN_ARC_MEMORY_BYTES, PEN_ERR_DEVICE, "bad address");
    expect_refusal(table, 2 << 16, PEN_ERR_UNSUPPORTED, "version 0x20000");
    expect_refusal(table + 4, 1 << 30, PEN_ERR_UNSUPPORTED, "entries");
    expect_refusal(stand_in_tag_address(PEN_TAG_ENABLED_COLUMNS), 0, PEN_ERR_DEVICE, "no working");
    expect_refusal(stand_in_tag_address(PEN_TAG_NOC_TRANSLATION), 0, PEN_ERR_UNSUPPORTED, "translation off");
    expect_refusal(stand_in_tag_address(PEN_TAG_DRAM_STATUS), 0x555a, PEN_ERR_DEVICE, "bank 0 failed its training");
    expect_refusal(stand_in_tag_address(PEN_TAG_DRAM_STATUS), 0x555d5555, PEN_ERR_DEVICE, "bank 1 failed its memory");
    expect_refusal(PEN_ARC_ERROR_STATUS, PEN_ARC_ERROR_REGULATOR, PEN_ERR_DEVICE, "voltage regulators");
    uint32_t booted = stand_in_arc_read(PEN_ARC_BOOT_STATUS);
    expect_refusal(PEN_ARC_BOOT_STATUS, booted | PEN_ARC_BOOT_IMAGE_RECOVERY, PEN_ERR_DEVICE, "recovery firmware");
    expect_refusal(PEN_ARC_BOOT_STATUS, PEN_ARC_BOOT_STAGE_FAILED, PEN_ERR_DEVICE, "could not start the chip");
}

static bool is_refused(pen_status status, const pen_error *err) {
    return status == PEN_ERR_DEVICE && strstr(err->message, "before this one was forked");
}

static bool child_is_refused(pen_device *device, pen_tensor *tensor, const pen_matrix *matrix) {
    unsigned calls = stand_in.calls;
    uint64_t bytes_moved = stand_in.bytes_moved;
    pen_error err;
    pen_host_buffer host;
    bool refused = is_refused(pen_l1_write(pen_device_chip(device), tile, 0, "a", 1, &err), &err) &&
                   is_refused(pen_host_alloc(pen_device_chip(device), 1, &host, &err), &err) &&
                   is_refused(pen_tensor_write(tensor, matrix, &err), &err);
    pen_tensor_free(tensor);
    pen_device_close(device);
    return refused && stand_in.calls == calls && stand_in.bytes_moved == bytes_moved;
}

// The tensor is large enough to go through the pinned buffer, which the child lacks.
static void a_forked_child_cannot_touch_the_card(void **state) {
    (void)state;
    enum { SIDE = 256 };
    static float values[SIDE * SIDE];
    const pen_matrix matrix = {values, PEN_FP32, SIDE, SIDE, SIDE, 1};
    pen_device *device;
    pen_tensor *tensor;
    EXPECT_OK(pen_device_open("card:0", &device, &err));
    EXPECT_OK(pen_tensor_create(device, &(pen_tensor_spec){PEN_SHAPE(SIDE, SIDE), .format = PEN_FP32}, &tensor, &err));
    EXPECT_OK(pen_tensor_write(tensor, &matrix, &err));
    pid_t child = fork();
    if (child == 0)
        _exit(!child_is_refused(device, tensor, &matrix));
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    EXPECT_OK(pen_tensor_read(tensor, &matrix, &err));
    pen_tensor_free(tensor);
    pen_device_close(device);
}

static void sysfs_takes_only_a_free_card(void **state) {
    (void)state;
    EXPECT_ERROR(try_open(PCI_NAME, &err), PEN_ERR_DEVICE, "the driver tenstorrent holds this card");
    stand_in_create(HOST_WITHOUT_KMD);
    EXPECT_OK(try_open("pci:2:C1:3.0", &err));
    assert_int_equal(stand_in_config(PEN_PCI_COMMAND), PEN_PCI_COMMAND_MEMORY);
    EXPECT_ERROR(pen_chip_open(PCI_NAME, &chip, &err), PEN_ERR_DEVICE, "another program");
    EXPECT_ERROR(pen_chip_reset(PCI_NAME, &err), PEN_ERR_UNSUPPORTED, "needs the kernel driver");
    stand_in.open_error = EACCES;
    EXPECT_ERROR(try_open(PCI_NAME, &err), PEN_ERR_DEVICE, "/config: Permission denied; pci: needs root");
}

#define HOST_TEST(name) cmocka_unit_test_setup_teardown(name, make_host, check_for_leaks)

int main(void) {
    const struct CMUnitTest tests[] = {
        HOST_TEST(the_default_is_the_card_even_if_unusable),
        HOST_TEST(a_missing_or_other_card_is_named),
        HOST_TEST(a_busy_card_is_refused),
        HOST_TEST(the_drivers_version_is_checked),
        HOST_TEST(without_the_power_call_the_firmware_is_asked),
        HOST_TEST(every_call_may_fail),
        HOST_TEST(aims_are_remembered),
        HOST_TEST(scattered_pages_get_a_remedy),
        HOST_TEST(no_buffer_is_given_under_an_earlier_programs_kernels),
        HOST_TEST(a_removed_card_is_an_error),
        HOST_TEST(a_later_handler_may_pass_faults_on),
        HOST_TEST(other_bus_errors_reach_their_handler),
        HOST_TEST(a_silent_card_is_not_taken_for_data),
        HOST_TEST(a_reset_follows_the_card),
        HOST_TEST(bad_telemetry_is_refused),
        HOST_TEST(a_forked_child_cannot_touch_the_card),
        HOST_TEST(sysfs_takes_only_a_free_card),
    };
    unsetenv("PENROSE_DEVICE");
    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    stand_in_create(HOST_WITH_KMD);
    failed += run_suite("card:0");
    stand_in.large_windows = 0; // as on a host that gave BAR 4 no room
    failed += run_suite("card:0");
    stand_in_create(HOST_WITHOUT_KMD);
    failed += run_suite(PCI_NAME);
    stand_in_destroy();
    return failed != 0;
}
