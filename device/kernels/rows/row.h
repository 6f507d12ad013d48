// What the host tells a kernel that first measures each row, in one pass or two, and then makes its result.
//
// A line is one head of one row of tiles. It is cut into parts, for a team of as many cores. Each core measures its own
// part, sends the others a summary, and merges all of them; so a line is read only once, and in one step.
#ifndef PEN_KERNELS_ROW_H
#define PEN_KERNELS_ROW_H

#include "hw/protocol.h"

enum { PEN_ROW_IN, PEN_ROW_OUT, PEN_ROW_WEIGHT, PEN_ROW_BIAS, PEN_ROW_TERMS, PEN_ROW_SUMMARY, PEN_ROW_SUMMARIES };

// A summary is two vectors: the top of an fp32 tile of that height, and as many bytes as that many tiles of one row.
enum { PEN_ROW_SUMMARY_HEIGHT = 4, PEN_ROW_SUMMARY_TILES = 2, PEN_ROW_MOST_PARTS = 32 };

// Options.
enum {
    PEN_ROW_FOLDED = 1 << 0,
    PEN_ROW_RESIDENT = 1 << 1,    // a part stays in L1 for all the passes; else each reads it again
    PEN_ROW_CENTRES = 1 << 2,     // a first pass finds the part's mean or maximum
    PEN_ROW_LARGEST = 1 << 3,     // the first pass, or the only one, finds the maximum and not a sum
    PEN_ROW_KEEPS_TERMS = 1 << 4, // those of a resident part wait in L1 for the last pass
    PEN_ROW_FROM_TERMS = 1 << 5,  // results are the terms times the figure; none is exact, so ties may round down
    PEN_ROW_WEIGHTED = 1 << 6,
    PEN_ROW_BIASED = 1 << 7,
    PEN_ROW_REDUCES = 1 << 8,  // the result is the figure itself
    PEN_ROW_AVERAGES = 1 << 9, // for a reduction: the sum is divided by the length
    PEN_ROW_MASKED = 1 << 10,  // for softmax: a row of -infinity gives zeros
};

typedef struct {
    float value, inverse;
} pen_row_length;

typedef struct {
    pen_tiles in, out;
    pen_tiles affine[2]; // the weight and the bias
    uint32_t options;
    uint32_t lines, down, head_cols; // `down` counts the rows of tiles
    uint32_t teams, parts, part_tiles, page_tiles;
    uint32_t ahead_from; // from this round on, a line's first pass runs while the line before's summaries travel
    pen_row_length length, part_lengths[2]; // of a head; of a part, and of the last one
    float epsilon;
} pen_row_args;

static inline uint32_t pen_row_head_tiles(const pen_row_args *args) {
    return (args->head_cols - 1) / PEN_TILE_WIDTH + 1;
}

#endif
