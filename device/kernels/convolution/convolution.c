// A convolution on the matrix unit. A block's sums stay in Dest from the first tap to the last.
//
// Both movers gather the windows. Besides, the reader takes the weights, the bias and the addend, and the writer stores
// the output. The step starts early, to set itself up and to read weights ahead.
#include "device/kernels/convolution/convolution.h"

#include "device/kernels/common/channels.h"
#include "device/kernels/convolution/gather.h"
#include "device/kernels/convolution/sums.h"
#include "device/kernels/matmul/epilogue.h"
#include "device/kernels/matmul/range_check.h"

enum { WEIGHTS_SEMAPHORE = WRITER_PAGES_SEMAPHORE + 1 };

// A core's walk through its blocks, and through the pages of each. It copies what it needs, since local RAM is much
// quicker to load from than L1.
typedef struct {
    pen_convolution_plan plan;
    pen_rect team;
    bool sends, pairs_taps;
    checkers workers; // the team's cores that have rows
    uint32_t taps, channels, chunk, down, across, panels_across, panels;
    uint32_t first_row, end_row, rounds;

    uint32_t panel, round; // of the next block
    uint32_t group, row, rows, col, cols;
    bool starts_panel, ends_panel;

    uint32_t page, channel, page_channels, tap, page_taps, depth;
} walk;

PEN_OUTLINE void open_walk(walk *w, const pen_convolution_args *args) {
    const pen_tiles *out = &args->product.out;
    w->plan = args->plan;
    w->pairs_taps = args->pairs_taps;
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
    w->round = 0;

    uint32_t member = pen_core_column() % w->team.columns * w->team.rows + pen_core_row();
    w->sends = !member;
    w->workers = (checkers){member - 1, pen_min(w->team.columns * w->team.rows - 1, w->down)};
    slice rows = w->workers.rank < w->workers.count ? slice_of(w->down, w->workers) : (slice){0};
    w->first_row = rows.first;
    w->end_row = rows.first + rows.count;
    w->rounds = !w->plan.keeps_panel ? w->plan.rounds : rows.count ? pen_div_up(rows.count, w->plan.height) : 1;
}

// False after the last. A block may have no rows: the core then still takes part in the multicasts.
PEN_OUTLINE bool next_block(walk *w) {
    if (w->panel >= w->panels)
        return false;
    w->starts_panel = !w->round;
    if (w->starts_panel) {
        w->group = w->panel / w->panels_across;
        w->col = (w->panel - w->group * w->panels_across) * w->plan.width;
        w->cols = pen_min(w->plan.width, w->across - w->col);
    }
    w->row = w->first_row + w->round * w->plan.height;
    w->rows = w->row < w->end_row ? pen_min(w->plan.height, w->end_row - w->row) : 0;
    w->ends_panel = ++w->round == w->rounds;
    if (w->ends_panel) {
        w->round = 0;
        w->panel += w->plan.teams;
    }
    w->page = UINT32_MAX;
    w->channel = w->tap = w->page_taps = 0;
    return true;
}

PEN_INLINE bool next_page(walk *w) {
    w->page++;
    if ((w->tap += w->page_taps) == w->taps) {
        w->tap = 0;
        w->channel += w->chunk;
    }
    w->page_channels = pen_min(w->chunk, w->channels - w->channel);
    w->page_taps = pen_min(w->plan.page_taps, w->taps - w->tap);
    w->depth = w->pairs_taps ? (w->page_taps + 1) / 2 : w->page_taps * w->page_channels;
    return w->channel < w->channels;
}

// Tiles between the rows of a left page.
PEN_INLINE uint32_t page_pitch(const walk *w) {
    return w->pairs_taps ? (w->plan.page_taps + 1) / 2 : w->plan.page_taps * w->chunk;
}

PEN_INLINE bool weights_travel(const walk *w) {
    return w->starts_panel || !w->plan.keeps_panel;
}

// The sender.

// A pair of taps takes the upper halves of their tiles. A last tap by itself takes its own lower half, which is zeros.
PEN_INLINE void read_paired_weights(const pen_tiles *weights, const walk *w, uint32_t to) {
    uint32_t half = PEN_LAYOUT_BYTES(weights->layout) / 2;
    for (uint32_t tap = w->tap; tap < w->tap + w->page_taps; tap += 2)
        for (uint32_t i = 0; i < 2 * w->cols; i++, to += half) {
            bool is_past = tap + i % 2 == w->taps;
            pen_place place =
                pen_tiles_locate(weights, PEN_SELF->banks, w->group * w->taps + tap + i % 2 - is_past, w->col + i / 2);
            pen_noc_read(to, PEN_SELF->bank_xy[place.bank], place.address + is_past * half, half);
        }
}

