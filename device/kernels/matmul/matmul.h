// What the host tells the matmul kernel. Sizes count tiles. docs/matmul.md has a drawing of the blocking.
#ifndef PEN_KERNELS_MATMUL_H
#define PEN_KERNELS_MATMUL_H

#include "device/kernels/matmul/product.h"

// The circular buffers, after those of product.h.
enum { PEN_MATMUL_LEFT = PEN_PRODUCT_BUFFERS, PEN_MATMUL_PARTIAL, PEN_MATMUL_VERDICT };

// How the cores divide the output. Each row of cores shares the left operand, which the writers multicast, and each
// column shares the right operand, which the readers multicast.
typedef struct {
    uint8_t swapped; // the writers have the right operand, and the readers the left
    uint8_t flat;    // all cores share the writers' operand, and each reader has its own part of the other
} pen_matmul_split;

// One axis of the output: its rows or its columns. They are put in an order, which is cut into one share for each group
// of cores. Each share is cut into blocks, and each block into subblocks.
typedef struct {
    uint32_t total;
    uint32_t unit, share_units, spare_units; // a share has `share_units` of `unit` tiles, and some have one more
    uint16_t block, subblock;
    // If not 0, the order goes bank by bank, so that each group reads from the banks that are nearest to it: every
    // `banks`-th from each of `firsts` in turn.
    uint8_t banks, firsts[8];
} pen_matmul_axis;

enum { PEN_MATMUL_DEPTHS = 4 };

// In each round a core computes one block of the output. It cuts the depth into K-blocks, and for each K-block goes
// through all the block's subblocks. A page of an operand is one K-block of one row, or column, of subblocks.
typedef struct {
    pen_matmul_split split;
    pen_matmul_axis rows, cols;
    uint32_t span, padded_span; // the rows that one matrix of the right operand serves; and up to whole blocks
    uint32_t rounds, col_rounds;
    uint32_t total_depth;
    uint8_t depths[PEN_MATMUL_DEPTHS]; // of the first K-blocks, which are shallow so that work starts soon; of the rest
    uint8_t keep_left;                 // a block is one subblock, and its left pages serve a whole row of blocks
    uint8_t whole_dest;                // a block is one subblock, which takes both halves of Dest
    uint8_t whole_left;                // with keep_left: one page has the whole depth
} pen_matmul_plan;

enum {
    PEN_MATMUL_MAX_PAGE_READS = 255, // they are counted in 8 bits while they are under way
    PEN_MATMUL_MAX_BLOCK_SIDE = 32,
};

// The tensors that the kernel must check, since the host does not know their values: see range_check.h.
enum { PEN_MATMUL_CHECK_LEFT = 1, PEN_MATMUL_CHECK_RIGHT = 2, PEN_MATMUL_CHECK_ADDEND = 4 };

// The right operand may be several matrices side by side, each with its bias, as a layer's Q, K and V are. They have
// one layout and order, and no batches. The first is the product's own.
enum { PEN_MATMUL_MOST_JOINED = 3 };

typedef struct {
    pen_tiles right, bias;
    uint32_t first_col; // of the output; 0 if there is no such matrix
} pen_matmul_joined;

typedef struct {
    pen_product product;
    pen_matmul_plan plan;
    uint8_t passes, dest16, checks;
    uint8_t packs_relu;       // in place of an epilogue that is only that
    uint8_t transposed;       // `product.right` holds the transpose of the right operand
    uint8_t right_is_settled; // the step before does not write it, so it can be read while that runs
    pen_matmul_joined joined[PEN_MATMUL_MOST_JOINED - 1];
} pen_matmul_args;

// Whether a block is one subblock, so that its sums never leave Dest.
static inline int pen_matmul_fits_dest(const pen_matmul_plan *plan) {
    return plan->rows.block == plan->rows.subblock && plan->cols.block == plan->cols.subblock;
}

// The depth of K-block number `index`, when `remaining` tiles of the depth remain.
static inline uint32_t pen_matmul_k_block_depth(const pen_matmul_plan *plan, uint32_t index, uint32_t remaining) {
    uint32_t depth = plan->depths[index < PEN_MATMUL_DEPTHS ? index : PEN_MATMUL_DEPTHS - 1];
    return depth < remaining ? depth : remaining;
}

// Whether a page of the right operand holds its tiles column by column, and not row by row.
static inline int pen_matmul_right_by_columns(const pen_matmul_args *args) {
    return args->transposed || args->product.right.by_column;
}

// Whether the sums start from the bias. Else it is added after the products, which takes longer.
static inline int pen_matmul_starts_from_bias(const pen_matmul_args *args) {
    const pen_product *product = &args->product;
    return PEN_LAYOUT_HEIGHT(product->bias.layout) == 1 && PEN_LAYOUT_HEIGHT(product->out.layout) > 1 &&
           !product->addend.layout;
}

// Whether the compute threads make some of the checks. The data movers check tiles of one row.
static inline int pen_matmul_has_verdict(const pen_matmul_args *args) {
    return PEN_LAYOUT_HEIGHT(args->product.out.layout) > 1 ? args->checks : args->checks & PEN_MATMUL_CHECK_RIGHT;
}

#endif
