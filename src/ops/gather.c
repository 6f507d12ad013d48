// The ops that pick rows out of a matrix, or put them in.
#include "device/kernels/layout/gather.h"
#include "device/kernels/layout/scatter.h"
#include "ops/op.h"

extern const pen_image pen_image_gather, pen_image_scatter;

// `out` is one matrix, in the table's format.
static pen_status record(pen_steps *steps, pen_tensor *out, const pen_tensor *table, pen_gather_args args,
                         pen_error *err) {
    PEN_TRY(pen_steps_bind(steps, table, &args.from, err));
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    args.page_tiles = PEN_MIN(pen_op_page_tiles(out), pen_op_page_tiles(table));
    args.row_pages = pen_ceil_div(pen_tiles_across(&args.out), args.page_tiles);
    pen_launch launch = {.cores = pen_op_cores(steps, (uint64_t)pen_tiles_down(&args.out) * args.row_pages),
                         .buffers = {[PEN_GATHER_OUT] = pen_op_stream(&args.out, args.page_tiles),
                                     [PEN_GATHER_SOURCE] = {args.from.layout, args.page_tiles, 1},
                                     [PEN_GATHER_INDICES] = {pen_layout_of(PEN_UINT32, 1), 1, 1}},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(steps, &pen_image_gather, launch, err);
}

static pen_status gather(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *table,
                         pen_gather_args args, pen_error *err) {
    if (table->tiles.batches > 1 || out->tiles.cols != table->tiles.cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the rows of a %s table do not make a %s output", op,
                        PEN_SHAPE_OF(table), PEN_SHAPE_OF(out));
    PEN_TRY(pen_op_check_movable(op, table, err));
    PEN_TRY(pen_op_check_apart(op, out, table, err));
    pen_format format = pen_op_element_format(table);
    PEN_TRY(pen_op_stage_input(steps, &table, format, pen_op_height(table), err));
    if (out->tiles.batches == 1 && out->spec.format == format)
        return record(steps, out, table, args, err);
    pen_tensor *rows;
    pen_tensor_spec spec = {PEN_SHAPE((size_t)out->tiles.batches * out->tiles.rows, out->tiles.cols), format,
                            PEN_STORE_ROWS};
    PEN_TRY(pen_steps_temporary(steps, spec, &rows, err));
    PEN_TRY(record(steps, rows, table, args, err));
    return pen_lower_reshape(steps, out, rows, err);
}

pen_status pen_lower_embedding(pen_steps *steps, pen_tensor *out, const pen_tensor *table, const pen_tensor *indices,
                               pen_error *err) {
    bool fits = indices->spec.format == PEN_UINT32;
    for (uint32_t back = 0; back < PEN_MAX_RANK; back++)
        fits &= pen_op_extent(indices, back) == pen_op_extent(out, back + 1);
    if (!fits)
        return pen_fail(err, PEN_ERR_ARGUMENT, "embedding: a %s output needs a uint32 index for each row, not %s %s",
                        PEN_SHAPE_OF(out), pen_format_name(indices->spec.format), PEN_SHAPE_OF(indices));
    uint32_t count = out->tiles.batches * out->tiles.rows;
    if (!pen_op_is_vector(indices, count)) {
        pen_tensor *vector;
        PEN_TRY(
            pen_steps_temporary(steps, (pen_tensor_spec){PEN_SHAPE(count), PEN_UINT32, PEN_STORE_ROWS}, &vector, err));
        PEN_TRY(pen_lower_reshape(steps, vector, indices, err));
        indices = vector;
    }
    pen_gather_args args = {0};
    PEN_TRY(pen_op_bind_as(steps, indices, 1, &args.indices, err));
    return gather("embedding", steps, out, table, args, err);
}

pen_status pen_lower_take_rows(pen_steps *steps, pen_tensor *out, const pen_tensor *table, pen_number first,
                               pen_error *err) {
    pen_gather_args args = {0};
    PEN_TRY(pen_op_number("take_rows", first, &args.first, err));
    return gather("take_rows", steps, out, table, args, err);
}

pen_status pen_lower_put_rows(pen_steps *steps, pen_tensor *table, const pen_tensor *in, const pen_tensor *indices,
                              pen_error *err) {
    if (table->tiles.batches > 1 || in->tiles.batches > 1 || in->tiles.cols != table->tiles.cols ||
        indices->spec.format != PEN_UINT32 || !pen_op_is_vector(indices, in->tiles.rows))
        return pen_fail(err, PEN_ERR_ARGUMENT, "put_rows: %s and %s %s are not rows for a %s table and their indices",
                        PEN_SHAPE_OF(in), pen_format_name(indices->spec.format), PEN_SHAPE_OF(indices),
                        PEN_SHAPE_OF(table));
    if (table->spec.format != PEN_FP32 && table->spec.format != PEN_BF16)
        return pen_fail(err, PEN_ERR_ARGUMENT, "put_rows: the table is %s; it must be fp32 or bf16",
                        pen_format_name(table->spec.format));
    PEN_TRY(pen_op_check_apart("put_rows", table, in, err));
    PEN_TRY(pen_op_stage_input(steps, &in, table->spec.format, pen_op_height(in), err));
    pen_scatter_args args = {.page_tiles = pen_op_page_tiles(in)};
    PEN_TRY(pen_steps_bind(steps, in, &args.from, err));
    PEN_TRY(pen_steps_bind(steps, table, &args.table, err));
    PEN_TRY(pen_op_bind_as(steps, indices, 1, &args.indices, err));
    args.row_pages = pen_ceil_div(pen_tiles_across(&args.from), args.page_tiles);
    pen_launch launch = {.cores = pen_op_cores(steps, pen_scatter_pages(&args)),
                         .buffers = {[PEN_SCATTER_ROWS] = pen_op_stream(&args.from, args.page_tiles),
                                     [PEN_SCATTER_INDICES] = pen_op_stream(&args.indices, 1)},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(steps, &pen_image_scatter, launch, err);
}
