// What a node of this family holds besides its tensors.
#ifndef PEN_GRAPH_OPS_RECURRENT_H
#define PEN_GRAPH_OPS_RECURRENT_H

#include "ops/recurrent.h"

typedef struct {
    pen_number position;
    pen_function activation;
    float scale;
    bool normalize, heads_alternate;
} pen_recurrent_attributes;

#endif
