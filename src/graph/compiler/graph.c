#include "graph/compiler/graph.h"

enum { FARTHEST_SCAN = 256 }; // nodes; it keeps compiling linear in the size of the graph

void pen_graph_destroy(pen_graph *graph) {
    for (size_t i = 0; i < graph->facts.count; i++) {
        graph->facts.items[i]->tensor->storage->slot = 0;
        free(graph->facts.items[i]);
    }
    for (size_t i = 0; i < graph->instructions.count; i++)
        free(graph->instructions.items[i]);
    free(graph->facts.items);
    free(graph->instructions.items);
}

static void *give_up(pen_graph *graph) {
    graph->out_of_memory = true;
    return NULL;
}

pen_facts *pen_graph_meet(pen_graph *graph, const pen_tensor *tensor) {
    if (tensor->storage->slot)
        return pen_facts_of(graph, tensor);
    pen_facts *facts = PEN_ARRAY_GROW(&graph->facts) ? malloc(sizeof *facts) : NULL;
    if (!facts)
        return give_up(graph);
    *facts = (pen_facts){(pen_tensor *)tensor, graph->facts.count};
    graph->facts.items[graph->facts.count++] = facts;
    tensor->storage->slot = graph->facts.count;
    return facts;
}

pen_tensor *pen_graph_value(pen_graph *graph, pen_tensor_spec spec) {
    pen_program *program = graph->program;
    pen_tensor *value;
    spec.memory = PEN_IN_DRAM;
    if (!PEN_ARRAY_GROW(&program->values) || pen_tensor_declare(program->device, &spec, &value, NULL) != PEN_OK)
        return give_up(graph);
    program->values.items[program->values.count++] = value;
    value->storage->kernels_may_write = true;
    if (!pen_graph_meet(graph, value))
        return NULL;
    pen_facts_of(graph, value)->is_value = true;
    return value;
}

pen_tensor *pen_graph_window(pen_graph *graph, const pen_tensor *tensor, const pen_window *window) {
    pen_program *program = graph->program;
    pen_tensor *view;
    if (!PEN_ARRAY_GROW(&program->values) || pen_tensor_window(tensor, window, &view, NULL) != PEN_OK)
        return give_up(graph);
    return program->values.items[program->values.count++] = view;
}

static void connect(pen_graph *graph, pen_instruction *instruction) {
    PEN_FOR_READ (slot, &instruction->node)
        pen_facts_of(graph, *slot)->readers++;
    PEN_FOR_WRITTEN (slot, &instruction->node) {
        pen_facts *facts = pen_facts_of(graph, *slot);
        facts->producer = facts->is_value ? instruction : NULL;
        facts->is_written |= !facts->is_value;
    }
}

pen_instruction *pen_graph_insert(pen_graph *graph, pen_instruction *next, const pen_node *node) {
    pen_instruction *added = PEN_ARRAY_GROW(&graph->instructions) ? malloc(sizeof *added) : NULL;
    if (!added)
        return give_up(graph);
    graph->instructions.items[graph->instructions.count++] = added;
    *added = (pen_instruction){*node, next ? next->previous : graph->last, next};
    *(added->previous ? &added->previous->next : &graph->first) = added;
    *(next ? &next->previous : &graph->last) = added;
    connect(graph, added);
    return added;
}

bool pen_graph_is_dead(const pen_graph *graph, const pen_instruction *instruction) {
    bool writes = false;
    PEN_FOR_WRITTEN (slot, &instruction->node) {
        const pen_facts *facts = pen_facts_of(graph, *slot);
        if (!facts->is_value || facts->readers)
            return false;
        writes = true;
    }
    return writes;
}

static void unlink_instruction(pen_graph *graph, const pen_instruction *instruction) {
    *(instruction->previous ? &instruction->previous->next : &graph->first) = instruction->next;
    *(instruction->next ? &instruction->next->previous : &graph->last) = instruction->previous;
}

