// Running a program.
#include "graph/program.h"
#include "ops/op.h"
#include "penrose/debug.h"

size_t pen_program_steps(const pen_program *program) {
    return pen_program_compile((pen_program *)program, NULL) == PEN_OK ? program->steps.visible.count : 0;
}

const char *pen_program_step_name(const pen_program *program, size_t step) {
    const pen_steps *steps = &program->steps;
    return step < pen_program_steps(program) ? pen_steps_name(steps, steps->visible.items[step]) : NULL;
}

static pen_status check_use(const pen_use *use, pen_error *err) {
    const pen_storage *storage = use->tensor->storage;
    if (use->ops_write && storage->frozen)
        return pen_fail(err, PEN_ERR_ARGUMENT, "the program writes a %s tensor that is frozen",
                        PEN_SHAPE_OF(use->tensor));
    if (!use->writes && storage->awaited && !storage->defined)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        "a %s operand has no values yet: the program that computes it has not run",
                        PEN_SHAPE_OF(use->tensor));
    return use->replaces ? PEN_OK : pen_tensor_check_outcome(use->tensor, err);
}

static bool must_clear_padding(const pen_use *use) {
    const pen_storage *storage = use->tensor->storage;
    return storage->padding_is_dirty && use->needs >= (storage->defined ? PEN_NEEDS_ZEROS_IF_DEFINED : PEN_NEEDS_ZEROS);
}

// Checks the shared tensors, and clears what padding the program would find dirty (compiler/padding.c).
static pen_status prepare_tensors(const pen_program *program, pen_steps *clearing, pen_error *err) {
    const pen_use *uses = program->uses.items;
    for (size_t i = 0; i < program->uses.count; i++) {
        PEN_TRY(check_use(&uses[i], err));
        if (must_clear_padding(&uses[i]))
            PEN_TRY(pen_lower_clear_padding(clearing, uses[i].tensor, err));
    }
    if (!clearing->list.count)
        return PEN_OK;
    PEN_TRY(pen_steps_run(clearing, err));
    for (size_t i = 0; i < program->uses.count; i++)
        uses[i].tensor->storage->padding_is_dirty &= !must_clear_padding(&uses[i]);
    return PEN_OK;
}

static void note_effects(const pen_program *program) {
    for (const pen_use *use = program->uses.items; use < program->uses.items + program->uses.count; use++) {
        pen_storage *storage = use->tensor->storage;
        storage->last_run = program->device->runs;
        storage->defined |= use->writes;
        storage->outcome = use->writes ? &program->run.outcome : storage->outcome;
        if (use->leaves != PEN_PADDING_AS_FOUND)
            storage->padding_is_dirty = use->leaves == PEN_PADDING_DIRTY;
    }
}

// If the run has failed, a tensor that it writes may be left in any state.
static void note_end(const pen_program *program, bool has_failed, bool is_reported) {
    for (const pen_use *use = program->uses.items; use < program->uses.items + program->uses.count; use++) {
        pen_storage *storage = use->tensor->storage;
        storage->padding_is_dirty |= has_failed && use->writes && pen_tiles_have_padding(&storage->tiles);
        if (storage->outcome != &program->run.outcome)
            continue;
        storage->outcome = NULL;
        if (has_failed && !is_reported) {
            storage->awaited = true;
            storage->defined = false;
        }
    }
}

static pen_status submit(pen_program *program, const uint32_t *variables, size_t variable_count, bool timed,
                         pen_error *err) {
    PEN_TRY(pen_program_wait(program, err));
    PEN_TRY(pen_program_settle_views(program, err));
    PEN_TRY(pen_program_compile(program, err));
    pen_device_finish(program->device); // an operand may depend on how that run ends
    pen_steps clearing;
    pen_steps_init(&clearing, program->device);
    pen_status status = prepare_tensors(program, &clearing, err);
    pen_steps_destroy(&clearing);
    PEN_TRY(status);
    if (!program->has_folded && program->prologue.list.count)
        PEN_TRY(pen_steps_run(&program->prologue, err));
    program->has_folded = true;
    program->steps.bound = program->bound.items;
    program->steps.bound_count = program->bound.count;
    PEN_TRY(pen_run_submit(&program->run, &program->steps, variables, variable_count, timed, err));
    program->submitted = true;
    program->device->runs++;
    note_effects(program);
    return PEN_OK;
}

static pen_status wait_for(pen_program *program, uint64_t *cycles, bool is_reported, pen_error *err) {
    if (!program->submitted)
        return PEN_OK;
    program->submitted = false;
    pen_status status = pen_run_wait(&program->run, cycles, err);
    note_end(program, status != PEN_OK, is_reported);
    if (status != PEN_OK)
        pen_restore_bound_integers(program);
    return status;
}

void pen_program_abandon_run(pen_program *program) {
    wait_for(program, NULL, false, NULL);
}

pen_status pen_program_submit(pen_program *program, const uint32_t *variables, size_t variable_count, pen_error *err) {
    return submit(program, variables, variable_count, false, err);
}

pen_status pen_program_wait(pen_program *program, pen_error *err) {
    return wait_for(program, NULL, true, err);
}

pen_status pen_program_run(pen_program *program, const uint32_t *variables, size_t variable_count, pen_error *err) {
    PEN_TRY(submit(program, variables, variable_count, false, err));
    return wait_for(program, NULL, true, err);
}

pen_status pen_program_time(pen_program *program, const uint32_t *variables, size_t variable_count, uint64_t *cycles,
                            pen_error *err) {
    PEN_TRY(submit(program, variables, variable_count, true, err));
    return wait_for(program, cycles, true, err);
}
