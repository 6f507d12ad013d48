// The ops that pick rows out of a matrix.
#include "device/kernels/gather.h"
#include "ops/op.h"

extern const pen_image pen_image_gather;

static pen_status gather(const char *op, pen_program *program, pen_tensor *out, const pen_tensor *table,
                         pen_gather_args args, pen_error *err) {
    pen_format format = table->spec.format;
    if (out->spec.format != format || !pen_element_bytes(format))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the table is %s and the output %s; both must be fp32, or both bf16",
                        op, pen_format_name(format), pen_format_name(out->spec.format));
    if (table->tiles.batches > 1 || out->tiles.batches > 1 || out->tiles.cols != table->tiles.cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the rows of a %s table do not make a %s output", op,
                        PEN_SHAPE_OF(table), PEN_SHAPE_OF(out));
    if (pen_op_overlap(out, table))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the output overlaps the table", op);

    PEN_TRY(pen_program_bind(program, table, &args.from, err));
    PEN_TRY(pen_program_bind(program, out, &args.out, err));
    args.page_tiles = PEN_MIN(pen_op_page_tiles(out), pen_op_page_tiles(table));
    args.row_pages = pen_ceil_div(pen_tiles_across(&args.out), args.page_tiles);
    pen_launch launch = {.cores = pen_op_cores(program, (uint64_t)pen_tiles_down(&args.out) * args.row_pages),
                         .buffers = {[PEN_GATHER_OUT] = pen_op_stream(&args.out, args.page_tiles),
                                     [PEN_GATHER_SOURCE] = {args.from.layout, args.page_tiles, 1},
                                     [PEN_GATHER_INDICES] = {pen_layout_of(PEN_UINT32, 1), 1, 1}},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(program, &pen_image_gather, launch, err);
}

pen_status pen_embedding(pen_program *program, pen_tensor *out, const pen_tensor *table, const pen_tensor *indices,
                         pen_error *err) {
    const pen_tiles *vector = &indices->tiles;
    if (vector->layout != pen_layout_of(PEN_UINT32, 1) || vector->batches * vector->rows != 1 ||
        vector->cols != out->tiles.rows)
        return pen_fail(err, PEN_ERR_ARGUMENT, "embedding: a %s output needs a uint32 vector of %u indices, not %s %s",
                        PEN_SHAPE_OF(out), out->tiles.rows, pen_format_name(indices->spec.format),
                        PEN_SHAPE_OF(indices));
    pen_gather_args args = {0};
    PEN_TRY(pen_program_bind(program, indices, &args.indices, err));
    return gather("embedding", program, out, table, args, err);
}

pen_status pen_take_rows(pen_program *program, pen_tensor *out, const pen_tensor *table, pen_number first,
                         pen_error *err) {
    pen_gather_args args = {0};
    PEN_TRY(pen_op_number("take_rows", first, &args.first, err));
    return gather("take_rows", program, out, table, args, err);
}
