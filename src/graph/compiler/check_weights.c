// The host does not know the values of a weight that the chip has computed, so a product would check them in every run,
// and could not add its bias on the matrix unit. If they are constant, they are checked once instead.
#include "graph/compiler/passes.h"
#include "ops/op.h"

bool pen_is_computed_constant(const pen_graph *graph, const pen_tensor *tensor) {
    const pen_facts *facts = tensor ? pen_facts_of(graph, tensor) : NULL;
    return facts && facts->is_value && facts->is_constant && facts->tensor == tensor &&
           tensor->storage->kernels_may_write;
}

static void check_once(pen_graph *graph, pen_instruction *before, const pen_tensor *tensor) {
    pen_instruction *check = pen_graph_insert(graph, before, &(pen_node){PEN_NODE_check_range, .in = {tensor}});
    if (!check)
        return;
    check->is_folded = true;
    tensor->storage->kernels_may_write = false;
    tensor->storage->magnitude = PEN_MODERATE;
}

void pen_check_weights(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        const pen_node *node = &at->node;
        const pen_tensor *left = node->in[PEN_MATMUL_LEFT_INPUT], *right = node->in[PEN_MATMUL_RIGHT_INPUT];
        bool is_product =
            node->kind == PEN_NODE_matmul || (node->kind == PEN_NODE_convolution && !node->convolution.is_depthwise);
        if (!is_product || !pen_is_computed_constant(graph, right) ||
            pen_matmul_fidelity(left->spec.format, right->spec.format, &node->matmul.options) == PEN_FIDELITY_IEEE)
            continue;
        check_once(graph, at, right);
        if (pen_is_computed_constant(graph, node->in[PEN_MATMUL_BIAS_INPUT]))
            check_once(graph, at, node->in[PEN_MATMUL_BIAS_INPUT]);
    }
}

pen_status pen_emit_check_range(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_check_range(steps, node->in[0], err);
}
