// The pooling and resizing of penrose/ops/convolution.h, and their gradients.
#include <math.h>

#include "graph/ops/images.h"
#include "penrose/ops/elementwise.h"

static pen_status find_windows(const char *op, const pen_pool_options *options, uint32_t i, bool averages,
                               pen_im2col_axis *axis, pen_error *err) {
    if (averages ? options->dilation[i] > 1 : options->count_padding || options->divisor)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: only a maximum has a dilation, and only an average a count", op);
    if (options->adaptive && (options->stride[i] || options->dilation[i] || options->padding[i] || options->ceil_mode))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: adaptive windows have no stride, dilation, padding or ceil mode",
                        op);
    if (options->adaptive)
        return pen_adapt(op, options->size[i], axis, err);
    pen_window_sizes sizes = {options->size[i], options->stride[i] ? options->stride[i] : options->size[i],
                              PEN_MAX(options->dilation[i], 1), options->padding[i]};
    if (sizes.padding > sizes.taps / 2)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a padding of %u is more than half a window of %u", op,
                        options->padding[i], options->size[i]);
    return pen_slide(op, sizes, options->ceil_mode, axis, err);
}

static pen_status describe_pool(const char *op, const pen_tensor *in, const pen_pool_options *options, bool averages,
                                pen_images *images, pen_sliding *sliding, pen_error *err) {
    PEN_TRY(pen_images_of(op, in, images, err));
    *sliding = pen_sliding_over(*images);
    for (uint32_t i = 0; i < images->axes; i++)
        PEN_TRY(find_windows(op, options, i, averages, pen_axis_at(sliding, images->axes, i), err));
    if ((uint64_t)sliding->y.taps * sliding->x.taps > INT32_MAX)
        return pen_fail(err, PEN_ERR_RANGE, "%s: a window has 2^31 pixels or more", op);
    return PEN_OK;
}

// Averages and resizing go along one axis at a time.

typedef struct {
    pen_images in; // of the forward op
    pen_resampling y, x;
} separable;

static pen_images images_after(const separable *s) {
    return pen_images_after(s->in, &(pen_sliding){.y = s->y.windows, s->x.windows});
}

static pen_tensor *resample(pen_builder *b, const pen_tensor *matrix, pen_images *images, pen_resampling how,
                            bool along_y, pen_format format) {
    pen_sliding sliding = pen_sliding_over(*images);
    pen_im2col_axis *axis = along_y ? &sliding.y : &sliding.x;
    axis->kind = PEN_AXIS_TABLE;
    axis->out = how.backward ? how.windows.in : how.windows.out;
    *images = pen_images_after(*images, &sliding);
    pen_node node = {PEN_NODE_resample, .in = {matrix}, .convolution = {.resampling = how, .sliding = sliding}};
    return pen_build_node(b, pen_images_matrix(*images, format), node);
}

// Along the width pixels move one by one, so that axis goes where the images are lower.
static pen_status add_separable(const char *op, pen_program *program, pen_tensor *out, const pen_tensor *in,
                                separable s, bool backward, pen_error *err) {
    pen_images images = backward ? images_after(&s) : s.in;
    if (backward)
        PEN_TRY(pen_check_images(op, "output's gradient", in, images, err));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, in));
    s.y.backward = s.x.backward = backward;
    pen_builder b = pen_builder_begin(op, program, err);
    pen_tensor *matrix = pen_build_matrix(&b, in, images);
    bool x_is_first = images.axes == 2 && (s.y.windows.out > s.y.windows.in) != backward;
    bool copies = pen_resampling_copies(&s.x);
    if (images.axes == 2)
        matrix = resample(&b, matrix, &images, x_is_first ? s.x : s.y, !x_is_first,
                          copies ? pen_result_format(in) : PEN_FP32);
    matrix = resample(&b, matrix, &images, x_is_first ? s.y : s.x, x_is_first, pen_format_for(out, in));
    pen_build_result(&b, out, pen_images_shape(images), matrix, NULL);
    return pen_builder_end(&b);
}

