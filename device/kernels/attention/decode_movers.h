// The reader of attention_decode.c, which brings the token's rows, the keys and the mask; and its writer, which brings
// the values and writes the result. Each puts the token into the page that it has read, and the writer then appends it
// to the tensors.
//
// The step is short, so both do what they can while the step before still runs: they work out addresses, and read the
// first span.
#ifndef PEN_KERNELS_ATTENTION_DECODE_MOVERS_H
#define PEN_KERNELS_ATTENTION_DECODE_MOVERS_H

#include "device/kernels/attention/decode_jobs.h"

// The step's semaphores. The first counts the movers that have read the tile which the token goes into.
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

// Adds those between `heads` heads of a tensor's row and L1, where each head has whole chunks.
PEN_OUTLINE void plan_heads(transfers *plan, uint32_t address, const pen_tiles *tensor, corner first,
                            uint32_t head_rows, uint32_t heads, uint32_t head_tiles) {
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
            if (PEN_IS_READER)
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

// The last set's writer appends the token, once every other mover has read the tile that it goes into.
PEN_INLINE void append_token(const pen_decode_args *args, const job *j, uint32_t key) {
    uint32_t later_sets = args->head_sets - 1 - j->set, row = key + args->first_key;
    if (PEN_IS_READER || later_sets) {
        pen_noc_add(job_core_xy(pen_core_index() + later_sets * args->parts), pen_semaphore(TILE_READ), 1);
        return;
    }
    if (row >= args->problem.keys.tiles.rows) {
        pen_kernel_fail("the cache has no row", row);
        return;
    }
    pen_wait_at_least(pen_semaphore(TILE_READ), 2 * args->head_sets - 1);
#pragma nounroll
    for (uint32_t keys = 0; keys < 2; keys++) {
        stream s = stream_of(&args->problem, j, keys);
        pen_write_row(&s.operand->tiles, s.head.row + row / PEN_TILE_WIDTH - args->first_key / PEN_TILE_WIDTH,
                      s.head.col, row % PEN_TILE_WIDTH, await_new_row(&s), 0, s.head_tiles);
    }
}

// Starts to read a span's rows of tiles, from `done` on. With `until_turn` it stops once the step has its turn. Returns
// how many have been started.
PEN_OUTLINE uint32_t start_span(const stream *s, uint32_t first_key, uint32_t keys, uint32_t done, bool until_turn) {
    pen_tile page = pen_cb_reserve(s->cb);
    const pen_tiles tensor = s->operand->tiles;
    for (; done * PEN_TILE_WIDTH < keys && !(until_turn && (pen_fence(), pen_has_turn())); done++)
        pen_move_tiles(true, pen_tile_at(page, done * s->head_tiles), &tensor,
                       s->head.row + first_key / PEN_TILE_WIDTH + done, s->head.col, s->head_tiles, PEN_ALONG_ROW);
    return done;
}

PEN_INLINE uint32_t prefetch_span(const pen_decode_args *args, const job *j, const stream *s) {
    if (!args->keys_are_settled)
        return 0;
    return start_span(s, j->first_key, keys_in_span(&args->problem, j, j->first_key), 0, true);
}

PEN_INLINE void bring_spans(const pen_decode_args *args, const job *j, const stream *s, uint32_t prefetched) {
    const pen_attention_problem *problem = &args->problem;
    bool appends = args->new_keys.layout, brings_mask = PEN_IS_READER && has_mask(problem);
    if (args->indices.layout)
        pen_read_tiles((pen_tile){index_address(), args->indices.layout}, &args->indices, 0, 0, 1, PEN_ALONG_ROW);
    FOR_SPANS (first_key, problem, j) {
        uint32_t keys = keys_in_span(problem, j, first_key);
        start_span(s, first_key, keys, first_key == j->first_key ? prefetched : 0, false);
        if (brings_mask)
            pen_read_tiles(pen_cb_reserve(PEN_DECODE_MASK), &problem->mask.tiles, j->batch * problem->mask.batch_rows,
                           first_key / PEN_TILE_WIDTH, pen_div_up(keys, PEN_TILE_WIDTH), PEN_ALONG_ROW);
        pen_wait_reads();
        uint32_t row = appends ? find_new_key(args) - first_key : keys;
        if (row < keys)
            pen_copy_row(pen_tile_at(pen_cb_page(s->cb), row / PEN_TILE_WIDTH * s->head_tiles), row % PEN_TILE_WIDTH,
                         await_new_row(s), 0, s->head_tiles);
        pen_cb_push(s->cb);
        if (brings_mask)
            pen_cb_push(PEN_DECODE_MASK);
    }
    if (!appends)
        return;
    // The part that has read the row's tile appends it, or the first if none has.
    uint32_t key = find_new_key(args), tile_key = key & -PEN_TILE_WIDTH;
    if (tile_key < j->all_keys ? tile_key >= j->first_key && tile_key < j->end_key : j->part == 0)
        append_token(args, j, key);
}

PEN_INLINE void plan_rows(transfers *plan, const pen_decode_args *args, const job *j) {
    const pen_attention_problem *problem = &args->problem;
    uint32_t page = pen_cb_reserve(PEN_DECODE_ROWS).address, width = problem->key_tiles;
    uint32_t bytes = value_bytes(problem->queries.tiles.layout);
    row_places at = place_rows(args, j->heads);
    plan->count = 0;
    if (args->new_keys.layout) {
        plan_heads(plan, page, &args->new_keys, (corner){0, j->key_head * width}, 0, 1, width);
        plan_heads(plan, page + at.value * bytes, &args->new_values, (corner){0, j->key_head * problem->value_tiles}, 0,
                   1, problem->value_tiles);
    }
    plan_heads(plan, page + at.queries * bytes, &problem->queries.tiles,
               find_head(&problem->queries, j->batch, j->first_head, width), problem->queries.head_rows, j->heads,
               width);
    if (args->angles.layout)
        plan_heads(plan, page + at.angles * bytes, &args->angles, (corner){0, 0}, 0, 1, width);
}

PEN_INLINE void bring_rows(const transfers *plan) {
    enum { ROWS_TAG = 1 };
    pen_tag_reads(ROWS_TAG);
    pen_await_turn();
    for (uint32_t i = 0; i < plan->count; i++)
        pen_noc_read(plan->items[i].local, plan->items[i].xy, plan->items[i].remote, plan->items[i].bytes);
    pen_tag_reads(0);
    pen_wait_tagged_reads(ROWS_TAG);
    pen_cb_push(PEN_DECODE_ROWS);
}

PEN_READER void attention_decode_read(const pen_decode_args *given) {
    pen_decode_args copy, *args = &copy;
    copy_arguments(args, given, sizeof copy);
    job j;
    transfers rows;
    PEN_FOR_MY_ITEMS (index, pen_decode_jobs(args))
        if (find_job(args, index, &j)) {
            stream keys = stream_of(&args->problem, &j, true);
            pen_await_buffers();
            plan_rows(&rows, args, &j);
            uint32_t prefetched = prefetch_span(args, &j, &keys);
            bring_rows(&rows);
            bring_spans(args, &j, &keys, prefetched);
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
               j->heads, problem->value_tiles);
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

PEN_WRITER void attention_decode_write(const pen_decode_args *given) {
    pen_decode_args copy, *args = &copy;
    copy_arguments(args, given, sizeof copy);
    job j;
    PEN_FOR_MY_ITEMS (index, pen_decode_jobs(args))
        if (find_job(args, index, &j)) {
            stream values = stream_of(&args->problem, &j, false);
            uint32_t prefetched = prefetch_span(args, &j, &values);
            await_turn_and_check(&args->problem, 1);
            bring_spans(args, &j, &values, prefetched);
            write_result(args, &j);
        }
}

#endif
