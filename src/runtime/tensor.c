#include "runtime/tensor.h"

#include <stdio.h>
#include <string.h>

#include "base/arith.h"
#include "base/gcd.h"
#include "hw/tensix_modes.h"
#include "runtime/quantized.h"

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
    [PEN_INT32] = {PEN_DATA_INT32, 32},
    [PEN_UINT32] = {PEN_DATA_INT32, 32},
    [PEN_BOOL] = {PEN_DATA_BF16, 16}, // 0 and 1, which every unit can move and broadcast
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
        if (spec->shape[i] > MAX_EXTENT)
            return pen_fail(err, PEN_ERR_RANGE, "dimension %u of a tensor is %zu; it must be at most 2^31", i,
                            spec->shape[i]);
        batches *= rows;
        rows = cols;
        cols = PEN_MAX(spec->shape[i], 1); // no kernel ever sees an empty tensor
        if (batches * rows > MAX_EXTENT)
            return pen_fail(err, PEN_ERR_RANGE, "a tensor has at most 2^31 rows in all");
    }
    *tiles = (pen_tiles){.batches = batches, .rows = rows, .cols = cols};
    return PEN_OK;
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
static pen_status lay_out(pen_tensor_spec *spec, pen_tiles *tiles, pen_error *err) {
    PEN_TRY(fold_shape(spec, tiles, err));
    if (pen_block_values(spec->format))
        return pen_quantized_lay_out(spec, tiles, err);
    if (!pen_layout_of(spec->format, PEN_TILE))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%d is not a format", (int)spec->format);
    bool has_rows = pen_layout_of(spec->format, 1);
    if (spec->order == PEN_STORE_AUTO) // users' kernels take int32 as tiles, beside the int8 that it is summed from
        spec->order = tiles->rows == 1 && has_rows && spec->format != PEN_INT32 ? PEN_STORE_ROWS : PEN_STORE_TILE_ROWS;
    if (spec->order > PEN_STORE_ROWS || (spec->order == PEN_STORE_ROWS && !has_rows))
        return pen_fail(err, PEN_ERR_ARGUMENT, "a %s tensor cannot be stored in that order",
                        pen_format_name(spec->format));
    tiles->layout = pen_layout_of(spec->format, spec->order == PEN_STORE_ROWS ? 1 : PEN_TILE);
    tiles->by_column = spec->order == PEN_STORE_TILE_COLUMNS;
    if (spec->memory > PEN_IN_L1)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%d is not a memory", (int)spec->memory);
    return PEN_OK;
}

static uint64_t cut_for(const pen_device *device, pen_memory memory, pen_tiles *tiles) {
    if (pen_layout_is_quantized(tiles->layout))
        return pen_quantized_bank_bytes(tiles, device->heap.banks);
    tiles->l1_tiles = memory == PEN_IN_L1 ? pen_device_tiles(device) : 0;
    return cut_pages(tiles, memory == PEN_IN_L1 ? device->pool.banks : device->heap.banks);
}

uint64_t pen_tensor_footprint(const pen_tensor *tensor, pen_memory memory) {
    pen_tiles tiles = tensor->storage->tiles;
    return pen_tensor_is_empty(tensor) ? 0 : cut_for(tensor->device, memory, &tiles);
}

pen_status pen_tensor_redeclare(pen_tensor *tensor, const pen_tensor_spec *spec, pen_error *err) {
    pen_tensor_spec completed = *spec;
    pen_tiles tiles;
    PEN_TRY(lay_out(&completed, &tiles, err));
    cut_for(tensor->device, completed.memory, &tiles);
    tensor->spec = spec->infer ? *spec : completed;
    tensor->tiles = tensor->storage->tiles = tiles;
    tensor->storage->padding_is_dirty = pen_tiles_have_padding(&tiles);
    return PEN_OK;
}

