// One row times weights, with an RMS norm before and an expression after.
//
// The step starts early, and its readers do nothing but stream weights, which they begin while the step before still
// runs. All that the step must wait for goes through the writers, on the other NoC, where it does not queue behind
// those.
//
// A kernel includes this after the header for its kind of weights.
#ifndef PEN_KERNELS_MATVEC_KERNEL_H
#define PEN_KERNELS_MATVEC_KERNEL_H

#include "device/kernels/common/routine.h"
#include "device/kernels/layout/indices.h"
#include "device/kernels/matmul/range_check.h"
#include "device/kernels/matvec/columns.h"
#include "device/kernels/matvec/norm.h"

// The reader.

enum { SETUP_TAG = 1, FIRST_PAGE_TAG };

// Before the weights, so that these do not wait behind them.
PEN_INLINE void request_setup(const pen_matvec_args *args, bool has_routine, bool has_norm_weight) {
    pen_tag_reads(SETUP_TAG);
    if (has_norm_weight && !args->norm_weight_is_settled)
        pen_await_turn();
    if (has_norm_weight)
        pen_read_tiles((pen_tile){pen_cb_page(PEN_MATVEC_NORM_WEIGHT).address, args->norm_weight.layout},
                       &args->norm_weight, 0, 0, pen_tiles_across(&args->left), PEN_ALONG_ROW);
    if (has_routine && !args->routine.is_inline)
        routine_request(&args->routine, PEN_MATVEC_ROUTINE);
}

PEN_OUTLINE void finish_setup(const pen_matvec_args *args, bool has_routine, bool has_norm_weight) {
    if (has_norm_weight)
        pad_chunk(PEN_MATVEC_NORM_WEIGHT, &args->norm_weight);
    pen_wait_tagged_reads(SETUP_TAG);
    if (has_norm_weight)
        pen_cb_push(PEN_MATVEC_NORM_WEIGHT);
    if (has_routine && args->routine.is_inline)
        routine_fetch(&args->routine, PEN_MATVEC_ROUTINE);
    else if (has_routine)
        pen_cb_push(PEN_MATVEC_ROUTINE);
}

// The matrix that a slot's index picks.
PEN_OUTLINE uint32_t fetch_index(const pen_matvec_args *args, index_reader *reader, const pen_tiles *weights,
                                 uint32_t slot) {
    if (!args->indices_are_settled)
        pen_await_turn();
    uint32_t index = read_index(reader, args->index_number + slot);
    resolve_index(&index, weights->batches, args->index_wraps);
    return index;
}

PEN_INLINE void end_page(uint32_t number) {
    pen_wait_tagged_reads(FIRST_PAGE_TAG + number % PAGES_UNDER_WAY);
    pen_cb_push(PEN_MATVEC_WEIGHTS);
}

PEN_READER void matvec_read(const pen_matvec_args *args) {
    column c = first_column(args);
    bool has_routine = c.end && args->routine.words, has_norm_weight = args->norm_weight.layout && is_leader();
    uint32_t depth = slot_depth(args), page_tiles = args->page_tiles, early_pages = args->early_pages;
    uint32_t started = 0, ended = 0;
    index_reader indices = start_indices(&args->tensors[args->indices], PEN_MATVEC_INDICES);
    pen_await_buffers();
    request_setup(args, has_routine, has_norm_weight);
    if (!c.end)
        finish_setup(args, false, has_norm_weight);
    for (; c.end; next_column(args, &c))
        FOR_OPERANDS (i, args, c) {
            if (!args->passes[i])
                continue;
            const pen_tiles *weights = &args->tensors[i];
            for (slot_range slots = slots_of(args, &c, weights); slots.first < slots.end; slots.first++) {
                uint32_t matrix = args->indices ? fetch_index(args, &indices, weights, slots.first) : 0;
                for (uint32_t k = 0; k < depth; k += page_tiles) {
                    while (started - ended >= pen_min(PAGES_UNDER_WAY, pen_cb_free_pages(PEN_MATVEC_WEIGHTS)) &&
                           started > ended)
                        end_page(ended++);
                    if (started == early_pages)
                        pen_await_turn();
                    if (started == ended)
                        pen_cb_reserve(PEN_MATVEC_WEIGHTS);
                    pen_tag_reads(FIRST_PAGE_TAG + started % PAGES_UNDER_WAY);
                    uint32_t tiles = pen_min(page_tiles, depth - k);
                    request_page(pen_cb_page_ahead(PEN_MATVEC_WEIGHTS, started - ended), weights, matrix, depth, k,
                                 slots.col, tiles);
                    if (!started++)
                        finish_setup(args, has_routine, has_norm_weight);
                }
            }
        }
    while (ended < started)
        end_page(ended++);
    pen_tag_reads(0);
}

// The writer.

PEN_OUTLINE void fetch_rows(const pen_matvec_args *args, const column *c) {
    pen_tile page = pen_cb_reserve(PEN_MATVEC_ROWS);
    FOR_OPERANDS (i, args, *c)
        if (!args->passes[i])
            pen_read_tiles(row_slot(args, c, page, i), &args->tensors[i], 0, c->col, 1, PEN_ALONG_ROW);
    pen_wait_reads();
    pen_cb_push(PEN_MATVEC_ROWS);
}

