// The runtime's state for one chip.
#ifndef PEN_RUNTIME_DEVICE_H
#define PEN_RUNTIME_DEVICE_H

#include "base/arith.h"
#include "hw/protocol.h"
#include "runtime/heap.h"
#include "runtime/profiler.h"

// What the runtime must tell the layer above, once that has put off the copies of some views (graph/deferred.c).
struct pen_tensor;
typedef struct {
    pen_status (*settle)(const struct pen_tensor *tensor, bool writes, pen_error *err); // before it is used
    void (*forget_if_unused)(const struct pen_tensor *tensor);                          // after it has lost a reference
    void (*release_sources)(pen_device *device);                                        // before memory is taken
    void (*close)(pen_device *device);
} pen_deferrals;

struct pen_device {
    pen_chip *chip; // NULL once closed
    pen_chip_info info;
    size_t references;      // the caller's, and one for each tensor, program and kernel
    pen_heap heap, pool;    // of DRAM; and of L1, whose slots count as one bank
    pen_host_buffer pinned; // for runtime/relay.h; empty if the device has none
    bool pinning_tried;

    bool booted;
    uint32_t submitted;  // the number of the last submission
    uint32_t completed;  // the dispatcher's word of that name, as it was before the submission
    struct pen_run *run; // under way, or NULL
    uint64_t runs;       // of programs, so far
    uint32_t timeout_ms;
    const volatile int *cancel;
    pen_listener *listener; // NULL for the default
    void *listener_context;
    pen_profiler profiler;
    pen_deferrals *deferrals; // or NULL

    // Kernels fill the code area of L1 from its start. When it is full, a new epoch begins with it empty.
    uint32_t code_end, code_epoch;
    bool code_changed; // since the instruction caches were last invalidated
    pen_range invalidation_step;
    PEN_ARRAY(struct pen_kernel *) built_in;
};

pen_device *pen_device_hold(pen_device *device);
void pen_device_let_go(pen_device *device);

// Fails if the device has been closed.
pen_status pen_device_check(const pen_device *device, pen_error *err);

static inline void pen_device_release_sources(pen_device *device) {
    if (device->deferrals)
        device->deferrals->release_sources(device);
}

static inline uint32_t pen_device_tiles(const pen_device *device) {
    return device->info.columns * device->info.rows;
}

// What is left of a tile's L1 for buffers, when tensors take the first `pool_bytes` of the pool.
static inline uint32_t pen_device_buffer_bytes(const pen_device *device, uint32_t pool_bytes) {
    uint32_t slots = pen_ceil_div(pool_bytes / PEN_POOL_SLOT_BYTES, pen_device_tiles(device));
    return PEN_L1_BYTES - PEN_BUFFER_ADDRESS - slots * PEN_POOL_SLOT_BYTES;
}

// Tiles are numbered row by row. The first is the dispatcher's.
static inline pen_xy pen_nth_tile(const pen_chip_info *info, uint32_t index) {
    return (pen_xy){info->column_x[index % info->columns], info->row_y[index / info->columns]};
}

static inline pen_xy pen_device_tile(const pen_device *device, uint32_t index) {
    return pen_nth_tile(&device->info, index);
}

static inline void pen_device_forget_code(pen_device *device) {
    device->code_epoch++;
    device->code_end = PEN_CODE_ADDRESS;
}

// Writes the same bytes to every tile's L1.
pen_status pen_device_broadcast(pen_device *device, uint32_t address, const void *data, size_t bytes, pen_error *err);

#define PEN_CONTROL_AT(member) (PEN_CONTROL_ADDRESS + (uint32_t)offsetof(pen_control, member))

#endif
