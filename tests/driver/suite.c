#include "tests/driver/suite.h"

#include "base/arith.h"
#include "tests/driver/program.h"
#include "tests/support/test.h"

enum { FLAGS = 0x10000, GO = 0x10100, BUFFER = 0x20000, TIMEOUT_MS = 20000, SMALL_WINDOW = 2 << 20 };

static const char *device_name;

static int open_chip(void **state) {
    pen_error err;
    if (pen_chip_open(device_name, (pen_chip **)state, &err) == PEN_OK)
        return 0;
    print_error("%s\n", err.message);
    return -1;
}

static int close_chip(void **state) {
    pen_chip_close(*state);
    return 0;
}

static pen_xy tile_at(const pen_chip *chip, uint32_t index) {
    const pen_chip_info *info = pen_chip_describe(chip);
    return (pen_xy){info->column_x[index % info->columns], info->row_y[index / info->columns]};
}

static uint32_t tile_count(const pen_chip *chip) {
    return pen_chip_describe(chip)->columns * pen_chip_describe(chip)->rows;
}

static void fill(uint8_t *data, size_t bytes, uint64_t *seed) {
    for (size_t i = 0; i < bytes; i++)
        data[i] = (uint8_t)test_random(seed);
}

static void write_word(pen_chip *chip, pen_xy tile, uint32_t address, uint32_t value) {
    EXPECT_OK(pen_l1_write(chip, tile, address, &value, sizeof value, &err));
}

static uint32_t await_flag(pen_chip *chip, pen_xy tile, uint32_t address) {
    uint32_t value = 0;
    EXPECT_OK(pen_chip_wait(chip, &(pen_wait){tile, address, 0, TIMEOUT_MS, NULL}, &value, &err));
    return value;
}

static void run_on_brisc(pen_chip *chip, pen_xy tile, program codes[PROGRAM_CORES]) {
    write_word(chip, tile, FLAGS, 0);
    program_store(codes, FLAGS, 1);
    program_run(chip, tile, codes);
    await_flag(chip, tile, FLAGS);
    EXPECT_OK(pen_tile_stop(chip, tile, &err));
}

static void telemetry_is_plausible(void **state) {
    EXPECT_OK(pen_chip_refresh(*state, &err));
    const pen_chip_info *info = pen_chip_describe(*state);
    print_message("%s: %s, firmware %s, %ux%u cores, %u banks, %u MHz, %.0f C\n", info->name, info->board,
                  info->firmware, info->columns, info->rows, info->banks, info->clock_mhz, info->temperature_c);
    assert_int_equal(info->columns, __builtin_popcount(info->enabled_columns));
    assert_int_equal(info->banks, __builtin_popcount(info->enabled_banks));
    assert_int_equal(info->board[0], 'p');
    assert_in_range(info->clock_mhz, 1000, 1350);
    assert_in_range((int)info->temperature_c, 10, 110);
    for (uint32_t bank = 0; bank < info->banks; bank++)
        assert_int_not_equal(info->bank_endpoint_for_noc[bank][0], info->bank_endpoint_for_noc[bank][1]);
}

static void every_l1_is_its_own(void **state) {
    uint32_t last_word = pen_chip_describe(*state)->l1_bytes - 4, word = 0;
    for (uint32_t i = 0; i < tile_count(*state); i++)
        write_word(*state, tile_at(*state, i), last_word, ~i);
    for (uint32_t i = 0; i < tile_count(*state); i++) {
        EXPECT_OK(pen_l1_read(*state, tile_at(*state, i), last_word, &word, sizeof word, &err));
        assert_int_equal(word, ~i);
    }
}

static void every_bank_is_its_own_to_its_end(void **state) {
    const pen_chip_info *info = pen_chip_describe(*state);
    const uint64_t addresses[] = {0, SMALL_WINDOW, 1u << 31, info->bank_bytes - 8};
    for (uint64_t i = 0; i < info->banks * PEN_COUNT(addresses); i++)
        EXPECT_OK(pen_dram_write(*state, i % info->banks, addresses[i / info->banks], &i, sizeof i, &err));
    for (uint64_t i = 0, found = 0; i < info->banks * PEN_COUNT(addresses); i++) {
        EXPECT_OK(pen_dram_read(*state, i % info->banks, addresses[i / info->banks], &found, sizeof found, &err));
        assert_int_equal(found, i);
    }
}

