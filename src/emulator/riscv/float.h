// The cores' part of the F extension, on bit patterns. It always rounds to nearest even and raises no flags.
#ifndef PEN_EMULATOR_RISCV_FLOAT_H
#define PEN_EMULATOR_RISCV_FLOAT_H

#include "hw/riscv.h"

// The result of any such instruction but a load or store, from rs1, rs2 and rs3.
uint32_t pen_rv_float(pen_rv_opcode opcode, uint32_t a, uint32_t b, uint32_t c);

#endif
