// The cycle model (docs/timing.md). It decides when things happen, never what they do: the emulator's own code runs
// every instruction and moves every byte.
#ifndef PEN_EMULATOR_TIMING_H
#define PEN_EMULATOR_TIMING_H

#include "emulator/scheduler.h"

typedef struct pen_timing pen_timing;

// Puts a chip that has not been used yet under the model, if that is `wanted` or PENROSE_TIMING is 1.
pen_status pen_timing_open(pen_emu *emu, bool wanted, pen_error *err);

// Stands in for pen_scheduler_run.
bool pen_timing_run(pen_timing *timing, pen_budget *budget);

// The wall clock, as `who` sees it.
uint64_t pen_timing_clock(pen_timing *timing, const pen_agent *who);

// Takes over a store to a stream register by the running Tensix instruction, to make it when its time comes. False if
// the caller is to make it.
bool pen_timing_defer_store(pen_timing *timing, pen_tile *tile, uint32_t address, uint32_t value);

#endif
