// The steps for the ops of penrose/ops/matmul.h.
#ifndef PEN_OPS_MATMUL_H
#define PEN_OPS_MATMUL_H

#include "device/kernels/matmul/matmul.h"
#include "device/kernels/matmul/matmul_ieee.h"
#include "ops/expression/expression.h"
#include "ops/matmul/plan.h"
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

// For a product whose kernels gather the left operand from `left`, as a convolution's do. The caller checks the shapes.
// The formats, the fidelity, the addend, the bias and the epilogue are settled as for any product, and one of these
// functions then records the step.
typedef struct pen_gathering pen_gathering;
struct pen_gathering {
    uint32_t depth; // tiles of the gathered operand
    pen_status (*record_on_matrix_unit)(pen_steps *steps, const pen_gathering *self, const pen_matmul_problem *problem,
                                        pen_buffer epilogue, pen_error *err);
    pen_status (*record_on_sfpu)(pen_steps *steps, const pen_gathering *self, const pen_matmul_ieee_args *args,
                                 pen_launch launch, pen_error *err);
};

pen_status pen_lower_gathered_matmul(pen_steps *steps, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                                     const pen_matmul_options *options, const pen_expression *epilogue,
                                     const pen_gathering *gathering, pen_error *err);

#endif
