#include "ops/experts.h"

#include "device/kernels/experts/experts.h"
#include "ops/matmul.h"
#include "ops/op.h"
#include "ops/quantized.h"

extern const pen_image pen_image_group_by_expert, pen_image_grouped_matmul;

static pen_buffer whole_vector(const pen_tiles *vector) {
    return (pen_buffer){vector->layout, pen_tiles_across(vector), 1};
}

pen_status pen_lower_group_by_expert(pen_steps *steps, const pen_groups *groups, const pen_tensor *chosen,
                                     uint32_t choices_per_source, pen_error *err) {
    pen_group_args args = {.choices_per_source = choices_per_source, .wraps = chosen->spec.format == PEN_INT32};
    PEN_TRY(pen_op_bind_as(steps, chosen, 1, &args.chosen, err));
    PEN_TRY(pen_steps_bind(steps, groups->places, &args.places, err));
    PEN_TRY(pen_steps_bind(steps, groups->sources, &args.sources, err));
    PEN_TRY(pen_steps_bind(steps, groups->starts, &args.starts, err));
    pen_launch launch = {.cores = pen_op_cores(steps, 1),
                         .buffers = {[PEN_GROUP_CHOICES] = whole_vector(&args.places),
                                     [PEN_GROUP_SOURCES] = whole_vector(&args.sources),
                                     [PEN_GROUP_STARTS] = whole_vector(&args.starts),
                                     [PEN_GROUP_NEXT] = whole_vector(&args.starts)},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(steps, &pen_image_group_by_expert, launch, err);
}

// A wide slice reads the left operand fewer times, but it must fit in L1, and every core should have a job.
static void cut_slices(const pen_steps *steps, pen_grouped_matmul_args *args, uint64_t other_bytes) {
    uint64_t column_bytes = (uint64_t)pen_tiles_across(&args->left) * PEN_LAYOUT_BYTES(args->weights.layout);
    uint32_t across = pen_tiles_across(&args->out), busy = PEN_MIN(args->weights.batches, pen_tiles_down(&args->out));
    uint64_t fitting = (steps->buffer_bytes - PEN_MIN(steps->buffer_bytes, other_bytes)) / column_bytes;
    uint64_t widest = PEN_MIN(fitting, pen_ceil_div((uint64_t)across * busy, pen_device_tiles(steps->device)));
    args->slices = pen_ceil_div(across, PEN_MAX(PEN_MIN(widest, PEN_GROUPED_MOST_COLS), 1));
    args->slice_cols = pen_ceil_div(across, args->slices);
}

static pen_status widen(pen_steps *steps, const pen_tensor **weights, const pen_tensor *picked, pen_error *err) {
    if (!picked)
        return pen_op_stage_widened(steps, weights, PEN_BF16, err);
    pen_tensor_spec spec = pen_op_resized((*weights)->spec, PEN_FIRST_BATCH, picked->tiles.cols);
    spec.format = PEN_BF16;
    pen_tensor *widened;
    PEN_TRY(pen_steps_temporary(steps, spec, &widened, err));
    PEN_TRY(pen_lower_widen(steps, widened, *weights, picked, err));
    *weights = widened;
    return PEN_OK;
}

pen_status pen_lower_grouped_matmul(pen_steps *steps, pen_tensor *out, const pen_tensor *left,
                                    const pen_tensor *weights, const pen_tensor *starts, const pen_tensor *picked,
                                    pen_error *err) {
    enum { PAGE_BYTES = 16 << 10 };
    if (pen_steps_magnitude(steps, weights) != PEN_MODERATE)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "experts: the host must write the weights, and they must be finite and below 2^%d",
                        PEN_MODERATE_EXPONENT);
    // The step is limited by DRAM, so widened weights get all of bf16's passes.
    PEN_TRY(widen(steps, &weights, picked, err));
    pen_grouped_matmul_args args = {.passes =
                                        pen_matmul_fidelity(left->spec.format, weights->spec.format,
                                                            &(pen_matmul_options){.fidelity = PEN_FIDELITY_WEIGHTS})};
    PEN_TRY(pen_op_bind_as(steps, left, PEN_TILE, &args.left, err));
    PEN_TRY(pen_steps_bind(steps, weights, &args.weights, err));
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    PEN_TRY(pen_steps_bind(steps, starts, &args.starts, err));
    if (steps->checking)
        return PEN_OK;
    args.page_tiles = PAGE_BYTES / PEN_LAYOUT_BYTES(args.left.layout);
    pen_launch launch = {.buffers = {[PEN_GROUPED_VERDICT] = {pen_layout_of(PEN_BF16, 1), 1, 1},
                                     [PEN_GROUPED_STARTS] = whole_vector(&args.starts),
                                     [PEN_GROUPED_LEFT] = {args.left.layout, args.page_tiles, 3},
                                     [PEN_GROUPED_OUT] = {args.out.layout, PEN_GROUPED_MOST_COLS, 1},
                                     [PEN_GROUPED_ZEROS] = {args.out.layout, 1, 1}},
                         PEN_ARGUMENTS(args)};
    cut_slices(steps, &args, pen_launch_buffer_bytes(&launch));
    launch.buffers[PEN_GROUPED_WEIGHTS] =
        (pen_buffer){args.weights.layout, args.slice_cols * pen_tiles_across(&args.left), 1};
    launch.cores = pen_op_cores_for(steps, (uint64_t)args.weights.batches * args.slices);
    return pen_op_record(steps, &pen_image_grouped_matmul, launch, err);
}
