// The arithmetic of views. A pen_strided picks values from a tensor by their numbers in row-major order.
#ifndef PEN_OPS_STRIDED_H
#define PEN_OPS_STRIDED_H

#include "penrose/ops/layout.h"
#include "runtime/tensor.h"

// All of a tensor, as it is; and with its last two dimensions swapped.
pen_strided pen_strided_of(const pen_tensor_spec *spec);
pen_strided pen_strided_transposed(const pen_tensor_spec *spec);

// A tensor repeated to a shape that it broadcasts to.
pen_strided pen_strided_broadcast(const pen_tensor_spec *spec, const pen_tensor_spec *shape);

// The same values in the same order, with no dimension of 1, and with dimensions that continue one another joined.
pen_strided pen_strided_simplified(const pen_strided *view);

// Whether two views give the same values in the same order.
bool pen_strided_equal(const pen_strided *a, const pen_strided *b);

// Whether the view gives all of `values` in their own order.
bool pen_strided_is_reshape(const pen_strided *view, uint64_t values);

// The view that picks from a tensor what `second` picks from the result of `first`. False if no single view does.
bool pen_strided_compose(const pen_strided *first, const pen_strided *second, pen_strided *both);

// Whether the tiles of `tensor`, as they lie, hold the view's values in the shape of `result`; and if so, which tiles.
bool pen_strided_window(const pen_tensor *tensor, const pen_strided *view, const pen_tensor_spec *result,
                        pen_window *window);

#endif
