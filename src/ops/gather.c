// The ops that take values from where indices say.
#include "ops/copy_plan.h"
#include "ops/segments.h"

extern const pen_image pen_image_gather;

enum {
    LEAST_SEGMENT_COLS = 256,
    MOST_SEGMENT_COLS = 4096,
    MANY_VALUES = 1 << 17,
    MOST_ROW_BYTES = 256 << 10,
    VALUE_READ_BYTES = 256, // as much of a row comes in the time that reading one value by itself takes
};

// Copies the slices of `in` along one dimension that the kernel's mode picks. A slice is `inner` values.
static pen_status copy_slices(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *in, uint64_t inner,
                              uint32_t extent, pen_copy_args args, pen_error *err) {
    uint64_t outer = pen_spec_values(&in->spec) / inner / extent;
    pen_copy_add_digit(&args, inner, 1);
    pen_copy_add_digit(&args, pen_spec_values(&out->spec) / inner / outer, (int64_t)inner);
    if (outer > 1)
        pen_copy_add_digit(&args, outer, (int64_t)inner * extent);
    args.special = 1;
    args.table.end = extent;
    return pen_copy_record(op, steps, out, &in, 1, args, err);
}

static pen_status look_up_slices(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *in,
                                 uint64_t inner, uint32_t extent, const pen_tensor *indices, pen_error *err) {
    PEN_TRY(pen_op_check_apart(op, out, indices, err));
    pen_copy_args args = {.mode = PEN_COPY_INDEXED, .wraps = indices->spec.format == PEN_INT32};
    PEN_TRY(pen_steps_bind(steps, indices, &args.indices, err));
    return copy_slices(op, steps, out, in, inner, extent, args, err);
}

static pen_status check_table(const char *op, const pen_tensor *out, const pen_tensor *table, pen_error *err) {
    if (table->tiles.batches > 1 || out->tiles.cols != table->tiles.cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the rows of a %s table do not make a %s output", op,
                        PEN_SHAPE_OF(table), PEN_SHAPE_OF(out));
    return PEN_OK;
}

pen_status pen_lower_embedding(pen_steps *steps, pen_tensor *out, const pen_tensor *table, const pen_tensor *indices,
                               pen_error *err) {
    bool fits = pen_is_index_format(indices->spec.format);
    for (uint32_t back = 0; back < PEN_MAX_RANK; back++)
        fits &= pen_op_extent(indices, back) == pen_op_extent(out, back + 1);
    if (!fits)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "embedding: a %s output needs an int32 or uint32 index for each row, not %s %s",
                        PEN_SHAPE_OF(out), pen_format_name(indices->spec.format), PEN_SHAPE_OF(indices));
    PEN_TRY(check_table("embedding", out, table, err));
    return look_up_slices("embedding", steps, out, table, table->tiles.cols, table->tiles.rows, indices, err);
}

pen_status pen_lower_take_rows(pen_steps *steps, pen_tensor *out, const pen_tensor *table, pen_number first,
                               pen_error *err) {
    pen_copy_args args = {.mode = PEN_COPY_SHIFTED};
    PEN_TRY(pen_op_number("take_rows", first, &args.first, err));
    PEN_TRY(check_table("take_rows", out, table, err));
    return copy_slices("take_rows", steps, out, table, table->tiles.cols, table->tiles.rows, args, err);
}

