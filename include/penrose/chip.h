// The driver: one Blackhole's memories and reset lines, with no firmware involved.
// Most programs want penrose/device.h, which builds on this. A chip is used from one thread at a time.
#ifndef PENROSE_CHIP_H
#define PENROSE_CHIP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "penrose/status.h"

typedef struct pen_chip pen_chip;

// A tile's translated NoC coordinates, which are the same on both NoCs.
typedef struct {
    uint8_t x, y;
} pen_xy;

enum { PEN_MAX_COLUMNS = 14, PEN_MAX_ROWS = 10, PEN_MAX_BANKS = 8, PEN_BANK_ENDPOINTS = 3 };

// What telemetry says of the chip.
typedef struct {
    char name[256];                                         // the device name, as pen_chip_open would take it
    uint32_t columns, rows;                                 // of working Tensix tiles
    uint8_t column_x[PEN_MAX_COLUMNS], row_y[PEN_MAX_ROWS]; // logical to translated coordinates, rising
    uint32_t banks;                                         // working DRAM banks
    pen_xy bank_endpoints[PEN_MAX_BANKS][PEN_BANK_ENDPOINTS];
    uint8_t bank_endpoint_for_noc[PEN_MAX_BANKS][2]; // the endpoint that NoC 0 and NoC 1 traffic should keep to
    uint64_t bank_bytes;                             // usable bytes of each bank
    uint32_t l1_bytes;
    uint32_t clock_mhz;
} pen_chip_info;

// `name` is emu, emu:BOARD, ttsim:PATH, card:N or pci:BDF. NULL takes PENROSE_DEVICE, else the first card, else emu.
PEN_API pen_status pen_chip_open(const char *name, pen_chip **chip, pen_error *err);
PEN_API void pen_chip_close(pen_chip *chip);
PEN_API const pen_chip_info *pen_chip_describe(const pen_chip *chip);

// A Tensix tile's L1. Any size and alignment. Accesses by the host take effect in the order they are made.
PEN_API pen_status pen_l1_write(pen_chip *chip, pen_xy tile, uint32_t address, const void *data, size_t bytes,
                                pen_error *err);
PEN_API pen_status pen_l1_read(pen_chip *chip, pen_xy tile, uint32_t address, void *data, size_t bytes, pen_error *err);

PEN_API pen_status pen_dram_write(pen_chip *chip, uint32_t bank, uint64_t address, const void *data, size_t bytes,
                                  pen_error *err);
PEN_API pen_status pen_dram_read(pen_chip *chip, uint32_t bank, uint64_t address, void *data, size_t bytes,
                                 pen_error *err);

// Holds all five RISC-V cores of a tile in soft reset.
PEN_API pen_status pen_tile_stop(pen_chip *chip, pen_xy tile, pen_error *err);

// Releases all five. BRISC starts at address 0; `entries` are where NCRISC, TRISC0, TRISC1 and TRISC2 start.
PEN_API pen_status pen_tile_start(pen_chip *chip, pen_xy tile, const uint32_t entries[4], pen_error *err);

typedef struct {
    pen_xy tile;
    uint32_t address;     // of a word in that tile's L1
    uint32_t while_equal; // the wait ends when the word holds anything else
    uint32_t timeout_ms;
    const volatile int *cancel; // optional: the wait ends with PEN_ERR_CANCELLED once this is not 0
} pen_wait;

// Lets the chip run until the word changes, and gives its new value. Fails with PEN_ERR_TIMEOUT, or at once with
// PEN_ERR_DEADLOCK where the device can tell that nothing will ever move.
PEN_API pen_status pen_chip_wait(pen_chip *chip, const pen_wait *wait, uint32_t *value, pen_error *err);

#endif
