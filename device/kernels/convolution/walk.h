// A core's walk through its blocks of a convolution, and through the pages of each.
#ifndef PEN_KERNELS_CONVOLUTION_WALK_H
#define PEN_KERNELS_CONVOLUTION_WALK_H

#include "device/kernels/convolution/convolution.h"
#include "device/kernels/matmul/range_check.h"

// The step's semaphores. The movers count with the first two what they have brought of the left operand.
enum { WRITER_SEMAPHORE, READER_SEMAPHORE, WEIGHTS_SEMAPHORE };

// It copies what it needs, since local RAM is much quicker to load from than L1.
typedef struct {
    pen_convolution_plan plan;
    pen_rect team;
    bool sends, pairs_taps, is_banded, keeps_patches;
    checkers workers; // the team's cores that have rows
    uint32_t taps, channels, chunk, down, across, panels_across, panels;
    uint32_t first_row, end_row, rounds, span;

    uint32_t panel, round, span_round; // of the next block
    uint32_t group, row, rows, col, cols;
    bool starts_panel, ends_panel, is_first_panel, starts_span, ends_span;
    uint32_t end_channel;

    uint32_t page, channel, page_channels, tap, page_taps, depth;
} walk;

PEN_OUTLINE void open_walk(walk *w, const pen_convolution_args *args) {
    const pen_tiles *out = &args->product.out;
    w->plan = args->plan;
    w->pairs_taps = args->pairs_taps;
    w->is_banded = args->kind != PEN_DENSE;
    w->keeps_patches = args->patches.is_kept;
    w->span = args->patches.span;
    w->taps = args->source.y.taps * args->source.x.taps;
    w->channels = pen_tiles_across(&args->source.in);
    w->chunk = args->source.chunk;
    w->down = pen_div_up(out->rows, PEN_TILE_WIDTH);
    w->across = pen_tiles_across(out);
    w->panels_across = pen_div_up(w->across, w->plan.width);
    w->panels = out->batches * w->panels_across;
    w->team = pen_cores();
    w->team.columns /= w->plan.teams;
    w->panel = pen_core_column() / w->team.columns;
    w->team.column += w->panel * w->team.columns;
    w->round = w->span_round = 0;

    uint32_t member =
        pen_pool_index(pen_core_column() % w->team.columns, pen_core_row(), w->team.rows, w->team.columns);
    w->sends = !member;
    w->workers = (checkers){member - 1, pen_div_up(w->down, w->plan.share)};
    w->first_row = w->workers.rank < w->workers.count ? w->workers.rank * w->plan.share : w->down;
    w->end_row = pen_min(w->first_row + w->plan.share, w->down);
    uint32_t rows = w->plan.keeps_panel ? w->end_row - w->first_row : w->plan.share;
    w->rounds = rows ? pen_div_up(rows, w->plan.height) : 1;
}

// False after the last. A block may have no rows: the core then still takes part in the multicasts.
PEN_INLINE bool next_block(walk *w) {
    if (w->panel >= w->panels)
        return false;
    w->starts_panel = !w->round;
    if (w->starts_panel) {
        w->is_first_panel = w->panel < w->plan.teams;
        w->group = w->panel / w->panels_across;
        w->col = (w->panel - w->group * w->panels_across) * w->plan.width;
        w->cols = pen_min(w->plan.width, w->across - w->col);
    }
    w->row = w->first_row + w->round * w->plan.height;
    w->rows = w->row < w->end_row ? pen_min(w->plan.height, w->end_row - w->row) : 0;
    w->starts_span = !w->span_round;
    w->ends_span = ++w->span_round == w->span || w->row + w->rows >= w->end_row;
    if (w->ends_span)
        w->span_round = 0;
    w->ends_panel = ++w->round == w->rounds;
    if (w->ends_panel) {
        w->round = 0;
        w->panel += w->plan.teams;
    }
    w->page = UINT32_MAX;
    w->channel = w->is_banded ? w->col : 0;
    w->end_channel = w->is_banded ? w->col + w->cols : w->channels;
    w->tap = w->page_taps = 0;
    return true;
}

PEN_INLINE bool next_page(walk *w) {
    w->page++;
    if ((w->tap += w->page_taps) == w->taps) {
        w->tap = 0;
        if ((w->channel += w->chunk) >= w->end_channel)
            return false;
    }
    w->page_channels = pen_min(w->chunk, w->end_channel - w->channel);
    w->page_taps = pen_min(w->plan.page_taps, w->taps - w->tap);
    w->depth = w->pairs_taps ? (w->page_taps + 1) / 2 : w->page_taps * w->page_channels;
    return true;
}

// Tiles between the rows of a left page.
PEN_INLINE uint32_t page_pitch(const walk *w) {
    return w->pairs_taps ? (w->plan.page_taps + 1) / 2 : w->plan.page_taps * w->chunk;
}

PEN_INLINE bool weights_travel(const walk *w) {
    return w->starts_panel || !w->plan.keeps_panel;
}

// Whether the movers bring the block's patches.
PEN_INLINE bool patches_travel(const walk *w) {
    return w->is_first_panel || !w->keeps_patches;
}

PEN_INLINE uint32_t weights_bytes(const walk *w, pen_layout layout) {
    return w->depth * (w->is_banded ? 1 : w->cols) * PEN_LAYOUT_BYTES(layout);
}

#endif
