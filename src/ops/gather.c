// The ops that pick rows out of a matrix, or put them in.
#include "device/kernels/layout/scatter.h"
#include "ops/copy_plan.h"
#include "ops/op.h"

extern const pen_image pen_image_scatter;

// `args` has the mode, which says where the rows' numbers come from.
static pen_status copy_rows(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *table,
                            pen_copy_args args, pen_error *err) {
    uint32_t cols = table->tiles.cols;
    if (table->tiles.batches > 1 || out->tiles.cols != cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the rows of a %s table do not make a %s output", op,
                        PEN_SHAPE_OF(table), PEN_SHAPE_OF(out));
    pen_copy_add_digit(&args, cols, 1);
    pen_copy_add_digit(&args, out->tiles.batches * out->tiles.rows, cols);
    args.special = 1;
    args.table.end = table->tiles.rows;
    return pen_copy_record(op, steps, out, &table, 1, args, err);
}

pen_status pen_lower_embedding(pen_steps *steps, pen_tensor *out, const pen_tensor *table, const pen_tensor *indices,
                               pen_error *err) {
    bool fits = indices->spec.format == PEN_UINT32 || indices->spec.format == PEN_INT32;
    for (uint32_t back = 0; back < PEN_MAX_RANK; back++)
        fits &= pen_op_extent(indices, back) == pen_op_extent(out, back + 1);
    if (!fits)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "embedding: a %s output needs an int32 or uint32 index for each row, not %s %s",
                        PEN_SHAPE_OF(out), pen_format_name(indices->spec.format), PEN_SHAPE_OF(indices));
    pen_copy_args args = {.mode = PEN_COPY_INDEXED, .wraps = indices->spec.format == PEN_INT32};
    PEN_TRY(pen_steps_bind(steps, indices, &args.indices, err));
    return copy_rows("embedding", steps, out, table, args, err);
}

pen_status pen_lower_take_rows(pen_steps *steps, pen_tensor *out, const pen_tensor *table, pen_number first,
                               pen_error *err) {
    pen_copy_args args = {.mode = PEN_COPY_SHIFTED};
    PEN_TRY(pen_op_number("take_rows", first, &args.first, err));
    return copy_rows("take_rows", steps, out, table, args, err);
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
