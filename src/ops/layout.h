// The steps for the ops of penrose/ops/layout.h and penrose/ops/indexing.h.
#ifndef PEN_OPS_LAYOUT_H
#define PEN_OPS_LAYOUT_H

#include "penrose/ops/indexing.h"
#include "penrose/ops/layout.h"
#include "runtime/steps.h"

enum { PEN_MOST_JOINED = 5 }; // the tensors that one step concatenates

// What goes before and after each dimension, counted from the last.
typedef struct {
    int32_t before[PEN_MAX_RANK], after[PEN_MAX_RANK];
    double value;
} pen_padding;

static inline bool pen_is_index_format(pen_format format) {
    return format == PEN_INT32 || format == PEN_UINT32;
}

pen_status pen_lower_copy(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err);
pen_status pen_lower_copy_strided(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_strided *view,
                                  pen_error *err);
pen_status pen_lower_reshape(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err);
pen_status pen_lower_embedding(pen_steps *steps, pen_tensor *out, const pen_tensor *table, const pen_tensor *indices,
                               pen_error *err);
pen_status pen_lower_take_rows(pen_steps *steps, pen_tensor *out, const pen_tensor *table, pen_number first,
                               pen_error *err);
pen_status pen_lower_put_rows(pen_steps *steps, pen_tensor *table, const pen_tensor *in, const pen_tensor *indices,
                              pen_error *err);

// Of the tensor's whole storage.
pen_status pen_lower_clear_padding(pen_steps *steps, const pen_tensor *tensor, pen_error *err);

// The nodes of these have checked the shapes. `back` counts dimensions from the last, and `flipped` has a bit for each
// from the first.
pen_status pen_lower_flip(pen_steps *steps, pen_tensor *out, const pen_tensor *in, uint32_t flipped, pen_error *err);
pen_status pen_lower_pad(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_padding *padding,
                         pen_error *err);
pen_status pen_lower_concatenate(pen_steps *steps, pen_tensor *out, const pen_tensor *const *parts, uint32_t count,
                                 uint32_t back, pen_error *err);
pen_status pen_lower_index_select(pen_steps *steps, pen_tensor *out, const pen_tensor *in, uint32_t back,
                                  const pen_tensor *indices, pen_error *err);

// These go along the last dimension. For a gather, a vector of indices serves every row.
pen_status pen_lower_gather(const char *op, pen_steps *steps, pen_tensor *out, const pen_tensor *in,
                            const pen_tensor *indices, pen_error *err);
pen_status pen_lower_scatter(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *indices,
                             const pen_tensor *source, bool adds, pen_error *err);

// Fills a vector with 0, 1, 2 and so on.
pen_status pen_lower_count(pen_steps *steps, pen_tensor *out, pen_error *err);

#endif
