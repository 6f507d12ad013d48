// The planner's estimate of a matmul's cycles. It follows the busiest core through its K-blocks, and keeps two clocks:
// when the pages have arrived, and when their products are done.
#include <math.h>

#include "base/gcd.h"
#include "ops/matmul/plan.h"

// What the units are built for, in cycles and bytes.
enum { PASS_CYCLES = 16, LEAST_UNPACK_CYCLES = 18, UNPACKED_BYTES = 80, PAGES_UNDER_WAY = 2 };

// Fitted together, to rank plans as the cycle model does. So each is an effective value, and no measurement.
static const struct {
    // Bytes in a cycle.
    double stream_rate[2];              // of one core's transfers; and of the writer's reads from DRAM, which are short
    double bank_rate;                   // of one bank, for the cores nearest to it
    double crossing_rate[2];            // of all banks together, if their streams cross on NoC 0 or NoC 1
    double write_rate;                  // the same for writes
    double l1_read_rate, l1_write_rate; // of all cores together, for tensors in L1
    double multicast_rate;
    double flat_rate;     // of the one core that reads the right operand for all, on the NoC that its multicasts fill
    double request_bytes; // what a bank could move in the time that a request costs it besides

    // Cycles of the compute threads.
    double short_pass;         // for a left tile of one row
    double reload[2];          // for a tile of sums in fp32, and in bf16
    double pack, addend, bias; // for a tile
    double check, check_tile;  // for a page, and for each tile of it that this core checks
    double subblock, row;      // for a subblock, and for each of its rows
    double issue, issue_row;   // the same, for the RISC-V core that runs ahead of the unpackers
    double round;              // for any core to find its block

    // Cycles of the reader and the writer.
    double page, group;           // to start and end a page, and to pass it on
    double strip, row_read;       // for each of its reads, by strips or row by row
    double look_up;               // to find a strip, in each round
    double list, list_row, write; // for a subblock's transfers, for each of its rows, and for each transfer
    double addend_wait;           // for a subblock's addend to arrive
    double core;                  // for the dispatcher, for each core

    double uneven_banks[2]; // what is left of their rate if columns of cores do not keep to one each; in a flat split
    double writer_reads;    // and if the writers read
    double behind;          // the share of the other operand's page that a read from DRAM queues behind
    double writes_in_way;   // the share of a round's writes that the next round's reads wait for
    double written_banks;   // what a byte written costs the banks, against a byte read
    double overlap_loss;    // where two things take equally long
} fitted = {
    .stream_rate = {35, 56},
    .bank_rate = 57,
    .crossing_rate = {286, 115},
    .write_rate = 244,
    .l1_read_rate = 1690,
    .l1_write_rate = 1530,
    .multicast_rate = 69,
    .flat_rate = 22,
    .request_bytes = 206,
    .short_pass = 16.4,
    .reload = {208, 10.9},
    .pack = 16.7,
    .addend = 151,
    .bias = 31,
    .check = 178,
    .check_tile = 57,
    .subblock = 21,
    .row = 4.17,
    .issue = 385,
    .issue_row = 62,
    .round = 173,
    .page = 727,
    .group = 134,
    .strip = 16.2,
    .row_read = 103,
    .look_up = 68,
    .list = 195,
    .list_row = 128,
    .write = 181,
    .addend_wait = 343,
    .core = 1.99,
    .uneven_banks = {0.783, 0.946},
    .writer_reads = 0.535,
    .behind = 0.567,
    .writes_in_way = 0.44,
    .written_banks = 1.38,
    .overlap_loss = 0.479,
};

// What does not depend on the blocks.

static double product_cycles(const pen_matmul_args *args) {
    double pass = fmax(PASS_CYCLES * (double)PEN_MIN(args->product.out.rows, PEN_TILE) / PEN_TILE, fitted.short_pass);
    double unpack = fmax(LEAST_UNPACK_CYCLES, (double)PEN_LAYOUT_BYTES(args->product.right.layout) / UNPACKED_BYTES);
    return fmax(args->passes * pass, unpack);
}

// `cores` move a tile each, at `rate` together if the tensor is in DRAM and at `l1_rate` if not.
static pen_tile_cost tile_cost(const pen_tiles *tiles, uint32_t noc, double cores, double rate, double l1_rate,
                               uint32_t banks) {
    double bytes = PEN_LAYOUT_BYTES(tiles->layout);
    return (pen_tile_cost){
        bytes * fmax(1 / fitted.stream_rate[noc && !tiles->l1_tiles], cores / (tiles->l1_tiles ? l1_rate : rate)),
        tiles->l1_tiles ? 0 : bytes * cores / (banks * fitted.bank_rate)};
}

