// Walking through the pages of one of a matmul's operands, and reading them.
#ifndef PEN_KERNELS_MATMUL_OPERAND_PAGES_H
#define PEN_KERNELS_MATMUL_OPERAND_PAGES_H

#include "device/kernels/matmul/blocks.h"

// A row of tiles of the left operand, or a column of the right operand, and where its next tiles lie.
typedef struct {
    uint32_t number, xy, address;
    uint32_t run; // tiles that follow one another from there; 0 if the place is not known
} strip;

// An iterator over pages. It copies what each page needs, since local RAM is much quicker to load from than L1.
typedef struct {
    const pen_matmul_args *args;
    const share *mine;
    bool is_left, reads, is_joined;
    bool by_strips;       // else a page is read row by row, which is how it lies in DRAM
    bool strips_are_rows; // of the tensor
    uint32_t tile_bytes, subblock, total_depth;
    uint32_t round, k_block, k, depth;
    uint32_t at, count, known; // strips of the block: the page's first, all, and those that have been looked up
    uint32_t first_row;        // of the tensor's matrix that this block uses
    block b;
    pen_tiles tensor;
    strip strips[PEN_MATMUL_MAX_BLOCK_SIDE];
} operand_pages;

PEN_INLINE void enter_k_block(operand_pages *p) {
    const pen_matmul_plan *plan = &p->args->plan;
    p->at = 0;
    p->depth = p->is_left && plan->whole_left ? p->total_depth
                                              : pen_matmul_k_block_depth(plan, p->k_block, p->total_depth - p->k);
}

// Moves on to the first round, from the present one, in which the operand has pages.
PEN_OUTLINE void enter_round(operand_pages *p) {
    const pen_matmul_plan *plan = &p->args->plan;
    for (p->k_block = p->k = p->known = 0; p->round < plan->rounds; p->round++) {
        find_block(plan, p->mine, p->round, &p->b);
        p->count = !p->is_left ? p->b.cols : p->b.first_in_row || !plan->keep_left ? p->b.rows : 0;
        p->first_row = p->is_left ? 0 : p->b.right_batch * (p->strips_are_rows ? plan->cols.total : p->total_depth);
        if (p->count) {
            enter_k_block(p);
            return;
        }
    }
}

// `reads` is false for a core that only receives the pages.
PEN_INLINE void open_pages(operand_pages *p, const pen_matmul_args *args, const share *mine, bool is_left, bool reads) {
    p->args = args;
    p->mine = mine;
    p->is_left = is_left;
    p->reads = reads;
    p->is_joined = !is_left && args->joined[0].first_col;
    p->tensor = is_left ? args->product.left : args->product.right;
    p->strips_are_rows = is_left || args->transposed;
    p->by_strips = p->strips_are_rows || p->tensor.by_column;
    p->tile_bytes = PEN_LAYOUT_BYTES(p->tensor.layout);
    p->subblock = is_left ? args->plan.rows.subblock : args->plan.cols.subblock;
    p->total_depth = args->plan.total_depth;
    p->round = 0;
    enter_round(p);
}

PEN_OUTLINE void locate_strip(const operand_pages *p, strip *s, uint32_t k) {
    const pen_tiles *tensor = &p->tensor;
    uint32_t number = s->number;
    if (p->is_joined) {
        column_source source = find_source(p->args, number);
        tensor = source.right;
        number = source.col;
    }
    uint32_t row = p->strips_are_rows ? number : k, col = p->strips_are_rows ? k : number;
    pen_place place = pen_tiles_locate(tensor, PEN_SELF->banks, p->first_row + row, col);
    *s = (strip){s->number, PEN_SELF->bank_xy[place.bank], place.address,
                 p->strips_are_rows && tensor->by_column ? 1 : place.run};
}

// Looks up the block's strips before `end`.
PEN_OUTLINE void look_up_strips(operand_pages *p, uint32_t end) {
    const pen_matmul_axis *axis = p->is_left ? &p->args->plan.rows : &p->args->plan.cols;
    for (strip *s = &p->strips[p->known]; p->known < end; p->known++, s++) {
        uint32_t place = (p->is_left ? p->b.row : p->b.col) + p->known;
        s->number = p->known ? next_in_order(axis, place, s[-1].number) : in_order(axis, place);
        locate_strip(p, s, 0);
    }
}

PEN_INLINE void read_strips(operand_pages *p, uint32_t to, uint32_t count) {
    if (p->known < p->at + count)
        look_up_strips(p, p->at + count);
    for (strip *s = &p->strips[p->at], *end = s + count; s < end; s++)
        for (uint32_t remaining = p->depth, run; remaining; remaining -= run) {
            if (!s->run)
                locate_strip(p, s, p->k + p->depth - remaining);
            run = pen_min(remaining, s->run);
            uint32_t bytes = run * p->tile_bytes;
            pen_noc_read(to, s->xy, s->address, bytes);
            to += bytes;
            s->address += bytes;
            s->run -= run;
        }
}

PEN_OUTLINE void read_rows(const operand_pages *p, uint32_t to, uint32_t count) {
    for (uint32_t i = 0; i < p->depth; i++, to += count * p->tile_bytes) {
        uint32_t row = p->first_row + p->k + i, col = p->b.col + p->at;
        if (p->is_joined)
            read_columns(p->args, false, to, row, col, count);
        else
            pen_read_tiles((pen_tile){to, p->tensor.layout}, &p->tensor, row, col, count, PEN_ALONG_ROW);
    }
}

// Takes the next page, starts reading it to `to` if this core is the one that does, and returns its bytes.
PEN_INLINE uint32_t start_page(operand_pages *p, uint32_t to) {
    uint32_t count = pen_min(p->subblock, p->count - p->at), bytes = count * p->depth * p->tile_bytes;
    if (p->reads && p->by_strips)
        read_strips(p, to, count);
    else if (p->reads)
        read_rows(p, to, count);
    if ((p->at += count) < p->count)
        return bytes;
    p->k_block++;
    if ((p->k += p->depth) < p->total_depth) {
        enter_k_block(p);
    } else {
        p->round++;
        enter_round(p);
    }
    return bytes;
}

#endif
