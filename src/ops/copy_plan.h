// One step of the copy kernel (device/kernels/layout/copy.h), which the ops that move values share.
#ifndef PEN_OPS_COPY_PLAN_H
#define PEN_OPS_COPY_PLAN_H

#include "device/kernels/layout/copy.h"
#include "runtime/steps.h"

// Adds an outer digit, all of whose values come from the source.
static inline pen_copy_digit *pen_copy_add_digit(pen_copy_args *args, uint32_t extent, int64_t stride) {
    args->digits[args->rank] = (pen_copy_digit){extent, 0, extent, (int32_t)stride};
    return &args->digits[args->rank++];
}

// `args` has the digits, and whatever its mode needs but the sources' tiles. There is one source unless it joins them.
// Where the kernel cannot take the formats, steps before and after it convert them.
pen_status pen_copy_record(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *const *sources,
                           uint32_t count, pen_copy_args args, pen_error *err);

#endif
