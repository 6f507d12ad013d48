// The steps for the ops of penrose/ops/rows.h and penrose/ops/reductions.h, along the last dimension.
#ifndef PEN_OPS_ROWS_H
#define PEN_OPS_ROWS_H

#include "penrose/ops/reductions.h"
#include "penrose/ops/rows.h"
#include "runtime/steps.h"

pen_status pen_lower_rms_norm(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                              float epsilon, pen_error *err);
pen_status pen_lower_layer_norm(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                const pen_tensor *bias, float epsilon, pen_error *err);
pen_status pen_lower_rms_norm_heads(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                    float epsilon, pen_error *err);
pen_status pen_lower_softmax(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err);
pen_status pen_lower_masked_softmax(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *mask,
                                    float scale, pen_error *err);
pen_status pen_lower_reduce(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                            pen_error *err);

pen_status pen_lower_cumsum(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err);

// The part of pen_lower_reduce for the sum, the maximum or the minimum of int32 or uint32.
pen_status pen_lower_integer_reduction(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                                       pen_error *err);

#endif
