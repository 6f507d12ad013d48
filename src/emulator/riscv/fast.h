// What the two fast paths, the interpreter and translated code, have in common. Both do the integer instructions and
// accesses to RAM themselves, and leave whatever is rare or wrong to pen_core_step.
#ifndef PEN_EMULATOR_RISCV_FAST_H
#define PEN_EMULATOR_RISCV_FAST_H

#include "emulator/riscv/core.h"

// With any but the first, the core's pc is up to date.
typedef enum {
    PEN_GO_ON,         // to the next instruction
    PEN_STOP_TO_FETCH, // the pc is not mapped
    PEN_STOP_TO_STEP,  // the instruction at the pc needs pen_core_step
    PEN_STOP_TO_SLEEP, // the core is out of fuel, or at the top of a polling loop
    PEN_STOP_FOR_NOW,  // it is blocked, or no longer running
} pen_stop;

// An lw or sw that is not for RAM, and an inline Tensix instruction, whose `address` is not used.
pen_stop pen_fast_load(pen_core *core, const pen_rv_op *op, uint32_t address);
pen_stop pen_fast_store(pen_core *core, const pen_rv_op *op, uint32_t address);
pen_stop pen_fast_push(pen_core *core, const pen_rv_op *op, uint32_t address);

// Any of those three on an observed chip; and after a fence or an access to L1 there.
pen_stop pen_fast_observed(pen_core *core, const pen_rv_op *op, uint32_t address);
pen_stop pen_fast_show(pen_core *core, const pen_rv_op *op, uint32_t address);

pen_stop pen_interpret(pen_core *core, const pen_rv_op *op);

#endif
