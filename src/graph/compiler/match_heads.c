// An RMS norm of each head, written with the heads as rows: reshape(rms_norm(reshape(x, [..., width]), weight),
// x.shape). Heads that lie side by side need neither copy.
#include "graph/compiler/passes.h"
#include "graph/compiler/reshapes.h"
#include "ops/op.h"

// Whether a view node takes all its input's values in their order, and in their format.
static bool is_reshape(const pen_node *node) {
    const pen_strided *view = &node->layout.view;
    uint64_t count = 1;
    for (uint32_t i = view->rank; i--;) {
        if (view->shape[i] > 1 && view->strides[i] != count)
            return false;
        count *= view->shape[i];
    }
    return count == pen_spec_values(&node->in[0]->spec) && node->in[0]->spec.format == node->out[0]->spec.format;
}

void pen_match_head_norms(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        if (at->node.kind != PEN_NODE_view || !is_reshape(&at->node))
            continue;
        const pen_instruction *norm =
            pen_graph_sole_producer(graph, pen_graph_unreshaped(graph, at->node.in[0]), PEN_NODE_rms_norm);
        if (!norm || !norm->node.in[1] || !pen_graph_can_delay(graph, norm, at))
            continue;
        const pen_instruction *split =
            pen_graph_producer(graph, pen_graph_unreshaped(graph, norm->node.in[0]), PEN_NODE_view);
        uint32_t width = norm->node.in[0]->tiles.cols;
        if (!split || !is_reshape(&split->node) || !pen_graph_can_delay(graph, split, at) || width % PEN_TILE ||
            !pen_op_is_vector(norm->node.in[1], width) || !pen_op_same_shape(split->node.in[0], at->node.out[0]))
            continue;
        pen_node node = {PEN_NODE_rms_norm_heads, .out = {at->node.out[0]}, .in = {split->node.in[0], norm->node.in[1]},
                         .rows = norm->node.rows};
        pen_graph_try(graph, at, &node);
    }
}
