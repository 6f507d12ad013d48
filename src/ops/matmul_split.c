// Choosing a matmul's cores, and which of the output each takes.
#include <math.h>

#include "base/gcd.h"
#include "hw/grid.h"
#include "ops/matmul_plan.h"

// Bytes in a cycle: of one stream; and of all together, if they keep to the nearest banks, or cross on either NoC.
enum {
    STREAM_RATE = 45,
    NEAR_RATE_PER_BANK = 45,
    NOC0_READ_RATE = 230,
    NOC1_READ_RATE = 170,
    WRITE_RATE = 240,
    POOL_RATE = 800
};

enum { PASS_CYCLES = 16, SHORT_PASS_CYCLES = 10, LEAST_UNPACK_CYCLES = 18, UNPACKED_BYTES = 80, CORE_CYCLES = 16 };

enum { LEAST_ORDERED_BYTES = 768 << 10 };

// The share of what the busiest unit hides that shows all the same.
#define EXPOSED 0.05
#define EXPOSED_COMPUTE 0.3 // of full tiles, which come in larger pages and parts

static double product_cycles(const pen_matmul_args *args) {
    double pass = fmax(PASS_CYCLES * (double)PEN_MIN(args->product.out.rows, PEN_TILE) / PEN_TILE, SHORT_PASS_CYCLES);
    return fmax(args->passes * pass,
                fmax(LEAST_UNPACK_CYCLES, (double)PEN_LAYOUT_BYTES(args->product.right.layout) / UNPACKED_BYTES));
}

// Whether each strip lies in one bank, and runs along the depth.
static bool can_order_rows(const pen_matmul_args *args) {
    const pen_tiles *left = &args->product.left;
    return !left->by_column && !left->l1_tiles && left->strip_pages == 1 && args->product.right.batches == 1 &&
           pen_tiles_down_all(left) > 1;
}

static uint64_t bytes_of(const pen_tiles *tiles) {
    return (uint64_t)pen_tiles_down_all(tiles) * pen_tiles_across(tiles) * PEN_LAYOUT_BYTES(tiles->layout);
}

static bool can_order_cols(const pen_matmul_args *args) {
    const pen_tiles *right = &args->product.right;
    return right->by_column != args->transposed && !right->l1_tiles && right->strip_pages == 1 &&
           bytes_of(right) >= LEAST_ORDERED_BYTES;
}

// The cycles in which `cores` move a tile each, at `rate` together.
static double tile_cycles(const pen_tiles *tiles, double cores, double rate) {
    return PEN_LAYOUT_BYTES(tiles->layout) * fmax(1.0 / STREAM_RATE, cores / (tiles->l1_tiles ? POOL_RATE : rate));
}

static double bank_cycles(const pen_tiles *tiles, double cores, double rate) {
    return tiles->l1_tiles ? 0 : PEN_LAYOUT_BYTES(tiles->layout) * cores / rate;
}

