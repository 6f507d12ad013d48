// The steps for the ops of penrose/ops/layout.h.
#ifndef PEN_OPS_LAYOUT_H
#define PEN_OPS_LAYOUT_H

#include "penrose/ops/layout.h"
#include "runtime/steps.h"

pen_status pen_lower_copy(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err);
pen_status pen_lower_copy_strided(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_strided *view,
                                  pen_error *err);
pen_status pen_lower_embedding(pen_steps *steps, pen_tensor *out, const pen_tensor *table, const pen_tensor *indices,
                               pen_error *err);
pen_status pen_lower_take_rows(pen_steps *steps, pen_tensor *out, const pen_tensor *table, pen_number first,
                               pen_error *err);
pen_status pen_lower_put_rows(pen_steps *steps, pen_tensor *table, const pen_tensor *in, const pen_tensor *indices,
                              pen_error *err);

// Of the tensor's whole storage.
pen_status pen_lower_clear_padding(pen_steps *steps, const pen_tensor *tensor, pen_error *err);

#endif
