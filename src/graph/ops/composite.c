#include "graph/ops/composite.h"

#include "ops/op.h"
#include "ops/strided.h"

pen_status pen_check_operand(const char *op, const pen_tensor *tensor, pen_error *err) {
    if (tensor->spec.infer)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: an operand is still to get its shape or format from an op", op);
    return pen_op_check_movable(op, tensor, err);
}

pen_status pen_check_result_shape(const char *op, const pen_tensor *out, const pen_tensor_spec *shape, pen_error *err) {
    pen_tensor result = {.spec = *shape};
    if (!(out->spec.infer & PEN_INFER_SHAPE) && !pen_op_same_shape(out, &result))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the result is %s, and the output %s", op, PEN_SHAPE_OF(&result),
                        PEN_SHAPE_OF(out));
    return PEN_OK;
}

pen_status pen_check_output(const pen_node *node, pen_error *err) {
    pen_tensor_spec results[PEN_NODE_OUTPUTS] = {node->out[0]->spec};
    PEN_TRY(pen_ops[node->kind].infer(node, results, err));
    return pen_check_result_shape(pen_ops[node->kind].name, node->out[0], results, err);
}

pen_status pen_find_dimensions(const char *op, const pen_tensor *tensor, const int32_t *dims, uint32_t count,
                               uint32_t *found, pen_error *err) {
    *found = dims ? 0 : (1u << tensor->spec.rank) - 1;
    for (uint32_t i = 0, dim; dims && i < count; i++) {
        PEN_TRY(pen_find_dimension(op, tensor, dims[i], &dim, err));
        if (*found >> dim & 1)
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: dimension %u is named twice", op, dim);
        *found |= 1u << dim;
    }
    return PEN_OK;
}

pen_status pen_composite_result(pen_composite *composite, pen_tensor **value, pen_error *err) {
    return pen_composite_value(composite, (pen_tensor_spec){.infer = PEN_INFER_ALL}, value, err);
}

pen_status pen_composite_view(pen_composite *composite, const pen_tensor **tensor, const pen_strided *view,
                              const pen_tensor_spec *spec, pen_error *err) {
    pen_tensor_spec wanted = spec ? *spec : (pen_tensor_spec){.infer = PEN_INFER_SHAPE};
    wanted.infer |= PEN_INFER_FORMAT;
    pen_tensor *value;
    PEN_TRY(pen_composite_value(composite, wanted, &value, err));
    PEN_TRY(pen_copy_strided(composite->program, value, *tensor, view, err));
    *tensor = value;
    return PEN_OK;
}

pen_status pen_composite_cast(pen_composite *composite, const pen_tensor **tensor, pen_format format, pen_error *err) {
    if ((*tensor)->spec.format == format)
        return PEN_OK;
    pen_tensor *value;
    PEN_TRY(pen_composite_value(composite, (pen_tensor_spec){.format = format, .infer = PEN_INFER_SHAPE}, &value, err));
    PEN_TRY(pen_apply(composite->program, value, *tensor, PEN_CAST, err));
    *tensor = value;
    return PEN_OK;
}

pen_status pen_composite_apply(pen_composite *composite, const pen_tensor **tensor, pen_function function,
                               pen_error *err) {
    pen_tensor *value;
    PEN_TRY(pen_composite_result(composite, &value, err));
    PEN_TRY(pen_apply(composite->program, value, *tensor, function, err));
    *tensor = value;
    return PEN_OK;
}

static pen_strided swapped_with_last(const pen_tensor *tensor, uint32_t dim) {
    pen_strided whole = pen_strided_of(&tensor->spec), view = whole;
    uint32_t last = whole.rank - 1;
    view.shape[dim] = whole.shape[last], view.strides[dim] = whole.strides[last];
    view.shape[last] = whole.shape[dim], view.strides[last] = whole.strides[dim];
    return view;
}

pen_status pen_composite_along(pen_composite *composite, pen_node node, uint32_t dim, pen_storage_order order,
                               pen_error *err) {
    pen_tensor *out = node.out[0];
    if (dim + 1 >= node.in[0]->spec.rank)
        return pen_program_append(composite->program, &node, err);
    pen_tensor_spec spec = {.order = order, .infer = PEN_INFER_ALL};
    for (const pen_tensor **in = node.in; *in; in++) {
        pen_strided view = swapped_with_last(*in, dim);
        PEN_TRY(pen_composite_view(composite, in, &view, &spec, err));
    }
    // The node rounds its result, once, to the output's format.
    if (!(out->spec.infer & PEN_INFER_FORMAT)) {
        spec.format = pen_element_bytes(out->spec.format) ? out->spec.format : PEN_FP32;
        spec.infer = PEN_INFER_SHAPE;
    }
    PEN_TRY(pen_composite_value(composite, spec, node.out, err));
    PEN_TRY(pen_program_append(composite->program, &node, err));
    pen_strided back = swapped_with_last(node.out[0], dim);
    return pen_copy_strided(composite->program, out, node.out[0], &back, err);
}

pen_status pen_append_along(pen_program *program, pen_node node, int32_t dim, pen_error *err) {
    const char *op = pen_ops[node.kind].name;
    uint32_t found;
    PEN_TRY(pen_check_operand(op, node.in[0], err));
    PEN_TRY(pen_find_dimension(op, node.in[0], dim, &found, err));
    PEN_TRY(pen_check_result_shape(op, node.out[0], &node.in[0]->spec, err));
    pen_composite composite = pen_composite_begin(program);
    return pen_composite_end(&composite, pen_composite_along(&composite, node, found, PEN_STORE_AUTO, err));
}
