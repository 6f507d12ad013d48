// Choosing a matmul's cores, and which of the output each takes.
#include <math.h>

#include "hw/grid.h"
#include "ops/matmul_plan.h"

// Bytes in a cycle. A bank's whole rate is reached only by cores beside it, whose streams cross no others.
enum { BANK_RATE = 47, NOC0_READ_RATE = 260, NOC1_READ_RATE = 160, WRITE_RATE = 190, POOL_RATE = 800 };

enum { PASS_CYCLES = 16, SHORT_PASS_CYCLES = 10, LEAST_UNPACK_CYCLES = 18, UNPACKED_BYTES = 80, CORE_CYCLES = 16 };

// The share of what the busiest unit hides that shows all the same.
#define EXPOSED 0.05

static double product_cycles(const pen_matmul_args *args) {
    double pass = fmax(PASS_CYCLES * (double)PEN_MIN(args->out.rows, PEN_TILE) / PEN_TILE, SHORT_PASS_CYCLES);
    return fmax(args->passes * pass,
                fmax(LEAST_UNPACK_CYCLES, (double)PEN_LAYOUT_BYTES(args->right.layout) / UNPACKED_BYTES));
}

// The cycles in which `cores` move a tile each, at `rate` together.
static double tile_cycles(const pen_tiles *tiles, uint32_t cores, double rate) {
    return PEN_LAYOUT_BYTES(tiles->layout) * fmax(1.0 / BANK_RATE, cores / (tiles->l1_tiles ? POOL_RATE : rate));
}

static pen_matmul_share share_out(const pen_matmul_args *args, pen_rect cores, pen_matmul_split split) {
    uint32_t count = cores.columns * cores.rows;
    uint32_t of_readers = split.flat ? count : cores.columns, of_writers = count / of_readers;
    pen_matmul_share share = {cores, split, split.swapped ? of_readers : of_writers,
                              split.swapped ? of_writers : of_readers, .product = product_cycles(args)};
    // Shares of the rows are whole blocks, which lie within one matrix of the right operand.
    uint32_t spans = args->right.batches, span = pen_tiles_down_all(&args->out) / spans;
    share.rows = spans < share.row_groups ? pen_ceil_div(span, share.row_groups / spans)
                                          : span * pen_ceil_div(spans, share.row_groups);
    share.cols = pen_ceil_div(pen_tiles_across(&args->out), share.col_groups);
    double readers = split.banks ? split.banks * BANK_RATE : NOC0_READ_RATE;
    share.left = tile_cycles(&args->left, share.row_groups, split.swapped ? readers : NOC1_READ_RATE);
    share.right =
        tile_cycles(&args->right, spans > 1 ? count : share.col_groups, split.swapped ? NOC1_READ_RATE : readers);
    share.out = tile_cycles(&args->out, count, WRITE_RATE);
    return share;
}

static double estimate(const pen_matmul_args *args, const pen_matmul_share *share) {
    double depth = pen_tiles_across(&args->left), tiles = (double)share->rows * share->cols;
    double rights = share->cols * (double)pen_ceil_div(args->right.batches, share->row_groups);
    double left = depth * share->rows * share->left, right = depth * rights * share->right;
    double out = tiles * share->out, compute = tiles * depth * share->product;
    double moves = share->split.swapped ? fmax(left, right + out) : fmax(right, left + out);
    return fmax(compute, moves) + EXPOSED * (compute + left + right + out) +
           CORE_CYCLES * share->cores.columns * share->cores.rows;
}

typedef struct {
    const pen_matmul_args *args;
    pen_matmul_share best;
    double cycles;
} search;

static void consider(search *s, pen_rect cores, pen_matmul_split split) {
    pen_matmul_share share = share_out(s->args, cores, split);
    double cycles = estimate(s->args, &share);
    if (cycles < s->cycles) {
        s->best = share;
        s->cycles = cycles;
    }
}

static void consider_splits(search *s, pen_rect cores) {
    for (uint8_t swapped = 0; swapped < 2; swapped++)
        for (uint8_t flat = 0; flat < 2; flat++)
            consider(s, cores, (pen_matmul_split){swapped, flat});
}

// On NoC 0 a bank's data runs east along its own row and then down a column. So each bank gets a column of cores, and
// those of the west banks lie west of the east banks.
static void consider_banks(search *s, const pen_chip_info *info) {
    const pen_tiles *right = &s->args->right;
    if (!right->by_column || right->strip_pages > 1 || right->batches > 1 || right->l1_tiles ||
        info->columns < info->banks || pen_tiles_across(right) < info->banks)
        return;
    pen_harvest harvest = {(uint16_t)info->enabled_columns, (uint8_t)info->enabled_banks};
    uint32_t west_banks = __builtin_popcount(harvest.banks % (1 << PEN_GRID_BANKS_PER_SIDE)), west_columns = 0;
    for (unsigned x = 1; x < PEN_GRID_ARC_X; x++)
        west_columns += pen_grid_column_works(harvest, x);
    uint32_t first = PEN_MIN(west_columns - PEN_MIN(west_banks, west_columns), info->columns - info->banks);
    pen_matmul_split split = {.flat = true, .banks = info->banks};
    for (uint32_t bank = 0; bank < info->banks; bank++)
        split.first_cols[bank] = (bank + info->banks - right->first_tile_col % info->banks) % info->banks;
    for (uint32_t rows = 1; rows <= info->rows; rows++)
        consider(s, (pen_rect){first, 0, info->banks, rows}, split);
}

pen_matmul_share pen_matmul_divide(const pen_program *program, uint32_t cores, const pen_matmul_args *args) {
    const pen_chip_info *info = &program->device->info;
    search s = {args, .cycles = INFINITY};
    if (cores) {
        consider_splits(&s, pen_op_cores(program, cores));
        return s.best;
    }
    for (uint32_t rows = 1; rows <= info->rows; rows++)
        for (uint32_t columns = 1; columns <= info->columns; columns++)
            consider_splits(&s, (pen_rect){0, 0, columns, rows});
    consider_banks(&s, info);
    return s.best;
}
