// A product on the matrix unit, over a rectangle of cores. This file has the compute threads' part.
//
// Sums that outgrow Dest wait in L1 with all their bits and are loaded back, so each runs in the order of the depth,
// however the work is divided. The step starts early, to set itself up and to read weights ahead.
#include "device/kernels/matmul/data_movement.h"
#include "device/kernels/matmul/epilogue.h"

PEN_READER void matmul_read(const pen_matmul_args *args) {
    move_data(args);
}

PEN_WRITER void matmul_write(const pen_matmul_args *args) {
    move_data(args);
}

typedef struct {
    uint32_t index, k, depth;
    bool is_last;
} k_block;

// Acquires Dest and gives it what the sums start from: a page of `cb`, if there is such a buffer.
PEN_FUNCTION pen_dst start_sums(uint32_t cb, uint32_t height, uint32_t count, uint32_t broadcast, bool checks) {
    pen_dst dst = pen_dst_acquire();
    if (!pen_cb_page(cb).layout)
        return dst;
    pen_tile page = pen_cb_wait(cb);
    if (!broadcast)
        pen_load_tiles(dst, page, count);
    for (uint32_t i = 0; broadcast && i < count; i++)
        pen_load_spread(pen_dst_at(dst, height, i), height, pen_tile_at(page, i), broadcast);
    pen_cb_pop(cb);
    if (checks)
        check_addend(dst, count);
    return dst;
}

// The cores with a share of the other axis that is not empty.
PEN_INLINE checkers checkers_along(const pen_matmul_axis *axis, const range *mine) {
    return axis->share_units ? (checkers){mine->group, mine->groups} : (checkers){mine->first, axis->spare_units};
}

// A page is checked where it is first used, and only in the first round that has its tiles.
PEN_OUTLINE void check_pages(const pen_matmul_args *args, const share *mine, const block *b, const subblock *s,
                             uint32_t depth) {
    const pen_matmul_plan *plan = &args->plan;
    pen_tile left = pen_cb_page_ahead(PEN_MATMUL_LEFT, s->left_page);
    if (args->checks & PEN_MATMUL_CHECK_LEFT && s->n == 0 && b->first_in_row && pen_tile_height(left) > 1)
        check_operand(left, slice_of(s->rows * depth, checkers_along(&plan->cols, &mine->cols)), s->dst);
    bool is_shared = args->product.right.batches == 1;
    if (args->checks & PEN_MATMUL_CHECK_RIGHT && s->m == 0 && (b->first_in_column || !is_shared))
        check_operand(
            pen_cb_page_ahead(PEN_MATMUL_RIGHT, s->right_page),
            slice_of(s->cols * depth, is_shared ? checkers_along(&plan->rows, &mine->rows) : (checkers){0, 1}), s->dst);
}

// For the math thread. Finding a tile's place in the output is slow, and matters only if that has padding.
PEN_INLINE void finish_tiles(const pen_matmul_args *args, const block *b, const subblock *s) {
    const pen_tiles *out = &args->product.out;
    uint32_t height = PEN_LAYOUT_HEIGHT(out->layout);
    bool pads_rows = out->rows & (height - 1), pads_cols = out->cols % PEN_TILE_WIDTH;
    if (!pads_rows && !pads_cols && !has_epilogue(&args->product))
        return;
    pen_dst tile = s->dst;
    for (uint32_t m = s->m; m < s->m + s->rows; m++) {
        uint32_t rows = pads_rows ? pen_real_rows(out, in_order(&args->plan.rows, b->row + m)) : height;
        for (uint32_t n = s->n; n < s->n + s->cols; n++, tile = pen_dst_at(tile, height, 1)) {
            uint32_t cols = pads_cols ? pen_real_cols(out, in_order(&args->plan.cols, b->col + n)) : PEN_TILE_WIDTH;
            finish_tile(&args->product, tile, rows, cols);
        }
    }
}

// A subblock of an empty block has the pages of one operand at most, which it must still wait for and hand back.
PEN_INLINE void await_pages(const subblock *s) {
    if (s->cols)
        pen_cb_peek(PEN_MATMUL_RIGHT, s->right_page);
    if (s->rows)
        pen_cb_peek(PEN_MATMUL_LEFT, s->left_page);
}