PEN_INLINE void read_weights(const pen_tiles *weights, const walk *w, pen_tile to) {
    if (w->pairs_taps)
        return read_paired_weights(weights, w, to.address);
    for (uint32_t tap = w->tap; tap < w->tap + w->page_taps; tap++)
        for (uint32_t i = 0; i < w->page_channels; i++, to = pen_tile_at(to, w->cols))
            pen_read_tiles(to, weights, (w->group * w->taps + tap) * w->channels + w->channel + i, w->col, w->cols,
                           PEN_ALONG_ROW);
}

// Reads each page while the one before is multicast. The buffer starts empty, so its first lap waits for no receiver.
PEN_INLINE void send_weights(const pen_convolution_args *args, walk *w, pen_group *team) {
    pen_tiles weights = args->product.right;
    uint32_t address = 0, bytes = 0;
    if (!args->right_is_settled)
        pen_await_turn();
    while (next_block(w))
        while (next_page(w)) {
            pen_tile page = pen_cb_page(PEN_MATMUL_RIGHT);
            pen_wait_reads();
            read_weights(&weights, w, page);
            if (bytes) {
                pen_group_send(team, address, bytes);
            } else {
                pen_await_turn();
                pen_noc_add(PEN_SELF->xy, team->semaphore,
                            PEN_SELF->cursors[PEN_MATMUL_RIGHT].pages * team->route.receivers);
            }
            address = page.address;
            bytes = w->depth * w->cols * pen_tile_size(page);
            pen_cb_advance(PEN_MATMUL_RIGHT);
        }
    pen_wait_reads();
    pen_group_send(team, address, bytes);
}

// The other cores' movers.

PEN_INLINE void gather_page(gatherer *g, const walk *w) {
    uint32_t size = PEN_LAYOUT_BYTES(g->source.in.layout), side = w->pairs_taps ? 0 : PEN_IS_WRITER;
    if (!w->page)
        choose_pixels(g, w->group, w->row * PEN_TILE_WIDTH, w->rows * PEN_TILE_WIDTH, page_pitch(w) * size);
    if (!w->tap) {
        enum { ROWS_AHEAD = 8 };
        uint32_t ahead = w->channels > w->chunk ? 0 : pen_min(w->end_row - w->row - w->rows, ROWS_AHEAD);
        choose_planes(g, 2 * w->channel + side, w->page_channels);
        prefetch(g, ahead * PEN_TILE_WIDTH);
    }
    uint32_t to = reserve_side(g, PEN_MATMUL_LEFT), tap = w->tap + PEN_IS_WRITER - side;
    for (uint32_t end = to + w->depth * size; to < end; to += w->page_channels * size, tap += 1 + w->pairs_taps)
        gather_tap(g, to, tap);
    push_side(g, PEN_MATMUL_LEFT);
}

// The block's first page waits for these reads.
PEN_INLINE void request_terms(const pen_product *product, const walk *w) {
    if (product->bias.layout)
        pen_read_tiles(pen_cb_reserve(PEN_MATMUL_BIAS), &product->bias, 0, w->col, w->cols, PEN_ALONG_ROW);
    if (!product->addend.layout)
        return;
    pen_tile page = pen_cb_reserve(PEN_MATMUL_ADDEND);
    for (uint32_t i = 0; i < (product->addend_broadcast ? 1 : w->rows); i++)
        pen_read_tiles(pen_tile_at(page, i * w->cols), &product->addend,
                       product->addend_broadcast ? 0 : w->group * w->down + w->row + i, w->col, w->cols, PEN_ALONG_ROW);
}

PEN_INLINE void push_terms(const pen_product *product) {
    if (product->bias.layout)
        pen_cb_push(PEN_MATMUL_BIAS);
    if (product->addend.layout)
        pen_cb_push(PEN_MATMUL_ADDEND);
}

