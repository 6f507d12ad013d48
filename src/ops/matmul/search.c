// Searching for a matmul's plan. Every way to share out the output and to cut it into blocks is estimated with a few
// usual K-blocks. The most promising are then estimated with all their subblocks and K-blocks.
#include <math.h>

#include "ops/matmul/plan.h"

enum {
    FINALISTS = 12,
    SUMS_PERCENT = 40, // of the room for buffers, for the sums of a block
    MAX_DEPTH = 64,
    LEAST_BLOCK_ROWS = 4, // of a block that takes all of Dest; else the right operand is read too often
};

typedef struct {
    pen_matmul_model model;
    pen_matmul_plan plan;
    double cycles;
} candidate;

typedef struct {
    const pen_matmul_problem *problem;
    uint32_t banks, count;
    candidate finalists[FINALISTS]; // the best first
} search;

// Makes the plan that of `best` if it is quicker. False if it does not fit.
static bool try_plan(candidate *best, const pen_matmul_plan *plan) {
    pen_buffer buffers[PEN_BUFFERS];
    if (!pen_matmul_least_buffers(best->model.problem, plan, buffers))
        return false;
    double cycles = pen_matmul_estimate(&best->model, plan);
    if (cycles < best->cycles) {
        best->plan = *plan;
        best->cycles = cycles;
    }
    return true;
}

// The whole depth at once, the deepest K-blocks that fit, and shallow ones.
static void try_usual_depths(candidate *best, pen_matmul_plan plan) {
    uint32_t most = PEN_MIN(plan.total_depth, MAX_DEPTH);
    if (most == plan.total_depth && !pen_matmul_fits_dest(&plan)) {
        pen_matmul_set_depths(&plan, most, 4, most);
        try_plan(best, &plan);
    }
    for (; most; most = most * 2 / 3) {
        pen_matmul_set_depths(&plan, pen_ceil_div(most, 4), 8, most);
        if (try_plan(best, &plan))
            break;
    }
    if (most < 2)
        return;
    pen_matmul_set_depths(&plan, most, 4, best->model.shares.row_groups > 1 ? pen_ceil_div(most, 3) : most);
    try_plan(best, &plan);
}

static void try_all_depths(candidate *best, pen_matmul_plan plan) {
    static const uint8_t growths[] = {5, 8, 16};
    for (uint32_t most = PEN_MIN(plan.total_depth, MAX_DEPTH); most;) {
        bool fits = false;
        for (uint32_t first = most; first; first = first * 2 / 3)
            for (size_t i = 0; i < (first == most ? 1 : PEN_COUNT(growths)); i++) {
                pen_matmul_set_depths(&plan, first, growths[i], most);
                fits |= try_plan(best, &plan);
            }
        most = fits ? most * 3 / 4 : most - 1 - most / 16;
    }
}

static void refine(candidate *best) {
    pen_matmul_plan plan = best->plan;
    try_all_depths(best, plan);
    while (!plan.keep_left && !plan.whole_dest && plan.cols.subblock > 1) {
        pen_matmul_set_subblocks(&best->model.problem->args, plan.cols.subblock / 2, &plan);
        try_all_depths(best, plan);
    }
}

static bool are_alike(const candidate *a, const candidate *b) {
    const pen_matmul_shares *x = &a->model.shares, *y = &b->model.shares;
    return x->rows == y->rows && x->cols == y->cols && x->split.swapped == y->split.swapped &&
           x->split.flat == y->split.flat && x->orders_cols == y->orders_cols &&
           a->plan.rows.block == b->plan.rows.block && a->plan.cols.block == b->plan.cols.block &&
           a->plan.keep_left == b->plan.keep_left && a->plan.whole_dest == b->plan.whole_dest;
}

// Keeps the finalists in order, and only one of those that are alike.
static void consider(search *s, const pen_matmul_model *model, pen_matmul_plan plan) {
    candidate made = {*model, .cycles = INFINITY};
    try_usual_depths(&made, plan);
    if (isinf(made.cycles))
        return;
    uint32_t at = 0;
    while (at < s->count && !are_alike(&s->finalists[at], &made))
        at++;
    if (at == FINALISTS)
        at--;
    if (at == s->count)
        s->count++;
    else if (s->finalists[at].cycles <= made.cycles)
        return;
    for (; at && made.cycles < s->finalists[at - 1].cycles; at--)
        s->finalists[at] = s->finalists[at - 1];
    s->finalists[at] = made;
}

