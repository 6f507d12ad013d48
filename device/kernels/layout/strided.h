// What the host tells the kernel that copies a strided view of a tensor. Both tensors are plain rows.
#ifndef PEN_KERNELS_STRIDED_H
#define PEN_KERNELS_STRIDED_H

#include "hw/protocol.h"

enum { PEN_STRIDED_SOURCE, PEN_STRIDED_OUT };
enum { PEN_STRIDED_RANK = 8, PEN_STRIDED_WINDOW_TILES = 128 };

typedef struct {
    pen_tiles in, out;
    uint32_t shape[PEN_STRIDED_RANK], strides[PEN_STRIDED_RANK]; // innermost first
    uint32_t offset;
    uint32_t real; // of the innermost dimension; zeros follow
    uint32_t page_tiles, row_pages;
} pen_strided_args;

#endif
