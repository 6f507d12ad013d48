// A list of steps, each one launch of a kernel: what a program is compiled to, and what the dispatcher runs.
#ifndef PEN_RUNTIME_STEPS_H
#define PEN_RUNTIME_STEPS_H

#include "runtime/kernel.h"
#include "runtime/tensor.h"

typedef struct {
    pen_kernel *kernel;
    const char *op;                    // that it belongs to, for messages; may be NULL
    uint32_t number;                   // what users call it; a hidden step has the number of the next one that is not
    bool hidden;                       // the library's housekeeping between users' kernels, which is not counted
    uint32_t room_bytes, buffer_bytes; // of each tile's L1: what its op's temporaries leave, and what its buffers take
    uint8_t step[sizeof(pen_step)];    // a pen_step but for its entries; bytes, since malloc cannot align one
} pen_recorded_step;

typedef struct {
    pen_range range;
    bool in_use;
} pen_scratch;

typedef struct {
    pen_tensor *tensor;
    pen_magnitude magnitude;
} pen_assumption;

enum { PEN_MOST_WRITTEN = 6 }; // tensors, by one op

typedef struct pen_steps {
    pen_device *device;
    // Ops only check their operands: nothing is recorded, and temporaries get no memory. A costly planner may be
    // skipped.
    bool checking;
    const char *op;                                    // of the steps being added
    bool hiding;                                       // the steps being added are hidden
    uint32_t buffer_bytes;                             // of each tile's L1 that the buffers of the next step may take
    bool borrows_l1;                                   // the current op has a temporary there
    const pen_storage *last_written[PEN_MOST_WRITTEN]; // by the last op that added any step

    PEN_ARRAY(pen_recorded_step) list;
    PEN_ARRAY(uint32_t) visible;         // for each number, its place in the list
    PEN_ARRAY(pen_kernel *) kernels;     // each once
    PEN_ARRAY(pen_tensor *) temporaries; // of the current op
    PEN_ARRAY(pen_scratch) scratch;      // DRAM for temporaries, which each op uses again
    PEN_ARRAY(pen_range) constants;
    PEN_ARRAY(pen_assumption) assumptions;
    pen_tensor *const *bound; // the tensors that a caller's kernels may reach, during a run
    size_t bound_count;

    pen_range in_dram;
    uint32_t uploaded_epoch; // of the code area, when the steps went to DRAM; 0 if they have changed since
    bool uploaded_timed;
} pen_steps;

// The device must outlast the steps.
void pen_steps_init(pen_steps *steps, pen_device *device);
void pen_steps_clear(pen_steps *steps);
void pen_steps_destroy(pen_steps *steps);

// What a kernel needs to reach a tensor. Whoever owns the steps keeps the tensor alive.
pen_status pen_steps_bind(pen_steps *steps, const pen_tensor *tensor, pen_tiles *tiles, pen_error *err);

// A tensor in DRAM for the steps of the current op. pen_steps_end_op frees it, and later ops use its memory.
pen_status pen_steps_temporary(pen_steps *steps, pen_tensor_spec spec, pen_tensor **tensor, pen_error *err);
// The same in L1. It takes the top of `buffer_bytes`, which shrinks for the rest of the op.
pen_status pen_steps_temporary_in_l1(pen_steps *steps, pen_tensor_spec spec, pen_tensor **tensor, pen_error *err);
// A view of a tensor, from pen_tensor_window, that lasts as long.
pen_status pen_steps_window(pen_steps *steps, const pen_tensor *tensor, const pen_window *window, pen_tensor **view,
                            pen_error *err);
void pen_steps_end_op(pen_steps *steps);

// Copies bytes to DRAM's bank 0, where they stay as long as the steps do. The address is aligned for a read.
pen_status pen_steps_constant(pen_steps *steps, const void *data, size_t bytes, uint32_t *address, pen_error *err);

// What the host knows of a tensor's values. The steps may rely on it for as long as pen_steps_are_current.
pen_magnitude pen_steps_magnitude(pen_steps *steps, const pen_tensor *tensor);

// False once the host, or a newly recorded op, has made one of those answers another: the steps must be made anew.
bool pen_steps_are_current(const pen_steps *steps);

// The bytes of each tile's L1 that a launch's buffers take.
uint64_t pen_launch_buffer_bytes(const pen_launch *launch);

pen_status pen_steps_add(pen_steps *steps, const pen_launch *launch, pen_error *err);

// Makes the last step an early one (hw/protocol.h), unless its buffers reach a temporary of the step before, or it
// follows a caller's kernel. The ops' kernels never touch another tile's buffers once that tile has finished, but a
// caller's may.
void pen_steps_start_early(pen_steps *steps);

// Whether the last op leaves the tensor as it is, so that an early step may read it before its turn.
static inline bool pen_steps_last_op_keeps(const pen_steps *steps, const pen_tensor *tensor) {
    for (size_t i = 0; i < PEN_MOST_WRITTEN; i++)
        if (steps->last_written[i] == tensor->storage)
            return false;
    return true;
}

// The name of the kernel at a place in the list.
static inline const char *pen_steps_name(const pen_steps *steps, size_t index) {
    return steps->list.items[index].kernel->image.name;
}

// Brings the kernels of the steps from `first` on into L1, and those steps into DRAM, unless they are there already.
// `*count` is how many: all, unless their kernels together outgrow the code area.
pen_status pen_steps_upload(pen_steps *steps, uint32_t first, bool timed, uint32_t *count, pen_error *err);

#endif
