// What the host tells a kernel that first measures each row, in one pass or two, and then makes its result.
//
// A long row is cut into parts, for several cores. Each pass is then a step of its own, and leaves each part's total in
// a tile of `totals` for the later steps to add up.
#ifndef PEN_KERNELS_ROW_H
#define PEN_KERNELS_ROW_H

#include "hw/protocol.h"

enum { PEN_ROW_IN, PEN_ROW_OUT, PEN_ROW_WEIGHT, PEN_ROW_BIAS, PEN_ROW_TOTALS };

typedef struct {
    pen_tiles in, out;   // in a step that only measures, `out` is `totals`
    pen_tiles totals;    // a row of tiles for each pass over each line, and a column for each part
    pen_tiles affine[2]; // the weight and the bias; all zeros for none
    uint32_t heads, head_cols;
    uint32_t parts, part_tiles, page_tiles;
    uint32_t measures;             // passes before the one that makes the result
    uint32_t first_pass, end_pass; // of this step
    uint32_t folded;
    uint32_t resident; // a part stays in L1 for all the passes; else each reads it again
    uint32_t reduces;  // the result is the measure itself
    uint32_t largest;  // the first pass finds the maximum, not a sum
    uint32_t masked;   // for softmax: a row of -infinity gives zeros
    uint32_t averages; // for a reduction: the sum is divided by the length
    float length, one_over_length, epsilon;
} pen_row_args;

// A line is one head of one row of tiles.
static inline uint32_t pen_row_lines(const pen_row_args *args) {
    return pen_tiles_down_all(&args->in) * args->heads;
}

static inline uint32_t pen_row_head_tiles(const pen_row_args *args) {
    return (args->head_cols - 1) / PEN_TILE_WIDTH + 1;
}

#endif
