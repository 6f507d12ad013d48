// The nodes of penrose/ops/elementwise.h.
#include "graph/infer.h"
#include "ops/op.h"

pen_status pen_infer_broadcast(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    if (!node->in[0] && results->infer)
        return pen_fail(err, PEN_ERR_ARGUMENT, "fill: the output needs a shape and a format");
    if (!node->in[0])
        return PEN_OK;
    PEN_TRY(pen_infer_like_input(node, results, err));
    for (const pen_tensor *const *in = node->in + 1; in < node->in + PEN_NODE_INPUTS && *in; in++) {
        if (!pen_spec_broadcast(results, &(*in)->spec))
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s and %s do not broadcast together", PEN_SHAPE_OF(node->in[0]),
                            PEN_SHAPE_OF(*in));
        results->format = (*in)->spec.format == PEN_FP32 ? PEN_FP32 : results->format;
    }
    return PEN_OK;
}

pen_status pen_add(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b, pen_error *err) {
    pen_node node = {PEN_NODE_elementwise, .out = {out}, .in = {a, b}, .elementwise = {PEN_ADDS}};
    return pen_program_append(program, &node, err);
}

pen_status pen_subtract(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                        pen_error *err) {
    pen_node node = {PEN_NODE_elementwise, .out = {out}, .in = {a, b}, .elementwise = {PEN_SUBTRACTS}};
    return pen_program_append(program, &node, err);
}

pen_status pen_multiply(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                        pen_error *err) {
    pen_node node = {PEN_NODE_elementwise, .out = {out}, .in = {a, b}, .elementwise = {PEN_MULTIPLIES}};
    return pen_program_append(program, &node, err);
}

pen_status pen_divide(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b, pen_error *err) {
    pen_node node = {PEN_NODE_elementwise, .out = {out}, .in = {a, b}, .elementwise = {PEN_DIVIDES}};
    return pen_program_append(program, &node, err);
}

pen_status pen_scale(pen_program *program, pen_tensor *out, const pen_tensor *in, float factor, float offset,
                     pen_error *err) {
    pen_node node = {PEN_NODE_elementwise, .out = {out}, .in = {in},
                     .elementwise = {PEN_SCALES, .factor = factor, .offset = offset}};
    return pen_program_append(program, &node, err);
}

pen_status pen_fill(pen_program *program, pen_tensor *out, float value, pen_error *err) {
    pen_node node = {PEN_NODE_elementwise, .out = {out}, .elementwise = {PEN_FILLS, .offset = value}};
    return pen_program_append(program, &node, err);
}

pen_status pen_apply(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_function function,
                     pen_error *err) {
    pen_node node = {PEN_NODE_elementwise, .out = {out}, .in = {in}, .elementwise = {PEN_APPLIES, function}};
    return pen_program_append(program, &node, err);
}

pen_status pen_gate(pen_program *program, pen_tensor *out, const pen_tensor *gate, const pen_tensor *up,
                    pen_function function, pen_error *err) {
    pen_node node = {PEN_NODE_elementwise, .out = {out}, .in = {gate, up}, .elementwise = {PEN_GATES, function}};
    return pen_program_append(program, &node, err);
}

pen_status pen_silu_multiply(pen_program *program, pen_tensor *out, const pen_tensor *gate, const pen_tensor *up,
                             pen_error *err) {
    return pen_gate(program, out, gate, up, PEN_SILU, err);
}

pen_status pen_emit_elementwise(pen_steps *steps, const pen_node *node, pen_error *err) {
    const pen_elementwise_attributes *given = &node->elementwise;
    pen_tensor *out = node->out[0];
    const pen_tensor *a = node->in[0], *b = node->in[1];
    switch (given->does) {
    case PEN_ADDS: return pen_lower_add(steps, out, a, b, err);
    case PEN_SUBTRACTS: return pen_lower_subtract(steps, out, a, b, err);
    case PEN_MULTIPLIES: return pen_lower_multiply(steps, out, a, b, err);
    case PEN_DIVIDES: return pen_lower_divide(steps, out, a, b, err);
    case PEN_SCALES: return pen_lower_scale(steps, out, a, given->factor, given->offset, err);
    case PEN_FILLS: return pen_lower_fill(steps, out, given->offset, err);
    case PEN_APPLIES: return pen_lower_apply(steps, out, a, given->function, err);
    default: return pen_lower_gate(steps, out, a, b, given->function, err);
    }
}
