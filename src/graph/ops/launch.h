// What a node of this family holds besides its tensors.
#ifndef PEN_GRAPH_OPS_LAUNCH_H
#define PEN_GRAPH_OPS_LAUNCH_H

#include "runtime/steps.h"

typedef struct {
    pen_launch launch; // its kernel is held, and its arguments are those below
    uint8_t arguments[PEN_ARGUMENT_BYTES];
} pen_launch_attributes;

#endif
