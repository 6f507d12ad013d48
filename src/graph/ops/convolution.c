// The convolutions of penrose/ops/convolution.h, and their gradients.
#include "graph/ops/images.h"
#include "penrose/ops/elementwise.h"

// One side of a convolution: the channels of each group, and the stride by which they move through the weight.
typedef struct {
    size_t channels, stride;
} side;

typedef struct {
    pen_images in, out;
    pen_sliding sliding;
    size_t groups, taps;
    side from, to;
    pen_fidelity fidelity;
    pen_format weight_format;
} convolution;

static pen_status slide_transposed(const char *op, pen_window_sizes sizes, uint64_t more, pen_im2col_axis *axis,
                                   pen_error *err) {
    if (more >= PEN_MAX(sizes.stride, sizes.dilation))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the output padding must be less than the stride or the dilation",
                        op);
    double padded = (double)((axis->in - 1) * sizes.stride) + (double)((sizes.taps - 1) * sizes.dilation + 1 + more);
    PEN_TRY(pen_check_extent(op, padded, err));
    if (padded <= (double)(2 * sizes.padding))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the padding leaves the output no pixels", op);
    pen_im2col_axis forward = pen_same_axis((uint64_t)padded - 2 * sizes.padding);
    PEN_TRY(pen_slide(op, sizes, false, &forward, err));
    forward.out = axis->in;
    *axis = pen_axis_reversed(forward);
    return PEN_OK;
}

static pen_status describe_channels(const char *op, const pen_tensor *in, const pen_tensor *weight, bool transposed,
                                    convolution *c, pen_error *err) {
    size_t first = weight->spec.shape[0], second = weight->spec.shape[1];
    if (first % c->groups || c->in.channels != (transposed ? first : second * c->groups))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s weight does not suit %s images in %zu group%s", op,
                        PEN_SHAPE_OF(weight), PEN_SHAPE_OF(in), c->groups, c->groups > 1 ? "s" : "");
    if (c->taps > INT32_MAX || second * c->groups > INT32_MAX)
        return pen_fail(err, PEN_ERR_RANGE, "%s: a %s weight has too many taps or channels", op, PEN_SHAPE_OF(weight));
    side outer = {first / c->groups, second * c->taps}, inner = {second, c->taps};
    c->from = transposed ? outer : inner;
    c->to = transposed ? inner : outer;
    c->out = pen_images_after(c->in, &c->sliding);
    c->out.channels = c->groups * c->to.channels;
    return PEN_OK;
}

static pen_status describe(const char *op, const pen_tensor *in, const pen_tensor *weight,
                           const pen_convolution_options *options, convolution *c, pen_error *err) {
    *c = (convolution){.groups = PEN_MAX(options->groups, 1), .fidelity = options->fidelity, options->weight_format};
    PEN_TRY(pen_images_of(op, in, &c->in, err));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, weight, options->bias, options->addend));
    if (weight->spec.infer || weight->spec.rank != in->spec.rank || pen_tensor_is_empty(weight))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: %s is not a weight for %s images", op, PEN_SHAPE_OF(weight),
                        PEN_SHAPE_OF(in));
    if (c->weight_format && c->weight_format != PEN_BFP8 && c->weight_format != PEN_BFP4)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the weight's format must be 0, PEN_BFP8 or PEN_BFP4", op);
    c->sliding = pen_sliding_over(c->in);
    for (uint32_t i = 0; i < c->in.axes; i++) {
        pen_im2col_axis *axis = pen_axis_at(&c->sliding, c->in.axes, i);
        pen_window_sizes sizes = {weight->spec.shape[2 + i], PEN_MAX(options->stride[i], 1),
                                  PEN_MAX(options->dilation[i], 1), options->padding[i]};
        if (options->transposed)
            PEN_TRY(slide_transposed(op, sizes, options->output_padding[i], axis, err));
        else if (options->output_padding[i])
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: only a transposed convolution has output padding", op);
        else
            PEN_TRY(pen_slide(op, sizes, false, axis, err));
    }
    c->taps = (size_t)c->sliding.y.taps * c->sliding.x.taps;
    return describe_channels(op, in, weight, options->transposed, c, err);
}

// The convolution that gives the gradient of another's input.
static convolution reversed(convolution c) {
    return (convolution){c.out, c.in, pen_sliding_reversed(&c.sliding), c.groups, c.taps, c.to, c.from, c.fidelity};
}

// The weight as [group, tap, input channel, output channel].
static pen_strided weight_view(const convolution *c) {
    return (pen_strided){PEN_SHAPE(c->groups, c->taps, c->from.channels, c->to.channels),
                         {c->from.channels * c->to.channels * c->taps, 1, c->from.stride, c->to.stride}};
}

