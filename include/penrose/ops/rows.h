// Ops along the last dimension: norms and softmax. `out` may be `in`.
#ifndef PENROSE_OPS_ROWS_H
#define PENROSE_OPS_ROWS_H

#include "penrose/program.h"
#include "penrose/tensor.h"

// `weight` and `bias` are vectors of the rows' length, or NULL.
PEN_API pen_status pen_rms_norm(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                float epsilon, pen_error *err);
PEN_API pen_status pen_layer_norm(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                  const pen_tensor *bias, float epsilon, pen_error *err);

// RMS norm of each head of a row. A head's values are as many as `weight` has, and zeros follow them up to a multiple
// of 32 columns. For heads with no such padding, reshape and use pen_rms_norm.
PEN_API pen_status pen_rms_norm_heads(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                      const pen_tensor *weight, float epsilon, pen_error *err);

// exp(in) over its sum, with the largest of each row subtracted first.
PEN_API pen_status pen_softmax(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err);

// The same along any dimension. A negative one counts from the last.
PEN_API pen_status pen_softmax_along(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim,
                                     pen_error *err);

// Attention's softmax, of in * scale + mask: a row that is all -infinity gives zeros, not NaN. `mask` broadcasts to
// `in`, or is NULL.
PEN_API pen_status pen_masked_softmax(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                      const pen_tensor *mask, float scale, pen_error *err);

#endif
