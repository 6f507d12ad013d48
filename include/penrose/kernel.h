// Loading kernels, and adding launches of them to a program. The ops are built on this.
#ifndef PENROSE_KERNEL_H
#define PENROSE_KERNEL_H

#include <stdio.h>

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

// A stage of `penrose cc` (docs/vector-functions.md). It writes assembly text for the routines that the math thread's
// `object` calls. `functions` is the kernel as linked for a RISC-V core that has floats.
PEN_API pen_status pen_vector_translate(const char *name, const void *object, size_t object_bytes,
                                        const void *functions, size_t function_bytes, FILE *to, pen_error *err);

// The kernel lasts as long as any program uses it.
PEN_API void pen_kernel_free(pen_kernel *kernel);

typedef enum {
    PEN_ARGUMENT_TENSOR, // a pen_tiles
    PEN_ARGUMENT_FLOAT,
    PEN_ARGUMENT_SIGNED,
    PEN_ARGUMENT_UNSIGNED,
    PEN_ARGUMENT_BOOL,
    PEN_ARGUMENT_RAW, // a union, a pointer, or a struct of bit fields
} pen_argument_kind;

// A member of the struct that a kernel's functions take. Arrays and inner structs are listed by their own members.
typedef struct {
    char name[64]; // as "scale", "in[1]" or "window.rows"
    pen_argument_kind kind;
    uint32_t offset, bytes;
} pen_argument;

// Gives the members in order, which last as the kernel does. False if its functions take no pointer to a struct.
PEN_API bool pen_kernel_arguments(const pen_kernel *kernel, const pen_argument **members, size_t *count);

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
    size_t argument_bytes; // a size other than that of the kernel's struct is refused
} pen_launch;

// A buffer that a kernel uses as plain memory, through pen_cb_scratch.
PEN_API pen_buffer pen_scratch_buffer(uint32_t bytes);

// Completes a launch of a kernel that streams its tensors (device/lib/streams.h). The i-th tensor among the arguments
// gets buffer i, unless that is declared. A launch with no cores gets all of them.
PEN_API pen_status pen_launch_complete(pen_launch *launch, pen_error *err);

// What a kernel needs to reach a tensor, to put among its arguments. The program keeps the tensor alive.
PEN_API pen_status pen_program_bind(pen_program *program, const pen_tensor *tensor, pen_tiles *tiles, pen_error *err);

// Records one step, which runs the kernel on each tile of `launch->cores`.
PEN_API pen_status pen_program_add(pen_program *program, const pen_launch *launch, pen_error *err);

#endif
