// The order in which to run a function's instructions, so that paths which have parted meet again as soon as they can.
#ifndef PEN_OPS_VECTOR_FLOW_H
#define PEN_OPS_VECTOR_FLOW_H

#include "runtime/elf_tables.h"

// Each array has an entry for each instruction. Of several paths, the one with the lowest rank goes first.
typedef struct {
    uint32_t count;
    uint32_t *ranks;      // in reverse postorder, with the exits of a loop after its body
    uint32_t *loop_ranks; // for a path that has just gone back to this instruction: after all others of its round
} pen_flow;

// `code` is the function's. False if the host has no memory. The caller frees `ranks`, even then.
bool pen_flow_of(pen_bytes code, pen_flow *flow);

#endif
