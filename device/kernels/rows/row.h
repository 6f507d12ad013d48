// What the host tells the row kernels: norms, softmax and reductions. Each computes statistics of every row, in one
// pass or two, and then the row's results.
//
// A strip is 32 rows of one head, or of the whole width if the op has no heads. It is cut into parts, and a team has
// one core for each part. The teams take the strips in turn:
//
//                 part 0        part 1        part 2
//              +-------------+-------------+---------+
//     strip 0  | core 0      | core 1      | core 2  |   team 0, round 0
//              +-------------+-------------+---------+
//     strip 1  | core 3      | core 4      | core 5  |   team 1, round 0
//              +-------------+-------------+---------+
//     strip 2  | core 0      | core 1      | core 2  |   team 0, round 1
//              +------+------+-------------+---------+
//              | page | page |
//              <- part_tiles->
//
// A core computes the statistics of its own part and sends that summary to the rest of its team. Every core then merges
// all the summaries, in the order of the parts. So one step does the op, and a part that fits in L1 is read only once.
#ifndef PEN_KERNELS_ROW_H
#define PEN_KERNELS_ROW_H

#include "hw/protocol.h"

enum { PEN_ROW_IN, PEN_ROW_OUT, PEN_ROW_WEIGHT, PEN_ROW_BIAS, PEN_ROW_TERMS, PEN_ROW_SUMMARY, PEN_ROW_SUMMARIES };

// A summary is two vectors: the top of an fp32 tile of that height, and as many bytes as that many tiles of one row.
enum { PEN_ROW_SUMMARY_HEIGHT = 4, PEN_ROW_SUMMARY_TILES = 2, PEN_ROW_MOST_PARTS = 32 };

// Options.
enum {
    PEN_ROW_FOLDED = 1 << 0,      // a strip is one plain row, read as full tiles: see common/fragment.h
    PEN_ROW_RESIDENT = 1 << 1,    // a part stays in L1 for all the passes; else each reads it again
    PEN_ROW_CENTRES = 1 << 2,     // a first pass finds the part's mean or maximum
    PEN_ROW_LARGEST = 1 << 3,     // the first pass, or the only one, finds the maximum and not a sum
    PEN_ROW_KEEPS_TERMS = 1 << 4, // a resident part's terms wait in L1 for the last pass
    PEN_ROW_FROM_TERMS = 1 << 5,  // results are scaled terms, and never exact, so ties may round down
    PEN_ROW_WEIGHTED = 1 << 6,
    PEN_ROW_BIASED = 1 << 7,
    PEN_ROW_REDUCES = 1 << 8,  // the result is one value for each row
    PEN_ROW_AVERAGES = 1 << 9, // for a reduction: the sum is divided by the length
    PEN_ROW_MASKED = 1 << 10,  // for softmax: a row of -infinity gives zeros
    PEN_ROW_BOUNDED = 1 << 11, // for a norm: bounded_norm.c runs it
};

typedef struct {
    float value, inverse;
} pen_row_length;

typedef struct {
    pen_tiles in, out;
    pen_tiles affine[2]; // the weight and the bias
    uint32_t options;
    uint32_t strips, down, head_cols; // `down` counts the rows of tiles
    uint32_t teams, parts, part_tiles, page_tiles;
    uint32_t ahead_from; // from this round on, a strip's first pass overlaps the previous strip's exchange
    pen_row_length length, part_lengths[2]; // of a head; of a part, and of the last one
    float epsilon;
} pen_row_args;

static inline uint32_t pen_row_head_tiles(const pen_row_args *args) {
    return (args->head_cols - 1) / PEN_TILE_WIDTH + 1;
}

#endif
