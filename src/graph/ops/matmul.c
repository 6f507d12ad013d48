// The nodes of penrose/ops/matmul.h.
#include "graph/infer.h"
#include "ops/expression/routine.h"
#include "ops/op.h"
#include "ops/quantized.h"
#include "penrose/ops/layout.h"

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

static pen_status add_product(pen_program *program, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                              pen_matmul_options chosen, pen_error *err) {
    pen_node node = {PEN_NODE_matmul, .out = {out}, .in = {left, right, chosen.addend, chosen.bias}};
    chosen.addend = chosen.bias = NULL;
    if (chosen.activation != PEN_IDENTITY)
        PEN_TRY(pen_activation_expression("matmul", chosen.activation, &node.matmul.epilogue, err));
    chosen.activation = PEN_IDENTITY;
    node.matmul.options = chosen;
    return pen_program_append(program, &node, err);
}

// Gives the addend the dimensions of 1 that a vector on the left, or on the right, leaves in the product.
static pen_status widen_addend(pen_composite *composite, bool has_row, bool has_column, const pen_tensor **addend,
                               pen_error *err) {
    const pen_tensor_spec *spec = &(*addend)->spec;
    int64_t shape[PEN_MAX_RANK + 1];
    uint32_t rank = 0;
    for (uint32_t i = 0; i < spec->rank; i++) {
        if (has_row && !has_column && i + 1 == spec->rank)
            shape[rank++] = 1;
        shape[rank++] = (int64_t)spec->shape[i];
    }
    if (has_column)
        shape[rank++] = 1;
    pen_tensor *widened;
    PEN_TRY(pen_composite_value(composite, (pen_tensor_spec){.infer = PEN_INFER_ALL}, &widened, err));
    PEN_TRY(pen_reshape(composite->program, widened, *addend, shape, rank, err));
    *addend = widened;
    return PEN_OK;
}

// A vector on the left is a row, and one on the right a column. The result does not have that dimension.
static pen_status add_vector_product(pen_composite *composite, pen_tensor *out, const pen_tensor *left,
                                     const pen_tensor *right, pen_matmul_options chosen, pen_error *err) {
    bool has_row = left->spec.rank == 1, has_column = right->spec.rank == 1;
    chosen.transpose_right |= has_column;
    if (has_column && !chosen.addend) {
        chosen.addend = chosen.bias;
        chosen.bias = NULL;
    }
    if (chosen.addend)
        PEN_TRY(widen_addend(composite, has_row, has_column, &chosen.addend, err));
    bool is_fp32 = !(out->spec.infer & PEN_INFER_FORMAT) && out->spec.format == PEN_FP32;
    pen_tensor_spec spec = {.format = PEN_FP32, .infer = is_fp32 ? PEN_INFER_SHAPE : PEN_INFER_ALL};
    pen_tensor *product;
    PEN_TRY(pen_composite_value(composite, spec, &product, err));
    PEN_TRY(add_product(composite->program, product, left, right, chosen, err));
    int64_t shape[PEN_MAX_RANK];
    uint32_t rank = 0;
    for (uint32_t back = product->spec.rank; back--;)
        if (!(back == PEN_ROWS && has_row) && !(back == PEN_COLUMNS && has_column))
            shape[rank++] = (int64_t)pen_op_extent(product, back);
    return pen_reshape(composite->program, out, product, shape, rank, err);
}

pen_status pen_matmul(pen_program *program, pen_tensor *out, const pen_tensor *left, const pen_tensor *right,
                      const pen_matmul_options *options, pen_error *err) {
    pen_matmul_options chosen = options ? *options : (pen_matmul_options){0};
    if (!(out->spec.infer & PEN_INFER_SHAPE) || left->spec.infer || right->spec.infer)
        return add_product(program, out, left, right, chosen, err);
    if (!left->spec.rank || !right->spec.rank)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: %s and %s cannot be multiplied: an operand has no dimensions",
                        PEN_SHAPE_OF(left), PEN_SHAPE_OF(right));
    if (right->spec.rank == 1 && left->tiles.cols != right->tiles.cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "matmul: %s and %s cannot be multiplied", PEN_SHAPE_OF(left),
                        PEN_SHAPE_OF(right));
    if (right->spec.rank > 1 && (left->spec.rank > 1 || right->spec.rank == 2))
        return add_product(program, out, left, right, chosen, err);
    pen_composite composite = pen_composite_begin(program);
    return pen_composite_end(&composite, add_vector_product(&composite, out, left, right, chosen, err));
}

pen_status pen_emit_matmul(pen_steps *steps, const pen_node *node, pen_error *err) {
    pen_matmul_options options = node->matmul.options;
    pen_weight weights[PEN_MATMUL_MOST_JOINED];
    uint32_t count = 0;
    for (; count < PEN_MATMUL_MOST_JOINED && node->in[pen_matmul_right_input(count)]; count++)
        weights[count] = (pen_weight){node->in[pen_matmul_right_input(count)], node->in[pen_matmul_bias_input(count)]};
    if (count > 1)
        return pen_lower_joined_matmuls(steps, node->out[0], node->in[0], weights, count, &options,
                                        &node->matmul.epilogue, err);
    options.addend = node->in[PEN_MATMUL_ADDEND_INPUT];
    options.bias = node->in[PEN_MATMUL_BIAS_INPUT];
    if (pen_tensor_is_quantized(node->in[1]))
        return pen_lower_quantized_matmul(steps, node->out[0], node->in[0], node->in[1], &options,
                                          &node->matmul.epilogue, err);
    return pen_lower_matmul(steps, node->out[0], node->in[0], node->in[1], &options, &node->matmul.epilogue, err);
}
