// Kernels rely on zeros in the padding of their operands' tiles, and the ops leave zeros there. But a new tensor holds
// whatever its memory held, and a caller's kernel may write anything. Such padding is cleared before it is next read:
// by a hidden step within a program, and by graph/run.c between programs.
#include <string.h>

#include "graph/compiler/passes.h"

// A shared storage's `scratch` is its place among the program's uses.
static pen_use *use_of(const pen_graph *graph, const pen_tensor *tensor) {
    const pen_facts *facts = pen_facts_of(graph, tensor);
    return facts->is_value ? NULL : &graph->program->uses.items[facts->scratch];
}

static bool start_uses(pen_graph *graph) {
    pen_program *program = graph->program;
    for (size_t i = 0; i < graph->facts.count; i++) {
        pen_facts *facts = graph->facts.items[i];
        if (facts->is_value || !(facts->readers || facts->is_written))
            continue;
        if (!PEN_ARRAY_GROW(&program->uses))
            return false;
        facts->scratch = program->uses.count;
        bool replaces = !facts->readers && !facts->is_bound && pen_tensor_is_whole(facts->tensor);
        program->uses.items[program->uses.count++] = (pen_use){facts->tensor, facts->is_written, .replaces = replaces};
    }
    return true;
}

static void read_padding(pen_graph *graph, pen_instruction *at, pen_tensor *tensor, pen_padding_need need) {
    pen_use *use = use_of(graph, tensor);
    if (!use || !pen_tiles_have_padding(&tensor->storage->tiles))
        return;
    if (use->leaves == PEN_PADDING_AS_FOUND)
        use->needs = PEN_MAX(use->needs, need);
    if (use->leaves != PEN_PADDING_DIRTY)
        return;
    pen_instruction *added = pen_graph_insert(graph, at, &(pen_node){PEN_NODE_clear_padding, .state = {tensor}});
    if (added)
        added->is_hidden = true;
    use->leaves = PEN_PADDING_ZEROS;
}

static int by_address(const void *a, const void *b) {
    uint32_t x = (*(pen_tensor *const *)a)->tiles.address, y = (*(pen_tensor *const *)b)->tiles.address;
    return (x > y) - (x < y);
}

// A launch can reach the bound tensors whose addresses are among its arguments. `bound` is in their order.
static void guard_launch(pen_graph *graph, pen_instruction *at, pen_tensor **bound, size_t count, bool has_run) {
    const pen_launch_attributes *launch = &at->node.launch;
    for (size_t offset = 0; offset + sizeof(uint32_t) <= launch->launch.argument_bytes; offset += sizeof(uint32_t)) {
        uint32_t word;
        memcpy(&word, launch->arguments + offset, sizeof word);
        size_t low = 0;
        for (size_t high = count; low < high;) {
            size_t middle = (low + high) / 2;
            *(bound[middle]->tiles.address < word ? &low : &high) = middle + (bound[middle]->tiles.address < word);
        }
        for (; low < count && bound[low]->tiles.address == word; low++)
            if (has_run)
                use_of(graph, bound[low])->leaves = PEN_PADDING_DIRTY;
            else
                read_padding(graph, at, bound[low], PEN_NEEDS_ZEROS_IF_DEFINED);
    }
}

void pen_guard_padding(pen_graph *graph) {
    pen_tensor **bound = calloc(graph->program->bound.count + 1, sizeof(pen_tensor *));
    size_t count = 0;
    graph->out_of_memory |= !bound || !start_uses(graph);
    for (size_t i = 0; !graph->out_of_memory && i < graph->facts.count; i++) {
        pen_tensor *tensor = graph->facts.items[i]->tensor;
        if (graph->facts.items[i]->is_bound && pen_tiles_have_padding(&tensor->storage->tiles)) {
            pen_tensor_refresh(tensor);
            bound[count++] = tensor;
        }
    }
    if (count)
        qsort(bound, count, sizeof(pen_tensor *), by_address);
    for (pen_instruction *at = graph->first; at && !graph->out_of_memory; at = at->next) {
        if (at->node.kind == PEN_NODE_launch) {
            guard_launch(graph, at, bound, count, false);
            guard_launch(graph, at, bound, count, true);
        }
        PEN_FOR_READ (slot, &at->node)
            read_padding(graph, at, *slot, PEN_NEEDS_ZEROS);
        PEN_FOR_WRITTEN (slot, &at->node)
            if (use_of(graph, *slot))
                use_of(graph, *slot)->ops_write = true;
        PEN_FOR_OUTPUTS (slot, &at->node)
            if (use_of(graph, *slot) && pen_tensor_is_whole(*slot))
                use_of(graph, *slot)->leaves = PEN_PADDING_ZEROS;
    }
    free(bound);
}
