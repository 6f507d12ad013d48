// The steps for the ops of penrose/ops/matmul.h.
#ifndef PEN_OPS_MATMUL_H
#define PEN_OPS_MATMUL_H

#include "device/kernels/matmul/matmul.h"
#include "ops/expression/expression.h"
#include "penrose/ops/matmul.h"
#include "runtime/steps.h"

// One of PEN_LOFI to PEN_HIFI4, which are the numbers of passes, or PEN_FIDELITY_IEEE.
pen_fidelity pen_matmul_fidelity(pen_format left, pen_format right, const pen_matmul_options *options);

// `epilogue` stands for the options' activation: it is an expression of the fp32 sums, or is NULL or empty. One that
// needs more registers than the SFPU has takes a step of its own.
pen_status pen_lower_matmul(pen_steps *steps, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                            const pen_matmul_options *options, const pen_expression *epilogue, pen_error *err);

typedef struct {
    const pen_tensor *right, *bias; // the bias may be NULL
} pen_weight;

// The products of `left` and up to PEN_MATMUL_MOST_JOINED matrices, side by side in `out`: in one step if the weights
// are alike. Each but the last is whole tiles wide. The options have no addend and no bias.
pen_status pen_lower_joined_matmuls(pen_steps *steps, pen_tensor *out, const pen_tensor *left,
                                    const pen_weight *weights, uint32_t count, const pen_matmul_options *options,
                                    const pen_expression *epilogue, pen_error *err);

#endif
