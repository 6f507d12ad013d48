// A convolution as a product whose left operand is gathered.
#include "ops/convolution/plan.h"

extern const pen_image pen_image_convolution, pen_image_convolution_ieee;

_Static_assert(sizeof(pen_convolution_args) <= PEN_ARGUMENT_BYTES, "a step must hold the arguments");

typedef struct {
    pen_gathering gathering;
    const pen_sliding *sliding;
    pen_convolution_kind kind;
} convolution;

static pen_status record_on_matrix_unit(pen_steps *steps, const pen_gathering *self, const pen_matmul_problem *problem,
                                        pen_buffer epilogue, pen_error *err) {
    const convolution *c = (const convolution *)self;
    const pen_matmul_args *given = &problem->args;
    const pen_product *product = &given->product;
    bool right_has_halves = product->right.layout == pen_layout_of(PEN_BF16, PEN_TILE) ||
                            product->right.layout == pen_layout_of(PEN_FP32, PEN_TILE);
    pen_convolution_step step = {{
        .product = *product,
        .covering_tap = pen_sliding_own_tap(c->sliding),
        .passes = given->passes,
        .checks = given->checks,
        .packs_relu = given->packs_relu,
        .right_is_settled = given->right_is_settled,
        .kind = c->kind,
        .pairs_taps = c->kind == PEN_DENSE && product->left.cols <= PEN_FACE && right_has_halves &&
                      pen_sliding_taps(c->sliding) > 1,
    }};
    step.launch.buffers[PEN_MATMUL_EPILOGUE] = epilogue;
    if (!pen_plan_convolution(steps, c->sliding, problem->finish_cycles, &step))
        return pen_fail(err, PEN_ERR_RANGE, "convolution: it needs two cores, and more of their L1 than is free");
    return pen_record_convolution(steps, &pen_image_convolution, &step, err);
}

static pen_status record_on_sfpu(pen_steps *steps, const pen_gathering *self, const pen_matmul_ieee_args *sums,
                                 pen_launch launch, pen_error *err) {
    // A band's zeros would spread a NaN to other groups.
    if (((const convolution *)self)->kind == PEN_BANDED)
        return pen_fail(
            err, PEN_ERR_RANGE,
            "convolution: an operand holds NaN, infinity or a huge value, which only the fidelity IEEE takes");
    pen_convolution_ieee_args args = {*sums};
    const pen_tiles *in = &sums->product.left;
    uint32_t bytes = pen_describe_source(steps, in, ((const convolution *)self)->sliding, 1, 1, 2, &args.source);
    launch.buffers[PEN_IEEE_LEFT] = (pen_buffer){in->layout, 1 + pen_ceil_div(bytes, PEN_LAYOUT_BYTES(in->layout)), 2};
    args.sums.product.left.cols = self->depth * PEN_TILE;
    launch.arguments = &args;
    launch.argument_bytes = sizeof args;
    return pen_op_record(steps, &pen_image_convolution_ieee, launch, err);
}

pen_status pen_lower_convolution(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                 const pen_sliding *sliding, bool is_banded, const pen_matmul_options *options,
                                 const pen_expression *epilogue, pen_error *err) {
    bool stays_in_shards = pen_shard_rows(&in->tiles) && pen_shard_rows(&out->tiles) &&
                           pen_matmul_fidelity(in->spec.format, weight->spec.format, options) != PEN_FIDELITY_IEEE;
    if (pen_sliding_is_pointwise(sliding) && !stays_in_shards && !is_banded)
        return pen_lower_matmul(steps, out, in, weight, options, epilogue, err);
    uint64_t depth = (uint64_t)pen_sliding_taps(sliding) * (is_banded ? 1 : pen_tiles_across(&in->tiles));
    if (depth >= UINT32_MAX / PEN_TILE)
        return pen_fail(err, PEN_ERR_RANGE, "convolution: a window has 2^32 values or more");
    convolution gathered = {
        {depth, record_on_matrix_unit, record_on_sfpu}, sliding, is_banded ? PEN_BANDED : PEN_DENSE};
    pen_matmul_options chosen = *options;
    pen_tensor *staged;
    if (chosen.bias)
        PEN_TRY(pen_op_stage_height(steps, &chosen.bias, 1, err));
    if (chosen.addend && pen_op_is_vector(chosen.addend, out->tiles.cols) && out->tiles.rows > 1)
        PEN_TRY(pen_op_stage_height(steps, &chosen.addend, 1, err));
    PEN_TRY(pen_op_stage_input(steps, &in, pen_op_element_format(in), pen_op_height(in), err));
    PEN_TRY(pen_op_stage_output(steps, out, out->spec.format, PEN_TILE, &staged, err));
    PEN_TRY(pen_lower_gathered_matmul(steps, staged, in, weight, &chosen, epilogue, &gathered.gathering, err));
    return pen_lower_copy(steps, out, staged, err);
}

pen_status pen_record_convolution(pen_steps *steps, const pen_image *image, pen_convolution_step *step,
                                  pen_error *err) {
    step->launch.arguments = &step->args;
    step->launch.argument_bytes = sizeof step->args;
    PEN_TRY(pen_op_record(steps, image, step->launch, err));
    pen_steps_start_early(steps);
    return PEN_OK;
}
