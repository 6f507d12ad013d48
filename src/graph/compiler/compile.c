// From a program's nodes to its steps.
#include "graph/compiler/passes.h"

void pen_program_forget_steps(pen_program *program) {
    pen_steps_clear(&program->prologue);
    pen_steps_clear(&program->steps);
    while (program->values.count)
        pen_tensor_free(program->values.items[--program->values.count]);
    pen_heap_give_back(&program->device->heap, program->arena);
    program->arena = (pen_range){0};
    program->uses.count = 0;
    program->compiled = program->has_folded = false;
}

static void optimize(pen_graph *graph) {
    static void (*const passes[])(pen_graph *) = {
        pen_fold_known_integers, pen_match_rope,       pen_compose_views,    pen_sink_views,
        pen_compose_views,       pen_share_views,      pen_fold_batch_norms, pen_match_row_ops,
        pen_match_head_norms,    pen_match_attention,  pen_match_tokens,     pen_match_matmuls,
        pen_round_folded_biases, pen_fuse_expressions, pen_fuse_epilogues,   pen_simplify_attention,
        pen_match_pages,         pen_join_matmuls,     pen_fold_constants,   pen_choose_layouts,
        pen_match_matvecs,       pen_bound_values,     pen_check_weights,    pen_choose_shards,
    };
    for (size_t i = 0; i < PEN_COUNT(passes) && !graph->out_of_memory; i++)
        passes[i](graph);
}

static const char *op_name(const pen_node *node) {
    if (node->kind == PEN_NODE_elementwise)
        return node->elementwise.name;
    return node->kind == PEN_NODE_launch ? NULL : pen_ops[node->kind].name;
}

static pen_status emit(pen_graph *graph, bool uses_l1, pen_error *err) {
    pen_program *program = graph->program;
    pen_steps_clear(&program->prologue);
    pen_steps_clear(&program->steps);
    PEN_TRY(pen_plan_memory(graph, uses_l1, err));
    PEN_FOR_INSTRUCTIONS (at, graph) {
        pen_steps *steps = at->is_folded ? &program->prologue : &program->steps;
        size_t before = steps->list.count;
        steps->buffer_bytes = at->buffer_bytes;
        steps->op = op_name(&at->node);
        steps->hiding = at->is_hidden;
        PEN_TRY(pen_ops[at->node.kind].emit(steps, &at->node, err));
        pen_steps_end_op(steps);
        at->step_count = steps->list.count - before;
        _Static_assert((int)PEN_MOST_WRITTEN == (int)PEN_NODE_FIRST_INPUT,
                       "the steps must know all that a node writes");
        for (uint32_t i = 0; at->step_count && i < PEN_MOST_WRITTEN; i++)
            steps->last_written[i] = at->node.tensors[i] ? at->node.tensors[i]->storage : NULL;
    }
    return PEN_OK;
}

static pen_status compile_graph(pen_graph *graph, pen_error *err) {
    pen_build_graph(graph);
    if (graph->program->optimized)
        optimize(graph);
    if (!graph->out_of_memory) {
        PEN_TRY(pen_place_shared(graph, err));
        pen_guard_padding(graph);
        pen_convert_bound_integers(graph);
    }
    if (graph->out_of_memory)
        return pen_fail_no_memory(err);
    pen_error refusal;
    if (emit(graph, true, &refusal) == PEN_OK)
        return PEN_OK;
    // A kernel may need more room for its buffers than the values in L1 left it.
    return graph->program->l1_bytes ? emit(graph, false, err) : pen_fail(err, refusal.status, "%s", refusal.message);
}

static pen_status compile(pen_program *program, FILE *listing, pen_error *err) {
    PEN_TRY(pen_program_wait(program, err));
    pen_program_forget_steps(program);
    pen_graph graph = {program};
    pen_status status = compile_graph(&graph, err);
    if (status == PEN_OK && listing)
        pen_print_graph(&graph, listing);
    pen_graph_destroy(&graph);
    if (status == PEN_OK)
        program->compiled = true;
    else
        pen_program_forget_steps(program);
    return status;
}

pen_status pen_program_compile(pen_program *program, pen_error *err) {
    PEN_TRY(pen_device_check(program->device, err));
    if (program->compiled && pen_heap_top(&program->device->pool) <= program->pool_top &&
        pen_steps_are_current(&program->steps))
        return PEN_OK;
    const char *prints = getenv("PENROSE_PRINT_GRAPHS");
    return compile(program, prints && *prints && *prints != '0' ? stderr : NULL, err);
}

pen_status pen_program_print(pen_program *program, FILE *to, pen_error *err) {
    PEN_TRY(pen_device_check(program->device, err));
    return compile(program, to, err);
}