static bool is_depthwise(const convolution *c) {
    return c->groups > 1 && c->from.channels == 1;
}

// The input of a depthwise convolution, with each channel repeated for the outputs that it has.
static pen_tensor *repeat_channels(pen_builder *b, const convolution *c, const pen_tensor *in) {
    pen_images repeated = c->in;
    repeated.channels = c->out.channels;
    pen_strided view = {PEN_SHAPE(pen_images_pixels(c->in) * c->groups, c->to.channels), {1, 0}};
    return pen_build_view(b, pen_images_matrix(repeated, PEN_FP32), in, &view);
}

// The operands of a convolution's node.
typedef struct {
    const pen_tensor *in, *weight, *bias;
    pen_sliding sliding;
    bool is_banded;
} operands;

static pen_tensor *build_node(pen_builder *b, const convolution *c, operands of, pen_tensor_spec spec) {
    bool on_sfpu = is_depthwise(c) && !of.is_banded;
    bool rounds = c->weight_format && of.weight && !on_sfpu;
    pen_fidelity fidelity = c->fidelity;
    // Taps of few channels share a tile, which a block float's cannot. Two passes take all of such a weight in bf16.
    if (rounds && of.weight->tiles.rows <= PEN_FACE) {
        fidelity = fidelity == PEN_FIDELITY_WEIGHTS ? PEN_HIFI2 : fidelity;
    } else if (rounds) {
        pen_tensor_spec rounded = of.weight->spec;
        rounded.format = c->weight_format;
        of.weight = PEN_BUILD(b, rounded, pen_copy, of.weight);
    }
    pen_node node = {
        PEN_NODE_convolution, .in = {of.in, of.weight, NULL, of.bias},
        .convolution = {.product.options.fidelity = fidelity, .sliding = of.sliding, on_sfpu, of.is_banded}};
    return pen_build_node(b, spec, node);
}

static pen_tensor *convolve_depthwise(pen_builder *b, const convolution *c, operands of, pen_format format) {
    pen_strided view = {PEN_SHAPE(c->taps, c->out.channels), {1, c->taps}};
    of.in = repeat_channels(b, c, of.in);
    of.weight = pen_build_view(b, (pen_tensor_spec){PEN_SHAPE(c->taps, c->out.channels), .order = PEN_STORE_ROWS},
                               of.weight, &view);
    return build_node(b, c, of, pen_images_matrix(c->out, format));
}

static pen_tensor_spec tiled(pen_strided view) {
    pen_tensor_spec spec = {view.rank, .order = PEN_STORE_TILE_ROWS};
    memcpy(spec.shape, view.shape, sizeof spec.shape);
    return spec;
}

static pen_tensor *build_tiled(pen_builder *b, const pen_tensor *in, pen_strided view) {
    return pen_build_view(b, tiled(view), in, &view);
}

static pen_tensor_spec tap_matrices(size_t count, size_t from, size_t to) {
    return tiled(count > 1 ? (pen_strided){PEN_SHAPE(count, from, to)} : (pen_strided){PEN_SHAPE(from, to)});
}

// Narrow groups share tiles, on the matrix unit.
static bool suits_band(const convolution *c, operands of) {
    pen_matmul_options options = {.fidelity = c->fidelity};
    return c->groups > 1 &&
           (is_depthwise(c) || (c->from.channels == c->to.channels && PEN_TILE % c->to.channels == 0)) &&
           pen_op_element_format(of.weight) == PEN_BF16 &&
           pen_matmul_fidelity(of.in->spec.format, of.weight->spec.format, &options) != PEN_FIDELITY_IEEE;
}

static pen_tensor *convolve_band(pen_builder *b, const convolution *c, operands of, pen_format format) {
    size_t from = c->from.channels, to = c->to.channels;
    pen_strided view = {PEN_SHAPE(c->taps, from, c->groups, to),
                        {1, c->from.stride, from * to * c->taps, c->to.stride}};
    pen_tensor_spec rows = {PEN_SHAPE(c->taps * from, c->out.channels), .order = PEN_STORE_TILE_ROWS};
    pen_tensor_spec band = {PEN_SHAPE(c->taps, PEN_TILE, c->out.channels), PEN_BF16, PEN_STORE_TILE_ROWS};
    of.in = is_depthwise(c) ? repeat_channels(b, c, of.in) : pen_build_matrix(b, of.in, c->in);
    of.weight = pen_build_node(b, band, (pen_node){PEN_NODE_band, .in = {pen_build_view(b, rows, of.weight, &view)}});
    of.is_banded = true;
    return build_node(b, c, of, pen_images_matrix(c->out, format));
}

