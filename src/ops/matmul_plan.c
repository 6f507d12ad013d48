// Cutting each core's share of a matmul into blocks, parts and sweeps.
#include "ops/matmul_plan.h"

#include <math.h>

#include "hw/tensix_modes.h"

enum {
    SUMS_PERCENT = 40, // of the room for buffers, for the sums of a block
    PAGES_UNDER_WAY = 2,
    STREAM_PAGES = PAGES_UNDER_WAY + 1,
    MAX_STREAM_PAGES = 8,
    MAX_OUT_PAGES = 1024,
    MAX_DEPTH = 64,
    LEAST_BLOCK_ROWS = 4, // of a share that has more; else the right operand is read too often
    MULTICAST_RATE = 55,  // bytes in a cycle
};

// Cycles, besides those of the products and the transfers themselves. These and the factors below are fitted to the
// modelled times of a few hundred plans.
enum {
    RELOAD_16 = 26, // to load a tile of sums back
    RELOAD_32 = 140,
    PACK_CYCLES = 40, // for a tile
    PART_CYCLES = 30,
    ROW_CYCLES = 5,   // of a part
    PART_ISSUE = 320, // the same two, for the RISC-V core that runs ahead of the unpackers
    ROW_ISSUE = 160,
    STORE_PART_CYCLES = 180, // and for the writer
    STORE_ROW_CYCLES = 100,
    WRITE_CYCLES = 32,     // for each of its writes
    ROUND_CYCLES = 180,    // for any core to find its block
    PAGE_CYCLES = 480,     // for a mover to start and end a page
    GROUP_CYCLES = 300,    // to pass it on
    STRIP_CYCLES = 45,     // and for each of its reads
    ROW_READ_CYCLES = 110, // the same, where a page is read row by row
};

#define SLOWEST_GROUP 1.3 // how much longer its pages take than the mean
#define WRITES_IN_WAY 0.4 // the share of a round's writes that the next one's reads wait for
#define OVERLAP_LOSS 0.16 // where two things take equally long

// The size of the equal pieces, of at most `most` each, that cover `total`.
static uint32_t even_piece(uint32_t total, uint32_t most) {
    return pen_ceil_div(total, pen_ceil_div(total, most));
}

static pen_layout sums_layout(const pen_matmul_args *args) {
    return pen_layout_of(args->dest16 ? PEN_BF16 : PEN_FP32, PEN_LAYOUT_HEIGHT(args->product.out.layout));
}

static uint32_t dest_tiles(const pen_matmul_args *args, bool whole) {
    uint32_t tile_rows = PEN_LAYOUT_HEIGHT(args->product.out.layout) == PEN_TILE ? 4 * PEN_FACE : 2 * PEN_FACE;
    return PEN_DEST_ROWS / (args->dest16 ? 2 : 4) / tile_rows << whole;
}

static uint32_t parts_down(const pen_matmul_plan *plan) {
    return pen_ceil_div(plan->rows.block, plan->rows.subblock);
}

static uint32_t parts_across(const pen_matmul_plan *plan) {
    return pen_ceil_div(plan->cols.block, plan->cols.subblock);
}

static uint32_t usual_depth(const pen_matmul_plan *plan) {
    return plan->depths[PEN_MATMUL_DEPTHS - 1];
}

static uint32_t count_sweeps(const pen_matmul_plan *plan) {
    uint32_t sweeps = 0, left = plan->total_depth;
    for (; left && sweeps < PEN_MATMUL_DEPTHS; sweeps++)
        left -= pen_matmul_k_block_depth(plan, sweeps, left);
    return sweeps + pen_ceil_div(left, usual_depth(plan));
}

// Blocks.

// Deals out `units` of `unit` tiles, and returns the rounds that the longest share takes.
static uint32_t deal(pen_matmul_axis *side, uint32_t units, uint32_t unit, uint32_t groups) {
    side->unit = unit;
    side->share_units = units / groups;
    side->spare_units = units % groups;
    return pen_ceil_div(pen_ceil_div(units, groups) * unit, side->block);
}

static void set_parts(pen_matmul_args *args, uint32_t most_cols) {
    pen_matmul_plan *plan = &args->plan;
    plan->cols.subblock = even_piece(plan->cols.block, most_cols);
    plan->rows.subblock = even_piece(plan->rows.block, dest_tiles(args, plan->whole_dest) / plan->cols.subblock);
}

