// What the host tells the causal convolution's kernel. All its tensors are plain rows.
#ifndef PEN_KERNELS_CONV_H
#define PEN_KERNELS_CONV_H

#include "device/kernels/common/routine_place.h"
#include "hw/protocol.h"

enum { PEN_CONV_ROUTINE, PEN_CONV_WINDOW, PEN_CONV_WEIGHT, PEN_CONV_BIAS, PEN_CONV_OUT, PEN_CONV_CARRY };
enum { PEN_CONV_PAGE_TILES = PEN_TILE_WIDTH }; // one folded fragment
enum { PEN_CONV_DEST_TILES = 4 };

typedef struct {
    pen_tiles in, weight, out;
    pen_tiles bias, state; // all zeros for none
    pen_dynamic position;
    pen_routine activation;
    uint32_t run_rows; // of one piece of work; no fewer than the state has, so that only the first piece reads it
} pen_conv_args;

static inline uint32_t pen_conv_row_pages(const pen_conv_args *args) {
    return (pen_tiles_across(&args->in) - 1) / PEN_CONV_PAGE_TILES + 1;
}

static inline uint32_t pen_conv_runs(const pen_conv_args *args) {
    return (args->in.rows - 1) / args->run_rows + 1;
}

static inline uint32_t pen_conv_pieces(const pen_conv_args *args) {
    return args->in.batches * pen_conv_runs(args) * pen_conv_row_pages(args);
}

#endif
