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

// Brings the kernels into L1 and the steps into DRAM, unless they are there already.
pen_status pen_program_upload(pen_program *program, bool timed, pen_error *err);

#endif