pen_matmul_model pen_matmul_model_of(const pen_matmul_problem *problem, uint32_t banks, pen_matmul_shares shares) {
    const pen_product *product = &problem->args.product;
    pen_matmul_model model = {problem, shares, product_cycles(&problem->args)};
    pen_matmul_split split = shares.split;

    // A bank's stream keeps clear of the others only in a column of its own, or on NoC 1 in a row.
    double near[2] = {PEN_MIN(shares.cores.columns, banks) * fitted.bank_rate,
                      PEN_MIN(shares.cores.rows, banks) * fitted.bank_rate};
    double far[2] = {fmin(near[0], fitted.crossing_rate[0]), fitted.crossing_rate[1]};
    if (shares.cores.columns % banks)
        near[0] *= fitted.uneven_banks[split.flat];
    near[1] *= fitted.writer_reads;
    // Shorter shares move less, and leave the banks to the others. One row's streams each keep to their own pace.
    bool is_one_row = product->out.rows == 1;
    double down = is_one_row ? shares.row_groups : (double)pen_tiles_down_all(&product->out) / shares.rows;
    double across = is_one_row ? shares.col_groups : (double)pen_tiles_across(&product->out) / shares.cols;
    double right_readers = product->right.batches > 1 ? down * across : across, l1_rate = fitted.l1_read_rate;
    model.left = tile_cost(&product->left, !split.swapped, down, (shares.orders_rows ? near : far)[!split.swapped],
                           l1_rate, banks);
    model.right = tile_cost(&product->right, split.swapped, right_readers,
                            (shares.orders_cols ? near : far)[split.swapped], l1_rate, banks);
    if (split.flat && split.swapped && product->left.l1_tiles && shares.row_groups > 1)
        model.right.moving = fmax(model.right.moving, PEN_LAYOUT_BYTES(product->right.layout) / fitted.flat_rate);
    model.addend = tile_cost(&product->addend, 0, down * across, far[0], l1_rate, banks);
    // On NoC 1 a write runs along its core's column first, where it holds up no write to another bank if the column has
    // rows of one bank alone.
    bool keeps_banks =
        split.swapped && !split.flat && shares.orders_rows && !product->out.by_column && product->out.strip_pages == 1;
    model.out = tile_cost(&product->out, 0, down * across, keeps_banks ? near[0] : fitted.write_rate,
                          fitted.l1_write_rate, banks);
    model.out.in_banks *= fitted.written_banks;
    model.meeting = shares.orders_cols || !pen_matmul_can_order_cols(&problem->args) ? 1 : pen_gcd(shares.cols, banks);

    double depth = pen_tiles_across(&product->left), tiles = (double)shares.rows * shares.cols;
    model.least = fmax(tiles * fmax(depth * model.product, problem->finish_cycles),
                       depth * fmax(shares.rows * model.left.moving, shares.cols * model.right.moving));
    return model;
}

// A plan.

typedef struct {
    const pen_matmul_model *model;
    const pen_matmul_args *args;
    const pen_matmul_plan *plan;
    double tiles, filled;     // of a block; and of the mean block, since the last may be smaller
    double subblocks;         // of a block
    double transfers;         // the cycles of a mover's own to fetch a block's addend, or to store its output
    double arrived, computed; // when the pages and the sums of the latest K-block are complete
    double first_out;         // when its first subblock could be stored
    double last_finish;       // what the last subblock's epilogue adds to that
    double in_banks;          // the banks' cycles for all the reads so far
} timeline;

// Two things that overlap, but never perfectly.
static double overlapped(double a, double b) {
    double longer = a > b ? a : b, ratio = (a + b - longer) / longer;
    return longer * (1 + ratio * ratio * ratio * ratio * fitted.overlap_loss);
}

// One operand's part in one K-block.
typedef struct {
    double pages;
    double cycles, in_banks; // to read them all
    double passing;          // to multicast one
} stream;

static stream stream_of(const pen_matmul_axis *axis, const pen_tiles *operand, bool by_strips, uint32_t depth,
                        uint32_t sharers, pen_tile_cost tile) {
    double pages = pen_matmul_subblocks(axis), tiles = (double)depth * axis->block;
    double passing =
        sharers > 1 ? fitted.group + tiles / pages * PEN_LAYOUT_BYTES(operand->layout) / fitted.multicast_rate : 0;
    double reads = by_strips ? axis->block * fitted.strip : pages * depth * fitted.row_read;
    return (stream){pages, overlapped(pages * (fitted.page + passing) + reads, tiles * tile.moving),
                    tiles * tile.in_banks, passing};
}

