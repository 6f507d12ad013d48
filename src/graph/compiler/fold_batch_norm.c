// Folding a constant scale and shift of each channel into the convolution before it, as batch norm is at inference:
//
//     (convolution(x, w) + bias - mean) * scale   becomes   convolution(x, w * scale) + (bias - mean) * scale
//
// The new weight and bias are element-wise nodes of constants, which later passes join and compute only once.
#include "graph/compiler/calls.h"
#include "graph/compiler/passes.h"
#include "ops/op.h"

enum { WEIGHT = PEN_MATMUL_RIGHT_INPUT, BIAS = PEN_MATMUL_BIAS_INPUT };

// `*budget` counts down the nodes that may be looked at.
static bool is_constant_within(const pen_graph *graph, const pen_tensor *tensor, uint32_t *budget) {
    const pen_facts *facts = pen_facts_of(graph, tensor);
    if (facts->is_constant || !facts->producer || !*budget)
        return facts->is_constant;
    const pen_node *node = &facts->producer->node;
    --*budget;
    PEN_FOR_INPUTS (slot, node)
        if (!is_constant_within(graph, *slot, budget))
            return false;
    return pen_can_fold(node);
}

static bool will_be_constant(const pen_graph *graph, const pen_tensor *tensor) {
    uint32_t budget = 64;
    return !tensor || is_constant_within(graph, tensor, &budget);
}

// The convolution that only `root` reads, as a node that writes root's output.
static bool convolution_for(const pen_graph *graph, const pen_tensor *value, const pen_instruction *root,
                            pen_node *node) {
    const pen_instruction *found = pen_graph_sole_producer(graph, value, PEN_NODE_convolution);
    if (!found || !pen_is_plain_float(root->node.out[0]) || !pen_op_same_shape(value, root->node.out[0]) ||
        !pen_graph_can_delay(graph, found, root))
        return false;
    *node = found->node;
    node->out[0] = root->node.out[0];
    return will_be_constant(graph, node->in[WEIGHT]) && will_be_constant(graph, node->in[BIAS]);
}

// Adds a node before `at`. NULL if memory has run out.
static const pen_tensor *compute(pen_graph *graph, pen_instruction *at, pen_tensor_spec spec, pen_function function,
                                 const pen_operand *operands) {
    pen_node node = {PEN_NODE_elementwise, .out = {pen_graph_value(graph, spec)},
                     .elementwise = {pen_function_name(function)}};
    bool is_made = node.out[0] && pen_expression_of(function, operands, pen_function_arity(function), spec.format,
                                                    &node.elementwise.expression, node.in, NULL) == PEN_OK;
    return is_made && pen_graph_insert(graph, at, &node) ? node.out[0] : NULL;
}

// A weight that is rounded to a block float is scaled first.
static const pen_tensor *scale_weight(pen_graph *graph, pen_instruction *at, const pen_tensor *weight,
                                      pen_function function, pen_operand factor) {
    const pen_instruction *rounding = pen_graph_producer(graph, weight, PEN_NODE_copy);
    const pen_tensor *exact = rounding ? rounding->node.in[0] : weight;
    const pen_tensor *scaled = compute(graph, at, exact->spec, function, (pen_operand[]){{exact}, factor});
    if (!rounding || !scaled)
        return scaled;
    pen_node node = {PEN_NODE_copy, .out = {pen_graph_value(graph, weight->spec)}, .in = {scaled}};
    return node.out[0] && pen_graph_insert(graph, at, &node) ? node.out[0] : NULL;
}

static bool is_per_channel(const pen_graph *graph, const pen_tensor *operand, const pen_tensor *out) {
    return !operand || (operand->spec.rank <= 2 && will_be_constant(graph, operand) &&
                        (pen_op_is_vector(operand, out->tiles.cols) || pen_op_is_vector(operand, 1)));
}

