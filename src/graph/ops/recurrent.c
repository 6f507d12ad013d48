// The nodes of penrose/ops/recurrent.h.
#include "graph/infer.h"

pen_status pen_causal_conv1d(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                             const pen_conv_options *options, pen_error *err) {
    pen_conv_options chosen = options ? *options : (pen_conv_options){0};
    pen_node node = {PEN_NODE_causal_conv1d, .out = {out}, .state = {chosen.state}, .in = {in, weight, chosen.bias},
                     .recurrent = {chosen.position, chosen.activation}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_causal_conv1d(pen_steps *steps, const pen_node *node, pen_error *err) {
    pen_conv_options options = {node->in[2], node->recurrent.activation, node->state[0], node->recurrent.position};
    return pen_lower_causal_conv1d(steps, node->out[0], node->in[0], node->in[1], &options, err);
}

pen_status pen_gated_delta_rule(pen_program *program, pen_tensor *out, const pen_delta_inputs *inputs, pen_error *err) {
    if (!inputs->queries || !inputs->keys || !inputs->values || !inputs->log_decay || !inputs->beta || !inputs->state)
        return pen_fail(err, PEN_ERR_ARGUMENT, "gated_delta_rule: one of its six tensors is missing");
    pen_node node = {PEN_NODE_gated_delta_rule, .out = {out}, .state = {inputs->state},
                     .in = {inputs->values, inputs->queries, inputs->keys, inputs->log_decay, inputs->beta},
                     .recurrent = {inputs->position, .scale = inputs->scale, .normalize = inputs->normalize,
                                   .heads_alternate = inputs->heads_alternate}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_gated_delta_rule(pen_steps *steps, const pen_node *node, pen_error *err) {
    pen_delta_inputs inputs = {node->in[1],
                               node->in[2],
                               node->in[0],
                               node->in[3],
                               node->in[4],
                               node->state[0],
                               node->recurrent.position,
                               node->recurrent.scale,
                               node->recurrent.normalize,
                               node->recurrent.heads_alternate};
    return pen_lower_gated_delta_rule(steps, node->out[0], &inputs, err);
}
