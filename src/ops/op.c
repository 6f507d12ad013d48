#include "ops/op.h"

enum { PAGE_BYTES = 8192, MAX_PAGE_TILES = 64 };

bool pen_op_batches_repeat(const pen_tensor *inner, const pen_tensor *outer) {
    const pen_tensor_spec *in = &inner->spec, *out = &outer->spec;
    size_t matched = 1;
    for (uint32_t back = 3; matched < inner->tiles.batches; back++) {
        if (back > out->rank || in->shape[in->rank - back] != out->shape[out->rank - back])
            return false;
        matched *= in->shape[in->rank - back];
    }
    return true;
}

bool pen_op_overlap(const pen_tensor *a, const pen_tensor *b) {
    const pen_tiles *x = &a->tiles, *y = &b->tiles;
    return a->device == b->device && x->address == y->address &&
           x->first_tile_col < y->first_tile_col + pen_tiles_across(y) &&
           y->first_tile_col < x->first_tile_col + pen_tiles_across(x);
}

pen_status pen_op_check_floats(const char *op, const pen_tensor *const *tensors, pen_error *err) {
    for (; *tensors; tensors++) {
        const pen_tensor *tensor = *tensors;
        if (tensor->spec.format == PEN_UINT32)
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the %s tensor holds integers", op, PEN_SHAPE_OF(tensor));
        if (pen_op_height(tensor) == 1 && tensor->tiles.rows > 1)
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the %s tensor is stored as plain rows, for an embedding", op,
                            PEN_SHAPE_OF(tensor));
    }
    return PEN_OK;
}

pen_status pen_op_check_in_place(const char *op, const pen_tensor *out, const pen_tensor *in, pen_error *err) {
    if (pen_op_overlap(out, in) && memcmp(&out->tiles, &in->tiles, sizeof out->tiles) != 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the output overlaps part of an operand", op);
    return PEN_OK;
}

pen_status pen_op_number(const char *op, pen_number number, pen_dynamic *dynamic, pen_error *err) {
    if (number.variable > PEN_MAX_VARIABLES)
        return pen_fail(err, PEN_ERR_RANGE, "%s: there is no variable %u", op, number.variable - 1);
    *dynamic = (pen_dynamic){number.offset, number.variable};
    return PEN_OK;
}

pen_rect pen_op_cores(const pen_program *program, uint64_t cores) {
    const pen_chip_info *info = &program->device->info;
    pen_rect best = {0, 0, 1, 1};
    for (uint32_t rows = 1; rows <= info->rows; rows++) {
        uint32_t columns = PEN_MIN(cores / rows, info->columns);
        if (columns * rows > (uint32_t)best.columns * best.rows)
            best = (pen_rect){0, 0, columns, rows};
    }
    return best;
}

uint32_t pen_op_page_tiles(const pen_tensor *tensor) {
    uint32_t most = PEN_MIN(PAGE_BYTES / PEN_LAYOUT_BYTES(tensor->tiles.layout), MAX_PAGE_TILES);
    return PEN_MIN(most, pen_tiles_across(&tensor->tiles));
}

pen_status pen_op_temporary(pen_program *program, const pen_tensor_spec *spec, pen_tensor **tensor, pen_error *err) {
    pen_tensor *created;
    pen_tiles tiles;
    PEN_TRY(pen_tensor_create(program->device, spec, &created, err));
    pen_status status = pen_program_bind(program, created, &tiles, err);
    if (status == PEN_OK)
        *tensor = created;
    pen_tensor_free(created);
    return status;
}

pen_status pen_op_bind_as(pen_program *program, const pen_tensor *tensor, uint32_t height, pen_tiles *tiles,
                          pen_error *err) {
    if (pen_op_height(tensor) == height)
        return pen_program_bind(program, tensor, tiles, err);
    pen_tensor_spec spec = tensor->spec;
    spec.order = height == 1 ? PEN_STORE_ROWS : PEN_STORE_TILE_ROWS;
    spec.format = spec.format == PEN_FP32 ? PEN_FP32 : PEN_BF16; // which holds any block float exactly
    pen_tensor *copy;
    PEN_TRY(pen_op_temporary(program, &spec, &copy, err));
    *tiles = copy->tiles;
    return pen_copy(program, copy, tensor, err);
}

pen_status pen_op_record(pen_program *program, const pen_image *image, pen_launch launch, pen_error *err) {
    PEN_TRY(pen_kernel_built_in(program->device, image, &launch.kernel, err));
    return pen_program_add(program, &launch, err);
}
