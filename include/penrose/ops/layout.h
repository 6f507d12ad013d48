// Ops that move values. Between tensors of one format, they keep every bit.
#ifndef PENROSE_OPS_LAYOUT_H
#define PENROSE_OPS_LAYOUT_H

#include "penrose/program.h"
#include "penrose/tensor.h"

// Converts between formats and orders of storage, so it is typecast, tilize and untilize. `in` may broadcast.
PEN_API pen_status pen_copy(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err);

// Swaps the last two dimensions.
PEN_API pen_status pen_transpose(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err);

// Values of a tensor, numbered in row-major order: the one at (i, j, ...) is offset + i strides[0] + j strides[1] ...
typedef struct {
    uint32_t rank;
    size_t shape[PEN_MAX_RANK], strides[PEN_MAX_RANK], offset;
} pen_strided;

// Fills `out`, in row-major order, with as many values of `in`: any slice or permutation, or with NULL, a reshape.
PEN_API pen_status pen_copy_strided(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                    const pen_strided *view, pen_error *err);

// A tensor that shares the memory of some of another's values, so that a write to either shows in both. They must be
// whole tiles as they lie: a block of rows and columns, or the same rows with other leading dimensions.
PEN_API pen_status pen_tensor_view(pen_tensor *tensor, const pen_strided *view, pen_tensor **shared, pen_error *err);

// The usual cases of pen_copy_strided, with NumPy's meaning. A negative dimension counts from the last. A program
// copies nothing for them where it can use the tiles as they lie, and at most once for several in a row.

// One of the extents may be -1, for whatever the others leave.
PEN_API pen_status pen_reshape(pen_program *program, pen_tensor *out, const pen_tensor *in, const int64_t *shape,
                               uint32_t rank, pen_error *err);

// Dimension i of `out` is dimension dims[i] of `in`.
PEN_API pen_status pen_permute(pen_program *program, pen_tensor *out, const pen_tensor *in, const int32_t *dims,
                               uint32_t rank, pen_error *err);

// Every `step`-th index of one dimension, from `start` up to `stop`. Negative bounds count from the end, and bounds
// past an end stop there. The step is positive.
PEN_API pen_status pen_slice(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim, int64_t start,
                             int64_t stop, int64_t step, pen_error *err);

// Repeats dimensions of 1, and adds new ones in front.
PEN_API pen_status pen_broadcast(pen_program *program, pen_tensor *out, const pen_tensor *in, const int64_t *shape,
                                 uint32_t rank, pen_error *err);

// Reverses `count` dimensions, or all if `dims` is NULL.
PEN_API pen_status pen_flip(pen_program *program, pen_tensor *out, const pen_tensor *in, const int32_t *dims,
                            uint32_t count, pen_error *err);

// Joins tensors that differ only in one dimension. Their formats are promoted to one, as an element-wise op's are.
PEN_API pen_status pen_concatenate(pen_program *program, pen_tensor *out, const pen_tensor *const *tensors,
                                   size_t count, int32_t dim, pen_error *err);

// Surrounds `in` with `value`. As in PyTorch, the `count` amounts are what goes before and after the last dimension,
// then the one before it, and so on. A negative amount cuts values off.
PEN_API pen_status pen_pad(pen_program *program, pen_tensor *out, const pen_tensor *in, const int64_t *pads,
                           uint32_t count, double value, pen_error *err);

// The vector start, start + step, ..., up to but without `stop`. It is fp32 unless `out` has a format. Integers are
// exact, and floats are computed in fp32.
PEN_API pen_status pen_arange(pen_program *program, pen_tensor *out, double start, double stop, double step,
                              pen_error *err);

#endif
