// The steps that turn quantized weights into floats. Their products are in ops/matvec.h.
#ifndef PEN_OPS_QUANTIZED_H
#define PEN_OPS_QUANTIZED_H

#include "penrose/ops/matmul.h"
#include "runtime/steps.h"

// `out` is fp32, bf16 or BFP8, in any order and memory. With `indices`, its matrices are those that they pick from the
// batch; else it has the weights' shape.
pen_status pen_lower_widen(pen_steps *steps, pen_tensor *out, const pen_tensor *weights, const pen_tensor *indices,
                           pen_error *err);

// The format to which a product of that fidelity widens its weights.
static inline pen_format pen_widened_format(pen_fidelity fidelity) {
    return fidelity == PEN_FIDELITY_IEEE ? PEN_FP32 : PEN_BF16;
}

// Replaces quantized `*weights` by a temporary in bf16 or fp32, stored as columns of tiles. Others stay.
pen_status pen_op_stage_widened(pen_steps *steps, const pen_tensor **weights, pen_format format, pen_error *err);

pen_status pen_lower_take_columns(pen_steps *steps, pen_tensor *out, const pen_tensor *weights,
                                  const pen_tensor *indices, pen_error *err);

#endif
