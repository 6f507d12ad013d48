// The ARC tile, which manages the board.
#ifndef PEN_EMULATOR_PERIPHERALS_ARC_H
#define PEN_EMULATOR_PERIPHERALS_ARC_H

#include "emulator/bus/bus.h"
#include "hw/arc.h"

enum { PEN_ARC_SCRATCH_WORDS = 64, PEN_ARC_RESET_SCRATCH_WORDS = 8 };

typedef struct {
    pen_emu_bus *bus;
    uint32_t scratch[PEN_ARC_SCRATCH_WORDS], reset_scratch[PEN_ARC_RESET_SCRATCH_WORDS];
    uint32_t misc_control;
    uint32_t throttle_count, retrainings;
    uint32_t memory[PEN_ARC_MEMORY_BYTES / 4];
} pen_arc;

// `arc` is zero.
void pen_arc_attach(pen_arc *arc, pen_emu_bus *bus);

// Starts or ends a request to slow down, as the firmware does when the board nears its power limit.
void pen_arc_toggle_throttle(pen_arc *arc);

#endif
