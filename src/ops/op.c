#include "ops/op.h"

#include "ops/expression/expression.h"

enum { PAGE_BYTES = 8192, MAX_PAGE_TILES = 64 };

pen_tensor_spec pen_op_resized(pen_tensor_spec spec, uint32_t back, size_t extent) {
    for (; spec.rank <= back; spec.rank++) {
        memmove(spec.shape + 1, spec.shape, spec.rank * sizeof *spec.shape);
        spec.shape[0] = 1;
    }
    spec.shape[spec.rank - 1 - back] = extent;
    return spec;
}

bool pen_op_broadcasts_from(const pen_tensor *in, const pen_tensor *out, uint32_t back) {
    for (; back < PEN_MAX_RANK; back++)
        if (pen_op_extent(in, back) != 1 && pen_op_extent(in, back) != pen_op_extent(out, back))
            return false;
    return true;
}

bool pen_op_same_from(const pen_tensor *a, const pen_tensor *b, uint32_t back) {
    return pen_op_broadcasts_from(a, b, back) && pen_op_broadcasts_from(b, a, back);
}

bool pen_op_has_batches(const pen_tensor *heads, const pen_tensor *rows) {
    for (uint32_t back = PEN_FIRST_BATCH; back < PEN_MAX_RANK; back++)
        if (pen_op_extent(heads, back + 1) != pen_op_extent(rows, back))
            return false;
    return true;
}

bool pen_op_overlap(const pen_tensor *a, const pen_tensor *b) {
    const pen_tiles *x = &a->tiles, *y = &b->tiles;
    return a->storage == b->storage && x->first_tile_row < y->first_tile_row + pen_tiles_down_all(y) &&
           y->first_tile_row < x->first_tile_row + pen_tiles_down_all(x) &&
           x->first_tile_col < y->first_tile_col + pen_tiles_across(y) &&
           y->first_tile_col < x->first_tile_col + pen_tiles_across(x);
}

static bool is_float(pen_format format) {
    return format == PEN_FP32 || format == PEN_BF16 || format == PEN_BFP8 || format == PEN_BFP4;
}

pen_status pen_op_check_floats(const char *op, const pen_tensor *const *tensors, size_t count, pen_error *err) {
    for (size_t i = 0; i < count; i++)
        if (tensors[i] && !is_float(tensors[i]->spec.format))
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the %s tensor is %s, and not fp32, bf16, bfp8 or bfp4", op,
                            PEN_SHAPE_OF(tensors[i]), pen_format_name(tensors[i]->spec.format));
    return PEN_OK;
}

pen_status pen_op_check_movable(const char *op, const pen_tensor *tensor, pen_error *err) {
    return pen_expression_check_format(op, tensor->spec.format, err);
}

pen_status pen_op_check_in_place(const char *op, const pen_tensor *out, const pen_tensor *in, pen_error *err) {
    if (pen_op_overlap(out, in) && memcmp(&out->tiles, &in->tiles, sizeof out->tiles) != 0)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the output overlaps part of an operand", op);
    return PEN_OK;
}

pen_status pen_op_check_apart(const char *op, const pen_tensor *out, const pen_tensor *in, pen_error *err) {
    if (pen_op_overlap(out, in))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the output overlaps an operand", op);
    return PEN_OK;
}

pen_status pen_op_number(const char *op, pen_number number, pen_dynamic *dynamic, pen_error *err) {
    if (number.variable > PEN_MAX_VARIABLES)
        return pen_fail(err, PEN_ERR_RANGE, "%s: there is no variable %u", op, number.variable - 1);
    *dynamic = (pen_dynamic){number.offset, number.variable};
    return PEN_OK;
}

pen_rect pen_op_cores(const pen_steps *steps, uint64_t cores) {
    const pen_chip_info *info = &steps->device->info;
    pen_rect best = {0, 0, 1, 1};
    for (uint32_t rows = 1; rows <= info->rows; rows++) {
        uint32_t columns = PEN_MIN(cores / rows, info->columns);
        if (columns * rows > (uint32_t)best.columns * best.rows)
            best = (pen_rect){0, 0, columns, rows};
    }
    return best;
}

pen_rect pen_op_cores_for(const pen_steps *steps, uint64_t cores) {
    const pen_chip_info *info = &steps->device->info;
    pen_rect best = {0, 0, info->columns, info->rows};
    for (uint32_t rows = info->rows; rows; rows--) {
        uint64_t columns = pen_ceil_div(cores, rows);
        if (columns <= info->columns && columns * rows < (uint32_t)best.columns * best.rows)
            best = (pen_rect){0, 0, columns, rows};
    }
    return best;
}

uint32_t pen_op_stream_tiles(const pen_tiles *tiles) {
    return PAGE_BYTES / PEN_LAYOUT_BYTES(tiles->layout);
}

pen_buffer pen_op_deep_stream(const pen_tiles *tiles, uint32_t page_tiles) {
    uint64_t page_bytes = (uint64_t)page_tiles * PEN_LAYOUT_BYTES(tiles->layout);
    return (pen_buffer){tiles->layout, page_tiles, PEN_MAX(PEN_DEEP_BYTES / page_bytes, 2)};
}

uint32_t pen_op_page_tiles(const pen_tensor *tensor) {
    uint32_t most = PEN_MIN(PAGE_BYTES / PEN_LAYOUT_BYTES(tensor->tiles.layout), MAX_PAGE_TILES);
    return PEN_MIN(most, pen_tiles_across(&tensor->tiles));
}

pen_buffer pen_op_scratch(uint64_t bytes) {
    pen_layout words = pen_layout_of(PEN_UINT32, 1);
    return (pen_buffer){words, pen_ceil_div(bytes, PEN_LAYOUT_BYTES(words)), 1};
}

pen_status pen_op_record(pen_steps *steps, const pen_image *image, pen_launch launch, pen_error *err) {
    PEN_TRY(pen_kernel_built_in(steps->device, image, &launch.kernel, err));
    return pen_steps_add(steps, &launch, err);
}
