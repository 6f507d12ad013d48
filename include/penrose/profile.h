// Finding where a program's cycles go, also inside a model. penrose/debug.h has the zones within kernels.
#ifndef PENROSE_PROFILE_H
#define PENROSE_PROFILE_H

#include "penrose/debug.h"

// Called after each step, with its kernel's name and what pen_program_time would give. It may call pen_chip_load and
// pen_chip_clock.
typedef void pen_step_watcher(const char *name, uint64_t cycles, void *context);

// While a watcher is set, every program runs as under pen_program_time. NULL ends that.
PEN_API void pen_device_watch_steps(pen_device *device, pen_step_watcher *watcher, void *context);

// Records a step that starts every core and does nothing: what any op costs to dispatch.
PEN_API pen_status pen_empty_op(pen_program *program, pen_error *err);

#endif
