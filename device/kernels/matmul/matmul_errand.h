// Walking through the parts of a matmul's output: the reader fetches each one's addend, and the writer stores it.
#ifndef PEN_KERNELS_MATMUL_ERRAND_H
#define PEN_KERNELS_MATMUL_ERRAND_H

#include "device/kernels/matmul/matmul_block.h"
#include "device/kernels/recurrent/channels.h"

enum { ADDEND_TAG = 1, MOST_PART_TILES = 16 };

typedef struct {
    uint32_t xy, address, bytes, channel;
} transfer;

// The next part. Its transfers are worked out beforehand if there is time, since the step ends only after the last.
typedef struct {
    const pen_matmul_args *args;
    const share *mine;
    uint32_t round, m, n;
    block b;
    uint32_t count; // of the transfers; 0 until they are known
    transfer transfers[MOST_PART_TILES];
} errand;

PEN_INLINE void open_errand(errand *e, const pen_matmul_args *args, const share *mine) {
    e->args = args;
    e->mine = mine;
    e->round = PEN_IS_READER && !args->addend.layout ? args->plan.rounds : 0;
    e->m = e->n = e->count = 0;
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

PEN_INLINE void list_transfers(errand *e, uint32_t rows, uint32_t cols) {
    const pen_matmul_plan *plan = &e->args->plan;
    pen_tiles tensor = PEN_IS_READER ? e->args->addend : e->args->out; // a copy is quicker to load from
    bool are_adjacent = !plan->cols.banks;
    uint32_t numbers[MOST_PART_TILES], at = e->b.col + e->n;
    numbers[0] = in_order(&plan->cols, at);
    for (uint32_t i = 1; i < cols; i++)
        numbers[i] = are_adjacent ? at + i : next_in_order(&plan->cols, at + i, numbers[i - 1]);
    transfer *t = e->transfers;
    at = e->b.row + e->m;
    for (uint32_t row = in_order(&plan->rows, at), end = at + rows;; row = next_in_order(&plan->rows, at, row)) {
        t = add_transfers(t, &tensor, PEN_IS_READER ? row % pen_tiles_down_all(&tensor) : row, numbers, cols,
                          are_adjacent);
        if (++at == end)
            break;
    }
    e->count = t - e->transfers;
}

// Works out the next part's transfers, and moves past it. An empty block has none.
PEN_OUTLINE void plan_errand(errand *e) {
    const pen_matmul_plan *plan = &e->args->plan;
    if (e->m == 0 && e->n == 0)
        find_block(plan, e->mine, e->round, &e->b);
    uint32_t rows = extent(e->m, plan->rows.part, e->b.rows), cols = extent(e->n, plan->cols.part, e->b.cols);
    if (rows && cols)
        list_transfers(e, rows, cols);
    if ((e->n += cols) == e->b.cols) {
        e->n = 0;
        e->m += rows;
    }
    if (!e->count || e->m == e->b.rows) {
        e->m = e->n = 0;
        e->round++;
    }
}

PEN_INLINE bool errand_can_run(void) {
    return PEN_IS_READER ? pen_has_turn() && pen_cb_free_pages(PEN_MATMUL_ADDEND) : pen_cb_full_pages(PEN_MATMUL_OUT);
}

PEN_INLINE void run_errand(errand *e) {
    uint32_t local = pen_cb_page(PEN_IS_READER ? PEN_MATMUL_ADDEND : PEN_MATMUL_OUT).address;
    if (PEN_IS_READER)
        pen_tag_reads(ADDEND_TAG);
    for (const transfer *t = e->transfers, *end = t + e->count; t < end; local += t++->bytes)
        if (PEN_IS_READER) {
            pen_noc_read(local, t->xy, t->address, t->bytes);
        } else {
            choose_write_channel(t->channel);
            pen_noc_write(t->xy, t->address, local, t->bytes);
        }
    e->count = 0;
    if (e->round < e->args->plan.rounds) // while these travel
        plan_errand(e);
    if (PEN_IS_READER) {
        pen_wait_tagged_reads(ADDEND_TAG);
        pen_cb_push(PEN_MATMUL_ADDEND);
    } else {
        pen_wait_sent();
        choose_write_channel(USUAL_CHANNEL);
        pen_cb_pop(PEN_MATMUL_OUT);
    }
}

#endif
