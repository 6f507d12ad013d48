#include "graph/compiler/calls.h"

bool pen_call_at(pen_instruction *at, pen_call *call) {
    if (!at || at->node.kind != PEN_NODE_elementwise || !pen_is_plain_float(at->node.out[0]))
        return false;
    const pen_expression *expression = &at->node.elementwise.expression;
    const pen_term *result = pen_expression_result(expression);
    if (result->kind != PEN_TERM_FUNCTION || pen_value_type(result->domain) != PEN_FP32)
        return false;
    *call = (pen_call){at, result->function};
    for (uint32_t i = 0; i < pen_function_arity(call->function); i++) {
        const pen_term *input = &expression->terms[result->inputs[i]];
        if (input->kind == PEN_TERM_FUNCTION)
            return false;
        call->operands[i] =
            (pen_operand){input->kind == PEN_TERM_OPERAND ? at->node.in[input->slot] : NULL, input->value};
        // Only the choice of `where` may be other than a float: to attention, a bool means something else.
        bool may_be_any = !call->operands[i].tensor || (call->function == PEN_WHERE && i == 0);
        if (!may_be_any && pen_value_type(call->operands[i].tensor->spec.format) != PEN_FP32)
            return false;
    }
    return true;
}

bool pen_call_of(const pen_graph *graph, const pen_tensor *value, const pen_instruction *user, pen_call *call) {
    return pen_call_at(pen_graph_producer(graph, value, PEN_NODE_elementwise), call) &&
           pen_graph_can_delay(graph, call->at, user);
}

bool pen_call_is_affine(const pen_call *call, pen_affine *affine) {
    const pen_operand *operands = call->operands;
    bool commutes = call->function == PEN_ADD || call->function == PEN_MULTIPLY;
    uint32_t first = commutes && !operands[0].tensor;
    const pen_tensor *tensor = operands[first].tensor;
    double constant = operands[!first].scalar;
    if (!tensor || operands[!first].tensor || operands[2].tensor)
        return false;
    switch (call->function) {
    case PEN_ADD: *affine = (pen_affine){tensor, 1, constant}; return true;
    case PEN_MULTIPLY: *affine = (pen_affine){tensor, constant, 0}; return true;
    case PEN_DIVIDE: *affine = (pen_affine){tensor, 1 / constant, 0}; return true;
    case PEN_MULTIPLY_ADD: *affine = (pen_affine){tensor, constant, operands[2].scalar}; return true;
    default: return false;
    }
}
