// A program as the host keeps it.
#ifndef PEN_RUNTIME_PROGRAM_H
#define PEN_RUNTIME_PROGRAM_H

#include "runtime/kernel.h"

typedef struct {
    pen_kernel *kernel;
    uint8_t step[sizeof(pen_step)]; // a pen_step but for its entries; bytes, since malloc cannot align one
} pen_recorded_step;

struct pen_program {
    pen_device *device;
    PEN_ARRAY(pen_recorded_step) steps;
    PEN_ARRAY(pen_kernel *) kernels; // each once
    PEN_ARRAY(pen_tensor *) tensors;

    pen_range in_dram;
    uint32_t uploaded_epoch; // of the code area, when the steps went to DRAM; 0 if they have changed since
    bool uploaded_timed;
};

// As pen_program_bind, for a tensor that the step only reads.
pen_status pen_program_bind_to_read(pen_program *program, const pen_tensor *tensor, pen_tiles *tiles, pen_error *err);

// Makes the last step an early one (hw/protocol.h), unless it follows a caller's kernel. The ops' kernels never touch
// another tile's buffers once that tile has finished, but a caller's may.
void pen_program_start_early(pen_program *program);

// Brings the kernels into L1 and the steps into DRAM, unless they are there already.
pen_status pen_program_upload(pen_program *program, bool timed, pen_error *err);

#endif
