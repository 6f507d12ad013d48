// From a program's nodes to its steps.
#include "graph/program.h"

pen_status pen_program_compile(pen_program *program, pen_error *err) {
    pen_device *device = program->device;
    PEN_TRY(pen_device_check(device, err));
    if (program->compiled && pen_heap_top(&device->pool) <= program->pool_top)
        return PEN_OK;
    PEN_TRY(pen_program_wait(program, err));
    pen_steps_clear(&program->steps);
    program->compiled = false;
    const pen_node *end = program->nodes.items + program->nodes.count;
    for (const pen_node *node = program->nodes.items; node < end; node++)
        for (uint32_t i = 0; i < PEN_NODE_TENSORS; i++)
            if (node->tensors[i])
                PEN_TRY(pen_tensor_place(node->tensors[i], err));
    program->pool_top = pen_heap_top(&device->pool);
    program->steps.buffer_bytes = pen_device_buffer_bytes(device, program->pool_top);
    for (const pen_node *node = program->nodes.items; node < end; node++) {
        PEN_TRY(pen_ops[node->kind].emit(&program->steps, node, err));
        pen_steps_end_op(&program->steps);
    }
    program->compiled = true;
    return PEN_OK;
}
