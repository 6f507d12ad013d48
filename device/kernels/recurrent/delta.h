// What the host tells the Gated DeltaNet kernel. The state is full tiles, and the other tensors are plain rows.
#ifndef PEN_KERNELS_DELTA_H
#define PEN_KERNELS_DELTA_H

#include "hw/protocol.h"

enum { PEN_DELTA_SCALARS, PEN_DELTA_VALUE, PEN_DELTA_OUT, PEN_DELTA_OLD_STATE, PEN_DELTA_NEW_STATE };

// The tensors that the math thread reads a number at a time. Each has a place in a page of PEN_DELTA_SCALARS.
enum { PEN_DELTA_QUERY, PEN_DELTA_KEY, PEN_DELTA_DECAY, PEN_DELTA_BETA, PEN_DELTA_SCALAR_TENSORS };
enum { PEN_DELTA_KEY_TILES = 4, PEN_DELTA_PLACE_BYTES = PEN_DELTA_KEY_TILES * PEN_TILE_WIDTH * sizeof(float) };

typedef struct {
    pen_tiles scalars[PEN_DELTA_SCALAR_TENSORS], values, state, out;
    pen_dynamic position;
    uint32_t sharing, key_heads; // value head i has key head i / sharing % key_heads
    uint32_t normalizes;
    float scale;
} pen_delta_args;

// The columns of a state do not affect each other, so a piece of work is one column of tiles.
static inline uint32_t pen_delta_pieces(const pen_delta_args *args) {
    return args->state.batches * pen_tiles_across(&args->state);
}

#endif
