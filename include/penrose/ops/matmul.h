// Matrix products.
#ifndef PENROSE_OPS_MATMUL_H
#define PENROSE_OPS_MATMUL_H

#include "penrose/function.h"
#include "penrose/program.h"
#include "penrose/tensor.h"

// How exactly the products are formed. The matrix unit takes 7 significant bits of the left operand and 5 of the right
// in one pass, and each pass takes as long as the first. It keeps at most 11 bits of fp32.
typedef enum {
    PEN_FIDELITY_FULL,    // all that the formats hold: PEN_FIDELITY_IEEE if an operand is fp32, and else up to 4 passes
    PEN_LOFI,             // one pass
    PEN_HIFI2,            // two: all of a right operand in bf16 or a block float
    PEN_HIFI3,            // three: the rest of the left operand too
    PEN_HIFI4,            // four: exact products of bf16
    PEN_FIDELITY_WEIGHTS, // by the right operand alone: 1 pass for BFP4, 2 for BFP8 and GGUF's formats, 4 for bf16, and
                          // IEEE for fp32
    PEN_FIDELITY_IEEE, // fp32 multiply-adds on the SFPU, which take any value, at about a fortieth of PEN_HIFI4's speed
} pen_fidelity;

typedef struct {
    const pen_tensor *addend; // optional: anything that broadcasts to the output, or `out` itself
    pen_fidelity fidelity;
    bool bf16_sums;          // faster on large products, and far less exact; always on the matrix unit
    uint32_t cores;          // 0 leaves it to the planner; else the largest rectangle of at most this many
    pen_function activation; // applied last
    const pen_tensor *bias;  // optional: a vector as long as the output's rows, which is added as well as the addend
    bool transpose_right;    // `right` holds the transposes of its matrices, as the weight of PyTorch's Linear does
} pen_matmul_options;

// out = activation(left x right + addend + bias), with the batch dimensions broadcast. `options` may be NULL. If
// `out` infers its shape, vectors mean what they do in NumPy: a row on the left, a column on the right, and that
// dimension is not in the result.
//
// The matrix unit cannot take NaN, nor an operand that is infinite or 2^50 or more in magnitude. If the host wrote such
// a value, the product runs at PEN_FIDELITY_IEEE. If an op wrote it, the run fails unless that is the fidelity.
PEN_API pen_status pen_matmul(pen_program *program, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                              const pen_matmul_options *options, pen_error *err);

#endif
