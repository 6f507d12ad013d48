// Joining element-wise nodes into one expression, as far as the kernel's limits allow.
#include "graph/compiler/passes.h"

static pen_bound_expression bound_of(const pen_node *node) {
    pen_bound_expression bound = {node->elementwise.expression};
    for (uint32_t i = 0; i < bound.expression.operand_count; i++)
        bound.operands[i] = (uintptr_t)node->in[i];
    return bound;
}

// The producer's work must not be repeated, for another reader or by a broadcast. A constant is no work.
static bool absorb(pen_graph *graph, pen_instruction *at, uint32_t slot) {
    const pen_tensor *value = at->node.in[slot];
    const pen_instruction *producer = pen_graph_producer(graph, value, PEN_NODE_elementwise);
    if (!producer || !pen_graph_can_delay(graph, producer, at))
        return false;
    bool is_used_once = pen_facts_of(graph, value)->readers == 1 &&
                        pen_spec_values(&value->spec) == pen_spec_values(&at->node.out[0]->spec);
    pen_bound_expression outer = bound_of(&at->node), inner = bound_of(&producer->node);
    if ((producer->node.in[0] && !is_used_once) || !pen_expression_substitute(&outer, slot, &inner))
        return false;
    pen_node node = {PEN_NODE_elementwise, .out = {at->node.out[0]},
                     .elementwise = {at->node.elementwise.name, outer.expression}};
    for (uint32_t i = 0; i < outer.expression.operand_count; i++)
        node.in[i] = (const pen_tensor *)outer.operands[i]; // NOLINT(performance-no-int-to-ptr)
    return pen_graph_try(graph, at, &node);
}

// A copy to another format is a cast, which rounds even inside an expression.
static void turn_copy_into_cast(pen_graph *graph, pen_instruction *at) {
    pen_tensor *out = at->node.out[0];
    pen_node cast = {PEN_NODE_elementwise, .out = {out}, .elementwise = {"copy"}};
    pen_function function = pen_element_bytes(out->spec.format) ? PEN_CAST : PEN_IDENTITY;
    if (out->spec.format != at->node.in[0]->spec.format &&
        pen_expression_of(function, &(pen_operand){at->node.in[0]}, 1, out->spec.format, &cast.elementwise.expression,
                          cast.in, NULL) == PEN_OK)
        pen_graph_try(graph, at, &cast);
}

void pen_fuse_expressions(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        if (at->node.kind == PEN_NODE_copy)
            turn_copy_into_cast(graph, at);
        // Each success may leave another operand with one reader, so the search starts again.
        for (uint32_t slot = 0; at->node.kind == PEN_NODE_elementwise && at->node.in[slot];)
            slot = absorb(graph, at, slot) ? 0 : slot + 1;
    }
}
