// Dividing a matmul among cores, and into blocks that fit L1. Both choices go by rough estimates of cycles.
#ifndef PEN_OPS_MATMUL_PLAN_H
#define PEN_OPS_MATMUL_PLAN_H

#include "device/kernels/matmul/matmul.h"
#include "ops/op.h"

// A product on a set of cores. Sizes count tiles.
typedef struct {
    pen_rect cores;
    pen_matmul_split split;
    bool orders_rows, orders_cols;   // by bank
    uint32_t row_groups, col_groups; // into how many shares the rows and the columns are divided
    uint32_t rows, cols;             // of the busiest core's share
    uint32_t meeting;                // a block of fewer columns than this leaves some banks idle in every group at once
    double cycles;                   // the estimate for the whole product
    double product;                  // cycles for two tiles
    // The cycles in which every core gets one more tile of an operand, or stores one of the output.
    double left, right, out;
    double left_in_banks, right_in_banks, out_in_banks; // the same by DRAM's bandwidth alone, which they share
} pen_matmul_share;

enum { PEN_MATMUL_SHARES = 4 };
enum { PEN_MATMUL_REQUEST_BYTES = 260 }; // what a bank could move in the time that a request costs it besides

// Gives the most promising ways, the best first, and returns their count. `cores` is as in the options.
uint32_t pen_matmul_divide(const pen_steps *steps, uint32_t cores, const pen_matmul_args *args,
                           pen_matmul_share shares[PEN_MATMUL_SHARES]);

// By how much the stores of rows of `width` tiles take longer than their bytes alone.
double pen_matmul_write_factor(const pen_matmul_args *args, const pen_matmul_share *share, uint32_t width);

// Orders the sides of `args->plan` by bank, where their operands allow.
void pen_matmul_order_sides(const pen_chip_info *info, const pen_matmul_share *share, pen_matmul_args *args);

// Fills in `args->plan` from the rest of `args`, and the launch's cores and buffers.
void pen_matmul_make_plan(const pen_steps *steps, uint32_t cores, pen_matmul_args *args, pen_launch *launch);

// The same, with no search if a product like it has lately been planned.
void pen_matmul_find_plan(const pen_steps *steps, uint32_t cores, pen_matmul_args *args, pen_launch *launch);

#endif
