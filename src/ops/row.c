// The ops that measure each row and then make its result: norms, softmax and reductions.
#include "device/kernels/row.h"

#include <math.h>

#include "ops/op.h"

extern const pen_image pen_image_norm, pen_image_softmax, pen_image_reduce;

// Cutting rows changes the order of their sums, so it goes by these and the shape, and never by the board.
enum {
    NOMINAL_CORES = 120,
    PART_PATCHES = 4, // at least
    FEWEST_PARTS = 4, // that are worth a step for each pass
    MOST_PARTS = 32,
};

static void cut_parts(pen_row_args *args) {
    uint32_t tiles = pen_row_head_tiles(args), unit = args->folded ? PEN_TILE : 1;
    uint32_t parts = PEN_MIN(PEN_MIN(NOMINAL_CORES / pen_row_lines(args), tiles / unit / PART_PATCHES), MOST_PARTS);
    args->part_tiles = pen_round_up(pen_ceil_div(tiles, parts < FEWEST_PARTS ? 1 : parts), unit);
    args->parts = pen_ceil_div(tiles, args->part_tiles);
}

static pen_status record_step(pen_program *program, const pen_image *image, pen_row_args args, pen_error *err) {
    bool transforms = args.end_pass > args.measures && !args.reduces;
    pen_launch launch = {.cores = pen_op_cores(program, (uint64_t)pen_row_lines(&args) * args.parts),
                         PEN_ARGUMENTS(args)};
    pen_buffer *buffers = launch.buffers;
    buffers[PEN_ROW_OUT] = pen_op_stream(&args.out, transforms ? args.page_tiles : 1);
    for (uint32_t i = 0; i < PEN_COUNT(args.affine); i++)
        if (args.affine[i].layout)
            buffers[PEN_ROW_WEIGHT + i] = pen_op_stream(&args.affine[i], args.page_tiles);
    if (args.first_pass)
        buffers[PEN_ROW_TOTALS] = (pen_buffer){args.totals.layout, pen_tiles_across(&args.totals), 1};

    // The input has the rest of L1, up to two lines: one to work on, and the next.
    uint32_t room = PEN_BUFFER_BYTES;
    for (uint32_t i = 0; i < PEN_BUFFERS; i++)
        room -= buffers[i].pages * buffers[i].page_tiles * PEN_LAYOUT_BYTES(buffers[i].layout);
    uint32_t pages = room / (args.page_tiles * PEN_LAYOUT_BYTES(args.in.layout));
    uint32_t line_pages = pen_ceil_div(args.part_tiles, args.page_tiles);
    args.resident = transforms && !args.first_pass && line_pages <= pages;
    buffers[PEN_ROW_IN] = (pen_buffer){args.in.layout, args.page_tiles, PEN_MIN(pages, 2 * line_pages)};
    return pen_op_record(program, image, launch, err);
}

static pen_status record_in_parts(pen_program *program, const pen_image *image, pen_row_args args, pen_error *err) {
    pen_tensor *totals;
    size_t rows = (size_t)pen_row_lines(&args) * args.measures * PEN_TILE, cols = (size_t)args.parts * PEN_TILE;
    PEN_TRY(pen_op_temporary(program, (pen_tensor_spec){PEN_SHAPE(rows, cols), PEN_FP32, PEN_STORE_TILE_ROWS}, &totals,
                             err));
    args.totals = totals->tiles;
    for (uint32_t pass = 0; pass <= args.measures; pass++) {
        pen_row_args step = args;
        step.first_pass = pass;
        step.end_pass = pass + 1;
        if (pass < args.measures)
            step.out = args.totals;
        else if (args.reduces)
            step.parts = 1;
        PEN_TRY(record_step(program, image, step, err));
    }
    return PEN_OK;
}

// `args` has the op's settings, and `head_cols` if a row is not one head. `affine` is the weight and the bias.
static pen_status record(pen_program *program, const pen_image *image, pen_tensor *out, const pen_tensor *in,
                         const pen_tensor *const affine[2], pen_row_args args, pen_error *err) {
    if (in->tiles.rows > 1)
        PEN_TRY(pen_op_stage_height(program, &in, pen_op_height(out), err));
    args.folded = pen_op_height(in) == 1 && pen_op_height(out) == 1;
    for (uint32_t i = 0; affine && i < PEN_COUNT(args.affine); i++)
        if (affine[i])
            PEN_TRY(
                pen_op_bind_as(program, affine[i], args.folded ? 1 : pen_op_height(affine[i]), &args.affine[i], err));
    PEN_TRY(pen_program_bind(program, in, &args.in, err));
    PEN_TRY(pen_program_bind(program, out, &args.out, err));
    args.head_cols = args.head_cols ? args.head_cols : args.in.cols;
    args.heads = pen_tiles_across(&args.in) / pen_row_head_tiles(&args);
    args.length = (float)args.head_cols;
    args.one_over_length = 1 / args.length;
    cut_parts(&args);
    uint32_t page_tiles =
        PEN_MIN(PEN_MIN(pen_op_page_tiles(in), args.part_tiles), args.reduces ? UINT32_MAX : pen_op_page_tiles(out));
    args.page_tiles = pen_round_up(page_tiles, args.folded ? PEN_TILE : 1);
    args.end_pass = args.measures + 1;
    return args.parts > 1 ? record_in_parts(program, image, args, err) : record_step(program, image, args, err);
}

