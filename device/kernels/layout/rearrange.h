// What the host tells the kernel that moves values between orders of storage.
#ifndef PEN_KERNELS_REARRANGE_H
#define PEN_KERNELS_REARRANGE_H

#include "hw/protocol.h"

enum { PEN_REARRANGE_IN, PEN_REARRANGE_OUT };

typedef struct {
    pen_tiles in, out;
    uint32_t page_tiles;
    uint32_t transposes; // then both are full tiles
} pen_rearrange_args;

// A block is up to 32 rows by `page_tiles` tiles of the input.
static inline uint32_t pen_rearrange_blocks_down(const pen_rearrange_args *args) {
    return (args->in.rows - 1) / PEN_TILE_WIDTH + 1;
}

static inline uint32_t pen_rearrange_blocks_across(const pen_rearrange_args *args) {
    return (pen_tiles_across(&args->in) - 1) / args->page_tiles + 1;
}

static inline uint32_t pen_rearrange_blocks(const pen_rearrange_args *args) {
    return args->in.batches * pen_rearrange_blocks_down(args) * pen_rearrange_blocks_across(args);
}

#endif
