#include "hw/tensix_modes.h"
#include "ops/matmul_plan.h"

extern const pen_image pen_image_matmul;

static bool same_batches(const pen_tensor *a, const pen_tensor *b) {
    return a->tiles.batches == b->tiles.batches && pen_op_batches_repeat(a, b);
}

static pen_status check_product(const pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                                pen_error *err) {
    if (left->tiles.cols != right->tiles.rows || (right->tiles.batches > 1 && !same_batches(left, right)))
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: %s and %s cannot be multiplied", PEN_SHAPE_OF(left),
                        PEN_SHAPE_OF(right));
    if (!same_batches(out, left) || out->tiles.rows != left->tiles.rows || out->tiles.cols != right->tiles.cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: %s times %s is not %s", PEN_SHAPE_OF(left), PEN_SHAPE_OF(right),
                        PEN_SHAPE_OF(out));
    if (pen_op_overlap(out, left) || pen_op_overlap(out, right))
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: the output overlaps an operand");
    return PEN_OK;
}

static pen_status bind_addend(pen_program *program, const pen_tensor *out, const pen_tensor *addend,
                              pen_matmul_args *args, pen_error *err) {
    bool is_row = addend->tiles.batches * addend->tiles.rows == 1 && addend->tiles.cols == out->tiles.cols;
    if (!is_row && !pen_op_same_shape(addend, out))
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: a %s addend is neither a row of the %s output nor all of it",
                        PEN_SHAPE_OF(addend), PEN_SHAPE_OF(out));
    PEN_TRY(pen_op_check_in_place("matmul", out, addend, err));
    if (!is_row || out->tiles.rows == 1)
        return pen_op_bind_as(program, addend, pen_op_height(out), &args->addend, err);
    args->addend_broadcast = PEN_BROADCAST_ROW;
    return pen_program_bind(program, addend, &args->addend, err);
}

pen_status pen_matmul(pen_program *program, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                      const pen_matmul_options *options, pen_error *err) {
    pen_matmul_options chosen = options ? *options : (pen_matmul_options){0};
    PEN_TRY(PEN_OP_CHECK_FLOATS("matmul", err, out, left, right, chosen.addend));
    PEN_TRY(check_product(out, left, right, err));
    if (chosen.fidelity > PEN_HIFI4)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: there is no fidelity %u", chosen.fidelity);

    pen_matmul_args args = {.passes = chosen.fidelity ? chosen.fidelity : PEN_HIFI4, .dest16 = chosen.bf16_sums};
    if (chosen.addend)
        PEN_TRY(bind_addend(program, out, chosen.addend, &args, err));
    PEN_TRY(pen_op_bind_as(program, left, pen_op_height(out), &args.left, err));
    PEN_TRY(pen_op_bind_as(program, right, PEN_TILE, &args.right, err));
    PEN_TRY(pen_program_bind(program, out, &args.out, err));
    pen_launch launch = {PEN_ARGUMENTS(args)};
    pen_matmul_make_plan(program, chosen.cores, &args, &launch);
    return pen_op_record(program, &pen_image_matmul, launch, err);
}
