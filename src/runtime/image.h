// RISC-V ELF files: the firmware and kernels.
#ifndef PEN_RUNTIME_IMAGE_H
#define PEN_RUNTIME_IMAGE_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "hw/protocol.h"

enum { PEN_CODE_BYTES = PEN_CODE_END - PEN_CODE_ADDRESS };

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

// Checks that the file is a kernel that fits L1, and gives its header and the bytes of its code.
pen_status pen_image_read_kernel(const pen_image *image, pen_kernel_header *header, uint32_t *size, pen_error *err);

extern const pen_image pen_image_firmware;

#endif
