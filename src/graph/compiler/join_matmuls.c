// Products of one left operand become one product, whose columns their readers view. That reads the left operand once,
// and pays once for a step's start and end.
#include <string.h>

#include "graph/compiler/calls.h"
#include "graph/compiler/passes.h"
#include "ops/op.h"
#include "ops/strided.h"

enum {
    REACH = 32,                   // nodes after the first product among which the others are looked for
    MOST_WEIGHT_VALUES = 1 << 20, // a larger weight gains more from being read bank by bank, which needs it alone
};

// The product's bias, whichever input it is.
static const pen_tensor *bias_of(const pen_node *node) {
    return node->in[PEN_MATMUL_ADDEND_INPUT] ? node->in[PEN_MATMUL_ADDEND_INPUT] : node->in[PEN_MATMUL_BIAS_INPUT];
}

static bool is_joinable(const pen_graph *graph, const pen_node *node) {
    if (node->kind != PEN_NODE_matmul || node->in[pen_matmul_right_input(1)])
        return false;
    const pen_tensor *out = node->out[0], *right = node->in[PEN_MATMUL_RIGHT_INPUT], *bias = bias_of(node);
    pen_fidelity fidelity = pen_matmul_fidelity(node->in[0]->spec.format, right->spec.format, &node->matmul.options);
    return fidelity != PEN_FIDELITY_IEEE && pen_facts_of(graph, out)->is_value && pen_tensor_is_whole(out) &&
           pen_is_plain_float(out) && out->tiles.rows > 1 && out->tiles.cols % PEN_TILE == 0 &&
           !pen_tensor_is_quantized(right) && right->tiles.batches == 1 &&
           pen_spec_values(&right->spec) <= MOST_WEIGHT_VALUES &&
           !(node->in[PEN_MATMUL_ADDEND_INPUT] && node->in[PEN_MATMUL_BIAS_INPUT]) &&
           (!bias || pen_op_is_vector(bias, out->tiles.cols));
}

static bool are_alike(const pen_node *a, const pen_node *b) {
    const pen_matmul_options *x = &a->matmul.options, *y = &b->matmul.options;
    return a->in[0] == b->in[0] && a->in[1]->spec.format == b->in[1]->spec.format && !bias_of(a) == !bias_of(b) &&
           a->out[0]->spec.format == b->out[0]->spec.format && a->out[0]->spec.rank == b->out[0]->spec.rank &&
           x->fidelity == y->fidelity && x->bf16_sums == y->bf16_sums && x->cores == y->cores &&
           x->transpose_right == y->transpose_right &&
           // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): an expression's unused bytes are zero
           memcmp(&a->matmul.epilogue, &b->matmul.epilogue, sizeof a->matmul.epilogue) == 0;
}

// Whether the tensor holds before `first` what the later `reader` finds in it.
static bool is_ready(const pen_graph *graph, const pen_tensor *tensor, const pen_instruction *first,
                     const pen_instruction *reader) {
    for (const pen_instruction *at = first; at != reader; at = at->next)
        if (at == pen_facts_of(graph, tensor)->producer)
            return false;
    return pen_graph_is_unwritten(graph, tensor, first, reader);
}

// The node that prepares a weight from tensors that stay as they are between the two, as its transpose does; or NULL.
static pen_instruction *movable_producer(const pen_graph *graph, const pen_tensor *weight, const pen_instruction *first,
                                         const pen_instruction *reader) {
    pen_instruction *view = pen_graph_sole_producer(graph, weight, PEN_NODE_view);
    return view && is_ready(graph, view->node.in[0], first, reader) ? view : NULL;
}

// Whether `first` would find in the later product's inputs what that finds, once their producers have moved.
static bool can_hoist(const pen_graph *graph, const pen_instruction *first, const pen_instruction *later) {
    PEN_FOR_INPUTS (slot, &later->node)
        if (!is_ready(graph, *slot, first, later) && !movable_producer(graph, *slot, first, later))
            return false;
    return true;
}

static void hoist_producers(pen_graph *graph, pen_instruction *first, const pen_instruction *later) {
    PEN_FOR_INPUTS (slot, &later->node) {
        if (is_ready(graph, *slot, first, later))
            continue;
        pen_instruction *view = movable_producer(graph, *slot, first, later);
        view->previous->next = view->next;
        view->next->previous = view->previous;
        *(first->previous ? &first->previous->next : &graph->first) = view;
        view->previous = first->previous;
        view->next = first;
        first->previous = view;
    }
}

// The joined product goes before the first, and each of the products becomes a view of its columns.
static void join(pen_graph *graph, pen_instruction *const *products, uint32_t count) {
    pen_node node = {PEN_NODE_matmul, .in = {products[0]->node.in[0]}, .matmul = products[0]->node.matmul};
    pen_tensor_spec spec = products[0]->node.out[0]->spec;
    size_t *cols = &spec.shape[spec.rank - 1];
    *cols = 0;
    for (uint32_t i = 0; i < count; i++) {
        node.in[pen_matmul_right_input(i)] = products[i]->node.in[PEN_MATMUL_RIGHT_INPUT];
        node.in[pen_matmul_bias_input(i)] = bias_of(&products[i]->node);
        *cols += products[i]->node.out[0]->tiles.cols;
    }
    node.out[0] = pen_graph_value(graph, spec);
    if (!node.out[0] || !pen_graph_insert(graph, products[0], &node))
        return;
    pen_strided view = pen_strided_of(&spec);
    for (uint32_t i = 0; i < count; i++) {
        pen_tensor *part = products[i]->node.out[0];
        view.shape[view.rank - 1] = part->tiles.cols;
        pen_graph_replace(graph, products[i],
                          &(pen_node){PEN_NODE_view, .out = {part}, .in = {node.out[0]}, .layout = {view}});
        view.offset += part->tiles.cols;
    }
}

void pen_join_matmuls(pen_graph *graph) {
    bool has_joined = false;
    PEN_FOR_INSTRUCTIONS (first, graph) {
        if (!is_joinable(graph, &first->node))
            continue;
        pen_instruction *products[PEN_MATMUL_MOST_JOINED] = {first}, *at = first->next;
        uint32_t count = 1;
        for (uint32_t distance = 0; at && distance < REACH && count < PEN_COUNT(products); distance++, at = at->next)
            if (is_joinable(graph, &at->node) && are_alike(&first->node, &at->node) && can_hoist(graph, first, at)) {
                hoist_producers(graph, first, at);
                products[count++] = at;
            }
        if (count > 1)
            join(graph, products, count);
        has_joined |= count > 1;
    }
    if (has_joined && !graph->out_of_memory)
        pen_share_views(graph);
}