PEN_READER void convolution_read(const pen_convolution_args *args) {
    walk w;
    open_walk(&w, args);
    pen_group team = pen_group_join(w.team, WEIGHTS_SEMAPHORE);
    pen_await_buffers();
    if (w.sends)
        return send_weights(args, &w, &team);
    gatherer g;
    open_side(&g, &args->source, PEN_CONVOLUTION_RING);
    pen_await_turn();
    while (next_block(&w)) {
        if (w.rows)
            request_terms(&args->product, &w);
        while (next_page(&w)) {
            if (weights_travel(&w) && team.rounds >= PEN_SELF->cursors[PEN_MATMUL_RIGHT].pages) {
                pen_cb_reserve(PEN_MATMUL_RIGHT);
                pen_noc_add(team.sender_xy, team.semaphore, 1);
            }
            if (w.rows)
                gather_page(&g, &w);
            if (w.rows && !w.page)
                push_terms(&args->product);
            if (weights_travel(&w)) {
                pen_wait_at_least(team.semaphore, ++team.rounds);
                pen_cb_push(PEN_MATMUL_RIGHT);
            }
        }
    }
}

typedef struct {
    uint32_t row, rows, col, cols;
} stored_block;

PEN_OUTLINE void store_block(const pen_product *product, stored_block b) {
    if (!b.rows)
        return;
    pen_tile page = pen_cb_wait(PEN_MATMUL_OUT);
    check_output(product, page, b.rows * b.cols);
    for (uint32_t i = 0; i < b.rows; i++) {
        choose_write_channel(channel_of_bank(pen_tiles_locate(&product->out, PEN_SELF->banks, b.row + i, b.col).bank));
        pen_write_tiles(&product->out, b.row + i, b.col, pen_tile_at(page, i * b.cols), b.cols);
    }
    pen_wait_sent();
    choose_write_channel(USUAL_CHANNEL);
    pen_cb_pop(PEN_MATMUL_OUT);
}

// It stores each block after gathering the next.
PEN_WRITER void convolution_write(const pen_convolution_args *args) {
    walk w;
    open_walk(&w, args);
    if (w.first_row == w.end_row)
        return;
    gatherer g;
    routine_fetch(&args->product.epilogue, PEN_MATMUL_EPILOGUE);
    open_side(&g, &args->source, PEN_CONVOLUTION_RING);
    pen_await_turn();
    stored_block before = {0};
    while (next_block(&w)) {
        while (w.rows && next_page(&w))
            gather_page(&g, &w);
        store_block(&args->product, before);
        before = (stored_block){w.group * w.down + w.row, w.rows, w.col, w.cols};
    }
    store_block(&args->product, before);
}

// The compute threads.

PEN_INLINE pen_dst tile_of(const walk *w, pen_dst block, uint32_t row, uint32_t col) {
    return pen_dst_at(block, PEN_TILE_WIDTH, row * w->cols + col);
}

PEN_OUTLINE void start_sums(const pen_convolution_args *args, const walk *w, pen_dst dst, bool *has_lent_sfpu) {
    const pen_product *product = &args->product;
    if (product->addend.layout) {
        pen_tile page = pen_cb_wait(PEN_MATMUL_ADDEND);
        bool checks = args->checks & PEN_MATMUL_CHECK_ADDEND;
        if (checks || pen_loads_directly(page.layout))
            reclaim_sfpu(has_lent_sfpu);
        if (!product->addend_broadcast)
            pen_load_tiles(dst, page, w->rows * w->cols);
        for (uint32_t i = 0; product->addend_broadcast && i < w->rows * w->cols; i++)
            pen_load_spread(tile_of(w, dst, 0, i), PEN_TILE_WIDTH, pen_tile_at(page, i % w->cols), PEN_BROADCAST_ROW);
        pen_cb_pop(PEN_MATMUL_ADDEND);
        if (checks)
            check_addend(dst, w->rows * w->cols);
    }
    if (!PEN_IS_PACK && product->bias.layout) {
        add_bias_rows(pen_cb_wait(PEN_MATMUL_BIAS), dst, w->rows, w->cols, PEN_TILE_WIDTH);
        pen_cb_pop(PEN_MATMUL_BIAS);
    }
}

