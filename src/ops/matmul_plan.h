// Dividing a matmul among cores, and into blocks that fit L1.
#ifndef PEN_OPS_MATMUL_PLAN_H
#define PEN_OPS_MATMUL_PLAN_H

#include "device/kernels/matmul.h"
#include "ops/op.h"

// Fills in `args->plan` from the rest of `args`, and the launch's cores and buffers. `cores` is as in the options.
void pen_matmul_make_plan(const pen_program *program, uint32_t cores, pen_matmul_args *args, pen_launch *launch);

#endif
