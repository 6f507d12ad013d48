// The steps for the ops of penrose/ops/elementwise.h.
#ifndef PEN_OPS_ELEMENTWISE_H
#define PEN_OPS_ELEMENTWISE_H

#include "penrose/ops/elementwise.h"
#include "runtime/steps.h"

pen_status pen_lower_add(pen_steps *steps, pen_tensor *out, const pen_tensor *a, const pen_tensor *b, pen_error *err);
pen_status pen_lower_subtract(pen_steps *steps, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                              pen_error *err);
pen_status pen_lower_multiply(pen_steps *steps, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                              pen_error *err);
pen_status pen_lower_divide(pen_steps *steps, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                            pen_error *err);
pen_status pen_lower_scale(pen_steps *steps, pen_tensor *out, const pen_tensor *in, float factor, float offset,
                           pen_error *err);
pen_status pen_lower_fill(pen_steps *steps, pen_tensor *out, float value, pen_error *err);
pen_status pen_lower_apply(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_function function,
                           pen_error *err);
pen_status pen_lower_gate(pen_steps *steps, pen_tensor *out, const pen_tensor *gate, const pen_tensor *up,
                          pen_function function, pen_error *err);

#endif
