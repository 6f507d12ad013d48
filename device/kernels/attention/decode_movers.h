// The reader of attention_decode.c, which brings the keys, the values and the mask, and puts the token into those
// pages; and its writer, which brings the token's rows, appends the token to the tensors, and writes the result.
//
// The step is short, so both do what they can while the step before still runs: the reader starts on the first span,
// and the writer works out addresses.
#ifndef PEN_KERNELS_ATTENTION_DECODE_MOVERS_H
#define PEN_KERNELS_ATTENTION_DECODE_MOVERS_H

#include "device/kernels/attention/decode_jobs.h"
#include "device/kernels/common/block_rows.h"
#include "device/kernels/layout/indices.h"

// The step's semaphores. The first counts the readers that have read the tile which the token goes into.
enum { TILE_READ, PARTS_SENT };

#define BF16_ROW_LAYOUT PEN_LAYOUT(PEN_DATA_BF16, 1, PEN_TILE_WIDTH * sizeof(uint16_t))

PEN_INLINE uint32_t job_core_xy(uint32_t index) {
    pen_rect cores = pen_cores();
    return pen_tile_xy(cores.column + index % cores.columns, cores.row + index / cores.columns);
}

// Transfers whose addresses have been worked out: at most one for each tile of a job's rows.
typedef struct {
    uint32_t count;
    struct {
        uint32_t local, xy, remote, bytes;
    } items[(PEN_DECODE_HEADS + 3) * PEN_ATTENTION_HEAD_TILES];
} transfers;

// Adds those between `heads` heads of a tensor's row and L1, where each head has whole chunks. With `pads`, it
// fills those with zeros.
PEN_OUTLINE void plan_heads(transfers *plan, uint32_t address, const pen_tiles *tensor, corner first,
                            uint32_t head_rows, uint32_t heads, uint32_t head_tiles, bool pads) {
    uint32_t size = PEN_LAYOUT_BYTES(tensor->layout);
    if (!head_rows && head_tiles % CHUNK_TILES == 0) {
        head_tiles *= heads;
        heads = 1;
    }
    for (; heads; heads--, first.row += head_rows, first.col += head_rows ? 0 : head_tiles) {
        for (uint32_t done = 0, run; done < head_tiles; done += run, address += run * size) {
            pen_place place = pen_tiles_locate(tensor, PEN_SELF->banks, first.row, first.col + done);
            run = pen_min(head_tiles - done, place.run);
            plan->items[plan->count++] =
                (typeof(*plan->items)){address, PEN_SELF->bank_xy[place.bank], place.address, run * size};
        }
        if (head_tiles % CHUNK_TILES) {
            if (pads)
                pen_zero_tiles((pen_tile){address, tensor->layout}, 1);
            address += size;
        }
    }
}

// The keys, or the values.
typedef struct {
    const pen_heads_operand *operand;
    corner head;
    uint32_t cb, head_tiles;
    uint32_t token_at; // of the new row, in the page of PEN_DECODE_TOKEN
} stream;

PEN_INLINE stream stream_of(const pen_attention_problem *problem, const job *j, bool keys) {
    const pen_heads_operand *operand = keys ? &problem->keys : &problem->values;
    uint32_t tiles = keys ? problem->key_tiles : problem->value_tiles;
    return (stream){operand, find_head(operand, j->batch, j->key_head, tiles),
                    keys ? PEN_DECODE_KEYS : PEN_DECODE_VALUES, tiles,
                    keys ? 0 : count_chunks(problem->key_tiles) * CHUNK_VALUES * sizeof(uint16_t)};
}

// Both movers read the one page that the pack thread makes, and neither pops it.
PEN_INLINE pen_tile await_new_row(const stream *s) {
    return (pen_tile){pen_cb_wait(PEN_DECODE_TOKEN).address + s->token_at, BF16_ROW_LAYOUT};
}

PEN_INLINE uint32_t index_address(void) {
    return pen_cb_page(PEN_DECODE_TOKEN).address + PEN_DECODE_INDEX_AT + PEN_NOC * PEN_TILE_WIDTH * sizeof(uint32_t);
}

// The key that the token becomes. It wraps round for a row of the table that lies before the first key.
PEN_INLINE uint32_t find_new_key(const pen_decode_args *args) {
    if (!args->indices.layout)
        return pen_evaluate(args->problem.position);
    return PEN_WORD(index_address()) - args->first_key;
}

// The part that reads the new key's tile appends the token, or the first part if none does.
PEN_INLINE bool holds_new_key(const job *j, uint32_t key) {
    uint32_t tile_key = key & -PEN_TILE_WIDTH;
    return tile_key < j->all_keys ? place_in_part(j, tile_key) < j->keys : j->part == 0;
}

PEN_INLINE void read_new_index(const pen_decode_args *args) {
    if (args->indices.layout)
        pen_read_tiles((pen_tile){index_address(), args->indices.layout}, &args->indices, 0, 0, 1, PEN_ALONG_ROW);
}

