// Running a caller's kernels under the checker, on a device that has one.
#ifndef PEN_RUNTIME_GUARDS_H
#define PEN_RUNTIME_GUARDS_H

#include "runtime/steps.h"

// Sets the chip's guards for a submission of `*count` steps from `first`, whose kernels are in L1. It may lower the
// count, so that the ops' steps run apart from the caller's, and unchecked.
pen_status pen_guard_steps(const pen_steps *steps, uint32_t first, uint32_t *count, pen_error *err);

#endif