pen_status pen_tensor_declare(pen_device *device, const pen_tensor_spec *spec, pen_tensor **tensor, pen_error *err) {
    PEN_TRY(pen_device_check(device, err));
    pen_tensor *made = malloc(sizeof *made);
    pen_storage *storage = calloc(1, sizeof *storage);
    if (!made || !storage) {
        free(made);
        free(storage);
        return pen_fail_no_memory(err);
    }
    storage->references = 1;
    *made = (pen_tensor){pen_device_hold(device), 1, storage};
    pen_status status = pen_tensor_redeclare(made, spec, err);
    if (status == PEN_OK)
        *tensor = made;
    else
        pen_tensor_free(made);
    return status;
}

void pen_tensor_refresh(const pen_tensor *tensor) {
    pen_tiles *tiles = &((pen_tensor *)tensor)->tiles;
    const pen_tiles *whole = &tensor->storage->tiles;
    tiles->address = whole->address;
    tiles->strip_pages = whole->strip_pages;
    tiles->page_tiles = whole->page_tiles;
    tiles->l1_tiles = whole->l1_tiles;
}

void pen_tensor_place_at(pen_tensor *tensor, pen_memory memory, uint32_t address) {
    pen_storage *storage = tensor->storage;
    cut_for(tensor->device, memory, &storage->tiles);
    storage->tiles.address = memory == PEN_IN_L1 ? address / PEN_POOL_SLOT_BYTES : address;
    storage->placed = true;
    pen_tensor_refresh(tensor);
}

// Equal shards are worth a few idle cores: images of other sizes are then likely to be cut at the same places.
static uint32_t count_shard_strips(const pen_tensor *tensor) {
    enum { MOST_IDLE_PART = 16 };
    uint32_t strips = pen_tiles_down_all(&tensor->storage->tiles);
    uint32_t least = pen_ceil_div(strips, pen_device_tiles(tensor->device) - 1);
    for (uint32_t each = least; each <= least + least / MOST_IDLE_PART; each++)
        if (strips % each == 0)
            return each;
    return least;
}

uint64_t pen_tensor_shards_footprint(const pen_tensor *tensor) {
    const pen_tiles *tiles = &tensor->storage->tiles;
    uint64_t bytes = (uint64_t)count_shard_strips(tensor) * pen_tiles_across(tiles) * PEN_LAYOUT_BYTES(tiles->layout);
    return pen_ceil_div(bytes, PEN_POOL_SLOT_BYTES) * pen_pool_round_bytes(tensor->device);
}

void pen_tensor_place_shards(pen_tensor *tensor, uint32_t address) {
    pen_tiles *tiles = &tensor->storage->tiles;
    tiles->l1_tiles = pen_device_tiles(tensor->device);
    tiles->strip_pages = 1;
    tiles->page_tiles = pen_tiles_across(tiles);
    // The last round lies lowest.
    tiles->first_slot = (address + pen_tensor_shards_footprint(tensor)) / PEN_POOL_SLOT_BYTES - tiles->l1_tiles + 1;
    tiles->shard_strips = count_shard_strips(tensor);
    tensor->storage->placed = true;
    pen_tensor_refresh(tensor);
}

pen_status pen_tensor_place(const pen_tensor *tensor, pen_error *err) {
    pen_storage *storage = tensor->storage;
    if (tensor->spec.infer)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a tensor is still to get its shape or format from an op");
    if (!storage->placed) {
        pen_memory memory = tensor->spec.memory;
        pen_heap *heap = memory == PEN_IN_L1 ? &tensor->device->pool : &tensor->device->heap;
        PEN_TRY(pen_heap_take(heap, pen_tensor_footprint(tensor, memory), &storage->memory, err));
        storage->heap = heap;
        // A run under way may be using this part of L1 for its buffers.
        storage->last_run = memory == PEN_IN_L1 ? tensor->device->runs : 0;
        pen_tensor_place_at((pen_tensor *)tensor, memory, storage->memory.address);
    }
    pen_tensor_refresh(tensor);
    return PEN_OK;
}

void pen_tensor_release_memory(pen_tensor *tensor) {
    pen_storage *storage = tensor->storage;
    if (storage->heap)
        pen_heap_give_back(storage->heap, storage->memory);
    storage->heap = NULL;
    storage->placed = false;
}