static void set_block(pen_matmul_args *args, const pen_matmul_share *share, uint32_t rows, uint32_t cols,
                      bool whole_dest) {
    pen_matmul_plan *plan = &args->plan;
    uint32_t spans = args->product.right.batches, span = pen_tiles_down_all(&args->product.out) / spans;
    *plan = (pen_matmul_plan){share->split,
                              .rows = {spans * span, .block = even_piece(PEN_MIN(share->rows, span), rows)},
                              .cols = {pen_tiles_across(&args->product.out), .block = even_piece(share->cols, cols)},
                              .span = span,
                              .total_depth = pen_tiles_across(&args->product.left),
                              .whole_dest = whole_dest};
    set_parts(args, dest_tiles(args, whole_dest));
    uint32_t unit = spans > 1 ? plan->rows.block : 1;
    plan->padded_span = pen_round_up(span, unit);
    plan->col_rounds = deal(&plan->cols, plan->cols.total, 1, share->col_groups);
    plan->rounds = plan->col_rounds * deal(&plan->rows, spans * (plan->padded_span / unit), unit, share->row_groups);
}

// Buffers.

static uint64_t bytes_of(const pen_buffer *buffers) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < PEN_BUFFERS; i++)
        bytes += (uint64_t)buffers[i].page_tiles * buffers[i].pages * PEN_LAYOUT_BYTES(buffers[i].layout);
    return bytes;
}

// Declares the least buffers that the plan needs, and tells whether L1 holds them.
static bool declare_buffers(const pen_matmul_args *args, uint32_t room, pen_buffer buffers[PEN_BUFFERS]) {
    const pen_matmul_plan *plan = &args->plan;
    uint32_t depth = plan->total_depth, sweeps = count_sweeps(plan), deepest = 0;
    for (uint32_t i = 0; i < PEN_MATMUL_DEPTHS; i++)
        deepest = PEN_MAX(deepest, plan->depths[i]);
    uint32_t part = plan->rows.subblock * plan->cols.subblock;
    uint32_t left_pages = plan->whole_left ? 1 : plan->keep_left ? sweeps : STREAM_PAGES;
    uint32_t right_pages = PEN_MAX(parts_down(plan) > 1 ? 2 * parts_across(plan) : 0, STREAM_PAGES);
    bool spills = sweeps > 1 && !pen_matmul_fits_dest(plan);
    buffers[PEN_MATMUL_LEFT] =
        (pen_buffer){args->product.left.layout, plan->rows.subblock * (plan->whole_left ? depth : deepest), left_pages};
    buffers[PEN_MATMUL_RIGHT] = (pen_buffer){args->product.right.layout, plan->cols.subblock * deepest, right_pages};
    buffers[PEN_MATMUL_ADDEND] =
        args->product.addend.layout ? pen_op_stream(&args->product.addend, part) : (pen_buffer){0};
    const pen_layout bias = args->product.bias.layout;
    buffers[PEN_MATMUL_BIAS] = bias ? (pen_buffer){bias, plan->cols.block, 2} : (pen_buffer){0};
    if (pen_matmul_has_verdict(args))
        buffers[PEN_MATMUL_VERDICT] = (pen_buffer){pen_layout_of(PEN_BF16, 1), 1, 1};
    buffers[PEN_MATMUL_PARTIAL] =
        spills ? (pen_buffer){sums_layout(args), part, parts_down(plan) * parts_across(plan)} : (pen_buffer){0};
    buffers[PEN_MATMUL_OUT] = pen_op_stream(&args->product.out, part);
    return PEN_MAX(plan->rows.subblock, plan->cols.subblock) * deepest <= PEN_MATMUL_MAX_PAGE_TILES &&
           bytes_of(buffers) <= room;
}

// Lengthens a buffer up to `pages`, as far as L1 allows.
static void grow(pen_buffer buffers[PEN_BUFFERS], uint32_t bytes, uint32_t index, uint32_t pages) {
    pen_buffer *buffer = &buffers[index];
    uint64_t room = (bytes - bytes_of(buffers)) / buffer->page_tiles / PEN_LAYOUT_BYTES(buffer->layout);
    buffer->pages = PEN_MAX(buffer->pages, PEN_MIN(pages, buffer->pages + room));
}

