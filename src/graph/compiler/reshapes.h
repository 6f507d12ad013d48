// For patterns that look through a reshape, which by then is a window with no node of its own.
#ifndef PEN_GRAPH_COMPILER_RESHAPES_H
#define PEN_GRAPH_COMPILER_RESHAPES_H

#include "graph/compiler/graph.h"

// The value of which `tensor` views all the tiles; else `tensor` itself.
static inline const pen_tensor *pen_graph_unreshaped(const pen_graph *graph, const pen_tensor *tensor) {
    const pen_facts *facts = pen_facts_of(graph, tensor);
    return facts->is_value && pen_tensor_is_whole(tensor) ? facts->tensor : tensor;
}

#endif