pen_status pen_tensor_create(pen_device *device, const pen_tensor_spec *spec, pen_tensor **tensor, pen_error *err) {
    if (spec->infer > PEN_INFER_ALL)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%u is not a set of things to infer", spec->infer);
    pen_tensor *made;
    PEN_TRY(pen_tensor_declare(device, spec, &made, err));
    if (!spec->infer)
        pen_device_release_sources(device);
    pen_status status = spec->infer ? PEN_OK : pen_tensor_place(made, err);
    if (status == PEN_OK)
        *tensor = made;
    else
        pen_tensor_free(made);
    return status;
}

pen_status pen_tensor_check_outcome(const pen_tensor *tensor, pen_error *err) {
    const pen_error *outcome = tensor->storage->outcome;
    if (!outcome || outcome->status == PEN_OK)
        return PEN_OK;
    return pen_fail(err, outcome->status, "the run that writes a %s tensor has failed: %s",
                    pen_tensor_shape_text(tensor).text, outcome->message);
}

pen_status pen_tensor_window(const pen_tensor *tensor, const pen_window *window, pen_tensor **view, pen_error *err) {
    pen_tensor made = *tensor;
    made.references = 1;
    made.slot = 0;
    made.spec.rank = window->rank;
    memcpy(made.spec.shape, window->shape, sizeof window->shape);
    pen_tiles folded;
    PEN_TRY(fold_shape(&made.spec, &folded, err));
    made.tiles.batches = folded.batches;
    made.tiles.rows = folded.rows;
    made.tiles.cols = folded.cols;
    made.tiles.first_tile_row += window->tile_row;
    made.tiles.first_tile_col += window->tile_col;
    if (!(*view = malloc(sizeof made)))
        return pen_fail_no_memory(err);
    pen_device_hold(made.device);
    made.storage->references++;
    **view = made;
    return PEN_OK;
}

pen_status pen_tensor_columns(pen_tensor *tensor, size_t first, size_t count, pen_tensor **view, pen_error *err) {
    size_t cols = tensor->spec.infer || !tensor->spec.rank ? 0 : tensor->spec.shape[tensor->spec.rank - 1];
    if (!count || first >= cols || count > cols - first || first % PEN_TILE ||
        (count % PEN_TILE && first + count != cols))
        return pen_fail(err, PEN_ERR_RANGE, "%zu columns from %zu are not whole tiles of a tensor with %zu", count,
                        first, cols);
    pen_window window = {tensor->spec.rank, .tile_col = first / PEN_TILE};
    memcpy(window.shape, tensor->spec.shape, sizeof window.shape);
    window.shape[window.rank - 1] = count;
    return pen_tensor_window(tensor, &window, view, err);
}

bool pen_tensor_is_whole(const pen_tensor *tensor) {
    const pen_tiles *whole = &tensor->storage->tiles;
    return tensor->tiles.cols == whole->cols && pen_tiles_down_all(&tensor->tiles) == pen_tiles_down_all(whole);
}

pen_tensor *pen_tensor_hold(const pen_tensor *tensor) {
    pen_tensor *held = (pen_tensor *)tensor;
    held->references++;
    return held;
}

void pen_tensor_free(pen_tensor *tensor) {
    if (!tensor)
        return;
    if (--tensor->references) {
        if (tensor->storage->deferred_uses)
            tensor->device->deferrals->forget_if_unused(tensor);
        return;
    }
    if (!--tensor->storage->references) {
        pen_tensor_release_memory(tensor);
        free(tensor->storage);
    }
    pen_device_let_go(tensor->device);
    free(tensor);
}

void pen_tensor_freeze(pen_tensor *tensor) {
    tensor->storage->frozen = true;
}

const pen_tensor_spec *pen_tensor_describe(const pen_tensor *tensor) {
    return &tensor->spec;
}

pen_shape_text pen_spec_shape_text(const pen_tensor_spec *spec) {
    pen_shape_text shape = {"scalar"};
    char *at = shape.text;
    for (uint32_t i = 0; i < spec->rank; i++)
        at += sprintf(at, "%s%u", i ? "x" : "", (uint32_t)spec->shape[i]);
    return shape;
}

pen_shape_text pen_tensor_shape_text(const pen_tensor *tensor) {
    return pen_spec_shape_text(&tensor->spec);
}
