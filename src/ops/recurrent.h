// The steps for the ops of penrose/ops/recurrent.h.
#ifndef PEN_OPS_RECURRENT_H
#define PEN_OPS_RECURRENT_H

#include "penrose/ops/recurrent.h"
#include "runtime/steps.h"

pen_status pen_lower_causal_conv1d(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                   const pen_conv_options *options, pen_error *err);
pen_status pen_lower_gated_delta_rule(pen_steps *steps, pen_tensor *out, const pen_delta_inputs *inputs,
                                      pen_error *err);

#endif
