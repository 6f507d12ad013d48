#include "runtime/tensor.h"

#include <stdio.h>

#include "base/arith.h"
#include "base/gcd.h"
#include "hw/tensix_modes.h"

// A page is read from one bank in one go. A strip is one page if the banks then fill evenly, to within an eighth.
enum { LEAST_PAGE_BYTES = 8 << 10, CUT_PAGE_BYTES = 64 << 10, WHOLE_PAGE_BYTES = 1 << 20, EVEN_TO_WITHIN = 8 };

#define MAX_EXTENT ((size_t)1 << 31)

static const struct {
    uint8_t on_chip, bits; // the first with its PEN_LAYOUT_ flags
} formats[] = {
    [PEN_FP32] = {PEN_DATA_FP32, 32},
    [PEN_BF16] = {PEN_DATA_BF16, 16},
    [PEN_FP16] = {PEN_DATA_FP16 | PEN_LAYOUT_RARE, 16},
    [PEN_BFP8] = {PEN_DATA_BFP8, 8},
    [PEN_BFP4] = {PEN_DATA_BFP4, 4},
    [PEN_BFP2] = {PEN_DATA_BFP2 | PEN_LAYOUT_RARE, 2},
    [PEN_E4M3] = {PEN_DATA_FP8 | PEN_LAYOUT_RARE | PEN_LAYOUT_E4M3, 8},
    [PEN_E5M2] = {PEN_DATA_FP8 | PEN_LAYOUT_RARE, 8},
    [PEN_INT8] = {PEN_DATA_INT8 | PEN_LAYOUT_RARE, 8},
    [PEN_UINT8] = {PEN_DATA_INT8 | PEN_LAYOUT_RARE | PEN_LAYOUT_UNSIGNED, 8},
    [PEN_UINT16] = {PEN_DATA_INT16 | PEN_LAYOUT_RARE, 16},
    [PEN_INT32] = {PEN_DATA_INT32 | PEN_LAYOUT_RARE, 32},
    [PEN_UINT32] = {PEN_DATA_INT32, 32},
};

// Narrower formats have no tiles of one row: converting so few values, the packer writes past their end (ISA: PACR).
static pen_layout make_layout(pen_format format, uint32_t height, uint32_t width) {
    if ((size_t)format >= PEN_COUNT(formats))
        return 0;
    uint32_t on_chip = formats[format].on_chip, bits = formats[format].bits, values = height * width;
    if (!(height == 1 && bits >= 16) && height != 4 && height != 8 && height != PEN_FACE && height != width)
        return 0;
    uint32_t exponents = pen_element_bytes(format) ? 0 : pen_round_up(values / PEN_FACE, PEN_L1_UNIT);
    if (width == PEN_FACE)
        on_chip |= PEN_LAYOUT_RARE | PEN_LAYOUT_ONE_FACE;
    if (exponents && height != PEN_TILE)
        on_chip |= PEN_LAYOUT_RARE;
    return PEN_LAYOUT(on_chip, height, pen_round_up(exponents + values * bits / 8, PEN_NOC_DRAM_READ_ALIGN));
}

pen_layout pen_layout_of(pen_format format, uint32_t height) {
    return make_layout(format, height, PEN_TILE);
}

