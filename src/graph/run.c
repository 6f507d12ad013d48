// Running a program.
#include "graph/program.h"
#include "penrose/debug.h"

size_t pen_program_steps(const pen_program *program) {
    return pen_program_compile((pen_program *)program, NULL) == PEN_OK ? program->steps.visible.count : 0;
}

const char *pen_program_step_name(const pen_program *program, size_t step) {
    const pen_steps *steps = &program->steps;
    return step < pen_program_steps(program) ? pen_steps_name(steps, steps->visible.items[step]) : NULL;
}

static pen_status submit(pen_program *program, const uint32_t *variables, size_t variable_count, bool timed,
                         pen_error *err) {
    PEN_TRY(pen_program_wait(program, err));
    PEN_TRY(pen_program_compile(program, err));
    PEN_TRY(pen_run_submit(&program->run, &program->steps, variables, variable_count, timed, err));
    program->submitted = true;
    program->device->runs++;
    for (const pen_node *node = program->nodes.items; node < program->nodes.items + program->nodes.count; node++)
        for (uint32_t i = 0; i < PEN_NODE_TENSORS; i++)
            if (node->tensors[i]) {
                node->tensors[i]->storage->last_run = program->device->runs;
                node->tensors[i]->storage->defined |= i < PEN_NODE_FIRST_INPUT;
            }
    for (size_t i = 0; i < program->bound.count; i++) {
        program->bound.items[i]->storage->last_run = program->device->runs;
        program->bound.items[i]->storage->defined = true;
    }
    return PEN_OK;
}

static pen_status wait_for(pen_program *program, uint64_t *cycles, pen_error *err) {
    if (!program->submitted)
        return PEN_OK;
    program->submitted = false;
    return pen_run_wait(&program->run, cycles, err);
}

pen_status pen_program_submit(pen_program *program, const uint32_t *variables, size_t variable_count, pen_error *err) {
    return submit(program, variables, variable_count, false, err);
}

pen_status pen_program_wait(pen_program *program, pen_error *err) {
    return wait_for(program, NULL, err);
}

pen_status pen_program_run(pen_program *program, const uint32_t *variables, size_t variable_count, pen_error *err) {
    PEN_TRY(submit(program, variables, variable_count, false, err));
    return wait_for(program, NULL, err);
}

pen_status pen_program_time(pen_program *program, const uint32_t *variables, size_t variable_count, uint64_t *cycles,
                            pen_error *err) {
    PEN_TRY(submit(program, variables, variable_count, true, err));
    return wait_for(program, cycles, err);
}
