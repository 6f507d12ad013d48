// The whole of a tile-by-tile kernel but for its arithmetic, which the including file defines as map_fragment.
//
// A core works through spans, which are pieces of a row of tiles, a page at a time. From one span it goes down to the
// next row in the same bank, so an operand that is broadcast has one page for a span, and keeps it while it repeats.
#ifndef PEN_KERNELS_MAP_KERNEL_H
#define PEN_KERNELS_MAP_KERNEL_H

#include "device/kernels/common/fragment.h"
#include "device/kernels/common/routine.h"
#include "device/kernels/common/stream.h"
#include "device/kernels/elementwise/map.h"

// The fragment at tile `index` of the output's page, which is tile `span_index` of its span.
typedef struct {
    uint32_t index, span_index;
    fragment p;
} map_place;

// Both store the results for the first slot of an acquired half of Dest. The first runs on all three threads. The
// second runs on the math thread, once each operand is in its slot.
PEN_INLINE void map_fragment(const pen_map_args *args, pen_dst dst, sink results, map_place place);
PEN_INLINE void map_results(routine_entries routine, pen_dst dst, sink results, uint32_t rows);

PEN_INLINE void map_load(const pen_map_args *args, pen_dst dst, uint32_t input, map_place place) {
    uint32_t broadcast = args->operands[input].broadcast;
    uint32_t index = !broadcast ? place.index : broadcast & PEN_BROADCAST_COLUMN ? 0 : place.span_index;
    load_fragment(dst, pen_cb_page(PEN_MAP_OPERAND + input), index, place.p, broadcast);
}

// The usual map_fragment.
PEN_INLINE void map_load_all(const pen_map_args *args, pen_dst dst, sink results, map_place place) {
    for (uint32_t input = 0; input < args->operand_count; input++)
        map_load(args, slot(dst, input), input, place);
    if (PEN_IS_MATH)
        map_results(routine_find(&args->routine, PEN_MAP_ROUTINE), dst, results, place.p.rows);
}

// Columns count tiles.
typedef struct {
    share units; // that the core has left after this span
    uint32_t row, first, end;
    uint32_t operand_rows[PEN_MAP_OPERANDS];
    uint32_t
        kept[PEN_MAP_OPERANDS];    // for an operand that is broadcast: the number of the first tile in its page, plus 1
    bool is_new[PEN_MAP_OPERANDS]; // that page is not the one of the span before
} map_span;

PEN_INLINE uint32_t map_operand_row(const pen_map_args *args, const pen_map_operand *operand, uint32_t row) {
    if (operand->tiles.batches == args->out.batches && operand->tiles.rows == args->out.rows)
        return row;
    uint32_t down = pen_tiles_down(&operand->tiles), out_down = pen_tiles_down(&args->out), batch = 0;
    for (uint32_t rest = row / out_down, stride = 1, i = 0; rest; rest /= args->batch_shape[i++])
        if (!(operand->repeats >> i & 1)) {
            batch += rest % args->batch_shape[i] * stride;
            stride *= args->batch_shape[i];
        }
    return batch * down + row % out_down % down;
}

PEN_INLINE void map_find_operands(const pen_map_args *args, map_span *span) {
    for (uint32_t input = 0; input < args->operand_count; input++) {
        const pen_map_operand *operand = &args->operands[input];
        uint32_t row = span->operand_rows[input] = map_operand_row(args, operand, span->row);
        uint32_t col = operand->broadcast & PEN_BROADCAST_COLUMN ? 0 : span->first;
        uint32_t kept = operand->broadcast ? row * pen_tiles_across(&operand->tiles) + col + 1 : 0;
        span->is_new[input] = kept != span->kept[input];
        span->kept[input] = kept;
    }
}

