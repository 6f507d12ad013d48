// The nodes of penrose/ops/rows.h.
#include "graph/ops/composite.h"

pen_status pen_rms_norm(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                        float epsilon, pen_error *err) {
    pen_node node = {PEN_NODE_rms_norm, .out = {out}, .in = {in, weight}, .rows.epsilon = epsilon};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_rms_norm(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_rms_norm(steps, node->out[0], node->in[0], node->in[1], node->rows.epsilon, err);
}

pen_status pen_rms_norm_heads(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                              float epsilon, pen_error *err) {
    pen_node node = {PEN_NODE_rms_norm_heads, .out = {out}, .in = {in, weight}, .rows.epsilon = epsilon};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_rms_norm_heads(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_rms_norm_heads(steps, node->out[0], node->in[0], node->in[1], node->rows.epsilon, err);
}

pen_status pen_layer_norm(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                          const pen_tensor *bias, float epsilon, pen_error *err) {
    pen_node node = {PEN_NODE_layer_norm, .out = {out}, .in = {in, weight, bias}, .rows.epsilon = epsilon};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_layer_norm(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_layer_norm(steps, node->out[0], node->in[0], node->in[1], node->in[2], node->rows.epsilon, err);
}

pen_status pen_softmax(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    pen_node node = {PEN_NODE_softmax, .out = {out}, .in = {in}};
    return pen_program_append(program, &node, err);
}

pen_status pen_softmax_along(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim, pen_error *err) {
    return pen_append_along(program, (pen_node){PEN_NODE_softmax, .out = {out}, .in = {in}}, dim, err);
}

pen_status pen_emit_softmax(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_softmax(steps, node->out[0], node->in[0], err);
}

pen_status pen_masked_softmax(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *mask,
                              float scale, pen_error *err) {
    pen_node node = {PEN_NODE_masked_softmax, .out = {out}, .in = {in, mask}, .rows.scale = scale};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_masked_softmax(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_masked_softmax(steps, node->out[0], node->in[0], node->in[1], node->rows.scale, err);
}
