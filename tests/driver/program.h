// Tiny RISC-V programs, assembled here so that the driver's tests need no firmware.
#ifndef PEN_TESTS_DRIVER_PROGRAM_H
#define PEN_TESTS_DRIVER_PROGRAM_H

#include "penrose/chip.h"

typedef struct {
    uint32_t words[256];
    size_t count;
} program;

enum { PROGRAM_CORES = 5, PROGRAM_STRIDE = 0x1000 }; // core i's program is loaded at i strides

void program_store(program *code, uint32_t address, uint32_t value);
void program_await_nonzero(program *code, uint32_t address);
void program_count_forever(program *code, uint32_t address);

// One request on NoC 0 between this tile's L1 and any other tile, and the wait for its end.
void program_noc_read(program *code, pen_xy self, uint32_t local, pen_xy tile, uint64_t remote, uint32_t bytes);
void program_noc_write(program *code, pen_xy self, uint32_t local, pen_xy tile, uint64_t remote, uint32_t bytes);

// Stops the tile, loads each program with an endless wait after it, and starts the tile.
void program_run(pen_chip *chip, pen_xy tile, program codes[PROGRAM_CORES]);

#endif
