// Rotary position embedding.
#include "ops/attention.h"
#include "ops/map.h"

extern const pen_image pen_image_rope;

static pen_status rope(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                       const pen_tensor *sines, bool by_halves, pen_error *err) {
    PEN_TRY(PEN_OP_CHECK_FLOATS("rope", err, out, in, angles, sines));
    uint32_t width = angles->tiles.cols;
    if (!pen_op_same_shape(out, in) || width % 2 || in->tiles.cols % width ||
        !pen_op_broadcasts_from(angles, in, PEN_ROWS))
        return pen_fail(err, PEN_ERR_ARGUMENT, "rope: %s angles do not turn %s into %s, as heads of an even width",
                        PEN_SHAPE_OF(angles), PEN_SHAPE_OF(in), PEN_SHAPE_OF(out));
    if (sines && (!pen_op_same_shape(sines, angles) || pen_op_overlap(out, sines)))
        return pen_fail(err, PEN_ERR_ARGUMENT, "rope: the sines are unlike the cosines, or lie in the output");
    PEN_TRY(pen_op_check_in_place("rope", out, in, err));
    PEN_TRY(pen_op_check_in_place("rope", out, angles, err));
    uint32_t piece = by_halves ? width / 2 : width;
    pen_tensor *padded;
    PEN_TRY(pen_op_pad_input(steps, &in, piece, err));
    PEN_TRY(pen_op_pad_input(steps, &angles, piece, err));
    if (sines)
        PEN_TRY(pen_op_pad_input(steps, &sines, piece, err));
    PEN_TRY(pen_op_pad_output(steps, out, piece, &padded, err));
    pen_map_args args = {.operand_count = sines ? 3 : 2, .half_tiles = by_halves ? pen_ceil_div(piece, PEN_TILE) : 0};
    PEN_TRY(pen_map_record(steps, &pen_image_rope, padded, (const pen_tensor *[]){in, angles, sines}, &args,
                           (pen_map_work){0}, err));
    return pen_op_deliver_padded(steps, out, padded, piece, err);
}

pen_status pen_lower_rope(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                          pen_error *err) {
    return rope(steps, out, in, angles, NULL, false, err);
}

pen_status pen_lower_rope_halves(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                                 const pen_tensor *sines, pen_error *err) {
    return rope(steps, out, in, angles, sines, true, err);
}
