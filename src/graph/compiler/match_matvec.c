// Products of one row and a matrix of weights. Each becomes a matvec node (ops/matvec.h), which then takes in:
//
//     silu(x @ gate) * (x @ up)     an expression of such products, or of their columns, and of other rows
//     x @ q, x @ k, x @ v           other products of the same row
//     rms_norm(x) @ w               the norm that makes the row
//     x @ index_select(w, 0, i)     the choice of one matrix from a batch, such as an expert's
#include <string.h>

#include "graph/compiler/calls.h"
#include "graph/compiler/passes.h"
#include "graph/compiler/reshapes.h"
#include "ops/op.h"

enum { LEFT = PEN_MATVEC_LEFT_INPUT, INDICES = PEN_MATVEC_INDICES_INPUT, FIRST = PEN_MATVEC_FIRST_OPERAND };
enum { FARTHEST_SIBLING = 32 }; // nodes

// Whether two nodes multiply in the same way, so that one step could do the products of both.
static bool multiply_alike(const pen_node *a, const pen_node *b) {
    return a->in[LEFT] == b->in[LEFT] && a->matvec.fidelity == b->matvec.fidelity && a->in[INDICES] == b->in[INDICES] &&
           a->matvec.index_number == b->matvec.index_number &&
           memcmp(&a->matvec.slots, &b->matvec.slots, sizeof a->matvec.slots) == 0;
}

// The new node multiplies as `like` does.
static bool try_expression(pen_graph *graph, pen_instruction *at, const pen_node *like,
                           const pen_bound_expression *bound) {
    pen_node node = {PEN_NODE_matvec, .out = {at->node.out[0]},
                     .in = {[LEFT] = like->in[LEFT], [INDICES] = like->in[INDICES]}, .matvec = like->matvec};
    node.matvec.expression = bound->expression;
    for (uint32_t i = 0; i < bound->expression.operand_count; i++)
        node.in[FIRST + i] = (const pen_tensor *)bound->operands[i]; // NOLINT(performance-no-int-to-ptr)
    return pen_graph_try(graph, at, &node);
}

// If `right` is one matrix that an index picks from a batch, gives the batch, and `product` the index. That may be a
// view of one among several.
static const pen_tensor *take_index(const pen_graph *graph, const pen_instruction *at, const pen_tensor *right,
                                    pen_node *product) {
    const pen_instruction *choice =
        pen_graph_producer(graph, pen_graph_unreshaped(graph, right), PEN_NODE_index_select);
    if (!choice || !pen_graph_can_delay(graph, choice, at))
        return right;
    const pen_tensor *batch = choice->node.in[0], *index = choice->node.in[1];
    if (batch->spec.rank != 3 || choice->node.layout.dim != 0 || pen_spec_values(&index->spec) != 1 ||
        (right->spec.format != batch->spec.format && right->spec.format != pen_op_element_format(batch)))
        return right;
    const pen_instruction *view = pen_graph_producer(graph, index, PEN_NODE_view);
    bool reads_source = view && view->node.in[0]->spec.format == index->spec.format &&
                        view->node.layout.view.offset <= UINT32_MAX && pen_graph_can_delay(graph, view, at);
    product->in[INDICES] = reads_source ? view->node.in[0] : index;
    product->matvec.index_number = reads_source ? view->node.layout.view.offset : 0;
    return batch;
}

// The expression is epilogue(product + addend + bias).
static void take_matmul(pen_graph *graph, pen_instruction *at) {
    const pen_node *node = &at->node;
    const pen_matmul_options *options = &node->matmul.options;
    const pen_tensor *left = node->in[PEN_MATMUL_LEFT_INPUT];
    if (left->tiles.rows != 1 || options->transpose_right || options->bf16_sums || options->cores)
        return;
    pen_node product = {.in = {pen_graph_unreshaped(graph, left)}, .matvec.fidelity = options->fidelity};
    const pen_tensor *weights = take_index(graph, at, node->in[PEN_MATMUL_RIGHT_INPUT], &product);
    if (!pen_matvec_is_weights(weights))
        return;
    pen_bound_expression sums = {.operands = {(uintptr_t)weights}}, whole = {node->matmul.epilogue};
    uint8_t terms[2] = {pen_expression_operand(&sums.expression, 0, PEN_FP32)};
    for (uint32_t input = PEN_MATMUL_ADDEND_INPUT; input <= PEN_MATMUL_BIAS_INPUT; input++) {
        const pen_tensor *row = node->in[input];
        if (!row)
            continue;
        uint32_t slot = sums.expression.operand_count;
        sums.operands[slot] = (uintptr_t)row;
        terms[1] = pen_expression_operand(&sums.expression, slot, row->spec.format);
        uint8_t sum;
        if (pen_matvec_is_weights(row) || pen_expression_apply(&sums.expression, PEN_ADD, terms, &sum, NULL) != PEN_OK)
            return;
        terms[0] = sum;
    }
    if (!whole.expression.term_count)
        whole = sums;
    else if (!pen_expression_substitute(&whole, 0, &sums))
        return;
    try_expression(graph, at, &product, &whole);
}

