// A tensor as the host keeps it.
#ifndef PEN_RUNTIME_TENSOR_H
#define PEN_RUNTIME_TENSOR_H

#include "penrose/kernel.h"
#include "runtime/device.h"

struct pen_tensor {
    pen_device *device;
    size_t references;
    pen_tensor *viewed; // the tensor whose memory this one shares, if any
    pen_range memory;   // empty for a view
    pen_tensor_spec spec;
    pen_tiles tiles;
    bool kernels_may_write; // of the owner: some program has bound it, other than only to read it
};

// The tensor whose memory it is.
static inline pen_tensor *pen_tensor_owner(const pen_tensor *tensor) {
    return tensor->viewed ? tensor->viewed : (pen_tensor *)tensor;
}

// Counting a reference is no change to the tensor.
pen_tensor *pen_tensor_hold(const pen_tensor *tensor);

typedef struct {
    char text[PEN_MAX_RANK * 12 + 8];
} pen_shape_text;

// "4x100x576", for messages.
pen_shape_text pen_tensor_shape_text(const pen_tensor *tensor);

#endif
