// RISC-V instructions with their operands taken apart.
#ifndef PEN_EMULATOR_RISCV_DECODE_H
#define PEN_EMULATOR_RISCV_DECODE_H

#include <stdint.h>

#include "hw/riscv.h"

enum {
    PEN_RV_PAGE_END = PEN_RV_UNKNOWN + 1, // no instruction: execution goes on at `imm`
    PEN_RV_OPCODES,
};

enum {
    PEN_RV_RA = 1,
    PEN_RV_SP = 2,
    PEN_RV_REGISTERS = 32,
    PEN_RV_SINK = PEN_RV_REGISTERS, // stands for x0 as a destination
};

// More than a core ever has, so that the jump ends its run.
#define PEN_RV_POLL_FUEL (1 << 24)

typedef struct pen_rv_op {
    uint8_t opcode, rd, rs1, rs2;
    uint32_t imm; // with the pc added for auipc, jal and branches; of PEN_RV_TENSIX, the Tensix instruction
    uint32_t pc;
    uint32_t fuel; // what taking this jump costs; PEN_RV_POLL_FUEL if it seems to close a polling loop
} pen_rv_op;

pen_rv_op pen_rv_decode(uint32_t word, uint32_t pc);

// Whether `op` jumps back to a short path to itself that stores nothing and carries no register round the loop.
bool pen_rv_closes_polling_loop(const pen_rv_op *op, const uint8_t *l1);

#endif
