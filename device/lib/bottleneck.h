// Finding which thread holds a kernel back. `penrose cc` sets these macros; without them nothing here makes any code.
//
// PEN_DELAY_risc slows a thread by that many cycles at each page that it takes or half of Dest that it gets.
// PEN_ONLY names the one thread that works. The other two keep only their handshakes, and no tile leaves or enters
// DRAM.
#ifndef PEN_LIB_BOTTLENECK_H
#define PEN_LIB_BOTTLENECK_H

#include "device/lib/core.h"
#include "hw/tensix_isa.h"

#if PEN_RISC == 2 && defined(PEN_DELAY_2)
#define PEN_DELAY PEN_DELAY_2
#elif PEN_RISC == 3 && defined(PEN_DELAY_3)
#define PEN_DELAY PEN_DELAY_3
#elif PEN_RISC == 4 && defined(PEN_DELAY_4)
#define PEN_DELAY PEN_DELAY_4
#else
#define PEN_DELAY 0
#endif

#if defined(PEN_ONLY) && PEN_ONLY != PEN_RISC
#define PEN_STANDS_IN 1
#else
#define PEN_STANDS_IN 0
#endif

// What a thread that stands in pushes for an instruction.
PEN_INLINE uint32_t pen_stand_in(uint32_t instruction) {
    uint32_t opcode = pen_opcode(instruction);
    pen_UNPACR unpack = pen_decode_UNPACR(instruction);
    if (opcode == PEN_OP_UNPACR && unpack.flip)
        return PEN_INSN(UNPACR_NOP, .unpacker = unpack.unpacker, .mode = PEN_UNPACR_NOP_CLEAR, .wait_like_unpacr = 1,
                        .flip = 1);
    bool moves = opcode == PEN_OP_MOVA2D || opcode == PEN_OP_MOVB2D || opcode == PEN_OP_MOVD2B;
    bool computes =
        (opcode >= PEN_OP_MVMUL && opcode <= PEN_OP_GAPOOL) || (opcode >= PEN_OP_SFPLOAD && opcode <= PEN_OP_SFPARECIP);
    return moves || computes || opcode == PEN_OP_UNPACR || opcode == PEN_OP_PACR ? PEN_INSN(NOP) : instruction;
}

#endif
