// Reductions and cumulative sums, of floats, integers and bools. A negative dimension counts from the last.
#ifndef PENROSE_OPS_REDUCTIONS_H
#define PENROSE_OPS_REDUCTIONS_H

#include "penrose/program.h"
#include "penrose/tensor.h"

// Sums of integers are exact, modulo 2^32, and a sum of bools is int32. A mean of either is fp32. NaN is both the
// largest and the least value. PEN_ARGMAX and PEN_ARGMIN give the int32 place of the first such value, counted in
// row-major order through the dimensions that are reduced.
typedef enum { PEN_SUM, PEN_MEAN, PEN_MAXIMUM, PEN_MINIMUM, PEN_ANY, PEN_ALL, PEN_ARGMAX, PEN_ARGMIN } pen_reduction;

// Reduces `count` dimensions, or all if `dims` is NULL. With `keepdim` they stay, as dimensions of 1. As in NumPy, a
// sum of nothing is 0, its mean is NaN, and its maximum is an error.
PEN_API pen_status pen_reduce_over(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                                   const int32_t *dims, uint32_t count, bool keepdim, pen_error *err);

// The same for the last dimension, which stays.
PEN_API pen_status pen_reduce(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_reduction reduction,
                              pen_error *err);

// The sum of each value and all before it along a dimension. `out` may be `in`.
PEN_API pen_status pen_cumsum(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim, pen_error *err);

#endif
