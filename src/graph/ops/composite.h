// What the ops that are composed of views and other ops share.
#ifndef PEN_GRAPH_OPS_COMPOSITE_H
#define PEN_GRAPH_OPS_COMPOSITE_H

#include "graph/infer.h"

// Fails unless the tensor has its shape, and a format that the ops take.
pen_status pen_check_operand(const char *op, const pen_tensor *tensor, pen_error *err);

// Fails unless `out` has this shape, but for leading dimensions of 1, or is still to get one.
pen_status pen_check_result_shape(const char *op, const pen_tensor *out, const pen_tensor_spec *shape, pen_error *err);

// The same for a node's output and the shape that its rule gives.
pen_status pen_check_output(const pen_node *node, pen_error *err);

// A bit for each of the dimensions, which must all differ. If `dims` is NULL, it is all of them.
pen_status pen_find_dimensions(const char *op, const pen_tensor *tensor, const int32_t *dims, uint32_t count,
                               uint32_t *found, pen_error *err);

// A value that gets its shape and format from the op that writes it.
pen_status pen_composite_result(pen_composite *composite, pen_tensor **value, pen_error *err);

// Replaces `*tensor` by a view of it, which has the shape and order of `spec`, or if that is NULL the view's shape.
pen_status pen_composite_view(pen_composite *composite, const pen_tensor **tensor, const pen_strided *view,
                              const pen_tensor_spec *spec, pen_error *err);

// Replaces `*tensor` by its conversion to a format, unless it has that one; or by a function of it.
pen_status pen_composite_cast(pen_composite *composite, const pen_tensor **tensor, pen_format format, pen_error *err);
pen_status pen_composite_apply(pen_composite *composite, const pen_tensor **tensor, pen_function function,
                               pen_error *err);

// Has a node that works along the last dimension work along `dim`, by swapping the two in its inputs and its output.
// The swapped tensors are stored in `order`.
pen_status pen_composite_along(pen_composite *composite, pen_node node, uint32_t dim, pen_storage_order order,
                               pen_error *err);

// The same as a whole op, for a node with one input and a result of that shape.
pen_status pen_append_along(pen_program *program, pen_node node, int32_t dim, pen_error *err);

#endif
