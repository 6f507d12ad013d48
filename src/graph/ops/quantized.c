// The nodes of penrose/ops/quantized.h.
#include "ops/quantized.h"

#include "graph/infer.h"
#include "ops/op.h"
#include "penrose/ops/quantized.h"

pen_status pen_infer_widen(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    (void)err;
    pen_spec_copy_shape(results, &node->in[0]->spec);
    results->format = PEN_BF16;
    return PEN_OK;
}

pen_status pen_widen(pen_program *program, pen_tensor *out, const pen_tensor *weights, pen_error *err) {
    return pen_program_append(program, &(pen_node){PEN_NODE_widen, .out = {out}, .in = {weights}}, err);
}

pen_status pen_emit_widen(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_widen(steps, node->out[0], node->in[0], NULL, err);
}

pen_status pen_infer_take_columns(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    const pen_tensor *indices = node->in[1];
    if (indices->spec.rank == PEN_MAX_RANK)
        return pen_fail(err, PEN_ERR_RANGE, "take_columns: the indices have at most %d dimensions", PEN_MAX_RANK - 1);
    pen_spec_copy_shape(results, &indices->spec);
    results->shape[results->rank++] = pen_op_extent(node->in[0], PEN_ROWS);
    results->format = PEN_BF16;
    return PEN_OK;
}

pen_status pen_take_columns(pen_program *program, pen_tensor *out, const pen_tensor *weights, const pen_tensor *indices,
                            pen_error *err) {
    return pen_program_append(program, &(pen_node){PEN_NODE_take_columns, .out = {out}, .in = {weights, indices}}, err);
}

pen_status pen_emit_take_columns(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_take_columns(steps, node->out[0], node->in[0], node->in[1], err);
}
