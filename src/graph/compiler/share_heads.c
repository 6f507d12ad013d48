// Keys and values whose heads a view repeats, once for each query head. Attention shares heads itself, so the view need
// not repeat them, and then it seldom has to copy anything.
#include "graph/compiler/passes.h"
#include "ops/op.h"
#include "ops/strided.h"

// Takes the repetition out of the view that makes `heads`, [batches..., heads, rows, width]. Gives how many times it
// repeated each head, or 1 if it is no such view.
static size_t find_repeats(const pen_graph *graph, const pen_tensor *heads, const pen_instruction *user,
                           pen_node *node) {
    const pen_instruction *at = pen_graph_sole_producer(graph, heads, PEN_NODE_view);
    if (!at || heads->spec.rank < 3 || !pen_graph_can_delay(graph, at, user))
        return 1;
    *node = at->node;
    pen_strided *view = &node->layout.view;
    *view = pen_strided_simplified(view);
    size_t head = (size_t)heads->tiles.rows * heads->tiles.cols, inner = 1;
    uint32_t dim = view->rank;
    while (dim && inner < head)
        inner *= view->shape[--dim];
    if (inner != head || !dim-- || view->strides[dim] || pen_op_extent(heads, PEN_FIRST_BATCH) % view->shape[dim])
        return 1;
    size_t repeats = view->shape[dim];
    view->shape[dim] = 1;
    return repeats;
}

static void share_heads(pen_graph *graph, pen_instruction *at) {
    pen_attention_spec spec = pen_attention_spec_of(&at->node);
    pen_node views[2];
    size_t repeats = spec.heads ? 1 : find_repeats(graph, spec.keys, at, &views[0]);
    if (repeats == 1 || find_repeats(graph, spec.values, at, &views[1]) != repeats)
        return;
    for (pen_node *view = views; view < views + PEN_COUNT(views); view++) {
        pen_tensor_spec shared = view->out[0]->spec;
        shared.shape[shared.rank - 3] /= repeats;
        if (!(view->out[0] = pen_graph_value(graph, shared)) || !pen_graph_insert(graph, at, view))
            return;
    }
    spec.keys = views[0].out[0];
    spec.values = views[1].out[0];
    pen_node node = pen_attention_node(at->node.out[0], &spec);
    pen_graph_try(graph, at, &node);
}

void pen_share_heads(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph)
        if (at->node.kind == PEN_NODE_attention)
            share_heads(graph, at);
    pen_remove_dead_nodes(graph); // views that attention would not take
}
