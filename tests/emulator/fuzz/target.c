#include <err.h>
#include <sanitizer/asan_interface.h>
#include <stdlib.h>

#include "emulator/chip/chip.h"
#include "fuzz.h"

enum { MAX_POLLS = 4, MAX_ACTIONS = 200, MAX_STATES = 8, FENCE_BYTES = 32 << 10 };

// The player's functions take no context, as the ABI's take none. Errors are the right answer to most inputs.
static pen_emu *emu;
static pen_error ignored;

static void read_bus(uint64_t address, void *data, uint32_t bytes) {
    (void)!pen_emu_read(emu, address, data, bytes, &ignored);
}

static void write_bus(uint64_t address, const void *data, uint32_t bytes) {
    (void)!pen_emu_write(emu, address, data, bytes, &ignored);
}

static uint32_t read_config(uint32_t device, uint32_t offset) {
    (void)device;
    return pen_emu_config_read(emu, offset);
}

static void write_config(uint32_t device, uint32_t offset, uint32_t value) {
    (void)device;
    pen_emu_config_write(emu, offset, value);
}

static void clock_chip(uint32_t cycles) {
    bool idle;
    pen_emu_core_state states[MAX_STATES];
    (void)!pen_emu_clock(emu, cycles, &idle, &ignored);
    pen_emu_cores(emu, states, MAX_STATES);
}

static bool read_host(void *context, uint64_t address, void *data, uint32_t bytes) {
    (void)context;
    return access_host_memory(address, data, NULL, bytes);
}

static bool write_host(void *context, uint64_t address, const void *data, uint32_t bytes) {
    (void)context;
    return access_host_memory(address, NULL, data, bytes);
}

// A chip is one mapping, within which the address sanitizer knows no bounds. This gives it the unused bytes after the
// L1 of the tile that runs most of the code.
static void set_fence(bool closed) {
    const uint8_t *end = emu->array.tiles[pen_tile_index(tile_at(0).x, 0)].l1 + PEN_L1_BYTES;
    if (closed)
        ASAN_POISON_MEMORY_REGION(end, FENCE_BYTES);
    else
        ASAN_UNPOISON_MEMORY_REGION(end, FENCE_BYTES);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
    static const char *const boards[] = {"p150-140", "p150-140", "p150-140", "p150", "p100"};
    static uint8_t observed[MAX_OBSERVED_BYTES];
    input in = {data, data + bytes};
    pen_emu_options options = {.board = TAKE_FROM(&in, boards), .threads = take(&in, 1) % 4 == 3 ? 2 : 1};
    setenv("PENROSE_TRANSLATE", take(&in, 1) % 2 ? "1" : "0", 1); // sanitizers see only the interpreter's accesses
    pen_error error;
    if (pen_emu_open(&options, &emu, &error) != PEN_OK)
        errx(EXIT_FAILURE, "%s", error.message);
    pen_emu_set_host_memory(emu, (pen_emu_host_memory){NULL, read_host, write_host});
    set_fence(true);

    player chip = {read_bus, write_bus, read_config, write_config, clock_chip, MAX_POLLS, observed, 0};
    if (take(&in, 1) % 4)
        play_damaged_program(&chip, &in);
    for (unsigned i = 0; i < MAX_ACTIONS && in.next < in.end; i++)
        take_action(&chip, &in);
    set_fence(false);
    pen_emu_close(emu);
    return 0;
}