pen_layout pen_face_layout_of(pen_format format, uint32_t height) {
    return make_layout(format, height, PEN_FACE);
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

static pen_heap *heap_of(pen_device *device, const pen_tensor_spec *spec) {
    return spec->memory == PEN_IN_L1 ? &device->pool : &device->heap;
}

// The count shares no factor with the banks, or else the same columns of all rows would lie in only some of them.
static uint32_t count_strip_pages(const pen_tiles *tiles, uint64_t strips, uint64_t strip_bytes, uint32_t banks) {
    bool is_even = (pen_round_up(strips, banks) - strips) * EVEN_TO_WITHIN <= strips;
    uint64_t most = is_even || tiles->by_column
                        ? WHOLE_PAGE_BYTES
                        : PEN_MIN(PEN_MAX(strips * strip_bytes / banks, LEAST_PAGE_BYTES), CUT_PAGE_BYTES);
    uint32_t pages = pen_ceil_div(strip_bytes, most);
    while (strips > 1 && pen_gcd(pages, banks) > 1)
        pages++;
    return pages;
}

// Cuts strips into pages, and gives the bytes needed in each bank of the heap.
static uint64_t cut_pages(pen_tiles *tiles, uint32_t banks) {
    uint64_t down = pen_tiles_down_all(tiles), across = pen_tiles_across(tiles), size = PEN_LAYOUT_BYTES(tiles->layout);
    uint64_t strips = tiles->by_column ? across : down, length = tiles->by_column ? down : across;
    tiles->strip_pages = tiles->l1_tiles ? pen_ceil_div(length, PEN_POOL_SLOT_BYTES / size)
                                         : count_strip_pages(tiles, strips, length * size, banks);
    tiles->page_tiles = pen_ceil_div(length, tiles->strip_pages);
    uint64_t pages = pen_ceil_div(strips * tiles->strip_pages, banks);
    uint64_t page_bytes = tiles->l1_tiles ? PEN_POOL_SLOT_BYTES : tiles->page_tiles * size;
    return PEN_MIN(pages, UINT64_MAX / 2 / page_bytes) * page_bytes;
}

// Completes `spec`, and `tiles` but for its pages and address.
static pen_status lay_out(pen_tensor_spec *spec, const pen_device *device, pen_tiles *tiles, pen_error *err) {
    PEN_TRY(fold_shape(spec, tiles, err));
    if (!pen_layout_of(spec->format, PEN_TILE))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%d is not a format", (int)spec->format);
    // Plain rows are copied as they are, and the chip's int32 is sign and magnitude.
    bool has_rows = pen_layout_of(spec->format, 1) && spec->format != PEN_INT32;
    if (spec->order == PEN_STORE_AUTO)
        spec->order = tiles->rows == 1 && has_rows ? PEN_STORE_ROWS : PEN_STORE_TILE_ROWS;
    if (spec->order > PEN_STORE_ROWS || (spec->order == PEN_STORE_ROWS && !has_rows))
        return pen_fail(err, PEN_ERR_ARGUMENT, "a %s tensor cannot be stored in that order",
                        pen_format_name(spec->format));
    tiles->layout = pen_layout_of(spec->format, spec->order == PEN_STORE_ROWS ? 1 : PEN_TILE);
    tiles->by_column = spec->order == PEN_STORE_TILE_COLUMNS;
    if (spec->memory > PEN_IN_L1)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%d is not a memory", (int)spec->memory);
    tiles->l1_tiles = spec->memory == PEN_IN_L1 ? pen_device_tiles(device) : 0;
    return PEN_OK;
}

pen_status pen_tensor_create(pen_device *device, const pen_tensor_spec *spec, pen_tensor **tensor, pen_error *err) {
    PEN_TRY(pen_device_check(device, err));
    pen_tensor made = {.references = 1, .spec = *spec};
    PEN_TRY(lay_out(&made.spec, device, &made.tiles, err));
    pen_heap *heap = heap_of(device, spec);
    PEN_TRY(pen_heap_take(heap, cut_pages(&made.tiles, heap->banks), &made.memory, err));
    pen_tensor *created = malloc(sizeof *created);
    if (!created) {
        pen_heap_give_back(heap, made.memory);
        return pen_fail_no_memory(err);
    }
    made.tiles.address = made.memory.address / (made.tiles.l1_tiles ? PEN_POOL_SLOT_BYTES : 1);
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
                            .viewed = pen_tensor_hold(pen_tensor_owner(tensor)),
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
    pen_heap_give_back(heap_of(tensor->device, &tensor->spec), tensor->memory);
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
