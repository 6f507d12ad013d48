// The steps for the ops of penrose/ops/attention.h.
#ifndef PEN_OPS_ATTENTION_H
#define PEN_OPS_ATTENTION_H

#include "penrose/ops/attention.h"
#include "runtime/steps.h"

pen_status pen_lower_rope(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                          pen_error *err);
pen_status pen_lower_rope_halves(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                                 pen_error *err);
pen_status pen_lower_cache_append(pen_steps *steps, pen_tensor *cache, const pen_tensor *keys_and_values,
                                  pen_number position, pen_error *err);
pen_status pen_lower_attention(pen_steps *steps, pen_tensor *out, const pen_tensor *queries, const pen_tensor *cache,
                               pen_number position, float scale, pen_error *err);
pen_status pen_lower_attention_apart(pen_steps *steps, pen_tensor *out, const pen_tensor *queries,
                                     const pen_attention_inputs *inputs, pen_error *err);

#endif
