// Reading a tensor of 32-bit indices one at a time, through a buffer of one tile.
#ifndef PEN_KERNELS_INDICES_H
#define PEN_KERNELS_INDICES_H

#include "device/lib/kernel.h"

// The bytes before a value of a tile that is not a block float.
PEN_INLINE uint32_t value_offset(pen_layout layout, uint32_t row, uint32_t col) {
    pen_row_halves halves = pen_find_row(layout, row);
    return (col & PEN_FACE_WIDTH ? halves.right : halves.left) + col % PEN_FACE_WIDTH * (halves.bytes / PEN_FACE_WIDTH);
}

typedef struct {
    const pen_tiles *tiles;
    uint32_t buffer;
    uint32_t held_row, held_col; // the tile that is in the buffer
} index_reader;

PEN_INLINE index_reader start_indices(const pen_tiles *tiles, uint32_t buffer) {
    return (index_reader){tiles, buffer, UINT32_MAX, 0};
}

// The index whose number in row-major order is `number`.
PEN_FUNCTION uint32_t read_index(index_reader *reader, uint32_t number) {
    const pen_tiles *tiles = reader->tiles;
    pen_tile tile = pen_cb_page(reader->buffer);
    uint32_t row = number / tiles->cols, col = number - row * tiles->cols, tile_row = row, row_in_tile = 0;
    if (pen_tile_height(tile) > 1) {
        uint32_t batch = row / tiles->rows;
        row -= batch * tiles->rows;
        tile_row = batch * pen_div_up(tiles->rows, PEN_TILE_WIDTH) + row / PEN_TILE_WIDTH;
        row_in_tile = row % PEN_TILE_WIDTH;
    }
    if (tile_row != reader->held_row || col / PEN_TILE_WIDTH != reader->held_col) {
        reader->held_row = tile_row;
        reader->held_col = col / PEN_TILE_WIDTH;
        pen_fence();
        pen_read_tiles(tile, tiles, tile_row, reader->held_col, 1, PEN_ALONG_ROW);
        pen_wait_reads();
    }
    return PEN_WORD(tile.address + value_offset(tile.layout, row_in_tile, col % PEN_TILE_WIDTH));
}

PEN_OUTLINE void refuse_index(uint32_t index, bool wraps) {
    if (wraps && (int32_t)index < 0)
        pen_kernel_fail("an index is out of range: its dimension has no row minus", -index);
    else
        pen_kernel_fail("an index is out of range: its dimension has no row", index);
}

// Turns an index into a place among `extent`. If `wraps`, a negative one counts from the end. One that is out of range
// fails the run and becomes 0.
PEN_INLINE bool resolve_index(uint32_t *index, uint32_t extent, bool wraps) {
    if (__builtin_expect(*index < extent, true))
        return true;
    bool is_valid = wraps && *index >= -extent;
    if (!is_valid)
        refuse_index(*index, wraps);
    *index = is_valid ? *index + extent : 0;
    return is_valid;
}

#endif
