// What the host tells the kernel that puts rows into a matrix.
#ifndef PEN_KERNELS_PUT_ROWS_H
#define PEN_KERNELS_PUT_ROWS_H

#include "hw/protocol.h"

enum { PEN_PUT_ROWS, PEN_PUT_INDICES, PEN_PUT_ENCODED }; // the last is for a table in BFP8

typedef struct {
    pen_tiles from, indices; // plain rows; the second is one row
    pen_tiles table;
    uint32_t page_tiles, row_pages, index_tiles;
    uint32_t teams; // of `row_pages` cores each, or 1 if there are fewer cores than that
    uint32_t wraps; // negative indices count from the end
} pen_put_rows_args;

#endif