static pen_status record(pen_steps *steps, pen_gather_args *args, pen_error *err) {
    uint32_t across = PEN_MAX(pen_device_tiles(steps->device) / (args->out.batches * args->out.rows), 1);
    uint32_t cols = PEN_MIN(PEN_MAX(pen_ceil_div(args->out.cols, across), LEAST_SEGMENT_COLS), MOST_SEGMENT_COLS);
    uint32_t values = PEN_MIN(cols, args->out.cols);
    cols = pen_round_up(values, PEN_TILE);
    uint64_t in_bytes = (uint64_t)pen_tiles_across(&args->in) * PEN_LAYOUT_BYTES(args->in.layout);
    args->reads_rows = in_bytes <= PEN_MIN(MOST_ROW_BYTES, (uint64_t)(values + 4) * VALUE_READ_BYTES);
    // Reading values one by one overwrites their indices, so rows cannot share them in L1.
    uint64_t row_bytes = args->reads_rows ? in_bytes : args->shares_row ? UINT32_MAX : 0;
    args->segments = pen_cut_segments(steps, &args->out, cols, row_bytes + cols * 2 * sizeof(uint32_t));
    pen_buffer landing = {args->in.layout, cols * PEN_NOC_DRAM_READ_ALIGN / PEN_LAYOUT_BYTES(args->in.layout), 1};
    const pen_segments *segments = &args->segments;
    pen_launch launch = {.cores = pen_op_cores_for(steps, pen_segment_groups(segments)),
                         .buffers = {[PEN_SEGMENT_OUT] = pen_segment_buffer(segments, &args->out, cols),
                                     [PEN_SEGMENT_INDICES] = pen_segment_buffer(segments, &args->indices, cols),
                                     [PEN_SEGMENT_SOURCE] = landing},
                         PEN_ARGUMENTS(*args)};
    if (args->reads_rows)
        launch.buffers[PEN_SEGMENT_SOURCE] = pen_segment_buffer(segments, &args->in, args->in.cols);
    return pen_op_record(steps, &pen_image_gather, launch, err);
}

pen_status pen_lower_gather(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *in,
                            const pen_tensor *indices, pen_error *err) {
    PEN_TRY(pen_op_check_movable(op, in, err));
    PEN_TRY(pen_op_check_apart(op, out, in, err));
    PEN_TRY(pen_op_check_apart(op, out, indices, err));
    pen_gather_args args = {.wraps = indices->spec.format == PEN_INT32,
                            .shares_row = pen_op_is_vector(indices, out->tiles.cols)};
    pen_tensor *staged;
    PEN_TRY(pen_op_stage_output(steps, out, pen_op_element_format(in), 1, &staged, err));
    PEN_TRY(pen_op_bind_as(steps, in, 1, &args.in, err));
    PEN_TRY(pen_op_bind_as(steps, indices, 1, &args.indices, err));
    PEN_TRY(pen_steps_bind(steps, staged, &args.out, err));
    PEN_TRY(record(steps, &args, err));
    return pen_lower_copy(steps, out, staged, err);
}

static pen_status create_rows(pen_steps *steps, size_t rows, size_t cols, pen_format format, pen_tensor **created,
                              pen_error *err) {
    return pen_steps_temporary(steps, (pen_tensor_spec){PEN_SHAPE(rows, cols), format, PEN_STORE_ROWS}, created, err);
}

pen_status pen_lower_index_select(pen_steps *steps, pen_tensor *out, const pen_tensor *in, uint32_t back,
                                  const pen_tensor *indices, pen_error *err) {
    uint64_t inner = 1, count = pen_spec_values(&indices->spec);
    for (uint32_t later = 0; later < back; later++)
        inner *= pen_op_extent(in, later);
    // Reading a row out of tiles takes a request for each tile, so where many rows are picked it is quicker to untilize
    // them all.
    if (back == PEN_ROWS && count * 2 >= in->tiles.rows && pen_spec_values(&out->spec) >= MANY_VALUES)
        PEN_TRY(pen_op_stage_height(steps, &in, 1, err));
    if (back != PEN_COLUMNS)
        return look_up_slices("index_select", steps, out, in, inner, pen_op_extent(in, back), indices, err);
    if (indices->spec.rank == 1)
        return pen_lower_gather("index_select", steps, out, in, indices, err);
    pen_tensor *vector, *rows;
    PEN_TRY(create_rows(steps, 1, count, indices->spec.format, &vector, err));
    PEN_TRY(create_rows(steps, pen_spec_values(&out->spec) / count, count, pen_op_element_format(in), &rows, err));
    PEN_TRY(pen_lower_reshape(steps, vector, indices, err));
    PEN_TRY(pen_lower_gather("index_select", steps, rows, in, vector, err));
    return pen_lower_reshape(steps, out, rows, err);
}
