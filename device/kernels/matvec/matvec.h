// What the host tells the kernel that multiplies one row by weights. docs/matvec.md has a drawing.
#ifndef PEN_KERNELS_MATVEC_H
#define PEN_KERNELS_MATVEC_H

#include "device/kernels/common/routine_place.h"
#include "hw/protocol.h"

enum {
    PEN_MATVEC_ROUTINE,
    PEN_MATVEC_LEFT,    // one page: the whole row, after any norm
    PEN_MATVEC_WEIGHTS, // a page is part of one column of tiles
    PEN_MATVEC_ROWS,    // a page has a slot for each operand, which those that are rows use
    PEN_MATVEC_OUT,
    // Only the leader uses these, for the norm.
    PEN_MATVEC_UNNORMED,
    PEN_MATVEC_NORM_WEIGHT,
    PEN_MATVEC_NORMED,                      // tells that the row is in PEN_MATVEC_LEFT; it holds nothing itself
    PEN_MATVEC_INDICES = PEN_MATVEC_NORMED, // so its page can be the reader's scratch memory
};

enum {
    PEN_MATVEC_PARTS = 3,
    PEN_MATVEC_OPERANDS = 4, // the tiles in a half of Dest
    PEN_MATVEC_TENSORS = 9,
    PEN_MATVEC_ROW_SLOT_BYTES = 4 * PEN_TILE_WIDTH,
    PEN_MATVEC_TAIL_WORDS = 85,
};

// Weights may be a batch of matrices, such as experts. Each slot of the step then has an index that picks one.
typedef struct {
    uint8_t count;
    uint8_t have_own_left; // the left row has a part for each slot; else they share it
    uint8_t have_own_out;  // their products lie side by side; else they add up
} pen_matvec_slots;

// Each part has an output and operands of its own, and all parts have one routine. The routine gets an operand that is
// a row as it is, and for one that is a matrix of weights, its product with the left row.
typedef struct {
    pen_tiles left, norm_weight; // the second is all zeros if there is none
    float inverse_length, epsilon;
    pen_routine routine;
    uint32_t index_number;        // of the first slot's index among the indices
    pen_matvec_slots slots;       // one, without indices
    uint8_t indices_are_settled;  // the step before does not write them
    uint8_t indices, index_wraps; // the first is that tensor's place in `tensors`, or 0 if there is none
    uint8_t normalizes;
    uint8_t rounds_left, needs_ones; // for quantized weights: see device/kernels/quantized/left.h and chunks.h
    uint8_t norm_weight_is_settled, rows_are_settled; // the step before does not write them, so they need no turn
    uint8_t parts, operands, has_rows;
    uint8_t page_tiles, early_pages;       // of weights; and the most that a core reads while the step before runs
    uint8_t first_banks[PEN_MATVEC_PARTS]; // that hold each part's first column of weights
    uint8_t passes[PEN_MATVEC_TENSORS];    // for each tensor that is weights; else 0
    union {
        pen_tiles tensors[PEN_MATVEC_TENSORS]; // for each part in turn, its output and then its operands
        uint32_t tail[PEN_MATVEC_TAIL_WORDS];  // a short routine follows the tensors that are in use
    };
} pen_matvec_args;

#endif
