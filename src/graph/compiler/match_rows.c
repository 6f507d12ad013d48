// Norms and softmax that were written out of their parts:
//
//     x * rsqrt(mean(x * x) + epsilon), or x / sqrt(...)    rms_norm(x)
//     rms_norm(x - mean(x))                                 layer_norm(x)
//     norm(x) * weight, layer_norm(x) + bias                the same norm, with its weight or bias
//     bf16(norm(fp32(x)))                                   the norm, which reads and writes bf16
//     e / sum(e), where e = exp(x - max(x))                 softmax(x)
#include "graph/compiler/calls.h"
#include "graph/compiler/passes.h"
#include "ops/op.h"

enum { WEIGHT = 1, BIAS };

// Each of these gives the x of which `value` is that function, or NULL. `root` is the node that would then read x.

static const pen_tensor *reduced(const pen_graph *graph, const pen_tensor *value, pen_reduction reduction,
                                 const pen_instruction *root) {
    const pen_instruction *at = pen_graph_producer(graph, value, PEN_NODE_reduce);
    bool is_it = at && at->node.rows.reduction == reduction && pen_is_plain_float(value);
    return is_it && pen_graph_can_delay(graph, at, root) ? at->node.in[0] : NULL;
}

static const pen_tensor *applied(const pen_graph *graph, const pen_tensor *value, pen_function function,
                                 const pen_instruction *root) {
    pen_call call;
    return pen_call_of(graph, value, root, &call) && call.function == function ? call.operands[0].tensor : NULL;
}

static const pen_tensor *squared(const pen_graph *graph, const pen_tensor *value, const pen_instruction *root) {
    pen_call call;
    if (!pen_call_of(graph, value, root, &call))
        return NULL;
    const pen_operand *x = &call.operands[0], *other = &call.operands[1];
    bool is_square = call.function == PEN_MULTIPLY ? other->tensor == x->tensor
                                                   : call.function == PEN_POW && !other->tensor && other->scalar == 2;
    return is_square ? x->tensor : NULL;
}

// x less its rows' means, or their maxima.
static const pen_tensor *shifted(const pen_graph *graph, const pen_tensor *value, pen_reduction reduction,
                                 const pen_instruction *root) {
    pen_call call;
    if (!pen_call_of(graph, value, root, &call) || !pen_call_is_binary(&call, PEN_SUBTRACT))
        return NULL;
    const pen_tensor *x = call.operands[0].tensor;
    return reduced(graph, call.operands[1].tensor, reduction, root) == x ? x : NULL;
}

// The operand of a node that only converts between fp32 and bf16, or NULL. A cast and a copy must round.
static const pen_tensor *converted(pen_instruction *at, bool *must_round) {
    pen_call call = {.function = PEN_CAST};
    bool converts = at && (at->node.kind == PEN_NODE_copy ||
                           (pen_call_at(at, &call) && (call.function == PEN_CAST || call.function == PEN_IDENTITY)));
    const pen_tensor *in = converts ? at->node.in[0] : NULL;
    *must_round = call.function == PEN_CAST;
    bool is_plain = in && pen_is_plain_float(in) && pen_is_plain_float(at->node.out[0]);
    return is_plain && pen_op_same_shape(in, at->node.out[0]) ? in : NULL;
}

// The bf16 tensor that `value` is the widening of, or else `value`.
static const pen_tensor *unwidened(const pen_graph *graph, const pen_tensor *value, const pen_instruction *root) {
    const pen_facts *facts = value ? pen_facts_of(graph, value) : NULL;
    bool must_round;
    const pen_tensor *in = facts && facts->tensor == value ? converted(facts->producer, &must_round) : NULL;
    return in && in->spec.format == PEN_BF16 && pen_graph_can_delay(graph, facts->producer, root) ? in : value;
}

// `variance` is mean(x * x) + epsilon, where the two x may each have been centred or widened by a node of its own.
static bool make_rms_norm(pen_graph *graph, pen_instruction *root, const pen_tensor *x, const pen_tensor *variance) {
    pen_call call;
    pen_affine sum;
    if (!pen_call_of(graph, variance, root, &call) || !pen_call_is_affine(&call, &sum) || sum.factor != 1)
        return false;
    const pen_tensor *measured = squared(graph, reduced(graph, sum.tensor, PEN_MEAN, root), root);
    const pen_tensor *uncentred = shifted(graph, x, PEN_MEAN, root);
    if (unwidened(graph, measured, root) != unwidened(graph, x, root) &&
        (!uncentred || shifted(graph, measured, PEN_MEAN, root) != uncentred))
        return false;
    pen_node norm = {PEN_NODE_rms_norm, .out = {root->node.out[0]}, .in = {x}, .rows.epsilon = (float)sum.offset};
    return pen_graph_try(graph, root, &norm);
}

