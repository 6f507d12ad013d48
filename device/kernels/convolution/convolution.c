// A convolution on the matrix unit. A block's sums stay in Dest from the first tap to the last.
//
// Both movers gather the windows. Besides, the reader takes the weights and the addend, and the writer stores the
// output. A tensor whose shards are the cores' own rows needs no mover. The step starts early, to set itself up and to
// read weights ahead.
#include "device/kernels/convolution/blocks.h"
#include "device/kernels/convolution/patch.h"
#include "device/kernels/convolution/sums.h"
#include "device/kernels/convolution/weights.h"

// The movers.

PEN_INLINE bool gathers(const walk *w) {
    return w->first_row != w->end_row && !(w->plan.in_place & PEN_LEFT_IN_PLACE);
}

PEN_OUTLINE void gather_page(gatherer *g, const walk *w) {
    uint32_t size = PEN_LAYOUT_BYTES(g->source.in.layout), side = w->pairs_taps ? 0 : PEN_IS_WRITER;
    if (!w->page)
        choose_pixels(g, w->group, w->row * PEN_TILE_WIDTH, w->rows * PEN_TILE_WIDTH, page_pitch(w) * size);
    if (!w->tap) {
        enum { ROWS_AHEAD = 8 };
        bool goes_on = w->is_banded || w->channels <= w->chunk;
        choose_planes(g, 2 * w->channel + side, w->page_channels);
        prefetch(g, goes_on ? pen_min(w->end_row - w->row - w->rows, ROWS_AHEAD) * PEN_TILE_WIDTH : 0);
    }
    uint32_t to = reserve_side(g, PEN_MATMUL_LEFT), tap = w->tap + PEN_IS_WRITER - side;
    for (uint32_t end = to + w->depth * size; to < end; to += w->page_channels * size, tap += 1 + w->pairs_taps)
        gather_tap(g, to, tap);
    push_side(g, PEN_MATMUL_LEFT);
}

PEN_INLINE void bring_left(patch_loader *p, const walk *w) {
    if (!p->patches.rows)
        gather_page(&p->g, w);
    else if (!w->tap && patches_travel(w))
        load_patch(p, w);
}

PEN_OUTLINE void request_addend(const pen_product *product, const walk *w) {
    pen_tile page = pen_cb_reserve(PEN_MATMUL_ADDEND);
    for (uint32_t i = 0; i < (product->addend_broadcast ? 1 : w->rows); i++)
        pen_read_tiles(pen_tile_at(page, i * w->cols), &product->addend,
                       product->addend_broadcast ? 0 : w->group * w->down + w->row + i, w->col, w->cols, PEN_ALONG_ROW);
}

PEN_READER void convolution_read(const pen_convolution_args *args) {
    walk w;
    open_walk(&w, args);
    pen_group team = pen_group_join(w.team, WEIGHTS_SEMAPHORE);
    pen_await_buffers();
    if (w.sends)
        return send_weights(args, &w, &team);
    patch_loader p;
    if (gathers(&w))
        open_loader(&p, args);
    bool reads_addend = args->product.addend.layout && !(w.plan.in_place & PEN_ADDEND_IN_PLACE);
    pen_await_turn();
    while (next_block(&w)) {
        if (w.rows && reads_addend)
            request_addend(&args->product, &w);
        while (next_page(&w)) {
            if (weights_travel(&w))
                ask_for_weights(&team);
            if (w.rows && gathers(&w))
                bring_left(&p, &w);
            if (w.rows && reads_addend && !w.page) {
                pen_wait_reads();
                pen_cb_push(PEN_MATMUL_ADDEND);
            }
        }
    }
}

PEN_WRITER void convolution_write(const pen_convolution_args *args) {
    walk w;
    open_walk(&w, args);
    if (w.first_row == w.end_row)
        return;
    routine_fetch(&args->product.epilogue, PEN_MATMUL_EPILOGUE);
    patch_loader p;
    if (gathers(&w))
        open_loader(&p, args);
    pen_await_turn();
    stored_block before = {0};
    while (next_block(&w)) {
        while (w.rows && gathers(&w) && next_page(&w))
            bring_left(&p, &w);
        before = store_earlier_block(&args->product, &w, before);
    }
    store_block(&args->product, before);
}

// The compute threads.

typedef struct {
    const pen_convolution_args *args;
    tile_rows left, addend, out; // the core's shards, or zeros
    pen_layout left_layout;
    uint32_t bias, checks;
    bool has_addend, addend_is_plain, finishes, pads_rows, has_lent_sfpu, has_patches;
    windows *windows;
} context;

