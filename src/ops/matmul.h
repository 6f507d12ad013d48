// The steps for the ops of penrose/ops/matmul.h.
#ifndef PEN_OPS_MATMUL_H
#define PEN_OPS_MATMUL_H

#include "penrose/ops/matmul.h"
#include "runtime/steps.h"

pen_status pen_lower_matmul(pen_steps *steps, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                            const pen_matmul_options *options, pen_error *err);

#endif