// Each group's channels become a matrix of their own, so that no group's values meet another's.
static pen_tensor *convolve_groups(pen_builder *b, const convolution *c, operands of, pen_format format) {
    size_t from = c->from.channels, to = c->to.channels, pixels = pen_images_pixels(c->out);
    const pen_tensor *bias = of.bias;
    pen_strided weights = weight_view(c);
    of.in = build_tiled(b, of.in,
                        (pen_strided){PEN_SHAPE(c->groups, pen_images_pixels(c->in), from), {from, c->in.channels, 1}});
    of.weight = pen_build_view(b, tap_matrices(c->groups * c->taps, from, to), of.weight, &weights);
    of.bias = NULL;
    pen_tensor_spec spec = {PEN_SHAPE(c->groups, pixels, to), bias ? PEN_FP32 : format, PEN_STORE_TILE_ROWS};
    pen_strided joined = {PEN_SHAPE(pixels, c->groups, to), {to, pixels * to, 1}};
    pen_tensor *sums = pen_build_view(b, pen_images_matrix(c->out, format), build_node(b, c, of, spec), &joined);
    return bias ? PEN_BUILD(b, pen_images_matrix(c->out, format), pen_add, sums, bias) : sums;
}

// Strided windows over few channels would move a few bytes at a time. So each block of stride by stride pixels becomes
// one pixel with more channels, and the windows then move by one. The weight is padded with zeros to whole blocks.
typedef struct {
    pen_im2col_axis axis; // over blocks
    size_t block;
    int64_t before, after; // taps of zeros
} blocked_axis;

static bool block_axis(const pen_im2col_axis *axis, blocked_axis *blocked) {
    int64_t block = axis->stride, before = (axis->offset % block + block) % block;
    int64_t taps = (int64_t)pen_ceil_div(before + axis->taps, block), whole = axis->in / block * block;
    *blocked = (blocked_axis){{whole / block, axis->out, taps, 1, 1, (int32_t)((axis->offset - before) / block), 1},
                              block,
                              before,
                              taps * block - before - axis->taps};
    bool needs_last_pixels = whole < axis->in && (axis->out - 1) * block + axis->offset + axis->taps > whole;
    return axis->dilation == 1 && axis->spread == 1 && block <= axis->taps && whole && !needs_last_pixels;
}

// A tap of zeros would make a NaN of an infinity beside the window, but the matrix unit takes no infinity.
static bool can_block(const convolution *c, operands of, blocked_axis *y, blocked_axis *x) {
    enum { FEW_CHANNELS = 8 };
    pen_matmul_options options = {.fidelity = c->fidelity};
    if (c->from.channels > FEW_CHANNELS || !block_axis(&c->sliding.y, y) || !block_axis(&c->sliding.x, x))
        return false;
    bool pads = y->before || y->after || x->before || x->after;
    return y->block * x->block > 1 &&
           (!pads || pen_matmul_fidelity(of.in->spec.format, of.weight->spec.format, &options) != PEN_FIDELITY_IEEE);
}

static pen_tensor *convolve_blocks(pen_builder *b, const convolution *c, operands of, blocked_axis y, blocked_axis x,
                                   pen_format format) {
    size_t from = c->from.channels, to = c->to.channels, row = c->in.width * from, depth = from * y.block * x.block;
    pen_strided pixels = {PEN_SHAPE(c->in.count, y.axis.in, x.axis.in, from, y.block, x.block),
                          {c->in.height * row, y.block * row, x.block * from, 1, row, from}};
    pen_images blocks = {c->in.count, y.axis.in, x.axis.in, depth};
    of.in = pen_build_view(b, pen_images_matrix(blocks, format), of.in, &pixels);
    of.sliding = (pen_sliding){c->in.count, y.axis, x.axis};

    size_t width = c->sliding.x.taps, line = x.axis.taps * x.block * to, plane = y.axis.taps * y.block * line;
    pen_strided taps = {PEN_SHAPE(from, c->sliding.y.taps, width, to), {c->from.stride, width, 1, c->to.stride}};
    of.weight = build_tiled(b, of.weight, taps);
    if (y.before || y.after || x.before || x.after)
        of.weight = PEN_BUILD(b, PEN_INFERRED, pen_pad, of.weight,
                              ((int64_t[]){0, 0, x.before, x.after, y.before, y.after}), 6, 0);
    pen_strided weights = {PEN_SHAPE(y.axis.taps, x.axis.taps, from, y.block, x.block, to),
                           {y.block * line, x.block * to, plane, line, to, 1}};
    of.weight = pen_build_view(b, tap_matrices(pen_sliding_taps(&of.sliding), depth, to), of.weight, &weights);
    return build_node(b, c, of, pen_images_matrix(c->out, format));
}

