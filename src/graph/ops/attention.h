// What a node of this family holds besides its tensors.
#ifndef PEN_GRAPH_OPS_ATTENTION_H
#define PEN_GRAPH_OPS_ATTENTION_H

#include "ops/attention.h"

typedef struct {
    pen_number position;
    float scale;
    uint32_t width, first;
} pen_attention_attributes;

#endif
