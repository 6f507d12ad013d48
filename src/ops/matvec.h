// The step for one row times weights, with what comes before and after: most of a language model's work for a token.
// Only the compiler makes it, from other ops (graph/compiler/match_matvec.c).
#ifndef PEN_OPS_MATVEC_H
#define PEN_OPS_MATVEC_H

#include "device/kernels/matvec/matvec.h"
#include "ops/expression/expression.h"
#include "penrose/ops/matmul.h"
#include "runtime/steps.h"

enum { PEN_MATVEC_LONGEST_LEFT = 1 << 15 };

typedef struct {
    pen_expression expression;
    pen_fidelity fidelity;
    bool normalizes; // the left row goes through an RMS norm first
    float epsilon;
    pen_format normed_format;
    uint32_t index_number;  // of the first slot's index, in row-major order
    pen_matvec_slots slots; // all zeros is one
} pen_matvec_options;

// Each output is the expression of its own operands. An operand is a row as long as the output, or a matrix of weights,
// which stands for its product with `left`.
typedef struct {
    const pen_tensor *left, *norm_weight; // the second is optional
    const pen_tensor *indices; // optional: all weights are then batches, and a slot's index picks the matrix of each
    pen_tensor *const *outs;
    uint32_t out_count;
    const pen_tensor *const *operands; // those of the first output, then those of the second, and so on
} pen_matvec_tensors;

static inline bool pen_matvec_is_weights(const pen_tensor *operand) {
    return operand->tiles.by_column;
}

// One step. It refuses rows that are not plain fp32 or bf16, and weights unless the host knows that they suit the
// matrix unit.
pen_status pen_lower_matvec(pen_steps *steps, const pen_matvec_tensors *tensors, const pen_matvec_options *options,
                            pen_error *err);

#endif