// A strided window of one pixel is picked once, unless each core would pick only its own rows.
static bool picks_first(const convolution *c, operands of) {
    pen_matmul_options options = {.fidelity = c->fidelity};
    if (!of.in || c->taps > 1 || pen_sliding_is_pointwise(&of.sliding))
        return false;
    return !pen_has_rows_for_shards(of.in->device, pen_images_pixels(c->out)) ||
           pen_matmul_fidelity(of.in->spec.format, of.weight->spec.format, &options) == PEN_FIDELITY_IEEE;
}

static pen_tensor *convolve_dense(pen_builder *b, const convolution *c, operands of, pen_format format) {
    pen_strided weights = weight_view(c);
    blocked_axis y, x;
    if (can_block(c, of, &y, &x))
        return convolve_blocks(b, c, of, y, x, format);
    of.in = pen_build_matrix(b, of.in, c->in);
    if (picks_first(c, of)) {
        of.in = pen_build_unfold(b, of.in, &of.sliding);
        of.sliding = pen_sliding_over(c->out);
    }
    of.weight = pen_build_view(b, tap_matrices(c->taps, c->from.channels, c->to.channels), of.weight, &weights);
    return build_node(b, c, of, pen_images_matrix(c->out, format));
}

// Gives a matrix with a row for each pixel.
static pen_tensor *convolve(pen_builder *b, const convolution *c, const pen_tensor *in, const pen_tensor *weight,
                            const pen_tensor *bias, pen_format format) {
    operands of = {in, weight, bias, c->sliding};
    if (suits_band(c, of))
        return convolve_band(b, c, of, format);
    if (is_depthwise(c))
        return convolve_depthwise(b, c, of, format);
    return c->groups > 1 ? convolve_groups(b, c, of, format) : convolve_dense(b, c, of, format);
}

static const pen_tensor *wider_of(const pen_tensor *a, const pen_tensor *b) {
    return b->spec.format == PEN_FP32 ? b : a;
}

pen_status pen_convolution(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                           const pen_convolution_options *options, pen_error *err) {
    const char *op = "convolution";
    pen_convolution_options chosen = options ? *options : (pen_convolution_options){0};
    convolution c;
    PEN_TRY(describe(op, in, weight, &chosen, &c, err));
    if (chosen.bias && !pen_op_is_vector(chosen.bias, c.out.channels))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s bias is not a vector of %u values", op,
                        PEN_SHAPE_OF(chosen.bias), c.out.channels);
    if (chosen.addend)
        PEN_TRY(pen_check_images(op, "addend", chosen.addend, c.out, err));

    // The compiler joins the addend and the activation to the node.
    pen_builder b = pen_builder_begin(op, program, err);
    pen_format last = pen_format_for(out, wider_of(in, weight)), summed = chosen.activation ? PEN_FP32 : last;
    const pen_tensor *bias =
        chosen.bias ? pen_build_view(&b, (pen_tensor_spec){PEN_SHAPE(c.out.channels)}, chosen.bias, NULL) : NULL;
    const pen_tensor *addend = chosen.addend ? pen_build_matrix(&b, chosen.addend, c.out) : NULL;
    pen_tensor *result = convolve(&b, &c, in, weight, bias, addend ? PEN_FP32 : summed);
    if (addend)
        result = PEN_BUILD(&b, pen_images_matrix(c.out, summed), pen_add, result, addend);
    if (chosen.activation)
        result = PEN_BUILD(&b, pen_images_matrix(c.out, last), pen_apply, result, chosen.activation);
    pen_build_result(&b, out, pen_images_shape(c.out), result, NULL);
    return pen_builder_end(&b);
}

// The weight's gradient is the product of the output's, transposed, and each tap of the input. Both of these give it as
// [group, tap, output channel, input channel].

static pen_tensor *sum_products(pen_builder *b, const convolution *c, const pen_tensor *in, const pen_tensor *gradient,
                                pen_format format) {
    size_t from = c->from.channels, to = c->to.channels, pixels = pen_images_pixels(c->out), all = c->in.channels;
    pen_tensor *taps = pen_build_matrix(b, in, c->in);
    if (!pen_sliding_is_pointwise(&c->sliding))
        taps = pen_build_unfold(b, taps, &c->sliding);
    taps =
        build_tiled(b, taps, (pen_strided){PEN_SHAPE(c->groups, c->taps, pixels, from), {from, pixels * all, all, 1}});
    pen_tensor *transposed =
        build_tiled(b, gradient, (pen_strided){PEN_SHAPE(c->groups, 1, to, pixels), {to, 0, 1, c->out.channels}});
    return PEN_BUILD(b, ((pen_tensor_spec){.format = format, .infer = PEN_INFER_SHAPE}), pen_matmul, transposed, taps,
                     &(pen_matmul_options){.fidelity = c->fidelity});
}

