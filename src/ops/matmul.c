#include "ops/matmul.h"
#include "hw/tensix_modes.h"
#include "ops/matmul_plan.h"

extern const pen_image pen_image_matmul;

static pen_status check_product(const pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                                pen_error *err) {
    bool fit = left->tiles.cols == right->tiles.rows, make_out = true;
    for (uint32_t back = PEN_FIRST_BATCH; back < PEN_MAX_RANK; back++) {
        size_t a = pen_op_extent(left, back), b = pen_op_extent(right, back);
        fit &= a == b || a == 1 || b == 1;
        make_out &= pen_op_extent(out, back) == PEN_MAX(a, b);
    }
    if (!fit)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: %s and %s cannot be multiplied", PEN_SHAPE_OF(left),
                        PEN_SHAPE_OF(right));
    if (!make_out || out->tiles.rows != left->tiles.rows || out->tiles.cols != right->tiles.cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: %s times %s is not %s", PEN_SHAPE_OF(left), PEN_SHAPE_OF(right),
                        PEN_SHAPE_OF(out));
    PEN_TRY(pen_op_check_apart("matmul", out, left, err));
    return pen_op_check_apart("matmul", out, right, err);
}

// Whether each matrix of `right` serves one unbroken run of the output's, which the kernel can do without a copy.
static bool serves_runs(const pen_tensor *right, const pen_tensor *out) {
    uint32_t back = PEN_FIRST_BATCH;
    while (back < PEN_MAX_RANK && pen_op_extent(right, back) == 1)
        back++;
    return pen_op_same_from(right, out, back);
}

// Replaces `*in` by a copy with the output's batch dimensions, and matrices of this size.
static pen_status expand(pen_steps *steps, const pen_tensor **in, const pen_tensor *out, const pen_tiles *matrix,
                         pen_error *err) {
    pen_tensor_spec spec = pen_op_resized(pen_op_resized(out->spec, PEN_ROWS, matrix->rows), PEN_COLUMNS, matrix->cols);
    spec.format = pen_op_element_format(*in);
    spec.order = PEN_STORE_AUTO;
    pen_tensor *copy;
    PEN_TRY(pen_steps_temporary(steps, spec, &copy, err));
    PEN_TRY(pen_lower_copy(steps, copy, *in, err));
    *in = copy;
    return PEN_OK;
}

static pen_status bind_addend(pen_steps *steps, const pen_tensor *out, const pen_tensor *addend, pen_matmul_args *args,
                              pen_error *err) {
    if (!pen_op_broadcasts_from(addend, out, PEN_COLUMNS))
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: a %s addend does not broadcast to the %s output",
                        PEN_SHAPE_OF(addend), PEN_SHAPE_OF(out));
    PEN_TRY(pen_op_check_in_place("matmul", out, addend, err));
    bool is_row = pen_op_is_vector(addend, out->tiles.cols);
    if (!is_row && !pen_op_same_shape(addend, out))
        PEN_TRY(expand(steps, &addend, out, &out->tiles, err));
    // A tile of one row needs no broadcast, and has no room in Dest for a higher one to be loaded over it.
    if (!is_row || out->tiles.rows == 1 || pen_op_height(out) == 1)
        return pen_op_bind_as(steps, addend, pen_op_height(out), &args->addend, err);
    args->addend_broadcast = PEN_BROADCAST_ROW;
    return pen_steps_bind(steps, addend, &args->addend, err);
}

pen_status pen_lower_matmul(pen_steps *steps, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                            const pen_matmul_options *options, pen_error *err) {
    pen_matmul_options chosen = options ? *options : (pen_matmul_options){0};
    PEN_TRY(PEN_OP_CHECK_FLOATS("matmul", err, out, left, right, chosen.addend));
    PEN_TRY(check_product(out, left, right, err));
    if (chosen.fidelity > PEN_HIFI4)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: there is no fidelity %u", chosen.fidelity);
    PEN_TRY(pen_op_check_function("matmul", chosen.activation, err));

    pen_matmul_args args = {.activation = chosen.activation,
                            .passes = chosen.fidelity ? chosen.fidelity : PEN_HIFI4,
                            .dest16 = chosen.bf16_sums};
    if (chosen.addend)
        PEN_TRY(bind_addend(steps, out, chosen.addend, &args, err));
    if (left->tiles.batches != out->tiles.batches)
        PEN_TRY(expand(steps, &left, out, &left->tiles, err));
    if (!serves_runs(right, out))
        PEN_TRY(expand(steps, &right, out, &right->tiles, err));
    PEN_TRY(pen_op_bind_as(steps, left, pen_op_height(out), &args.left, err));
    PEN_TRY(pen_op_stage_height(steps, &right, PEN_TILE, err));
    PEN_TRY(pen_steps_bind(steps, right, &args.right, err));
    args.right_is_settled = !right->storage->kernels_may_write;
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    if (steps->checking)
        return PEN_OK;
    pen_launch launch = {PEN_ARGUMENTS(args)};
    PEN_TRY(pen_matmul_find_plan(steps, chosen.cores, &args, &launch, err));
    PEN_TRY(pen_op_record(steps, &pen_image_matmul, launch, err));
    pen_steps_start_early(steps);
    return PEN_OK;
}