// Time.

// When the pages and the sums of a sweep are complete.
typedef struct {
    double arrived, computed;
    double first_out; // when its first part could be stored
    double in_banks;  // the banks' cycles for all the reads so far
} progress;

// Two things that overlap, but never perfectly.
static double overlapped(double a, double b) {
    double ratio = fmin(a, b) / fmax(a, b);
    return fmax(a, b) * (1 + ratio * ratio * ratio * ratio * OVERLAP_LOSS);
}

// One operand's part in one sweep.
typedef struct {
    double pages;
    double cycles, in_banks; // to read them all
    double passing;          // to multicast one
} stream;

static stream stream_of(const pen_matmul_axis *side, const pen_tiles *operand, bool by_strips, uint32_t depth,
                        uint32_t sharers, double tile_cycles, double tile_in_banks) {
    double pages = (double)pen_ceil_div(side->block, side->subblock), tiles = (double)depth * side->block;
    double passing =
        sharers > 1 ? GROUP_CYCLES + tiles / pages * PEN_LAYOUT_BYTES(operand->layout) / MULTICAST_RATE : 0;
    double mover =
        pages * (PAGE_CYCLES + passing) + (by_strips ? side->block * STRIP_CYCLES : pages * depth * ROW_READ_CYCLES);
    return (stream){pages, overlapped(mover, tiles * tile_cycles), tiles * tile_in_banks, passing};
}

// When an operand's first `pages` have arrived, while the other has as many under way as it can.
static double arrival(stream own, stream other, double pages) {
    double share = pages / own.pages, other_share = fmin(share, PAGES_UNDER_WAY / other.pages);
    return fmax(share * own.cycles, share * own.in_banks + other_share * other.in_banks) + own.passing;
}

static void add_sweeps(progress *at, const pen_matmul_args *args, const pen_matmul_share *share, uint32_t depth,
                       double count, bool is_first_round, bool is_first_sweep) {
    const pen_matmul_plan *plan = &args->plan;
    stream right =
        stream_of(&plan->cols, &args->product.right, pen_matmul_right_by_columns(args), depth, share->row_groups,
                  share->right, share->right_in_banks * fmax(1, (double)share->meeting / plan->cols.block));
    stream left =
        stream_of(&plan->rows, &args->product.left, true, depth, share->col_groups, share->left, share->left_in_banks);
    if (share->row_groups == 1 &&
        pen_matmul_right_by_columns(args)) // the banks are the limit, and short reads waste them
        right.in_banks *= 1 + (double)PEN_MATMUL_REQUEST_BYTES / (depth * PEN_LAYOUT_BYTES(args->product.right.layout));
    if (plan->whole_left || (plan->keep_left && !is_first_round))
        left = (stream){.pages = 1};
    double tiles = plan->rows.block * plan->cols.block, parts = left.pages * right.pages;
    double filled = fmin(tiles, (double)share->rows * share->cols / plan->rounds); // the last blocks may be smaller
    double compute = depth * filled * share->product + parts * PART_CYCLES +
                     right.pages * plan->rows.block * (ROW_CYCLES + depth / 2.0);
    if (!is_first_sweep && !pen_matmul_fits_dest(plan))
        compute += tiles * (args->dest16 ? RELOAD_16 : RELOAD_32);
    compute = overlapped(compute, right.pages * (left.pages * PART_ISSUE + plan->rows.block * ROW_ISSUE));
    // The sweep could start this late without waiting: for its first part, the end of its first row, or its last row.
    double part = compute / parts, load = fmax(fmax(left.cycles, right.cycles), left.in_banks + right.in_banks);
    double first = fmax(arrival(left, right, 1), arrival(right, left, 1));
    double row = arrival(right, left, right.pages) - (right.pages - 1) * part;
    double last = load + left.passing - (parts - right.pages) * part;
    double start = at->arrived + fmax(first, fmax(row, left.pages > 1 ? last : 0)) * SLOWEST_GROUP;
    // A writer that feeds the right operand stores nothing until the last sweep has all of it.
    double asked = at->arrived + (count - 1) * load, begun = fmax(at->computed + (count - 1) * compute, asked + first);
    at->first_out = fmax(begun + part, asked + (share->split.swapped ? right.cycles : 0));
    at->computed = fmax(fmax(start, at->computed) + count * compute, start + (count - 1) * load + compute);
    at->in_banks += count * (left.in_banks + right.in_banks);
    at->arrived += count * load;
}

