// The steps that keep channels apart: unfolding, depthwise convolution, pooling and resizing.
#include "device/kernels/convolution/stencil.h"

#include <string.h>

#include "device/kernels/convolution/rearrange.h"
#include "ops/convolution/plan.h"
#include "ops/expression/routine.h"

extern const pen_image pen_image_image_means, pen_image_max_pool, pen_image_stencil, pen_image_unfold;

enum { UNFOLD_CHUNK = 4, TAP_PAGES = 4 };

// Completes `source`, and starts a launch with its cores and its ring. Small chunks spread a small image over more
// cores.
static pen_status start_launch(pen_steps *steps, const pen_tiles *out, const pen_tensor *in, const pen_sliding *sliding,
                               uint32_t chunk, uint32_t ring, pen_im2col *source, pen_launch *launch, pen_error *err) {
    pen_tiles tiles;
    PEN_TRY(pen_op_stage_input(steps, &in, pen_op_element_format(in), pen_op_height(in), err));
    PEN_TRY(pen_op_bind_as(steps, in, PEN_TILE, &tiles, err));
    uint64_t down = pen_ceil_div(pen_sliding_outputs(sliding), PEN_TILE), across = pen_tiles_across(&tiles);
    uint32_t cores = pen_device_tiles(steps->device), shard = pen_shard_rows(out);
    source->shard_rows = down * 3 >= (uint64_t)shard * cores * 2 ? shard : 0; // unless a third of the cores would idle
    while (!source->shard_rows && chunk > 1 && down * pen_ceil_div(across, chunk) < cores)
        chunk /= 2;
    launch->buffers[ring] = pen_ring_buffer(pen_describe_source(steps, &tiles, sliding, chunk, 1, 1, source));
    launch->cores = pen_op_cores_for(steps, source->shard_rows ? cores : down * pen_ceil_div(across, source->chunk));
    return PEN_OK;
}

static pen_status unfold(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_sliding *sliding,
                         pen_unfold_args args, pen_error *err) {
    pen_launch launch = {PEN_ARGUMENTS(args)};
    pen_tensor *staged;
    PEN_TRY(pen_op_check_apart("unfold", out, in, err));
    PEN_TRY(pen_op_stage_output(steps, out, pen_op_element_format(in), PEN_TILE, &staged, err));
    PEN_TRY(pen_steps_bind(steps, staged, &args.out, err));
    PEN_TRY(start_launch(steps, &args.out, in, sliding, UNFOLD_CHUNK, PEN_UNFOLD_RING, &args.source, &launch, err));
    launch.buffers[PEN_UNFOLD_PAGES] = pen_op_stream(&args.out, args.source.chunk);
    PEN_TRY(pen_op_record(steps, &pen_image_unfold, launch, err));
    return pen_lower_copy(steps, out, staged, err);
}

pen_status pen_lower_unfold(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_sliding *sliding,
                            pen_error *err) {
    return unfold(steps, out, in, sliding, (pen_unfold_args){0}, err);
}

// Only a routine's rounding to bf16 keeps NaN.
static pen_status prepare_epilogue(pen_steps *steps, const pen_expression *epilogue, pen_format format,
                                   pen_routine *routine, pen_buffer *buffer, pen_error *err) {
    pen_expression identity;
    if (epilogue && epilogue->term_count)
        return pen_routine_of(steps, epilogue, format, routine, buffer, err);
    if (format == PEN_FP32)
        return PEN_OK;
    PEN_TRY(pen_activation_expression("pool", PEN_IDENTITY, &identity, err));
    return pen_routine_of(steps, &identity, format, routine, buffer, err);
}

// `args` has the mode and what only that mode needs.
static pen_status record_stencil(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_sliding *sliding,
                                 const pen_expression *epilogue, pen_stencil_args args, pen_error *err) {
    pen_launch launch = {PEN_ARGUMENTS(args)};
    pen_product *product = &args.product;
    pen_format format = out->spec.format == PEN_BF16 ? PEN_BF16 : PEN_FP32;
    pen_tensor *staged;
    PEN_TRY(PEN_OP_CHECK_FLOATS(steps->op ? steps->op : "pool", err, out, in));
    PEN_TRY(pen_op_check_apart("pool", out, in, err));
    PEN_TRY(pen_op_stage_output(steps, out, format, PEN_TILE, &staged, err));
    PEN_TRY(pen_steps_bind(steps, staged, &product->out, err));
    PEN_TRY(start_launch(steps, &product->out, in, sliding, PEN_STENCIL_CHUNK, PEN_STENCIL_RING, &args.source, &launch,
                         err));
    PEN_TRY(prepare_epilogue(steps, epilogue, format, &product->epilogue, &launch.buffers[PEN_MATMUL_EPILOGUE], err));
    uint32_t chunk = args.source.chunk;
    launch.buffers[PEN_STENCIL_TAPS] = (pen_buffer){args.source.in.layout, chunk, TAP_PAGES};
    launch.buffers[PEN_MATMUL_OUT] = pen_op_stream(&product->out, chunk);
    if (args.mode == PEN_STENCIL_DEPTHWISE)
        launch.buffers[PEN_MATMUL_RIGHT] = (pen_buffer){product->right.layout, chunk, TAP_PAGES};
    else if (args.mode != PEN_STENCIL_MAXIMUM)
        launch.buffers[PEN_MATMUL_RIGHT] =
            (pen_buffer){pen_layout_of(args.mode == PEN_STENCIL_ARGMAX ? PEN_INT32 : PEN_FP32, PEN_TILE), 1, TAP_PAGES};
    if (product->bias.layout)
        launch.buffers[PEN_MATMUL_BIAS] = pen_op_stream(&product->bias, chunk);
    if (args.indices.layout)
        launch.buffers[PEN_STENCIL_INDICES] = pen_op_stream(&args.indices, chunk);
    PEN_TRY(pen_op_record(steps, &pen_image_stencil, launch, err));
    return pen_lower_copy(steps, out, staged, err);
}

