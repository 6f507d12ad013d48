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
} pen_matmul_split;

// One side of the output, its rows or its columns. They are put in an order, which is cut into one share for each group
// of cores, and each share into blocks.
typedef struct {
    uint32_t total;
    uint32_t unit, share_units, spare_units; // a share has `share_units` of `unit` tiles, and some have one more
    uint32_t block, part;
    // If not 0, the order goes bank by bank, so that each group reads from the banks that are nearest to it: every
    // `banks`-th from each of `firsts` in turn.
    uint8_t banks, firsts[8];
} pen_matmul_side;

enum { PEN_MATMUL_DEPTHS = 4 };

// A core computes a block of the output in each round, and a part of that block at a time. It sweeps over the block
// once for each piece of the depth. A page of an operand holds what one sweep needs for one row or column of parts.
typedef struct {
    pen_matmul_split split;
    pen_matmul_side rows, cols;
    uint32_t span, padded_span; // the rows that one matrix of the right operand serves; and up to whole blocks
    uint32_t rounds, col_rounds;
    uint32_t total_depth;
    uint8_t
        depths[PEN_MATMUL_DEPTHS]; // of the first sweeps, which are shallow so that work starts soon; then the rest's
    uint8_t keep_left;             // a block is one part, and its left pages serve all the rounds in a row
    uint8_t whole_dest;            // a block is one part, which takes both halves of Dest
    uint8_t whole_left;            // with keep_left: one page has the whole depth
} pen_matmul_plan;

enum {
    PEN_MATMUL_MAX_PAGE_TILES = 255, // reads are counted in 8 bits while they are under way
    PEN_MATMUL_MAX_BLOCK_SIDE = 32,
};

typedef struct {
    pen_tiles left, right, out;
    pen_tiles addend; // all zeros if there is none
    pen_matmul_plan plan;
    uint32_t addend_broadcast, passes, dest16;
    uint32_t activation;       // a pen_function
    uint32_t right_is_settled; // the step before does not write it, so it can be read while that runs
} pen_matmul_args;

// Whether a block is so small that its sums never leave Dest.
static inline int pen_matmul_fits_dest(const pen_matmul_plan *plan) {
    return plan->rows.block == plan->rows.part && plan->cols.block == plan->cols.part;
}

// The depth of sweep number `sweep`, when `left` tiles of the depth remain.
static inline uint32_t pen_matmul_sweep_depth(const pen_matmul_plan *plan, uint32_t sweep, uint32_t left) {
    uint32_t depth = plan->depths[sweep < PEN_MATMUL_DEPTHS ? sweep : PEN_MATMUL_DEPTHS - 1];
    return depth < left ? depth : left;
}

#endif