static stream right_stream(const timeline *t, uint32_t depth) {
    const pen_tiles *tensor = &t->args->product.right;
    uint32_t sharers = tensor->batches > 1 ? 1 : t->model->shares.row_groups;
    bool by_strips = pen_matmul_right_by_columns(t->args);
    pen_tile_cost tile = t->model->right;
    tile.in_banks *= PEN_MAX(1, (double)t->model->meeting / t->plan->cols.block);
    if (sharers == 1 && by_strips) // the banks are the limit, and short reads waste them
        tile.in_banks *= 1 + fitted.request_bytes / (depth * PEN_LAYOUT_BYTES(tensor->layout));
    return stream_of(&t->plan->cols, tensor, by_strips, depth, sharers, tile);
}

// When an operand's first `pages` have arrived, while the other has as many under way as it can.
static double arrival(stream own, stream other, double pages) {
    double share = pages / own.pages, other_share = PEN_MIN(share, PAGES_UNDER_WAY / other.pages);
    return PEN_MAX(share * own.cycles, share * own.in_banks + other_share * other.in_banks) + own.passing;
}

// K-blocks that are alike, over one round or many.
typedef struct {
    uint32_t depth;
    double count;
    bool is_first, is_last; // in their round
    bool starts_row;        // their round is the first of its row of blocks
} k_blocks;

static double check_cycles(const pen_matmul_axis *axis, uint32_t depth, uint32_t checkers) {
    return pen_matmul_subblocks(axis) * fitted.check + (double)axis->block * depth / checkers * fitted.check_tile;
}

static double compute_cycles(const timeline *t, k_blocks k) {
    const pen_matmul_args *args = t->args;
    const pen_matmul_plan *plan = t->plan;
    const pen_matmul_shares *shares = &t->model->shares;
    double rows = (double)pen_matmul_subblocks(&plan->cols) * plan->rows.block;
    double size = (double)PEN_LAYOUT_HEIGHT(args->product.out.layout) / PEN_TILE;
    double cycles =
        k.depth * t->filled * t->model->product + t->subblocks * fitted.subblock + rows * (fitted.row + k.depth / 2.0);
    if (!k.is_first && !pen_matmul_fits_dest(plan))
        cycles += t->tiles * fitted.reload[args->dest16];
    cycles = overlapped(cycles, t->subblocks * fitted.issue + rows * fitted.issue_row);
    if (k.is_first && args->product.addend.layout)
        cycles += t->filled * size * fitted.addend;
    if ((pen_matmul_starts_from_bias(args) ? k.is_first : k.is_last) && args->product.bias.layout)
        cycles += t->filled * fitted.bias;
    if (args->checks & PEN_MATMUL_CHECK_LEFT && k.starts_row && size == 1)
        cycles += check_cycles(&plan->rows, k.depth, shares->col_groups);
    if (args->checks & PEN_MATMUL_CHECK_RIGHT)
        cycles += check_cycles(&plan->cols, k.depth, args->product.right.batches > 1 ? 1 : shares->row_groups);
    return cycles;
}

static void add_k_blocks(timeline *t, k_blocks k) {
    const pen_matmul_plan *plan = t->plan;
    const pen_matmul_model *model = t->model;
    stream right = right_stream(t, k.depth), left = {.pages = 1};
    if (!plan->whole_left && (!plan->keep_left || k.starts_row))
        left = stream_of(&plan->rows, &t->args->product.left, true, k.depth, model->shares.col_groups, model->left);
    if (k.is_first && t->computed) { // in the first round the step before hides this
        left.cycles += left.cycles ? plan->rows.block * fitted.look_up : 0;
        right.cycles += plan->cols.block * fitted.look_up;
    }
    if (left.in_banks)
        left.passing += right.in_banks / right.pages * fitted.behind;
    if (k.is_first && t->args->product.addend.layout) { // the reader fetches it between its pages
        stream *of_reader = model->shares.split.swapped ? &left : &right;
        of_reader->cycles += t->transfers + t->subblocks * fitted.addend_wait + t->tiles * model->addend.moving;
        of_reader->in_banks += t->tiles * model->addend.in_banks;
    }
    // The K-block could start this late without waiting: for its first subblock, the end of its first row of subblocks,
    // or its last row.
    double compute = compute_cycles(t, k), subblock = compute / t->subblocks;
    double load = PEN_MAX(PEN_MAX(left.cycles, right.cycles), left.in_banks + right.in_banks);
    double first = PEN_MAX(arrival(left, right, 1), arrival(right, left, 1));
    double row = arrival(right, left, right.pages) - (right.pages - 1) * subblock;
    double last = left.pages > 1 ? load + left.passing - (t->subblocks - right.pages) * subblock : 0;
    double start = t->arrived + PEN_MAX(first, PEN_MAX(row, last));
    // A writer that brings the right operand stores nothing until the last K-block has all of it.
    double asked = t->arrived + (k.count - 1) * load;
    double begun = PEN_MAX(t->computed + (k.count - 1) * compute, asked + first);
    t->first_out = PEN_MAX(begun + subblock, asked + (model->shares.split.swapped ? right.cycles : 0));
    t->computed = PEN_MAX(PEN_MAX(start, t->computed) + k.count * compute, start + (k.count - 1) * load + compute);
    t->in_banks += k.count * (left.in_banks + right.in_banks);
    t->arrived += k.count * load;
}

