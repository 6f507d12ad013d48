// Which part of which strips a core has, and where its team's summaries meet. row.h has a drawing.
#ifndef PEN_KERNELS_ROW_PARTS_H
#define PEN_KERNELS_ROW_PARTS_H

#include "device/kernels/common/fragment.h"
#include "device/kernels/common/stream.h"
#include "device/kernels/rows/row.h"

// The including file first defines ROW_ALWAYS and ROW_AT_TIMES: the options that its ops have, and may have.
PEN_INLINE uint32_t row_options(const pen_row_args *args) {
    return ROW_ALWAYS | (args->options & (ROW_AT_TIMES | PEN_ROW_FOLDED));
}

// A core's part of a strip. `first` and `end` count tiles from the start of the head.
typedef struct {
    uint32_t part, first, end;
    uint32_t round, strip, row, head_col;
} strip_part;

// The teams take the strips in turn, and are numbered so that neighbours start in one bank.
PEN_INLINE strip_part first_part(const pen_row_args *args) {
    uint32_t core = stream_core(), team = core / args->parts, part = core - team * args->parts;
    uint32_t first = part * args->part_tiles, end = pen_min(first + args->part_tiles, pen_row_head_tiles(args));
    if (team >= args->teams)
        return (strip_part){.strip = args->strips};
    row_class class = find_row_class(team, args->teams, 1);
    return (strip_part){part, first, end, .strip = class.first_row + class.piece * class.row_step};
}

PEN_INLINE bool find_strip(const pen_row_args *args, strip_part *s) {
    if (s->strip >= args->strips)
        return false;
    uint32_t head = s->strip / args->down;
    s->row = s->strip - head * args->down;
    s->head_col = head * pen_row_head_tiles(args);
    return true;
}

PEN_INLINE strip_part next_part(const pen_row_args *args, strip_part s) {
    s.strip += args->teams;
    s.round++;
    return s;
}

#define FOR_MY_PARTS(s, args) for (strip_part s = first_part(args); find_strip(args, &s); s = next_part(args, s))

// No core can be two strips ahead of another in its team, so two pages and two semaphores serve all strips in turn.
enum { SUMMARY_PAGES = 2, AFFINE_SEMAPHORE = SUMMARY_PAGES };

PEN_INLINE pen_tile summaries_page(uint32_t round) {
    return pen_cb_page_ahead(PEN_ROW_SUMMARIES, round % SUMMARY_PAGES);
}

PEN_INLINE uint32_t summaries_semaphore(uint32_t round) {
    return pen_semaphore(round % SUMMARY_PAGES);
}

// `cb` runs over the buffers of the weight and the bias, if the op has them.
#define FOR_AFFINE(cb, options)                                              \
    _Pragma("unroll") for (uint32_t cb = PEN_ROW_WEIGHT; cb <= PEN_ROW_BIAS; \
                           cb++) if ((options) & (cb == PEN_ROW_WEIGHT ? PEN_ROW_WEIGHTED : PEN_ROW_BIASED))

#endif