// The matvec node that makes the tensor, or the value that it is columns of, if only `root` reads that.
static const pen_node *product_for(const pen_graph *graph, const pen_tensor *tensor, const pen_instruction *root) {
    const pen_facts *facts = pen_facts_of(graph, tensor);
    const pen_instruction *product = facts->producer;
    uint32_t readers = 0;
    PEN_FOR_INPUTS (slot, &root->node)
        readers += (*slot)->storage == tensor->storage;
    bool is_it = product && product->node.kind == PEN_NODE_matvec && product->node.out[0] == facts->tensor &&
                 readers == facts->readers &&
                 (!product->node.matvec.slots.have_own_out || pen_tensor_is_whole(tensor)) &&
                 pen_graph_can_delay(graph, product, root);
    return is_it ? &product->node : NULL;
}

// The product's expression for those columns of its output that `part` views.
static pen_bound_expression columns_of(pen_graph *graph, const pen_node *product, const pen_tensor *part) {
    pen_bound_expression bound = {product->matvec.expression};
    for (uint32_t i = 0; i < bound.expression.operand_count; i++) {
        const pen_tensor *operand = product->in[FIRST + i];
        pen_window window = {PEN_SHAPE(operand->tiles.batches, operand->tiles.rows, part->tiles.cols),
                             .tile_col = part->tiles.first_tile_col};
        bool is_all = part->tiles.cols == product->out[0]->tiles.cols;
        bound.operands[i] = (uintptr_t)(is_all ? operand : pen_graph_window(graph, operand, &window));
    }
    return bound;
}

static uint32_t slot_of(const pen_bound_expression *bound, const pen_tensor *tensor) {
    uint32_t slot = 0;
    while (slot < bound->expression.operand_count && bound->operands[slot] != (uintptr_t)tensor)
        slot++;
    return slot;
}

// The products of another left row than the first one's stay as they are, and are rows to this node.
static void take_expression(pen_graph *graph, pen_instruction *at) {
    if (at->node.out[0]->tiles.rows != 1)
        return;
    const pen_tensor *const *in = at->node.in;
    pen_bound_expression whole = {at->node.elementwise.expression};
    for (uint32_t i = 0; i < at->node.elementwise.expression.operand_count; i++) {
        if (pen_matvec_is_weights(in[i]))
            return;
        whole.operands[i] = (uintptr_t)in[i];
    }
    const pen_node *first = NULL;
    for (uint32_t i = 0; i < at->node.elementwise.expression.operand_count; i++) {
        const pen_node *product = product_for(graph, in[i], at);
        uint32_t slot = slot_of(&whole, in[i]);
        if (!product || slot == whole.expression.operand_count || (first && !multiply_alike(product, first)))
            continue;
        pen_bound_expression inner = columns_of(graph, product, in[i]);
        if (!pen_expression_substitute(&whole, slot, &inner))
            return;
        first = product;
    }
    if (first)
        try_expression(graph, at, first, &whole);
}

// Whether the later node `from` would read and write the same if it ran as a part of `to`.
static bool can_advance(const pen_instruction *from, const pen_instruction *to) {
    for (const pen_instruction *at = to; at != from; at = at->next) {
        PEN_FOR_WRITTEN (written, &at->node)
            PEN_FOR_INPUTS (read, &from->node)
                if ((*written)->storage == (*read)->storage && !at->is_folded)
                    return false;
        PEN_FOR_TENSORS (used, &at->node)
            if ((*used)->storage == from->node.out[0]->storage)
                return false;
        if (at->node.kind == PEN_NODE_launch)
            return false;
    }
    return true;
}

static bool are_siblings(const pen_node *a, const pen_node *b) {
    const pen_expression *first = &a->matvec.expression, *second = &b->matvec.expression;
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): constants are told apart by their bits
    return multiply_alike(a, b) && memcmp(first, second, sizeof *first) == 0;
}

static void take_siblings(pen_graph *graph, pen_instruction *at) {
    uint32_t operands = at->node.matvec.expression.operand_count, parts = 1, distance = 0;
    for (pen_instruction *later = at->next; later && distance < FARTHEST_SIBLING; later = later->next, distance++) {
        if (parts == PEN_MATVEC_PARTS || FIRST + (parts + 1) * operands > PEN_NODE_INPUTS)
            return;
        if (later->node.kind != PEN_NODE_matvec || !are_siblings(&at->node, &later->node) || !can_advance(later, at))
            continue;
        pen_node node = at->node;
        node.out[parts] = later->node.out[0];
        for (uint32_t i = 0; i < operands; i++)
            node.in[FIRST + parts * operands + i] = later->node.in[FIRST + i];
        if (!pen_graph_try(graph, at, &node))
            continue;
        pen_graph_remove(graph, later);
        parts++;
    }
}

static void take_norm(pen_graph *graph, pen_instruction *at) {
    const pen_tensor *normed = at->node.in[LEFT];
    const pen_instruction *norm = pen_graph_sole_producer(graph, normed, PEN_NODE_rms_norm);
    if (!norm || !pen_graph_can_delay(graph, norm, at))
        return;
    pen_node node = at->node;
    node.in[LEFT] = norm->node.in[0];
    node.in[PEN_MATVEC_NORM_WEIGHT_INPUT] = norm->node.in[1];
    node.matvec.normalizes = true;
    node.matvec.epsilon = norm->node.rows.epsilon;
    node.matvec.normed_format = normed->spec.format;
    pen_graph_try(graph, at, &node);
}

void pen_match_matvecs(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph)
        if (at->node.kind == PEN_NODE_matmul)
            take_matmul(graph, at);
        else if (at->node.kind == PEN_NODE_elementwise)
            take_expression(graph, at);
    PEN_FOR_INSTRUCTIONS (at, graph)
        if (at->node.kind == PEN_NODE_matvec) {
            take_siblings(graph, at);
            take_norm(graph, at);
        }
}
