// A program as the host keeps it: the nodes as they were recorded, and the steps that they last compiled to.
#ifndef PEN_GRAPH_PROGRAM_H
#define PEN_GRAPH_PROGRAM_H

#include "graph/node.h"
#include "runtime/run.h"

typedef enum { PEN_NEEDS_NOTHING, PEN_NEEDS_ZEROS_IF_DEFINED, PEN_NEEDS_ZEROS } pen_padding_need;
typedef enum { PEN_PADDING_AS_FOUND, PEN_PADDING_ZEROS, PEN_PADDING_DIRTY } pen_padding_state;

// What a run does with a storage that it shares with the caller.
typedef struct {
    const pen_tensor *tensor;
    bool writes;    // an op does, or a caller's kernel may
    bool ops_write; // an op does
    bool replaces;  // it writes all of it, and reads none
    pen_padding_need needs;
    pen_padding_state leaves;
    pen_tensor *converted; // all of an int32 storage that the caller's kernels see in sign and magnitude
} pen_use;

struct pen_program {
    pen_device *device;
    PEN_ARRAY(pen_node) nodes;     // each holds its tensors
    PEN_ARRAY(pen_tensor *) bound; // for the caller's kernels
    bool optimized;

    bool compiled;     // `steps` are those of the nodes
    uint32_t pool_top; // of the callers' tensors in L1, when it was compiled
    pen_steps prologue, steps;
    bool has_folded;                // the prologue, which computes constants, has run
    PEN_ARRAY(pen_tensor *) values; // the compiler's own tensors
    PEN_ARRAY(pen_use) uses;
    pen_range arena;   // of DRAM, for the values that L1 has no room for
    uint32_t l1_bytes; // the most that the others take of L1's pool at once

    bool submitted; // and not yet waited for
    pen_run run;
};

// Runs the node's lowering in checking mode.
pen_status pen_node_check(pen_device *device, const pen_node *node, pen_error *err);

// A node with an empty tensor is never added as it is.
bool pen_node_has_empty_tensor(const pen_node *node);
pen_status pen_program_append_empty(pen_program *program, const pen_node *node, pen_error *err);

// Makes the deferred copies that a run of the program needs, or would spoil (deferred.c).
pen_status pen_program_settle_views(const pen_program *program, pen_error *err);

// Waits for a run whose outcome nobody will ask for. If it has failed, what it wrote counts as unwritten.
void pen_program_abandon_run(pen_program *program);

// Frees all that compiling made. No run may be under way.
void pen_program_forget_steps(pen_program *program);

// After a run that failed: returns the int32 tensors that were converted for the caller's kernels to two's complement.
void pen_restore_bound_integers(pen_program *program);

#endif
