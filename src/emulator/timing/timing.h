// The cycle model (docs/timing.md). It decides when things happen, never what they do: the emulator's own code runs
// every instruction and moves every byte.
#ifndef PEN_EMULATOR_TIMING_H
#define PEN_EMULATOR_TIMING_H

#include "emulator/emulator.h"

// Puts a chip that has not been used yet under the model, if that is `wanted` or PENROSE_TIMING is 1.
pen_status pen_timing_open(pen_emu *emu, bool wanted, pen_error *err);

#endif
