// What a node of this family holds besides its tensors.
#ifndef PEN_GRAPH_OPS_ELEMENTWISE_H
#define PEN_GRAPH_OPS_ELEMENTWISE_H

#include "ops/elementwise.h"

typedef struct {
    enum { PEN_ADDS, PEN_SUBTRACTS, PEN_MULTIPLIES, PEN_DIVIDES, PEN_SCALES, PEN_FILLS, PEN_APPLIES, PEN_GATES } does;
    pen_function function;
    float factor, offset;
} pen_elementwise_attributes;

#endif
