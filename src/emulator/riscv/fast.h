// What the two fast paths, the interpreter and translated code, have in common. Both do the integer instructions and
// accesses to RAM themselves, and leave whatever is rare or wrong to pen_core_step.
#ifndef PEN_EMULATOR_RISCV_FAST_H
#define PEN_EMULATOR_RISCV_FAST_H

#include "emulator/riscv/core.h"

// On an observed chip: any of the port's three fast handlers; and what follows a fence or an access to L1.
pen_stop pen_fast_observed(pen_core *core, const pen_rv_op *op, uint32_t address);
pen_stop pen_fast_show(pen_core *core, const pen_rv_op *op, uint32_t address);

pen_stop pen_interpret(pen_core *core, const pen_rv_op *op);

#endif
