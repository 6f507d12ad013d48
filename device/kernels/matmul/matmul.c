// out = activation(left x right + addend), over a rectangle of cores.
//
// Sums that outgrow Dest wait in L1 with all their bits and are loaded back, so each runs in the order of the depth,
// however the work is divided. The step starts early, to set itself up and to read weights ahead.
#include "device/kernels/elementwise/function_tile.h"
#include "device/kernels/matmul/matmul_mover.h"

PEN_READER void matmul_read(const pen_matmul_args *args) {
    move(args);
}

PEN_WRITER void matmul_write(const pen_matmul_args *args) {
    move(args);
}

// The tiles of a block that Dest holds, row by row, from (m, n) on.
typedef struct {
    uint32_t m, rows, n, cols;
    uint32_t left_page, right_page; // how far ahead in their buffers
    pen_dst dst;
} part;

typedef struct {
    uint32_t number, k, depth;
    bool is_last;
} sweep;

// Acquires Dest and gives it what the sums start from: a page of `cb`, if there is such a buffer.
PEN_FUNCTION pen_dst start_sums(uint32_t cb, uint32_t height, uint32_t count, uint32_t broadcast) {
    pen_dst dst = pen_dst_acquire();
    if (!pen_cb_page(cb).layout)
        return dst;
    pen_tile page = pen_cb_wait(cb);
    if (!broadcast)
        pen_load_tiles(dst, page, count);
    for (uint32_t i = 0; broadcast && i < count; i++)
        pen_load_spread(pen_dst_at(dst, height, i), height, pen_tile_at(page, i), broadcast);
    pen_cb_pop(cb);
    return dst;
}

PEN_INLINE void activate(const pen_matmul_args *args, const block *b, const part *p) {
    uint32_t height = PEN_LAYOUT_HEIGHT(args->out.layout);
    pen_dst tile = p->dst;
    for (uint32_t m = p->m; m < p->m + p->rows; m++)
        for (uint32_t n = p->n; n < p->n + p->cols; n++, tile = pen_dst_at(tile, height, 1)) {
            uint32_t rows = pen_real_rows(&args->out, in_order(&args->plan.rows, b->row + m));
            apply_function(args->activation, tile, rows);
            pen_zero_padding(tile, height, rows, pen_real_cols(&args->out, in_order(&args->plan.cols, b->col + n)));
        }
}

// A part of an empty block has the pages of one operand at most, which it must still wait for and hand back.
PEN_INLINE void await_pages(const part *p) {
    if (p->cols)
        pen_cb_peek(PEN_MATMUL_RIGHT, p->right_page);
    if (p->rows)
        pen_cb_peek(PEN_MATMUL_LEFT, p->left_page);
}

// The waits for the pages come as late as they can, so that little remains to do when those arrive.
PEN_INLINE void compute_part(const pen_matmul_args *args, const block *b, sweep s, part *p) {
    uint32_t height = PEN_LAYOUT_HEIGHT(args->out.layout), count = p->rows * p->cols;
    uint32_t left_step = args->plan.whole_left ? args->plan.total_depth : s.depth;
    bool stays = pen_matmul_fits_dest(&args->plan), by_column = args->right.by_column;
    if (s.k == 0 || !stays)
        p->dst =
            start_sums(s.k ? PEN_MATMUL_PARTIAL : PEN_MATMUL_ADDEND, height, count, s.k ? 0 : args->addend_broadcast);
    pen_tile lefts = pen_tile_at(pen_cb_page_ahead(PEN_MATMUL_LEFT, p->left_page), args->plan.whole_left ? s.k : 0);
    pen_tile rights = pen_cb_page_ahead(PEN_MATMUL_RIGHT, p->right_page);
    pen_block right = {rights, s.depth, p->cols, by_column ? 1 : p->cols, by_column ? s.depth : 1, false};
    pen_matmul_expect(lefts.layout, &right);
    await_pages(p);
    for (uint32_t i = 0; i < p->rows; i++)
        pen_matmul_row(pen_dst_at(p->dst, height, i * p->cols), pen_tile_at(lefts, i * left_step), &right);
    if (PEN_IS_MATH && s.is_last && (args->addend_broadcast || args->activation))
        activate(args, b, p);
    if (s.is_last || !stays)
        pen_pack_page(s.is_last ? PEN_MATMUL_OUT : PEN_MATMUL_PARTIAL, p->dst, count);
}

// The right pages serve every row of parts, and the last row hands them back. An empty block has one empty row.
PEN_INLINE void sweep_block(const pen_matmul_args *args, const block *b, sweep s, part *p) {
    const pen_matmul_plan *plan = &args->plan;
    bool frees_left = !plan->keep_left || (b->last_in_row && (s.is_last || !plan->whole_left));
    p->left_page = plan->keep_left && !plan->whole_left && !b->last_in_row ? s.number : 0;
    p->m = 0;
    do {
        p->rows = extent(p->m, plan->rows.part, b->rows);
        bool frees_right = p->m + p->rows == b->rows;
        p->right_page = 0;
        for (p->n = 0; (p->cols = extent(p->n, plan->cols.part, b->cols)); p->n += p->cols) {
            if (p->rows)
                compute_part(args, b, s, p);
            else
                await_pages(p);
            if (frees_right)
                pen_cb_pop(PEN_MATMUL_RIGHT);
            else
                p->right_page++;
        }
        if (p->rows && frees_left) {
            if (!b->cols)
                await_pages(p);
            pen_cb_pop(PEN_MATMUL_LEFT);
        }
    } while ((p->m += p->rows) < b->rows);
}

PEN_COMPUTE void matmul_compute(const pen_matmul_args *args) {
    pen_compute_init((pen_compute_options){.dest16 = args->dest16, .whole = args->plan.whole_dest});
    pen_matmul_init(pen_real_rows(&args->out, 0), args->passes, false);
    share mine = find_share(&args->plan);
    uint32_t total = args->plan.total_depth;
    for (uint32_t round = 0; round < args->plan.rounds; round++) {
        block b;
        part p = {0};
        find_block(&args->plan, &mine, round, &b);
        for (sweep s = {0}; s.k < total; s.k += s.depth, s.number++) {
            s.depth = pen_matmul_sweep_depth(&args->plan, s.number, total - s.k);
            s.is_last = s.k + s.depth == total;
            sweep_block(args, &b, s, &p);
        }
    }
}
