// Adding nodes to a program.
#include "graph/infer.h"
#include "graph/program.h"
#include "ops/op.h"

pen_status pen_program_create(pen_device *device, pen_program **program, pen_error *err) {
    PEN_TRY(pen_device_check(device, err));
    pen_program *created = calloc(1, sizeof *created);
    if (!created)
        return pen_fail_no_memory(err);
    created->device = pen_device_hold(device);
    created->optimized = true;
    pen_steps_init(&created->prologue, device);
    pen_steps_init(&created->steps, device);
    *program = created;
    return PEN_OK;
}

static void drop_nodes(pen_program *program, size_t kept) {
    while (program->nodes.count > kept) {
        pen_node *node = &program->nodes.items[--program->nodes.count];
        for (uint32_t i = 0; i < PEN_NODE_TENSORS; i++)
            pen_tensor_free(node->tensors[i]);
        if (node->kind == PEN_NODE_launch)
            pen_kernel_free(node->launch.launch.kernel);
    }
}

void pen_program_clear(pen_program *program) {
    pen_program_abandon_run(program);
    pen_program_forget_steps(program);
    drop_nodes(program, 0);
    while (program->bound.count)
        pen_tensor_free(program->bound.items[--program->bound.count]);
}

void pen_program_free(pen_program *program) {
    if (!program)
        return;
    pen_program_clear(program);
    pen_steps_destroy(&program->prologue);
    pen_steps_destroy(&program->steps);
    pen_device_let_go(program->device);
    free(program->nodes.items);
    free(program->bound.items);
    free(program->values.items);
    free(program->uses.items);
    free(program);
}

void pen_program_set_optimized(pen_program *program, bool optimized) {
    program->compiled &= program->optimized == optimized;
    program->optimized = optimized;
}

pen_status pen_node_check(pen_device *device, const pen_node *node, pen_error *err) {
    pen_steps steps;
    pen_steps_init(&steps, device);
    steps.checking = true;
    pen_status status = pen_ops[node->kind].emit(&steps, node, err);
    pen_steps_destroy(&steps);
    return status;
}

static pen_status check_tensors(const pen_program *program, const pen_node *node, pen_error *err) {
    for (uint32_t i = 0; i < PEN_NODE_TENSORS; i++) {
        const pen_tensor *tensor = node->tensors[i];
        if (tensor && tensor->device != program->device)
            return pen_fail(err, PEN_ERR_ARGUMENT, "a tensor is on another device than the program");
        if (tensor && tensor->storage->frozen && i < PEN_NODE_FIRST_INPUT)
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: the output is frozen", pen_ops[node->kind].name);
        if (pen_tensor_is_quantized(tensor) &&
            (i < PEN_NODE_FIRST_INPUT || !(pen_ops[node->kind].traits & PEN_TAKES_QUANTIZED)))
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a %s tensor cannot be that operand", pen_ops[node->kind].name,
                            pen_format_name(tensor->spec.format));
        if (tensor && tensor->spec.infer && i >= PEN_NODE_OUTPUTS)
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: an operand is still to get its shape or format from an op",
                            pen_ops[node->kind].name);
    }
    return PEN_OK;
}

// `given` has the outputs' specs.
static pen_status infer_outputs(const pen_node *node, const pen_tensor_spec *given, pen_error *err) {
    pen_tensor_spec results[PEN_NODE_OUTPUTS];
    uint32_t wanted = 0;
    for (uint32_t i = 0; i < PEN_NODE_OUTPUTS; i++) {
        results[i] = given[i];
        wanted |= given[i].infer;
    }
    if (wanted)
        PEN_TRY(pen_ops[node->kind].infer(node, results, err));
    for (uint32_t i = 0; i < PEN_NODE_OUTPUTS; i++) {
        pen_tensor_spec spec = given[i];
        if (!spec.infer)
            continue;
        if (spec.infer & PEN_INFER_SHAPE)
            pen_spec_copy_shape(&spec, &results[i]);
        spec.format = spec.infer & PEN_INFER_FORMAT ? results[i].format : spec.format;
        spec.infer = 0;
        PEN_TRY(pen_tensor_redeclare(node->out[i], &spec, err));
    }
    return PEN_OK;
}

static pen_status add_node(pen_program *program, const pen_node *node, pen_error *err) {
    PEN_TRY(pen_node_check(program->device, node, err));
    if (program->nodes.count == PEN_MAX_STEPS)
        return pen_fail(err, PEN_ERR_RANGE, "a program has at most %d steps", PEN_MAX_STEPS);
    if (!PEN_ARRAY_GROW(&program->nodes))
        return pen_fail_no_memory(err);
    program->nodes.items[program->nodes.count++] = *node;
    program->compiled = false;
    for (uint32_t i = 0; i < PEN_NODE_TENSORS; i++) {
        if (!node->tensors[i])
            continue;
        pen_storage *storage = pen_tensor_hold(node->tensors[i])->storage;
        storage->kernels_may_write |= i < PEN_NODE_FIRST_INPUT;
        storage->awaited |= i < PEN_NODE_OUTPUTS;
    }
    return PEN_OK;
}

pen_status pen_program_append(pen_program *program, const pen_node *node, pen_error *err) {
    PEN_TRY(pen_device_check(program->device, err));
    PEN_TRY(check_tensors(program, node, err));
    pen_tensor_spec given[PEN_NODE_OUTPUTS];
    for (uint32_t i = 0; i < PEN_NODE_OUTPUTS; i++)
        given[i] = node->out[i] ? node->out[i]->spec : (pen_tensor_spec){0};
    pen_status status = infer_outputs(node, given, err);
    if (status == PEN_OK)
        status = (pen_node_has_empty_tensor(node) ? pen_program_append_empty : add_node)(program, node, err);
    for (uint32_t i = 0; status != PEN_OK && i < PEN_NODE_OUTPUTS; i++)
        if (given[i].infer)
            node->out[i]->spec = given[i];
    return status;
}

pen_composite pen_composite_begin(pen_program *program) {
    return (pen_composite){program, program->nodes.count};
}

pen_status pen_composite_value(pen_composite *composite, pen_tensor_spec spec, pen_tensor **value, pen_error *err) {
    if (!PEN_ARRAY_GROW(&composite->values))
        return pen_fail_no_memory(err);
    PEN_TRY(pen_tensor_declare(composite->program->device, &spec, value, err));
    composite->values.items[composite->values.count++] = *value;
    return PEN_OK;
}

pen_status pen_composite_end(pen_composite *composite, pen_status status) {
    if (status != PEN_OK)
        drop_nodes(composite->program, composite->first_node);
    while (composite->values.count)
        pen_tensor_free(composite->values.items[--composite->values.count]);
    free(composite->values.items);
    return status;
}
