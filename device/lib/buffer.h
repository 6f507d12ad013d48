// Circular buffers in L1, each with one producer and one consumer. The host declares the format, the tiles in a page
// and the number of pages. In a compute function the unpack thread consumes and the pack thread produces.
#ifndef PEN_LIB_BUFFER_H
#define PEN_LIB_BUFFER_H

#include "device/lib/tensix.h"

// A tile in L1.
typedef struct {
    uint32_t address;
    pen_layout layout;
#if PEN_ALL_FORMATS
    uint32_t end; // of the page that it lies in; 0 if that is not known
#endif
} pen_tile;

PEN_INLINE pen_tile pen_tile_within(uint32_t address, pen_layout layout, __attribute__((unused)) uint32_t end) {
#if PEN_ALL_FORMATS
    return (pen_tile){address, layout, end};
#else
    return (pen_tile){address, layout};
#endif
}

PEN_INLINE uint32_t pen_tile_height(pen_tile tile) {
    return PEN_LAYOUT_HEIGHT(tile.layout);
}
PEN_INLINE uint32_t pen_tile_size(pen_tile tile) {
    return PEN_LAYOUT_BYTES(tile.layout);
}
PEN_INLINE pen_tile pen_tile_at(pen_tile first, uint32_t index) {
    first.address += index * pen_tile_size(first);
    return first;
}

// Before `count` tiles from `first` on are read or written.
PEN_INLINE void pen_check_page(__attribute__((unused)) pen_tile first, __attribute__((unused)) uint32_t count) {
#if PEN_ALL_FORMATS
    if (first.address % PEN_L1_UNIT)
        pen_refuse("a tile's address must be a multiple of 16");
    if (first.end && count && (count > UINT16_MAX || pen_tile_at(first, count).address > first.end))
        pen_refuse("the tiles overrun their page, which the host has declared with fewer");
#endif
}

PEN_INLINE void pen_cb_check(uint32_t cb) {
    if (PEN_ALL_FORMATS && (cb >= PEN_SELF->step->ring_count || !PEN_SELF->cursors[cb].layout))
        pen_refuse("the host has not declared this buffer");
}

PEN_INLINE pen_tile pen_cb_next_page(uint32_t cb) {
    const pen_cursor *cursor = &PEN_SELF->cursors[cb];
    return pen_tile_within(cursor->address, cursor->layout, cursor->address + cursor->page_bytes);
}

// The page at this core's end, without waiting. A core that has a buffer to itself may use all of it as scratch memory.
PEN_INLINE pen_tile pen_cb_page(uint32_t cb) {
    pen_cb_check(cb);
    return pen_tile_within(PEN_SELF->cursors[cb].address, PEN_SELF->cursors[cb].layout, PEN_SELF->cursors[cb].end);
}

PEN_INLINE uint32_t pen_cb_advance(uint32_t cb) {
    if (PEN_ALL_FORMATS && cb >= PEN_BUFFERS)
        pen_refuse("the host has not declared this buffer");
    pen_cursor *cursor = &PEN_SELF->cursors[cb];
    cursor->address += cursor->page_bytes;
    if (cursor->address == cursor->end)
        cursor->address = cursor->start;
    return (uint16_t)++cursor->count;
}

// Writes a count once the units in `conditions` have finished with the page.
PEN_INLINE void pen_cb_report(uint32_t counter, uint32_t count, uint32_t conditions) {
    PEN_PUSH(SETDMAREG, .half_reg = 2 * PEN_GPR_COUNT, .value = count);
    pen_stall(PEN_BLOCK_THCON, conditions);
    PEN_PUSH(STOREREG, .addr = (counter - PEN_LOCAL_BASE) / 4, .reg = PEN_GPR_COUNT);
}

PEN_INLINE void pen_cb_check_ahead(uint32_t cb, uint32_t ahead) {
    if (PEN_ALL_FORMATS && ahead >= PEN_SELF->cursors[cb].pages)
        pen_refuse("the buffer has too few pages to look so far ahead");
}