// Within a class of rows, the first spans of all come first.
PEN_OUTLINE bool map_next_span(const pen_map_args *args, map_span *span) {
    if (span->units.first == span->units.end)
        return false;
    row_class class = find_row_class(span->units.first, pen_tiles_down_all(&args->out), args->row_units);
    uint32_t start = class.piece / (class.rows * args->span_units) * args->span_units;
    uint32_t width = pen_min(args->span_units, args->row_units - start), unit = class.piece - start * class.rows;
    uint32_t offset = unit % width, taken = pen_min(width - offset, span->units.end - span->units.first);
    span->units.first += taken;
    span->row = class.first_row + unit / width * class.row_step;
    span->first = (start + offset) * args->unit_tiles;
    span->end = pen_min(span->first + taken * args->unit_tiles, pen_tiles_across(&args->out));
    if (PEN_IS_READER || PEN_IS_UNPACK)
        map_find_operands(args, span);
    return true;
}

PEN_INLINE void map_first_span(const pen_map_args *args, map_span *span) {
    span->units = share_of(pen_map_units(args), pen_core_count(), stream_core());
#pragma nounroll
    for (uint32_t input = 0; (PEN_IS_READER || PEN_IS_UNPACK) && input < args->operand_count; input++)
        span->kept[input] = 0;
}

