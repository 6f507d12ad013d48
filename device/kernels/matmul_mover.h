// What the matmul's reader and writer do. Each feeds one operand: cores that need the same pages form a group, in which
// one reads them and multicasts them to the others. In between, the reader fetches the addend and the writer stores
// the output. Neither job waits for the other, so reads run as far ahead as L1 allows.
#ifndef PEN_KERNELS_MATMUL_MOVER_H
#define PEN_KERNELS_MATMUL_MOVER_H

#include "device/kernels/matmul_block.h"

// A sender has two pages under way, so that DRAM works on one while the other is passed on. Tag 0 is the writes'.
enum { PAGES_UNDER_WAY = 2, ADDEND_TAG = 1, FIRST_TAG };

// An operand's next page to start.
typedef struct {
    const share *mine;
    block *b;
    bool is_left;
    uint32_t round, sweep, k;
    uint32_t at; // the row of the block, or for the right operand the column
} feed;

// The next part whose addend or output is to move.
typedef struct {
    const share *mine;
    block *b;
    uint32_t round, m, n;
    uint32_t row, col; // of its first tile, worked out while there is time
} errand;

// Moves on to the first round, from the present one, in which the operand has pages.
PEN_FUNCTION void enter_feed_round(const pen_matmul_args *args, feed *f) {
    for (; f->round < args->plan.rounds; f->round++) {
        find_block(&args->plan, f->mine, f->round, f->b);
        if (f->is_left ? f->b->rows && (f->b->first_in_row || !args->plan.keep_left) : f->b->cols)
            return;
    }
}

PEN_INLINE void aim_errand(const pen_matmul_args *args, errand *e) {
    e->row = in_order(&args->plan.rows, e->b->row + e->m);
    e->col = in_order(&args->plan.cols, e->b->col + e->n);
}

PEN_FUNCTION void enter_errand_round(const pen_matmul_args *args, errand *e) {
    for (; e->round < args->plan.rounds; e->round++) {
        find_block(&args->plan, e->mine, e->round, e->b);
        if (e->b->rows && e->b->cols) {
            aim_errand(args, e);
            return;
        }
    }
}

// Tiles keep the order that they have in DRAM if they can, so that reads are long.
PEN_INLINE void read_page(const pen_matmul_args *args, const feed *f, pen_tile page, uint32_t side, uint32_t depth) {
    const block *b = f->b;
    uint32_t place = (f->is_left ? b->row : b->col) + f->at, k = f->is_left ? f->k : b->right_row + f->k;
    if (!f->is_left && !args->right.by_column) {
        for (uint32_t i = 0; i < depth; i++)
            pen_read_tiles(pen_tile_at(page, i * side), &args->right, k + i, place, side, PEN_ALONG_ROW);
        return;
    }
    const pen_matmul_side *order = f->is_left ? &args->plan.rows : &args->plan.cols;
    for (uint32_t strip = in_order(order, place);; strip = next_in_order(order, ++place, strip)) {
        if (f->is_left)
            pen_read_tiles(page, &args->left, strip, k, depth, PEN_ALONG_ROW);
        else
            pen_read_tiles(page, &args->right, k, strip, depth, PEN_ALONG_COLUMN);
        if (!--side)
            return;
        page = pen_tile_at(page, depth);
    }
}

// Takes the operand's next page, starts reading it if `reads`, and returns its bytes.
PEN_OUTLINE uint32_t start_page(const pen_matmul_args *args, feed *f, pen_tile page, bool reads) {
    const pen_matmul_plan *plan = &args->plan;
    uint32_t total = plan->total_depth, end = f->is_left ? f->b->rows : f->b->cols;
    uint32_t depth = f->is_left && plan->whole_left ? total : pen_matmul_sweep_depth(plan, f->sweep, total - f->k);
    uint32_t side = extent(f->at, f->is_left ? plan->rows.part : plan->cols.part, end);
    if (reads)
        read_page(args, f, page, side, depth);
    if ((f->at += side) == end) {
        f->at = 0;
        f->sweep++;
        if ((f->k += depth) == total) {
            f->sweep = f->k = 0;
            f->round++;
            enter_feed_round(args, f);
        }
    }
    return side * depth * pen_tile_size(page);
}

PEN_INLINE bool errand_can_run(void) {
    return PEN_IS_READER ? pen_cb_free_pages(PEN_MATMUL_ADDEND) : pen_cb_full_pages(PEN_MATMUL_OUT);
}