// The convolution's sums are operand `index` of the call.
static bool fold_call(pen_graph *graph, pen_call call, uint32_t index) {
    pen_function function = call.function;
    bool scales = function == PEN_MULTIPLY || function == PEN_DIVIDE || function == PEN_MULTIPLY_ADD;
    bool commutes = function == PEN_ADD || function == PEN_MULTIPLY || function == PEN_MULTIPLY_ADD;
    pen_node node;
    if (!(commutes || (!index && (scales || function == PEN_SUBTRACT))) ||
        !convolution_for(graph, call.operands[index].tensor, call.at, &node) ||
        !is_per_channel(graph, call.operands[!index].tensor, node.out[0]) ||
        !is_per_channel(graph, call.operands[2].tensor, node.out[0]))
        return false;
    // An error in the bias is the same at every pixel, so pooling does not average it out. But only a bias in bf16 is
    // added by the matrix unit, which is what a caller who has rounded the weights or named a fidelity wants.
    bool is_exact = node.convolution.is_depthwise || node.in[0]->spec.format == PEN_FP32 ||
                    node.in[WEIGHT]->spec.format == PEN_FP32 ||
                    node.convolution.product.options.fidelity == PEN_FIDELITY_FULL;
    pen_tensor_spec row = {PEN_SHAPE(1, node.out[0]->tiles.cols), is_exact ? PEN_FP32 : PEN_BF16};
    if (scales)
        node.in[WEIGHT] = scale_weight(graph, call.at, node.in[WEIGHT],
                                       function == PEN_DIVIDE ? PEN_DIVIDE : PEN_MULTIPLY, call.operands[!index]);
    call.operands[index] = (pen_operand){node.in[BIAS]};
    if (node.in[BIAS] || !scales || function == PEN_MULTIPLY_ADD)
        node.in[BIAS] = compute(graph, call.at, row, function, call.operands);
    if (node.in[BIAS])
        pen_facts_of(graph, node.in[BIAS])->is_folded_bias = true;
    return pen_graph_try(graph, call.at, &node);
}

// PyTorch normalises bf16 in fp32, between two casts.
static void fold_cast(pen_graph *graph, pen_instruction *at) {
    pen_node node;
    if (convolution_for(graph, at->node.in[0], at, &node) &&
        (node.out[0]->spec.format == PEN_FP32 || node.in[0]->spec.format != PEN_FP32))
        pen_graph_try(graph, at, &node);
}

void pen_fold_batch_norms(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        pen_call call;
        bool is_call = pen_call_at(at, &call);
        if (at->node.kind == PEN_NODE_copy || (is_call && call.function == PEN_CAST))
            fold_cast(graph, at);
        else if (is_call && !fold_call(graph, call, 0))
            fold_call(graph, call, 1);
    }
    // What is left of a convolution of single pixels is a matmul, which other passes know. A tall one does better
    // with its images in shards.
    PEN_FOR_INSTRUCTIONS (at, graph)
        if (at->node.kind == PEN_NODE_convolution && !at->node.convolution.is_depthwise &&
            !at->node.convolution.is_banded && pen_sliding_is_pointwise(&at->node.convolution.sliding) &&
            !pen_suits_shards(at->node.out[0]))
            at->node.kind = PEN_NODE_matmul;
}

// Beside a residual, a bias in fp32 would take a step of its own.
void pen_round_folded_biases(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        pen_node node = at->node;
        bool is_product = node.kind == PEN_NODE_matmul || node.kind == PEN_NODE_convolution;
        if (!is_product || !node.in[PEN_MATMUL_ADDEND_INPUT] || !node.in[BIAS] ||
            !pen_facts_of(graph, node.in[BIAS])->is_folded_bias || node.in[BIAS]->spec.format != PEN_FP32 ||
            node.in[0]->spec.format == PEN_FP32 || node.in[WEIGHT]->spec.format == PEN_FP32)
            continue;
        pen_tensor_spec spec = node.in[BIAS]->spec;
        spec.format = PEN_BF16;
        if ((node.in[BIAS] = compute(graph, at, spec, PEN_IDENTITY, (pen_operand[]){{node.in[BIAS]}})))
            pen_graph_try(graph, at, &node);
    }
}
