// The nodes of penrose/ops/matmul.h.
#include "graph/infer.h"
#include "ops/expression/routine.h"
#include "ops/op.h"

pen_status pen_infer_product(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    const pen_tensor *left = node->in[0], *right = node->in[1];
    bool transposed = node->matmul.options.transpose_right;
    size_t depth = pen_op_extent(right, transposed ? PEN_COLUMNS : PEN_ROWS);
    size_t cols = pen_op_extent(right, transposed ? PEN_ROWS : PEN_COLUMNS);
    pen_tensor_spec batches = pen_op_resized(pen_op_resized(right->spec, PEN_ROWS, 1), PEN_COLUMNS, 1);
    pen_tensor_spec product = pen_op_resized(left->spec, PEN_COLUMNS, cols);
    if (pen_op_extent(left, PEN_COLUMNS) != depth || !pen_spec_broadcast(&product, &batches))
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: %s and %s%s cannot be multiplied", PEN_SHAPE_OF(left),
                        transposed ? "the transpose of " : "", PEN_SHAPE_OF(right));
    // A vector times one matrix is a vector.
    if (left->spec.rank == 1 && right->spec.rank == 2)
        product = (pen_tensor_spec){PEN_SHAPE(cols)};
    pen_spec_copy_shape(results, &product);
    results->format = right->spec.format == PEN_FP32 ? PEN_FP32 : pen_result_format(left);
    return PEN_OK;
}

pen_status pen_matmul(pen_program *program, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                      const pen_matmul_options *options, pen_error *err) {
    pen_matmul_options chosen = options ? *options : (pen_matmul_options){0};
    pen_node node = {PEN_NODE_matmul, .out = {out}, .in = {left, right, chosen.addend, chosen.bias}};
    chosen.addend = chosen.bias = NULL;
    if (chosen.activation != PEN_IDENTITY)
        PEN_TRY(pen_activation_expression("matmul", chosen.activation, &node.matmul.epilogue, err));
    chosen.activation = PEN_IDENTITY;
    node.matmul.options = chosen;
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_matmul(pen_steps *steps, const pen_node *node, pen_error *err) {
    pen_matmul_options options = node->matmul.options;
    options.addend = node->in[PEN_MATMUL_ADDEND_INPUT];
    options.bias = node->in[PEN_MATMUL_BIAS_INPUT];
    return pen_lower_matmul(steps, node->out[0], node->in[0], node->in[1], &options, &node->matmul.epilogue, err);
}
