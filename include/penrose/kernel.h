// Loading kernels, and adding launches of them to a program. The ops are built on this.
#ifndef PENROSE_KERNEL_H
#define PENROSE_KERNEL_H

#include "hw/protocol.h"
#include "penrose/program.h"
#include "penrose/tensor.h"

typedef struct pen_kernel pen_kernel;

// `elf` is what `penrose cc` made; it is copied. `name` is for messages.
PEN_API pen_status pen_kernel_load(pen_device *device, const char *name, const void *elf, size_t bytes,
                                   pen_kernel **kernel, pen_error *err);

// The same from a file of at most 64 MiB.
PEN_API pen_status pen_kernel_open(pen_device *device, const char *path, pen_kernel **kernel, pen_error *err);

// Fails as pen_kernel_load would, with no device.
PEN_API pen_status pen_kernel_check(const char *name, const void *elf, size_t bytes, pen_error *err);

// The kernel lasts as long as any program uses it.
PEN_API void pen_kernel_free(pen_kernel *kernel);

// A circular buffer. The kernel learns the format from here, so the two cannot disagree.
typedef struct {
    pen_layout layout; // of a tensor's pen_tiles, or from pen_layout_of; 0 for an unused buffer
    uint32_t page_tiles, pages;
} pen_buffer;

// Tiles of `height` rows: 4, 8, 16 or 32, or for formats of 16 or 32 bits also 1. 0 if there is no such layout.
PEN_API pen_layout pen_layout_of(pen_format format, uint32_t height);

// The same for tiles that are one face: 16 columns, and at most 16 rows.
PEN_API pen_layout pen_face_layout_of(pen_format format, uint32_t height);

typedef struct {
    pen_kernel *kernel;
    pen_rect cores;
    pen_buffer buffers[PEN_BUFFERS];
    const void *arguments; // copied; every core gets the same
    size_t argument_bytes;
} pen_launch;

// What a kernel needs to reach a tensor, to put among its arguments. The program keeps the tensor alive.
PEN_API pen_status pen_program_bind(pen_program *program, const pen_tensor *tensor, pen_tiles *tiles, pen_error *err);

// Records one step, which runs the kernel on each tile of `launch->cores`.
PEN_API pen_status pen_program_add(pen_program *program, const pen_launch *launch, pen_error *err);

#endif
