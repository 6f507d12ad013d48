// What a node of this family holds besides its tensors.
#ifndef PEN_GRAPH_OPS_ROWS_H
#define PEN_GRAPH_OPS_ROWS_H

#include "ops/rows.h"

typedef struct {
    float epsilon, scale;
    pen_reduction reduction;
} pen_rows_attributes;

#endif
