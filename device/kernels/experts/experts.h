// What the host tells the kernels that group tokens by expert, and multiply each group by its expert's matrix.
// docs/experts.md has a drawing.
#ifndef PEN_KERNELS_EXPERTS_H
#define PEN_KERNELS_EXPERTS_H

#include "device/kernels/matmul/matmul.h"

// A choice is one of a token's experts. The choices are sorted by expert, and each expert's group is padded to whole
// blocks of 32 rows. All tensors are vectors of plain 32-bit words.
enum { PEN_GROUP_CHOICES, PEN_GROUP_SOURCES, PEN_GROUP_STARTS, PEN_GROUP_NEXT };

typedef struct {
    pen_tiles chosen;  // the expert of each choice
    pen_tiles places;  // the sorted row of each choice
    pen_tiles sources; // the input's row for each sorted row; 0 for padding
    pen_tiles starts;  // the first block of each expert, and then the end of the last
    uint32_t choices_per_source, wraps;
} pen_group_args;

// The verdict's buffer is the one that the matmul's range check uses.
enum {
    PEN_GROUPED_STARTS,
    PEN_GROUPED_WEIGHTS, // one page: a slice, column by column
    PEN_GROUPED_LEFT,
    PEN_GROUPED_OUT,
    PEN_GROUPED_ZEROS,
    PEN_GROUPED_VERDICT = PEN_MATMUL_VERDICT,
};

enum { PEN_GROUPED_MOST_COLS = 8 }; // of tiles in a slice: all of Dest

typedef struct {
    pen_tiles left, weights, out, starts;
    uint32_t slice_cols, slices; // a matrix's columns of tiles are cut into slices
    uint32_t page_tiles;         // of the left operand
    uint32_t passes;
} pen_grouped_matmul_args;

#endif
