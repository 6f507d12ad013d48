// What a matmul can do besides its product: take its right operand transposed, add a bias and a residual, and apply an
// expression to the sums. A convolution can do the last three too.
#include "graph/compiler/calls.h"
#include "graph/compiler/passes.h"
#include "ops/op.h"
#include "ops/strided.h"

// A constant's transpose is better computed once, into the layout that suits a weight.
static void take_transpose(pen_graph *graph, pen_instruction *at) {
    const pen_tensor *right = at->node.in[PEN_MATMUL_RIGHT_INPUT];
    const pen_instruction *view = pen_graph_producer(graph, right, PEN_NODE_view);
    if (!view || !pen_graph_can_delay(graph, view, at))
        return;
    const pen_tensor *source = view->node.in[0];
    pen_strided transposed = pen_strided_transposed(&source->spec);
    if (source->spec.rank < 2 || right->spec.format != pen_op_element_format(source) ||
        right->tiles.rows != source->tiles.cols || right->tiles.cols != source->tiles.rows ||
        !pen_op_same_from(right, source, PEN_FIRST_BATCH) || !pen_strided_equal(&transposed, &view->node.layout.view) ||
        (pen_facts_of(graph, source)->is_constant && source->spec.format == right->spec.format))
        return;
    pen_node node = at->node;
    node.in[PEN_MATMUL_RIGHT_INPUT] = source;
    node.matmul.options.transpose_right ^= true;
    pen_graph_try(graph, at, &node);
}

// The product that only `root` reads, as a node that writes root's output.
static bool product_for(const pen_graph *graph, const pen_tensor *value, const pen_instruction *root, pen_node *node) {
    const pen_instruction *product = pen_graph_sole_producer(graph, value, PEN_NODE_matmul);
    product = product ? product : pen_graph_sole_producer(graph, value, PEN_NODE_convolution);
    if (!product || product->node.matmul.epilogue.term_count || !pen_is_plain_float(value) ||
        !pen_op_same_shape(value, root->node.out[0]) || !pen_graph_can_delay(graph, product, root))
        return false;
    *node = product->node;
    node->out[0] = root->node.out[0];
    // Sums in bf16 would round what the separate op keeps.
    return !node->matmul.options.bf16_sums || node->out[0]->spec.format == PEN_BF16;
}

static bool take_addend(pen_graph *graph, pen_instruction *root, const pen_tensor *value, const pen_tensor *addend) {
    pen_node node;
    if (!product_for(graph, value, root, &node))
        return false;
    bool is_vector = pen_op_is_vector(addend, value->tiles.cols);
    const pen_tensor **slots = node.in + PEN_MATMUL_ADDEND_INPUT;
    if (slots[0] && !slots[1] && pen_op_is_vector(slots[0], value->tiles.cols)) {
        slots[1] = slots[0];
        slots[0] = NULL;
    }
    const pen_tensor **free_slot = !slots[0] ? &slots[0] : is_vector && !slots[1] ? &slots[1] : NULL;
    if (!free_slot || !(is_vector || pen_op_same_shape(addend, value)))
        return false;
    *free_slot = addend;
    return pen_graph_try(graph, root, &node);
}

void pen_match_matmuls(pen_graph *graph) {
    _Static_assert(PEN_MATMUL_BIAS_INPUT == PEN_MATMUL_ADDEND_INPUT + 1, "take_addend looks at both");
    PEN_FOR_INSTRUCTIONS (at, graph) {
        pen_call sum;
        if (at->node.kind == PEN_NODE_matmul)
            take_transpose(graph, at);
        else if (pen_call_at(at, &sum) && pen_call_is_binary(&sum, PEN_ADD) &&
                 !take_addend(graph, at, sum.operands[0].tensor, sum.operands[1].tensor))
            take_addend(graph, at, sum.operands[1].tensor, sum.operands[0].tensor);
    }
}

void pen_fuse_epilogues(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        pen_node node;
        if (at->node.kind != PEN_NODE_elementwise || at->node.elementwise.expression.operand_count != 1 ||
            !product_for(graph, at->node.in[0], at, &node))
            continue;
        node.matmul.epilogue = at->node.elementwise.expression;
        pen_graph_try(graph, at, &node);
    }
}
