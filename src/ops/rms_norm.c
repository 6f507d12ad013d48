#include "device/kernels/rms_norm.h"
#include "ops/op.h"

extern const pen_image pen_image_rms_norm;

pen_status pen_rms_norm(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                        float epsilon, pen_error *err) {
    PEN_TRY(PEN_OP_CHECK_FLOATS("rms_norm", err, out, in, weight));
    if (!pen_op_same_shape(out, in) || weight->tiles.batches * weight->tiles.rows != 1 ||
        weight->tiles.cols != in->tiles.cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "rms_norm: a %s weight does not turn %s into %s", PEN_SHAPE_OF(weight),
                        PEN_SHAPE_OF(in), PEN_SHAPE_OF(out));
    if (!(epsilon >= 0 && epsilon < __builtin_inff()))
        return pen_fail(err, PEN_ERR_ARGUMENT, "rms_norm: epsilon is %g; it must be finite and not negative", epsilon);
    PEN_TRY(pen_op_check_in_place("rms_norm", out, in, err));

    pen_rms_norm_args args = {
        .page_tiles = pen_op_page_tiles(out), .one_over_cols = 1.0f / (float)in->tiles.cols, .epsilon = epsilon};
    PEN_TRY(pen_program_bind(program, in, &args.in, err));
    PEN_TRY(pen_program_bind(program, weight, &args.weight, err));
    PEN_TRY(pen_program_bind(program, out, &args.out, err));
    pen_launch launch = {.cores = pen_op_cores(program, pen_tiles_down_all(&args.in)),
                         .buffers = {[PEN_NORM_IN] = pen_op_stream(&args.in, args.page_tiles),
                                     [PEN_NORM_WEIGHT] = pen_op_stream(&args.weight, args.page_tiles),
                                     [PEN_NORM_OUT] = pen_op_stream(&args.out, args.page_tiles)},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(program, &pen_image_rms_norm, launch, err);
}
