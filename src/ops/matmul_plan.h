// Dividing a matmul among cores, and into blocks that fit L1. Both choices go by rough estimates of cycles.
#ifndef PEN_OPS_MATMUL_PLAN_H
#define PEN_OPS_MATMUL_PLAN_H

#include "device/kernels/matmul.h"
#include "ops/op.h"

// A product on a set of cores. Sizes count tiles.
typedef struct {
    pen_rect cores;
    pen_matmul_split split;
    uint32_t row_groups, col_groups; // into how many shares the rows and the columns are divided
    uint32_t rows, cols;             // of the busiest core's share
    double product;                  // cycles for two tiles
    // The cycles in which every core gets one more tile of an operand, or stores one of the output.
    double left, right, out;
    double left_in_banks, right_in_banks, out_in_banks; // the same by DRAM's bandwidth alone, which they share
} pen_matmul_share;

// `cores` is as in the options.
pen_matmul_share pen_matmul_divide(const pen_program *program, uint32_t cores, const pen_matmul_args *args);

// Orders the sides of `args->plan` by bank, where their operands allow.
void pen_matmul_order_sides(const pen_chip_info *info, const pen_matmul_share *share, pen_matmul_args *args);

// Fills in `args->plan` from the rest of `args`, and the launch's cores and buffers.
void pen_matmul_make_plan(const pen_program *program, uint32_t cores, pen_matmul_args *args, pen_launch *launch);

// The same, with no search if the device has lately planned a product like it.
pen_status pen_matmul_find_plan(const pen_program *program, uint32_t cores, pen_matmul_args *args, pen_launch *launch,
                                pen_error *err);

#endif
