// The DRAM banks' memory. It takes the host's address space a chunk at a time, when the chunk is first written.
#ifndef PEN_EMULATOR_DRAM_H
#define PEN_EMULATOR_DRAM_H

#include "emulator/bus/bus.h"
#include "hw/grid.h"

enum { PEN_DRAM_CHUNK_BYTES = 2 << 20 }; // one of the host's huge pages

// All zeros is DRAM that holds zeros. Any thread may read and write it.
typedef struct {
    uint8_t *chunks[PEN_GRID_BANKS][PEN_BANK_BYTES / PEN_DRAM_CHUNK_BYTES];
} pen_banks;

void pen_banks_attach(pen_banks *dram, pen_emu_bus *bus);
void pen_banks_close(pen_banks *dram);

#endif
