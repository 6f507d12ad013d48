// The nodes of penrose/ops/reductions.h. A reduce node works along the last dimension, and the rest is composed.
#include <math.h>

#include "graph/ops/composite.h"
#include "ops/op.h"
#include "ops/strided.h"

static bool is_float(const pen_tensor *tensor) {
    return pen_value_type(tensor->spec.format) == PEN_FP32;
}

static pen_format result_format(const pen_tensor *in, pen_reduction reduction) {
    if (reduction >= PEN_ANY)
        return reduction >= PEN_ARGMAX ? PEN_INT32 : PEN_BOOL;
    if (is_float(in))
        return pen_result_format(in);
    if (reduction == PEN_MEAN)
        return PEN_FP32;
    return reduction == PEN_SUM && in->spec.format == PEN_BOOL ? PEN_INT32 : in->spec.format;
}

pen_status pen_infer_reduce(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    PEN_TRY(pen_infer_row_values(node, results, err));
    results->format = result_format(node->in[0], node->rows.reduction);
    return PEN_OK;
}

pen_status pen_emit_reduce(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_reduce(steps, node->out[0], node->in[0], node->rows.reduction, err);
}

static pen_status add_node(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                           pen_error *err) {
    pen_node node = {PEN_NODE_reduce, .out = {out}, .in = {in}, .rows.reduction = reduction};
    return pen_program_append(program, &node, err);
}

// Whether a reduce node can do it.
static bool has_kernel(const pen_tensor *in, pen_reduction reduction) {
    if (in->spec.format == PEN_BOOL)
        return reduction == PEN_MAXIMUM;
    return reduction == PEN_SUM || reduction == PEN_MAXIMUM || reduction == (is_float(in) ? PEN_MEAN : PEN_MINIMUM);
}

// Replaces `*x` by a reduction of its rows.
static pen_status reduce_rows(pen_composite *composite, const pen_tensor **x, pen_reduction reduction,
                              pen_format format, pen_error *err) {
    pen_tensor *value;
    PEN_TRY(pen_composite_value(composite, (pen_tensor_spec){.format = format, .infer = PEN_INFER_SHAPE}, &value, err));
    PEN_TRY(reduction == PEN_ARGMAX ? pen_argmax(composite->program, value, *x, err)
                                    : add_node(composite->program, value, *x, reduction, err));
    *x = value;
    return PEN_OK;
}

// Makes the dimensions in the set `dims` one, and the last.
static pen_status flatten(pen_composite *composite, const pen_tensor **x, uint32_t dims, pen_error *err) {
    pen_strided whole = pen_strided_of(&(*x)->spec), view = {0};
    if (!whole.rank || dims == 1u << (whole.rank - 1))
        return PEN_OK;
    pen_tensor_spec spec = {0};
    size_t length = 1;
    for (uint32_t reduced = 0; reduced < 2; reduced++)
        for (uint32_t dim = 0; dim < whole.rank; dim++) {
            if ((dims >> dim & 1) != reduced || whole.shape[dim] == 1)
                continue;
            view.shape[view.rank] = whole.shape[dim];
            view.strides[view.rank++] = whole.strides[dim];
            if (reduced)
                length *= whole.shape[dim];
            else
                spec.shape[spec.rank++] = whole.shape[dim];
        }
    if (spec.rank == PEN_MAX_RANK) // only if no dimension is reduced
        spec.shape[PEN_MAX_RANK - 2] *= spec.shape[--spec.rank];
    spec.shape[spec.rank++] = length;
    return pen_composite_view(composite, x, &view, &spec, err);
}

// Integers are not exact as floats, so theirs is the place of the first that equals the extreme.
static pen_status find_extremes(pen_composite *composite, const pen_tensor **x, uint32_t dims, bool least,
                                pen_error *err) {
    PEN_TRY(flatten(composite, x, dims, err));
    if (pen_is_index_format((*x)->spec.format)) {
        const pen_tensor *extremes = *x;
        pen_tensor *is_extreme;
        PEN_TRY(reduce_rows(composite, &extremes, least ? PEN_MINIMUM : PEN_MAXIMUM, (*x)->spec.format, err));
        PEN_TRY(pen_composite_result(composite, &is_extreme, err));
        PEN_TRY(pen_elementwise(composite->program, is_extreme, PEN_EQUAL, (pen_operand[]){{*x}, {extremes}}, 2, err));
        *x = is_extreme;
        least = false;
    }
    if (!is_float(*x))
        PEN_TRY(pen_composite_cast(composite, x, PEN_BF16, err));
    if (least)
        PEN_TRY(pen_composite_apply(composite, x, PEN_NEGATIVE, err));
    return reduce_rows(composite, x, PEN_ARGMAX, PEN_UINT32, err);
}

