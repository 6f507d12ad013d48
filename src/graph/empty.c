// Nodes with empty tensors. No kernel sees one: the node is dropped, or its empty operands give way to constants.
#include <math.h>

#include "graph/infer.h"
#include "graph/program.h"
#include "ops/op.h"

bool pen_node_has_empty_tensor(const pen_node *node) {
    for (uint32_t i = 0; i < PEN_NODE_TENSORS; i++)
        if (node->tensors[i] && pen_tensor_is_empty(node->tensors[i]))
            return true;
    return false;
}

// The lowering cannot check the shapes, so the rule for the results does.
static pen_status check_shapes(const pen_node *node, pen_error *err) {
    pen_tensor results[PEN_NODE_OUTPUTS] = {0};
    pen_tensor_spec specs[PEN_NODE_OUTPUTS] = {0};
    for (uint32_t i = 0; i < PEN_NODE_OUTPUTS; i++)
        specs[i] = node->out[i] ? node->out[i]->spec : specs[i];
    PEN_TRY(pen_ops[node->kind].infer(node, specs, err));
    for (uint32_t i = 0; i < PEN_NODE_OUTPUTS && node->out[i]; i++) {
        results[i].spec = specs[i];
        bool fits = node->kind == PEN_NODE_view ? !pen_spec_values(&specs[i]) && pen_tensor_is_empty(node->out[i])
                                                : pen_op_broadcasts_from(&results[i], node->out[i], PEN_COLUMNS);
        if (!fits)
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the result is %s, and the output %s", pen_ops[node->kind].name,
                            PEN_SHAPE_OF(&results[i]), PEN_SHAPE_OF(node->out[i]));
    }
    return PEN_OK;
}

// Each dimension of 0 becomes one of 1.
static pen_status append_with_constants(pen_composite *composite, pen_node node, float constant, pen_error *err) {
    for (uint32_t i = 0; i < PEN_NODE_INPUTS; i++) {
        if (!node.in[i] || !pen_tensor_is_empty(node.in[i]))
            continue;
        pen_tensor_spec spec = node.in[i]->spec;
        for (uint32_t dim = 0; dim < spec.rank; dim++)
            spec.shape[dim] = PEN_MAX(spec.shape[dim], 1);
        pen_tensor *filled;
        PEN_TRY(pen_composite_value(composite, spec, &filled, err));
        PEN_TRY(pen_fill(composite->program, filled, constant, err));
        node.in[i] = filled;
    }
    return pen_program_append(composite->program, &node, err);
}

pen_status pen_program_append_empty(pen_program *program, const pen_node *node, pen_error *err) {
    PEN_TRY(check_shapes(node, err));
    bool has_no_work =
        node->out[0] ? pen_tensor_is_empty(node->out[0]) : node->in[0] && pen_tensor_is_empty(node->in[0]);
    if (has_no_work)
        return PEN_OK;
    // A sum of nothing is 0 and its mean is NaN, as in NumPy.
    bool reduces = node->kind == PEN_NODE_reduce;
    if (node->kind != PEN_NODE_matmul && !(reduces && node->rows.reduction <= PEN_MEAN))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: an empty operand gives no values for a %s output",
                        pen_ops[node->kind].name, PEN_SHAPE_OF(node->out[0] ? node->out[0] : node->state[0]));
    pen_composite composite = pen_composite_begin(program);
    float constant = reduces && node->rows.reduction == PEN_MEAN ? NAN : 0;
    return pen_composite_end(&composite, append_with_constants(&composite, *node, constant, err));
}
