// Making views cost nothing, or one copy for a whole chain of them.
#include "graph/compiler/passes.h"
#include "graph/infer.h"
#include "ops/op.h"
#include "ops/strided.h"

// Whether a view's result holds exactly the values that it picked, wherever they then move.
static bool keeps_values(const pen_node *view) {
    pen_format from = pen_op_element_format(view->in[0]), to = view->out[0]->spec.format;
    return to == from || (to == PEN_FP32 && from == PEN_BF16);
}

// A copy that changes only the order of storage is a view of everything.
static void turn_copy_into_view(pen_graph *graph, pen_instruction *at) {
    const pen_tensor *in = at->node.in[0];
    pen_tensor *out = at->node.out[0];
    if (in->spec.format == out->spec.format && pen_op_same_shape(in, out))
        pen_graph_try(graph, at,
                      &(pen_node){PEN_NODE_view, {{{out}, .in = {in}}}, .layout = {pen_strided_of(&in->spec)}});
}

void pen_compose_views(pen_graph *graph) {
    PEN_FOR_INSTRUCTIONS (at, graph) {
        if (at->node.kind == PEN_NODE_copy)
            turn_copy_into_view(graph, at);
        while (at->node.kind == PEN_NODE_view) {
            const pen_instruction *first = pen_graph_producer(graph, at->node.in[0], PEN_NODE_view);
            pen_node both = at->node;
            if (!first || !keeps_values(&first->node) || !pen_graph_can_delay(graph, first, at) ||
                !pen_strided_compose(&first->node.layout.view, &at->node.layout.view, &both.layout.view))
                break;
            both.in[0] = first->node.in[0];
            if (!pen_graph_try(graph, at, &both))
                break;
        }
    }
}

// The view's readers will read a window of its source.
static bool read_in_place(pen_graph *graph, const pen_instruction *at) {
    const pen_tensor *in = at->node.in[0], *out = at->node.out[0];
    pen_facts *result = pen_facts_of(graph, out);
    pen_window window;
    if (!result->is_value || in->spec.format != out->spec.format ||
        (out->tiles.by_column && !in->tiles.by_column) || // asked for, for a matmul's sake
        !pen_strided_window(in, &at->node.layout.view, &out->spec, &window) ||
        !pen_graph_is_unwritten(graph, in, at, result->last_reader->next))
        return false;
    bool is_all = !window.tile_row && !window.tile_col && pen_spec_same_shape(&in->spec, &out->spec);
    result->replacement = is_all ? (pen_tensor *)in : pen_graph_window(graph, in, &window);
    return true;
}

// The node before a reshape writes the reshape's result itself.
static void write_in_place(pen_graph *graph, pen_instruction *at) {
    const pen_tensor *in = at->node.in[0], *out = at->node.out[0];
    const pen_facts *source = pen_facts_of(graph, in);
    const pen_strided *view = &at->node.layout.view;
    pen_window window;
    if (!source->producer || source->tensor != in || source->readers != 1 || pen_facts_of(graph, out)->is_value ||
        in->spec.format != out->spec.format || !pen_strided_is_reshape(view, pen_spec_values(&in->spec)) ||
        !pen_strided_window(out, view, &in->spec, &window) || !pen_graph_is_untouched(graph, out, source->producer, at))
        return;
    pen_node producer = source->producer->node;
    PEN_FOR_OUTPUTS (slot, &producer)
        if ((*slot)->storage == out->storage)
            return;
    PEN_FOR_OUTPUTS (slot, &producer)
        if (*slot == in)
            *slot = pen_graph_window(graph, out, &window);
    if (pen_graph_try(graph, source->producer, &producer))
        pen_graph_remove(graph, at);
}

// An element-wise op broadcasts by itself, so it can read the source of a view that only repeats values.
static void broadcast_in_place(pen_graph *graph, pen_instruction *at, uint32_t input) {
    pen_instruction *repeat = pen_graph_producer(graph, at->node.in[input], PEN_NODE_view);
    if (!repeat || !pen_graph_can_delay(graph, repeat, at))
        return;
    const pen_tensor *source = repeat->node.in[0], *result = repeat->node.out[0];
    pen_strided view = pen_strided_broadcast(&source->spec, &result->spec);
    if (source->spec.format != result->spec.format || !pen_op_broadcasts_from(source, result, PEN_COLUMNS) ||
        !pen_strided_equal(&view, &repeat->node.layout.view))
        return;
    pen_node node = at->node;
    node.in[input] = source;
    pen_graph_try(graph, at, &node);
}

// A view's node goes with its last reader.
void pen_share_views(pen_graph *graph) {
    pen_graph_find_last_readers(graph);
    PEN_FOR_INSTRUCTIONS (at, graph) {
        pen_node node = at->node;
        bool changes = false;
        PEN_FOR_INPUTS (slot, &node) {
            pen_tensor *replacement = pen_facts_of(graph, *slot)->replacement;
            *slot = replacement ? replacement : *slot;
            changes |= replacement != NULL;
        }
        if (changes)
            pen_graph_try(graph, at, &node);
        if (at->node.kind == PEN_NODE_view && !read_in_place(graph, at))
            write_in_place(graph, at);
        for (uint32_t i = 0; at->node.kind == PEN_NODE_elementwise && i < PEN_NODE_INPUTS; i++)
            broadcast_in_place(graph, at, i);
    }
    for (size_t i = 0; i < graph->facts.count; i++)
        graph->facts.items[i]->replacement = NULL;
}
