// The attention kernel's reader, which brings the mask, the keys and the values, and its writer.
#ifndef PEN_KERNELS_ATTENTION_MOVER_H
#define PEN_KERNELS_ATTENTION_MOVER_H

#include "device/kernels/attention/attention_piece.h"

// Moves the piece's halves of `count` tiles, from column `col` on, between L1 and a tensor of full ones.
PEN_INLINE void move_halves(bool read, pen_tile page, const pen_tiles *tensor, piece p, uint32_t col, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) {
        pen_place place = pen_tiles_locate(tensor, PEN_SELF->banks, p.first_row + p.half / 2, col + i);
        uint32_t xy = PEN_SELF->bank_xy[place.bank], remote = place.address + p.half % 2 * pen_tile_size(page);
        if (read)
            pen_noc_read(pen_tile_at(page, i).address, xy, remote, pen_tile_size(page));
        else
            pen_noc_write(xy, remote, pen_tile_at(page, i).address, pen_tile_size(page));
    }
}

PEN_INLINE void read_mask(const pen_attention_args *args, piece p, uint32_t first, uint32_t count) {
    pen_tile page = pen_cb_reserve(PEN_ATTENTION_MASK);
    if (p.rows_are_heads)
        pen_read_tiles(page, &args->mask, 0, first, count, PEN_ALONG_ROW);
    else
        move_halves(true, page, &args->mask, p, first, count);
    pen_wait_reads();
    pen_cb_push(PEN_ATTENTION_MASK);
}

// One row of tiles of one of the cache's matrices.
PEN_INLINE void read_cache(const pen_attention_args *args, pen_tile to, uint32_t matrix, uint32_t kv_heads,
                           uint32_t row) {
    uint32_t head_tiles = pen_tiles_across(&args->cache);
    if (args->apart[0].layout)
        pen_read_tiles(to, &args->apart[matrix / kv_heads], args->first_tile + row, matrix % kv_heads * head_tiles,
                       head_tiles, PEN_ALONG_ROW);
    else
        pen_read_tiles(to, &args->cache, matrix * pen_tiles_down(&args->cache) + row, 0, head_tiles, PEN_ALONG_ROW);
}

// The team's sender hands a page on once it has started the next, so that DRAM always has work.
typedef struct {
    pen_group team;
    uint32_t tag, bytes; // of the page under way: 1 or 2, and 0 if there is none
} relay;

PEN_FUNCTION void end_page(relay *r, uint32_t tag, uint32_t bytes) {
    if (r->bytes) {
        pen_wait_tagged_reads(r->tag);
        pen_group_send(&r->team, pen_cb_page(PEN_ATTENTION_CACHE).address, r->bytes);
        pen_cb_push(PEN_ATTENTION_CACHE);
    }
    r->tag = tag;
    r->bytes = bytes;
}

PEN_INLINE void bring_page(const pen_attention_args *args, relay *r, uint32_t matrix, uint32_t first, uint32_t count) {
    if (!pen_group_sends(&r->team)) {
        pen_cb_reserve(PEN_ATTENTION_CACHE);
        pen_group_receive(&r->team);
        pen_cb_push(PEN_ATTENTION_CACHE);
        return;
    }
    uint32_t head_tiles = pen_tiles_across(&args->cache), kv_heads = pen_attention_kv_heads(args);
    uint32_t under_way = r->bytes > 0, tag = r->tag % 2 + 1;
    PEN_WAIT_UNTIL(pen_cb_free_pages(PEN_ATTENTION_CACHE) > under_way);
    pen_tile page = pen_cb_page_ahead(PEN_ATTENTION_CACHE, under_way);
    pen_tag_reads(tag);
    for (uint32_t i = 0; i < count; i++)
        read_cache(args, pen_tile_at(page, i * head_tiles), matrix, kv_heads, first + i);
    pen_tag_reads(0);
    end_page(r, tag, count * head_tiles * pen_tile_size(page));
}

PEN_READER void attention_read(const pen_attention_args *args) {
    pen_rect team = {PEN_CONTROL->board.column, PEN_CONTROL->board.row - pen_core_row() % args->team, 1, args->team};
    relay r = {pen_group_join(team, 0), 0, 0};
    uint32_t kv_heads = pen_attention_kv_heads(args);
    FOR_MY_JOBS (job, args) {
        piece p;
        find_piece(args, job, &p);
        FOR_KEY_BLOCKS (first, count, p.team_tiles) {
            if (args->mask.layout && p.rows)
                read_mask(args, p, first, count);
            // The head's keys, then its values.
            for (uint32_t matrix = p.keys; matrix <= p.keys + kv_heads; matrix += kv_heads)
                bring_page(args, &r, matrix, first, count);
        }
    }
    end_page(&r, 0, 0);
}

PEN_FUNCTION void read_queries(const pen_attention_args *args, piece p, uint32_t head_tiles) {
    pen_tile page = pen_cb_reserve(PEN_ATTENTION_QUERY);
    if (p.rows_are_heads) {
        pen_tile heads = pen_cb_page(PEN_ATTENTION_QUERY_ROWS);
        pen_read_tiles(heads, &args->query, p.first_row, p.head * head_tiles, p.rows * head_tiles, PEN_ALONG_ROW);
        if (p.rows < pen_tile_height(page))
            pen_zero_tiles(page, head_tiles);
        pen_wait_reads();
        for (uint32_t row = 0; row < p.rows; row++)
            pen_copy_row(page, row, pen_tile_at(heads, row * head_tiles), 0, head_tiles);
    } else {
        // Nothing holds back the output of a piece with no keys, and that may replace the queries.
        move_halves(true, page, &args->query, p, p.head * head_tiles, p.key_tiles ? head_tiles : 0);
        pen_wait_reads();
    }
    pen_cb_push(PEN_ATTENTION_QUERY);
}

PEN_FUNCTION void write_output(const pen_attention_args *args, piece p, uint32_t head_tiles) {
    pen_tile page = pen_cb_wait(PEN_ATTENTION_OUT);
    if (p.rows_are_heads) {
        pen_tile heads = pen_cb_page(PEN_ATTENTION_QUERY_ROWS);
        for (uint32_t row = 0; row < p.rows; row++)
            pen_copy_row(pen_tile_at(heads, row * head_tiles), 0, page, row, head_tiles);
        pen_publish();
        pen_write_tiles(&args->out, p.first_row, p.head * head_tiles, heads, p.rows * head_tiles);
    } else {
        move_halves(false, page, &args->out, p, p.head * head_tiles, head_tiles);
    }
    pen_wait_sent();
    pen_cb_pop(PEN_ATTENTION_OUT);
}

// It also brings the queries, a piece ahead, which leaves the reader to the cache.
PEN_WRITER void attention_write(const pen_attention_args *args) {
    uint32_t head_tiles = pen_tiles_across(&args->cache);
    piece before, p;
    before.exists = false;
    FOR_MY_JOBS (job, args) {
        find_piece(args, job, &p);
        if (p.exists)
            read_queries(args, p, head_tiles);
        if (before.exists)
            write_output(args, before, head_tiles);
        before = p;
    }
    if (before.exists)
        write_output(args, before, head_tiles);
}

#endif