// The stretch of DRAM straddles two small windows.
static void any_alignment_touches_only_its_bytes(void **state) {
    enum { SPAN = 160, DRAM = SMALL_WINDOW - SPAN / 2, ROUNDS = 100 };
    pen_chip *chip = *state;
    pen_xy tile = tile_at(chip, 1);
    uint32_t bank = pen_chip_describe(chip)->banks - 1;
    uint8_t model[SPAN], found[SPAN];
    uint64_t seed = 1;
    for (size_t round = 0, at = 0, bytes = SPAN; round < ROUNDS; round++) {
        fill(model + at, bytes, &seed);
        EXPECT_OK(pen_l1_write(chip, tile, BUFFER + at, model + at, bytes, &err));
        EXPECT_OK(pen_dram_write(chip, bank, DRAM + at, model + at, bytes, &err));
        at = test_random(&seed) % SPAN;
        bytes = test_random(&seed) % (SPAN - at + 1);
        EXPECT_OK(pen_l1_read(chip, tile, BUFFER, found, at, &err));
        EXPECT_OK(pen_l1_read(chip, tile, BUFFER + at, found + at, SPAN - at, &err));
        assert_memory_equal(found, model, SPAN);
        memset(found, 0, sizeof found);
        EXPECT_OK(pen_dram_read(chip, bank, DRAM, found, at, &err));
        EXPECT_OK(pen_dram_read(chip, bank, DRAM + at, found + at, SPAN - at, &err));
        assert_memory_equal(found, model, SPAN);
    }
}

static void a_long_copy_crosses_windows(void **state) {
    enum { START = SMALL_WINDOW - 3, PROBE = 64 };
    static uint8_t data[SMALL_WINDOW + 2 * PROBE];
    uint8_t found[PROBE];
    uint64_t seed = 2;
    fill(data, sizeof data, &seed);
    EXPECT_OK(pen_dram_write(*state, 0, START, data, sizeof data, &err));
    for (size_t at = 0; at <= SMALL_WINDOW; at += SMALL_WINDOW / 16) {
        EXPECT_OK(pen_dram_read(*state, 0, START + at, found, PROBE, &err));
        assert_memory_equal(found, data + at, PROBE);
    }
}

static void bad_places_are_refused(void **state) {
    pen_chip *chip = *state;
    const pen_chip_info *info = pen_chip_describe(chip);
    pen_xy tile = tile_at(chip, 0);
    const pen_xy others[] = {{0, 2}, {8, 2}, {9, 2}, {1, 1}, {1, 12}, {info->column_x[info->columns - 1] + 1, 2}};
    char data[8];
    for (size_t i = 0; i < PEN_COUNT(others); i++) {
        EXPECT_ERROR(pen_l1_read(chip, others[i], 0, data, 4, &err), PEN_ERR_RANGE, "not a working Tensix tile");
        EXPECT_ERROR(pen_tile_stop(chip, others[i], &err), PEN_ERR_RANGE, "not a working Tensix tile");
    }
    EXPECT_ERROR(pen_l1_write(chip, tile, info->l1_bytes - 7, data, 8, &err), PEN_ERR_RANGE, "overrun L1");
    EXPECT_ERROR(pen_l1_read(chip, tile, 8, data, SIZE_MAX - 3, &err), PEN_ERR_RANGE, "overrun L1");
    EXPECT_ERROR(pen_dram_read(chip, info->banks, 0, data, 8, &err), PEN_ERR_RANGE, "no DRAM bank");
    EXPECT_ERROR(pen_dram_write(chip, 0, info->bank_bytes - 7, data, 8, &err), PEN_ERR_RANGE, "overrun DRAM");
    EXPECT_ERROR(pen_dram_write(chip, 0, UINT64_MAX - 3, data, 8, &err), PEN_ERR_RANGE, "overrun DRAM");
    EXPECT_ERROR(pen_tile_start(chip, tile, (uint32_t[]){0, 0, 2, 0}, &err), PEN_ERR_RANGE, "TRISC1 cannot start");
    EXPECT_ERROR(pen_chip_wait(chip, &(pen_wait){.tile = tile, .address = 2}, NULL, &err), PEN_ERR_ARGUMENT, "of 4");
}

static void each_core_starts_at_its_entry(void **state) {
    pen_chip *chip = *state;
    pen_xy tile = tile_at(chip, tile_count(chip) - 1);
    program codes[PROGRAM_CORES] = {0};
    write_word(chip, tile, GO, 0);
    for (uint32_t core = 0; core < PROGRAM_CORES; core++) {
        write_word(chip, tile, FLAGS + 16 * core, 0);
        program_await_nonzero(&codes[core], GO);
        program_store(&codes[core], FLAGS + 16 * core, 0xc0de0800 + core);
    }
    program_run(chip, tile, codes);
    write_word(chip, tile, GO, 1);
    for (uint32_t core = 0; core < PROGRAM_CORES; core++)
        assert_int_equal(await_flag(chip, tile, FLAGS + 16 * core), 0xc0de0800 + core);

    uint32_t running = 0;
    EXPECT_OK(pen_tile_running(chip, tile, &running, &err));
    assert_int_equal(running, 0x1f);
    EXPECT_OK(pen_tile_stop(chip, tile, &err));
    EXPECT_OK(pen_tile_running(chip, tile, &running, &err));
    assert_int_equal(running, 0);
}

