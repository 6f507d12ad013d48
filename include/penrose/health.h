// Looking at a chip that another process has left behind, bringing it to rest, and testing its tiles.
#ifndef PENROSE_HEALTH_H
#define PENROSE_HEALTH_H

#include "penrose/device.h"

enum { PEN_TILE_CORES = 5 }; // BRISC, NCRISC, TRISC0, TRISC1, TRISC2

// In words, as "in reset", "waiting for the host" or "in step 12". Steps count from the firmware's start.
typedef struct {
    char cores[PEN_TILE_CORES][64];
} pen_tile_report;

// Changes nothing on the chip.
PEN_API pen_status pen_tile_inspect(pen_chip *chip, pen_xy tile, pen_tile_report *report, pen_error *err);

typedef enum {
    PEN_FOUND_AT_REST, // every core was in reset
    PEN_FOUND_IDLE,    // no Penrose program was running, but some cores were
    PEN_FOUND_STOPPED, // a program was running, and stopped when asked
    PEN_FOUND_HUNG,    // a program was running, and did not stop
} pen_recovery;

// Asks any Penrose program on the chip to stop, waits for that for a few seconds, then holds every core in reset.
// pen_device_open starts with this. `found` may be NULL.
PEN_API pen_status pen_chip_recover(pen_chip *chip, pen_recovery *found, pen_error *err);

// Runs a matmul and an addition on one tile, at a logical column and row, which uses its five cores, both NoCs and
// each Tensix unit. Fails with PEN_ERR_DEVICE if any value is wrong.
PEN_API pen_status pen_device_test_tile(pen_device *device, uint32_t column, uint32_t row, pen_error *err);

#endif
