// Which blocks of a matmul's output are this core's.
#ifndef PEN_KERNELS_MATMUL_BLOCK_H
#define PEN_KERNELS_MATMUL_BLOCK_H

#include "device/kernels/matmul.h"
#include "device/lib/kernel.h"

// At the edges a block may be empty: the core then still takes part in its groups.
typedef struct {
    uint32_t row, rows, col, cols;
    uint32_t col_step;  // from one of its columns to the next
    uint32_t right_row; // where this block's matrix of the right operand starts
    bool first_in_row, last_in_row;
} block;

// Up to `size` of the `total` that remain from `start` on.
PEN_INLINE uint32_t extent(uint32_t start, uint32_t size, uint32_t total) {
    return start < total ? pen_min(size, total - start) : 0;
}

// A core's share of one side of the output: every `count`-th block, from number `index` on.
typedef struct {
    uint32_t index, count;
} turns;

typedef struct {
    turns down, across;
    uint32_t first_col, col_step, cols; // the columns that it shares with others in turns
} share;

PEN_INLINE share find_share(const pen_matmul_plan *plan) {
    const pen_matmul_split *split = &plan->split;
    turns row = {pen_core_row(), pen_cores().rows}, column = {pen_core_column(), pen_cores().columns}, all = {0, 1};
    if (split->banks) {
        uint32_t first = split->first_cols[column.index];
        return (share){all, row, first, split->banks, pen_div_up(plan->total_cols - first, split->banks)};
    }
    turns of_writers = split->flat ? all : row;
    turns of_readers = split->flat ? (turns){pen_core_index(), pen_core_count()} : column;
    return split->swapped ? (share){of_readers, of_writers, 0, 1, plan->total_cols}
                          : (share){of_writers, of_readers, 0, 1, plan->total_cols};
}

PEN_OUTLINE void find_block(const pen_matmul_args *args, const share *mine, uint32_t round, block *b) {
    const pen_matmul_plan *plan = &args->plan;
    uint32_t down = round / plan->col_rounds, across = round - down * plan->col_rounds;
    b->first_in_row = across == 0;
    b->last_in_row = across == plan->col_rounds - 1;
    down = down * mine->down.count + mine->down.index;
    across = (across * mine->across.count + mine->across.index) * plan->block_cols;

    uint32_t batch = pen_min(down / plan->span_blocks, args->right.batches - 1);
    uint32_t row = (down - batch * plan->span_blocks) * plan->block_rows;
    b->row = batch * plan->span + row;
    b->rows = extent(row, plan->block_rows, plan->span);
    b->right_row = batch * plan->total_depth;
    b->col_step = mine->col_step;
    b->col = mine->first_col + across * mine->col_step;
    b->cols = extent(across, plan->block_cols, mine->cols);
}

#endif
