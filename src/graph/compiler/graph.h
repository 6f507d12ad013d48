// The compiler's copy of a program, which its passes rewrite.
//
// An operand is one of two things. A *value* belongs to the compiler: one node writes it, once, and it may be fused
// away, laid out anew, or share memory. Any other tensor is *shared* with the caller, other programs or later runs, and
// is read and written in the recorded order.
#ifndef PEN_GRAPH_COMPILER_GRAPH_H
#define PEN_GRAPH_COMPILER_GRAPH_H

#include "graph/program.h"

typedef struct pen_instruction {
    pen_node node;
    struct pen_instruction *previous, *next;
    bool is_folded;        // it runs once, before the first run
    bool is_hidden;        // see pen_recorded_step
    uint32_t buffer_bytes; // the room that the plan of L1 leaves it
    uint32_t step_count;
} pen_instruction;

typedef struct {
    double low, high;
} pen_interval;

// What the compiler knows of one storage.
typedef struct {
    pen_tensor *tensor; // a value itself; or one of the tensors that view a shared storage
    uint32_t number;    // in listings
    bool is_value;
    bool is_written;     // of a shared storage: by some node, or by the caller's kernels
    bool is_bound;       // to the caller's kernels
    bool is_private;     // nothing outside the program can reach it
    bool is_constant;    // its contents are the same in every run
    bool is_folded_bias; // of batch norm, whose format the compiler chooses
    bool is_sharded;     // a value that had best lie in shards; once memory is planned, one that does
    pen_instruction *producer;
    uint32_t readers; // operands that name it

    // Set by the pass that needs them.
    pen_instruction *last_reader;
    pen_tensor *replacement;
    pen_range planned;
    pen_interval range;
    uint32_t scratch;
} pen_facts;

typedef struct {
    pen_program *program;
    pen_instruction *first, *last;
    PEN_ARRAY(pen_facts *) facts;
    PEN_ARRAY(pen_instruction *) instructions; // removed ones too
    bool out_of_memory;                        // the calls below then give NULL or false, and the compilation fails
} pen_graph;

#define PEN_FOR_INSTRUCTIONS(at, graph) for (pen_instruction *at = (graph)->first; at; at = at->next)

// `slot` runs over those of a node's tensors from `first` up to `end` that are not NULL.
#define PEN_FOR_SLOTS(slot, node, first, end)                                                                  \
    for (pen_tensor **slot = (pen_tensor **)(node)->tensors + (first); slot < (node)->tensors + (end); slot++) \
        if (*slot)
#define PEN_FOR_OUTPUTS(slot, node) PEN_FOR_SLOTS (slot, node, 0, PEN_NODE_OUTPUTS)
#define PEN_FOR_WRITTEN(slot, node) PEN_FOR_SLOTS (slot, node, 0, PEN_NODE_FIRST_INPUT)
#define PEN_FOR_READ(slot, node) PEN_FOR_SLOTS (slot, node, PEN_NODE_OUTPUTS, PEN_NODE_TENSORS)
#define PEN_FOR_INPUTS(slot, node) PEN_FOR_SLOTS (slot, node, PEN_NODE_FIRST_INPUT, PEN_NODE_TENSORS)
#define PEN_FOR_TENSORS(slot, node) PEN_FOR_SLOTS (slot, node, 0, PEN_NODE_TENSORS)

void pen_graph_destroy(pen_graph *graph);

// Starts the facts of a tensor's storage, unless it has them.
pen_facts *pen_graph_meet(pen_graph *graph, const pen_tensor *tensor);

static inline pen_facts *pen_facts_of(const pen_graph *graph, const pen_tensor *tensor) {
    return graph->facts.items[tensor->storage->slot - 1];
}

// A new value, and a window of any tensor. They last as long as the compiled program.
pen_tensor *pen_graph_value(pen_graph *graph, pen_tensor_spec spec);
pen_tensor *pen_graph_window(pen_graph *graph, const pen_tensor *tensor, const pen_window *window);

// Adds a node before `next`, or at the end.
pen_instruction *pen_graph_insert(pen_graph *graph, pen_instruction *next, const pen_node *node);

// Both also remove the earlier nodes whose values are then no longer read. A removed instruction keeps its links.
void pen_graph_remove(pen_graph *graph, pen_instruction *instruction);
void pen_graph_replace(pen_graph *graph, pen_instruction *instruction, const pen_node *node);

// Replaces the node if the new one's lowering takes it. This is how a pattern learns of a kernel's limits.
bool pen_graph_try(pen_graph *graph, pen_instruction *instruction, const pen_node *node);

// Whether nothing reads what the node writes.
bool pen_graph_is_dead(const pen_graph *graph, const pen_instruction *instruction);

// The node of that kind that makes this value, or NULL; the second also if more than one operand reads the value.
pen_instruction *pen_graph_producer(const pen_graph *graph, const pen_tensor *tensor, pen_node_kind kind);
pen_instruction *pen_graph_sole_producer(const pen_graph *graph, const pen_tensor *tensor, pen_node_kind kind);

// Whether no node after `from` and before `to` writes the tensor's storage; the second, reads or writes it. They give
// up, and say no, when the two lie far apart.
bool pen_graph_is_unwritten(const pen_graph *graph, const pen_tensor *tensor, const pen_instruction *from,
                            const pen_instruction *to);
bool pen_graph_is_untouched(const pen_graph *graph, const pen_tensor *tensor, const pen_instruction *from,
                            const pen_instruction *to);

// Whether `to` would find in all the inputs of the earlier `from` what `from` found there.
bool pen_graph_can_delay(const pen_graph *graph, const pen_instruction *from, const pen_instruction *to);

// Fills in every `last_reader`.
void pen_graph_find_last_readers(pen_graph *graph);

#endif
