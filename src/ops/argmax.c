#include "device/kernels/argmax.h"
#include "ops/op.h"

extern const pen_image pen_image_argmax;

pen_status pen_argmax(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    if (in->tiles.layout != pen_layout_of(PEN_FP32, 1) || in->tiles.batches * in->tiles.rows != 1)
        return pen_fail(err, PEN_ERR_ARGUMENT, "argmax: the input must be one fp32 row, not %s %s",
                        pen_format_name(in->spec.format), PEN_SHAPE_OF(in));
    if (out->tiles.layout != pen_layout_of(PEN_UINT32, 1) || out->tiles.batches * out->tiles.rows != 1 ||
        out->tiles.cols != 1)
        return pen_fail(err, PEN_ERR_ARGUMENT, "argmax: the output must be one uint32, not %s %s",
                        pen_format_name(out->spec.format), PEN_SHAPE_OF(out));
    pen_argmax_args args = {.page_tiles = pen_op_page_tiles(in)};
    PEN_TRY(pen_program_bind(program, in, &args.in, err));
    PEN_TRY(pen_program_bind(program, out, &args.out, err));
    pen_rect cores = pen_op_cores(program, pen_ceil_div(pen_tiles_across(&args.in), args.page_tiles));
    uint32_t candidate_tiles =
        pen_ceil_div(cores.columns * cores.rows * sizeof(pen_candidate), PEN_LAYOUT_BYTES(args.out.layout));
    pen_launch launch = {.cores = cores,
                         .buffers = {[PEN_ARGMAX_VALUES] = {args.in.layout, args.page_tiles, 1},
                                     [PEN_ARGMAX_BEST] = {args.out.layout, candidate_tiles + 1, 1}},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(program, &pen_image_argmax, launch, err);
}
