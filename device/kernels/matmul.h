// What the host tells the matmul kernel. Sizes count tiles.
#ifndef PEN_KERNELS_MATMUL_H
#define PEN_KERNELS_MATMUL_H

#include "hw/protocol.h"

enum { PEN_MATMUL_LEFT, PEN_MATMUL_RIGHT, PEN_MATMUL_ADDEND, PEN_MATMUL_PARTIAL, PEN_MATMUL_OUT };

// How the cores divide the output. Each row of cores shares the left operand, which the writers bring, and each column
// the right one, which the readers bring.
typedef struct {
    uint8_t swapped; // the other way round
    uint8_t flat;    // all cores share the writers' operand, and each reader has its own part of the other
    // If not 0, with `flat`: the number of banks. A column of cores then takes every so-manyth column of the output,
    // from its entry in `first_cols` on, and so reads from one bank.
    uint8_t banks, first_cols[8];
} pen_matmul_split;

// A core computes a block of the output in each round, and a part of that block at a time. It sweeps over the block
// once for each piece of the depth. A page of an operand holds what one sweep needs for one row or column of parts.
typedef struct {
    pen_matmul_split split;
    uint32_t total_depth, total_cols;
    uint32_t span, span_blocks; // the rows, and the rows of blocks, that one matrix of the right operand serves
    uint32_t rounds, col_rounds;
    uint32_t block_rows, block_cols, part_rows, part_cols;
    uint32_t early_depths[2], depth; // of the first sweeps, which are shallow so that work starts soon, and of the rest
    uint32_t keep_left;              // a block is one part, and its left pages serve all the rounds in a row
    uint32_t whole_left;             // with keep_left: one page has the whole depth
} pen_matmul_plan;

// Reads are counted in 8 bits while they are under way.
enum { PEN_MATMUL_MAX_PAGE_TILES = 255 };

typedef struct {
    pen_tiles left, right, out;
    pen_tiles addend; // all zeros if there is none
    pen_matmul_plan plan;
    uint32_t addend_broadcast, passes, dest16;
    uint32_t activation; // a pen_function
} pen_matmul_args;

// Whether a block is so small that its sums never leave Dest.
static inline int pen_matmul_fits_dest(const pen_matmul_plan *plan) {
    return plan->block_rows == plan->part_rows && plan->block_cols == plan->part_cols;
}

// The depth of sweep number `sweep`, when `left` tiles of the depth remain.
static inline uint32_t pen_matmul_sweep_depth(const pen_matmul_plan *plan, uint32_t sweep, uint32_t left) {
    uint32_t depth = sweep < 2 ? plan->early_depths[sweep] : plan->depth;
    return depth < left ? depth : left;
}

#endif
