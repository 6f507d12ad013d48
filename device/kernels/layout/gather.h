// What the host tells the kernel that picks rows out of a matrix.
#ifndef PEN_KERNELS_GATHER_H
#define PEN_KERNELS_GATHER_H

#include "hw/protocol.h"

enum { PEN_GATHER_OUT, PEN_GATHER_SOURCE, PEN_GATHER_INDICES };

typedef struct {
    pen_tiles from, out;
    pen_tiles indices; // one row of uint32; if all zeros, the rows follow one another from `first` on
    pen_dynamic first;
    uint32_t page_tiles, row_pages;
} pen_gather_args;

#endif
