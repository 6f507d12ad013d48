// The rules for the shapes and formats of results. A rule that only one family uses may stand in that family's file.
#ifndef PEN_GRAPH_INFER_H
#define PEN_GRAPH_INFER_H

#include "graph/node.h"

#define PEN_OP_RULE(name, rule, traits) pen_inference pen_infer_##rule;
PEN_OPS(PEN_OP_RULE) // NOLINT(readability-redundant-declaration): ops share rules

// As the input, but for a last dimension of 1.
pen_inference pen_infer_row_values;

// The format of a float result: fp32 if the operand is, and else bf16.
static inline pen_format pen_result_format(const pen_tensor *operand) {
    return operand->spec.format == PEN_FP32 ? PEN_FP32 : PEN_BF16;
}

// A dimension that may count from the last, as counted from the first. A scalar has the dimensions 0 and -1.
pen_status pen_find_dimension(const char *op, const pen_tensor *tensor, int32_t dim, uint32_t *found, pen_error *err);

void pen_spec_copy_shape(pen_tensor_spec *to, const pen_tensor_spec *from);
bool pen_spec_same_shape(const pen_tensor_spec *a, const pen_tensor_spec *b);

// Widens `shape` so that `other` broadcasts to it, as in NumPy. False if it cannot.
bool pen_spec_broadcast(pen_tensor_spec *shape, const pen_tensor_spec *other);

#endif
