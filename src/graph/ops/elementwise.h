// What a node of this family holds besides its tensors.
#ifndef PEN_GRAPH_OPS_ELEMENTWISE_H
#define PEN_GRAPH_OPS_ELEMENTWISE_H

#include "ops/elementwise.h"
#include "penrose/ops/elementwise.h"

// The node's input i is the expression's operand i.
typedef struct {
    const char *name; // of the call, for messages; may be NULL
    pen_expression expression;
} pen_elementwise_attributes;

#endif
