// Dividing a matmul's output among a rectangle of cores, so that each reads from the banks nearest to it.
#include "hw/grid.h"
#include "ops/matmul/plan.h"

enum { LEAST_ORDERED_BYTES = 768 << 10 };

// Whether each strip lies in one bank, and runs along the depth.
static bool can_order_rows(const pen_matmul_args *args) {
    const pen_tiles *left = &args->product.left;
    return !left->by_column && !left->l1_tiles && left->strip_pages == 1 && args->product.right.batches == 1 &&
           pen_tiles_down_all(left) > 1;
}

bool pen_matmul_can_order_cols(const pen_matmul_args *args) {
    const pen_tiles *right = &args->product.right;
    uint64_t bytes = (uint64_t)pen_tiles_down_all(right) * pen_tiles_across(right) * PEN_LAYOUT_BYTES(right->layout);
    return right->by_column != args->transposed && !right->l1_tiles && right->strip_pages == 1 &&
           bytes >= LEAST_ORDERED_BYTES && !args->joined[0].first_col;
}

pen_matmul_shares pen_matmul_share_out(const pen_matmul_args *args, pen_rect cores, pen_matmul_split split,
                                       bool orders_cols) {
    uint32_t count = cores.columns * cores.rows;
    uint32_t of_readers = split.flat ? count : cores.columns, of_writers = count / of_readers;
    pen_matmul_shares shares = {cores,
                                split,
                                can_order_rows(args),
                                orders_cols,
                                split.swapped ? of_readers : of_writers,
                                split.swapped ? of_writers : of_readers};
    // Shares of the rows are whole blocks, which lie within one matrix of the right operand.
    uint32_t spans = args->product.right.batches, span = pen_tiles_down_all(&args->product.out) / spans;
    shares.rows = spans < shares.row_groups ? pen_ceil_div(span, shares.row_groups / spans)
                                            : span * pen_ceil_div(spans, shares.row_groups);
    shares.cols = pen_ceil_div(pen_tiles_across(&args->product.out), shares.col_groups);
    return shares;
}

static pen_harvest harvest_of(const pen_chip_info *info) {
    return (pen_harvest){(uint16_t)info->enabled_columns, (uint8_t)info->enabled_banks};
}

// On NoC 0 a bank's data runs east along its own row and then down a column. So the columns that read the west banks
// should lie west of the east banks, and the others east of them.
uint32_t pen_matmul_first_column(const pen_chip_info *info, uint32_t columns) {
    uint32_t west_banks = __builtin_popcount(info->enabled_banks % (1 << PEN_GRID_BANKS_PER_SIDE)), west_columns = 0;
    for (unsigned x = 1; x < PEN_GRID_ARC_X; x++)
        west_columns += pen_grid_column_works(harvest_of(info), x);
    uint32_t wanted =
        columns * west_banks / info->banks; // rounding down keeps clear of the dispatcher, which starts late
    return columns == 1 ? 0 : PEN_MIN(west_columns - PEN_MIN(wanted, west_columns), info->columns - columns);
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
static void order_axis(const pen_chip_info *info, bool of_writers, uint32_t first_bank, pen_matmul_axis *axis) {
    axis->banks = info->banks;
    for (uint32_t i = 0; i < info->banks; i++)
        axis->firsts[i] = i;
    if (of_writers)
        order_banks_by_row(info, axis->firsts);
    for (uint32_t i = 0; i < info->banks; i++)
        axis->firsts[i] = (axis->firsts[i] + info->banks - first_bank) % info->banks;
}

void pen_matmul_place(const pen_chip_info *info, const pen_matmul_args *args, const pen_matmul_shares *shares,
                      pen_matmul_solution *solution) {
    solution->cores = shares->cores;
    solution->cores.column = pen_matmul_first_column(info, shares->cores.columns);
    const pen_tiles *left = &args->product.left, *right = &args->product.right;
    uint32_t first_right_strip = args->transposed ? right->first_tile_row : right->first_tile_col;
    if (shares->row_groups > 1 && shares->orders_rows)
        order_axis(info, !shares->split.swapped, left->first_tile_row % info->banks, &solution->plan.rows);
    if (shares->col_groups > 1 && shares->orders_cols)
        order_axis(info, shares->split.swapped, first_right_strip % info->banks, &solution->plan.cols);
}