static pen_tensor *sum_depthwise(pen_builder *b, const convolution *c, const pen_tensor *in, const pen_tensor *gradient,
                                 pen_format format) {
    pen_tensor *taps = pen_build_unfold(b, repeat_channels(b, c, in), &c->sliding);
    pen_tensor *matrix = pen_build_matrix(b, gradient, c->out);
    pen_tensor *ones = PEN_BUILD(b, ((pen_tensor_spec){PEN_SHAPE(1, pen_images_pixels(c->out))}), pen_fill, 1);
    pen_tensor *products = PEN_BUILD(b, ((pen_tensor_spec){.infer = PEN_INFER_SHAPE}), pen_multiply, taps, matrix);
    pen_tensor *sums =
        PEN_BUILD(b, ((pen_tensor_spec){.format = format, .infer = PEN_INFER_SHAPE}), pen_matmul, ones, products, NULL);
    size_t to = c->to.channels;
    return build_tiled(b, sums, (pen_strided){PEN_SHAPE(c->groups, c->taps, to), {to, c->out.channels, 1}});
}

static void build_weight_gradient(pen_builder *b, const convolution *c, bool transposed, pen_tensor *out,
                                  const pen_tensor *gradient, const pen_tensor *in, const pen_tensor *weight) {
    size_t from = c->from.channels, to = c->to.channels;
    pen_format format = pen_format_for(out, wider_of(in, gradient));
    pen_tensor *sums = (is_depthwise(c) ? sum_depthwise : sum_products)(b, c, in, gradient, format);
    pen_strided view = {PEN_SHAPE(c->groups, transposed ? from : to, transposed ? to : from, c->taps),
                        {c->taps * to * from, transposed ? 1 : from, transposed ? from : 1, to * from}};
    pen_tensor_spec shape = {0};
    pen_spec_copy_shape(&shape, &weight->spec);
    pen_build_result(b, out, shape, sums, &view);
}

pen_status pen_convolution_backward(pen_program *program, pen_tensor *in_gradient, pen_tensor *weight_gradient,
                                    const pen_tensor *out_gradient, const pen_tensor *in, const pen_tensor *weight,
                                    const pen_convolution_options *options, pen_error *err) {
    const char *op = "convolution_backward";
    pen_convolution_options chosen = options ? *options : (pen_convolution_options){0};
    convolution c;
    PEN_TRY(describe(op, in, weight, &chosen, &c, err));
    PEN_TRY(pen_check_images(op, "output's gradient", out_gradient, c.out, err));
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, out_gradient));
    if (chosen.activation)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the options must have no activation", op);
    pen_builder b = pen_builder_begin(op, program, err);
    convolution back = reversed(c);
    // Both are computed before either is written, which may be over an operand.
    pen_tensor *matrix = in_gradient ? convolve(&b, &back, out_gradient, weight, NULL,
                                                pen_format_for(in_gradient, wider_of(out_gradient, weight)))
                                     : NULL;
    if (weight_gradient)
        build_weight_gradient(&b, &c, chosen.transposed, weight_gradient, out_gradient, in, weight);
    if (in_gradient)
        pen_build_result(&b, in_gradient, pen_images_shape(c.in), matrix, NULL);
    return pen_builder_end(&b);
}

pen_status pen_emit_convolution(pen_steps *steps, const pen_node *node, pen_error *err) {
    const pen_convolution_attributes *attributes = &node->convolution;
    pen_matmul_options options = attributes->product.options;
    options.addend = node->in[PEN_MATMUL_ADDEND_INPUT];
    options.bias = node->in[PEN_MATMUL_BIAS_INPUT];
    if (!attributes->is_depthwise)
        return pen_lower_convolution(steps, node->out[0], node->in[0], node->in[1], &attributes->sliding,
                                     attributes->is_banded, &options, &attributes->product.epilogue, err);
    if (options.addend)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "convolution: a depthwise step takes no addend");
    return pen_lower_depthwise(steps, node->out[0], node->in[0], node->in[1], options.bias, &attributes->sliding,
                               &attributes->product.epilogue, err);
}

pen_status pen_emit_band(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_band(steps, node->out[0], node->in[0], err);
}
