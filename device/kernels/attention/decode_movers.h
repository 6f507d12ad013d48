// The reader of attention_decode.c, which brings the keys and the mask; and its writer, which brings the token's rows
// and the values, and writes the result. Each puts the token into the page that it has read, and the writer
// then appends it to the tensors.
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

// The keys, or the values.
typedef struct {
    const pen_heads_operand *operand;
    uint32_t cb, head_tiles;
    uint32_t token_at; // of the new row, in the page of PEN_DECODE_TOKEN
} stream;

PEN_INLINE stream stream_of(const pen_attention_problem *problem, bool keys) {
    if (keys)
        return (stream){&problem->keys, PEN_DECODE_KEYS, problem->key_tiles, 0};
    return (stream){&problem->values, PEN_DECODE_VALUES, problem->value_tiles, PEN_DECODE_READBACK_AT / 2};
}

// Both movers read the one page that the pack thread makes, and neither pops it.
PEN_INLINE pen_tile await_new_row(stream s) {
    return (pen_tile){pen_cb_wait(PEN_DECODE_TOKEN).address + s.token_at, BF16_ROW_LAYOUT};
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
        stream s = stream_of(&args->problem, keys);
        corner head = find_head(s.operand, j->batch, j->key_head, s.head_tiles);
        pen_write_row(&s.operand->tiles, head.row + row / PEN_TILE_WIDTH - args->first_key / PEN_TILE_WIDTH, head.col,
                      row % PEN_TILE_WIDTH, await_new_row(s), 0, s.head_tiles);
    }
}

PEN_INLINE void bring_spans(const pen_decode_args *args, const job *j) {
    const pen_attention_problem *problem = &args->problem;
    stream s = stream_of(problem, PEN_IS_READER);
    corner head = find_head(s.operand, j->batch, j->key_head, s.head_tiles);
    bool appends = args->new_keys.layout, brings_mask = PEN_IS_READER && has_mask(problem);
    if (args->indices.layout)
        pen_read_tiles((pen_tile){index_address(), args->indices.layout}, &args->indices, 0, 0, 1, PEN_ALONG_ROW);
    FOR_SPANS (first_key, problem, j) {
        uint32_t keys = keys_in_span(problem, j, first_key), tiles = pen_div_up(keys, PEN_TILE_WIDTH);
        pen_tile page = pen_cb_reserve(s.cb);
        read_head_rows(page, s.operand, head, s.head_tiles, first_key / PEN_TILE_WIDTH, tiles);
        if (brings_mask)
            pen_read_tiles(pen_cb_reserve(PEN_DECODE_MASK), &problem->mask.tiles, j->batch * problem->mask.batch_rows,
                           first_key / PEN_TILE_WIDTH, tiles, PEN_ALONG_ROW);
        pen_wait_reads();
        uint32_t row = appends ? find_new_key(args) - first_key : keys;
        if (row < keys)
            pen_copy_row(pen_tile_at(page, row / PEN_TILE_WIDTH * s.head_tiles), row % PEN_TILE_WIDTH, await_new_row(s),
                         0, s.head_tiles);
        pen_cb_push(s.cb);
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

PEN_READER void attention_decode_read(const pen_decode_args *args) {
    job j;
    PEN_FOR_MY_ITEMS (index, pen_decode_jobs(args))
        if (find_job(args, index, &j))
            bring_spans(args, &j);
}

// Moves `heads` heads of a row between a tensor and L1, where each has whole chunks.
PEN_OUTLINE void move_heads(bool read, uint32_t address, const pen_tiles *tensor, corner first, uint32_t head_rows,
                            uint32_t heads, uint32_t head_tiles) {
    pen_tile at = {address, tensor->layout};
    if (!head_rows && head_tiles % CHUNK_TILES == 0) {
        head_tiles *= heads;
        heads = 1;
    }
    for (; heads; heads--, at = pen_tile_at(at, count_chunks(head_tiles) * CHUNK_TILES)) {
        pen_move_tiles(read, at, tensor, first.row, first.col, head_tiles, PEN_ALONG_ROW);
        if (read && head_tiles % CHUNK_TILES)
            pen_zero_tiles(pen_tile_at(at, head_tiles), 1);
        first.row += head_rows;
        first.col += head_rows ? 0 : head_tiles;
    }
}

PEN_INLINE void bring_rows(const pen_decode_args *args, const job *j) {
    const pen_attention_problem *problem = &args->problem;
    uint32_t page = pen_cb_reserve(PEN_DECODE_ROWS).address, width = problem->key_tiles;
    move_heads(true, page, &problem->queries.tiles, find_head(&problem->queries, j->batch, j->first_head, width),
               problem->queries.head_rows, j->heads, width);
    if (args->new_keys.layout) {
        move_heads(true, page + PEN_DECODE_KEY_AT, &args->new_keys, (corner){0, j->key_head * width}, 0, 1, width);
        move_heads(true, page + PEN_DECODE_VALUE_AT, &args->new_values, (corner){0, j->key_head * problem->value_tiles},
                   0, 1, problem->value_tiles);
    }
    if (args->angles.layout)
        move_heads(true, page + PEN_DECODE_ANGLES_AT, &args->angles, (corner){0, 0}, 0, 1, width);
    pen_wait_reads();
    pen_cb_push(PEN_DECODE_ROWS);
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
    if (j->parts > 1) {
        pen_wait_at_least(pen_semaphore(PARTS_SENT), j->parts - 1);
        pen_cb_push(PEN_DECODE_PARTS);
    }
    corner first = find_head(&problem->out, j->batch, j->first_head, problem->value_tiles);
    move_heads(false, pen_cb_wait(PEN_DECODE_OUT).address, &problem->out.tiles, first, problem->out.head_rows, j->heads,
               problem->value_tiles);
    pen_wait_sent();
    pen_cb_pop(PEN_DECODE_OUT);
}

PEN_WRITER void attention_decode_write(const pen_decode_args *args) {
    job j;
    PEN_FOR_MY_ITEMS (index, pen_decode_jobs(args))
        if (find_job(args, index, &j)) {
            bring_rows(args, &j);
            bring_spans(args, &j);
            write_result(args, &j);
        }
}

#endif
