// The nodes of penrose/ops/attention.h.
#include "graph/infer.h"

pen_status pen_rope(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                    pen_error *err) {
    pen_node node = {PEN_NODE_rope, .out = {out}, .in = {in, angles}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_rope(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_rope(steps, node->out[0], node->in[0], node->in[1], err);
}

pen_status pen_rope_halves(pen_program *program, pen_tensor *out, const pen_tensor *in, const pen_tensor *angles,
                           pen_error *err) {
    pen_node node = {PEN_NODE_rope_halves, .out = {out}, .in = {in, angles}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_rope_halves(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_rope_halves(steps, node->out[0], node->in[0], node->in[1], err);
}

pen_status pen_cache_append(pen_program *program, pen_tensor *cache, const pen_tensor *keys_and_values,
                            pen_number position, pen_error *err) {
    pen_node node = {PEN_NODE_cache_append, .state = {cache}, .in = {keys_and_values}, .attention = {position}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_cache_append(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_cache_append(steps, node->state[0], node->in[0], node->attention.position, err);
}

pen_status pen_attention(pen_program *program, pen_tensor *out, const pen_tensor *queries, const pen_tensor *cache,
                         pen_number position, float scale, pen_error *err) {
    pen_node node = {PEN_NODE_attention, .out = {out}, .in = {queries, cache}, .attention = {position, scale}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_attention(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_attention(steps, node->out[0], node->in[0], node->in[1], node->attention.position,
                               node->attention.scale, err);
}

pen_status pen_attention_apart(pen_program *program, pen_tensor *out, const pen_tensor *queries,
                               const pen_attention_inputs *inputs, pen_error *err) {
    pen_node node = {PEN_NODE_attention_apart, .out = {out},
                     .in = {queries, inputs->keys, inputs->values, inputs->mask},
                     .attention = {inputs->position, inputs->scale, inputs->width, inputs->first}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_attention_apart(pen_steps *steps, const pen_node *node, pen_error *err) {
    const pen_attention_attributes *given = &node->attention;
    pen_attention_inputs inputs = {node->in[1],  node->in[2],     given->width, given->first,
                                   given->scale, given->position, node->in[3]};
    return pen_lower_attention_apart(steps, node->out[0], node->in[0], &inputs, err);
}
