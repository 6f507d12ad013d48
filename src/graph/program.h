// A program as the host keeps it: the nodes as they were recorded, and the steps that they last compiled to.
#ifndef PEN_GRAPH_PROGRAM_H
#define PEN_GRAPH_PROGRAM_H

#include "graph/node.h"
#include "runtime/run.h"

struct pen_program {
    pen_device *device;
    PEN_ARRAY(pen_node) nodes;     // each holds its tensors
    PEN_ARRAY(pen_tensor *) bound; // for the caller's kernels
    bool optimized;

    bool compiled;     // `steps` are those of the nodes
    uint32_t pool_top; // of the callers' tensors in L1, when it was compiled
    pen_steps steps;

    bool submitted; // and not yet waited for
    pen_run run;
};

// Runs the node's lowering in checking mode.
pen_status pen_node_check(pen_device *device, const pen_node *node, pen_error *err);

#endif