static void a_wait_on_a_busy_chip_ends(void **state) {
    pen_chip *chip = *state;
    pen_xy tile = tile_at(chip, 0);
    program codes[PROGRAM_CORES] = {0};
    program_count_forever(codes, BUFFER);
    write_word(chip, tile, FLAGS, 0);
    program_run(chip, tile, codes);
    uint32_t value = 7;
    pen_wait wait = {.tile = tile, .address = FLAGS, .timeout_ms = 10};
    EXPECT_ERROR(pen_chip_wait(chip, &wait, &value, &err), PEN_ERR_TIMEOUT, "0x10000 of tile (1,2)");
    wait.timeout_ms = TIMEOUT_MS;
    wait.cancel = &(int){1};
    EXPECT_ERROR(pen_chip_wait(chip, &wait, &value, &err), PEN_ERR_CANCELLED, "cancelled");
    assert_int_equal(value, 7);
    EXPECT_OK(pen_tile_stop(chip, tile, &err));
}

static void all_endpoints_reach_their_bank(void **state) {
    enum { ADDRESS = 0x4000, BYTES = 64 };
    pen_chip *chip = *state;
    const pen_chip_info *info = pen_chip_describe(chip);
    pen_xy tile = tile_at(chip, 2);
    for (uint32_t bank = 0; bank < info->banks; bank++)
        EXPECT_OK(pen_dram_write(chip, bank, ADDRESS, &(uint32_t){100 + bank}, sizeof bank, &err));
    for (uint32_t bank = 0, found = 0; bank < info->banks; bank++) {
        program codes[PROGRAM_CORES] = {0};
        for (uint32_t i = 0; i < PEN_BANK_ENDPOINTS; i++)
            program_noc_read(codes, tile, BUFFER + i * BYTES, info->bank_endpoints[bank][i], ADDRESS, BYTES);
        run_on_brisc(chip, tile, codes);
        for (uint32_t i = 0; i < PEN_BANK_ENDPOINTS; i++) {
            EXPECT_OK(pen_l1_read(chip, tile, BUFFER + i * BYTES, &found, sizeof found, &err));
            assert_int_equal(found, 100 + bank);
        }
    }
}

static void a_kernel_reads_and_writes_the_host(void **state) {
    enum { BYTES = 8192 };
    pen_chip *chip = *state;
    pen_host_buffer host;
    pen_error refusal;
    pen_status status = pen_host_alloc(chip, 2 * BYTES + 1, &host, &refusal);
    if (status == PEN_ERR_UNSUPPORTED) {
        print_message("%s\n", refusal.message);
        skip();
    }
    if (status != PEN_OK)
        fail_msg("%s", refusal.message);
    uint8_t *data = host.data;
    uint64_t seed = 3;
    fill(data, BYTES, &seed);
    pen_xy tile = tile_at(chip, 3);
    program codes[PROGRAM_CORES] = {0};
    program_noc_read(codes, tile, BUFFER, host.tile, host.noc_address, BYTES);
    program_noc_write(codes, tile, BUFFER, host.tile, host.noc_address + BYTES, BYTES);
    run_on_brisc(chip, tile, codes);
    assert_memory_equal(data + BYTES, data, BYTES);
    assert_int_equal(data[2 * BYTES], 0);
    pen_host_free(chip, &host);
}

int run_suite(const char *device) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(telemetry_is_plausible),           cmocka_unit_test(every_l1_is_its_own),
        cmocka_unit_test(every_bank_is_its_own_to_its_end), cmocka_unit_test(any_alignment_touches_only_its_bytes),
        cmocka_unit_test(a_long_copy_crosses_windows),      cmocka_unit_test(bad_places_are_refused),
        cmocka_unit_test(each_core_starts_at_its_entry),    cmocka_unit_test(a_wait_on_a_busy_chip_ends),
        cmocka_unit_test(all_endpoints_reach_their_bank),   cmocka_unit_test(a_kernel_reads_and_writes_the_host),
    };
    device_name = device;
    return cmocka_run_group_tests_name(device, tests, open_chip, close_chip);
}
