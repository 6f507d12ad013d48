// Taking a chip back from kernels by force.
#ifndef PEN_RUNTIME_RESCUE_H
#define PEN_RUNTIME_RESCUE_H

#include "penrose/chip.h"

// Holds every core in reset.
pen_status pen_stop_tiles(pen_chip *chip, pen_error *err);

// For a chip whose kernels would not stop: resets every core, and leaves nothing in any tile's coprocessor. It
// overwrites the firmware. The cores stay in reset.
pen_status pen_rescue(pen_chip *chip, pen_error *err);

#endif
