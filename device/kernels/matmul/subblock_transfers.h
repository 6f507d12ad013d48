// Walking through the subblocks of a matmul's output. For each, the reader fetches the addend and the writer stores the
// result.
#ifndef PEN_KERNELS_MATMUL_SUBBLOCK_TRANSFERS_H
#define PEN_KERNELS_MATMUL_SUBBLOCK_TRANSFERS_H

#include "device/kernels/common/channels.h"
#include "device/kernels/matmul/blocks.h"
#include "device/kernels/matmul/epilogue.h"
#include "device/kernels/matmul/range_check.h"

enum { MOST_SUBBLOCK_TILES = 16 };

typedef struct {
    uint32_t xy, address, bytes, channel;
} transfer;

// An iterator over subblocks. The transfers of the next one are listed ahead if there is time, since the step ends only
// after the last of them.
typedef struct {
    const pen_matmul_args *args;
    const share *mine;
    uint32_t round, m, n; // the first subblock that has not been listed
    block b;
    uint32_t tiles, count; // of the listed subblock, and its transfers; 0 if none is listed
    transfer transfers[MOST_SUBBLOCK_TILES];
} subblock_transfers;

PEN_INLINE void open_transfers(subblock_transfers *s, const pen_matmul_args *args, const share *mine) {
    s->args = args;
    s->mine = mine;
    s->round = PEN_IS_READER && !args->product.addend.layout ? args->plan.rounds : 0;
    s->m = s->n = s->count = 0;
}

// Adds the transfers for `count` tiles of a row, whose columns `cols` lists.
PEN_INLINE transfer *add_transfers(transfer *t, const pen_tiles *tensor, uint32_t row, const uint32_t *cols,
                                   uint32_t count, bool are_adjacent) {
    uint32_t size = PEN_LAYOUT_BYTES(tensor->layout);
    for (const uint32_t *end = cols + count; cols < end;) {
        uint32_t first = *cols;
        pen_place place = pen_tiles_locate(tensor, PEN_SELF->banks, row, first);
        uint32_t xy = PEN_SELF->bank_xy[place.bank], channel = channel_of_bank(place.bank);
        uint32_t in_page = tensor->by_column ? 1 : place.run, run = are_adjacent ? pen_min(end - cols, in_page) : 1;
        do
            *t++ = (transfer){xy, place.address + (*cols - first) * size, run * size, channel};
        while ((cols += run) < end && *cols - first < in_page);
    }
    return t;
}

PEN_INLINE void list_transfers(subblock_transfers *s, uint32_t rows, uint32_t cols) {
    const pen_matmul_plan *plan = &s->args->plan;
    pen_tiles tensor = PEN_IS_READER ? s->args->product.addend : s->args->product.out; // a copy is quicker to load from
    bool are_adjacent = !plan->cols.banks;
    uint32_t numbers[MOST_SUBBLOCK_TILES], at = s->b.col + s->n;
    numbers[0] = in_order(&plan->cols, at);
    for (uint32_t i = 1; i < cols; i++)
        numbers[i] = are_adjacent ? at + i : next_in_order(&plan->cols, at + i, numbers[i - 1]);
    transfer *t = s->transfers;
    at = s->b.row + s->m;
    for (uint32_t row = in_order(&plan->rows, at), end = at + rows;; row = next_in_order(&plan->rows, at, row)) {
        t = add_transfers(t, &tensor, PEN_IS_READER ? row % pen_tiles_down_all(&tensor) : row, numbers, cols,
                          are_adjacent);
        if (++at == end)
            break;
    }
    s->tiles = rows * cols;
    s->count = t - s->transfers;
}

// Lists the next subblock's transfers, and moves past it. An empty block has none.
PEN_OUTLINE void list_next_subblock(subblock_transfers *s) {
    const pen_matmul_plan *plan = &s->args->plan;
    if (s->m == 0 && s->n == 0)
        find_block(plan, s->mine, s->round, &s->b);
    uint32_t rows = extent(s->m, plan->rows.subblock, s->b.rows), cols = extent(s->n, plan->cols.subblock, s->b.cols);
    if (rows && cols)
        list_transfers(s, rows, cols);
    if ((s->n += cols) == s->b.cols) {
        s->n = 0;
        s->m += rows;
    }
    if (!s->count || s->m == s->b.rows) {
        s->m = s->n = 0;
        s->round++;
    }
}

PEN_INLINE bool can_transfer(void) {
    return PEN_IS_READER ? pen_has_turn() && pen_cb_free_pages(PEN_MATMUL_ADDEND) : pen_cb_full_pages(PEN_MATMUL_OUT);
}

PEN_INLINE void fetch_addend(subblock_transfers *s) {
    const pen_matmul_args *args = s->args;
    pen_tile page = pen_cb_page(PEN_MATMUL_ADDEND);
    uint32_t local = page.address;
    pen_tag_reads(ADDEND_TAG);
    for (const transfer *t = s->transfers, *end = t + s->count; t < end; local += t++->bytes)
        pen_noc_read(local, t->xy, t->address, t->bytes);
    s->count = 0;
    if (s->round < args->plan.rounds) // while the reads travel
        list_next_subblock(s);
    pen_wait_tagged_reads(ADDEND_TAG);
    pen_cb_push(PEN_MATMUL_ADDEND);
    if (args->checks & PEN_MATMUL_CHECK_ADDEND && PEN_LAYOUT_HEIGHT(args->product.out.layout) == 1)
        check_row_tiles(page, local - page.address, ADDEND_LIMIT);
}

PEN_INLINE void store_result(subblock_transfers *s) {
    check_output(&s->args->product, pen_cb_page(PEN_MATMUL_OUT), s->tiles);
    uint32_t local = pen_cb_page(PEN_MATMUL_OUT).address;
    for (const transfer *t = s->transfers, *end = t + s->count; t < end; local += t++->bytes) {
        choose_write_channel(t->channel);
        pen_noc_write(t->xy, t->address, local, t->bytes);
    }
    s->count = 0;
    if (s->round < s->args->plan.rounds) // while the writes travel
        list_next_subblock(s);
    pen_wait_sent();
    choose_write_channel(USUAL_CHANNEL);
    pen_cb_pop(PEN_MATMUL_OUT);
}

PEN_INLINE void transfer_subblock(subblock_transfers *s) {
    if (PEN_IS_READER)
        fetch_addend(s);
    else
        store_result(s);
}

#endif
