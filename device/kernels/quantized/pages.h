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
