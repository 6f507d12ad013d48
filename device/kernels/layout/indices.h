// Reading a tensor of 32-bit indices one at a time, through a small buffer.
#ifndef PEN_KERNELS_INDICES_H
#define PEN_KERNELS_INDICES_H

#include "device/lib/kernel.h"

enum { INDICES_AT_ONCE = PEN_FACE_WIDTH };

typedef struct {
    const pen_tiles *tiles;
    uint32_t address;      // of the buffer
    uint32_t first, count; // the indices that it holds
} index_reader;

PEN_INLINE index_reader start_indices(const pen_tiles *tiles, uint32_t buffer) {
    return (index_reader){tiles, pen_cb_page(buffer).address, 0, 0};
}

// Half a row of a tile is the least that can be read. Many cores read the same tile, so more would crowd its bank.
PEN_OUTLINE void fetch_indices(index_reader *reader, uint32_t number) {
    const pen_tiles *tiles = reader->tiles;
    uint32_t row = number / tiles->cols, col = (number - row * tiles->cols) & -INDICES_AT_ONCE;
    uint32_t height = PEN_LAYOUT_HEIGHT(tiles->layout), batch = row / tiles->rows;
    reader->first = row * tiles->cols + col;
    reader->count = pen_min(INDICES_AT_ONCE, tiles->cols - col);
    row -= batch * tiles->rows;
    pen_row_halves halves = pen_find_row(tiles->layout, row % height);
    pen_place place =
        pen_tiles_locate(tiles, PEN_SELF->banks, batch * pen_tiles_down(tiles) + row / height, col / PEN_TILE_WIDTH);
    pen_fence();
    pen_noc_read(reader->address, PEN_SELF->bank_xy[place.bank],
                 place.address + (col & PEN_FACE_WIDTH ? halves.right : halves.left), halves.bytes);
    pen_wait_reads();
}

// The index whose number in row-major order is `number`.
PEN_INLINE uint32_t read_index(index_reader *reader, uint32_t number) {
    if (number - reader->first >= reader->count)
        fetch_indices(reader, number);
    return PEN_WORD(reader->address + (number - reader->first) * sizeof(uint32_t));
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