PEN_OUTLINE void load_any_addend(context *c, const walk *w, tile_rows rows, pen_dst dst) {
    const pen_product *product = &c->args->product;
    if (pen_loads_directly(rows.first.layout))
        reclaim_sfpu(&c->has_lent_sfpu);
    expect_faces();
    for (uint32_t i = 0; i < w->rows * w->cols; i++)
        pen_load_spread(tile_of(w, dst, 0, i), PEN_TILE_WIDTH,
                        tile_in(rows, product->addend_broadcast ? 0 : i / w->cols, i % w->cols),
                        product->addend_broadcast);
    expect_pieces(c->windows, c->left_layout);
}

PEN_INLINE void load_addend(context *c, const walk *w, pen_dst dst) {
    bool in_place = c->addend.pitch, checks = c->checks & PEN_MATMUL_CHECK_ADDEND;
    tile_rows rows = in_place ? part_of(c->addend, w, w->col) : (tile_rows){pen_cb_wait(PEN_MATMUL_ADDEND), w->cols};
    if (c->addend_is_plain)
        for (uint32_t i = 0; i < w->rows; i++)
            load_row_of_addend(tile_of(w, dst, i, 0), tile_in(rows, i, 0), w->cols);
    else
        load_any_addend(c, w, rows, dst);
    if (!in_place)
        pen_cb_pop(PEN_MATMUL_ADDEND);
    if (checks) {
        reclaim_sfpu(&c->has_lent_sfpu);
        check_addend(dst, w->rows * w->cols);
    }
}

// The dense panels of a group have the same left tiles. Each team checks a part, with its first panel.
PEN_INLINE slice my_checks(const walk *w, uint32_t tiles) {
    if (w->plan.teams == 1 || w->is_banded)
        return (slice){0, tiles};
    return slice_of(tiles, (checkers){w->col / w->plan.width, pen_min(w->plan.teams, w->panels_across)});
}

PEN_OUTLINE void check_left(context *c, const walk *w, tile_rows lefts, pen_dst dst) {
    uint32_t tap = c->args->covering_tap, covering = tap - w->tap;
    if (tap != UINT32_MAX && covering >= w->page_taps)
        return;
    slice tiles = {w->pairs_taps ? covering / 2 : covering * w->page_channels, w->page_channels};
    if (tap == UINT32_MAX)
        tiles = (slice){0, w->depth};
    slice mine = my_checks(w, tiles.count);
    reclaim_sfpu(&c->has_lent_sfpu);
    if (mine.count == lefts.pitch) // the rows follow one another
        return check_operand(lefts.first, (slice){0, w->rows * mine.count}, dst);
    for (uint32_t i = 0; mine.count && i < w->rows; i++)
        check_operand(tile_in(lefts, i, tiles.first), mine, dst);
}

// What a patch has besides its rows is zeros, or rows of an earlier one.
PEN_OUTLINE void check_patch(context *c, const walk *w, pen_dst dst) {
    pen_tile patch = c->windows->patch;
    reclaim_sfpu(&c->has_lent_sfpu);
    check_operand(patch, my_checks(w, PEN_SELF->cursors[PEN_MATMUL_LEFT].page_bytes / PEN_LAYOUT_BYTES(c->left_layout)),
                  dst);
}

PEN_OUTLINE void check_right(context *c, const walk *w, pen_tile rights, pen_dst dst) {
    reclaim_sfpu(&c->has_lent_sfpu);
    expect_faces();
    check_operand(rights, slice_of(w->depth * (w->is_banded ? 1 : w->cols), w->workers), dst);
    expect_pieces(c->windows, c->left_layout);
}

PEN_OUTLINE void finish_tiles(const pen_product *product, const walk *w, pen_dst dst, tile_rows to) {
    finisher f = finisher_of(product);
    for (uint32_t m = 0; m < w->rows; m++) {
        uint32_t rows = pen_min(PEN_TILE_WIDTH, product->out.rows - (w->row + m) * PEN_TILE_WIDTH);
        for (uint32_t n = 0; n < w->cols; n++)
            finish_tile(&f, tile_of(w, dst, m, n), rows, pen_real_cols(&product->out, w->col + n));
    }
    return_sfpu();
    for (uint32_t m = 0; m < w->rows; m++)
        pack_finished(&f, tile_in(to, m, 0), tile_of(w, dst, m, 0), w->cols, pen_dst_at(0, PEN_TILE_WIDTH, 1));
}

