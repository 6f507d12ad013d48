// The emulator behind the libttsim ABI. That has one chip for each process and no way to return an error, so a finding
// is printed and ends the process.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "emulator/emulator.h"

typedef void (*dma_read)(uint64_t address, void *data, uint32_t bytes);
typedef void (*dma_write)(uint64_t address, const void *data, uint32_t bytes);

static pen_emu *chip;
static dma_read read_host;
static dma_write write_host;

static _Noreturn void end_process(int status) {
    fflush(NULL);
    _Exit(status);
}

static _Noreturn void die(const char *message) {
    fprintf(stderr, "penrose: %s\n", message);
    end_process(EXIT_FAILURE);
}

static pen_emu *running_chip(void) {
    if (!chip)
        die("undefined: libttsim_init has not been called");
    return chip;
}

static void require_not_running(void) {
    if (chip)
        die("undefined: libttsim_init has already been called");
}

static bool on_host_read(void *context, uint64_t address, void *data, uint32_t bytes) {
    (void)context;
    read_host(address, data, bytes);
    return true;
}

static bool on_host_write(void *context, uint64_t address, const void *data, uint32_t bytes) {
    (void)context;
    write_host(address, data, bytes);
    return true;
}

static void on_output(bool is_error, const void *data, size_t bytes) {
    fwrite(data, 1, bytes, is_error ? stderr : stdout);
}

PEN_API void libttsim_init(void) {
    require_not_running();
    const char *board = getenv("PENROSE_BOARD"), *semihosting = getenv("TTSIM_SEMIHOSTING");
    pen_error err;
    if (pen_emu_open(&(pen_emu_options){.board = board && *board ? board : "p150-140"}, &chip, &err) != PEN_OK)
        die(err.message);
    pen_emu_set_host_memory(chip, (pen_emu_host_memory){.read = read_host ? on_host_read : NULL,
                                                        .write = write_host ? on_host_write : NULL});
    if (semihosting && strcmp(semihosting, "1") == 0)
        pen_emu_set_semihosting(chip, (pen_emu_semihosting){.write = on_output, .exit = end_process});
}

PEN_API void libttsim_exit(void) {
    pen_emu_close(running_chip());
    chip = NULL;
}

PEN_API void libttsim_set_pci_dma_mem_callbacks(dma_read read, dma_write write) {
    require_not_running();
    read_host = read;
    write_host = write;
}

// Whether an access to configuration space is for the chip, which is device 0 of bus 0.
static bool is_the_chip(uint32_t bus_device_function, uint32_t offset) {
    enum { DEVICE_BITS = 0xF8 };
    running_chip();
    if (bus_device_function & ~(uint32_t)DEVICE_BITS || offset % 4)
        die("undefined: configuration space is reached on bus 0 and function 0, at multiples of 4");
    return bus_device_function == 0;
}

PEN_API uint32_t libttsim_pci_config_rd32(uint32_t bus_device_function, uint32_t offset) {
    return is_the_chip(bus_device_function, offset) ? pen_emu_config_read(chip, offset) : UINT32_MAX;
}

PEN_API void libttsim_pci_config_wr32(uint32_t bus_device_function, uint32_t offset, uint32_t value) {
    if (is_the_chip(bus_device_function, offset))
        pen_emu_config_write(chip, offset, value);
}

PEN_API void libttsim_pci_mem_rd_bytes(uint64_t address, void *data, uint32_t bytes) {
    pen_error err;
    if (pen_emu_read(running_chip(), address, data, bytes, &err) != PEN_OK)
        die(err.message);
}

PEN_API void libttsim_pci_mem_wr_bytes(uint64_t address, const void *data, uint32_t bytes) {
    pen_error err;
    if (pen_emu_write(running_chip(), address, data, bytes, &err) != PEN_OK)
        die(err.message);
}

PEN_API void libttsim_clock(uint32_t cycles) {
    pen_error err;
    bool idle;
    if (pen_emu_clock(running_chip(), cycles, &idle, &err) != PEN_OK || pen_emu_watch_host(chip, idle, &err) != PEN_OK)
        die(err.message);
}

// The ABI has these two for another chip; clients look them up all the same.

PEN_API void libttsim_tile_wr_bytes(uint32_t x, uint32_t y, uint64_t address, const void *data, uint32_t bytes) {
    (void)x, (void)y, (void)address, (void)data, (void)bytes;
    die("unsupported: a Blackhole's tiles are reached through its BARs, not by libttsim_tile_*_bytes");
}

PEN_API void libttsim_tile_rd_bytes(uint32_t x, uint32_t y, uint64_t address, void *data, uint32_t bytes) {
    libttsim_tile_wr_bytes(x, y, address, data, bytes);
}
