// A reader's stream of quantized weights. A page of the buffer holds some chunks of one column.
#ifndef PEN_KERNELS_QUANTIZED_PAGES_H
#define PEN_KERNELS_QUANTIZED_PAGES_H

#include "device/kernels/quantized/chunks.h"

// Starts reading so many tiles, from the start of a chunk.
PEN_INLINE void request_chunks(uint32_t page, const pen_tiles *weights, uint32_t matrix, uint32_t col, uint32_t first,
                               uint32_t tiles) {
    pen_place place = pen_quantized_locate(weights, PEN_SELF->banks, matrix, col);
    pen_noc_read(page, PEN_SELF->bank_xy[place.bank], place.address + first * PEN_LAYOUT_BYTES(weights->layout),
                 pen_column_bytes(weights->layout, tiles));
}

// Single low bits go to the end of a page of up to `page_tiles` tiles, as codes.
PEN_INLINE uint32_t spread_address(uint32_t cb, uint32_t page, uint32_t page_tiles) {
    return page + PEN_SELF->cursors[cb].page_bytes - page_tiles * 2 * PEN_TILE_BIT_BYTES;
}

// For the page that the reader is about to push, which has `tiles` tiles.
PEN_INLINE void spread_page(uint32_t cb, pen_layout layout, uint32_t page_tiles, uint32_t tiles) {
    pen_quantized_kind kind = pen_quantized_kind_of(layout);
    uint32_t page = pen_cb_page(cb).address;
    for (uint32_t first = 0; kind.low_bits == 1 && first < tiles; first += PEN_CHUNK_TILES)
        spread_low_bits(kind, page + first * PEN_LAYOUT_BYTES(layout), pen_min(tiles - first, PEN_CHUNK_TILES),
                        spread_address(cb, page, page_tiles - first));
}

enum { READS_UNDER_WAY = 3 };

// Waits for a free page, and tells how many of `count` pages may have been started once `ended` have been pushed.
PEN_INLINE uint32_t pages_allowed(uint32_t cb, uint32_t ended, uint32_t count) {
    pen_cb_reserve(cb);
    return pen_min(count, ended + (pen_stop_requested() ? 1 : pen_min(READS_UNDER_WAY, pen_cb_free_pages(cb))));
}

PEN_INLINE uint32_t page_tag(uint32_t number) {
    return 1 + number % READS_UNDER_WAY;
}

#endif