pen_status pen_lower_depthwise(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                               const pen_tensor *bias, const pen_sliding *sliding, const pen_expression *epilogue,
                               pen_error *err) {
    pen_stencil_args args = {.mode = PEN_STENCIL_DEPTHWISE};
    PEN_TRY(PEN_OP_CHECK_FLOATS("convolution", err, weight, bias));
    PEN_TRY(pen_op_bind_as(steps, weight, 1, &args.product.right, err));
    if (bias)
        PEN_TRY(pen_op_bind_as(steps, bias, 1, &args.product.bias, err));
    return record_stencil(steps, out, in, sliding, epilogue, args, err);
}

// `*is_recorded` tells whether the windows suit that kernel.
static pen_status try_patches(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_sliding *sliding,
                              uint32_t fill, bool *is_recorded, pen_error *err) {
    pen_layout layout = pen_layout_of(PEN_BF16, PEN_TILE);
    pen_convolution_step step = {{.source.fill = fill, .kind = PEN_MAXIMUM}};
    pen_product *product = &step.args.product;
    if (steps->checking || in->tiles.layout != layout || out->tiles.layout != layout || pen_op_overlap(out, in) ||
        pen_sliding_taps(sliding) > UINT16_MAX)
        return PEN_OK;
    PEN_TRY(pen_steps_bind(steps, in, &product->left, err));
    PEN_TRY(pen_steps_bind(steps, out, &product->out, err));
    if (!in->storage->bound)
        PEN_TRY(prepare_epilogue(steps, NULL, PEN_BF16, &product->epilogue, &step.launch.buffers[PEN_MATMUL_EPILOGUE],
                                 err));
    if (!(*is_recorded = pen_plan_convolution(steps, sliding, 0, &step)))
        return PEN_OK;
    return pen_record_convolution(steps, &pen_image_max_pool, &step, err);
}

pen_status pen_lower_max_pool(pen_steps *steps, pen_tensor *out, pen_tensor *indices, const pen_tensor *in,
                              const pen_sliding *sliding, pen_error *err) {
    const uint32_t minus_infinity = in->spec.format == PEN_FP32 ? 0xFF800000 : 0xFF80FF80;
    pen_stencil_args args = {.source.fill = minus_infinity, .mode = indices ? PEN_STENCIL_ARGMAX : PEN_STENCIL_MAXIMUM};
    if (!indices) {
        bool is_recorded = false;
        PEN_TRY(try_patches(steps, out, in, sliding, minus_infinity, &is_recorded, err));
        return is_recorded ? PEN_OK : record_stencil(steps, out, in, sliding, NULL, args, err);
    }
    pen_tensor *staged;
    PEN_TRY(pen_op_stage_output(steps, indices, PEN_INT32, PEN_TILE, &staged, err));
    PEN_TRY(pen_steps_bind(steps, staged, &args.indices, err));
    PEN_TRY(record_stencil(steps, out, in, sliding, NULL, args, err));
    return pen_lower_copy(steps, indices, staged, err);
}

pen_status pen_lower_resample(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_sliding *sliding,
                              const pen_resampling *how, pen_error *err) {
    pen_sliding tabulated = *sliding;
    pen_im2col source = {0};
    PEN_TRY(pen_tabulate(steps, how, &tabulated, &source, err));
    if (pen_resampling_copies(how))
        return unfold(steps, out, in, &tabulated, (pen_unfold_args){source}, err);
    return record_stencil(steps, out, in, &tabulated, NULL,
                          (pen_stencil_args){.source = source, .mode = PEN_STENCIL_RESAMPLE}, err);
}

pen_status pen_lower_image_means(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    pen_means_args args = {.pixels = in->tiles.rows / out->tiles.rows};
    pen_product *product = &args.product;
    pen_launch launch = {PEN_ARGUMENTS(args)};
    pen_format format = out->spec.format == PEN_BF16 ? PEN_BF16 : PEN_FP32;
    float scale = 1.0f / (float)args.pixels;
    memcpy(&args.scale, &scale, sizeof scale);
    pen_tensor *staged;
    PEN_TRY(PEN_OP_CHECK_FLOATS("average_pool", err, out, in));
    PEN_TRY(pen_op_check_apart("average_pool", out, in, err));
    PEN_TRY(pen_op_stage_input(steps, &in, pen_op_element_format(in), PEN_TILE, err));
    PEN_TRY(pen_op_stage_output(steps, out, format, pen_op_height(out), &staged, err));
    PEN_TRY(pen_steps_bind(steps, in, &product->left, err));
    PEN_TRY(pen_steps_bind(steps, staged, &product->out, err));
    PEN_TRY(prepare_epilogue(steps, NULL, format, &product->epilogue, &launch.buffers[PEN_MATMUL_EPILOGUE], err));
    launch.cores = pen_op_cores_for(steps, (uint64_t)out->tiles.rows * pen_tiles_across(&out->tiles));
    launch.buffers[PEN_MEANS_IN] = (pen_buffer){product->left.layout, PEN_MEANS_PAGE_TILES, TAP_PAGES};
    launch.buffers[PEN_MEANS_ZEROS] = (pen_buffer){pen_layout_of(PEN_BF16, 1), PEN_FACE, 2};
    launch.buffers[PEN_MATMUL_OUT] = (pen_buffer){pen_layout_of(format, 1), 1, 2};
    PEN_TRY(pen_op_record(steps, &pen_image_image_means, launch, err));
    return pen_lower_copy(steps, out, staged, err);
}
