// What the host tells the kernel that puts rows into a matrix.
#ifndef PEN_KERNELS_SCATTER_H
#define PEN_KERNELS_SCATTER_H

#include "hw/protocol.h"

enum { PEN_SCATTER_ROWS, PEN_SCATTER_INDICES };

typedef struct {
    pen_tiles from, table;
    pen_tiles indices; // one row of uint32
    uint32_t page_tiles, row_pages;
} pen_scatter_args;

static inline uint32_t pen_scatter_pages(const pen_scatter_args *args) {
    return pen_tiles_down(&args->from) * args->row_pages;
}

#endif
