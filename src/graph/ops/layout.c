// The nodes of penrose/ops/layout.h.
#include "graph/infer.h"
#include "ops/op.h"

pen_status pen_infer_copy(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    (void)err;
    pen_spec_copy_shape(results, &node->in[0]->spec);
    results->format = node->in[0]->spec.format;
    return PEN_OK;
}

pen_status pen_copy(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    pen_node node = {PEN_NODE_copy, .out = {out}, .in = {in}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_copy(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_copy(steps, node->out[0], node->in[0], err);
}

pen_status pen_infer_embedding(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    const pen_tensor *table = node->in[0], *indices = node->in[1];
    if (indices->spec.rank == PEN_MAX_RANK)
        return pen_fail(err, PEN_ERR_RANGE, "embedding: the indices have at most %d dimensions", PEN_MAX_RANK - 1);
    pen_spec_copy_shape(results, &indices->spec);
    results->shape[results->rank++] = pen_op_extent(table, PEN_COLUMNS);
    results->format = pen_op_element_format(table);
    return PEN_OK;
}

pen_status pen_embedding(pen_program *program, pen_tensor *out, const pen_tensor *table, const pen_tensor *indices,
                         pen_error *err) {
    pen_node node = {PEN_NODE_embedding, .out = {out}, .in = {table, indices}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_embedding(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_embedding(steps, node->out[0], node->in[0], node->in[1], err);
}

pen_status pen_infer_take_rows(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    if (results->infer & PEN_INFER_SHAPE)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "take_rows: the output needs a shape, which tells how many rows to take");
    results->format = pen_op_element_format(node->in[0]);
    return PEN_OK;
}

pen_status pen_take_rows(pen_program *program, pen_tensor *out, const pen_tensor *table, pen_number first,
                         pen_error *err) {
    pen_node node = {PEN_NODE_take_rows, .out = {out}, .in = {table}, .layout.first = first};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_take_rows(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_take_rows(steps, node->out[0], node->in[0], node->layout.first, err);
}

pen_status pen_put_rows(pen_program *program, pen_tensor *table, const pen_tensor *in, const pen_tensor *indices,
                        pen_error *err) {
    pen_node node = {PEN_NODE_put_rows, .state = {table}, .in = {in, indices}};
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_put_rows(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_put_rows(steps, node->state[0], node->in[0], node->in[1], err);
}
