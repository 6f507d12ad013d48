// Walking through the pages of one of a matmul's operands, and reading them.
#ifndef PEN_KERNELS_MATMUL_FEED_H
#define PEN_KERNELS_MATMUL_FEED_H

#include "device/kernels/matmul/matmul_block.h"

// Where the next tiles of one row of the left operand lie, or of one column of the right one.
typedef struct {
    uint32_t number, xy, address;
    uint32_t run; // tiles that follow one another from there; 0 if the place is not known
} strip;

// The next page. What each page needs is kept here, since local RAM is much quicker to load from than L1.
typedef struct {
    const pen_matmul_args *args;
    const share *mine;
    bool is_left, reads;
    bool by_strips; // else a page is read row by row, which is how it lies in DRAM
    uint32_t tile_bytes, part, total_depth;
    uint32_t round, sweep, k, depth;
    uint32_t at, count, known; // strips of the block: the page's first, all, and those that have been looked up
    block b;
    pen_tiles tensor;
    strip strips[PEN_MATMUL_MAX_BLOCK_SIDE];
} feed;

PEN_INLINE void enter_sweep(feed *f) {
    const pen_matmul_plan *plan = &f->args->plan;
    f->at = 0;
    f->depth =
        f->is_left && plan->whole_left ? f->total_depth : pen_matmul_sweep_depth(plan, f->sweep, f->total_depth - f->k);
}

// Moves on to the first round, from the present one, in which the operand has pages.
PEN_OUTLINE void enter_feed_round(feed *f) {
    const pen_matmul_plan *plan = &f->args->plan;
    for (f->sweep = f->k = f->known = 0; f->round < plan->rounds; f->round++) {
        find_block(plan, f->mine, f->round, &f->b);
        f->count = !f->is_left ? f->b.cols : f->b.first_in_row || !plan->keep_left ? f->b.rows : 0;
        if (f->count) {
            enter_sweep(f);
            return;
        }
    }
}

PEN_INLINE void open_feed(feed *f, const pen_matmul_args *args, const share *mine, bool is_left, bool reads) {
    f->args = args;
    f->mine = mine;
    f->is_left = is_left;
    f->reads = reads;
    f->tensor = is_left ? args->left : args->right;
    f->by_strips = is_left || f->tensor.by_column;
    f->tile_bytes = PEN_LAYOUT_BYTES(f->tensor.layout);
    f->part = is_left ? args->plan.rows.part : args->plan.cols.part;
    f->total_depth = args->plan.total_depth;
    f->round = 0;
    enter_feed_round(f);
}

PEN_OUTLINE void locate_strip(const feed *f, strip *s, uint32_t k) {
    const pen_tiles *tensor = &f->tensor;
    uint32_t row = f->is_left ? s->number : f->b.right_row + k, col = f->is_left ? k : s->number;
    pen_place place = pen_tiles_locate(tensor, PEN_SELF->banks, row, col);
    *s = (strip){s->number, PEN_SELF->bank_xy[place.bank], place.address,
                 f->is_left && tensor->by_column ? 1 : place.run};
}

// Looks up the block's strips before `end`.
PEN_OUTLINE void know_strips(feed *f, uint32_t end) {
    const pen_matmul_side *side = f->is_left ? &f->args->plan.rows : &f->args->plan.cols;
    for (strip *s = &f->strips[f->known]; f->known < end; f->known++, s++) {
        uint32_t place = (f->is_left ? f->b.row : f->b.col) + f->known;
        s->number = f->known ? next_in_order(side, place, s[-1].number) : in_order(side, place);
        locate_strip(f, s, 0);
    }
}

PEN_INLINE void read_strips(feed *f, uint32_t to, uint32_t count) {
    if (f->known < f->at + count)
        know_strips(f, f->at + count);
    for (strip *s = &f->strips[f->at], *end = s + count; s < end; s++)
        for (uint32_t left = f->depth, run; left; left -= run) {
            if (!s->run)
                locate_strip(f, s, f->k + f->depth - left);
            run = pen_min(left, s->run);
            uint32_t bytes = run * f->tile_bytes;
            pen_noc_read(to, s->xy, s->address, bytes);
            to += bytes;
            s->address += bytes;
            s->run -= run;
        }
}

PEN_OUTLINE void read_rows(const feed *f, uint32_t to, uint32_t count) {
    const pen_tiles *right = &f->tensor;
    for (uint32_t i = 0; i < f->depth; i++)
        pen_read_tiles(pen_tile_at((pen_tile){to, right->layout}, i * count), right, f->b.right_row + f->k + i,
                       f->b.col + f->at, count, PEN_ALONG_ROW);
}

// Takes the next page, starts reading it to `to` if this core is the one that does, and returns its bytes.
PEN_INLINE uint32_t start_page(feed *f, uint32_t to) {
    uint32_t count = pen_min(f->part, f->count - f->at), bytes = count * f->depth * f->tile_bytes;
    if (f->reads && f->by_strips)
        read_strips(f, to, count);
    else if (f->reads)
        read_rows(f, to, count);
    if ((f->at += count) < f->count)
        return bytes;
    f->sweep++;
    if ((f->k += f->depth) < f->total_depth) {
        enter_sweep(f);
    } else {
        f->round++;
        enter_feed_round(f);
    }
    return bytes;
}

#endif