static void add_rounds(progress *at, const pen_matmul_args *args, const pen_matmul_share *share, double count,
                       bool is_first) {
    uint32_t left = args->plan.total_depth;
    at->arrived += count * ROUND_CYCLES / 2;
    at->computed += count * ROUND_CYCLES / 2;
    if (args->plan.whole_dest)
        at->computed += count * args->plan.rows.block * args->plan.cols.block * PACK_CYCLES;
    for (uint32_t sweep = 0; left && count; sweep++) {
        uint32_t depth = pen_matmul_k_block_depth(&args->plan, sweep, left),
                 alike = sweep < PEN_MATMUL_DEPTHS ? 1 : left / depth;
        add_sweeps(at, args, share, depth, count * alike, is_first, sweep == 0);
        left -= alike * depth;
    }
}

// The writer's own cycles for the output of one round.
static double storing(const pen_matmul_args *args, const pen_matmul_share *share) {
    const pen_matmul_plan *plan = &args->plan;
    double rows = (double)plan->rows.block * parts_across(plan);
    double writes = share->orders_cols || args->product.out.by_column ? plan->rows.block * plan->cols.block : rows;
    return (double)parts_down(plan) * parts_across(plan) * STORE_PART_CYCLES + rows * STORE_ROW_CYCLES +
           writes * WRITE_CYCLES;
}

// The output can leave only during the last sweep, or behind the next round.
static double estimate(const pen_matmul_args *args, const pen_matmul_share *share) {
    const pen_matmul_plan *plan = &args->plan;
    double tiles = plan->rows.block * plan->cols.block, parts = parts_down(plan) * parts_across(plan);
    double written = tiles * pen_matmul_write_factor(args, share, plan->cols.subblock), store = storing(args, share);
    double out = fmax(written * share->out, store), in_banks = written * share->out_in_banks;
    uint32_t row_rounds = plan->rounds / plan->col_rounds;
    progress at = {0};
    add_rounds(&at, args, share, 1, true);
    progress first = at;
    at.arrived += (plan->rounds - 1) * (in_banks + store) * WRITES_IN_WAY;
    add_rounds(&at, args, share, row_rounds - 1, true);
    add_rounds(&at, args, share, plan->rounds - row_rounds, false);
    double by_last_round = fmax(at.computed + out / parts, at.first_out + out);
    double by_writes = first.first_out + out * plan->rounds + at.in_banks - first.in_banks;
    return fmax(fmax(by_last_round, by_writes), at.in_banks + in_banks * plan->rounds);
}

// The search.

typedef struct {
    pen_matmul_args args;
    pen_matmul_share share, best_share;
    pen_matmul_plan best;
    double cycles;
    uint32_t room; // for buffers
} search;

// Tells whether the plan fits.
static bool consider(search *s) {
    pen_buffer buffers[PEN_BUFFERS] = {0};
    if (!declare_buffers(&s->args, s->room, buffers))
        return false;
    double cycles = estimate(&s->args, &s->share);
    if (cycles < s->cycles) {
        s->best = s->args.plan;
        s->best_share = s->share;
        s->cycles = cycles;
    }
    return true;
}

// Sweeps deepen by `growth` quarters from `first` on, and the rest of the depth is cut evenly.
static void set_depths(pen_matmul_plan *plan, uint32_t first, uint32_t growth, uint32_t most) {
    uint32_t left = plan->total_depth, sweep = 0;
    for (uint32_t depth = first; sweep < PEN_MATMUL_DEPTHS - 1 && depth < even_piece(left, most);
         depth = pen_ceil_div(depth * growth, 4)) {
        plan->depths[sweep++] = depth;
        left -= depth;
    }
    while (sweep < PEN_MATMUL_DEPTHS)
        plan->depths[sweep++] = even_piece(left, most);
}

static void consider_depths(search *s) {
    static const uint8_t growths[] = {5, 8, 16};
    uint32_t total = pen_tiles_across(&s->args.product.left);
    for (uint32_t most = PEN_MIN(total, MAX_DEPTH); most;) {
        bool fits = false;
        for (uint32_t first = most; first; first = first * 2 / 3)
            for (size_t i = 0; i < (first == most ? 1 : PEN_COUNT(growths)); i++) {
                set_depths(&s->args.plan, first, growths[i], most);
                fits |= consider(s);
            }
        most = fits ? most * 3 / 4 : most - 1 - most / 16;
    }
}