static void add_rounds(timeline *t, double rounds, bool starts_row) {
    const pen_matmul_plan *plan = t->plan;
    uint32_t last_depth = 0;
    for (uint32_t index = 0, remaining = rounds ? plan->total_depth : 0; remaining; index++) {
        uint32_t depth = pen_matmul_k_block_depth(plan, index, remaining);
        uint32_t alike = index < PEN_MATMUL_DEPTHS || depth == remaining ? 1 : (remaining - 1) / depth;
        remaining -= alike * depth;
        last_depth = depth;
        add_k_blocks(t, (k_blocks){depth, rounds * alike, index == 0, remaining == 0, starts_row});
    }
    // The SFPU finishes one half of Dest beside the products of the other, unless sums are loaded to that in fp32, or
    // checked there.
    double finishing = t->filled * t->model->problem->finish_cycles, beside = 0;
    const pen_matmul_args *args = t->args;
    if (!plan->whole_dest && !(args->checks & PEN_MATMUL_CHECK_ADDEND)) {
        bool reloads = !pen_matmul_fits_dest(plan) && last_depth < plan->total_depth;
        beside =
            reloads && !args->dest16 ? 0 : (reloads ? last_depth : plan->total_depth) * t->filled * t->model->product;
    }
    double hidden = PEN_MIN(finishing, beside);
    t->computed += rounds * (finishing - hidden);
    t->last_finish = rounds ? hidden / t->subblocks : t->last_finish;
    t->arrived += rounds * fitted.round / 2;
    t->computed += rounds * (fitted.round / 2 + (plan->whole_dest ? t->tiles * fitted.pack : 0));
}

// The output can leave only during the last K-block, or behind the next round.
double pen_matmul_estimate(const pen_matmul_model *model, const pen_matmul_plan *plan) {
    const pen_matmul_shares *shares = &model->shares;
    const pen_tiles *tensor = &model->problem->args.product.out;
    timeline t = {model, &model->problem->args, plan, plan->rows.block * plan->cols.block};
    t.filled = PEN_MIN(t.tiles, (double)shares->rows * shares->cols / plan->rounds);
    t.subblocks = pen_matmul_subblocks(&plan->rows) * pen_matmul_subblocks(&plan->cols);
    // The order of the columns scatters the output's tiles, which then move one by one.
    double run = shares->orders_cols || tensor->by_column ? 1 : plan->cols.subblock;
    double rows = (double)plan->rows.block * pen_matmul_subblocks(&plan->cols);
    t.transfers = t.subblocks * fitted.list + rows * fitted.list_row + t.tiles / run * fitted.write;
    double written =
        t.tiles * (tensor->rows == 1 ? 1 : 1 + fitted.request_bytes / (run * PEN_LAYOUT_BYTES(tensor->layout)));
    double out = PEN_MAX(written * model->out.moving, t.transfers), out_in_banks = written * model->out.in_banks;

    uint32_t row_rounds = plan->rounds / plan->col_rounds;
    add_rounds(&t, 1, true);
    timeline first = t;
    t.arrived += (plan->rounds - 1) * (out_in_banks + t.transfers) * fitted.writes_in_way;
    add_rounds(&t, row_rounds - 1, true);
    add_rounds(&t, plan->rounds - row_rounds, false);
    double by_last_round = PEN_MAX(t.computed + t.last_finish + out / t.subblocks, t.first_out + out);
    double by_writes = first.first_out + out * plan->rounds + t.in_banks - first.in_banks;
    double by_banks = t.in_banks + out_in_banks * plan->rounds;
    return PEN_MAX(PEN_MAX(by_last_round, by_writes), by_banks) +
           fitted.core * shares->cores.columns * shares->cores.rows;
}
