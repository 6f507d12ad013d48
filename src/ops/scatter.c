// The ops that put values where indices say.
#include "device/kernels/layout/put_rows.h"
#include "ops/segments.h"

extern const pen_image pen_image_put_rows, pen_image_scatter;

enum { ENCODED_TILES = 4 }; // of a row that one core encodes, which is slow
enum { MOST_INDEX_COLS = 4096, LEAST_SEGMENT_COLS = 1024, MOST_SEGMENT_COLS = 32768 };

pen_status pen_lower_put_rows(pen_steps *steps, pen_tensor *table, const pen_tensor *in, const pen_tensor *indices,
                              pen_error *err) {
    if (table->tiles.batches > 1 || in->tiles.batches > 1 || in->tiles.cols != table->tiles.cols ||
        !pen_is_index_format(indices->spec.format) || !pen_op_is_vector(indices, in->tiles.rows))
        return pen_fail(err, PEN_ERR_ARGUMENT, "put_rows: %s and %s %s are not rows for a %s table and their indices",
                        PEN_SHAPE_OF(in), pen_format_name(indices->spec.format), PEN_SHAPE_OF(indices),
                        PEN_SHAPE_OF(table));
    PEN_TRY(pen_op_check_movable("put_rows", table, err));
    bool encodes = table->spec.format == PEN_BFP8;
    if (!pen_element_bytes(table->spec.format) && !encodes)
        return pen_fail(err, PEN_ERR_ARGUMENT, "put_rows: the table is %s, whose rows cannot be written one by one",
                        pen_format_name(table->spec.format));
    PEN_TRY(pen_op_check_apart("put_rows", table, in, err));
    PEN_TRY(pen_op_check_apart("put_rows", table, indices, err));
    PEN_TRY(pen_op_stage_input(steps, &in, pen_op_element_format(table), 1, err));
    pen_put_rows_args args = {.wraps = indices->spec.format == PEN_INT32};
    PEN_TRY(pen_steps_bind(steps, in, &args.from, err));
    PEN_TRY(pen_steps_bind(steps, table, &args.table, err));
    PEN_TRY(pen_op_bind_as(steps, indices, 1, &args.indices, err));
    args.page_tiles = PEN_MIN(pen_op_page_tiles(in), encodes ? ENCODED_TILES : UINT32_MAX);
    args.row_pages = pen_ceil_div(pen_tiles_across(&args.from), args.page_tiles);
    args.index_tiles = pen_op_page_tiles(indices);
    args.teams = PEN_MIN(PEN_MAX(pen_device_tiles(steps->device) / args.row_pages, 1), 2 * args.from.rows - 1);
    pen_launch launch = {.cores = pen_op_cores_for(steps, (uint64_t)args.teams * args.row_pages),
                         .buffers = {[PEN_PUT_ROWS] = {args.from.layout, args.page_tiles, 1},
                                     [PEN_PUT_INDICES] = {args.indices.layout, args.index_tiles, 1}},
                         PEN_ARGUMENTS(args)};
    if (encodes)
        launch.buffers[PEN_PUT_ENCODED] = (pen_buffer){args.table.layout, args.page_tiles, 1};
    return pen_op_record(steps, &pen_image_put_rows, launch, err);
}

// Every segment reads all of its row's indices, so rows are cut only to give each core work, or to fit in L1.
static pen_status record(pen_steps *steps, pen_scatter_args *args, pen_error *err) {
    uint32_t across = PEN_MAX(pen_device_tiles(steps->device) / (args->out.batches * args->out.rows), 1);
    uint32_t cols = PEN_MIN(PEN_MAX(pen_ceil_div(args->out.cols, across), LEAST_SEGMENT_COLS), MOST_SEGMENT_COLS);
    cols = pen_round_up(PEN_MIN(cols, args->out.cols), PEN_TILE);
    args->index_cols = pen_round_up(PEN_MIN(args->indices.cols, MOST_INDEX_COLS), PEN_TILE);
    args->segments = pen_cut_segments(steps, &args->out, cols, (cols + 2 * args->index_cols) * sizeof(uint32_t));
    const pen_segments *segments = &args->segments;
    pen_launch launch = {
        .cores = pen_op_cores_for(steps, pen_segment_groups(segments)),
        .buffers = {[PEN_SEGMENT_OUT] = pen_segment_buffer(segments, &args->out, cols),
                    [PEN_SEGMENT_INDICES] = pen_segment_buffer(segments, &args->indices, args->index_cols),
                    [PEN_SEGMENT_SOURCE] = pen_segment_buffer(segments, &args->source, args->index_cols)},
        PEN_ARGUMENTS(*args)};
    return pen_op_record(steps, &pen_image_scatter, launch, err);
}

pen_status pen_lower_scatter(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *indices,
                             const pen_tensor *source, bool adds, pen_error *err) {
    const char *op = adds ? "scatter_add" : "scatter";
    PEN_TRY(pen_op_check_movable(op, in, err));
    PEN_TRY(pen_op_check_movable(op, source, err));
    PEN_TRY(pen_op_check_in_place(op, out, in, err));
    PEN_TRY(pen_op_check_apart(op, out, indices, err));
    PEN_TRY(pen_op_check_apart(op, out, source, err));
    bool is_integer = pen_is_index_format(in->spec.format);
    pen_format format = adds && !is_integer ? PEN_FP32 : pen_op_element_format(in);
    pen_scatter_args args = {.wraps = indices->spec.format == PEN_INT32};
    args.mode = !adds ? PEN_SCATTER_STORES : is_integer ? PEN_SCATTER_ADDS_INTEGERS : PEN_SCATTER_ADDS_FLOATS;
    pen_tensor *staged;
    PEN_TRY(pen_op_stage_input(steps, &in, format, 1, err));
    PEN_TRY(pen_op_stage_input(steps, &source, format, 1, err));
    PEN_TRY(pen_op_stage_output(steps, out, format, 1, &staged, err));
    PEN_TRY(pen_steps_bind(steps, in, &args.in, err));
    PEN_TRY(pen_steps_bind(steps, source, &args.source, err));
    PEN_TRY(pen_op_bind_as(steps, indices, 1, &args.indices, err));
    PEN_TRY(pen_steps_bind(steps, staged, &args.out, err));
    PEN_TRY(record(steps, &args, err));
    return pen_lower_copy(steps, out, staged, err);
}
