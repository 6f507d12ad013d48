// Where the tiles of a block lie, and how its results reach the output.
#ifndef PEN_KERNELS_CONVOLUTION_BLOCKS_H
#define PEN_KERNELS_CONVOLUTION_BLOCKS_H

#include "device/kernels/common/channels.h"
#include "device/kernels/convolution/walk.h"
#include "device/kernels/matmul/epilogue.h"

// Tiles in L1, whose rows lie `pitch` tiles apart.
typedef struct {
    pen_tile first;
    uint32_t pitch;
} tile_rows;

PEN_INLINE pen_tile tile_in(tile_rows rows, uint32_t row, uint32_t col) {
    return pen_tile_at(rows.first, row * rows.pitch + col);
}

PEN_INLINE tile_rows own_shard(const pen_tiles *tensor, const walk *w, uint32_t which) {
    if (!(w->plan.in_place & which))
        return (tile_rows){0};
    return (tile_rows){{pen_tiles_locate(tensor, 1, w->first_row, 0).address, tensor->layout}, tensor->page_tiles};
}

// The block's part of a shard.
PEN_INLINE tile_rows part_of(tile_rows shard, const walk *w, uint32_t col) {
    return (tile_rows){tile_in(shard, w->row - w->first_row, col), shard.pitch};
}

PEN_INLINE pen_dst tile_of(const walk *w, pen_dst block, uint32_t row, uint32_t col) {
    return pen_dst_at(block, PEN_TILE_WIDTH, row * w->cols + col);
}

// For the pack thread.
PEN_INLINE tile_rows reserve_output(tile_rows shard, const walk *w) {
    return shard.pitch ? part_of(shard, w, w->col) : (tile_rows){pen_cb_reserve(PEN_MATMUL_OUT), w->cols};
}

// The rest is for the writer, which stores each block after it has brought the operands of the next.

typedef struct {
    uint32_t row, rows, col, cols;
} stored_block;

PEN_OUTLINE void store_block(const pen_product *product, stored_block b) {
    if (!b.rows)
        return;
    pen_tile page = pen_cb_wait(PEN_MATMUL_OUT);
    check_output(product, page, b.rows * b.cols);
    for (uint32_t i = 0; i < b.rows; i++) {
        choose_write_channel(channel_of_bank(pen_tiles_locate(&product->out, PEN_SELF->banks, b.row + i, b.col).bank));
        pen_write_tiles(&product->out, b.row + i, b.col, pen_tile_at(page, i * b.cols), b.cols);
    }
    pen_wait_sent();
    choose_write_channel(USUAL_CHANNEL);
    pen_cb_pop(PEN_MATMUL_OUT);
}

// Gives the block that is then still to be stored.
PEN_INLINE stored_block store_earlier_block(const pen_product *product, const walk *w, stored_block before) {
    if (w->plan.in_place & PEN_OUT_IN_PLACE)
        return before;
    store_block(product, before);
    return (stored_block){w->group * w->down + w->row, w->rows, w->col, w->cols};
}

#endif
