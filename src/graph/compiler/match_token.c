// One token's way through attention, as one step:
//
//     q = rope(q, angles), k = rope(k, angles)     optional
//     cache_append(cache, k, v), or put_rows(keys, k, index) and put_rows(values, v, index)
//     attention(q, cache), or attention(q, keys, values)
#include <string.h>

#include "graph/compiler/calls.h"
#include "graph/compiler/passes.h"
#include "graph/compiler/reshapes.h"
#include "ops/op.h"

enum { FARTHEST_APPEND = 64 }; // nodes before the attention

// The last node before `root` that changes the tensor's storage, if it is of that kind and could wait until `root`.
static pen_instruction *find_append(const pen_graph *graph, const pen_instruction *root, const pen_tensor *cache,
                                    pen_node_kind kind) {
    pen_instruction *at = root->previous;
    for (uint32_t distance = 0; at && distance < FARTHEST_APPEND; distance++, at = at->previous)
        if (at->node.kind == kind && at->node.state[0]->storage == cache->storage)
            return pen_graph_is_untouched(graph, cache, at, root) && pen_graph_can_delay(graph, at, root) ? at : NULL;
    return NULL;
}

// Whether `part` is the first rows of `whole`, or all of them.
static bool starts(const pen_tensor *whole, const pen_tensor *part) {
    const pen_tiles *a = &whole->tiles, *b = &part->tiles;
    return a->first_tile_row == b->first_tile_row && a->first_tile_col == b->first_tile_col && a->cols == b->cols &&
           a->batches == b->batches && (a->batches > 1 ? a->rows == b->rows : a->rows >= b->rows);
}

static bool take_cache_append(pen_graph *graph, const pen_instruction *root, pen_attention_spec *spec,
                              pen_instruction **append) {
    *append = find_append(graph, root, spec->keys, PEN_NODE_cache_append);
    if (!*append)
        return false;
    const pen_node *node = &(*append)->node;
    const pen_tensor *rows = node->in[0];
    if (!starts(node->state[0], spec->keys) || !pen_op_same_shape(node->state[0], spec->keys) ||
        node->attention.position.offset != spec->position.offset ||
        node->attention.position.variable != spec->position.variable || !pen_op_is_vector(rows, rows->tiles.cols))
        return false;
    spec->token = (pen_attention_token){rows, node->in[1]};
    if (node->in[1])
        return true;
    uint32_t half = rows->tiles.cols / 2;
    if (half % PEN_TILE)
        return false;
    spec->token.keys = pen_graph_window(graph, rows, &(pen_window){PEN_SHAPE(half)});
    spec->token.values = pen_graph_window(graph, rows, &(pen_window){PEN_SHAPE(half), .tile_col = half / PEN_TILE});
    return !graph->out_of_memory;
}

// The attention may have been given only the rows that its mask covers, and the index may lie beyond them.
static bool take_put_rows(const pen_graph *graph, const pen_instruction *root, pen_attention_spec *spec,
                          pen_instruction *appends[2]) {
    appends[0] = find_append(graph, root, spec->keys, PEN_NODE_put_rows);
    appends[1] = find_append(graph, root, spec->values, PEN_NODE_put_rows);
    if (!appends[0] || !appends[1] || !spec->heads)
        return false;
    const pen_node *keys = &appends[0]->node, *values = &appends[1]->node;
    if (keys->in[1] != values->in[1] || !starts(keys->state[0], spec->keys) || !starts(values->state[0], spec->values))
        return false;
    if (!spec->key_count && keys->state[0]->tiles.rows != spec->keys->tiles.rows)
        spec->key_count = spec->keys->tiles.rows - spec->first_key;
    spec->keys = keys->state[0];
    spec->values = values->state[0];
    spec->token = (pen_attention_token){keys->in[0], values->in[0], .indices = keys->in[1]};
    return true;
}

static const pen_node *find_rope(const pen_graph *graph, const pen_instruction *root, const pen_tensor *heads) {
    const pen_instruction *rope = pen_graph_sole_producer(graph, pen_graph_unreshaped(graph, heads), PEN_NODE_rope);
    return rope && pen_is_plain_float(heads) && pen_graph_can_delay(graph, rope, root) ? &rope->node : NULL;
}

static bool try_spec(pen_graph *graph, pen_instruction *root, const pen_attention_spec *spec) {
    pen_node node = pen_attention_node(root->node.out[0], spec);
    return pen_graph_try(graph, root, &node);
}

static bool try_with_rope(pen_graph *graph, pen_instruction *root, pen_attention_spec spec) {
    const pen_node *queries = find_rope(graph, root, spec.queries), *keys = find_rope(graph, root, spec.token.keys);
    if (!queries || !keys || queries->in[1] != keys->in[1] ||
        !pen_op_is_vector(queries->in[0], spec.queries->tiles.cols))
        return false;
    pen_window as_before = {spec.queries->spec.rank};
    memcpy(as_before.shape, spec.queries->spec.shape, sizeof as_before.shape);
    if (pen_op_height(queries->in[0]) != pen_op_height(spec.queries) ||
        !(spec.queries = pen_graph_window(graph, queries->in[0], &as_before)))
        return false;
    spec.token.keys = keys->in[0];
    spec.token.angles = keys->in[1];
    return try_spec(graph, root, &spec);
}

void pen_match_tokens(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        if (at->node.kind != PEN_NODE_attention)
            continue;
        pen_attention_spec spec = pen_attention_spec_of(&at->node);
        pen_instruction *appends[2] = {0};
        if (spec.queries->tiles.rows != 1 ||
            !(spec.values ? take_put_rows(graph, at, &spec, appends) : take_cache_append(graph, at, &spec, appends)) ||
            !(try_with_rope(graph, at, spec) || try_spec(graph, at, &spec)))
            continue;
        for (size_t i = 0; i < PEN_COUNT(appends) && appends[i]; i++)
            pen_graph_remove(graph, appends[i]);
    }
}
