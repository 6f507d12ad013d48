// The reader of attention.c, which brings the keys, the values and the mask; and its writer, which brings the queries
// and writes the results.
#ifndef PEN_KERNELS_ATTENTION_MOVERS_H
#define PEN_KERNELS_ATTENTION_MOVERS_H

#include "device/kernels/attention/jobs.h"

// Moves the 16 rows from `first_row` on of `count` full tiles, between a page of half tiles and a head of a tensor.
PEN_FUNCTION void move_half_tiles(bool read, pen_tile page, const pen_tiles *tensor, corner head, uint32_t first_row,
                                  uint32_t count) {
    uint32_t size = pen_tile_size(page), row = head.row + first_row / PEN_TILE_WIDTH;
    uint32_t offset = first_row / PEN_ATTENTION_ROWS % 2 * size;
    for (uint32_t i = 0; i < count; i++) {
        pen_place place = pen_tiles_locate(tensor, PEN_SELF->banks, row, head.col + i);
        if (read)
            pen_noc_read(page.address + i * size, PEN_SELF->bank_xy[place.bank], place.address + offset, size);
        else
            pen_noc_write(PEN_SELF->bank_xy[place.bank], place.address + offset, page.address + i * size, size);
    }
}

// The team's sender hands a page on once it has started to read the next, so that DRAM always has work.
typedef struct {
    pen_group team;
    uint32_t tag, bytes; // of the page under way: 1 or 2, and 0 bytes if there is none
    bool is_paced;       // it reads only two rows of tiles at a time
} relay;

PEN_FUNCTION void hand_on_page(relay *r) {
    if (!r->bytes)
        return;
    pen_wait_tagged_reads(r->tag);
    pen_group_send(&r->team, pen_cb_page(PEN_ATTENTION_SPANS).address, r->bytes);
    pen_cb_push(PEN_ATTENTION_SPANS);
    r->bytes = 0;
}

// Brings a span of keys or of values.
PEN_FUNCTION void bring_span(relay *r, const pen_heads_operand *operand, const job *j, uint32_t head_tiles,
                             uint32_t first_key, uint32_t tiles) {
    if (!pen_group_sends(&r->team)) {
        pen_cb_reserve(PEN_ATTENTION_SPANS);
        pen_group_receive(&r->team);
        pen_cb_push(PEN_ATTENTION_SPANS);
        return;
    }
    if (pen_cb_free_pages(PEN_ATTENTION_SPANS) < 2)
        hand_on_page(r);
    uint32_t under_way = r->bytes > 0, tag = r->tag % 2 + 1;
    PEN_WAIT_UNTIL(pen_cb_free_pages(PEN_ATTENTION_SPANS) > under_way);
    pen_tile page = pen_cb_page_ahead(PEN_ATTENTION_SPANS, under_way);
    corner head = find_head(operand, j->batch, j->key_head, head_tiles);
    pen_tag_reads(tag);
    // Heads lie side by side in one bank, so each starts with another row.
    for (uint32_t left = tiles, i = j->key_head % tiles; left; left--, i = i + 1 < tiles ? i + 1 : 0) {
        if (r->is_paced && left % 2 == 0)
            pen_wait_reads();
        pen_move_tiles(true, pen_tile_at(page, i * head_tiles), &operand->tiles,
                       head.row + first_key / PEN_TILE_WIDTH + i, head.col, head_tiles, PEN_ALONG_ROW);
    }
    pen_tag_reads(0);
    hand_on_page(r);
    r->tag = tag;
    r->bytes = tiles * head_tiles * pen_tile_size(page);
    if (operand->tiles.l1_tiles) // there is no DRAM to keep busy
        hand_on_page(r);
}

enum { MASK_TAG = 3 };

PEN_INLINE void start_shared_mask(const pen_heads_operand *mask, const job *j, uint32_t first_key, uint32_t tiles) {
    pen_tile page = pen_cb_reserve(PEN_ATTENTION_MASK);
    pen_tag_reads(MASK_TAG);
    pen_read_tiles(page, &mask->tiles, j->batch * mask->batch_rows, first_key / PEN_TILE_WIDTH, tiles, PEN_ALONG_ROW);
    pen_tag_reads(0);
}

PEN_INLINE void bring_masks(const pen_attention_args *args, horizon h, const job *j, uint32_t first_key) {
    const pen_heads_operand *mask = &args->problem.mask;
    for (uint32_t i = 0; i < j->blocks; i++) {
        query_block block = find_query_block(args, h, j, i);
        uint32_t tiles = tiles_in_span(&args->problem, first_key, block.keys);
        if (!tiles)
            continue;
        corner first = {find_head(mask, j->batch, block.head, 0).row, first_key / PEN_TILE_WIDTH};
        pen_tile page = pen_cb_reserve(PEN_ATTENTION_MASK);
        if (pen_tile_height(page) == 1)
            pen_read_tiles(page, &mask->tiles, first.row, first.col, tiles, PEN_ALONG_ROW);
        else
            move_half_tiles(true, page, &mask->tiles, first, block.first_row, tiles);
        pen_wait_reads();
        pen_cb_push(PEN_ATTENTION_MASK);
    }
}

