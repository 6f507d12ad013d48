// Which nodes need only run once, and the order in which each value is stored.
#include "graph/compiler/passes.h"

// Only the ops that prepare weights, positions and masks are folded, and only if their result is small, or takes no
// more memory than their inputs do, or for padding little more. A band is the form that a convolution's kernel needs.
bool pen_can_fold(const pen_node *node) {
    enum { MOST_GROWTH = 4, FEW_VALUES = 1 << 20 };
    bool is_small = node->out[0] && pen_spec_values(&node->out[0]->spec) <= FEW_VALUES;
    switch (node->kind) {
    case PEN_NODE_count:
    case PEN_NODE_index_select:
    case PEN_NODE_embedding:
    case PEN_NODE_gather:
    case PEN_NODE_concatenate:
    case PEN_NODE_reduce:
    case PEN_NODE_resample: return is_small;
    case PEN_NODE_band: return true;
    case PEN_NODE_pad: return pen_spec_values(&node->out[0]->spec) <= MOST_GROWTH * pen_spec_values(&node->in[0]->spec);
    case PEN_NODE_view:
    case PEN_NODE_copy:
    case PEN_NODE_elementwise: break;
    default: return false;
    }
    uint64_t input_values = 0;
    PEN_FOR_INPUTS (slot, node)
        input_values += pen_spec_values(&(*slot)->spec);
    return is_small || pen_spec_values(&node->out[0]->spec) <= input_values;
}

static bool can_fold(const pen_graph *graph, const pen_node *node) {
    PEN_FOR_INPUTS (slot, node)
        if (!pen_facts_of(graph, *slot)->is_constant)
            return false;
    return pen_can_fold(node) && pen_facts_of(graph, node->out[0])->is_value;
}

void pen_fold_constants(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        at->is_folded = can_fold(graph, &at->node);
        if (!at->is_folded)
            continue;
        pen_facts_of(graph, at->node.out[0])->is_constant = true;
        // What the host knows of a weight's values holds for their rearrangement too.
        const pen_tensor *in = at->node.in[0], *out = at->node.out[0];
        if (at->node.kind == PEN_NODE_view && out->spec.format == in->spec.format) {
            out->storage->kernels_may_write = in->storage->kernels_may_write;
            out->storage->magnitude = in->storage->magnitude;
        }
    }
}

// The order that a node would rather find an input in. PEN_STORE_AUTO if any will do.
static pen_storage_order wanted_order(const pen_node *node, uint32_t input) {
    if (pen_ops[node->kind].traits & PEN_WANTS_ROWS && input == 0)
        return PEN_STORE_ROWS;
    for (uint32_t i = 0; node->kind == PEN_NODE_matmul && i < PEN_MATMUL_MOST_JOINED; i++)
        if (input == pen_matmul_right_input(i) && node->in[input]->tiles.batches == 1)
            return PEN_STORE_TILE_COLUMNS;
    return PEN_STORE_AUTO;
}

// A copy costs the same into any order, so its result takes the one that all its readers want. A value's `scratch` has
// a bit for each order that some reader does.
void pen_choose_layouts(pen_graph *graph) {
    for (size_t i = 0; i < graph->facts.count; i++)
        graph->facts.items[i]->scratch = 0;
    PEN_FOR_INSTRUCTIONS (at, graph)
        for (uint32_t i = 0; i < PEN_NODE_INPUTS; i++)
            if (at->node.in[i])
                pen_facts_of(graph, at->node.in[i])->scratch |= 1u << wanted_order(&at->node, i);
    PEN_FOR_INSTRUCTIONS (at, graph) {
        pen_tensor *out = at->node.out[0];
        if (at->node.kind != PEN_NODE_view && !at->is_folded)
            continue;
        const pen_facts *facts = pen_facts_of(graph, out);
        pen_tensor_spec spec = out->spec;
        spec.order = facts->scratch == 1u << PEN_STORE_ROWS ? PEN_STORE_ROWS : spec.order;
        if (facts->scratch == 1u << PEN_STORE_TILE_COLUMNS && at->is_folded)
            spec.order = PEN_STORE_TILE_COLUMNS;
        if (facts->is_value && out->storage->references == 1)
            pen_tensor_redeclare(out, &spec, NULL); // a format that has no such order keeps its own
    }
}

static void want_shards(pen_graph *graph, const pen_tensor *images) {
    pen_facts *facts = images ? pen_facts_of(graph, images) : NULL;
    if (facts && facts->is_value && !facts->is_constant && pen_suits_shards(facts->tensor))
        facts->is_sharded = true;
}

void pen_choose_shards(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        const pen_node *node = &at->node;
        if (node->kind != PEN_NODE_convolution && node->kind != PEN_NODE_max_pool && node->kind != PEN_NODE_unfold)
            continue;
        want_shards(graph, node->out[0]);
        want_shards(graph, node->in[PEN_MATMUL_LEFT_INPUT]);
        want_shards(graph, node->in[PEN_MATMUL_ADDEND_INPUT]);
    }
}
