#include "graph/ops/images.h"

#define MOST_EXTENT 0x1p30

pen_tensor *pen_build_value(pen_builder *builder, pen_tensor_spec spec) {
    pen_tensor *value = NULL;
    if (builder->status == PEN_OK)
        builder->status = pen_composite_value(&builder->composite, spec, &value, builder->err);
    return builder->status == PEN_OK ? value : NULL;
}

pen_tensor *pen_build_node(pen_builder *builder, pen_tensor_spec spec, pen_node node) {
    if ((node.out[0] = pen_build_value(builder, spec)))
        builder->status = pen_program_append(builder->composite.program, &node, builder->err);
    return builder->status == PEN_OK ? node.out[0] : NULL;
}

pen_tensor *pen_build_view(pen_builder *builder, pen_tensor_spec spec, const pen_tensor *in, const pen_strided *view) {
    if (!in)
        return NULL;
    spec.format = pen_op_element_format(in);
    return PEN_BUILD(builder, spec, pen_copy_strided, in, view);
}

void pen_build_result(pen_builder *builder, pen_tensor *out, pen_tensor_spec shape, const pen_tensor *in,
                      const pen_strided *view) {
    if (builder->status != PEN_OK)
        return;
    if (!(out->spec.infer & PEN_INFER_SHAPE) && !pen_spec_same_shape(&out->spec, &shape)) {
        builder->status = pen_fail(builder->err, PEN_ERR_ARGUMENT, "%s: the result is %s, and the output %s",
                                   builder->op, pen_spec_shape_text(&shape).text, PEN_SHAPE_OF(out));
        return;
    }
    const pen_tensor *shaped = pen_build_view(builder, shape, in, view);
    if (shaped)
        builder->status = pen_copy_strided(builder->composite.program, out, shaped, NULL, builder->err);
}

pen_format pen_format_for(const pen_tensor *out, const pen_tensor *like) {
    if (out->spec.infer & PEN_INFER_FORMAT)
        return pen_result_format(like);
    return out->spec.format == PEN_BF16 ? PEN_BF16 : PEN_FP32;
}

pen_status pen_check_extent(const char *op, double extent, pen_error *err) {
    if (extent > MOST_EXTENT)
        return pen_fail(err, PEN_ERR_RANGE, "%s: an image, with its padding, is at most 2^30 pixels high or wide", op);
    return PEN_OK;
}

pen_status pen_images_of(const char *op, const pen_tensor *tensor, pen_images *images, pen_error *err) {
    const pen_tensor_spec *spec = &tensor->spec;
    if (spec->infer)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: an operand is still to get its shape or format from an op", op);
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, tensor));
    if (spec->rank != 3 && spec->rank != 4)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "%s: %s is neither [batch, height, width, channels] nor [batch, width, channels]", op,
                        PEN_SHAPE_OF(tensor));
    *images = (pen_images){spec->shape[0], spec->rank == 4 ? spec->shape[1] : 1, pen_op_extent(tensor, PEN_ROWS),
                           pen_op_extent(tensor, PEN_COLUMNS), spec->rank - 2};
    if (!images->height || !images->width)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the images of %s have no pixels", op, PEN_SHAPE_OF(tensor));
    return pen_check_extent(op, PEN_MAX(images->height, images->width), err);
}

pen_tensor_spec pen_images_shape(pen_images images) {
    if (images.axes == 1)
        return (pen_tensor_spec){PEN_SHAPE(images.count, images.width, images.channels)};
    return (pen_tensor_spec){PEN_SHAPE(images.count, images.height, images.width, images.channels)};
}

pen_status pen_check_images(const char *op, const char *name, const pen_tensor *tensor, pen_images images,
                            pen_error *err) {
    pen_tensor_spec shape = pen_images_shape(images);
    if (tensor->spec.infer || !pen_spec_same_shape(&tensor->spec, &shape))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the %s must be %s, not %s", op, name,
                        pen_spec_shape_text(&shape).text, PEN_SHAPE_OF(tensor));
    return PEN_OK;
}

pen_status pen_slide(const char *op, pen_window_sizes sizes, bool ceil_mode, pen_im2col_axis *axis, pen_error *err) {
    if (!sizes.taps)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a window has no pixels", op);
    uint64_t padded = axis->in + 2 * sizes.padding, span = (sizes.taps - 1) * sizes.dilation + 1;
    PEN_TRY(pen_check_extent(op, (double)PEN_MAX(PEN_MAX(padded, span), PEN_MAX(sizes.stride, sizes.dilation)), err));
    uint64_t reach = padded + (ceil_mode ? sizes.stride - 1 : 0);
    if (span > reach)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a window spans %u pixels, and the padded image only %u", op,
                        (uint32_t)span, (uint32_t)padded);
    uint64_t out = (reach - span) / sizes.stride + 1;
    out -= ceil_mode && (out - 1) * sizes.stride >= axis->in + sizes.padding; // it would start in the padding
    *axis = (pen_im2col_axis){
        axis->in,   out, sizes.taps, (int32_t)sizes.stride, (int32_t)sizes.dilation, -(int32_t)sizes.padding,
        .spread = 1};
    return PEN_OK;
}

static pen_im2col_axis adaptive_axis(uint32_t in, uint32_t out) {
    uint32_t taps = in % out ? PEN_MIN(in / out + 2, in) : in / out;
    return (pen_im2col_axis){in, out, taps, 1, 1, .spread = 1, PEN_AXIS_ADAPTIVE};
}

pen_status pen_adapt(const char *op, uint32_t out, pen_im2col_axis *axis, pen_error *err) {
    if (!out)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the output has no pixels", op);
    if (axis->in % out == 0)
        return pen_slide(op, (pen_window_sizes){axis->in / out, axis->in / out, 1}, false, axis, err);
    if ((uint64_t)axis->in * out > INT32_MAX)
        return pen_fail(err, PEN_ERR_RANGE, "%s: the product of the sizes %u and %u must be below 2^31", op, axis->in,
                        out);
    *axis = adaptive_axis(axis->in, out);
    return PEN_OK;
}

pen_im2col_axis pen_axis_reversed(pen_im2col_axis axis) {
    if (axis.kind == PEN_AXIS_ADAPTIVE)
        return adaptive_axis(axis.out, axis.in);
    return (pen_im2col_axis){axis.out,       axis.in,      axis.taps,  (int32_t)axis.spread,
                             -axis.dilation, -axis.offset, axis.stride};
}

pen_tensor *pen_build_unfold(pen_builder *builder, const pen_tensor *matrix, const pen_sliding *sliding) {
    if (!matrix)
        return NULL;
    pen_tensor_spec spec = pen_op_resized(matrix->spec, PEN_ROWS, pen_sliding_outputs(sliding));
    if (pen_sliding_taps(sliding) > 1)
        spec = pen_op_resized(spec, PEN_FIRST_BATCH, pen_sliding_taps(sliding));
    return pen_build_node(builder, spec, (pen_node){PEN_NODE_unfold, .in = {matrix}, .convolution.sliding = *sliding});
}

pen_status pen_emit_unfold(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_unfold(steps, node->out[0], node->in[0], &node->convolution.sliding, err);
}
