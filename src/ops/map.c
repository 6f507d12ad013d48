// The ops that make each tile of the output from the tiles at the same place in their operands.
#include "device/kernels/elementwise/map.h"
#include "hw/tensix_modes.h"
#include "ops/attention.h"
#include "ops/elementwise.h"
#include "ops/op.h"

extern const pen_image pen_image_elementwise, pen_image_rope;

_Static_assert(PEN_FIRST_BATCH + PEN_MAP_BATCH_RANK == PEN_MAX_RANK, "the kernel must take any batch");

static pen_status bind_operand(pen_steps *steps, const pen_tensor *out, const pen_tensor *in, pen_map_operand *operand,
                               pen_error *err) {
    if (in->tiles.rows > 1)
        PEN_TRY(pen_op_stage_height(steps, &in, pen_op_height(out), err));
    for (uint32_t i = 0, stride = 1; i < PEN_MAP_BATCH_RANK; i++) {
        uint32_t extent = pen_op_extent(in, PEN_FIRST_BATCH + i);
        operand->batch_strides[i] = extent > 1 ? stride : 0;
        stride *= extent;
    }
    if (in->tiles.rows < out->tiles.rows && pen_op_height(out) > 1)
        operand->broadcast |= PEN_BROADCAST_ROW;
    if (in->tiles.cols == 1 && out->tiles.cols > 1)
        operand->broadcast |= PEN_BROADCAST_COLUMN;
    return pen_steps_bind(steps, in, &operand->tiles, err);
}

enum { SPAN_PAGES = 4 };

static void fold(const pen_tensor *out, pen_map_args *args) {
    args->folded = pen_op_height(out) == 1 && !args->half_tiles;
    for (uint32_t i = 0; i < args->operand_count; i++)
        args->folded &= PEN_LAYOUT_HEIGHT(args->operands[i].tiles.layout) == 1;
    for (uint32_t i = 0; i < args->operand_count; i++)
        if (args->folded && args->operands[i].broadcast)
            args->operands[i].broadcast |= PEN_BROADCAST_ROW;
}

// Pages hold whole patches, and whole heads for RoPE by halves.
static void cut_rows(pen_map_args *args) {
    uint32_t tiles = pen_op_stream_tiles(&args->out);
    for (uint32_t i = 0; i < args->operand_count; i++)
        tiles = PEN_MIN(tiles, pen_op_stream_tiles(&args->operands[i].tiles) * (args->operands[i].broadcast ? 2 : 1));
    args->unit_tiles = args->folded ? PEN_TILE : PEN_MAX(2 * args->half_tiles, 1);
    if (args->folded && args->function) // it takes long enough to share; half a patch still fills the SFPU's lanes
        args->unit_tiles /= 2;
    args->row_units = pen_ceil_div(pen_tiles_across(&args->out), args->unit_tiles);
    args->page_tiles = pen_round_up(tiles, args->folded ? PEN_TILE : args->unit_tiles);
    args->span_units = (args->half_tiles ? 1 : SPAN_PAGES) * args->page_tiles / args->unit_tiles;
}

static pen_buffer operand_buffer(const pen_map_args *args, const pen_map_operand *operand) {
    if (!operand->broadcast)
        return pen_op_deep_stream(&operand->tiles, args->page_tiles);
    uint32_t tiles = operand->broadcast & PEN_BROADCAST_COLUMN ? 1 : args->span_units * args->unit_tiles;
    return pen_op_deep_stream(&operand->tiles, tiles);
}

// `first` and `second` may be NULL, from the last.
static pen_status record(pen_steps *steps, const pen_image *image, pen_tensor *out, const pen_tensor *first,
                         const pen_tensor *second, pen_map_args args, pen_error *err) {
    const pen_tensor *operands[] = {first, second};
    args.operand_count = !!first + !!second;
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    for (uint32_t i = 0; i < PEN_MAP_BATCH_RANK; i++)
        args.batch_shape[i] = pen_op_extent(out, PEN_FIRST_BATCH + i);
    for (uint32_t i = 0; i < args.operand_count; i++)
        PEN_TRY(bind_operand(steps, out, operands[i], &args.operands[i], err));
    fold(out, &args);
    cut_rows(&args);
    pen_launch launch = {.cores = pen_op_cores_for(steps, pen_map_units(&args)), PEN_ARGUMENTS(args)};
    launch.buffers[PEN_MAP_OUT] = pen_op_deep_stream(&args.out, args.page_tiles);
    for (uint32_t i = 0; i < args.operand_count; i++)
        launch.buffers[i] = operand_buffer(&args, &args.operands[i]);
    return pen_op_record(steps, image, launch, err);
}