static pen_matmul_share share_out(const pen_matmul_args *args, uint32_t banks, pen_rect cores, pen_matmul_split split,
                                  bool orders_cols) {
    uint32_t count = cores.columns * cores.rows;
    uint32_t of_readers = split.flat ? count : cores.columns, of_writers = count / of_readers;
    pen_matmul_share share = {cores,
                              split,
                              can_order_rows(args),
                              orders_cols,
                              split.swapped ? of_readers : of_writers,
                              split.swapped ? of_writers : of_readers,
                              .product = product_cycles(args)};
    // Shares of the rows are whole blocks, which lie within one matrix of the right operand.
    uint32_t spans = args->product.right.batches, span = pen_tiles_down_all(&args->product.out) / spans;
    share.rows = spans < share.row_groups ? pen_ceil_div(span, share.row_groups / spans)
                                          : span * pen_ceil_div(spans, share.row_groups);
    share.cols = pen_ceil_div(pen_tiles_across(&args->product.out), share.col_groups);

    // A bank's stream keeps clear of the others only in a column of its own, or on NoC 1 a row.
    double near[2] = {PEN_MIN(cores.columns, banks) * NEAR_RATE_PER_BANK,
                      PEN_MIN(cores.rows, banks) * NEAR_RATE_PER_BANK};
    double far[2] = {fmin(near[0], NOC0_READ_RATE), NOC1_READ_RATE}, all = banks * NEAR_RATE_PER_BANK;
    if (split.flat && cores.columns % banks) // then streams do cross
        near[0] *= 0.9;
    // Shorter shares move less, and leave the banks to the others. One row's streams each keep to their own pace.
    bool is_one_row = args->product.out.rows == 1;
    double down = is_one_row ? share.row_groups : (double)spans * span / share.rows;
    double across = is_one_row ? share.col_groups : (double)pen_tiles_across(&args->product.out) / share.cols;
    double right_readers = spans > 1 ? down * across : across;
    share.left = tile_cycles(&args->product.left, down, (share.orders_rows ? near : far)[!split.swapped]);
    share.right = tile_cycles(&args->product.right, right_readers, (orders_cols ? near : far)[split.swapped]);
    // On NoC 1 a write runs along its core's column first, where it holds up no write to another bank if the column has
    // rows of one bank alone.
    bool keeps_banks = split.swapped && !split.flat && share.orders_rows && !args->product.out.by_column &&
                       args->product.out.strip_pages == 1;
    share.out = tile_cycles(&args->product.out, down * across, keeps_banks ? near[0] : WRITE_RATE);
    share.meeting = orders_cols || !can_order_cols(args) ? 1 : pen_gcd(share.cols, banks);
    share.left_in_banks = bank_cycles(&args->product.left, down, all);
    share.right_in_banks = bank_cycles(&args->product.right, right_readers, all);
    share.out_in_banks = bank_cycles(&args->product.out, down * across, all);
    return share;
}

// The order of the columns scatters the output's tiles, which then move one by one.
double pen_matmul_write_factor(const pen_matmul_args *args, const pen_matmul_share *share, uint32_t width) {
    uint32_t run = share->orders_cols || args->product.out.by_column ? 1 : width;
    return args->product.out.rows == 1
               ? 1
               : 1 + (double)PEN_MATMUL_REQUEST_BYTES / (run * PEN_LAYOUT_BYTES(args->product.out.layout));
}

static double estimate(const pen_matmul_args *args, const pen_matmul_share *share) {
    double depth = pen_tiles_across(&args->product.left), tiles = (double)share->rows * share->cols;
    double rights = share->cols * (double)pen_ceil_div(args->product.right.batches, share->row_groups);
    double left = depth * share->rows * share->left, right = depth * rights * share->right;
    double factor = pen_matmul_write_factor(args, share, share->cols);
    double out = tiles * share->out * factor, compute = tiles * depth * share->product;
    double moves = share->split.swapped ? fmax(left, right + out) : fmax(right, left + out);
    double banks = depth * (share->rows * share->left_in_banks + rights * share->right_in_banks) +
                   tiles * share->out_in_banks * factor;
    return fmax(compute, fmax(moves, banks)) + EXPOSED * (left + right + out) +
           (args->product.out.rows > 1 ? EXPOSED_COMPUTE : EXPOSED) * compute +
           CORE_CYCLES * share->cores.columns * share->cores.rows;
}

typedef struct {
    const pen_matmul_args *args;
    uint32_t banks, count, most;
    pen_matmul_share *best;
} search;

static bool are_alike(const pen_matmul_share *a, const pen_matmul_share *b) {
    return a->rows == b->rows && a->cols == b->cols && a->split.swapped == b->split.swapped &&
           a->split.flat == b->split.flat && a->orders_cols == b->orders_cols;
}

// Keeps the best in order, and only one of those that are alike.
static void rank(search *s, const pen_matmul_share *share) {
    uint32_t at = 0;
    while (at < s->count && !are_alike(&s->best[at], share))
        at++;
    if (at == s->most)
        at--;
    if (at == s->count)
        s->count++;
    else if (s->best[at].cycles <= share->cycles)
        return;
    for (; at && share->cycles < s->best[at - 1].cycles; at--)
        s->best[at] = s->best[at - 1];
    s->best[at] = *share;
}

static void consider(search *s, pen_rect cores, pen_matmul_split split) {
    // The order pays for certain unless the output is much the larger.
    bool can_order = can_order_cols(s->args),
         must_order = can_order && bytes_of(&s->args->product.out) < 2 * bytes_of(&s->args->product.right);
    for (int orders_cols = can_order; orders_cols >= must_order; orders_cols--) {
        pen_matmul_share share = share_out(s->args, s->banks, cores, split, orders_cols);
        share.cycles = estimate(s->args, &share);
        rank(s, &share);
    }
}