// The waits for the pages come as late as they can, so that little remains to do when the pages arrive.
PEN_INLINE void compute_subblock(const pen_matmul_args *args, const share *mine, const block *b, k_block k,
                                 subblock *s) {
    const pen_product *product = &args->product;
    uint32_t height = PEN_LAYOUT_HEIGHT(product->out.layout), count = s->rows * s->cols;
    uint32_t left_step = args->plan.whole_left ? args->plan.total_depth : k.depth;
    bool stays = pen_matmul_fits_dest(&args->plan), by_columns = pen_matmul_right_by_columns(args);
    if (k.k == 0)
        s->dst = start_sums(PEN_MATMUL_ADDEND, height, count, product->addend_broadcast,
                            args->checks & PEN_MATMUL_CHECK_ADDEND && height > 1);
    else if (!stays)
        s->dst = start_sums(PEN_MATMUL_PARTIAL, height, count, 0, false);
    pen_tile lefts = pen_tile_at(pen_cb_page_ahead(PEN_MATMUL_LEFT, s->left_page), args->plan.whole_left ? k.k : 0);
    pen_tile rights = pen_cb_page_ahead(PEN_MATMUL_RIGHT, s->right_page);
    pen_block right = {rights, k.depth, s->cols, by_columns ? 1 : s->cols, by_columns ? k.depth : 1, args->transposed};
    pen_matmul_expect(lefts.layout, &right);
    await_pages(s);
    for (uint32_t i = 0; i < s->rows; i++)
        pen_matmul_row(pen_dst_at(s->dst, height, i * s->cols), pen_tile_at(lefts, i * left_step), &right);
    if (!PEN_IS_PACK && pen_matmul_has_verdict(args))
        check_pages(args, mine, b, s, k.depth);
    if (!PEN_IS_PACK && k.is_last && product->bias.layout)
        add_bias(b, s, height);
    if (PEN_IS_MATH && k.is_last && (product->addend_broadcast || product->bias.layout || has_epilogue(product)))
        finish_tiles(args, b, s);
    if (k.is_last)
        pack_output(product, s->dst, count, pen_dst_at(0, height, 1));
    else if (!stays)
        pen_pack_page(PEN_MATMUL_PARTIAL, s->dst, count);
}

// The right pages serve every row of subblocks, and the last row hands them back. An empty block has one empty row.
PEN_INLINE void compute_k_block(const pen_matmul_args *args, const share *mine, const block *b, k_block k,
                                subblock *s) {
    const pen_matmul_plan *plan = &args->plan;
    bool frees_left = !plan->keep_left || (b->last_in_row && (k.is_last || !plan->whole_left));
    s->left_page = plan->keep_left && !plan->whole_left && !b->last_in_row ? k.index : 0;
    s->m = 0;
    do {
        s->rows = extent(s->m, plan->rows.subblock, b->rows);
        bool frees_right = s->m + s->rows == b->rows;
        s->right_page = 0;
        for (s->n = 0; (s->cols = extent(s->n, plan->cols.subblock, b->cols)); s->n += s->cols) {
            if (s->rows)
                compute_subblock(args, mine, b, k, s);
            else
                await_pages(s);
            if (frees_right)
                pen_cb_pop(PEN_MATMUL_RIGHT);
            else
                s->right_page++;
        }
        if (s->rows && frees_left) {
            if (!b->cols)
                await_pages(s);
            pen_cb_pop(PEN_MATMUL_LEFT);
        }
    } while ((s->m += s->rows) < b->rows);
}

PEN_COMPUTE void matmul_compute(const pen_matmul_args *args) {
    pen_compute_init((pen_compute_options){.dest16 = args->dest16, .whole = args->plan.whole_dest});
    pen_matmul_init(pen_real_rows(&args->product.out, 0), args->passes, args->transposed);
    if (pen_matmul_has_verdict(args))
        open_verdict();
    share mine = find_share(&args->plan);
    uint32_t total = args->plan.total_depth;
    for (uint32_t round = 0; round < args->plan.rounds; round++) {
        block b;
        subblock s = {0};
        find_block(&args->plan, &mine, round, &b);
        for (k_block k = {0}; k.k < total; k.k += k.depth, k.index++) {
            k.depth = pen_matmul_k_block_depth(&args->plan, k.index, total - k.k);
            k.is_last = k.k + k.depth == total;
            compute_k_block(args, &mine, &b, k, &s);
        }
    }
    if (pen_matmul_has_verdict(args))
        close_verdict();
}