static pen_status check_operand(const char *op, const pen_tensor *out, const pen_tensor *in, pen_error *err) {
    if (!in)
        return PEN_OK;
    if (!pen_op_broadcasts_from(in, out, PEN_COLUMNS))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s operand does not broadcast to the %s output", op,
                        PEN_SHAPE_OF(in), PEN_SHAPE_OF(out));
    return pen_op_check_in_place(op, out, in, err);
}

static pen_status elementwise(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *first,
                              const pen_tensor *second, pen_map_args args, pen_error *err) {
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, out, first, second));
    PEN_TRY(pen_op_check_function(op, args.function, err));
    PEN_TRY(check_operand(op, out, first, err));
    PEN_TRY(check_operand(op, out, second, err));
    return record(steps, &pen_image_elementwise, out, first, second, args, err);
}

// Arithmetic that changes no number. It gives a NaN bits that survive rounding.
static const pen_map_args unchanged = {.operation = PEN_MAP_SCALE, .factor = 1, .offset = -0.0f};

pen_status pen_op_convert(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    return elementwise("copy", steps, out, in, NULL, unchanged, err);
}

pen_status pen_lower_add(pen_steps *steps, pen_tensor *out, const pen_tensor *a, const pen_tensor *b, pen_error *err) {
    return elementwise("add", steps, out, a, b, (pen_map_args){.operation = PEN_MAP_ADD}, err);
}

pen_status pen_lower_subtract(pen_steps *steps, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                              pen_error *err) {
    return elementwise("subtract", steps, out, a, b, (pen_map_args){.operation = PEN_MAP_SUBTRACT}, err);
}

pen_status pen_lower_multiply(pen_steps *steps, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                              pen_error *err) {
    return elementwise("multiply", steps, out, a, b, (pen_map_args){.operation = PEN_MAP_MULTIPLY}, err);
}

pen_status pen_lower_divide(pen_steps *steps, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                            pen_error *err) {
    return elementwise("divide", steps, out, a, b, (pen_map_args){.operation = PEN_MAP_DIVIDE}, err);
}

pen_status pen_lower_scale(pen_steps *steps, pen_tensor *out, const pen_tensor *in, float factor, float offset,
                           pen_error *err) {
    pen_map_args args = {.operation = PEN_MAP_SCALE, .factor = factor, .offset = offset};
    return elementwise("scale", steps, out, in, NULL, args, err);
}

pen_status pen_lower_fill(pen_steps *steps, pen_tensor *out, float value, pen_error *err) {
    return elementwise("fill", steps, out, NULL, NULL, (pen_map_args){.operation = PEN_MAP_FILL, .offset = value}, err);
}

pen_status pen_lower_apply(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_function function,
                           pen_error *err) {
    return elementwise("apply", steps, out, in, NULL, function ? (pen_map_args){.function = function} : unchanged, err);
}

pen_status pen_lower_gate(pen_steps *steps, pen_tensor *out, const pen_tensor *gate, const pen_tensor *up,
                          pen_function function, pen_error *err) {
    pen_map_args args = {.function = function, .operation = PEN_MAP_MULTIPLY};
    return elementwise("gate", steps, out, gate, up, args, err);
}

static pen_status rope(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                       bool by_halves, pen_error *err) {
    PEN_TRY(PEN_OP_CHECK_FLOATS("rope", err, out, in, angles));
    uint32_t width = angles->tiles.cols;
    if (!pen_op_same_shape(out, in) || width % 2 || in->tiles.cols % width ||
        !pen_op_broadcasts_from(angles, in, PEN_ROWS))
        return pen_fail(err, PEN_ERR_ARGUMENT, "rope: %s angles do not turn %s into %s, as heads of an even width",
                        PEN_SHAPE_OF(angles), PEN_SHAPE_OF(in), PEN_SHAPE_OF(out));
    PEN_TRY(pen_op_check_in_place("rope", out, in, err));
    PEN_TRY(pen_op_check_in_place("rope", out, angles, err));
    uint32_t piece = by_halves ? width / 2 : width;
    pen_map_args args = {.half_tiles = by_halves ? pen_ceil_div(piece, PEN_TILE) : 0};
    pen_tensor *padded;
    PEN_TRY(pen_op_pad_input(steps, &in, piece, err));
    PEN_TRY(pen_op_pad_input(steps, &angles, piece, err));
    PEN_TRY(pen_op_pad_output(steps, out, piece, &padded, err));
    PEN_TRY(record(steps, &pen_image_rope, padded, in, angles, args, err));
    return pen_op_deliver_padded(steps, out, padded, piece, err);
}

pen_status pen_lower_rope(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                          pen_error *err) {
    return rope(steps, out, in, angles, false, err);
}

pen_status pen_lower_rope_halves(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                                 pen_error *err) {
    return rope(steps, out, in, angles, true, err);
}