static void match_rms_norm(pen_graph *graph, const pen_call *call) {
    const pen_tensor *a = call->operands[0].tensor, *b = call->operands[1].tensor;
    if (pen_call_is_binary(call, PEN_DIVIDE))
        make_rms_norm(graph, call->at, a, applied(graph, b, PEN_SQRT, call->at));
    else if (pen_call_is_binary(call, PEN_MULTIPLY) &&
             !make_rms_norm(graph, call->at, a, applied(graph, b, PEN_RSQRT, call->at)))
        make_rms_norm(graph, call->at, b, applied(graph, a, PEN_RSQRT, call->at));
}

static void match_layer_norm(pen_graph *graph, pen_instruction *at) {
    pen_node norm = at->node;
    norm.kind = PEN_NODE_layer_norm;
    norm.in[0] = shifted(graph, at->node.in[0], PEN_MEAN, at);
    if (norm.in[0])
        pen_graph_try(graph, at, &norm);
}

static bool take_vector(pen_graph *graph, pen_instruction *root, const pen_tensor *normed, const pen_tensor *vector,
                        uint32_t input) {
    const pen_instruction *at = pen_graph_sole_producer(graph, normed, PEN_NODE_layer_norm);
    if (!at && input == WEIGHT)
        at = pen_graph_sole_producer(graph, normed, PEN_NODE_rms_norm);
    if (!at || at->node.in[input] || at->node.in[BIAS] || !pen_is_plain_float(normed) ||
        !pen_graph_can_delay(graph, at, root))
        return false;
    pen_node norm = at->node;
    norm.out[0] = root->node.out[0];
    norm.in[input] = vector;
    return pen_graph_try(graph, root, &norm);
}

static void match_weight_or_bias(pen_graph *graph, const pen_call *call) {
    const pen_tensor *a = call->operands[0].tensor, *b = call->operands[1].tensor;
    uint32_t input = pen_call_is_binary(call, PEN_MULTIPLY) ? WEIGHT : pen_call_is_binary(call, PEN_ADD) ? BIAS : 0;
    if (input && !take_vector(graph, call->at, a, b, input))
        take_vector(graph, call->at, b, a, input);
}

static void match_softmax(pen_graph *graph, const pen_call *call) {
    const pen_tensor *terms = call->operands[0].tensor;
    if (!pen_call_is_binary(call, PEN_DIVIDE) || reduced(graph, call->operands[1].tensor, PEN_SUM, call->at) != terms)
        return;
    const pen_tensor *x = shifted(graph, applied(graph, terms, PEN_EXP, call->at), PEN_MAXIMUM, call->at);
    if (x)
        pen_graph_try(graph, call->at, &(pen_node){PEN_NODE_softmax, .out = {call->at->node.out[0]}, .in = {x}});
}

static bool is_norm(const pen_instruction *at) {
    return at && (at->node.kind == PEN_NODE_rms_norm || at->node.kind == PEN_NODE_layer_norm);
}

static void take_widening(pen_graph *graph, pen_instruction *at) {
    pen_node norm = at->node;
    norm.in[0] = unwidened(graph, norm.in[0], at);
    if (norm.in[0] != at->node.in[0])
        pen_graph_try(graph, at, &norm);
}

// One that must round is taken only once no weight can join the norm any more.
static void take_narrowing(pen_graph *graph, pen_instruction *root, bool is_last) {
    bool must_round;
    const pen_tensor *wide = converted(root, &must_round);
    const pen_facts *facts = wide ? pen_facts_of(graph, wide) : NULL;
    if (!facts || (must_round && !is_last) || facts->tensor != wide || facts->readers != 1 ||
        wide->spec.format != PEN_FP32 || !is_norm(facts->producer) ||
        !pen_graph_can_delay(graph, facts->producer, root))
        return;
    pen_node norm = facts->producer->node;
    norm.out[0] = root->node.out[0];
    pen_graph_try(graph, root, &norm);
}

void pen_match_row_ops(pen_graph *graph) {
    static void (*const matchers[])(pen_graph *, const pen_call *) = {match_rms_norm, match_weight_or_bias,
                                                                      match_softmax};
    PEN_FOR_INSTRUCTIONS (at, graph) {
        pen_call call;
        for (size_t i = 0; i < PEN_COUNT(matchers) && pen_call_at(at, &call); i++)
            matchers[i](graph, &call);
        if (at->node.kind == PEN_NODE_rms_norm)
            match_layer_norm(graph, at);
        take_narrowing(graph, at, false);
    }
    PEN_FOR_INSTRUCTIONS (at, graph) {
        if (is_norm(at))
            take_widening(graph, at);
        else
            take_narrowing(graph, at, true);
    }
}