PEN_INLINE void finish_block(context *c, const walk *w, pen_dst dst) {
    bool in_place = c->out.pitch;
    bool lends = c->finishes || (c->pads_rows && w->row + w->rows == w->down);
    tile_rows to = reserve_output(c->out, w);
    if (lends)
        reclaim_sfpu(&c->has_lent_sfpu);
    pen_dst_commit();
    c->has_lent_sfpu |= lends;
    if (PEN_IS_PACK && lends)
        finish_tiles(&c->args->product, w, dst, to);
    for (uint32_t m = 0; PEN_IS_PACK && !lends && m < w->rows; m++)
        for (uint32_t n = 0; n < w->cols; n++)
            pen_pack_tile(tile_in(to, m, n), tile_of(w, dst, m, n));
    pen_dst_release();
    if (!in_place)
        pen_cb_push(PEN_MATMUL_OUT);
}

// For the unpack thread: the page's windows for one row of tiles, each with `cols` of the weights.
PEN_INLINE void unpack_windows(const windows *u, const walk *w, uint32_t row, uint32_t cols) {
    tap_walk tap = first_tap(u, w->tap);
    for (uint32_t taps = w->page_taps; taps; taps--) {
        point_at_tap(u, &tap);
#pragma nounroll
        for (uint32_t channels = w->page_channels; channels; channels--) {
            unpack_window(u, row);
            FOR_EACH_COLUMN(cols, unpack_next(PEN_UNPACKER_A, STEP_WEIGHTS));
        }
    }
}

// The same where two taps of a single plane make a tile. The unpacker then steps from one tap of a row to the next.
PEN_OUTLINE void unpack_paired_windows(const windows *u, const walk *w, uint32_t row, uint32_t cols) {
    tap_walk tap = first_tap(u, w->tap);
    uint32_t taps = w->page_taps, row_taps = u->row_taps;
    for (; row_taps % 2 == 0 && tap.left_in_row == row_taps && taps >= row_taps; taps -= row_taps) {
        pen_unpack_point(PEN_UNPACKER_B, (pen_tile){.address = tap.row});
        tap.address = tap.row += u->down;
#pragma nounroll
        for (uint32_t pairs = row_taps / 2; pairs; pairs--) {
            unpack_window(u, row);
            FOR_EACH_COLUMN(cols, unpack_next(PEN_UNPACKER_A, STEP_WEIGHTS));
        }
    }
    for (; taps; taps -= pen_min(taps, 2)) {
        point_at_tap(u, &tap);
        unpack_left_plane(u, row);
        if (taps > 1) // else the weights are zeros
            point_at_tap(u, &tap);
        unpack_right_plane(u, row);
        FOR_EACH_COLUMN(cols, unpack_next(PEN_UNPACKER_A, STEP_WEIGHTS));
    }
}

PEN_INLINE void multiply_rows(context *c, const walk *w, tile_rows lefts, pen_tile rights, pen_dst dst) {
    bool throttled = PEN_IS_MATH && pen_is_throttled();
    for (uint32_t i = 0; PEN_IS_MATH && i < w->rows; i++)
        multiply_row(tile_of(w, dst, i, 0), w->is_banded ? w->page_taps : w->depth, w->cols, w->is_banded, throttled);
    for (uint32_t i = 0, cols = w->is_banded ? 1 : w->cols; PEN_IS_UNPACK && i < w->rows; i++) {
        pen_unpack_point(PEN_UNPACKER_A, rights);
        if (c->has_patches && w->pairs_taps)
            unpack_paired_windows(c->windows, w, i, cols);
        else if (c->has_patches)
            unpack_windows(c->windows, w, i, cols);
        else
            unpack_row(tile_in(lefts, i, 0), w->depth, cols);
    }
}

PEN_INLINE void multiply_left(context *c, const walk *w, pen_tile rights, pen_dst dst) {
    bool checks = c->checks & PEN_MATMUL_CHECK_LEFT && (w->is_banded || w->col < w->plan.teams * w->plan.width);
    bool in_place = c->left.pitch;
    tile_rows lefts = {0};
    if (c->has_patches)
        begin_windows(c->windows, w);
    else
        lefts = in_place ? part_of(c->left, w, w->channel) : (tile_rows){pen_cb_wait(PEN_MATMUL_LEFT), page_pitch(w)};
    multiply_rows(c, w, lefts, rights, dst);
    if (c->has_patches) {
        unpack_whole_tiles();
        if (checks && ends_patch(w))
            check_patch(c, w, dst);
        end_windows(c->windows, w);
        return;
    }
    if (checks)
        check_left(c, w, lefts, dst);
    if (!in_place)
        pen_cb_pop(PEN_MATMUL_LEFT);
}

