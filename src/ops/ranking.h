// The steps for the ops of penrose/ops/ranking.h.
#ifndef PEN_OPS_RANKING_H
#define PEN_OPS_RANKING_H

#include "penrose/ops/ranking.h"
#include "runtime/steps.h"

pen_status pen_lower_top_k(pen_steps *steps, pen_tensor *values, pen_tensor *indices, const pen_tensor *in,
                           pen_error *err);
pen_status pen_lower_argmax(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err);
pen_status pen_lower_sample(pen_steps *steps, pen_tensor *out, const pen_tensor *logits, const pen_sampling *sampling,
                            pen_error *err);

#endif
