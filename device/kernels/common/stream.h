// For kernels in which every core streams pages from DRAM and back.
//
// A packet that waits for a busy bank holds up all that are behind it, whichever bank they are for. So neighbouring
// cores get the rows of one bank.
#ifndef PEN_KERNELS_STREAM_H
#define PEN_KERNELS_STREAM_H

#include "device/kernels/common/block_float.h"
#include "device/kernels/common/channels.h"

// The step's cores, numbered down each column: data goes up and down the columns, to and from the banks' rows.
PEN_INLINE uint32_t stream_core(void) {
    return pen_core_column() * pen_cores().rows + pen_core_row();
}

PEN_INLINE uint32_t stream_core_xy(uint32_t core) {
    return pen_tile_xy(pen_cores().column + core / pen_cores().rows, pen_cores().row + core % pen_cores().rows);
}

// The pieces of work that one of `takers` gets, if all get consecutive ones and as many as can be alike.
typedef struct {
    uint32_t first, end;
} share;

PEN_INLINE share share_of(uint32_t pieces, uint32_t takers, uint32_t taker) {
    uint32_t each = pieces / takers, extra = pieces - each * takers, first = taker * each + pen_min(taker, extra);
    return (share){first, first + each + (taker < extra)};
}

// A bank has every n-th row of tiles, as a rule. Pieces of work are numbered through one such class after another.
typedef struct {
    uint32_t first_row, row_step, rows;
    uint32_t piece; // the one that was asked for, counted from the class's first
} row_class;

PEN_INLINE row_class find_row_class(uint32_t piece, uint32_t rows, uint32_t row_pieces) {
    uint32_t banks = PEN_CONTROL->board.banks, least = rows / banks, longer = rows - least * banks, skipped = 0;
    if (piece < longer * (least + 1) * row_pieces) {
        least++;
    } else {
        piece -= longer * (least + 1) * row_pieces;
        skipped = longer;
    }
    uint32_t before = piece / (least * row_pieces);
    return (row_class){skipped + before, banks, least, piece - before * least * row_pieces};
}

// As pen_drain_page, for results.
PEN_FUNCTION void stream_out(uint32_t cb, const pen_tiles *tensor, uint32_t row, uint32_t col, uint32_t count) {
    choose_write_channel(channel_of_bank(pen_tiles_locate(tensor, PEN_SELF->banks, row, col).bank));
    pen_tile page = pen_cb_wait(cb);
    pen_write_tiles(tensor, row, col, page, count);
    check_block_floats(page, count);
    pen_wait_sent();
    pen_cb_pop(cb);
    choose_write_channel(USUAL_CHANNEL);
}

#endif
