// What the host tells a kernel that makes each output tile from one tile of each operand.
#ifndef PEN_KERNELS_MAP_H
#define PEN_KERNELS_MAP_H

#include "hw/protocol.h"

enum { PEN_MAP_FIRST, PEN_MAP_SECOND, PEN_MAP_OUT };

typedef enum { PEN_MAP_COPY, PEN_MAP_ADD, PEN_MAP_SILU_MULTIPLY } pen_map_function;

// An operand with fewer batches, rows of tiles or columns of tiles than the output repeats.
typedef struct {
    pen_tiles operands[2], out;
    uint32_t operand_count;
    uint32_t broadcasts[2]; // PEN_BROADCAST_ROW and PEN_BROADCAST_COLUMN, within a tile
    uint32_t page_tiles;
    uint32_t function; // a pen_map_function, for the element-wise kernel
} pen_map_args;

// The work is dealt out a page at a time.
static inline uint32_t pen_map_row_pages(const pen_map_args *args) {
    return (pen_tiles_across(&args->out) - 1) / args->page_tiles + 1;
}

static inline uint32_t pen_map_pages(const pen_map_args *args) {
    return pen_tiles_down_all(&args->out) * pen_map_row_pages(args);
}

#endif
