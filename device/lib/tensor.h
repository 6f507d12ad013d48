// Moving tiles between a tensor in DRAM and L1, and single rows between tiles. Transfers only start here:
// pen_wait_reads, pen_wait_sent and pen_wait_writes end them.
#ifndef PEN_LIB_TENSOR_H
#define PEN_LIB_TENSOR_H

#include "device/lib/buffer.h"
#include "device/lib/noc.h"

typedef enum { PEN_ALONG_ROW, PEN_ALONG_COLUMN } pen_direction;

PEN_INLINE void pen_check_place(const pen_tiles *tensor, uint32_t row, uint32_t col, uint32_t count,
                                pen_direction direction) {
    uint32_t down = pen_tiles_down_all(tensor), across = pen_tiles_across(tensor);
    if (count && (row >= down || col >= across || count > (direction == PEN_ALONG_ROW ? across - col : down - row)))
        pen_refuse("the tiles lie outside the tensor");
}

PEN_INLINE void pen_check_tiles(pen_tile first, const pen_tiles *tensor, uint32_t row, uint32_t col, uint32_t count,
                                pen_direction direction) {
    if (first.layout != tensor->layout)
        pen_refuse(
            "the buffer and the tensor differ in format or tile height, which is 1 for plain rows and most vectors");
    pen_check_place(tensor, row, col, count, direction);
    pen_check_page(first, count);
}

// Tiles that lie together in DRAM go in one transfer.
PEN_INLINE void pen_move_tiles(bool read, pen_tile first, const pen_tiles *tensor, uint32_t row, uint32_t col,
                               uint32_t count, pen_direction direction) {
    if (PEN_ALL_FORMATS)
        pen_check_tiles(first, tensor, row, col, count, direction);
    uint32_t local = first.address, size = PEN_LAYOUT_BYTES(tensor->layout);
    bool along_strip = direction == (tensor->by_column ? PEN_ALONG_COLUMN : PEN_ALONG_ROW);
    while (count && !PEN_STANDS_IN) {
        pen_place place = pen_tiles_locate(tensor, PEN_SELF->banks, row, col);
        uint32_t run = along_strip ? pen_min(count, place.run) : 1;
        if (read)
            pen_noc_read(local, PEN_SELF->bank_xy[place.bank], place.address, run * size);
        else
            pen_noc_write(PEN_SELF->bank_xy[place.bank], place.address, local, run * size);
        *(direction == PEN_ALONG_ROW ? &col : &row) += run;
        local += run * size;
        count -= run;
    }
}

// `row` and `col` count tiles.
PEN_FUNCTION void pen_read_tiles(pen_tile to, const pen_tiles *tensor, uint32_t row, uint32_t col, uint32_t count,
                                 pen_direction direction) {
    pen_move_tiles(true, to, tensor, row, col, count, direction);
}

PEN_FUNCTION void pen_write_tiles(const pen_tiles *tensor, uint32_t row, uint32_t col, pen_tile from, uint32_t count) {
    pen_move_tiles(false, from, tensor, row, col, count, PEN_ALONG_ROW);
}

// Fills the next page of a circular buffer with part of a row of tiles.
PEN_INLINE void pen_fill_page(uint32_t cb, const pen_tiles *tensor, uint32_t row, uint32_t col, uint32_t count) {
    pen_read_tiles(pen_cb_reserve(cb), tensor, row, col, count, PEN_ALONG_ROW);
    pen_wait_reads();
    pen_cb_push(cb);
}

// Empties the next page into part of a row of tiles.
PEN_INLINE void pen_drain_page(uint32_t cb, const pen_tiles *tensor, uint32_t row, uint32_t col, uint32_t count) {
    pen_write_tiles(tensor, row, col, pen_cb_wait(cb), count);
    pen_wait_sent();
    pen_cb_pop(cb);
}

// The rows and columns of a tile that are not padding.
PEN_INLINE uint32_t pen_real_rows(const pen_tiles *tensor, uint32_t tile_row) {
    uint32_t height = PEN_LAYOUT_HEIGHT(tensor->layout);
    return pen_min(height, tensor->rows - tile_row % pen_tiles_down(tensor) * height);
}

PEN_INLINE uint32_t pen_real_cols(const pen_tiles *tensor, uint32_t tile_col) {
    return pen_min(PEN_TILE_WIDTH, tensor->cols - tile_col * PEN_TILE_WIDTH);
}