PEN_READER void attention_read(const pen_attention_args *given) {
    pen_attention_args copy, *args = &copy;
    copy_arguments(args, given, sizeof copy);
    const pen_attention_problem *problem = &args->problem;
    pen_rect team = {PEN_CONTROL->board.column, PEN_CONTROL->board.row - pen_core_row() % args->team, 1, args->team};
    // When most cores read from the L1 of most others, more reads under way only jam the NoC.
    enum { MOST_UNPACED_TEAMS = 48 };
    relay r = {pen_group_join(team, 0), 0, 0, problem->keys.tiles.l1_tiles && count_teams(args) > MOST_UNPACED_TEAMS};
    bool is_first = true;
    horizon h = find_horizon(problem, problem->queries.tiles.rows);
    FOR_MY_JOBS (index, args) {
        job j;
        find_job(args, h, index, &j);
        pen_await_buffers();
        pen_await_turn();
        FOR_SPANS (first_key, problem, j) {
            uint32_t tiles = tiles_in_span(problem, first_key, h.keys);
            if (shares_mask(problem))
                start_shared_mask(&problem->mask, &j, first_key, tiles);
            bring_span(&r, &problem->keys, &j, problem->key_tiles, first_key, tiles);
            if (shares_mask(problem)) {
                pen_wait_tagged_reads(MASK_TAG);
                pen_cb_push(PEN_ATTENTION_MASK);
            }
            bring_span(&r, &problem->values, &j, problem->value_tiles, first_key, tiles);
            if (has_mask(problem) && !shares_mask(problem)) {
                hand_on_page(&r);
                bring_masks(args, h, &j, first_key);
            }
            if (is_first && j.blocks) { // reading ahead now would hold back every core's first queries
                hand_on_page(&r);
                PEN_WAIT_UNTIL(PEN_WORD(PEN_CB_PUSHED(PEN_ATTENTION_QUERIES)));
            }
            is_first = false;
        }
    }
    hand_on_page(&r);
}

PEN_INLINE void read_queries(const pen_attention_args *args, horizon h, const job *j) {
    const pen_attention_problem *problem = &args->problem;
    PEN_WAIT_UNTIL(pen_cb_free_pages(PEN_ATTENTION_QUERIES) >= j->blocks);
    for (uint32_t i = 0; i < j->blocks; i++) {
        query_block block = find_query_block(args, h, j, i);
        move_half_tiles(true, pen_cb_page_ahead(PEN_ATTENTION_QUERIES, i ? i - 1 : 0), &problem->queries.tiles,
                        find_head(&problem->queries, j->batch, block.head, problem->key_tiles), block.first_row,
                        problem->key_tiles);
        if (i == 0) { // work can start with this one
            pen_wait_reads();
            pen_cb_push(PEN_ATTENTION_QUERIES);
        }
    }
    pen_wait_reads();
    for (uint32_t i = 1; i < j->blocks; i++)
        pen_cb_push(PEN_ATTENTION_QUERIES);
}

// Where the queries end in the upper half of a tile, no block has the lower half, which is padding.
PEN_INLINE void write_padding(const pen_attention_problem *problem, corner head, uint32_t first_row, bool *has_zeros) {
    pen_tile zeros = pen_cb_page(PEN_ATTENTION_ZEROS);
    if (!*has_zeros) {
        pen_zero_tiles(zeros, 1);
        pen_publish();
        *has_zeros = true;
    }
    for (uint32_t i = 0; i < problem->value_tiles; i++, head.col++)
        move_half_tiles(false, zeros, &problem->out.tiles, head, first_row, 1);
}

PEN_FUNCTION void write_results(const pen_attention_args *args, horizon h, const job *j, bool *has_zeros) {
    const pen_attention_problem *problem = &args->problem;
    for (uint32_t i = 0; i < j->blocks; i++) {
        query_block block = find_query_block(args, h, j, i);
        corner head = find_head(&problem->out, j->batch, block.head, problem->value_tiles);
        uint32_t next_row = block.first_row + PEN_ATTENTION_ROWS;
        if (next_row >= problem->queries.tiles.rows && next_row % PEN_TILE_WIDTH)
            write_padding(problem, head, next_row, has_zeros);
        move_half_tiles(false, pen_cb_wait(PEN_ATTENTION_OUT), &problem->out.tiles, head, block.first_row,
                        problem->value_tiles);
        pen_wait_sent();
        pen_cb_pop(PEN_ATTENTION_OUT);
    }
}

// The queries come a job ahead.
PEN_WRITER void attention_write(const pen_attention_args *given) {
    pen_attention_args copy, *args = &copy;
    copy_arguments(args, given, sizeof copy);
    horizon h = find_horizon(&args->problem, args->problem.queries.tiles.rows);
    job before = {0}, j;
    bool has_zeros = false;
    FOR_MY_JOBS (index, args) {
        find_job(args, h, index, &j);
        await_turn_and_check(&args->problem, args->problem.queries.tiles.rows);
        if (before.blocks > 1) // there is time until its last block ends
            pen_cb_wait(PEN_ATTENTION_OUT);
        read_queries(args, h, &j);
        write_results(args, h, &before, &has_zeros);
        before = j;
    }
    write_results(args, h, &before, &has_zeros);
}

#endif
