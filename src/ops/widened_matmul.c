// A product with quantized weights, by way of their values. Writing those to DRAM would take four times as long as
// reading the weights, so a slice of their columns at a time is widened into L1, and multiplied from there.
#include "ops/matmul.h"
#include "ops/op.h"
#include "ops/quantized.h"

// Of each core's L1, the least that the matmul's buffers get and the most that a slice does.
enum { MATMUL_ROOM_BYTES = 512 << 10, MOST_L1_BYTES = 352 << 10, MOST_DRAM_BYTES = 256 << 20 };

typedef struct {
    pen_tensor *out;
    const pen_tensor *left, *right;
    pen_matmul_options options;
    const pen_expression *epilogue;
} product;

static pen_status take_columns(pen_steps *steps, const pen_tensor **tensor, size_t first, size_t count,
                               pen_error *err) {
    if (!*tensor || (*tensor)->tiles.cols == 1 || (*tensor)->tiles.cols == count)
        return PEN_OK;
    pen_window window = {(*tensor)->spec.rank, .tile_col = first / PEN_TILE};
    memcpy(window.shape, (*tensor)->spec.shape, sizeof window.shape);
    window.shape[window.rank - 1] = count;
    return pen_steps_window(steps, *tensor, &window, (pen_tensor **)tensor, err);
}

static pen_status multiply_slice(pen_steps *steps, product p, const pen_tensor *values, size_t first, size_t count,
                                 pen_error *err) {
    PEN_TRY(take_columns(steps, &values, 0, count, err));
    PEN_TRY(take_columns(steps, &p.right, first, count, err));
    PEN_TRY(take_columns(steps, (const pen_tensor **)&p.out, first, count, err));
    PEN_TRY(take_columns(steps, &p.options.addend, first, count, err));
    PEN_TRY(take_columns(steps, &p.options.bias, first, count, err));
    PEN_TRY(pen_lower_widen(steps, (pen_tensor *)values, p.right, NULL, err));
    return pen_lower_matmul(steps, p.out, p.left, values, &p.options, p.epilogue, err);
}

// The columns of tiles that L1 can take beside the matmul's buffers.
static uint64_t count_fitting(const pen_steps *steps, uint64_t column_tiles, pen_format format) {
    uint64_t room = PEN_MIN(steps->buffer_bytes - PEN_MIN(steps->buffer_bytes, MATMUL_ROOM_BYTES), MOST_L1_BYTES);
    uint64_t column_slots = pen_ceil_div(column_tiles, PEN_POOL_SLOT_BYTES / pen_tile_bytes(format));
    return room / PEN_POOL_SLOT_BYTES * pen_device_tiles(steps->device) / column_slots;
}

// The columns of tiles whose sums take two fifths of the room that their slice leaves. With more, the matmul has room
// only for shallow K-blocks, and spends most of its time reloading sums.
static uint64_t count_summable(const pen_steps *steps, const pen_tensor *out, uint64_t column_bytes) {
    const pen_chip_info *info = &steps->device->info;
    uint64_t sums_bytes = pen_round_up(pen_tiles_down_all(&out->tiles), info->rows) * pen_tile_bytes(PEN_FP32);
    uint64_t all_bytes = (uint64_t)steps->buffer_bytes * pen_device_tiles(steps->device);
    return PEN_MAX(2 * all_bytes / (5 * sums_bytes + 2 * column_bytes), info->columns);
}

// Slices are as few as `most` allows, and about equal. Their widths are multiples of the grid's, so that the matmul can
// give each column of cores the same share.
static uint64_t choose_width(uint64_t across, uint64_t most, uint32_t grid_columns) {
    if (across <= most)
        return across;
    uint64_t unit = most < grid_columns ? 1 : grid_columns, units = pen_ceil_div(across, unit);
    return pen_ceil_div(units, pen_ceil_div(units, most / unit)) * unit;
}

static pen_status multiply_in_slices(pen_steps *steps, product p, pen_format format, pen_error *err) {
    uint32_t grid_columns = steps->device->info.columns, across = pen_tiles_across(&p.right->tiles);
    uint64_t column_tiles = pen_tiles_down_all(&p.right->tiles), most = count_fitting(steps, column_tiles, format);
    bool in_l1 = most >= PEN_MIN(across, grid_columns);
    if (in_l1)
        most = PEN_MIN(most, count_summable(steps, p.out, column_tiles * pen_tile_bytes(format)));
    else
        most = PEN_MAX(MOST_DRAM_BYTES / (column_tiles * pen_tile_bytes(format)), 1);
    size_t cols = p.right->tiles.cols, width = PEN_MIN(choose_width(across, most, grid_columns) * PEN_TILE, cols);
    pen_tensor_spec spec = pen_op_resized(p.right->spec, PEN_COLUMNS, width);
    spec.format = format;
    pen_tensor *values;
    PEN_TRY((in_l1 ? pen_steps_temporary_in_l1 : pen_steps_temporary)(steps, spec, &values, err));
    values->storage->is_widened = true;
    for (size_t first = 0; first < cols; first += width)
        PEN_TRY(multiply_slice(steps, p, values, first, PEN_MIN(width, cols - first), err));
    return PEN_OK;
}

pen_status pen_lower_quantized_matmul(pen_steps *steps, pen_tensor *out, const pen_tensor *left,
                                      const pen_tensor *right, const pen_matmul_options *options,
                                      const pen_expression *epilogue, pen_error *err) {
    product p = {out, left, right, *options, epilogue};
    p.options.fidelity = pen_matmul_fidelity(left->spec.format, right->spec.format, options);
    pen_format format = p.options.fidelity == PEN_FIDELITY_IEEE ? PEN_FP32 : PEN_BF16;
    if (!steps->checking && pen_suits_few_rows(steps, left, right, &p.options))
        return pen_lower_few_rows(steps, out, left, right, options, epilogue, err);
    if (!steps->checking && !options->transpose_right)
        return multiply_in_slices(steps, p, format, err);
    PEN_TRY(pen_op_stage_widened(steps, &right, format, err));
    return pen_lower_matmul(steps, out, left, right, &p.options, epilogue, err);
}