static pen_status check_transform(const char *op, const pen_tensor *out, const pen_tensor *in, pen_error *err) {
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, out, in));
    if (!pen_op_same_shape(out, in))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the output is %s, and the input %s", op, PEN_SHAPE_OF(out),
                        PEN_SHAPE_OF(in));
    return pen_op_check_in_place(op, out, in, err);
}

static pen_status norm(const char *op, pen_program *program, pen_tensor *out, const pen_tensor *in,
                       const pen_tensor *weight, const pen_tensor *bias, pen_row_args args, pen_error *err) {
    PEN_TRY(check_transform(op, out, in, err));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, weight, bias));
    const pen_tensor *affine[] = {weight, bias};
    for (size_t i = 0; i < PEN_COUNT(affine); i++)
        if (affine[i] && !pen_op_is_vector(affine[i], args.head_cols))
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s %s does not fit the rows of %s", op,
                            PEN_SHAPE_OF(affine[i]), i ? "bias" : "weight", PEN_SHAPE_OF(in));
    if (!isfinite(args.epsilon) || args.epsilon < 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: epsilon is %g; it must be finite and not negative", op,
                        args.epsilon);
    return record(program, &pen_image_norm, out, in, affine, args, err);
}

pen_status pen_rms_norm(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                        float epsilon, pen_error *err) {
    pen_row_args args = {.measures = 1, .head_cols = in->tiles.cols, .epsilon = epsilon};
    return norm("rms_norm", program, out, in, weight, NULL, args, err);
}

pen_status pen_layer_norm(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                          const pen_tensor *bias, float epsilon, pen_error *err) {
    pen_row_args args = {.measures = 2, .head_cols = in->tiles.cols, .epsilon = epsilon};
    return norm("layer_norm", program, out, in, weight, bias, args, err);
}

pen_status pen_rms_norm_heads(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                              float epsilon, pen_error *err) {
    pen_row_args args = {.measures = 1, .head_cols = weight->tiles.cols, .epsilon = epsilon};
    if (in->tiles.cols % pen_round_up(args.head_cols, PEN_TILE) && in->tiles.cols != args.head_cols)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "rms_norm_heads: the rows of %s are not heads of %u, padded to whole tiles", PEN_SHAPE_OF(in),
                        args.head_cols);
    return norm("rms_norm_heads", program, out, in, weight, NULL, args, err);
}

pen_status pen_softmax(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    PEN_TRY(check_transform("softmax", out, in, err));
    return record(program, &pen_image_softmax, out, in, NULL, (pen_row_args){.measures = 2, .largest = true}, err);
}

pen_status pen_masked_softmax(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *mask,
                              float scale, pen_error *err) {
    PEN_TRY(check_transform("masked_softmax", out, in, err));
    if (mask && !pen_op_broadcasts_from(mask, in, PEN_COLUMNS))
        return pen_fail(err, PEN_ERR_ARGUMENT, "masked_softmax: a %s mask does not broadcast to %s", PEN_SHAPE_OF(mask),
                        PEN_SHAPE_OF(in));
    pen_tensor_spec spec = out->spec;
    spec.format = PEN_FP32;
    pen_tensor *scores = NULL;
    if (scale != 1 || mask)
        PEN_TRY(pen_op_temporary(program, spec, &scores, err));
    if (scale != 1)
        PEN_TRY(pen_scale(program, scores, in, scale, 0, err));
    if (mask)
        PEN_TRY(pen_add(program, scores, scale != 1 ? scores : in, mask, err));
    pen_row_args args = {.measures = 2, .largest = true, .masked = true};
    return record(program, &pen_image_softmax, out, scores ? scores : in, NULL, args, err);
}

pen_status pen_reduce(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                      pen_error *err) {
    PEN_TRY(PEN_OP_CHECK_FLOATS("reduce", err, out, in));
    if (reduction > PEN_MAXIMUM)
        return pen_fail(err, PEN_ERR_ARGUMENT, "reduce: there is no reduction %u", reduction);
    if (out->tiles.cols != 1 || !pen_op_same_from(out, in, PEN_ROWS))
        return pen_fail(err, PEN_ERR_ARGUMENT, "reduce: %s is not one value for each row of %s", PEN_SHAPE_OF(out),
                        PEN_SHAPE_OF(in));
    PEN_TRY(pen_op_check_in_place("reduce", out, in, err));
    pen_row_args args = {
        .measures = 1, .reduces = true, .largest = reduction == PEN_MAXIMUM, .averages = reduction == PEN_MEAN};
    return record(program, &pen_image_reduce, out, in, NULL, args, err);
}