static void consider_splits(search *s, pen_rect cores) {
    for (uint8_t swapped = 0; swapped < 2; swapped++)
        for (uint8_t flat = 0; flat < 2; flat++)
            consider(s, cores, (pen_matmul_split){swapped, flat});
}

static pen_harvest harvest_of(const pen_chip_info *info) {
    return (pen_harvest){(uint16_t)info->enabled_columns, (uint8_t)info->enabled_banks};
}

// On NoC 0 a bank's data runs east along its own row and then down a column. So the columns that read the west banks
// should lie west of the east banks, and the others east of them.
static uint32_t first_column(const pen_chip_info *info, uint32_t columns) {
    uint32_t west_banks = __builtin_popcount(info->enabled_banks % (1 << PEN_GRID_BANKS_PER_SIDE)), west_columns = 0;
    for (unsigned x = 1; x < PEN_GRID_ARC_X; x++)
        west_columns += pen_grid_column_works(harvest_of(info), x);
    uint32_t wanted =
        columns * west_banks / info->banks; // rounding down keeps clear of the dispatcher, which starts late
    return columns == 1 ? 0 : PEN_MIN(west_columns - PEN_MIN(wanted, west_columns), info->columns - columns);
}

uint32_t pen_matmul_divide(const pen_steps *steps, uint32_t cores, const pen_matmul_args *args,
                           pen_matmul_share shares[PEN_MATMUL_SHARES]) {
    const pen_chip_info *info = &steps->device->info;
    // A product of one row only streams its right operand, and its blocks change little.
    search s = {args, info->banks, .most = args->product.out.rows == 1 ? 1 : PEN_MATMUL_SHARES, .best = shares};
    if (cores)
        consider_splits(&s, pen_op_cores(steps, cores));
    for (uint32_t rows = 1; !cores && rows <= info->rows; rows++)
        for (uint32_t columns = 1; columns <= info->columns; columns++)
            consider_splits(&s, (pen_rect){0, 0, columns, rows});
    for (uint32_t i = 0; i < s.count; i++)
        shares[i].cores.column = first_column(info, shares[i].cores.columns);
    return s.count;
}

// On NoC 1 a bank's data runs north along its own column and then along a row. So the rows of cores take the banks
// from north to south. Those that lie north of the first row of cores come last, since the NoC wraps round.
static void order_banks_by_row(const pen_chip_info *info, uint8_t banks[PEN_MAX_BANKS]) {
    uint32_t count = 0;
    for (uint32_t y = PEN_GRID_FIRST_ROW_Y; count < info->banks; y++)
        for (uint32_t bank = 0; bank < info->banks; bank++)
            if (pen_grid_endpoint_noc0(pen_grid_physical_bank(harvest_of(info), bank),
                                       info->bank_endpoint_for_noc[bank][1])
                    .y == y % PEN_GRID_HEIGHT)
                banks[count++] = bank;
}

// The operand's strip 0 lies in `first_bank`.
static void order_side(const pen_chip_info *info, bool of_writers, uint32_t first_bank, pen_matmul_axis *side) {
    side->banks = info->banks;
    for (uint32_t i = 0; i < info->banks; i++)
        side->firsts[i] = i;
    if (of_writers)
        order_banks_by_row(info, side->firsts);
    for (uint32_t i = 0; i < info->banks; i++)
        side->firsts[i] = (side->firsts[i] + info->banks - first_bank) % info->banks;
}

void pen_matmul_order_sides(const pen_chip_info *info, const pen_matmul_share *share, pen_matmul_args *args) {
    const pen_tiles *right = &args->product.right;
    if (share->row_groups > 1 && share->orders_rows)
        order_side(info, !share->split.swapped, args->product.left.first_tile_row % info->banks, &args->plan.rows);
    if (share->col_groups > 1 && share->orders_cols)
        order_side(info, share->split.swapped,
                   (args->transposed ? right->first_tile_row : right->first_tile_col) % info->banks, &args->plan.cols);
}
