// Random RISC-V instructions. Only FREE_REGISTERS are written at random; SCRATCH points to the core's own bytes of L1.
#ifndef DIFFERENTIAL_RISCV_H
#define DIFFERENTIAL_RISCV_H

#include "assemble.h"

enum { SCRATCH_BYTES = 64, RV_CSRRW = 0x1073, CSR_CFG0 = 0x7c0 };

typedef struct {
    program *p;
    core *c;
    unsigned registers; // how many of the free ones are in use; with few, results feed each other more
    uint32_t groups;    // bits, of the groups of instructions to draw
    uint32_t scratch;   // in L1
    uint32_t local;     // as many bytes of local RAM
    uint32_t patch;     // L1 for code that the core writes
    unsigned meeting;   // the number of the next one, which no other of the round has
} hart;

void pick_instruction_groups(hart *h);
unsigned pick_register(hart *h);
// An instruction that touches only integer registers.
uint32_t draw_arithmetic(hart *h);
// One instruction of any group, and any that it needs before it.
void emit_instruction(hart *h);
void add_to_checksum(hart *h, unsigned reg);

#endif
