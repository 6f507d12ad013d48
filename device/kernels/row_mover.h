// A row-wise kernel's reader and writer, and which part of which lines a core has.
#ifndef PEN_KERNELS_ROW_MOVER_H
#define PEN_KERNELS_ROW_MOVER_H

#include "device/kernels/patch.h"
#include "device/kernels/row.h"
#include "device/kernels/stream.h"

// The including file first defines ROW_ALWAYS and ROW_AT_TIMES: the options that its ops have, and may have.
PEN_INLINE uint32_t row_options(const pen_row_args *args) {
    return ROW_ALWAYS | (args->options & (ROW_AT_TIMES | PEN_ROW_FOLDED));
}

// A core's part of a line. `first` and `end` count tiles from the start of the head.
typedef struct {
    uint32_t part, first, end;
    uint32_t round, line, row, head_col;
} stretch;

// The teams take the lines in turn, and are numbered so that neighbours start in one bank.
PEN_INLINE stretch first_stretch(const pen_row_args *args) {
    uint32_t core = stream_core(), team = core / args->parts, part = core - team * args->parts;
    uint32_t first = part * args->part_tiles, end = pen_min(first + args->part_tiles, pen_row_head_tiles(args));
    if (team >= args->teams)
        return (stretch){.line = args->lines};
    row_class class = find_row_class(team, args->teams, 1);
    return (stretch){part, first, end, .line = class.first_row + class.piece * class.row_step};
}

PEN_INLINE bool find_line(const pen_row_args *args, stretch *s) {
    uint32_t head = s->line / args->down;
    s->row = s->line - head * args->down;
    s->head_col = head * pen_row_head_tiles(args);
    return s->line < args->lines;
}

#define FOR_STRETCHES(s, args) \
    for (stretch s = first_stretch(args); find_line(args, &s); s.line += (args)->teams, s.round++)

// `cb` runs over the buffers of the weight and the bias, of those that there are.
#define FOR_AFFINE(cb, options)                                              \
    _Pragma("unroll") for (uint32_t cb = PEN_ROW_WEIGHT; cb <= PEN_ROW_BIAS; \
                           cb++) if ((options) & (cb == PEN_ROW_WEIGHT ? PEN_ROW_WEIGHTED : PEN_ROW_BIASED))

PEN_INLINE void start_affine(const pen_row_args *args, uint32_t options, uint32_t col, uint32_t count) {
    FOR_AFFINE (cb, options)
        pen_read_tiles(pen_cb_reserve(cb), &args->affine[cb - PEN_ROW_WEIGHT], 0, col, count, PEN_ALONG_ROW);
}

PEN_INLINE void push_affine(uint32_t options) {
    pen_wait_reads();
    FOR_AFFINE (cb, options)
        pen_cb_push(cb);
}

// A core has the same part of every line, so with a resident part the weight and the bias stay for good. All cores
// want them from one bank at once, and so the first line does not wait for them.
PEN_INLINE void read_resident_part(const pen_row_args *args, uint32_t options, const stretch *s) {
    enum { INPUT_TAG = 1 };
    bool wants_affine = options & (PEN_ROW_WEIGHTED | PEN_ROW_BIASED) && s->round == 0;
    FOR_PAGES (col, count, s->first, s->end, args->page_tiles) {
        pen_tag_reads(INPUT_TAG);
        pen_read_tiles(pen_cb_reserve(PEN_ROW_IN), &args->in, s->row, s->head_col + col, count, PEN_ALONG_ROW);
        pen_tag_reads(0);
        if (wants_affine && col + count == s->end)
            start_affine(args, options, s->first, s->end - s->first);
        pen_wait_tagged_reads(INPUT_TAG);
        pen_cb_push(PEN_ROW_IN);
    }
    if (wants_affine)
        push_affine(options);
}

PEN_INLINE void read_for_each_pass(const pen_row_args *args, uint32_t options, const stretch *s) {
    for (uint32_t passes = 1 + !!(options & PEN_ROW_CENTRES) + !(options & PEN_ROW_REDUCES); passes; passes--)
        FOR_PAGES (col, count, s->first, s->end, args->page_tiles) {
            start_affine(args, passes == 1 ? options : 0, col, count);
            pen_fill_page(PEN_ROW_IN, &args->in, s->row, s->head_col + col, count);
            push_affine(passes == 1 ? options : 0);
        }
}

PEN_READER void row_read(const pen_row_args *args) {
    uint32_t options = row_options(args);
    FOR_STRETCHES (s, args) {
        if (options & PEN_ROW_RESIDENT)
            read_resident_part(args, options, &s);
        else
            read_for_each_pass(args, options, &s);
    }
}

// No core can be two lines ahead of another in its team, so lines take turns with two pages and two semaphores.
PEN_INLINE void exchange_summaries(const pen_row_args *args, const stretch *s, const uint16_t *team) {
    uint32_t parts = args->parts, round = s->round, arrived = pen_semaphore(round % 2);
    pen_tile page = pen_cb_reserve(PEN_ROW_SUMMARIES);
    uint32_t bytes = PEN_ROW_SUMMARY_TILES * pen_tile_size(page), own = pen_cb_wait(PEN_ROW_SUMMARY).address;
    for (uint32_t i = 0; i < parts; i++)
        pen_noc_write(team[i], page.address + s->part * bytes, own, bytes);
    pen_wait_writes();
    for (uint32_t i = 0; i < parts; i++)
        pen_noc_add(team[i], arrived, 1);
    pen_cb_pop(PEN_ROW_SUMMARY);
    pen_wait_at_least(arrived, (round / 2 + 1) * parts);
    pen_cb_push(PEN_ROW_SUMMARIES);
}

PEN_WRITER void row_write(const pen_row_args *args) {
    uint16_t team[PEN_ROW_MOST_PARTS]; // from this core on, so that not all send to the same one at once
    uint32_t core = stream_core(), part = core % args->parts;
    for (uint32_t i = 0; i < args->parts && core < args->teams * args->parts; i++)
        team[i] = stream_core_xy(core - part + (part + i) % args->parts);
    FOR_STRETCHES (s, args) {
        if (args->parts > 1)
            exchange_summaries(args, &s, team);
        if (!(row_options(args) & PEN_ROW_REDUCES))
            FOR_PAGES (col, count, s.first, s.end, args->page_tiles)
                stream_out(PEN_ROW_OUT, &args->out, s.row, s.head_col + col, count);
        else if (s.part == 0)
            stream_out(PEN_ROW_OUT, &args->out, s.row, 0, 1);
    }
}

#endif