PEN_OUTLINE void check_pages(const pen_convolution_args *args, const walk *w, pen_tile lefts, pen_tile rights,
                             pen_dst dst, bool *has_lent_sfpu) {
    uint32_t covering = args->covering_tap - w->tap;
    slice tiles = {w->pairs_taps ? covering / 2 : covering * w->page_channels, w->page_channels};
    if (args->covering_tap == UINT32_MAX)
        tiles = (slice){0, w->depth};
    if (args->checks & PEN_MATMUL_CHECK_LEFT && (args->covering_tap == UINT32_MAX || covering < w->page_taps)) {
        // The panels of a group have the same left pages, and each checks a part.
        slice mine = slice_of(tiles.count, (checkers){w->col / w->plan.width, w->panels_across});
        for (uint32_t i = 0; mine.count && i < w->rows; i++) {
            reclaim_sfpu(has_lent_sfpu);
            check_operand(pen_tile_at(lefts, i * page_pitch(w) + tiles.first), mine, dst);
        }
    }
    if (args->checks & PEN_MATMUL_CHECK_RIGHT && w->starts_panel) {
        reclaim_sfpu(has_lent_sfpu);
        check_operand(rights, slice_of(w->depth * w->cols, w->workers), dst);
    }
}

PEN_INLINE void finish_block(const pen_product *product, const walk *w, pen_dst dst, bool *has_lent_sfpu) {
    pen_tile page = pen_cb_reserve(PEN_MATMUL_OUT);
    reclaim_sfpu(has_lent_sfpu);
    pen_dst_commit();
    *has_lent_sfpu = true;
    if (PEN_IS_PACK) {
        finisher f = finisher_of(product);
        for (uint32_t m = 0; m < w->rows; m++) {
            uint32_t rows = pen_min(PEN_TILE_WIDTH, product->out.rows - (w->row + m) * PEN_TILE_WIDTH);
            for (uint32_t n = 0; n < w->cols; n++)
                finish_tile(&f, tile_of(w, dst, m, n), rows, pen_real_cols(&product->out, w->col + n));
        }
        return_sfpu();
        pack_finished(&f, page, dst, w->rows * w->cols, pen_dst_at(0, PEN_TILE_WIDTH, 1));
    }
    pen_dst_release();
    pen_cb_push(PEN_MATMUL_OUT);
}

PEN_INLINE void compute_block(const pen_convolution_args *args, walk *w, bool *has_lent_sfpu) {
    bool checks = args->checks & (PEN_MATMUL_CHECK_LEFT | PEN_MATMUL_CHECK_RIGHT);
    pen_dst dst = w->rows ? pen_dst_acquire() : 0;
    if (w->rows)
        start_sums(args, w, dst, has_lent_sfpu);
    while (!PEN_IS_PACK && next_page(w)) {
        pen_block right = {pen_cb_peek(PEN_MATMUL_RIGHT, w->ends_panel || !w->plan.keeps_panel ? 0 : w->page),
                           w->depth,
                           w->cols,
                           w->cols,
                           1,
                           false};
        if (w->rows) {
            pen_matmul_expect(pen_cb_page(PEN_MATMUL_LEFT).layout, &right);
            pen_tile lefts = pen_cb_wait(PEN_MATMUL_LEFT);
            for (uint32_t i = 0; i < w->rows; i++)
                pen_matmul_row(tile_of(w, dst, i, 0), pen_tile_at(lefts, i * page_pitch(w)), &right);
            if (checks)
                check_pages(args, w, lefts, right.first, dst, has_lent_sfpu);
            pen_cb_pop(PEN_MATMUL_LEFT);
        }
        if (w->ends_panel || !w->plan.keeps_panel)
            pen_cb_pop(PEN_MATMUL_RIGHT);
    }
    if (w->rows)
        finish_block(&args->product, w, dst, has_lent_sfpu);
}

PEN_COMPUTE void convolution_compute(const pen_convolution_args *args) {
    walk w;
    open_walk(&w, args);
    if (w.sends)
        return;
    pen_compute_init((pen_compute_options){.whole = w.plan.whole_dest});
    pen_matmul_init(PEN_TILE_WIDTH, args->passes, false);
    bool has_rows = w.first_row != w.end_row, has_lent_sfpu = false;
    if (PEN_IS_PACK && has_rows)
        open_epilogue(&args->product);
    if (has_rows && args->checks)
        open_verdict();
    if (args->packs_relu)
        set_packer_relu(true);
    while (next_block(&w))
        compute_block(args, &w, &has_lent_sfpu);
    if (args->packs_relu)
        set_packer_relu(false);
    reclaim_sfpu(&has_lent_sfpu);
    if (has_rows && args->checks)
        close_verdict();
}