// A chain of dead nodes can be as long as the graph, so they wait in a list and not on the stack.
static void release_operands(pen_graph *graph, const pen_node *node) {
    PEN_ARRAY(const pen_node *) dead = {0};
    for (; node; node = dead.count ? dead.items[--dead.count] : NULL)
        PEN_FOR_READ (slot, node) {
            pen_facts *facts = pen_facts_of(graph, *slot);
            if (--facts->readers || !facts->producer || !pen_graph_is_dead(graph, facts->producer))
                continue;
            unlink_instruction(graph, facts->producer);
            if (PEN_ARRAY_GROW(&dead))
                dead.items[dead.count++] = &facts->producer->node;
            else
                give_up(graph);
        }
    free(dead.items);
}

static void disown_values(pen_graph *graph, const pen_instruction *instruction) {
    PEN_FOR_OUTPUTS (slot, &instruction->node)
        if (pen_facts_of(graph, *slot)->producer == instruction)
            pen_facts_of(graph, *slot)->producer = NULL;
}

void pen_graph_remove(pen_graph *graph, pen_instruction *instruction) {
    unlink_instruction(graph, instruction);
    disown_values(graph, instruction);
    release_operands(graph, &instruction->node);
}

void pen_graph_replace(pen_graph *graph, pen_instruction *instruction, const pen_node *node) {
    pen_node old = instruction->node;
    disown_values(graph, instruction);
    instruction->node = *node;
    connect(graph, instruction);
    release_operands(graph, &old);
}

bool pen_graph_try(pen_graph *graph, pen_instruction *instruction, const pen_node *node) {
    pen_error err;
    if (graph->out_of_memory || pen_node_check(graph->program->device, node, &err) != PEN_OK)
        return false;
    pen_graph_replace(graph, instruction, node);
    return true;
}

pen_instruction *pen_graph_producer(const pen_graph *graph, const pen_tensor *tensor, pen_node_kind kind) {
    const pen_facts *facts = tensor ? pen_facts_of(graph, tensor) : NULL;
    bool is_it = facts && facts->tensor == tensor && facts->producer && facts->producer->node.kind == kind;
    return is_it ? facts->producer : NULL;
}

pen_instruction *pen_graph_sole_producer(const pen_graph *graph, const pen_tensor *tensor, pen_node_kind kind) {
    return tensor && pen_facts_of(graph, tensor)->readers == 1 ? pen_graph_producer(graph, tensor, kind) : NULL;
}

// Whether no node between the two has the storage among its first `slots` tensors.
static bool is_absent(const pen_graph *graph, const pen_tensor *tensor, uint32_t slots, const pen_instruction *from,
                      const pen_instruction *to) {
    bool is_bound = pen_facts_of(graph, tensor)->is_bound;
    uint32_t scanned = 0;
    for (const pen_instruction *at = from->next; at != to; at = at->next) {
        if (!at || scanned++ == FARTHEST_SCAN || (is_bound && at->node.kind == PEN_NODE_launch))
            return false;
        PEN_FOR_SLOTS (slot, &at->node, 0, slots)
            if ((*slot)->storage == tensor->storage)
                return false;
    }
    return true;
}

bool pen_graph_is_unwritten(const pen_graph *graph, const pen_tensor *tensor, const pen_instruction *from,
                            const pen_instruction *to) {
    return !pen_facts_of(graph, tensor)->is_written || is_absent(graph, tensor, PEN_NODE_FIRST_INPUT, from, to);
}

bool pen_graph_is_untouched(const pen_graph *graph, const pen_tensor *tensor, const pen_instruction *from,
                            const pen_instruction *to) {
    return is_absent(graph, tensor, PEN_NODE_TENSORS, from, to);
}

bool pen_graph_can_delay(const pen_graph *graph, const pen_instruction *from, const pen_instruction *to) {
    PEN_FOR_READ (slot, &from->node)
        if (!pen_graph_is_unwritten(graph, *slot, from, to))
            return false;
    return true;
}

void pen_graph_find_last_readers(pen_graph *graph) {
    for (size_t i = 0; i < graph->facts.count; i++)
        graph->facts.items[i]->last_reader = NULL;
    PEN_FOR_INSTRUCTIONS (at, graph)
        PEN_FOR_READ (slot, &at->node)
            pen_facts_of(graph, *slot)->last_reader = at;
}
