// A paged KV cache, written the plain way:
//
//     attention(q, reshape(key_pages[table]), reshape(value_pages[table]))
//
// The step for one query takes the table and reads the pages where they lie, so nothing is gathered.
#include "graph/compiler/passes.h"
#include "graph/compiler/reshapes.h"

// The node that picks the matrices which, one below another, are all of `rows`; or NULL.
static const pen_node *find_pages(const pen_graph *graph, const pen_tensor *rows, const pen_instruction *root) {
    const pen_instruction *pick = pen_graph_producer(graph, pen_graph_unreshaped(graph, rows), PEN_NODE_index_select);
    if (!pick || pick->node.layout.dim || !pen_graph_can_delay(graph, pick, root))
        return NULL;
    const pen_tensor *pool = pick->node.in[0];
    return pool->spec.rank == 3 && pool->spec.format == rows->spec.format && rows->tiles.rows % PEN_TILE == 0
               ? &pick->node
               : NULL;
}

void pen_match_pages(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        if (at->node.kind != PEN_NODE_attention)
            continue;
        pen_attention_spec spec = pen_attention_spec_of(&at->node);
        const pen_node *keys = find_pages(graph, spec.keys, at);
        const pen_node *values = spec.values ? find_pages(graph, spec.values, at) : NULL;
        if (!keys || !values || keys->in[1] != values->in[1])
            continue;
        spec.paged_keys = spec.keys->tiles.rows;
        spec.page_table = keys->in[1];
        spec.keys = keys->in[0];
        spec.values = values->in[0];
        pen_node node = pen_attention_node(at->node.out[0], &spec);
        pen_graph_try(graph, at, &node);
    }
}
