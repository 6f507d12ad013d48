// What a node of this family holds besides its tensors.
#ifndef PEN_GRAPH_OPS_LAYOUT_H
#define PEN_GRAPH_OPS_LAYOUT_H

#include "ops/layout.h"

typedef struct {
    pen_strided view;
    pen_number first;
    pen_padding padding;
    uint32_t dim, flipped; // the second has a bit for each dimension
} pen_layout_attributes;

#endif
