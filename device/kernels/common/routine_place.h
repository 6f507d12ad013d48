// What the host tells a kernel of a routine: SFPU instructions that it has assembled from an expression.
//
// A TRISC pushes a Tensix instruction in one cycle only if that stands in its own instruction stream. So a routine is
// stored in that form, and the math thread calls it as a function. It has two parts. The setup, which may be empty,
// puts constants in registers. The body computes four rows of a face, at the thread's offset in Dest, from the same
// rows of one tile for each operand, and leaves the even and the odd columns in two registers.
#ifndef PEN_KERNELS_ROUTINE_PLACE_H
#define PEN_KERNELS_ROUTINE_PLACE_H

#include <stdint.h>

typedef struct {
    uint32_t address; // in DRAM's bank 0; or if `is_inline`, in the step's arguments, counted from this struct
    uint32_t words;   // 0 if there is no routine
    uint8_t body;     // the word that it starts at
    uint8_t is_inline;
    uint8_t stores[2]; // bits 16 to 23 of the SFPSTOREs of the results: their mode and register
} pen_routine;

// The rows of 32-bit Dest between operands, and the address mode that changes no counter.
enum { PEN_ROUTINE_TILE_ROWS = 64, PEN_ROUTINE_ADDR_MOD = 7 };

enum { PEN_ROUTINE_RETURN = 0x00008067 }; // jalr zero, 0(ra)

// A Tensix instruction as a RISC-V one (ISA: PushTensixInstruction).
static inline uint32_t pen_routine_word(uint32_t instruction) {
    return instruction << 2 | instruction >> 30;
}

#endif
