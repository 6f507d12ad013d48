// Staging tensors through temporaries, in the forms that kernels take.
#include "ops/op.h"

static bool has_form(const pen_tensor *tensor, pen_format format, uint32_t height) {
    return tensor->spec.format == format && pen_op_height(tensor) == height;
}

static pen_status create_like(pen_steps *steps, const pen_tensor *tensor, pen_format format, uint32_t height,
                              pen_tensor **created, pen_error *err) {
    pen_tensor_spec spec = tensor->spec;
    spec.format = format;
    spec.order = height == 1 ? PEN_STORE_ROWS : PEN_STORE_TILE_ROWS;
    return pen_steps_temporary(steps, spec, created, err);
}

pen_status pen_op_stage_output(pen_steps *steps, pen_tensor *out, pen_format format, uint32_t height,
                               pen_tensor **staged, pen_error *err) {
    *staged = out;
    return has_form(out, format, height) ? PEN_OK : create_like(steps, out, format, height, staged, err);
}

pen_status pen_op_stage_input(pen_steps *steps, const pen_tensor **in, pen_format format, uint32_t height,
                              pen_error *err) {
    if (has_form(*in, format, height))
        return PEN_OK;
    pen_tensor *copy;
    PEN_TRY(create_like(steps, *in, format, height, &copy, err));
    PEN_TRY(pen_lower_copy(steps, copy, *in, err));
    *in = copy;
    return PEN_OK;
}

pen_status pen_op_stage_height(pen_steps *steps, const pen_tensor **in, uint32_t height, pen_error *err) {
    if (pen_op_height(*in) == height)
        return PEN_OK;
    pen_format format = pen_op_element_format(*in);
    PEN_TRY(pen_op_stage_input(steps, in, format, pen_op_height(*in), err));
    return pen_op_stage_input(steps, in, format, height, err);
}

pen_status pen_op_bind_as(pen_steps *steps, const pen_tensor *tensor, uint32_t height, pen_tiles *tiles,
                          pen_error *err) {
    PEN_TRY(pen_op_stage_height(steps, &tensor, height, err));
    return pen_steps_bind(steps, tensor, tiles, err);
}
