// The nodes of penrose/ops/ranking.h.
#include "graph/infer.h"

pen_status pen_top_k(pen_program *program, pen_tensor *values, pen_tensor *indices, const pen_tensor *in,
                     pen_error *err) {
    pen_node node = {PEN_NODE_top_k, .out = {indices, values}, .in = {in}};
    return pen_program_append(program, &node, err);
}

pen_status pen_infer_top_k(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    if (results[0].infer & PEN_INFER_SHAPE)
        return pen_fail(err, PEN_ERR_ARGUMENT, "top_k: the indices need a shape, whose last dimension is k");
    results[0].format = PEN_UINT32;
    pen_spec_copy_shape(&results[1], &results[0]);
    results[1].format = pen_result_format(node->in[0]);
    return PEN_OK;
}

pen_status pen_emit_top_k(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_top_k(steps, node->out[1], node->out[0], node->in[0], err);
}

pen_status pen_argmax(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    pen_node node = {PEN_NODE_argmax, .out = {out}, .in = {in}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_argmax(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_argmax(steps, node->out[0], node->in[0], err);
}

pen_status pen_sample(pen_program *program, pen_tensor *out, const pen_tensor *logits, const pen_sampling *sampling,
                      pen_error *err) {
    pen_node node = {PEN_NODE_sample, .out = {out}, .in = {logits, sampling->seen}, .ranking = {*sampling}};
    node.ranking.sampling.seen = NULL; // the compiler knows a node's tensors only by `in` and `out`
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_sample(pen_steps *steps, const pen_node *node, pen_error *err) {
    pen_sampling sampling = node->ranking.sampling;
    sampling.seen = node->in[1];
    return pen_lower_sample(steps, node->out[0], node->in[0], &sampling, err);
}
