// Cutting a core's share of a matmul into blocks, subblocks and K-blocks, and the buffers that these need.
#include "hw/tensix_modes.h"
#include "ops/matmul/plan.h"

enum {
    STREAM_PAGES = 3, // two under way, and one in use
    MAX_STREAM_PAGES = 8,
    MAX_OUT_PAGES = 1024,
    LEAST_BURST_BYTES = 2048, // of the writer's reads from DRAM
};

pen_layout pen_matmul_sums_layout(const pen_matmul_args *args) {
    return pen_layout_of(args->dest16 ? PEN_BF16 : PEN_FP32, PEN_LAYOUT_HEIGHT(args->product.out.layout));
}

uint32_t pen_matmul_dest_tiles(const pen_matmul_args *args, bool whole) {
    uint32_t tile_rows = PEN_LAYOUT_HEIGHT(args->product.out.layout) == PEN_TILE ? 4 * PEN_FACE : 2 * PEN_FACE;
    return PEN_DEST_ROWS / (args->dest16 ? 2 : 4) / tile_rows << whole;
}

// Deals out `units` of `unit` tiles, and returns the rounds that the longest share takes.
static uint32_t deal(pen_matmul_axis *axis, uint32_t units, uint32_t unit, uint32_t groups) {
    axis->unit = unit;
    axis->share_units = units / groups;
    axis->spare_units = units % groups;
    return pen_ceil_div(pen_ceil_div(units, groups) * unit, axis->block);
}

void pen_matmul_set_subblocks(const pen_matmul_args *args, uint32_t most_cols, pen_matmul_plan *plan) {
    uint32_t tiles = pen_matmul_dest_tiles(args, plan->whole_dest);
    plan->cols.subblock = pen_even_piece(plan->cols.block, PEN_MIN(most_cols, tiles));
    plan->rows.subblock = pen_even_piece(plan->rows.block, tiles / plan->cols.subblock);
}

pen_matmul_plan pen_matmul_blocks(const pen_matmul_args *args, const pen_matmul_shares *shares, uint32_t rows,
                                  uint32_t cols, bool whole_dest) {
    const pen_product *product = &args->product;
    uint32_t spans = product->right.batches, span = pen_tiles_down_all(&product->out) / spans;
    pen_matmul_plan plan = {shares->split,
                            .rows = {spans * span, .block = pen_even_piece(PEN_MIN(shares->rows, span), rows)},
                            .cols = {pen_tiles_across(&product->out), .block = pen_even_piece(shares->cols, cols)},
                            .span = span,
                            .total_depth = pen_tiles_across(&product->left),
                            .whole_dest = whole_dest};
    pen_matmul_set_subblocks(args, UINT32_MAX, &plan);
    uint32_t unit = spans > 1 ? plan.rows.block : 1;
    plan.padded_span = pen_round_up(span, unit);
    plan.col_rounds = deal(&plan.cols, plan.cols.total, 1, shares->col_groups);
    plan.rounds = plan.col_rounds * deal(&plan.rows, spans * (plan.padded_span / unit), unit, shares->row_groups);
    return plan;
}

void pen_matmul_set_depths(pen_matmul_plan *plan, uint32_t first, uint32_t growth, uint32_t most) {
    uint32_t remaining = plan->total_depth, index = 0;
    for (uint32_t depth = first; index < PEN_MATMUL_DEPTHS - 1 && depth < pen_even_piece(remaining, most);
         depth = pen_ceil_div(depth * growth, 4)) {
        plan->depths[index++] = depth;
        remaining -= depth;
    }
    for (uint32_t depth = pen_even_piece(remaining, most); index < PEN_MATMUL_DEPTHS; index++)
        plan->depths[index] = depth;
}

static uint32_t count_k_blocks(const pen_matmul_plan *plan) {
    uint32_t count = 0, remaining = plan->total_depth;
    for (; remaining && count < PEN_MATMUL_DEPTHS; count++)
        remaining -= pen_matmul_k_block_depth(plan, count, remaining);
    return count + pen_ceil_div(remaining, plan->depths[PEN_MATMUL_DEPTHS - 1]);
}

static uint32_t count_subblocks(const pen_matmul_plan *plan) {
    return pen_matmul_subblocks(&plan->rows) * pen_matmul_subblocks(&plan->cols);
}

