// Ops that move values to or from where indices say. Indices are int32 or uint32, and a negative one counts from the
// end. One that is out of range fails the run. A negative dimension counts from the last.
#ifndef PENROSE_OPS_INDEXING_H
#define PENROSE_OPS_INDEXING_H

#include "penrose/program.h"
#include "penrose/tensor.h"

// Row i of `out` becomes row indices[i] of `table`, or row first + i. `table` is one matrix, and `indices` has the
// shape of `out` less its last dimension.
PEN_API pen_status pen_embedding(pen_program *program, pen_tensor *out, const pen_tensor *table,
                                 const pen_tensor *indices, pen_error *err);
PEN_API pen_status pen_take_rows(pen_program *program, pen_tensor *out, const pen_tensor *table, pen_number first,
                                 pen_error *err);

// Row indices[i] of `table` becomes row i of `in`. Both are one matrix, the table is not BFP4, and the indices
// are a vector. Of several rows with one index, the last stays.
PEN_API pen_status pen_put_rows(pen_program *program, pen_tensor *table, const pen_tensor *in,
                                const pen_tensor *indices, pen_error *err);

// NumPy's take: the dimensions of `indices` replace dimension `dim` of `in`.
PEN_API pen_status pen_index_select(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim,
                                    const pen_tensor *indices, pen_error *err);

// PyTorch's gather: for dim 1, out[i][j][k] = in[i][indices[i][j][k]][k]. `indices` has the rank of `in`, and along the
// other dimensions it is no larger.
PEN_API pen_status pen_gather(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim,
                              const pen_tensor *indices, pen_error *err);

// The reverse: `out` is `in`, and then out[i][indices[i][j][k]][k] takes, or adds, source[i][j][k] in the order of j.
// `source` is at least as large as `indices`, or broadcasts to it. Floats add up in fp32. `out` may be `in`.
PEN_API pen_status pen_scatter(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim,
                               const pen_tensor *indices, const pen_tensor *source, pen_error *err);
PEN_API pen_status pen_scatter_add(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim,
                                   const pen_tensor *indices, const pen_tensor *source, pen_error *err);

#endif
