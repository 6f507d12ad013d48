// RISC-V ELF files: the firmware and kernels.
#ifndef PEN_RUNTIME_IMAGE_H
#define PEN_RUNTIME_IMAGE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    const char *name;
    const uint8_t *start, *end;
} pen_image;

// An image's code and constants, which one section at address 0 holds.
typedef struct {
    uint8_t *bytes; // the caller frees them
    uint32_t size;
} pen_code;

// Checks the file, and gives its code as it must be to run at `address`.
pen_status pen_image_place(const pen_image *image, uint32_t address, pen_code *code, pen_error *err);

#endif
