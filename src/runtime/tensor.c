#include "runtime/tensor.h"

#include <stdio.h>

#include "base/arith.h"
#include "hw/tensix_modes.h"

// A page is read from one bank in one go. Rows are cut short, so that a wide one spreads over the banks; a column of
// weights stays whole.
enum { ROW_PAGE_BYTES = 64 << 10, COLUMN_PAGE_BYTES = 1 << 20 };

#define MAX_EXTENT ((size_t)1 << 31)

pen_layout pen_layout_of(pen_format format, uint32_t height) {
    uint32_t on_chip;
    switch (format) {
    case PEN_FP32: on_chip = PEN_DATA_FP32; break;
    case PEN_BF16: on_chip = PEN_DATA_BF16; break;
    case PEN_BFP8: on_chip = PEN_DATA_BFP8; break;
    case PEN_BFP4: on_chip = PEN_DATA_BFP4; break;
    case PEN_UINT32: on_chip = PEN_DATA_INT32; break;
    default: return 0;
    }
    bool is_short = height == 1 || height == 4 || height == 8 || height == PEN_FACE;
    if (height != PEN_TILE && !(is_short && pen_element_bytes(format)))
        return 0;
    return PEN_LAYOUT(on_chip, height, pen_tile_bytes(format) * height / PEN_TILE);
}

static pen_status fold_shape(const pen_tensor_spec *spec, pen_tiles *tiles, pen_error *err) {
    if (spec->rank > PEN_MAX_RANK)
        return pen_fail(err, PEN_ERR_RANGE, "a tensor has at most %d dimensions, not %u", PEN_MAX_RANK, spec->rank);
    uint64_t batches = 1, rows = 1, cols = 1;
    for (uint32_t i = 0; i < spec->rank; i++) {
        if (spec->shape[i] < 1 || spec->shape[i] > MAX_EXTENT)
            return pen_fail(err, PEN_ERR_RANGE, "dimension %u of a tensor is %zu; it must be from 1 to 2^31", i,
                            spec->shape[i]);
        batches *= rows;
        rows = cols;
        cols = spec->shape[i];
        if (batches * rows > MAX_EXTENT)
            return pen_fail(err, PEN_ERR_RANGE, "a tensor has at most 2^31 rows in all");
    }
    *tiles = (pen_tiles){.batches = batches, .rows = rows, .cols = cols};
    return PEN_OK;
}

// Completes `spec` and `tiles` but for the address, and gives the bytes needed in each bank.
static pen_status lay_out(pen_tensor_spec *spec, uint32_t banks, pen_tiles *tiles, uint64_t *bytes, pen_error *err) {
    PEN_TRY(fold_shape(spec, tiles, err));
    if (!pen_layout_of(spec->format, PEN_TILE))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "a tensor is fp32, bf16, bfp8, bfp4 or uint32, not %s",
                        pen_format_name(spec->format));
    if (spec->order == PEN_STORE_AUTO)
        spec->order = tiles->rows == 1 && pen_element_bytes(spec->format) ? PEN_STORE_ROWS : PEN_STORE_TILE_ROWS;
    tiles->layout = pen_layout_of(spec->format, spec->order == PEN_STORE_ROWS ? 1 : PEN_TILE);
    if (!tiles->layout || spec->order > PEN_STORE_ROWS)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a %s tensor cannot be stored in that order",
                        pen_format_name(spec->format));
    tiles->by_column = spec->order == PEN_STORE_TILE_COLUMNS;
    uint64_t down = pen_tiles_down_all(tiles), across = pen_tiles_across(tiles), size = PEN_LAYOUT_BYTES(tiles->layout);
    uint64_t strips = tiles->by_column ? across : down, length = tiles->by_column ? down : across;
    tiles->strip_pages = pen_ceil_div(length, (tiles->by_column ? COLUMN_PAGE_BYTES : ROW_PAGE_BYTES) / size);
    tiles->page_tiles = pen_ceil_div(length, tiles->strip_pages);
    uint64_t bank_tiles = pen_ceil_div(strips * tiles->strip_pages, banks) * tiles->page_tiles;
    *bytes = PEN_MIN(bank_tiles, UINT64_MAX / 2 / size) * size;
    return PEN_OK;
}

pen_status pen_tensor_create(pen_device *device, const pen_tensor_spec *spec, pen_tensor **tensor, pen_error *err) {
    PEN_TRY(pen_device_check(device, err));
    pen_tensor made = {.references = 1, .spec = *spec};
    uint64_t bytes;
    PEN_TRY(lay_out(&made.spec, device->info.banks, &made.tiles, &bytes, err));
    PEN_TRY(pen_heap_take(&device->heap, bytes, &made.memory, err));
    pen_tensor *created = malloc(sizeof *created);
    if (!created) {
        pen_heap_give_back(&device->heap, made.memory);
        return pen_fail_no_memory(err);
    }
    made.tiles.address = made.memory.address;
    made.device = pen_device_hold(device);
    *created = made;
    *tensor = created;
    return PEN_OK;
}

pen_status pen_tensor_columns(pen_tensor *tensor, size_t first, size_t count, pen_tensor **view, pen_error *err) {
    size_t cols = tensor->tiles.cols;
    if (!tensor->spec.rank || !count || first >= cols || count > cols - first || first % PEN_TILE ||
        (count % PEN_TILE && first + count != cols))
        return pen_fail(err, PEN_ERR_RANGE, "%zu columns from %zu are not whole tiles of a tensor with %zu", count,
                        first, cols);
    pen_tensor *created = malloc(sizeof *created);
    if (!created)
        return pen_fail_no_memory(err);
    *created = (pen_tensor){.device = pen_device_hold(tensor->device),
                            .references = 1,
                            .viewed = pen_tensor_hold(tensor->viewed ? tensor->viewed : tensor),
                            .spec = tensor->spec,
                            .tiles = tensor->tiles};
    created->spec.shape[created->spec.rank - 1] = count;
    created->tiles.cols = count;
    created->tiles.first_tile_col += first / PEN_TILE;
    *view = created;
    return PEN_OK;
}

pen_tensor *pen_tensor_hold(const pen_tensor *tensor) {
    pen_tensor *held = (pen_tensor *)tensor;
    held->references++;
    return held;
}

void pen_tensor_free(pen_tensor *tensor) {
    if (!tensor || --tensor->references)
        return;
    pen_tensor_free(tensor->viewed);
    pen_heap_give_back(&tensor->device->heap, tensor->memory);
    pen_device_let_go(tensor->device);
    free(tensor);
}

const pen_tensor_spec *pen_tensor_describe(const pen_tensor *tensor) {
    return &tensor->spec;
}

pen_shape_text pen_tensor_shape_text(const pen_tensor *tensor) {
    pen_shape_text shape = {"scalar"};
    char *at = shape.text;
    for (uint32_t i = 0; i < tensor->spec.rank; i++)
        at += sprintf(at, "%s%u", i ? "x" : "", (uint32_t)tensor->spec.shape[i]);
    return shape;
}
