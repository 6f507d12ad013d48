// The ops that make each tile of the output from one tile of each operand.
#include "device/kernels/map.h"
#include "hw/tensix_modes.h"
#include "ops/op.h"

extern const pen_image pen_image_elementwise, pen_image_rope;

static pen_status record(pen_program *program, const pen_image *image, pen_tensor *out, const pen_tensor *first,
                         const pen_tensor *second, pen_map_args args, pen_error *err) {
    const pen_tensor *operands[] = {first, second};
    args.operand_count = second ? 2 : 1;
    args.page_tiles = pen_op_page_tiles(out);
    PEN_TRY(pen_program_bind(program, out, &args.out, err));
    pen_launch launch = {.cores = pen_op_cores(program, pen_map_pages(&args)), PEN_ARGUMENTS(args)};
    launch.buffers[PEN_MAP_OUT] = pen_op_stream(&args.out, args.page_tiles);
    for (uint32_t i = 0; i < args.operand_count; i++) {
        PEN_TRY(pen_program_bind(program, operands[i], &args.operands[i], err));
        launch.buffers[i] = pen_op_stream(&args.operands[i], args.page_tiles);
    }
    return pen_op_record(program, image, launch, err);
}

// Checks that `in` can stand for the output's shape, and tells how a tile of it must be spread to do so.
static pen_status find_broadcast(const char *op, const pen_tensor *out, const pen_tensor *in, uint32_t *broadcast,
                                 pen_error *err) {
    const pen_tiles *from = &in->tiles, *to = &out->tiles;
    if ((from->rows != to->rows && from->rows != 1) || (from->cols != to->cols && from->cols != 1) ||
        !pen_op_batches_repeat(in, out))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s operand does not broadcast to the %s output", op,
                        PEN_SHAPE_OF(in), PEN_SHAPE_OF(out));
    *broadcast = (from->rows < to->rows ? PEN_BROADCAST_ROW : 0) | (from->cols < to->cols ? PEN_BROADCAST_COLUMN : 0);
    return pen_op_check_in_place(op, out, in, err);
}

static pen_status elementwise(const char *op, pen_map_function function, pen_program *program, pen_tensor *out,
                              const pen_tensor *first, const pen_tensor *second, pen_error *err) {
    pen_map_args args = {.function = function};
    PEN_TRY(PEN_OP_CHECK_FLOATS(op, err, out, first, second));
    PEN_TRY(find_broadcast(op, out, first, &args.broadcasts[0], err));
    if (second)
        PEN_TRY(find_broadcast(op, out, second, &args.broadcasts[1], err));
    return record(program, &pen_image_elementwise, out, first, second, args, err);
}

pen_status pen_copy(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    return elementwise("copy", PEN_MAP_COPY, program, out, in, NULL, err);
}

pen_status pen_add(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b, pen_error *err) {
    return elementwise("add", PEN_MAP_ADD, program, out, a, b, err);
}

pen_status pen_silu_multiply(pen_program *program, pen_tensor *out, const pen_tensor *gate, const pen_tensor *up,
                             pen_error *err) {
    return elementwise("silu_multiply", PEN_MAP_SILU_MULTIPLY, program, out, gate, up, err);
}

pen_status pen_rope(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                    pen_error *err) {
    PEN_TRY(PEN_OP_CHECK_FLOATS("rope", err, out, in, angles));
    const pen_tiles *head = &angles->tiles;
    if (!pen_op_same_shape(out, in) || head->rows != in->tiles.rows || head->cols % PEN_TILE ||
        in->tiles.cols % head->cols || !pen_op_batches_repeat(angles, in))
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "rope: %s angles do not turn %s into %s, with heads a multiple of 32 wide",
                        PEN_SHAPE_OF(angles), PEN_SHAPE_OF(in), PEN_SHAPE_OF(out));
    PEN_TRY(pen_op_check_in_place("rope", out, in, err));
    PEN_TRY(pen_op_check_in_place("rope", out, angles, err));
    return record(program, &pen_image_rope, out, in, angles, (pen_map_args){0}, err);
}