// Replaces `*x` by the results, in the right order but in any shape. Floats are rounded to `rounded`.
static pen_status reduce(pen_composite *composite, const pen_tensor **x, pen_reduction reduction, uint32_t dims,
                         pen_format rounded, pen_error *err) {
    if (reduction >= PEN_ARGMAX)
        return find_extremes(composite, x, dims, reduction == PEN_ARGMIN, err);
    if (reduction == PEN_ANY || reduction == PEN_ALL) {
        PEN_TRY(pen_composite_cast(composite, x, PEN_BOOL, err));
        reduction = reduction == PEN_ANY ? PEN_MAXIMUM : PEN_MINIMUM;
    }
    if (reduction == PEN_MINIMUM && !has_kernel(*x, reduction)) {
        pen_function mirror = is_float(*x) ? PEN_NEGATIVE : PEN_LOGICAL_NOT;
        PEN_TRY(pen_composite_apply(composite, x, mirror, err));
        PEN_TRY(reduce(composite, x, PEN_MAXIMUM, dims, rounded, err));
        return pen_composite_apply(composite, x, mirror, err);
    }
    if (!has_kernel(*x, reduction))
        PEN_TRY(pen_composite_cast(composite, x, result_format(*x, reduction), err));
    pen_format exact = pen_value_type((*x)->spec.format);
    // The last dimension goes first, by itself: it needs no copy, and leaves less to copy.
    uint32_t last = (1u << (*x)->spec.rank) / 2;
    if (dims & last && dims != last && (*x)->tiles.cols > 1)
        PEN_TRY(reduce_rows(composite, x, reduction, exact, err));
    PEN_TRY(flatten(composite, x, dims, err));
    return reduce_rows(composite, x, reduction, exact == PEN_FP32 ? rounded : exact, err);
}

// `result` has the shape and the format.
static pen_status reduce_into(pen_composite *composite, pen_tensor *out, const pen_tensor *x, pen_reduction reduction,
                              uint32_t dims, pen_tensor_spec result, pen_error *err) {
    if (pen_tensor_is_empty(x)) {
        pen_tensor *filled;
        PEN_TRY(pen_composite_value(composite, result, &filled, err));
        PEN_TRY(pen_fill(composite->program, filled, reduction == PEN_MEAN ? NAN : (float)(reduction == PEN_ALL), err));
        return pen_copy(composite->program, out, filled, err);
    }
    pen_format format = out->spec.infer & PEN_INFER_FORMAT ? result.format : out->spec.format;
    PEN_TRY(reduce(composite, &x, reduction, dims, format == PEN_BF16 ? PEN_BF16 : PEN_FP32, err));
    if (out->spec.infer & PEN_INFER_FORMAT)
        PEN_TRY(pen_composite_cast(composite, &x, format, err));
    pen_strided view = pen_strided_of(&result);
    return pen_copy_strided(composite->program, out, x, &view, err);
}

pen_status pen_reduce_over(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                           const int32_t *dims, uint32_t count, bool keepdim, pen_error *err) {
    if (reduction > PEN_ARGMIN)
        return pen_fail(err, PEN_ERR_ARGUMENT, "reduce: there is no reduction %u", reduction);
    uint32_t found;
    PEN_TRY(pen_check_operand("reduce", in, err));
    PEN_TRY(pen_find_dimensions("reduce", in, dims, count, &found, err));
    pen_tensor_spec result = {.format = result_format(in, reduction)};
    bool has_identity = reduction <= PEN_MEAN || reduction == PEN_ANY || reduction == PEN_ALL;
    for (uint32_t dim = 0; dim < in->spec.rank; dim++) {
        bool is_reduced = found >> dim & 1;
        if (is_reduced && !in->spec.shape[dim] && !has_identity)
            return pen_fail(err, PEN_ERR_ARGUMENT, "reduce: dimension %u of %s is empty, so it has no largest or least",
                            dim, PEN_SHAPE_OF(in));
        if (!is_reduced || keepdim)
            result.shape[result.rank++] = is_reduced ? 1 : in->spec.shape[dim];
    }
    PEN_TRY(pen_check_result_shape("reduce", out, &result, err));
    bool is_all_floats = is_float(in) && (out->spec.infer & PEN_INFER_FORMAT || is_float(out));
    if (keepdim && found == (1u << in->spec.rank) / 2 && has_kernel(in, reduction) && is_all_floats &&
        !pen_tensor_is_empty(in))
        return add_node(program, out, in, reduction, err);
    pen_composite composite = pen_composite_begin(program);
    return pen_composite_end(&composite, reduce_into(&composite, out, in, reduction, found, result, err));
}

pen_status pen_reduce(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                      pen_error *err) {
    return pen_reduce_over(program, out, in, reduction, &(int32_t){-1}, 1, true, err);
}

pen_status pen_infer_cumsum(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    (void)err;
    pen_spec_copy_shape(results, &node->in[0]->spec);
    results->format = result_format(node->in[0], PEN_SUM);
    return PEN_OK;
}

pen_status pen_cumsum(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim, pen_error *err) {
    return pen_append_along(program, (pen_node){PEN_NODE_cumsum, .out = {out}, .in = {in}}, dim, err);
}

pen_status pen_emit_cumsum(pen_steps *steps, const pen_node *node, pen_error *err) {
    PEN_TRY(pen_check_output(node, err));
    return pen_lower_cumsum(steps, node->out[0], node->in[0], err);
}
