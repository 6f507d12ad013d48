// Slowing the matrix unit down when the board asks. Even the lowest clock may not meet the board's power limit, so its
// firmware then sets a word in every tile, and expects products to run at a third of their full rate, as tt-metal's do.
// matmul.h does this for its callers. A kernel that pushes MVMULs itself makes these two calls from its math thread.
#ifndef PEN_LIB_THROTTLE_H
#define PEN_LIB_THROTTLE_H

#include "device/lib/tensix.h"
#include "hw/arc.h"

// Whether the board asks for less power. That changes at most once a millisecond, so ask once for a block of products.
PEN_INLINE bool pen_is_throttled(void) {
    pen_fence();
    return PEN_WORD(PEN_ARC_THROTTLE_WORD) % 2;
}

// Keeps this thread idle for twice the cycles that it has just kept the matrix unit busy. While throttled, call it
// after each product of two tiles: longer bursts would swing the supply.
PEN_OUTLINE void pen_matrix_rest(uint32_t busy_cycles) {
    enum { NOPS = 8 };
#pragma nounroll
    for (uint32_t rounds = pen_div_up(2 * busy_cycles, NOPS); rounds; rounds--)
#pragma unroll
        for (uint32_t i = 0; i < NOPS; i++)
            PEN_PUSH(NOP);
}

#endif