static pen_status describe_average(const char *op, const pen_tensor *in, const pen_pool_options *options, separable *s,
                                   pen_error *err) {
    pen_sliding sliding;
    PEN_TRY(describe_pool(op, in, options, true, &s->in, &sliding, err));
    s->y = (pen_resampling){sliding.y, true, options->count_padding, options->divisor != 0};
    s->x = (pen_resampling){sliding.x, true, options->count_padding, options->divisor};
    return PEN_OK;
}

static bool covers_axis(const pen_resampling *how) {
    return how->windows.out == 1 && how->windows.taps == how->windows.in && !how->windows.offset && !how->divisor;
}

pen_status pen_average_pool(pen_program *program, pen_tensor *out, const pen_tensor *in,
                            const pen_pool_options *options, pen_error *err) {
    separable s;
    PEN_TRY(describe_average("average_pool", in, options, &s, err));
    if (!covers_axis(&s.y) || !covers_axis(&s.x))
        return add_separable("average_pool", program, out, in, s, false, err);
    pen_builder b = pen_builder_begin("average_pool", program, err);
    pen_node node = {PEN_NODE_image_means, .in = {pen_build_matrix(&b, in, s.in)}};
    pen_tensor *means = pen_build_node(&b, pen_images_matrix(images_after(&s), pen_format_for(out, in)), node);
    pen_build_result(&b, out, pen_images_shape(images_after(&s)), means, NULL);
    return pen_builder_end(&b);
}

pen_status pen_average_pool_backward(pen_program *program, pen_tensor *in_gradient, const pen_tensor *out_gradient,
                                     const pen_tensor *in, const pen_pool_options *options, pen_error *err) {
    separable s;
    PEN_TRY(describe_average("average_pool_backward", in, options, &s, err));
    return add_separable("average_pool_backward", program, in_gradient, out_gradient, s, true, err);
}

static pen_status describe_resize(const char *op, const pen_tensor *in, const pen_resize_options *options, separable *s,
                                  pen_error *err) {
    PEN_TRY(pen_images_of(op, in, &s->in, err));
    if (options->mode > PEN_RESIZE_CUBIC)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: there is no mode %u", op, options->mode);
    if (options->align_corners && options->mode < PEN_RESIZE_LINEAR)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: only the linear and cubic modes can align corners", op);
    s->y = (pen_resampling){pen_same_axis(s->in.height), .mode = options->mode, options->align_corners};
    s->x = (pen_resampling){pen_same_axis(s->in.width), .mode = options->mode, options->align_corners};
    for (uint32_t i = 0; i < s->in.axes; i++) {
        pen_resampling *axis = i + 1 < s->in.axes ? &s->y : &s->x;
        axis->windows.out = options->size[i];
        axis->scale = options->scale[i];
        if (!options->size[i] || !isfinite(axis->scale) || axis->scale < 0)
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a size must be positive, and a scale finite and not negative",
                            op);
        PEN_TRY(pen_check_extent(op, options->size[i], err));
    }
    return PEN_OK;
}

pen_status pen_resize(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_resize_options *options,
                      pen_error *err) {
    separable s;
    PEN_TRY(describe_resize("resize", in, options, &s, err));
    return add_separable("resize", program, out, in, s, false, err);
}

pen_status pen_resize_backward(pen_program *program, pen_tensor *in_gradient, const pen_tensor *out_gradient,
                               const pen_tensor *in, const pen_resize_options *options, pen_error *err) {
    separable s;
    PEN_TRY(describe_resize("resize_backward", in, options, &s, err));
    return add_separable("resize_backward", program, in_gradient, out_gradient, s, true, err);
}

pen_status pen_emit_resample(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_resample(steps, node->out[0], node->in[0], &node->convolution.sliding,
                              &node->convolution.resampling, err);
}

pen_status pen_emit_image_means(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_image_means(steps, node->out[0], node->in[0], err);
}

// The maximum.

// `*indices` gets a value, unless `indices` is NULL.
static pen_tensor *build_maximum(pen_builder *b, const pen_tensor *matrix, pen_images out, const pen_sliding *sliding,
                                 pen_format format, pen_tensor **indices) {
    pen_node node = {PEN_NODE_max_pool, .in = {matrix}, .convolution.sliding = *sliding};
    if (indices)
        *indices = node.out[1] = pen_build_value(b, pen_images_matrix(out, PEN_INT32));
    return pen_build_node(b, pen_images_matrix(out, format), node);
}