// A core with few rows can keep them in L1, and then needs no block that is larger than half of Dest.
static void consider_keeping_left(search *s, const pen_matmul_model *model) {
    const pen_matmul_args *args = &s->problem->args;
    uint32_t half = pen_matmul_dest_tiles(args, false), rows = PEN_MIN(model->shares.rows, half);
    for (uint32_t cols = half / rows; cols;) {
        pen_matmul_plan plan = pen_matmul_blocks(args, &model->shares, rows, cols, false);
        plan.keep_left = true;
        plan.whole_left = PEN_LAYOUT_HEIGHT(args->product.left.layout) == 1;
        consider(s, model, plan);
        cols = plan.cols.block / 2;
    }
}

// All of Dest makes a block twice as large, whose sums still need not leave it.
static void consider_whole_dest(search *s, const pen_matmul_model *model) {
    const pen_matmul_args *args = &s->problem->args;
    uint32_t tiles = pen_matmul_dest_tiles(args, true);
    for (uint32_t rows = tiles; rows >= LEAST_BLOCK_ROWS;) {
        uint32_t cols = tiles / pen_even_piece(model->shares.rows, rows);
        pen_matmul_plan plan = pen_matmul_blocks(args, &model->shares, rows, cols, true);
        plan.keep_left = plan.col_rounds > 1;
        if (plan.rows.block * plan.cols.block > tiles / 2)
            consider(s, model, plan);
        rows = plan.rows.block - 1;
    }
}

// The largest blocks whose sums fit in L1, from the tallest to the first that is as wide as can be. These always fit.
static void consider_large_blocks(search *s, const pen_matmul_model *model) {
    const pen_matmul_args *args = &s->problem->args;
    uint32_t tiles = s->problem->room / 100 * SUMS_PERCENT / PEN_LAYOUT_BYTES(pen_matmul_sums_layout(args));
    uint32_t widest = PEN_MIN(model->shares.cols, PEN_MATMUL_MAX_BLOCK_SIDE);
    for (uint32_t rows = PEN_MATMUL_MAX_BLOCK_SIDE, cols = 0; rows && cols < widest;) {
        rows = pen_even_piece(model->shares.rows, rows);
        cols = PEN_MIN(tiles / rows, widest);
        consider(s, model, pen_matmul_blocks(args, &model->shares, rows--, cols, false));
    }
}

static void consider_shares(search *s, pen_rect cores, pen_matmul_split split, bool orders_cols) {
    const pen_matmul_args *args = &s->problem->args;
    pen_matmul_shares shares = pen_matmul_share_out(args, cores, split, orders_cols);
    bool has_idle_groups = shares.row_groups > pen_tiles_down_all(&args->product.out) ||
                           shares.col_groups > pen_tiles_across(&args->product.out);
    if (has_idle_groups && !s->problem->cores.columns)
        return;
    pen_matmul_model model = pen_matmul_model_of(s->problem, s->banks, shares);
    if (s->count && model.least >= s->finalists[0].cycles)
        return;
    consider_keeping_left(s, &model);
    if (PEN_LAYOUT_HEIGHT(args->product.out.layout) == PEN_TILE)
        consider_whole_dest(s, &model);
    consider_large_blocks(s, &model);
}

static void consider_cores(search *s, pen_rect cores) {
    bool can_order = pen_matmul_can_order_cols(&s->problem->args);
    // The order scatters the output's tiles. Over a short depth, writers that also read by banks cannot store so many
    // single tiles to L1 in time, which the estimate does not show.
    const pen_product *product = &s->problem->args.product;
    bool writers_can_order =
        !product->out.l1_tiles || product->out.rows == 1 || pen_tiles_across(&product->left) > MAX_DEPTH / 2;
    for (uint8_t swapped = 0; swapped < 2; swapped++)
        for (uint8_t flat = 0; flat < 2; flat++)
            for (int orders_cols = can_order && (writers_can_order || !swapped); orders_cols >= 0; orders_cols--)
                consider_shares(s, cores, (pen_matmul_split){swapped, flat}, orders_cols);
}

void pen_matmul_search(const pen_chip_info *info, const pen_matmul_problem *problem, pen_matmul_solution *solution) {
    search s = {problem, info->banks};
    if (problem->cores.columns)
        consider_cores(&s, problem->cores);
    for (uint32_t rows = info->rows; !problem->cores.columns && rows; rows--)
        for (uint32_t columns = info->columns; columns; columns--)
            consider_cores(&s, (pen_rect){0, 0, columns, rows});
    candidate *best = s.finalists;
    for (candidate *finalist = s.finalists; finalist < s.finalists + s.count; finalist++) {
        refine(finalist);
        best = finalist->cycles < best->cycles ? finalist : best;
    }
    solution->plan = best->plan;
    pen_matmul_place(info, &problem->args, &best->model.shares, solution);
    pen_matmul_least_buffers(problem, &best->plan, solution->buffers);
    pen_matmul_grow_buffers(problem, &best->plan, solution->buffers);
}