// Where the two halves of a row lie within a tile of two or four faces that is not a block float.
typedef struct {
    uint32_t left, right, bytes;
} pen_row_halves;

PEN_INLINE pen_row_halves pen_find_row(pen_layout layout, uint32_t row) {
    uint32_t height = PEN_LAYOUT_HEIGHT(layout), face_rows = pen_min(height, PEN_FACE_WIDTH);
    uint32_t bytes = PEN_LAYOUT_BYTES(layout) / (2 * height);
    uint32_t left = (row + (row & PEN_FACE_WIDTH)) * bytes;
    return (pen_row_halves){left, left + face_rows * bytes, bytes};
}

PEN_INLINE void pen_check_rows(pen_layout to, uint32_t to_row, pen_layout from, uint32_t from_row) {
    uint32_t format = PEN_LAYOUT_FORMAT(from);
    if (PEN_LAYOUT_FORMAT(to) != format)
        pen_refuse("a row cannot be copied between tiles of different formats");
    if (format == PEN_DATA_BFP8 || format == PEN_DATA_BFP4 || format == PEN_DATA_BFP2 ||
        (to | from) & PEN_LAYOUT_ONE_FACE)
        pen_refuse("a row cannot be copied from a block float, or from a tile of one face");
    if (to_row >= PEN_LAYOUT_HEIGHT(to) || from_row >= PEN_LAYOUT_HEIGHT(from))
        pen_refuse("the row lies outside its tile");
}

// Copies one row of `count` tiles within L1. The two sides have one format, but may differ in height.
PEN_FUNCTION void pen_copy_row(pen_tile to, uint32_t to_row, pen_tile from, uint32_t from_row, uint32_t count) {
    if (PEN_ALL_FORMATS)
        pen_check_rows(to.layout, to_row, from.layout, from_row);
    pen_check_page(to, count);
    pen_check_page(from, count);
    pen_row_halves out = pen_find_row(to.layout, to_row), in = pen_find_row(from.layout, from_row);
    for (; count; count--, to = pen_tile_at(to, 1), from = pen_tile_at(from, 1))
        for (uint32_t at = 0; at < in.bytes; at += PEN_L1_UNIT) {
            // All loads come first, so that none waits for the one before.
            uint32_t left[PEN_L1_UNIT / 4], right[PEN_L1_UNIT / 4];
#pragma unroll
            for (uint32_t i = 0; i < PEN_L1_UNIT / 4; i++) {
                left[i] = PEN_WORD(from.address + in.left + at + 4 * i);
                right[i] = PEN_WORD(from.address + in.right + at + 4 * i);
            }
#pragma unroll
            for (uint32_t i = 0; i < PEN_L1_UNIT / 4; i++)
                PEN_WORD(to.address + out.left + at + 4 * i) = left[i];
#pragma unroll
            for (uint32_t i = 0; i < PEN_L1_UNIT / 4; i++)
                PEN_WORD(to.address + out.right + at + 4 * i) = right[i];
        }
}

// Writes one row of `count` tiles into row `to_row` of the tensor's tiles from (row, col) on.
PEN_FUNCTION void pen_write_row(const pen_tiles *tensor, uint32_t row, uint32_t col, uint32_t to_row, pen_tile from,
                                uint32_t from_row, uint32_t count) {
    if (PEN_ALL_FORMATS) {
        pen_check_place(tensor, row, col, count, PEN_ALONG_ROW);
        pen_check_rows(tensor->layout, to_row, from.layout, from_row);
        pen_check_page(from, count);
    }
    pen_row_halves out = pen_find_row(tensor->layout, to_row), in = pen_find_row(from.layout, from_row);
    for (; count; count--, col++, from = pen_tile_at(from, 1)) {
        pen_place place = pen_tiles_locate(tensor, PEN_SELF->banks, row, col);
        uint32_t xy = PEN_SELF->bank_xy[place.bank];
        pen_noc_write(xy, place.address + out.left, from.address + in.left, in.bytes);
        pen_noc_write(xy, place.address + out.right, from.address + in.right, in.bytes);
    }
}

PEN_FUNCTION void pen_zero_tiles(pen_tile first, uint32_t count) {
    pen_check_page(first, count);
    for (uint32_t at = first.address, end = pen_tile_at(first, count).address; at < end; at += 16)
#pragma unroll
        for (uint32_t word = 0; word < 16; word += 4)
            PEN_WORD(at + word) = 0;
}

#endif
