// The nodes of penrose/ops/indexing.h.
#include "graph/ops/composite.h"
#include "ops/op.h"
#include "ops/quantized.h"
#include "ops/strided.h"

static pen_status check_indices(const char *op, const pen_tensor *indices, pen_error *err) {
    if (!pen_is_index_format(indices->spec.format))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the indices are %s; they must be int32 or uint32", op,
                        pen_format_name(indices->spec.format));
    return PEN_OK;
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

pen_status pen_infer_index_select(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    const pen_tensor_spec *in = &node->in[0]->spec, *indices = &node->in[1]->spec;
    if (in->rank - 1 + indices->rank > PEN_MAX_RANK)
        return pen_fail(err, PEN_ERR_RANGE, "index_select: the result would have more than %d dimensions",
                        PEN_MAX_RANK);
    results->rank = 0;
    for (uint32_t dim = 0; dim < in->rank; dim++)
        for (uint32_t i = 0; i < (dim == node->layout.dim ? indices->rank : 1); i++)
            results->shape[results->rank++] = dim == node->layout.dim ? indices->shape[i] : in->shape[dim];
    results->format = pen_op_element_format(node->in[0]);
    return PEN_OK;
}

pen_status pen_index_select(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim,
                            const pen_tensor *indices, pen_error *err) {
    pen_node node = {PEN_NODE_index_select, .out = {out}, .in = {in, indices}};
    if (!pen_tensor_is_quantized(in))
        PEN_TRY(pen_check_operand("index_select", in, err));
    PEN_TRY(pen_check_operand("index_select", indices, err));
    PEN_TRY(pen_find_dimension("index_select", in, dim, &node.layout.dim, err));
    PEN_TRY(check_indices("index_select", indices, err));
    if (!in->spec.rank)
        return pen_fail(err, PEN_ERR_RANGE, "index_select: a scalar has no dimensions");
    return pen_program_append(program, &node, err);
}

pen_status pen_emit_index_select(pen_steps *steps, const pen_node *node, pen_error *err) {
    PEN_TRY(pen_check_output(node, err));
    uint32_t back = node->in[0]->spec.rank - 1 - node->layout.dim;
    if (pen_tensor_is_quantized(node->in[0]) && (node->layout.dim || back != PEN_FIRST_BATCH))
        return pen_fail(
            err, PEN_ERR_ARGUMENT,
            "index_select: of a quantized tensor, it picks only whole matrices from a batch of 3 dimensions");
    if (pen_tensor_is_quantized(node->in[0]))
        return pen_lower_widen(steps, node->out[0], node->in[0], node->in[1], err);
    return pen_lower_index_select(steps, node->out[0], node->in[0], back, node->in[1], err);
}

// The nodes of gather and scatter work along the last dimension, on operands whose other dimensions are equal.

pen_status pen_infer_gather(const pen_node *node, pen_tensor_spec results[PEN_NODE_OUTPUTS], pen_error *err) {
    (void)err;
    pen_spec_copy_shape(results, &node->in[1]->spec);
    results->format = pen_op_element_format(node->in[0]);
    return PEN_OK;
}

pen_status pen_emit_gather(pen_steps *steps, const pen_node *node, pen_error *err) {
    PEN_TRY(pen_check_output(node, err));
    return pen_lower_gather("gather", steps, node->out[0], node->in[0], node->in[1], err);
}

pen_status pen_emit_scatter(pen_steps *steps, const pen_node *node, pen_error *err) {
    PEN_TRY(pen_check_output(node, err));
    return pen_lower_scatter(steps, node->out[0], node->in[0], node->in[1], node->in[2], false, err);
}

pen_status pen_emit_scatter_add(pen_steps *steps, const pen_node *node, pen_error *err) {
    PEN_TRY(pen_check_output(node, err));
    return pen_lower_scatter(steps, node->out[0], node->in[0], node->in[1], node->in[2], true, err);
}

// Finds the dimension, and checks that the indices are no larger than `in` along any other.
static pen_status check_alongside(const char *op, const pen_tensor *in, int32_t dim, const pen_tensor *indices,
                                  uint32_t *found, pen_error *err) {
    PEN_TRY(pen_check_operand(op, in, err));
    PEN_TRY(pen_check_operand(op, indices, err));
    PEN_TRY(pen_find_dimension(op, in, dim, found, err));
    PEN_TRY(check_indices(op, indices, err));
    bool fits = indices->spec.rank == in->spec.rank;
    for (uint32_t i = 0; i < in->spec.rank; i++)
        fits &= i == *found || indices->spec.shape[i] <= in->spec.shape[i];
    if (!fits)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: %s indices do not fit %s along its other dimensions", op,
                        PEN_SHAPE_OF(indices), PEN_SHAPE_OF(in));
    return PEN_OK;
}