// The reads carry their buffer's number as their tag.
PEN_OUTLINE void start_span(const stream *s, uint32_t first_tile, uint32_t stride, uint32_t keys) {
    pen_tile page = pen_cb_reserve(s->cb);
    const pen_tiles tensor = s->operand->tiles;
    const uint32_t col = s->head.col, width = s->head_tiles;
    pen_tag_reads(s->cb);
    for (uint32_t done = 0, row = s->head.row + first_tile; done < keys; done += PEN_TILE_WIDTH, row += stride) {
        pen_move_tiles(true, page, &tensor, row, col, width, PEN_ALONG_ROW);
        page = pen_tile_at(page, width);
    }
}

// The same where a page table places the rows of tiles. There is then no token, so the table has its index's room.
PEN_OUTLINE void start_paged_span(const pen_decode_args *args, const stream *s, uint32_t first_tile, uint32_t stride,
                                  uint32_t keys) {
    index_reader table = {&args->page_table, index_address(), 0, 0};
    uint32_t rows[PEN_DECODE_SPAN_TILES], tiles = pen_div_up(keys, PEN_TILE_WIDTH);
    for (uint32_t i = 0, row = s->head.row + first_tile; i < tiles; i++, row += stride) {
        uint32_t index = read_index(&table, row / args->page_tiles);
        resolve_index(&index, s->operand->tiles.batches, args->pages_wrap);
        rows[i] = index * args->page_tiles + row % args->page_tiles;
    }
    pen_tile page = pen_cb_reserve(s->cb);
    pen_tag_reads(s->cb);
    for (uint32_t i = 0; i < tiles; i++, page = pen_tile_at(page, s->head_tiles))
        pen_read_tiles(page, &s->operand->tiles, rows[i], s->head.col, s->head_tiles, PEN_ALONG_ROW);
}

PEN_INLINE void start_stream(const pen_decode_args *args, const stream *s, const job *j, uint32_t tile, uint32_t keys) {
    if (args->page_tiles)
        start_paged_span(args, s, tile, j->stride, keys);
    else
        start_span(s, tile, j->stride, keys);
}

PEN_INLINE void start_mask(const pen_heads_operand *mask, const job *j, uint32_t first_tile, uint32_t keys) {
    pen_tile page = pen_cb_reserve(PEN_DECODE_MASK);
    uint32_t tiles = pen_div_up(keys, PEN_TILE_WIDTH), run = j->stride > 1 ? 1 : tiles;
    for (uint32_t i = 0; i < tiles; i += run)
        pen_read_tiles(pen_tile_at(page, i), &mask->tiles, j->batch * mask->batch_rows, first_tile + i * j->stride, run,
                       PEN_ALONG_ROW);
}

PEN_OUTLINE void end_span(const pen_decode_args *args, const stream *s, const job *j, uint32_t first_key,
                          uint32_t keys) {
    pen_wait_tagged_reads(s->cb);
    uint32_t row = args->new_keys.layout ? place_in_part(j, find_new_key(args)) - first_key : keys;
    if (row < keys) {
        pen_tile tiles = pen_tile_at(pen_cb_page(s->cb), row / PEN_TILE_WIDTH * s->head_tiles);
        (is_bfp8(tiles.layout) ? encode_row : pen_copy_row)(tiles, row % PEN_TILE_WIDTH, await_new_row(s), 0,
                                                            s->head_tiles);
    }
    pen_cb_push(s->cb);
}

PEN_INLINE void bring_spans(const pen_decode_args *args, const job *j) {
    const pen_attention_problem *problem = &args->problem;
    const stream streams[] = {stream_of(problem, j, true), stream_of(problem, j, false)};
    pen_await_buffers();
    if (!args->keys_are_settled)
        pen_await_turn();
    FOR_SPANS (first_key, problem, j) {
        uint32_t keys = keys_in_span(problem, j, first_key);
        uint32_t tile = tile_of_span(j, first_key);
        start_stream(args, &streams[0], j, tile, keys);
        if (!first_key) // these two have the keys' tag
            read_new_index(args);
        if (has_mask(problem))
            start_mask(&problem->mask, j, tile, keys);
        start_stream(args, &streams[1], j, tile, keys);
        end_span(args, &streams[0], j, first_key, keys);
        if (has_mask(problem))
            pen_cb_push(PEN_DECODE_MASK);
        end_span(args, &streams[1], j, first_key, keys);
    }
    pen_tag_reads(0);
    pen_await_turn();
    if (args->new_keys.layout && holds_new_key(j, find_new_key(args)))
        pen_noc_add(job_core_xy(pen_core_index() + (args->head_sets - 1 - j->set) * args->parts),
                    pen_semaphore(TILE_READ), 1);
}

PEN_READER void attention_decode_read(const pen_decode_args *args) {
    job j;
    PEN_FOR_MY_ITEMS (index, pen_decode_jobs(args))
        if (find_job(args, index, &j))
            bring_spans(args, &j);
}