PEN_OUTLINE void run_errand(const pen_matmul_args *args, errand *e) {
    const block *b = e->b;
    uint32_t rows = extent(e->m, args->plan.rows.part, b->rows), cols = extent(e->n, args->plan.cols.part, b->cols);
    uint32_t run = args->plan.cols.banks ? 1 : cols;
    pen_tile tile = pen_cb_page(PEN_IS_READER ? PEN_MATMUL_ADDEND : PEN_MATMUL_OUT);
    if (PEN_IS_READER)
        pen_tag_reads(ADDEND_TAG);
    uint32_t row = e->row;
    for (uint32_t m = 0; m < rows; m++) {
        row = m ? next_in_order(&args->plan.rows, b->row + e->m + m, row) : row;
        for (uint32_t n = 0, col = e->col; n < cols; n += run, tile = pen_tile_at(tile, run)) {
            col = n ? next_in_order(&args->plan.cols, b->col + e->n + n, col) : col;
            if (PEN_IS_READER)
                pen_read_tiles(tile, &args->addend, row % pen_tiles_down_all(&args->addend), col, run, PEN_ALONG_ROW);
            else
                pen_write_tiles(&args->out, row, col, tile, run);
        }
    }
    if (PEN_IS_READER) {
        pen_wait_tagged_reads(ADDEND_TAG);
        pen_cb_push(PEN_MATMUL_ADDEND);
    } else {
        pen_wait_sent();
        pen_cb_pop(PEN_MATMUL_OUT);
    }
    if ((e->n += cols) == b->cols) {
        e->n = 0;
        e->m += rows;
    }
    if (e->m < b->rows) {
        aim_errand(args, e);
        return;
    }
    e->m = 0;
    e->round++;
    enter_errand_round(args, e);
}

PEN_INLINE pen_group join_group(const pen_matmul_args *args, bool is_left) {
    bool flat = args->plan.split.flat;
    pen_rect cores = PEN_IS_READER ? pen_my_column() : flat ? pen_cores() : pen_my_row();
    if ((PEN_IS_READER && flat) || (!is_left && args->right.batches > 1))
        cores = (pen_rect){PEN_CONTROL->board.column, PEN_CONTROL->board.row, 1, 1};
    return pen_group_join(cores, PEN_NOC);
}

PEN_INLINE void move(const pen_matmul_args *args) {
    share mine = find_share(&args->plan);
    block fed, served;
    feed f = {&mine, &fed, PEN_IS_READER == args->plan.split.swapped, 0, 0, 0, 0};
    errand e = {&mine, &served, PEN_IS_READER && !args->addend.layout ? args->plan.rounds : 0, 0, 0, 0, 0};
    pen_group group = join_group(args, f.is_left);
    bool sends = pen_group_sends(&group), is_new = true;
    uint32_t cb = f.is_left ? PEN_MATMUL_LEFT : PEN_MATMUL_RIGHT, end = args->plan.rounds;
    uint32_t started = 0, ended = 0, bytes[PAGES_UNDER_WAY] = {0}, most = 1;
    enter_feed_round(args, &f);
    for (;; is_new = false) {
        for (; f.round < end && started - ended < pen_min(most, pen_cb_free_pages(cb)); started++) {
            if (sends)
                pen_tag_reads(FIRST_TAG + started % PAGES_UNDER_WAY);
            bytes[started % PAGES_UNDER_WAY] = start_page(args, &f, pen_cb_page_ahead(cb, started - ended), sends);
        }
        if (is_new) { // only now, and while the first page is on its way
            enter_errand_round(args, &e);
            most = sends ? PAGES_UNDER_WAY : 1;
            if (sends && (!group.route.receivers || bytes[0] > PEN_NOC_BURST_BYTES)) // else it has all but arrived
                continue;
        }
        if (e.round < end && errand_can_run())
            run_errand(args, &e);
        if (started > ended) {
            if (sends) {
                pen_wait_tagged_reads(FIRST_TAG + ended % PAGES_UNDER_WAY);
                pen_group_send(&group, pen_cb_page(cb).address, bytes[ended % PAGES_UNDER_WAY]);
            } else {
                pen_group_receive(&group);
            }
            pen_cb_push(cb);
            ended++;
        } else if (f.round == end && e.round == end) {
            break;
        } else if (!PEN_WAIT_UNTIL((f.round < end && pen_cb_free_pages(cb)) || (e.round < end && errand_can_run()))) {
            break;
        }
    }
    pen_tag_reads(0);
}

#endif
