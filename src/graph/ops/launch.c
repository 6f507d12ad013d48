// The nodes that run a caller's own kernel, that tidy up after one, or that run none.
#include <string.h>

#include "graph/program.h"
#include "ops/op.h"
#include "penrose/profile.h"

// The caller may do anything with the address, so the tensor stays where it is, and any launch may write it.
pen_status pen_program_bind(pen_program *program, const pen_tensor *tensor, pen_tiles *tiles, pen_error *err) {
    if (tensor->device != program->device)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a tensor is on another device than the program");
    if (pen_tensor_is_empty(tensor))
        return pen_fail(err, PEN_ERR_ARGUMENT, "a kernel cannot take an empty tensor, as %s is", PEN_SHAPE_OF(tensor));
    PEN_TRY(pen_tensor_place(tensor, err));
    if (!PEN_ARRAY_GROW(&program->bound))
        return pen_fail_no_memory(err);
    program->bound.items[program->bound.count++] = pen_tensor_hold(tensor);
    program->compiled = false;
    tensor->storage->kernels_may_write = tensor->storage->awaited = true;
    *tiles = tensor->tiles;
    return PEN_OK;
}

pen_status pen_program_add(pen_program *program, const pen_launch *launch, pen_error *err) {
    pen_node node = {PEN_NODE_launch, .launch = {*launch}};
    if (launch->argument_bytes)
        memcpy(node.launch.arguments, launch->arguments, PEN_MIN(launch->argument_bytes, PEN_ARGUMENT_BYTES));
    PEN_TRY(pen_program_append(program, &node, err));
    pen_kernel_hold(launch->kernel);
    return PEN_OK;
}

pen_status pen_emit_launch(pen_steps *steps, const pen_node *node, pen_error *err) {
    pen_launch launch = node->launch.launch;
    launch.arguments = node->launch.arguments;
    return pen_steps_add(steps, &launch, err);
}

pen_status pen_emit_clear_padding(pen_steps *steps, const pen_node *node, pen_error *err) {
    return pen_lower_clear_padding(steps, node->state[0], err);
}

pen_status pen_empty_op(pen_program *program, pen_error *err) {
    return pen_program_append(program, &(pen_node){PEN_NODE_empty}, err);
}

pen_status pen_emit_empty(pen_steps *steps, const pen_node *node, pen_error *err) {
    (void)node;
    return pen_lower_empty_op(steps, err);
}
