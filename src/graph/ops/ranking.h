// What a node of this family holds besides its tensors.
#ifndef PEN_GRAPH_OPS_RANKING_H
#define PEN_GRAPH_OPS_RANKING_H

#include "ops/ranking.h"

typedef struct {
    pen_sampling sampling;
} pen_ranking_attributes;

#endif
