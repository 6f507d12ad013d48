#include "ops/quantized.h"

#include "device/kernels/quantized/widen.h"
#include "ops/op.h"

extern const pen_image pen_image_widen;

static pen_status check_operands(const char *op, const pen_tensor *out, const pen_tensor *weights,
                                 const pen_tensor *indices, pen_error *err) {
    if (!pen_tensor_is_quantized(weights))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the weights are %s, which is not a quantized format", op,
                        pen_format_name(weights->spec.format));
    if (indices && indices->spec.format != PEN_INT32 && indices->spec.format != PEN_UINT32)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the indices are %s; they must be int32 or uint32", op,
                        pen_format_name(indices->spec.format));
    return PEN_OP_CHECK_FLOATS(op, err, out);
}

static pen_status record(pen_steps *steps, pen_widen_mode mode, const pen_tensor *out, const pen_tensor *weights,
                         const pen_tensor *indices, pen_error *err) {
    enum { CHUNKS_AHEAD = 6, OUT_PAGES = 3 };
    pen_widen_args args = {.mode = mode};
    PEN_TRY(pen_steps_bind(steps, weights, &args.weights, err));
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    if (indices) {
        PEN_TRY(pen_steps_bind(steps, indices, &args.indices, err));
        args.index_wraps = indices->spec.format == PEN_INT32;
    }
    uint64_t strips =
        (uint64_t)out->tiles.batches * (mode == PEN_WIDEN_COLUMNS ? out->tiles.rows : pen_tiles_across(&out->tiles));
    uint64_t pieces = strips * pen_ceil_div(pen_tiles_down(&weights->tiles), PEN_CHUNK_TILES);
    if (pieces > INT32_MAX)
        return pen_fail(err, PEN_ERR_RANGE, "widen: a %s tensor is too large", PEN_SHAPE_OF(out));
    args.strips = strips;
    args.is_local = out->tiles.l1_tiles && out->tiles.by_column && pieces >= out->tiles.l1_tiles;
    pen_format format = out->spec.format;
    pen_launch launch = {PEN_ARGUMENTS(args), .cores = pen_op_cores_for(steps, pieces)};
    launch.buffers[PEN_WIDEN_CHUNKS] =
        pen_op_scratch((uint64_t)PEN_CHUNK_TILES * PEN_LAYOUT_BYTES(weights->tiles.layout));
    launch.buffers[PEN_WIDEN_CHUNKS].pages = CHUNKS_AHEAD;
    launch.buffers[PEN_WIDEN_OUT] = (pen_buffer){pen_layout_of(format, PEN_TILE), PEN_CHUNK_TILES, OUT_PAGES};
    launch.buffers[PEN_WIDEN_SCRATCH] = pen_op_scratch(PEN_CHUNK_SCRATCH_BYTES);
    launch.buffers[PEN_WIDEN_UNITS] = (pen_buffer){pen_layout_of(PEN_BF16, PEN_FACE), 1, 1};
    launch.buffers[PEN_WIDEN_READER_INDICES] = launch.buffers[PEN_WIDEN_WRITER_INDICES] = pen_op_scratch(1);
    if (mode == PEN_WIDEN_COLUMNS)
        launch.buffers[PEN_WIDEN_ROWS] = (pen_buffer){out->tiles.layout, PEN_CHUNK_TILES, 1};
    PEN_TRY(pen_op_record(steps, &pen_image_widen, launch, err));
    pen_steps_start_early(steps);
    return PEN_OK;
}

// The kernel writes `height` rows to a tile, and any other output is copied from a temporary.
static pen_status record_staged(pen_steps *steps, pen_widen_mode mode, pen_tensor *out, uint32_t height,
                                const pen_tensor *weights, const pen_tensor *indices, pen_error *err) {
    pen_format format = out->spec.format == PEN_BFP8 && height > 1 ? PEN_BFP8 : pen_op_element_format(out);
    pen_tensor *staged;
    PEN_TRY(pen_op_stage_output(steps, out, format, height, &staged, err));
    PEN_TRY(record(steps, mode, staged, weights, indices, err));
    return staged == out ? PEN_OK : pen_lower_copy(steps, out, staged, err);
}

pen_status pen_lower_widen(pen_steps *steps, pen_tensor *out, const pen_tensor *weights, const pen_tensor *indices,
                           pen_error *err) {
    PEN_TRY(check_operands("widen", out, weights, indices, err));
    const pen_tiles *to = &out->tiles, *from = &weights->tiles;
    if (to->rows != from->rows || to->cols != from->cols ||
        (indices ? to->batches != pen_spec_values(&indices->spec) : !pen_op_same_shape(out, weights)))
        return pen_fail(err, PEN_ERR_ARGUMENT, "widen: a %s output does not suit %s weights", PEN_SHAPE_OF(out),
                        PEN_SHAPE_OF(weights));
    return record_staged(steps, indices ? PEN_WIDEN_MATRICES : PEN_WIDEN_ALL, out, PEN_TILE, weights, indices, err);
}

pen_status pen_op_stage_widened(pen_steps *steps, const pen_tensor **weights, pen_format format, pen_error *err) {
    if (!pen_tensor_is_quantized(*weights))
        return PEN_OK;
    pen_tensor_spec spec = (*weights)->spec;
    spec.format = format;
    pen_tensor *widened;
    PEN_TRY(pen_steps_temporary(steps, spec, &widened, err));
    PEN_TRY(pen_lower_widen(steps, widened, *weights, NULL, err));
    widened->storage->is_widened = true;
    *weights = widened;
    return PEN_OK;
}

pen_status pen_lower_take_columns(pen_steps *steps, pen_tensor *out, const pen_tensor *weights,
                                  const pen_tensor *indices, pen_error *err) {
    PEN_TRY(check_operands("take_columns", out, weights, indices, err));
    if (weights->tiles.batches != 1 || out->tiles.cols != weights->tiles.rows ||
        (uint64_t)out->tiles.batches * out->tiles.rows != pen_spec_values(&indices->spec))
        return pen_fail(err, PEN_ERR_ARGUMENT, "take_columns: %s indices do not take %s from one matrix of %s",
                        PEN_SHAPE_OF(indices), PEN_SHAPE_OF(out), PEN_SHAPE_OF(weights));
    return record_staged(steps, PEN_WIDEN_COLUMNS, out, 1, weights, indices, err);
}