PEN_INLINE void multiply_page(context *c, const walk *w, pen_dst dst) {
    bool frees_right = w->ends_panel || !w->plan.keeps_panel;
    uint32_t ahead = frees_right ? 0 : w->page;
    pen_tile rights = pen_cb_page_ahead(PEN_MATMUL_RIGHT, ahead);
    if (PEN_IS_UNPACK) {
        pen_unpack_expect(PEN_UNPACKER_A, rights.layout, PEN_TO_SOURCE);
        pen_unpack_expect(PEN_UNPACKER_B, c->left_layout, PEN_TO_SOURCE);
    }
    if (weights_travel(w))
        await_weights(ahead);
    if (w->rows)
        multiply_left(c, w, rights, dst);
    if (c->checks & PEN_MATMUL_CHECK_RIGHT && w->starts_panel)
        check_right(c, w, rights, dst);
    if (frees_right)
        pen_cb_pop(PEN_MATMUL_RIGHT);
}

// The terms are added in the matmul's order, so that a 1x1 window has the same bits under either kernel.
PEN_INLINE void compute_block(context *c, walk *w) {
    pen_dst dst = w->rows ? pen_dst_acquire() : 0;
    if (!PEN_IS_PACK) {
        uint32_t bias = c->bias + w->col * PEN_TILE_WIDTH * sizeof(uint16_t);
        if (w->starts_panel && w->is_first_panel)
            await_weights(0); // which follow the bias, once the step before has ended
        if (w->rows && c->has_addend)
            load_addend(c, w, dst);
        else if (w->rows && c->bias)
            add_bias(bias, dst, w->rows, w->cols, c->left_layout);
        while (next_page(w))
            multiply_page(c, w, dst);
        if (w->rows && c->has_addend && c->bias)
            add_bias(bias, dst, w->rows, w->cols, c->left_layout);
    }
    if (w->rows && PEN_IS_UNPACK)
        pen_dst_release(); // it too must know which half is next, for an addend in fp32
    else if (w->rows)
        finish_block(c, w, dst);
}

PEN_COMPUTE void convolution_compute(const pen_convolution_args *args) {
    const pen_product *product = &args->product;
    walk w;
    open_walk(&w, args);
    if (w.sends)
        return;
    pen_compute_init((pen_compute_options){.whole = w.plan.whole_dest});
    if (PEN_IS_MATH)
        pen_matmul_init(PEN_TILE_WIDTH, args->passes, false);
    windows u;
    if (PEN_IS_UNPACK) {
        pen_unpack_set_step(STEP_WEIGHTS, PEN_LAYOUT_BYTES(product->right.layout));
        pen_unpack_set_step(STEP_ADDEND, PEN_LAYOUT_BYTES(product->addend.layout));
        pen_unpack_set_step(PEN_STEP_LEFT, PEN_LAYOUT_BYTES(product->left.layout));
        open_windows(&u, args);
    }
    if (PEN_IS_MATH && args->patches.rows)
        expect_planes(true);
    bool has_rows = w.first_row != w.end_row, adds_row = product->bias.layout || product->addend_broadcast;
    context c = {
        .args = args,
        .left = own_shard(&product->left, &w, PEN_IS_UNPACK ? PEN_LEFT_IN_PLACE : 0),
        .addend = own_shard(&product->addend, &w, PEN_IS_PACK ? 0 : PEN_ADDEND_IN_PLACE),
        .out = own_shard(&product->out, &w, PEN_IS_PACK ? PEN_OUT_IN_PLACE : 0),
        .left_layout = product->left.layout,
        .bias = product->bias.layout ? pen_cb_page(PEN_MATMUL_BIAS).address : 0,
        .checks = has_rows ? args->checks : 0,
        .has_addend = product->addend.layout,
        .addend_is_plain = !product->addend_broadcast && !pen_loads_directly(product->addend.layout),
        .finishes = finishes_values(product),
        .has_patches = args->patches.rows,
        .windows = &u,
        // Only a row that is broadcast, or what earlier windows have left in SrcB, puts anything into the padding.
        .pads_rows = (adds_row || args->patches.rows) && product->out.rows % PEN_TILE_WIDTH,
    };
    if (PEN_IS_PACK && has_rows)
        open_epilogue(product);
    if (c.checks)
        open_verdict();
    if (args->packs_relu)
        set_packer_relu(packer_relu_of(product));
    while (next_block(&w))
        compute_block(&c, &w);
    if (args->packs_relu)
        set_packer_relu(0);
    if (PEN_IS_MATH)
        expect_planes(false);
    reclaim_sfpu(&c.has_lent_sfpu);
    if (c.checks)
        close_verdict();
}