#define FOR_SPANS(span, args) \
    for (map_span span, *span##_start = (map_first_span(args, &span), &span); map_next_span(args, span##_start);)

// Whether the operand takes a new page for the output's page at `col`.
PEN_INLINE bool map_turns_page(const map_span *span, uint32_t input, uint32_t col) {
    return !span->kept[input] || (span->is_new[input] && col == span->first);
}

PEN_INLINE void map_read_operand(const pen_map_args *args, const map_span *span, uint32_t input, uint32_t first,
                                 uint32_t count) {
    const pen_map_operand *operand = &args->operands[input];
    uint32_t across = pen_tiles_across(&operand->tiles);
    if (operand->broadcast)
        count = operand->broadcast & PEN_BROADCAST_COLUMN ? 1 : span->end - first;
    pen_tile tiles = pen_cb_reserve(PEN_MAP_OPERAND + input);
    for (uint32_t done = 0, run; done < count; done += run) {
        uint32_t col = (first + done) % across;
        run = pen_min(count - done, across - col);
        pen_read_tiles(pen_tile_at(tiles, done), &operand->tiles, span->operand_rows[input], col, run, PEN_ALONG_ROW);
    }
}

// In an early step, the cores find their first span and take in the routine while the step before still runs.
PEN_INLINE bool map_is_early(void) {
    return PEN_SELF->step->flags & PEN_STEP_EARLY;
}

PEN_INLINE void map_deliver_routine(bool *is_awaited) {
    if (!*is_awaited)
        return;
    pen_wait_reads();
    pen_cb_push(PEN_MAP_ROUTINE);
    *is_awaited = false;
}

// A routine in DRAM is the reader's to fetch, since it must not queue behind the operands.
PEN_READER void map_read(const pen_map_args *args) {
    bool awaits_turn = map_is_early(), awaits_routine = args->routine.words && !args->routine.is_inline;
    if (awaits_turn)
        pen_await_buffers();
    if (awaits_routine)
        routine_request(&args->routine, PEN_MAP_ROUTINE);
    FOR_SPANS (span, args)
        FOR_PAGES (col, count, span.first, span.end, args->page_tiles) {
            if (awaits_turn) {
                map_deliver_routine(&awaits_routine);
                pen_await_turn();
                awaits_turn = false;
            }
            for (uint32_t input = 0; input < args->operand_count; input++)
                if (map_turns_page(&span, input, col))
                    map_read_operand(args, &span, input, col, count);
            pen_wait_reads();
            for (uint32_t input = 0; input < args->operand_count; input++)
                if (map_turns_page(&span, input, col))
                    pen_cb_push(PEN_MAP_OPERAND + input);
            map_deliver_routine(&awaits_routine);
        }
    map_deliver_routine(&awaits_routine);
}

PEN_INLINE void map_compute_page(const pen_map_args *args, const map_span *span, uint32_t rows, uint32_t col,
                                 uint32_t count) {
    pen_tile out = pen_cb_reserve(PEN_MAP_OUT);
    uint32_t cols = pen_min(args->out.cols - col * PEN_TILE_WIDTH, count * PEN_TILE_WIDTH);
    bool folded = args->folded;
    FOR_FRAGMENTS (i, count, folded) {
        fragment p = find_fragment(&args->out, rows, cols - i * PEN_TILE_WIDTH, folded);
        pen_dst dst = pen_dst_acquire();
        sink results = sink_for(out.layout, dst, slot(dst, args->bf16_slot));
        map_fragment(args, dst, results, (map_place){i, col + i - span->first, p});
        commit_fragment(fragment_tile(out, i, folded), dst, results, p);
        pen_dst_release();
    }
    pen_cb_push(PEN_MAP_OUT);
}

// For the math thread: takes the plain fragments off the start of a span.
PEN_OUTLINE void map_plain_fragments(const pen_map_args *args, map_span *span, uint32_t rows) {
    uint32_t cols = pen_min(args->out.cols, span->end * PEN_TILE_WIDTH) - span->first * PEN_TILE_WIDTH;
    uint32_t operands = args->operand_count, bf16_slot = args->bf16_slot, broadcasts = 0;
    fragment p = find_fragment(&args->out, rows, cols, args->folded);
    for (uint32_t input = 0; input < operands; input++) {
        if (!is_plain_operand(&args->operands[input].tiles, p.folded, args->operands[input].broadcast))
            return;
        broadcasts |= args->operands[input].broadcast << 2 * input;
    }
    uint32_t count = count_plain_fragments(p, cols);
    pen_layout layout = args->out.layout;
    span->first += count * (p.cols / PEN_TILE_WIDTH);
    routine_entries routine = routine_find(&args->routine, PEN_MAP_ROUTINE);
    bool needs_finish = (p.rows < PEN_TILE_WIDTH && !p.folded) || is_block_float(layout);
    pen_dst dst = first_half();
    for (; count; count--) {
        sink results = sink_for(layout, dst, slot(dst, bf16_slot));
        acquire_half();
#pragma nounroll
        for (uint32_t input = 0; input < operands; input++)
            load_plain(slot(dst, input), broadcasts >> 2 * input & PEN_BROADCAST_SCALAR);
        map_results(routine, dst, results, p.rows);
        if (__builtin_expect(needs_finish, false)) {
            zero_plain_padding(dst, results, p);
            round_to_block_float(dst, p.rows, layout);
        }
        dst = commit_half(dst);
    }
    end_halves(dst);
}

// Moves to Dest make 0 of whatever has a zero exponent, -0 too, unless they are told not to (ISA: MOVA2D). Other
// kernels rely on that.
PEN_INLINE void keep_negative_zeros(bool keep) {
    if (!PEN_IS_MATH)
        return;
    pen_stall(PEN_BLOCK_CONFIG, PEN_WAIT_MATRIX);
    pen_config_set(PEN_CFG_ZERO_FLAG_DISABLED_SRC, keep);
}

PEN_COMPUTE void map_compute(const pen_map_args *args) {
    pen_compute_init((pen_compute_options){.whole = args->whole_dest});
    keep_negative_zeros(true);
    routine_open(&args->routine, PEN_MAP_ROUTINE);
    bool holds_pages = false;
    FOR_SPANS (span, args) {
        uint32_t rows = pen_real_rows(&args->out, span.row);
        if (PEN_IS_MATH && !args->whole_dest && !args->half_tiles)
            map_plain_fragments(args, &span, rows);
        FOR_PAGES (col, count, span.first, span.end, args->page_tiles) {
            for (uint32_t input = 0; PEN_IS_UNPACK && input < args->operand_count; input++) {
                if (holds_pages && map_turns_page(&span, input, col))
                    pen_cb_pop(PEN_MAP_OPERAND + input);
                pen_cb_wait(PEN_MAP_OPERAND + input);
            }
            holds_pages = true;
            map_compute_page(args, &span, rows, col, count);
        }
    }
    keep_negative_zeros(false);
}

PEN_WRITER void map_write(const pen_map_args *args) {
    if (args->routine.is_inline)
        routine_fetch(&args->routine, PEN_MAP_ROUTINE);
    if (map_is_early())
        pen_await_turn();
    FOR_SPANS (span, args)
        FOR_PAGES (col, count, span.first, span.end, args->page_tiles)
            stream_out(PEN_MAP_OUT, &args->out, span.row, col, count);
}

#endif