// Once the step has its turn, every tile has left its buffers free, so the leader need not ask before it sends.
PEN_INLINE void lead(const pen_matvec_args *args, uint32_t depth) {
    pen_tile left = pen_cb_page(PEN_MATVEC_LEFT), row = left;
    pen_route route = pen_route_to(pen_cores(), PEN_TO_OTHERS);
    bool prepares = IS_QUANTIZED || args->normalizes;
    if (prepares) {
        row = (pen_tile){pen_cb_page(PEN_MATVEC_UNNORMED).address, args->left.layout};
        pad_chunk(PEN_MATVEC_UNNORMED, &args->left);
    }
    uint32_t flag = pen_outgoing_word(1);
    pen_await_turn();
    pen_read_tiles(row, &args->left, 0, 0, depth, PEN_ALONG_ROW);
    pen_wait_reads();
    if (prepares) {
        pen_cb_push(PEN_MATVEC_UNNORMED);
        pen_cb_wait(PEN_MATVEC_NORMED);
    }
    if (pen_stop_requested())
        return;
    pen_route_send(&route, left.address, left.address, depth * pen_tile_size(left), true);
    pen_route_send(&route, pen_semaphore(0), flag, sizeof(uint32_t), false);
}

PEN_WRITER void matvec_write(const pen_matvec_args *args) {
    column c = first_column(args), ahead = c;
    uint32_t depth = pen_tiles_across(&args->left);
    slice checked = slice_of(depth, (checkers){pen_core_index(), pen_core_count()});
    bool has_rows = args->has_rows && c.end, leads = is_leader();
    write_constants(args);
    if (has_rows && args->rows_are_settled)
        fetch_rows(args, &c);
    if (leads)
        lead(args, depth);
    pen_await_turn();
    if (has_rows && !args->rows_are_settled)
        fetch_rows(args, &c);
    if (!leads)
        pen_wait_at_least(pen_semaphore(0), 1);
    pen_tile left = pen_cb_page(PEN_MATVEC_LEFT);
    pen_cb_push(PEN_MATVEC_LEFT);
    check_row_tiles(pen_tile_at(left, checked.first), checked.count * pen_tile_size(left),
                    OPERAND_LIMIT + ((uint32_t)(IS_QUANTIZED ? PEN_LEFT_POWER : 0) << 23));
    for (; c.end; c = ahead) {
        next_column(args, &ahead);
        if (has_rows && ahead.end)
            fetch_rows(args, &ahead);
        const pen_tiles *out = &args->tensors[c.out];
        pen_place place = pen_tiles_locate(out, PEN_SELF->banks, 0, c.col);
        uint32_t xy = PEN_SELF->bank_xy[place.bank], bytes = PEN_LAYOUT_BYTES(out->layout);
        pen_noc_write(xy, place.address, pen_cb_wait(PEN_MATVEC_OUT).address, bytes);
        pen_wait_sent();
        pen_cb_pop(PEN_MATVEC_OUT);
    }
}

// The compute threads. Each operand of the routine takes one full tile's room in Dest.

PEN_INLINE pen_dst operand_place(pen_dst dst, const column *c, uint32_t i) {
    return dst + (i - c->out - 1) * PEN_ROUTINE_TILE_ROWS;
}

PEN_OUTLINE void load_rows(const pen_matvec_args *args, const column *c, pen_dst dst) {
    pen_tile page = pen_cb_wait(PEN_MATVEC_ROWS);
    FOR_OPERANDS (i, args, *c)
        if (!args->passes[i])
            pen_load_tile(operand_place(dst, c, i), row_slot(args, c, page, i));
    pen_cb_pop(PEN_MATVEC_ROWS);
}

PEN_INLINE void finish_column(const pen_routine *routine, const pen_tiles *out, uint32_t col, pen_dst dst) {
    sink results = routine->words ? sink_over(out->layout, dst) : (sink){0};
    uint32_t cols = pen_real_cols(out, col);
    pen_tile to = {pen_cb_reserve(PEN_MATVEC_OUT).address, out->layout};
    if (PEN_IS_MATH && routine->words)
        routine_apply(routine_find(routine, PEN_MATVEC_ROUTINE), dst, 1, results);
    if (cols < PEN_TILE_WIDTH)
        pen_zero_padding(dst + results.distance, 1, 1, cols);
    pen_dst_commit();
    pack_results(to, dst, results);
    pen_cb_push(PEN_MATVEC_OUT);
    pen_dst_release();
}

PEN_COMPUTE void matvec_compute(const pen_matvec_args *args) {
    column c = first_column(args);
    bool prepares = (IS_QUANTIZED || args->normalizes) && is_leader();
    if (!c.end && !prepares)
        return;
    pen_compute_init((pen_compute_options){.scratch = IS_QUANTIZED});
    if (prepares)
        prepare_row(args);
    if (c.end)
        routine_open(&args->routine, PEN_MATVEC_ROUTINE);
    products state = start_products();
    for (; c.end; next_column(args, &c)) {
        pen_dst dst = pen_dst_acquire();
        if (args->has_rows)
            load_rows(args, &c, dst);
        FOR_OPERANDS (i, args, c)
            if (args->passes[i])
                multiply_column(args, &state, &c, operand_place(dst, &c, i), i);
        await_products();
        finish_column(&args->routine, &args->tensors[c.out], c.col, dst);
    }
}

#endif
