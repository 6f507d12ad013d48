#ifndef PEN_EMULATOR_TENSIX_UNPACK_PLAN_H
#define PEN_EMULATOR_TENSIX_UNPACK_PLAN_H

#include "emulator/tensix/state.h"

// Fills in all of `plan` but its key, or faults on a configuration that is undefined or not emulated.
pen_tensix_result pen_unpack_make_plan(pen_tensix *tensix, const pen_tensix_thread *thread, unsigned unpacker,
                                       unsigned context, pen_unpack_plan *plan);

#endif
