// The ops that move values without computing on them.
#include <math.h>

#include "ops/copy_plan.h"
#include "ops/op.h"
#include "ops/strided.h"

_Static_assert((int)PEN_MAX_RANK == (int)PEN_COPY_DIGITS, "the kernel must take any view");
_Static_assert((int)PEN_MOST_JOINED == (int)PEN_COPY_SOURCES, "and as many tensors as a node joins");

static uint64_t count_values(const pen_tensor *tensor) {
    return pen_spec_values(&tensor->spec);
}

static pen_status copy_view(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *in,
                            const pen_strided *view, pen_error *err) {
    pen_strided runs = pen_strided_simplified(view);
    pen_copy_args args = {.offset = view->offset};
    for (uint32_t i = runs.rank; i--;)
        pen_copy_add_digit(&args, runs.shape[i], (int64_t)runs.strides[i]);
    return pen_copy_record(op, steps, out, &in, 1, args, err);
}

pen_status pen_lower_copy(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    if (out->spec.format != in->spec.format || !pen_op_same_shape(out, in))
        return pen_op_convert(steps, out, in, err);
    PEN_TRY(pen_op_check_movable("copy", in, err));
    PEN_TRY(pen_op_check_in_place("copy", out, in, err));
    pen_strided whole = pen_strided_of(&in->spec);
    return pen_op_overlap(out, in) ? PEN_OK : copy_view("copy", steps, out, in, &whole, err);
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
    return copy_view("copy_strided", steps, out, in, view, err);
}

pen_status pen_lower_reshape(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    pen_strided whole = pen_strided_of(&in->spec);
    return pen_lower_copy_strided(steps, out, in, &whole, err);
}

pen_status pen_lower_flip(pen_steps *steps, pen_tensor *out, const pen_tensor *in, uint32_t flipped, pen_error *err) {
    pen_strided whole = pen_strided_of(&in->spec);
    pen_copy_args args = {0};
    for (uint32_t dim = whole.rank; dim--;) {
        int64_t stride = (int64_t)whole.strides[dim];
        args.offset += flipped >> dim & 1 ? (whole.shape[dim] - 1) * stride : 0;
        pen_copy_add_digit(&args, whole.shape[dim], flipped >> dim & 1 ? -stride : stride);
    }
    return pen_copy_record("flip", steps, out, &in, 1, args, err);
}

// A word of copies of the value, as a tensor of that format stores it.
static pen_status fill_word(pen_format format, double value, uint32_t *word, pen_error *err) {
    if (pen_is_index_format(format)) {
        double least = format == PEN_INT32 ? INT32_MIN : 0;
        if (value != trunc(value) || value < least || value >= least + 0x1p32)
            return pen_fail(err, PEN_ERR_RANGE, "pad: %s cannot hold %g", pen_format_name(format), value);
        *word = (uint32_t)(int64_t)value;
        return PEN_OK;
    }
    float single = format == PEN_BOOL ? (float)(value != 0) : (float)value, twice[] = {single, single};
    return format == PEN_FP32 ? pen_convert(twice, PEN_FP32, word, PEN_FP32, 1, err)
                              : pen_convert(twice, PEN_FP32, word, PEN_BF16, 2, err);
}

pen_status pen_lower_pad(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_padding *padding,
                         pen_error *err) {
    pen_copy_args args = {0};
    PEN_TRY(fill_word(pen_op_element_format(in), padding->value, &args.fill, err));
    int64_t stride = 1;
    for (uint32_t back = 0; back < in->spec.rank; stride *= (int64_t)pen_op_extent(in, back++)) {
        pen_copy_digit *digit = pen_copy_add_digit(&args, pen_op_extent(out, back), stride);
        digit->begin = PEN_MAX(padding->before[back], 0);
        digit->end -= PEN_MAX(padding->after[back], 0);
        args.offset -= (uint32_t)padding->before[back] * (uint32_t)stride;
    }
    return pen_copy_record("pad", steps, out, &in, 1, args, err);
}

pen_status pen_lower_concatenate(pen_steps *steps, pen_tensor *out, const pen_tensor *const *parts, uint32_t count,
                                 uint32_t back, pen_error *err) {
    pen_copy_args args = {.mode = PEN_COPY_JOINS, .special = back};
    int64_t stride = 1;
    for (uint32_t i = 0; i < parts[0]->spec.rank; i++) {
        pen_copy_add_digit(&args, pen_op_extent(out, i), stride);
        stride *= i == back ? 1 : (int64_t)pen_op_extent(out, i);
    }
    for (uint32_t i = 0, end = 0; i < count; i++)
        args.sources[i].end = end += pen_op_extent(parts[i], back);
    return pen_copy_record("concatenate", steps, out, parts, count, args, err);
}

// Cuts each head of `in`, or pads it with zeros, to the width that it has in `out`.
static pen_status resize_heads(pen_steps *steps, pen_tensor *out, uint32_t out_width, const pen_tensor *in,
                               uint32_t in_width, pen_error *err) {
    pen_copy_args args = {0};
    pen_copy_add_digit(&args, out_width, 1)->end = PEN_MIN(in_width, out_width);
    pen_copy_add_digit(&args, count_values(out) / out_width, in_width);
    return pen_copy_record("copy", steps, out, &in, 1, args, err);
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