PEN_INLINE void bring_rows(const pen_decode_args *args, const job *j) {
    const pen_attention_problem *problem = &args->problem;
    uint32_t page = pen_cb_reserve(PEN_DECODE_ROWS).address, width = problem->key_tiles;
    uint32_t bytes = value_bytes(problem->queries.tiles.layout);
    row_places at = place_rows(args, j->heads);
    transfers plan;
    plan.count = 0;
    if (args->new_keys.layout) {
        plan_heads(&plan, page, &args->new_keys, (corner){0, j->key_head * width}, 0, 1, width, true);
        plan_heads(&plan, page + at.value * bytes, &args->new_values, (corner){0, j->key_head * problem->value_tiles},
                   0, 1, problem->value_tiles, true);
    }
    plan_heads(&plan, page + at.queries * bytes, &problem->queries.tiles,
               find_head(&problem->queries, j->batch, j->first_head, width), problem->queries.head_rows, j->heads,
               width, true);
    if (args->angles.layout)
        plan_heads(&plan, page + at.angles * bytes, &args->angles, (corner){0, 0}, 0, 1, width, true);
    await_turn_and_check(problem, 1);
    for (uint32_t i = 0; i < plan.count; i++)
        pen_noc_read(plan.items[i].local, plan.items[i].xy, plan.items[i].remote, plan.items[i].bytes);
    pen_wait_reads();
    pen_cb_push(PEN_DECODE_ROWS);
}

// The last set's writer appends the token, once every set has read the tile that it goes into.
PEN_INLINE void append_token(const pen_decode_args *args, const job *j) {
    read_new_index(args);
    pen_wait_reads();
    uint32_t key = find_new_key(args), row = key + args->first_key;
    if (!holds_new_key(j, key))
        return;
    if (row >= args->problem.keys.tiles.rows) {
        pen_kernel_fail("the cache has no row", row);
        return;
    }
    pen_wait_at_least(pen_semaphore(TILE_READ), args->head_sets);
    pen_cb_wait(PEN_DECODE_TOKEN);
    if (pen_stop_requested()) // the waits may have given up, and the cache must not get what is not the token
        return;
#pragma nounroll
    for (uint32_t keys = 0; keys < 2; keys++) {
        stream s = stream_of(&args->problem, j, keys);
        const pen_tiles *cache = &s.operand->tiles;
        uint32_t tile_row = s.head.row + row / PEN_TILE_WIDTH - args->first_key / PEN_TILE_WIDTH;
        if (!is_bfp8(cache->layout)) {
            pen_write_row(cache, tile_row, s.head.col, row % PEN_TILE_WIDTH, await_new_row(&s), 0, s.head_tiles);
            continue;
        }
        pen_tile encoded = {pen_cb_page(PEN_DECODE_TOKEN).address + PEN_DECODE_TOKEN_BYTES, cache->layout};
        encoded = pen_tile_at(encoded, keys * PEN_ATTENTION_HEAD_TILES);
        encode_row(encoded, row % PEN_TILE_WIDTH, await_new_row(&s), 0, s.head_tiles);
        pen_publish();
        write_encoded_row(cache, tile_row, s.head.col, row % PEN_TILE_WIDTH, encoded, s.head_tiles);
    }
}

// The first part's core gathers the others, and writes the result.
PEN_INLINE void write_result(const pen_decode_args *args, const job *j) {
    const pen_attention_problem *problem = &args->problem;
    if (j->part) {
        uint32_t xy = job_core_xy(pen_core_index() - j->part), bytes = part_bytes(problem);
        pen_noc_write_l1(xy, pen_cb_page(PEN_DECODE_PARTS).address + (j->part - 1) * bytes,
                         pen_cb_wait(PEN_DECODE_OUT).address, bytes);
        pen_noc_add(xy, pen_semaphore(PARTS_SENT), 1); // it follows the write, in the same virtual channel
        return;
    }
    transfers plan;
    plan.count = 0;
    plan_heads(&plan, pen_cb_page(PEN_DECODE_OUT).address, &problem->out.tiles,
               find_head(&problem->out, j->batch, j->first_head, problem->value_tiles), problem->out.head_rows,
               j->heads, problem->value_tiles, false);
    if (j->parts > 1) {
        pen_wait_at_least(pen_semaphore(PARTS_SENT), j->parts - 1);
        pen_cb_push(PEN_DECODE_PARTS);
    }
    pen_cb_wait(PEN_DECODE_OUT);
    for (uint32_t i = 0; i < plan.count; i++)
        pen_noc_write(plan.items[i].xy, plan.items[i].remote, plan.items[i].local, plan.items[i].bytes);
    pen_wait_sent();
    pen_cb_pop(PEN_DECODE_OUT);
}

PEN_WRITER void attention_decode_write(const pen_decode_args *args) {
    job j;
    PEN_FOR_MY_ITEMS (index, pen_decode_jobs(args))
        if (find_job(args, index, &j)) {
            bring_rows(args, &j);
            if (args->new_keys.layout && j.set == args->head_sets - 1)
                append_token(args, &j);
            write_result(args, &j);
        }
}

#endif
