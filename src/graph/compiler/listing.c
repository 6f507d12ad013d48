// Printing a compiled graph: its nodes, their steps, where each tensor lies, and a rough estimate of the time.
#include "graph/compiler/passes.h"

// The estimate is a roofline: each step takes its dispatch and start, and the longest of its DRAM traffic, its L1
// traffic and its products. `penrose profile program` gives the cycle model's figure.
#define STEP_MICROSECONDS 2.5
#define BANK_BYTES_PER_MICROSECOND 56e3
#define TILE_BYTES_PER_MICROSECOND 20e3
#define TILE_FLOPS_PER_MICROSECOND 4.9e6 // for one fidelity pass
#define IEEE_PASSES 160                  // that take as long as fp32 products on the SFPU

static double bytes_of(const pen_tensor *tensor) {
    const pen_tiles *tiles = &tensor->tiles;
    return (double)pen_tiles_down_all(tiles) * pen_tiles_across(tiles) * PEN_LAYOUT_BYTES(tiles->layout);
}

static double count_flops(const pen_node *node) {
    if (node->kind != PEN_NODE_matmul)
        return 0;
    pen_fidelity fidelity = node->matmul.options.fidelity;
    pen_format left = node->in[0]->spec.format, right = node->in[1]->spec.format;
    double passes = fidelity >= PEN_LOFI && fidelity <= PEN_HIFI4 ? fidelity : PEN_HIFI4;
    if (fidelity == PEN_FIDELITY_WEIGHTS)
        passes = right == PEN_BFP4 ? PEN_LOFI : right == PEN_BFP8 ? PEN_HIFI2 : PEN_HIFI4;
    if (fidelity == PEN_FIDELITY_IEEE || (fidelity == PEN_FIDELITY_FULL && (left == PEN_FP32 || right == PEN_FP32)))
        passes = IEEE_PASSES;
    return 2.0 * (double)pen_spec_values(&node->out[0]->spec) * node->in[0]->tiles.cols * passes;
}

static double estimate_microseconds(const pen_device *device, const pen_instruction *at) {
    double bytes[2] = {0}, written = at->node.out[0] ? bytes_of(at->node.out[0]) : 0, tiles = pen_device_tiles(device);
    // Of a table or a cache, an op moves only some rows. How many rows of a cache are read is not known until the run.
    PEN_FOR_TENSORS (slot, &at->node) {
        bool is_state = slot >= at->node.tensors + PEN_NODE_OUTPUTS && slot < at->node.tensors + PEN_NODE_FIRST_INPUT;
        bool is_table = pen_ops[at->node.kind].traits & PEN_READS_SOME_ROWS;
        double whole = bytes_of(*slot);
        if (at->node.kind == PEN_NODE_matvec && pen_matvec_is_weights(*slot)) // only the matrices that are picked
            whole *= PEN_MAX(at->node.matvec.slots.count, 1) / (double)(*slot)->tiles.batches;
        bytes[(*slot)->tiles.l1_tiles > 0] += is_state || is_table ? PEN_MIN(written, whole) : whole;
    }
    double moving = PEN_MAX(bytes[PEN_IN_DRAM] / (BANK_BYTES_PER_MICROSECOND * device->info.banks),
                            bytes[PEN_IN_L1] / (TILE_BYTES_PER_MICROSECOND * tiles));
    return at->step_count * STEP_MICROSECONDS +
           PEN_MAX(moving, count_flops(&at->node) / (TILE_FLOPS_PER_MICROSECOND * tiles));
}

// "%12 8x128 bf16 tiles L1" for a value, and "t3 ..." for a shared tensor.
static void print_tensor(const pen_graph *graph, const pen_tensor *tensor, FILE *to) {
    static const char *const orders[] = {
        [PEN_STORE_TILE_ROWS] = "tiles", [PEN_STORE_TILE_COLUMNS] = "tile_columns", [PEN_STORE_ROWS] = "rows"};
    const pen_facts *facts = pen_facts_of(graph, tensor);
    fprintf(to, "%c%u%s %s %s %s %s", facts->is_value ? '%' : 't', facts->number,
            pen_tensor_is_whole(tensor) ? "" : "[part]", pen_tensor_shape_text(tensor).text,
            pen_format_name(tensor->spec.format), orders[tensor->spec.order], tensor->tiles.l1_tiles ? "L1" : "DRAM");
}

static void print_node(const pen_graph *graph, const pen_node *node, FILE *to) {
    const char *separator = "";
    PEN_FOR_OUTPUTS (slot, node) {
        fputs(separator, to);
        print_tensor(graph, *slot, to);
        separator = ", ";
    }
    fprintf(to, "%s%s(", node->out[0] ? " = " : "", pen_ops[node->kind].name);
    separator = "";
    PEN_FOR_READ (slot, node) {
        fputs(separator, to);
        print_tensor(graph, *slot, to);
        separator = ", ";
    }
    const pen_expression *expression = node->kind == PEN_NODE_elementwise ? &node->elementwise.expression
                                       : node->kind == PEN_NODE_matmul    ? &node->matmul.epilogue
                                       : node->kind == PEN_NODE_matvec    ? &node->matvec.expression
                                                                          : NULL;
    char text[256] = "";
    if (expression && expression->term_count)
        pen_expression_print(expression, text, sizeof text);
    fprintf(to, ")%s%s\n", *text ? ": " : "", text);
}

void pen_print_graph(const pen_graph *graph, FILE *to) {
    const pen_program *program = graph->program;
    double total = 0;
    fprintf(to, "%5s %9s  %s\n", "steps", "est. us", "node");
    PEN_FOR_INSTRUCTIONS (at, graph) {
        double microseconds = estimate_microseconds(program->device, at);
        if (at->is_folded)
            fprintf(to, "%5u %9s  ", at->step_count, "once");
        else
            fprintf(to, "%5u %9.1f  ", at->step_count, microseconds);
        total += at->is_folded ? 0 : microseconds;
        print_node(graph, &at->node, to);
    }
    fprintf(to,
            "%zu nodes recorded, %zu steps. Values take at most %.2f MB of L1 and %.2f MB of DRAM. "
            "Estimated from rooflines: %.1f us.\n",
            program->nodes.count, program->steps.list.count, program->l1_bytes / 1e6,
            (double)program->arena.bytes * program->device->heap.banks / 1e6, total);
}
