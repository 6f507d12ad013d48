// Matrix products.
#ifndef PENROSE_OPS_MATMUL_H
#define PENROSE_OPS_MATMUL_H

#include "penrose/function.h"
#include "penrose/program.h"
#include "penrose/tensor.h"

// How many passes the matrix unit makes. One takes 7 significant bits of the left operand and 5 of the right; two take
// all of the right one; three add the rest of the left one; four are exact for bf16.
typedef enum { PEN_FIDELITY_FULL, PEN_LOFI, PEN_HIFI2, PEN_HIFI3, PEN_HIFI4 } pen_fidelity;

typedef struct {
    const pen_tensor *addend; // optional: anything that broadcasts to the output, or `out` itself
    pen_fidelity fidelity;
    bool bf16_sums;          // faster on large products, and far less exact
    uint32_t cores;          // 0 leaves it to the planner; else the largest rectangle of at most this many
    pen_function activation; // applied after the addend
} pen_matmul_options;

// out = left x right, with the batch dimensions broadcast. `options` may be NULL.
PEN_API pen_status pen_matmul(pen_program *program, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                              const pen_matmul_options *options, pen_error *err);

#endif
