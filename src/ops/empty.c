#include "ops/op.h"
#include "penrose/profile.h"

extern const pen_image pen_image_empty;

// It has the buffers and the arguments of a typical op, since those too are sent and set up.
pen_status pen_empty_op(pen_program *program, pen_error *err) {
    pen_tiles args[3] = {0};
    pen_buffer buffer = pen_op_scratch(1);
    pen_launch launch = {
        .cores = pen_op_cores(program, UINT32_MAX), .buffers = {buffer, buffer, buffer}, PEN_ARGUMENTS(args)};
    return pen_op_record(program, &pen_image_empty, launch, err);
}