// The page `ahead` pages after pen_cb_page's, without waiting. `ahead` is less than the buffer's pages.
PEN_INLINE pen_tile pen_cb_page_ahead(uint32_t cb, uint32_t ahead) {
    pen_cb_check_ahead(cb, ahead);
    const pen_cursor *cursor = &PEN_SELF->cursors[cb];
    uint32_t address = cursor->address + ahead * cursor->page_bytes;
    address = address < cursor->end ? address : address - (cursor->end - cursor->start);
    return pen_tile_within(address, cursor->layout, address + cursor->page_bytes);
}

// How many pages the producer may fill, and the consumer may take, without waiting.
PEN_INLINE uint32_t pen_cb_free_pages(uint32_t cb) {
    return (uint16_t)(PEN_WORD(PEN_CB_POPPED(cb)) + PEN_SELF->cursors[cb].pages - PEN_SELF->cursors[cb].count);
}

PEN_INLINE uint32_t pen_cb_full_pages(uint32_t cb) {
    return (uint16_t)(PEN_WORD(PEN_CB_PUSHED(cb)) - PEN_SELF->cursors[cb].count);
}

// Waits for a free page.
PEN_INLINE pen_tile pen_cb_reserve(uint32_t cb) {
    pen_cb_check(cb);
    if (PEN_IS_MOVER || PEN_IS_PACK) {
        uint32_t full_at = (uint16_t)(PEN_SELF->cursors[cb].count - PEN_SELF->cursors[cb].pages);
        PEN_WAIT_UNTIL(PEN_WORD(PEN_CB_POPPED(cb)) != full_at);
    }
    return pen_cb_next_page(cb);
}

// Hands the reserved page over. Reads into it must have been waited for.
PEN_INLINE void pen_cb_push(uint32_t cb) {
    if (PEN_IS_PACK) {
        pen_cb_report(PEN_CB_PUSHED(cb), pen_cb_advance(cb), PEN_WAIT_PACKER);
    } else if (PEN_IS_MOVER) {
        pen_publish();
        PEN_WORD(PEN_CB_PUSHED(cb)) = pen_cb_advance(cb);
    }
}

// Waits for a full page.
PEN_INLINE pen_tile pen_cb_wait(uint32_t cb) {
    pen_cb_check(cb);
    if (PEN_IS_MOVER || PEN_IS_UNPACK) {
        uint32_t empty_at = (uint16_t)PEN_SELF->cursors[cb].count;
        PEN_WAIT_UNTIL(PEN_WORD(PEN_CB_PUSHED(cb)) != empty_at);
        pen_inject_delay();
    }
    return pen_cb_next_page(cb);
}

// Waits for the page `ahead` pages after the next, without taking any. `ahead` is less than the buffer's pages.
PEN_INLINE pen_tile pen_cb_peek(uint32_t cb, uint32_t ahead) {
    pen_cb_check(cb);
    pen_cb_check_ahead(cb, ahead);
    if (PEN_IS_MOVER || PEN_IS_UNPACK) {
        PEN_WAIT_UNTIL(pen_cb_full_pages(cb) > ahead);
        pen_inject_delay();
    }
    return pen_cb_page_ahead(cb, ahead);
}

// Hands the page back. Writes from it must have been sent.
PEN_INLINE void pen_cb_pop(uint32_t cb) {
    if (PEN_IS_UNPACK) {
        pen_cb_report(PEN_CB_POPPED(cb), pen_cb_advance(cb), PEN_WAIT_UNPACKER0 | PEN_WAIT_UNPACKER1);
    } else if (PEN_IS_MOVER) {
        pen_fence();
        PEN_WORD(PEN_CB_POPPED(cb)) = pen_cb_advance(cb);
    }
}

#endif
