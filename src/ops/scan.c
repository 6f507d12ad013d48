// The ops of the scan kernel: cumulative sums, reductions of integers, and counting.
#include "ops/expression/expression.h"
#include "ops/rows.h"
#include "ops/segments.h"

extern const pen_image pen_image_scan;

// Where rows are cut sets the order of their sums, so it goes by the shape alone.
static uint32_t segment_cols(const pen_tensor *tensor) {
    enum { MANY_ROWS = 64, LONG_COLS = 16384, SHORT_COLS = 1024 };
    const pen_tiles *tiles = &tensor->tiles;
    return PEN_MIN(tiles->batches * tiles->rows >= MANY_ROWS ? LONG_COLS : SHORT_COLS,
                   pen_round_up(tiles->cols, PEN_TILE));
}

// All the tensors are plain rows. `in` may be NULL.
static pen_status record(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_scan_args args, pen_error *err) {
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    if (in)
        PEN_TRY(pen_steps_bind(steps, in, &args.in, err));
    uint32_t cols = segment_cols(in ? in : out);
    args.segments = pen_cut_segments(steps, in ? &args.in : &args.out, cols, cols * sizeof(uint32_t));
    pen_launch launch = {.cores = pen_op_cores_for(steps, pen_segment_groups(&args.segments)),
                         .buffers = {[PEN_SEGMENT_OUT] = pen_segment_buffer(&args.segments, &args.out, cols),
                                     [PEN_SEGMENT_INDICES] = {args.out.layout, 1, 1}},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(steps, &pen_image_scan, launch, err);
}

// A temporary with a column for each segment of `in`.
static pen_status reduce_segments(pen_steps *steps, const pen_tensor *in, pen_scan_args args, pen_tensor **totals,
                                  pen_error *err) {
    size_t rows = (size_t)in->tiles.batches * in->tiles.rows, across = pen_ceil_div(in->tiles.cols, segment_cols(in));
    pen_tensor_spec column = {PEN_SHAPE(rows * across, 1), in->spec.format, PEN_STORE_ROWS};
    PEN_TRY(pen_steps_temporary(steps, column, totals, err));
    args.reduces = true;
    PEN_TRY(record(steps, *totals, in, args, err));
    if (across == 1)
        return PEN_OK;
    const pen_tensor *in_column = *totals;
    pen_tensor_spec spec = {PEN_SHAPE(rows, across), in->spec.format, PEN_STORE_ROWS};
    PEN_TRY(pen_steps_temporary(steps, spec, totals, err));
    return pen_lower_reshape(steps, *totals, in_column, err);
}

pen_status pen_lower_integer_reduction(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                                       pen_error *err) {
    pen_scan_args args = {.mode = reduction == PEN_SUM ? PEN_SCAN_ADDS_INTEGERS : PEN_SCAN_FINDS_LARGEST};
    args.order = (in->spec.format == PEN_INT32 ? 1u << 31 : 0) ^ (reduction == PEN_MINIMUM ? UINT32_MAX : 0);
    PEN_TRY(pen_op_stage_height(steps, &in, 1, err));
    while (in->tiles.cols > 1) {
        pen_tensor *totals;
        PEN_TRY(reduce_segments(steps, in, args, &totals, err));
        in = totals;
    }
    return pen_lower_reshape(steps, out, in, err);
}

// A long row is three passes: the sums of its segments, their running sums, and then each segment from its carry on.
static pen_status running_sums(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    pen_scan_args args = {.mode = in->spec.format == PEN_FP32 ? PEN_SCAN_ADDS_FLOATS : PEN_SCAN_ADDS_INTEGERS};
    if (in->tiles.cols > segment_cols(in)) {
        pen_tensor *carries;
        PEN_TRY(reduce_segments(steps, in, args, &carries, err));
        PEN_TRY(running_sums(steps, carries, carries, err));
        PEN_TRY(pen_steps_bind(steps, carries, &args.carries, err));
    }
    return record(steps, out, in, args, err);
}

pen_status pen_lower_cumsum(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    PEN_TRY(pen_op_check_movable("cumsum", in, err));
    PEN_TRY(pen_op_check_in_place("cumsum", out, in, err));
    pen_format format = in->spec.format == PEN_BOOL ? PEN_INT32 : pen_value_type(in->spec.format);
    pen_tensor *staged;
    PEN_TRY(pen_op_stage_input(steps, &in, format, 1, err));
    PEN_TRY(pen_op_stage_output(steps, out, format, 1, &staged, err));
    PEN_TRY(running_sums(steps, staged, in, err));
    return pen_lower_copy(steps, out, staged, err);
}

pen_status pen_lower_count(pen_steps *steps, pen_tensor *out, pen_error *err) {
    pen_tensor *staged;
    PEN_TRY(pen_op_stage_output(steps, out, PEN_INT32, 1, &staged, err));
    PEN_TRY(record(steps, staged, NULL, (pen_scan_args){.mode = PEN_SCAN_COUNTS}, err));
    return pen_lower_copy(steps, out, staged, err);
}
