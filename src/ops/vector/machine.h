// Running a vector function's RISC-V code on terms, which turns it into SFPU code. A branch that differs from element
// to element takes both ways, and where the paths meet again each register becomes a choice.
#ifndef PEN_OPS_VECTOR_MACHINE_H
#define PEN_OPS_VECTOR_MACHINE_H

#include "ops/vector/terms.h"
#include "runtime/elf_tables.h"

enum { PEN_VECTOR_TILES = 8, PEN_VECTOR_STACK_WORDS = 1024 };

// What some of the elements have computed.
typedef struct {
    pen_term_ref x[32], f[32];
    pen_term_ref tiles[PEN_VECTOR_TILES]; // which the first argument points to
    pen_term_ref stack[PEN_VECTOR_STACK_WORDS];
} pen_lane_state;

typedef struct {
    const pen_image *image;
    pen_bytes code;
    pen_symbols symbols;
    pen_terms terms;
    uint32_t pc;         // of the instruction that is running
    uint32_t steps;      // so far
    uint32_t tiles_used; // one more than the highest index
    bool uses_position;
    pen_error *err;
} pen_machine;

// Where the function finds its tiles, and the top of its stack.
#define PEN_VECTOR_TILES_ADDRESS 0x40000000u
#define PEN_VECTOR_STACK_END 0x50000000u

// Fails with the line of the running instruction.
pen_status pen_machine_fail(const pen_machine *m, const char *problem);

// paths.c: runs a function to its return.
pen_status pen_machine_call(pen_machine *m, pen_symbol function, pen_lane_state *state, uint32_t nested);

// instructions.c

// Any instruction but a branch or a jump.
pen_status pen_machine_execute(pen_machine *m, pen_lane_state *state, uint32_t word);

// A call of a function that the image lacks.
pen_status pen_machine_call_library(pen_machine *m, pen_lane_state *state, const char *name);

#endif
