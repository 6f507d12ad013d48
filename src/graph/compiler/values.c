// Turning recorded tensors into values. A program may write one tensor many times; each time is then a value of its
// own.
#include "graph/compiler/passes.h"
#include "graph/infer.h"

// Bits of a storage's `scratch`.
enum {
    MET = 1,
    STARTS_FRESH = 2, // the program's first use overwrites all of it
    // Going backwards, of the contents that it has at this point:
    DIES = 4,   // they are overwritten, or lost, without being changed in place or seen from outside
    IS_READ = 8 // before that
};

// A storage is private if the program's nodes hold every reference to every tensor that views it. A tensor's slot
// counts the first, and `readers` for now the second.
static void find_private(pen_graph *graph) {
    const pen_node *nodes = graph->program->nodes.items, *end = nodes + graph->program->nodes.count;
    for (const pen_node *node = nodes; node < end; node++)
        PEN_FOR_TENSORS (slot, node)
            pen_facts_of(graph, *slot)->readers += ++(*slot)->slot == (*slot)->references;
    for (const pen_node *node = nodes; node < end; node++)
        PEN_FOR_TENSORS (slot, node)
            (*slot)->slot = 0;
    for (size_t i = 0; i < graph->facts.count; i++) {
        pen_facts *facts = graph->facts.items[i];
        facts->is_private = facts->readers == facts->tensor->storage->references;
        facts->readers = 0;
    }
}

static bool overwrites(const pen_node *node, pen_tensor *const *slot) {
    return slot < node->tensors + PEN_NODE_OUTPUTS && pen_tensor_is_whole(*slot);
}

static void note_first_uses(pen_graph *graph) {
    const pen_node *nodes = graph->program->nodes.items;
    for (const pen_node *node = nodes; node < nodes + graph->program->nodes.count; node++) {
        PEN_FOR_READ (slot, node)
            pen_facts_of(graph, *slot)->scratch |= MET;
        PEN_FOR_OUTPUTS (slot, node) {
            pen_facts *facts = pen_facts_of(graph, *slot);
            if (!facts->scratch && facts->is_private && overwrites(node, slot))
                facts->scratch = STARTS_FRESH | DIES;
            facts->scratch |= MET;
        }
    }
}

// Sets a bit of `renamed[i]` for each output of node i that becomes a value. A write to the caller's tensor that
// nothing reads is kept as it is, so that an op recorded many times over, to time it, runs as many times.
static void find_values(pen_graph *graph, uint8_t *renamed) {
    for (size_t i = graph->program->nodes.count; i--;) {
        const pen_node *node = &graph->program->nodes.items[i];
        PEN_FOR_WRITTEN (slot, node) {
            pen_facts *facts = pen_facts_of(graph, *slot);
            bool replaces = overwrites(node, slot) && !facts->is_bound;
            if (replaces && facts->scratch & DIES && facts->scratch & (IS_READ | STARTS_FRESH))
                renamed[i] |= 1u << (slot - node->tensors);
            facts->scratch = (facts->scratch & STARTS_FRESH) | (replaces ? DIES : 0);
        }
        PEN_FOR_INPUTS (slot, node)
            pen_facts_of(graph, *slot)->scratch |= IS_READ;
    }
}

// What `tensor` views of `value`, which has taken the place of its storage.
static pen_tensor *read_value(pen_graph *graph, const pen_tensor *tensor, pen_tensor *value) {
    if (pen_tensor_is_whole(tensor) && pen_spec_same_shape(&tensor->spec, &value->spec))
        return value;
    const pen_tiles *whole = &value->tiles, *part = &tensor->tiles;
    size_t down = pen_tiles_down(whole), height = PEN_LAYOUT_HEIGHT(whole->layout);
    size_t row = part->first_tile_row / down * whole->rows + part->first_tile_row % down * height;
    pen_strided view = {PEN_SHAPE((size_t)part->batches * part->rows, part->cols), .strides = {whole->cols, 1},
                        row * whole->cols + (size_t)part->first_tile_col * PEN_TILE};
    pen_node node = {PEN_NODE_view, .out = {pen_graph_value(graph, tensor->spec)}, .in = {value}, .layout = {view}};
    return node.out[0] && pen_graph_insert(graph, NULL, &node) ? node.out[0] : NULL;
}

static void add_renamed(pen_graph *graph, pen_node node, uint32_t renamed) {
    PEN_FOR_INPUTS (slot, &node) {
        pen_tensor *value = pen_facts_of(graph, *slot)->replacement;
        *slot = value ? read_value(graph, *slot, value) : *slot;
    }
    PEN_FOR_OUTPUTS (slot, &node) {
        pen_facts *facts = pen_facts_of(graph, *slot);
        bool is_value = renamed >> (slot - node.tensors) & 1;
        facts->replacement = is_value ? pen_graph_value(graph, (*slot)->spec) : NULL;
        *slot = is_value ? facts->replacement : *slot;
    }
    pen_graph_insert(graph, NULL, &node);
}

void pen_remove_dead_nodes(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph)
        if (pen_graph_is_dead(graph, at))
            pen_graph_remove(graph, at);
}

void pen_build_graph(pen_graph *graph) {
    const pen_program *program = graph->program;
    for (size_t i = 0; i < program->nodes.count; i++)
        PEN_FOR_TENSORS (slot, &program->nodes.items[i])
            pen_graph_meet(graph, *slot);
    for (size_t i = 0; i < program->bound.count; i++) {
        pen_facts *facts = pen_graph_meet(graph, program->bound.items[i]);
        if (facts)
            facts->is_bound = facts->is_written = true;
    }
    uint8_t *renamed = calloc(program->nodes.count + 1, 1);
    graph->out_of_memory |= !renamed;
    if (!graph->out_of_memory && program->optimized) {
        find_private(graph);
        note_first_uses(graph);
        find_values(graph, renamed);
    }
    for (size_t i = 0; !graph->out_of_memory && i < program->nodes.count; i++)
        add_renamed(graph, program->nodes.items[i], renamed[i]);
    free(renamed);
    if (!graph->out_of_memory)
        pen_remove_dead_nodes(graph);
    for (size_t i = 0; i < graph->facts.count; i++) {
        pen_facts *facts = graph->facts.items[i];
        const pen_storage *storage = facts->tensor->storage;
        facts->is_constant = !facts->is_written && storage->defined && (facts->is_private || storage->frozen);
        facts->replacement = NULL;
    }
}
