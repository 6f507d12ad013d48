// What the host tells the matmul kernel. Sizes count tiles.
#ifndef PEN_KERNELS_MATMUL_H
#define PEN_KERNELS_MATMUL_H

#include "hw/protocol.h"

enum { PEN_MATMUL_LEFT, PEN_MATMUL_RIGHT, PEN_MATMUL_ADDEND, PEN_MATMUL_PARTIAL, PEN_MATMUL_OUT };

// The output is cut into blocks. With `split_rows`, each row of cores takes its own rows of blocks and each column of
// cores its own columns. Without, all cores work on one row of blocks, each on its own columns.
typedef struct {
    uint32_t block_rows, block_cols, block_depth;
    uint32_t row_rounds, col_rounds; // how many blocks each core takes in each direction
    uint32_t dest_cols;              // of a block, computed at once
    uint32_t split_rows;
    uint32_t keep_left; // a page of the left operand has the whole depth, and serves a whole row of blocks
} pen_matmul_plan;

typedef struct {
    pen_tiles left, right, out;
    pen_tiles addend; // all zeros if there is none
    pen_matmul_plan plan;
    uint32_t addend_broadcast, passes, dest16;
    uint32_t activation; // a pen_function
} pen_matmul_args;

// Whether a block is so small that its sums never leave Dest.
static inline int pen_matmul_fits_dest(const pen_matmul_plan *plan) {
    return plan->block_rows == 1 && plan->block_cols <= plan->dest_cols;
}

#endif
