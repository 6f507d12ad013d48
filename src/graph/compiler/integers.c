// An int32 tensor holds two's complement, but the callers' kernels see sign and magnitude, which is what the matrix
// unit and the packer work in. So each bound one is converted in place before a run of launches, and back after it.
#include "graph/compiler/passes.h"

// The two forms differ in negative numbers alone, and one function takes each to the other. -2^31 stands for -0.
static void build_swap(pen_expression *e) {
    uint8_t choice[3], x = choice[2] = pen_expression_operand(e, 0, PEN_INT32), negated, result;
    uint8_t zero = pen_expression_constant(e, 0, PEN_INT32), sign = pen_expression_constant(e, INT32_MIN, PEN_INT32);
    pen_expression_apply(e, PEN_LESS, (uint8_t[]){x, zero}, &choice[0], NULL);
    pen_expression_apply(e, PEN_NEGATIVE, &x, &negated, NULL);
    pen_expression_apply(e, PEN_BITWISE_OR, (uint8_t[]){negated, sign}, &choice[1], NULL);
    pen_expression_apply(e, PEN_WHERE, choice, &result, NULL);
}

static pen_tensor *whole_storage(pen_graph *graph, const pen_tensor *tensor) {
    const pen_tiles *all = &tensor->storage->tiles;
    pen_tensor *whole = pen_graph_window(graph, tensor, &(pen_window){PEN_SHAPE(all->batches, all->rows, all->cols)});
    if (whole)
        whole->tiles = *all;
    return whole;
}

// Hidden steps only clear padding, which is the same in both forms.
static bool is_callers_kernel(const pen_instruction *at) {
    return at && (at->node.kind == PEN_NODE_launch || at->is_hidden);
}

static void swap_round_launches(pen_graph *graph, pen_tensor *tensor) {
    pen_node swap = {PEN_NODE_elementwise, .out = {tensor}, .in = {tensor}};
    build_swap(&swap.elementwise.expression);
    bool is_swapped = false;
    for (pen_instruction *at = graph->first; at || is_swapped; at = at ? at->next : NULL) {
        if (is_swapped ? is_callers_kernel(at) : at->node.kind != PEN_NODE_launch)
            continue;
        pen_instruction *added = pen_graph_insert(graph, at, &swap);
        if (!added)
            return;
        added->is_hidden = true;
        is_swapped = !is_swapped;
    }
}

void pen_convert_bound_integers(pen_graph *graph) {
    for (size_t i = 0; i < graph->facts.count && !graph->out_of_memory; i++) {
        const pen_facts *facts = graph->facts.items[i];
        if (!facts->is_bound || facts->tensor->spec.format != PEN_INT32)
            continue;
        pen_tensor *whole = graph->program->uses.items[facts->scratch].converted = whole_storage(graph, facts->tensor);
        if (whole)
            swap_round_launches(graph, whole);
    }
}

static pen_status swap_now(pen_tensor *tensor) {
    pen_expression swap = {0};
    pen_steps steps;
    build_swap(&swap);
    pen_steps_init(&steps, tensor->device);
    pen_status status = pen_lower_expression(&steps, "int32", tensor, &swap, (const pen_tensor *[]){tensor}, NULL);
    if (status == PEN_OK)
        status = pen_steps_run(&steps, NULL);
    pen_steps_destroy(&steps);
    return status;
}

// A run that was stopped in a hidden step may have left a tensor half converted, and that then counts as unwritten.
void pen_restore_bound_integers(pen_program *program) {
    if (program->run.first >= program->steps.list.count)
        return;
    const pen_recorded_step *failed = &program->steps.list.items[program->run.first];
    for (pen_use *use = program->uses.items; use < program->uses.items + program->uses.count; use++)
        if (use->converted && (failed->hidden || (failed->kernel->copy && swap_now(use->converted) != PEN_OK))) {
            use->converted->storage->awaited = true;
            use->converted->storage->defined = false;
        }
}
