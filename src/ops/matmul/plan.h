// Planning a product on the matrix unit: which cores, which blocks, and which buffers. docs/matmul.md has the terms.
//
// shares.c divides the output among cores, and blocking.c cuts a share into blocks. cost.c estimates the cycles of a
// whole plan, and search.c tries plans against that. Sizes count tiles.
#ifndef PEN_OPS_MATMUL_PLAN_H
#define PEN_OPS_MATMUL_PLAN_H

#include "device/kernels/matmul/matmul.h"
#include "ops/op.h"

// All that a plan depends on, besides the board.
typedef struct {
    pen_matmul_args args;   // but for its plan
    pen_rect cores;         // all zeros to leave them to the planner
    uint32_t room;          // bytes for the buffers, besides the epilogue's
    uint32_t finish_cycles; // the SFPU's, for each tile of the output
} pen_matmul_problem;

// How a rectangle of cores shares out the output.
typedef struct {
    pen_rect cores;
    pen_matmul_split split;
    bool orders_rows, orders_cols;   // by bank
    uint32_t row_groups, col_groups; // into how many shares the rows and the columns are divided
    uint32_t rows, cols;             // of the busiest core's share
} pen_matmul_shares;

typedef struct {
    pen_matmul_plan plan;
    pen_rect cores;
    pen_buffer buffers[PEN_BUFFERS]; // but for the epilogue's
} pen_matmul_solution;

// Searches, unless the same problem has been solved lately.
void pen_matmul_solve(const pen_chip_info *info, const pen_matmul_problem *problem, pen_matmul_solution *solution);
void pen_matmul_search(const pen_chip_info *info, const pen_matmul_problem *problem, pen_matmul_solution *solution);

// Shares.

// Whether each column of the right operand lies in one bank, and there are enough for an order by bank to pay.
bool pen_matmul_can_order_cols(const pen_matmul_args *args);

pen_matmul_shares pen_matmul_share_out(const pen_matmul_args *args, pen_rect cores, pen_matmul_split split,
                                       bool orders_cols);

// Where so many columns of cores start, to lie between the banks that they read.
uint32_t pen_matmul_first_column(const pen_chip_info *info, uint32_t columns);

// Places the rectangle in the grid, and orders the plan's axes by bank where the shares say so.
void pen_matmul_place(const pen_chip_info *info, const pen_matmul_args *args, const pen_matmul_shares *shares,
                      pen_matmul_solution *solution);

// Blocking.

// The tiles of the output that half of Dest holds, or all of it.
uint32_t pen_matmul_dest_tiles(const pen_matmul_args *args, bool whole);

// Of sums that wait in L1.
pen_layout pen_matmul_sums_layout(const pen_matmul_args *args);

// Even blocks of at most `rows` by `cols`, with subblocks as wide as Dest allows, and no K-blocks yet.
pen_matmul_plan pen_matmul_blocks(const pen_matmul_args *args, const pen_matmul_shares *shares, uint32_t rows,
                                  uint32_t cols, bool whole_dest);
void pen_matmul_set_subblocks(const pen_matmul_args *args, uint32_t most_cols, pen_matmul_plan *plan);

// K-blocks deepen by `growth` quarters from `first` on, and the rest of the depth is cut evenly.
void pen_matmul_set_depths(pen_matmul_plan *plan, uint32_t first, uint32_t growth, uint32_t most);

// Gives the least buffers that the plan needs, and tells whether they fit.
bool pen_matmul_least_buffers(const pen_matmul_problem *problem, const pen_matmul_plan *plan,
                              pen_buffer buffers[PEN_BUFFERS]);

// Lengthens them where that helps, as far as the room allows.
void pen_matmul_grow_buffers(const pen_matmul_problem *problem, const pen_matmul_plan *plan,
                             pen_buffer buffers[PEN_BUFFERS]);

static inline uint32_t pen_matmul_subblocks(const pen_matmul_axis *axis) {
    return pen_ceil_div(axis->block, axis->subblock);
}

// The size of the equal pieces, of at most `most` each, that cover `total`.
static inline uint32_t pen_even_piece(uint32_t total, uint32_t most) {
    return pen_ceil_div(total, pen_ceil_div(total, most));
}

// Cost.

// The cycles in which every core moves one more tile of a tensor: over the NoC, and by DRAM's bandwidth alone.
typedef struct {
    double moving, in_banks;
} pen_tile_cost;

// What all plans for the same shares have in common.
typedef struct {
    const pen_matmul_problem *problem;
    pen_matmul_shares shares;
    double product; // cycles for two tiles
    pen_tile_cost left, right, addend, out;
    uint32_t meeting; // a block of fewer columns than this leaves some banks idle in every group at once
    double least;     // no plan is estimated below this
} pen_matmul_model;

pen_matmul_model pen_matmul_model_of(const pen_matmul_problem *problem, uint32_t banks, pen_matmul_shares shares);
double pen_matmul_estimate(const pen_matmul_model *model, const pen_matmul_plan *plan);

#endif