// A core with few rows can keep them in L1, and then needs no block that is larger than Dest.
static void consider_keeping_left(search *s) {
    uint32_t half = dest_tiles(&s->args, false), rows = PEN_MIN(s->share.rows, half);
    for (uint32_t cols = half / rows; cols; cols = s->args.plan.cols.block / 2) {
        set_block(&s->args, &s->share, rows, cols, false);
        s->args.plan.keep_left = true;
        s->args.plan.whole_left = PEN_LAYOUT_HEIGHT(s->args.product.left.layout) == 1;
        consider_depths(s);
    }
}

// All of Dest makes a block twice as large, whose sums still need not leave it.
static void consider_whole_dest(search *s) {
    uint32_t tiles = dest_tiles(&s->args, true);
    pen_matmul_plan *plan = &s->args.plan;
    for (uint32_t rows = tiles; rows >= LEAST_BLOCK_ROWS; rows = plan->rows.block - 1) {
        set_block(&s->args, &s->share, rows, tiles / even_piece(s->share.rows, rows), true);
        plan->keep_left = plan->col_rounds > 1;
        if (plan->rows.block * plan->cols.block > tiles / 2)
            consider_depths(s);
    }
}

// Of the blocks whose sums fit, the one that has the operands read least often.
static void consider_largest_block(search *s) {
    uint32_t tiles = s->room / 100 * SUMS_PERCENT / PEN_LAYOUT_BYTES(sums_layout(&s->args));
    pen_matmul_plan *plan = &s->args.plan, best = {0};
    double least = INFINITY;
    for (uint32_t rows = PEN_MIN(s->share.rows, PEN_MATMUL_MAX_BLOCK_SIDE); rows; rows = plan->rows.block - 1) {
        set_block(&s->args, &s->share, rows, PEN_MIN(tiles / rows, PEN_MATMUL_MAX_BLOCK_SIDE), false);
        double cycles = (double)plan->rounds * (plan->rows.block * s->share.left + plan->cols.block * s->share.right +
                                                plan->rows.block * plan->cols.block * s->share.product);
        if (cycles < least) {
            best = *plan;
            least = cycles;
        }
    }
    *plan = best;
    for (uint32_t cols = plan->cols.subblock; cols; cols = plan->cols.subblock / 2) {
        set_parts(&s->args, cols);
        consider_depths(s);
    }
}

void pen_matmul_make_plan(const pen_steps *steps, uint32_t cores, pen_matmul_args *args, pen_launch *launch) {
    pen_matmul_share shares[PEN_MATMUL_SHARES];
    search s = {*args, .cycles = INFINITY, .room = steps->buffer_bytes - bytes_of(launch->buffers)};
    for (uint32_t i = 0, count = pen_matmul_divide(steps, cores, args, shares); i < count; i++) {
        s.share = shares[i];
        consider_keeping_left(&s);
        if (PEN_LAYOUT_HEIGHT(args->product.out.layout) == PEN_TILE)
            consider_whole_dest(&s);
        consider_largest_block(&s); // with a depth of 1, it always fits
    }
    args->plan = s.best;
    pen_matmul_order_sides(&steps->device->info, &s.best_share, args);
    launch->cores = s.best_share.cores;
    declare_buffers(args, s.room, launch->buffers);
    uint32_t parts = parts_down(&s.best) * parts_across(&s.best);
    grow(launch->buffers, steps->buffer_bytes, PEN_MATMUL_OUT, parts);
    grow(launch->buffers, steps->buffer_bytes, PEN_MATMUL_RIGHT, MAX_STREAM_PAGES);
    if (!s.best.keep_left) // more would take the banks from the right operand
        grow(launch->buffers, steps->buffer_bytes, PEN_MATMUL_LEFT, STREAM_PAGES + 1);
    // A core whose writes are slow then does not hold back its groups.
    grow(launch->buffers, steps->buffer_bytes, PEN_MATMUL_OUT, PEN_MIN((uint64_t)parts * s.best.rounds, MAX_OUT_PAGES));
}
