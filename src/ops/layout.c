// The ops that move values without computing on them.
#include "device/kernels/layout/rearrange.h"
#include "device/kernels/layout/strided.h"
#include "ops/op.h"
#include "ops/strided.h"

extern const pen_image pen_image_rearrange, pen_image_strided;

_Static_assert((int)PEN_MAX_RANK == (int)PEN_STRIDED_RANK, "the kernel must take any view");

enum { BLOCK_BYTES = 16 << 10, READS_PER_PAGE = 4 };

static pen_status rearrange(pen_steps *steps, pen_tensor *out, const pen_tensor *in, bool transposes, pen_error *err) {
    pen_rearrange_args args = {.transposes = transposes};
    PEN_TRY(pen_steps_bind(steps, in, &args.in, err));
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    uint32_t plain_rows = PEN_MIN(args.in.rows, PEN_TILE);
    uint32_t in_tiles = pen_op_height(in) == 1 ? plain_rows : 1, out_tiles = pen_op_height(out) == 1 ? plain_rows : 1;
    uint32_t bytes =
        PEN_MAX(in_tiles * PEN_LAYOUT_BYTES(args.in.layout), out_tiles * PEN_LAYOUT_BYTES(args.out.layout));
    args.page_tiles = PEN_MIN(BLOCK_BYTES / bytes, pen_tiles_across(&args.in));
    pen_launch launch = {.cores = pen_op_cores(steps, pen_rearrange_blocks(&args)),
                         .buffers = {[PEN_REARRANGE_IN] = pen_op_stream(&args.in, in_tiles * args.page_tiles),
                                     [PEN_REARRANGE_OUT] = {args.out.layout, out_tiles * args.page_tiles, 1}},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(steps, &pen_image_rearrange, launch, err);
}

pen_status pen_lower_copy(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    if (out->spec.format != in->spec.format || !pen_op_same_shape(out, in))
        return pen_op_convert(steps, out, in, err);
    PEN_TRY(pen_op_check_movable("copy", in, err));
    PEN_TRY(pen_op_check_in_place("copy", out, in, err));
    return pen_op_overlap(out, in) ? PEN_OK : rearrange(steps, out, in, false, err);
}

static pen_status transpose(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    pen_format format = pen_op_element_format(in);
    pen_tensor *staged;
    PEN_TRY(pen_op_stage_input(steps, &in, format, PEN_TILE, err));
    PEN_TRY(pen_op_stage_output(steps, out, format, PEN_TILE, &staged, err));
    PEN_TRY(rearrange(steps, staged, in, true, err));
    return pen_lower_copy(steps, out, staged, err);
}

static uint64_t count_values(const pen_tensor *tensor) {
    return (uint64_t)tensor->tiles.batches * tensor->tiles.rows * tensor->tiles.cols;
}

// `args` has the view.
static pen_status copy_view(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_strided_args args,
                            pen_error *err) {
    if (PEN_MAX(count_values(in), count_values(out)) > UINT32_MAX)
        return pen_fail(err, PEN_ERR_RANGE, "a strided copy takes fewer than 2^32 values, not %s into %s",
                        PEN_SHAPE_OF(in), PEN_SHAPE_OF(out));
    pen_format format = pen_op_element_format(in);
    pen_tensor *staged;
    PEN_TRY(pen_op_stage_output(steps, out, format, 1, &staged, err));
    PEN_TRY(pen_op_bind_as(steps, in, 1, &args.in, err));
    PEN_TRY(pen_steps_bind(steps, staged, &args.out, err));
    // A page takes a read for each row of the source that it draws on, so short rows call for short pages.
    uint64_t run = args.strides[0] > 1 ? args.in.cols / args.strides[0] : PEN_MIN(args.shape[0], args.in.cols);
    uint64_t most = PEN_MIN(pen_ceil_div(PEN_MAX(run, 1) * READS_PER_PAGE, PEN_TILE), PEN_STRIDED_WINDOW_TILES);
    args.row_pages = pen_ceil_div(pen_tiles_across(&args.out), most);
    args.page_tiles = pen_ceil_div(pen_tiles_across(&args.out), args.row_pages);
    args.row_pages = pen_ceil_div(pen_tiles_across(&args.out), args.page_tiles);
    pen_buffer page = {args.in.layout, PEN_STRIDED_WINDOW_TILES, 1};
    pen_launch launch = {.cores = pen_op_cores(steps, (uint64_t)pen_tiles_down_all(&args.out) * args.row_pages),
                         .buffers = {[PEN_STRIDED_SOURCE] = page, [PEN_STRIDED_OUT] = page},
                         PEN_ARGUMENTS(args)};
    PEN_TRY(pen_op_record(steps, &pen_image_strided, launch, err));
    return pen_lower_copy(steps, out, staged, err);
}

static pen_status check_view(const pen_tensor *out, const pen_tensor *in, const pen_strided *view, pen_error *err) {
    uint64_t count = 1, last = view->offset, reach;
    bool too_many = false, too_far = false;
    for (uint32_t i = 0; i < view->rank; i++) {
        too_many |= __builtin_mul_overflow(count, view->shape[i], &count);
        too_far |= __builtin_mul_overflow(view->shape[i] - 1, view->strides[i], &reach);
        too_far |= __builtin_add_overflow(last, reach, &last);
    }
    if (too_many || count != count_values(out))
        return pen_fail(err, PEN_ERR_ARGUMENT, "copy_strided: the values taken from %s do not fill %s exactly",
                        PEN_SHAPE_OF(in), PEN_SHAPE_OF(out));
    if (too_far || last >= count_values(in))
        return pen_fail(err, PEN_ERR_RANGE, "copy_strided: the view reaches past the end of %s", PEN_SHAPE_OF(in));
    PEN_TRY(pen_op_check_movable("copy_strided", in, err));
    return pen_op_check_apart("copy_strided", out, in, err);
}

pen_status pen_lower_copy_strided(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_strided *view,
                                  pen_error *err) {
    PEN_TRY(check_view(out, in, view, err));
    if (pen_strided_is_reshape(view, count_values(in)) && pen_op_same_shape(out, in))
        return pen_lower_copy(steps, out, in, err);
    pen_strided transposed = pen_strided_transposed(&in->spec);
    if (pen_strided_equal(view, &transposed) && out->tiles.rows == in->tiles.cols && out->tiles.cols == in->tiles.rows)
        return transpose(steps, out, in, err);
    pen_strided runs = pen_strided_simplified(view);
    pen_strided_args args = {.shape = {1}, .offset = view->offset};
    for (uint32_t i = 0; i < runs.rank; i++) {
        args.shape[i] = runs.shape[runs.rank - 1 - i];
        args.strides[i] = runs.strides[runs.rank - 1 - i];
    }
    args.real = args.shape[0];
    return copy_view(steps, out, in, args, err);
}

pen_status pen_lower_reshape(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    pen_strided whole = pen_strided_of(&in->spec);
    return pen_lower_copy_strided(steps, out, in, &whole, err);
}

// Cuts each head of `in`, or pads it with zeros, to the width that it has in `out`.
static pen_status resize_heads(pen_steps *steps, pen_tensor *out, uint32_t out_width, const pen_tensor *in,
                               uint32_t in_width, pen_error *err) {
    pen_strided_args args = {.shape = {out_width, count_values(out) / out_width},
                             .strides = {1, in_width},
                             .real = PEN_MIN(in_width, out_width)};
    return copy_view(steps, out, in, args, err);
}

// A single head is padded already.
static bool needs_padding(const pen_tensor *tensor, uint32_t width) {
    return width % PEN_TILE && tensor->tiles.cols > width;
}

static pen_status create_padded(pen_steps *steps, const pen_tensor *tensor, uint32_t width, pen_format format,
                                pen_tensor **padded, pen_error *err) {
    pen_tensor_spec spec =
        pen_op_resized(tensor->spec, PEN_COLUMNS, tensor->tiles.cols / width * pen_round_up(width, PEN_TILE));
    spec.format = format;
    return pen_steps_temporary(steps, spec, padded, err);
}

pen_status pen_op_pad_input(pen_steps *steps, const pen_tensor **in, uint32_t width, pen_error *err) {
    if (!needs_padding(*in, width))
        return PEN_OK;
    pen_tensor *padded;
    PEN_TRY(create_padded(steps, *in, width, pen_op_element_format(*in), &padded, err));
    PEN_TRY(resize_heads(steps, padded, pen_round_up(width, PEN_TILE), *in, width, err));
    *in = padded;
    return PEN_OK;
}

pen_status pen_op_pad_output(pen_steps *steps, pen_tensor *out, uint32_t width, pen_tensor **padded, pen_error *err) {
    *padded = out;
    pen_format format = out->spec.format == PEN_BF16 ? PEN_BF16 : PEN_FP32;
    return needs_padding(out, width) ? create_padded(steps, out, width, format, padded, err) : PEN_OK;
}

pen_status pen_op_deliver_padded(pen_steps *steps, pen_tensor *out, const pen_tensor *padded, uint32_t width,
                                 pen_error *err) {
    return padded == out ? PEN_OK : resize_heads(steps, out, width, padded, pen_round_up(width, PEN_TILE), err);
}
