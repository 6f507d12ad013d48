// Kernels, and their places in the code area of L1, which is the same in every tile.
#ifndef PEN_RUNTIME_KERNEL_H
#define PEN_RUNTIME_KERNEL_H

#include "penrose/kernel.h"
#include "runtime/device.h"
#include "runtime/signature.h"

struct pen_kernel {
    pen_device *device;
    size_t references;
    pen_image image;
    void *copy;    // of a caller's file and name, which `image` then points into
    uint32_t size; // in L1
    pen_kernel_header header;
    pen_signature signature; // of a caller's kernel
    bool is_guarded;         // `penrose cc` has built it, and not with --only: see guards.h
    uint32_t address, epoch; // it is in L1 while the epoch is the device's
};

pen_kernel *pen_kernel_hold(pen_kernel *kernel);

// The device's kernel for an image that is part of the library. The device owns it.
pen_status pen_kernel_built_in(pen_device *device, const pen_image *image, pen_kernel **kernel, pen_error *err);

pen_status pen_code_area_init(pen_device *device, pen_error *err);

// Brings all of `kernels` into L1, ready to run, putting others out and booting the firmware if need be.
pen_status pen_code_area_load(pen_device *device, pen_kernel *const *kernels, size_t count, pen_error *err);

#endif