pen_status pen_max_pool(pen_program *program, pen_tensor *out, pen_tensor *indices, const pen_tensor *in,
                        const pen_pool_options *options, pen_error *err) {
    pen_images images;
    pen_sliding sliding;
    PEN_TRY(describe_pool("max_pool", in, options, false, &images, &sliding, err));
    if (indices && !(indices->spec.infer & PEN_INFER_FORMAT) && indices->spec.format != PEN_INT32)
        return pen_fail(err, PEN_ERR_ARGUMENT, "max_pool: the indices must be int32");
    pen_builder b = pen_builder_begin("max_pool", program, err);
    pen_images pooled = pen_images_after(images, &sliding);
    pen_tensor *found = NULL, *matrix = pen_build_matrix(&b, in, images);
    matrix = build_maximum(&b, matrix, pooled, &sliding, pen_format_for(out, in), indices ? &found : NULL);
    pen_build_result(&b, out, pen_images_shape(pooled), matrix, NULL);
    if (indices)
        pen_build_result(&b, indices, pen_images_shape(pooled), found, NULL);
    return pen_builder_end(&b);
}

// Each input pixel looks at the outputs whose windows have it, and sums the gradients of those that name it.
pen_status pen_max_pool_backward(pen_program *program, pen_tensor *in_gradient, const pen_tensor *out_gradient,
                                 const pen_tensor *indices, const pen_tensor *in, const pen_pool_options *options,
                                 pen_error *err) {
    const char *op = "max_pool_backward";
    pen_images images;
    pen_sliding sliding;
    PEN_TRY(describe_pool(op, in, options, false, &images, &sliding, err));
    pen_images pooled = pen_images_after(images, &sliding);
    PEN_TRY(pen_check_images(op, "output's gradient", out_gradient, pooled, err));
    PEN_TRY(pen_check_images(op, "indices", indices, pooled, err));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, out_gradient));
    if (indices->spec.format != PEN_INT32)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the indices must be int32", op);

    pen_builder b = pen_builder_begin(op, program, err);
    pen_sliding back = pen_sliding_reversed(&sliding), alone = pen_sliding_over(images);
    pen_images plane = {images.count, images.height, images.width, 1, images.axes};
    pen_tensor *own = NULL, *zeros = PEN_BUILD(&b, pen_images_matrix(plane, PEN_BF16), pen_fill, 0);
    build_maximum(&b, zeros, plane, &alone, PEN_BF16, &own);
    pen_tensor *named = pen_build_unfold(&b, pen_build_matrix(&b, indices, pooled), &back);
    pen_tensor *gradients = pen_build_unfold(&b, pen_build_matrix(&b, out_gradient, pooled), &back);
    pen_tensor *chosen = PEN_BUILD(&b, PEN_INFERRED, pen_elementwise, PEN_EQUAL, ((pen_operand[]){{named}, {own}}), 2);
    pen_tensor *terms =
        PEN_BUILD(&b, PEN_INFERRED, pen_elementwise, PEN_WHERE, ((pen_operand[]){{chosen}, {gradients}, {0}}), 3);

    // The taps are summed as the rows of one image.
    uint32_t taps = pen_sliding_taps(&back);
    pen_images stack = {images.count > 0, taps, PEN_MAX(pen_images_pixels(images), 1), images.channels, 2};
    pen_resampling sum = {{taps, 1, taps, 1, 1, .spread = 1}, .averages = true, .divisor = 1};
    pen_tensor *stacked = pen_build_matrix(&b, terms, stack);
    pen_tensor *matrix = resample(&b, stacked, &stack, sum, true, pen_format_for(in_gradient, out_gradient));
    pen_build_result(&b, in_gradient, pen_images_shape(images), matrix, NULL);
    return pen_builder_end(&b);
}

pen_status pen_emit_max_pool(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_max_pool(steps, node->out[0], node->out[1], node->in[0], &node->convolution.sliding, err);
}
