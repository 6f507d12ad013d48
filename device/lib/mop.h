// The two expanders in front of each Tensix thread, which turn one instruction into many (ISA: MOPExpander, REPLAY).
// pen_matmul_init uses both on the math thread and the replay buffer on the unpack thread: call it again after them.
#ifndef PEN_LIB_MOP_H
#define PEN_LIB_MOP_H

#include "device/lib/tensix.h"

// The next `count` instructions go to the 32 slots of the replay buffer from `slot` on, and do not run.
PEN_INLINE void pen_replay_record(uint32_t slot, uint32_t count) {
    PEN_PUSH(REPLAY, .load = 1, .index = slot, .count = count);
}

PEN_INLINE void pen_replay(uint32_t slot, uint32_t count) {
    PEN_PUSH(REPLAY, .index = slot, .count = count);
}

enum { PEN_MOP_MAX_COUNT = 1023 };

// `outer` times: start, `inner` times the body, end. Instructions that are 0 are left out.
typedef struct {
    uint32_t outer, inner; // from 1 to 1,023; ttsim stops at 32 and 64
    uint32_t start, body[2], end[2];
    uint32_t last_of_round, last_of_all; // stand in for the body's last instruction, in other rounds and in the last
} pen_mop_loops;

PEN_INLINE void pen_mop_set(uint32_t word, uint32_t instruction) {
    PEN_WORD(PEN_MOP_CFG_BASE + 4 * word) = instruction ? instruction : PEN_INSN(NOP);
}

// Both kinds of set-up wait until earlier MOPs have been expanded.
PEN_INLINE void pen_mop_set_loops(pen_mop_loops loops) {
    uint32_t last = loops.body[1] ? loops.body[1] : loops.body[0];
    if (PEN_ALL_FORMATS && (loops.outer - 1 >= PEN_MOP_MAX_COUNT || loops.inner - 1 >= PEN_MOP_MAX_COUNT))
        pen_refuse("a MOP's loops count from 1 to 1,023");
    pen_mop_sync();
    pen_mop_set(PEN_MOP_OUTER_COUNT, loops.outer);
    pen_mop_set(PEN_MOP_INNER_COUNT, loops.inner);
    pen_mop_set(PEN_MOP_START, loops.start);
    pen_mop_set(PEN_MOP_END0, loops.end[0]);
    pen_mop_set(PEN_MOP_END1, loops.end[1]);
    pen_mop_set(PEN_MOP_LOOP0, loops.body[0]);
    pen_mop_set(PEN_MOP_LOOP1, loops.body[1]);
    pen_mop_set(PEN_MOP_LAST_OF_ALL, loops.last_of_all ? loops.last_of_all : last);
    if (loops.outer > 1)
        pen_mop_set(PEN_MOP_LAST_OF_ROUND, loops.last_of_round ? loops.last_of_round : last);
    pen_fence();
}

PEN_INLINE void pen_mop_run_loops(void) {
    PEN_PUSH(MOP, .type = PEN_MOP_LOOPS);
}

// For each bit of a mask, from the lowest: `if_clear` or `if_set`.
typedef struct {
    uint32_t if_clear[5], if_set[2];
} pen_mop_choice;

PEN_INLINE void pen_mop_set_choice(pen_mop_choice choice) {
    pen_mop_sync();
    pen_mop_set(PEN_MOP_FLAGS, PEN_MOP_HAS_B | PEN_MOP_HAS_A123);
    for (uint32_t word = PEN_MOP_A0; word <= PEN_MOP_A3; word++)
        pen_mop_set(word, choice.if_clear[word - PEN_MOP_A0]);
    pen_mop_set(PEN_MOP_B, choice.if_clear[4]);
    pen_mop_set(PEN_MOP_SKIP_A, choice.if_set[0]);
    pen_mop_set(PEN_MOP_SKIP_B, choice.if_set[1]);
    pen_fence();
}

// `bits` is from 1 to 32.
PEN_INLINE void pen_mop_run_choice(uint32_t mask, uint32_t bits) {
    if (PEN_ALL_FORMATS && (bits < 1 || bits > 32))
        pen_refuse("a MOP's mask has 1 to 32 bits");
    PEN_PUSH(MOP_CFG, .mask_hi = mask >> 16);
    PEN_PUSH(MOP, .type = PEN_MOP_MASKED, .mask_lo = mask, .count1 = bits - 1);
}

#endif
