#include "ops/op.h"

extern const pen_image pen_image_empty;

// It has the buffers and the arguments of a typical op, since those too are sent and set up.
pen_status pen_lower_empty_op(pen_steps *steps, pen_error *err) {
    pen_tiles args[3] = {0};
    pen_buffer buffer = pen_op_scratch(1);
    pen_launch launch = {
        .cores = pen_op_cores(steps, UINT32_MAX), .buffers = {buffer, buffer, buffer}, PEN_ARGUMENTS(args)};
    return pen_op_record(steps, &pen_image_empty, launch, err);
}