// Replaces `*tensor` by its first values along each dimension, as many as `shape` has. A dimension of 1 is repeated.
static pen_status take_corner(pen_composite *composite, const pen_tensor **tensor, const pen_tensor_spec *shape,
                              pen_error *err) {
    if (pen_spec_same_shape(&(*tensor)->spec, shape))
        return PEN_OK;
    pen_strided view = pen_strided_broadcast(&(*tensor)->spec, shape);
    return pen_composite_view(composite, tensor, &view, NULL, err);
}

static pen_status gather(pen_composite *composite, pen_tensor *out, const pen_tensor *in, uint32_t dim,
                         const pen_tensor *indices, pen_error *err) {
    pen_tensor_spec used = indices->spec;
    used.shape[dim] = in->spec.shape[dim];
    PEN_TRY(take_corner(composite, &in, &used, err));
    pen_node node = {PEN_NODE_gather, .out = {out}, .in = {in, indices}};
    return pen_composite_along(composite, node, dim, PEN_STORE_ROWS, err);
}

pen_status pen_gather(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim,
                      const pen_tensor *indices, pen_error *err) {
    uint32_t found;
    PEN_TRY(check_alongside("gather", in, dim, indices, &found, err));
    PEN_TRY(pen_check_result_shape("gather", out, &indices->spec, err));
    pen_composite composite = pen_composite_begin(program);
    return pen_composite_end(&composite, gather(&composite, out, in, found, indices, err));
}

// Where the indices are smaller than the input along another dimension, the rest of the input is joined on again.
static pen_status scatter(pen_composite *composite, pen_node node, uint32_t dim, pen_error *err) {
    pen_program *program = composite->program;
    const pen_tensor *in = node.in[0], *indices = node.in[1];
    for (uint32_t i = 0; i < in->spec.rank; i++) {
        if (i == dim || indices->spec.shape[i] == in->spec.shape[i])
            continue;
        pen_tensor *out = node.out[0], *head, *tail;
        int64_t cut = (int64_t)indices->spec.shape[i];
        PEN_TRY(pen_composite_result(composite, &head, err));
        PEN_TRY(pen_composite_result(composite, &tail, err));
        PEN_TRY(pen_composite_result(composite, node.out, err));
        PEN_TRY(pen_slice(program, head, in, (int32_t)i, 0, cut, 1, err));
        PEN_TRY(pen_slice(program, tail, in, (int32_t)i, cut, INT64_MAX, 1, err));
        node.in[0] = head;
        PEN_TRY(scatter(composite, node, dim, err));
        return pen_concatenate(program, out, (const pen_tensor *[]){node.out[0], tail}, 2, (int32_t)i, err);
    }
    PEN_TRY(take_corner(composite, &node.in[2], &indices->spec, err));
    return pen_composite_along(composite, node, dim, PEN_STORE_ROWS, err);
}

static pen_status add_scatter(pen_program *program, pen_node node, int32_t dim, pen_error *err) {
    const char *op = pen_ops[node.kind].name;
    const pen_tensor *in = node.in[0], *indices = node.in[1], *source = node.in[2];
    uint32_t found;
    PEN_TRY(check_alongside(op, in, dim, indices, &found, err));
    PEN_TRY(pen_check_operand(op, source, err));
    PEN_TRY(pen_check_result_shape(op, node.out[0], &in->spec, err));
    bool fits = source->spec.rank <= indices->spec.rank;
    for (uint32_t back = 0; back < source->spec.rank; back++)
        fits &= pen_op_extent(source, back) == 1 || pen_op_extent(source, back) >= pen_op_extent(indices, back);
    if (!fits)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s source does not have a value for each of %s indices", op,
                        PEN_SHAPE_OF(source), PEN_SHAPE_OF(indices));
    if (pen_tensor_is_empty(indices))
        return pen_copy(program, node.out[0], in, err);
    if (pen_tensor_is_empty(in))
        return pen_fail(err, PEN_ERR_RANGE, "%s: every index is out of range for %s", op, PEN_SHAPE_OF(in));
    pen_composite composite = pen_composite_begin(program);
    return pen_composite_end(&composite, scatter(&composite, node, found, err));
}

pen_status pen_scatter(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim,
                       const pen_tensor *indices, const pen_tensor *source, pen_error *err) {
    return add_scatter(program, (pen_node){PEN_NODE_scatter, .out = {out}, .in = {in, indices, source}}, dim, err);
}

pen_status pen_scatter_add(pen_program *program, pen_tensor *out, const pen_tensor *in, int32_t dim,
                           const pen_tensor *indices, const pen_tensor *source, pen_error *err) {
    return add_scatter(program, (pen_node){PEN_NODE_scatter_add, .out = {out}, .in = {in, indices, source}}, dim, err);
}