static uint64_t bytes_of(const pen_buffer *buffers) {
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < PEN_BUFFERS; i++)
        bytes += (uint64_t)buffers[i].page_tiles * buffers[i].pages * PEN_LAYOUT_BYTES(buffers[i].layout);
    return bytes;
}

static bool can_count_reads(const pen_tiles *operand, uint32_t tiles) {
    return tiles * pen_ceil_div(PEN_LAYOUT_BYTES(operand->layout), LEAST_BURST_BYTES) <= PEN_MATMUL_MAX_PAGE_READS;
}

bool pen_matmul_least_buffers(const pen_matmul_problem *problem, const pen_matmul_plan *plan,
                              pen_buffer buffers[PEN_BUFFERS]) {
    const pen_product *product = &problem->args.product;
    uint32_t k_blocks = count_k_blocks(plan), deepest = 0, subblock = plan->rows.subblock * plan->cols.subblock;
    for (uint32_t i = 0; i < PEN_MATMUL_DEPTHS; i++)
        deepest = PEN_MAX(deepest, plan->depths[i]);
    for (uint32_t i = 0; i < PEN_BUFFERS; i++)
        buffers[i] = (pen_buffer){0};

    uint32_t left_tiles = plan->rows.subblock * (plan->whole_left ? plan->total_depth : deepest);
    uint32_t left_pages = plan->whole_left ? 1 : plan->keep_left ? k_blocks : STREAM_PAGES;
    buffers[PEN_MATMUL_LEFT] = (pen_buffer){product->left.layout, left_tiles, left_pages};
    // Right pages that serve several rows of subblocks are all held while the next K-block's arrive.
    uint32_t held = pen_matmul_subblocks(&plan->rows) > 1 ? 2 * pen_matmul_subblocks(&plan->cols) : 0;
    buffers[PEN_MATMUL_RIGHT] =
        (pen_buffer){product->right.layout, plan->cols.subblock * deepest, PEN_MAX(held, STREAM_PAGES)};
    buffers[PEN_MATMUL_OUT] = pen_op_stream(&product->out, subblock);
    if (k_blocks > 1 && !pen_matmul_fits_dest(plan))
        buffers[PEN_MATMUL_PARTIAL] =
            (pen_buffer){pen_matmul_sums_layout(&problem->args), subblock, count_subblocks(plan)};
    if (product->addend.layout)
        buffers[PEN_MATMUL_ADDEND] = pen_op_stream(&product->addend, subblock);
    if (product->bias.layout)
        buffers[PEN_MATMUL_BIAS] = pen_op_stream(&product->bias, plan->cols.block);
    if (pen_matmul_has_verdict(&problem->args))
        buffers[PEN_MATMUL_VERDICT] = (pen_buffer){pen_layout_of(PEN_BF16, 1), 1, 1};
    return can_count_reads(&product->left, plan->rows.subblock * deepest) &&
           can_count_reads(&product->right, plan->cols.subblock * deepest) && bytes_of(buffers) <= problem->room;
}

static void grow(pen_buffer buffers[PEN_BUFFERS], uint32_t room, uint32_t index, uint32_t pages) {
    pen_buffer *buffer = &buffers[index];
    uint64_t more = (room - bytes_of(buffers)) / buffer->page_tiles / PEN_LAYOUT_BYTES(buffer->layout);
    buffer->pages = PEN_MAX(buffer->pages, PEN_MIN(pages, buffer->pages + more));
}

void pen_matmul_grow_buffers(const pen_matmul_problem *problem, const pen_matmul_plan *plan,
                             pen_buffer buffers[PEN_BUFFERS]) {
    uint32_t subblocks = count_subblocks(plan);
    grow(buffers, problem->room, PEN_MATMUL_OUT, subblocks);
    grow(buffers, problem->room, PEN_MATMUL_RIGHT, MAX_STREAM_PAGES);
    if (!plan->keep_left) // more would take the banks from the right operand
        grow(buffers, problem->room, PEN_MATMUL_LEFT, STREAM_PAGES + 1);
    // A core whose writes are slow then does not hold back its groups.
    grow(buffers, problem->room, PEN_MATMUL_OUT, PEN_MIN((uint64_t)subblocks * plan->rounds, MAX_OUT_PAGES));
}
