// The nodes of penrose/ops/elementwise.h.
#include "graph/infer.h"
#include "ops/op.h"

pen_status pen_infer_broadcast(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    if (!node->in[0] && results->infer)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the output needs a shape and a format", node->elementwise.name);
    if (!node->in[0])
        return PEN_OK;
    pen_spec_copy_shape(results, &node->in[0]->spec);
    results->format = pen_expression_format(&node->elementwise.expression);
    for (uint32_t i = 1; i < node->elementwise.expression.operand_count; i++)
        if (!pen_spec_broadcast(results, &node->in[i]->spec))
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s and %s do not broadcast together", PEN_SHAPE_OF(node->in[0]),
                            PEN_SHAPE_OF(node->in[i]));
    return PEN_OK;
}

pen_status pen_emit_elementwise(pen_steps *steps, const pen_node *node, pen_error *err) {
    const char *name = node->elementwise.name ? node->elementwise.name : pen_ops[node->kind].name;
    return pen_lower_expression(steps, name, node->out[0], &node->elementwise.expression, node->in, err);
}

// `name` is the call's, or NULL for the function's.
static pen_status make_node(const char *name, pen_tensor *out, pen_function function, const pen_operand *operands,
                            size_t count, pen_node *node, pen_error *err) {
    *node = (pen_node){PEN_NODE_elementwise, .out = {out}, .elementwise = {name ? name : pen_function_name(function)}};
    if (function == PEN_CAST && out->spec.infer & PEN_INFER_FORMAT)
        return pen_fail(err, PEN_ERR_ARGUMENT, "cast: the output needs a format");
    pen_format format = out->spec.infer & PEN_INFER_FORMAT ? PEN_FP32 : out->spec.format;
    return pen_expression_of(function, operands, count, format, &node->elementwise.expression, node->in, err);
}

static pen_status append(const char *name, pen_program *program, pen_tensor *out, pen_function function,
                         const pen_operand *operands, size_t count, pen_error *err) {
    pen_node node;
    PEN_TRY(make_node(name, out, function, operands, count, &node, err));
    return pen_program_append(program, &node, err);
}

pen_status pen_elementwise(pen_program *program, pen_tensor *out, pen_function function, const pen_operand *operands,
                           size_t count, pen_error *err) {
    return append(NULL, program, out, function, operands, count, err);
}

pen_status pen_add(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b, pen_error *err) {
    return pen_elementwise(program, out, PEN_ADD, (pen_operand[]){{a}, {b}}, 2, err);
}

pen_status pen_subtract(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                        pen_error *err) {
    return pen_elementwise(program, out, PEN_SUBTRACT, (pen_operand[]){{a}, {b}}, 2, err);
}

pen_status pen_multiply(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                        pen_error *err) {
    return pen_elementwise(program, out, PEN_MULTIPLY, (pen_operand[]){{a}, {b}}, 2, err);
}

pen_status pen_divide(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b, pen_error *err) {
    return pen_elementwise(program, out, PEN_DIVIDE, (pen_operand[]){{a}, {b}}, 2, err);
}

pen_status pen_scale(pen_program *program, pen_tensor *out, const pen_tensor *in, float factor, float offset,
                     pen_error *err) {
    pen_operand operands[] = {{in}, {.scalar = factor}, {.scalar = offset}};
    return append("scale", program, out, PEN_MULTIPLY_ADD, operands, 3, err);
}

pen_status pen_fill(pen_program *program, pen_tensor *out, float value, pen_error *err) {
    return append("fill", program, out, PEN_IDENTITY, &(pen_operand){.scalar = value}, 1, err);
}

pen_status pen_apply(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_function function,
                     pen_error *err) {
    return pen_elementwise(program, out, function, &(pen_operand){in}, 1, err);
}

pen_status pen_gate(pen_program *program, pen_tensor *out, const pen_tensor *gate, const pen_tensor *up,
                    pen_function function, pen_error *err) {
    pen_node node;
    PEN_TRY(make_node("gate", out, function, &(pen_operand){gate}, 1, &node, err));
    PEN_TRY(pen_expression_check_format("gate", up->spec.format, err));
    pen_expression *expression = &node.elementwise.expression;
    uint32_t slot = up == gate ? 0 : expression->operand_count;
    uint8_t factors[] = {expression->term_count - 1, 0}, product;
    factors[1] = pen_expression_operand(expression, slot, up->spec.format);
    node.in[slot] = up;
    PEN_TRY(pen_expression_apply(expression, PEN_MULTIPLY, factors, &product, err));
    return pen_program_append(program, &node, err);
}

pen_status pen_silu_multiply(pen_program *program, pen_tensor *out, const pen_tensor *gate, const pen_tensor *up,
                             pen_error *err) {
    return pen_gate(program, out, gate, up, PEN_SILU, err);
}
