// Tensors as the host keeps them. A storage is tiles in the device's memory, and a tensor is a view of a storage.
#ifndef PEN_RUNTIME_TENSOR_H
#define PEN_RUNTIME_TENSOR_H

#include "hw/quantized.h"
#include "penrose/kernel.h"
#include "runtime/device.h"
#include "runtime/magnitude.h"

typedef struct {
    size_t references; // one for each tensor that views it
    pen_tiles tiles;   // of the whole
    bool placed;       // `tiles` has its address
    pen_heap *heap;    // NULL unless it owns `memory`: a compiled program places its own tensors
    pen_range memory;

    bool kernels_may_write;   // some op or user's kernel has been recorded that does
    bool is_widened;          // from quantized weights, so that its values are moderate though a kernel writes them
    bool awaited;             // a recorded op will give it its first values
    bool defined;             // the host or a run has written it
    bool frozen;              // it may not be written again
    bool padding_is_dirty;    // the padding of its tiles may hold something other than zeros
    pen_magnitude magnitude;  // of what the host has written
    float largest;            // no moderate value that the host has ever written is larger in magnitude
    float bound;              // if not 0, the compiler has proved that of every value that an op writes
    uint64_t last_run;        // the device's `runs` when a run last used it
    const pen_error *outcome; // of the last run that wrote it, until the caller has waited for that
    uint32_t deferred_uses;   // as the source or the result of a view that is still to be copied
    uint32_t slot;            // the compiler's scratch
} pen_storage;

struct pen_tensor {
    pen_device *device;
    size_t references;
    pen_storage *storage;
    pen_tensor_spec spec;
    pen_tiles tiles; // pen_tensor_refresh brings it up to date, once the storage has been placed or moved
    uint32_t slot;   // the compiler's scratch
};

// Counting a reference is no change to the tensor.
pen_tensor *pen_tensor_hold(const pen_tensor *tensor);

// A tensor with no memory yet.
pen_status pen_tensor_declare(pen_device *device, const pen_tensor_spec *spec, pen_tensor **tensor, pen_error *err);

// Gives another spec to a tensor that has no memory, and no other view of its storage.
pen_status pen_tensor_redeclare(pen_tensor *tensor, const pen_tensor_spec *spec, pen_error *err);

// The bytes that the storage would take in each bank of DRAM, or in L1's pool.
uint64_t pen_tensor_footprint(const pen_tensor *tensor, pen_memory memory);

// Places the storage in a range of that memory which someone else owns.
void pen_tensor_place_at(pen_tensor *tensor, pen_memory memory, uint32_t address);

// A storage of tile rows may instead lie in L1 as shards (hw/protocol.h), so that a kernel finds a core's rows in that
// core. All with the same number of rows are then cut alike. The first tile has no shard: it is left to send weights.
// The range is whole rounds of slots, so its address and its size are multiples of pen_pool_round_bytes.
uint64_t pen_tensor_shards_footprint(const pen_tensor *tensor);
void pen_tensor_place_shards(pen_tensor *tensor, uint32_t address);

static inline uint32_t pen_pool_round_bytes(const pen_device *device) {
    return pen_device_tiles(device) * PEN_POOL_SLOT_BYTES;
}

// The rows of tiles in each shard; 0 unless the tensor lies in shards, and starts with the first.
static inline uint32_t pen_shard_rows(const pen_tiles *tiles) {
    return tiles->l1_tiles && !tiles->first_tile_row ? tiles->shard_strips : 0;
}

// Gives the storage memory of its own, unless it has been placed, and refreshes the tensor.
pen_status pen_tensor_place(const pen_tensor *tensor, pen_error *err);
void pen_tensor_release_memory(pen_tensor *tensor);
void pen_tensor_refresh(const pen_tensor *tensor);

// Makes the copies that have been put off and that a read of the tensor, or a write, must find done.
static inline pen_status pen_tensor_settle(const pen_tensor *tensor, bool writes, pen_error *err) {
    return tensor->storage->deferred_uses ? tensor->device->deferrals->settle(tensor, writes, err) : PEN_OK;
}

// Fails if the run that wrote the tensor has failed, and the caller has yet to be told. That run must have ended.
pen_status pen_tensor_check_outcome(const pen_tensor *tensor, pen_error *err);

// Whole tiles of a tensor, from a row and a column of tiles on, seen with another shape. Rows count through the batch.
typedef struct {
    uint32_t rank;
    size_t shape[PEN_MAX_RANK];
    uint32_t tile_row, tile_col;
} pen_window;

// The caller sees to it that the window lies within the tensor, and that its padding is the storage's.
pen_status pen_tensor_window(const pen_tensor *tensor, const pen_window *window, pen_tensor **view, pen_error *err);

static inline uint64_t pen_spec_values(const pen_tensor_spec *spec) {
    uint64_t count = 1;
    for (uint32_t i = 0; i < spec->rank; i++)
        count *= spec->shape[i];
    return count;
}

static inline bool pen_tensor_is_empty(const pen_tensor *tensor) {
    return !pen_spec_values(&tensor->spec);
}

// Whether it views all the tiles of its storage.
bool pen_tensor_is_whole(const pen_tensor *tensor);

static inline bool pen_tensor_is_quantized(const pen_tensor *tensor) {
    return tensor && pen_layout_is_quantized(tensor->tiles.layout);
}

// That the library must keep clear. Only the host writes a quantized tensor, and it writes the padding too.
static inline bool pen_tiles_have_padding(const pen_tiles *tiles) {
    return (tiles->cols % PEN_TILE || tiles->rows % PEN_LAYOUT_HEIGHT(tiles->layout)) &&
           !pen_layout_is_quantized(tiles->layout);
}

typedef struct {
    char text[PEN_MAX_RANK * 12 + 8];
} pen_shape_text;

// "4x100x576", for messages.
pen_shape_text pen_spec_shape_text(const pen_tensor_spec *spec);
pen_shape_text pen_tensor_shape_text(const pen_tensor *tensor);

#endif
