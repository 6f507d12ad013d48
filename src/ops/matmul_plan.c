#include "ops/matmul_plan.h"

#include "hw/tensix_modes.h"

enum {
    // Starting a core costs about as much as this many products of two tiles.
    PRODUCTS_PER_CORE = 64,
    // The largest side of a block. Beyond it, sharing operands more widely gains little.
    BLOCK_SIDE = 16,
    // A page of the right operand: long enough to hide a read's latency, short enough that work starts early.
    RIGHT_PAGE_BYTES = 48 << 10,
    // When sums leave Dest between pages, pages must be deep for that to be rare.
    SPILLING_DEPTH = 16,
};

// The product's size in tiles. Rows come in spans, one for each matrix of the right operand.
typedef struct {
    uint32_t spans, span_rows, cols, depth;
} extents;

// The size of the equal pieces, of at most `most` each, that cover `total`.
static uint32_t even_piece(uint32_t total, uint32_t most) {
    return pen_ceil_div(total, pen_ceil_div(total, most));
}

// The output tiles of the busiest core, were the rectangle's rows to split the output's rows, or not.
static uint64_t busiest(extents size, pen_rect cores, bool split_rows) {
    uint64_t rows = (uint64_t)size.spans * size.span_rows;
    return split_rows ? pen_ceil_div(rows, cores.rows) * pen_ceil_div(size.cols, cores.columns)
                      : rows * pen_ceil_div(size.cols, (uint64_t)cores.rows * cores.columns);
}

// The rectangle of at most `most` cores that finishes first, and among those the smallest.
static pen_rect choose_cores(const pen_chip_info *info, extents size, uint64_t most) {
    pen_rect best = {0, 0, 1, 1};
    uint64_t least = UINT64_MAX;
    for (uint32_t rows = 1; rows <= info->rows; rows++)
        for (uint32_t columns = 1; columns <= info->columns && rows * columns <= most; columns++) {
            pen_rect cores = {0, 0, columns, rows};
            uint64_t tiles = PEN_MIN(busiest(size, cores, false), busiest(size, cores, true));
            if (tiles < least || (tiles == least && rows * columns < (uint32_t)best.rows * best.columns)) {
                best = cores;
                least = tiles;
            }
        }
    return best;
}

// Declares the buffers that the plan needs, and tells whether L1 holds them.
static bool declare_buffers(const pen_matmul_args *args, uint32_t depth, pen_buffer buffers[PEN_BUFFERS]) {
    const pen_matmul_plan *plan = &args->plan;
    uint32_t parts = plan->block_rows * pen_ceil_div(plan->block_cols, plan->dest_cols);
    pen_layout sums = pen_layout_of(args->dest16 ? PEN_BF16 : PEN_FP32, PEN_LAYOUT_HEIGHT(args->out.layout));
    bool spills = plan->block_depth < depth && !pen_matmul_fits_dest(plan);
    buffers[PEN_MATMUL_LEFT] = plan->keep_left ? (pen_buffer){args->left.layout, plan->block_rows * depth, 1}
                                               : pen_op_stream(&args->left, plan->block_rows * plan->block_depth);
    buffers[PEN_MATMUL_RIGHT] = pen_op_stream(&args->right, plan->block_depth * plan->block_cols);
    buffers[PEN_MATMUL_ADDEND] = args->addend.layout ? pen_op_stream(&args->addend, plan->dest_cols) : (pen_buffer){0};
    buffers[PEN_MATMUL_PARTIAL] = spills ? (pen_buffer){sums, plan->dest_cols, parts} : (pen_buffer){0};
    buffers[PEN_MATMUL_OUT] = pen_op_stream(&args->out, plan->dest_cols);
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < PEN_BUFFERS; i++)
        bytes += (uint64_t)buffers[i].page_tiles * buffers[i].pages * PEN_LAYOUT_BYTES(buffers[i].layout);
    return bytes <= PEN_BUFFER_BYTES;
}

// Cuts the output into blocks of at most `side` tiles each way.
static void cut_blocks(pen_matmul_args *args, extents size, pen_rect cores, uint32_t side) {
    pen_matmul_plan *plan = &args->plan;
    uint32_t row_groups = plan->split_rows ? cores.rows : 1, col_groups = cores.columns * cores.rows / row_groups;
    uint32_t tile_rows = PEN_LAYOUT_HEIGHT(args->out.layout) == PEN_TILE ? 4 * PEN_FACE : 2 * PEN_FACE;
    uint32_t dest_tiles = PEN_DEST_ROWS / (args->dest16 ? 2 : 4) / tile_rows;
    uint32_t core_rows = pen_ceil_div((uint64_t)size.spans * size.span_rows, row_groups);
    plan->block_rows = even_piece(PEN_MIN(core_rows, size.span_rows), side);
    // One row of tiles uses each right tile once, so nothing is gained by a block that is wider than Dest.
    plan->block_cols = even_piece(pen_ceil_div(size.cols, col_groups), plan->block_rows == 1 ? dest_tiles : side);
    plan->dest_cols = even_piece(plan->block_cols, dest_tiles);
    plan->row_rounds = pen_ceil_div(size.spans * pen_ceil_div(size.span_rows, plan->block_rows), row_groups);
    plan->col_rounds = pen_ceil_div(pen_ceil_div(size.cols, plan->block_cols), col_groups);
}

// Finds a depth for the pages with which the blocks fit L1, if there is one.
static bool cut_depth(pen_matmul_args *args, uint32_t depth, pen_buffer buffers[PEN_BUFFERS]) {
    pen_matmul_plan *plan = &args->plan;
    uint32_t most = PEN_MAX(RIGHT_PAGE_BYTES / PEN_LAYOUT_BYTES(args->right.layout) / plan->block_cols, 1);
    if (!pen_matmul_fits_dest(plan))
        most = PEN_MAX(most, SPILLING_DEPTH);
    for (; most; most /= 2) {
        plan->block_depth = even_piece(depth, most);
        // Keeping the left rows pays when they are used again, or are so short that they arrive at once.
        plan->keep_left = (plan->col_rounds > 1 || PEN_LAYOUT_HEIGHT(args->left.layout) == 1) && depth < 1u << 16;
        if (plan->keep_left && declare_buffers(args, depth, buffers))
            return true;
        plan->keep_left = false;
        if (declare_buffers(args, depth, buffers))
            return true;
    }
    return false;
}

void pen_matmul_make_plan(const pen_program *program, uint32_t cores, pen_matmul_args *args, pen_launch *launch) {
    extents size = {args->right.batches, pen_tiles_down_all(&args->out) / args->right.batches,
                    pen_tiles_across(&args->out), pen_tiles_across(&args->left)};
    uint64_t products = (uint64_t)size.spans * size.span_rows * size.cols * size.depth;
    launch->cores =
        cores ? pen_op_cores(program, cores) : choose_cores(&program->device->info, size, products / PRODUCTS_PER_CORE);
    // Splitting the rows shortens what each core must receive of the left operand, so it wins a tie.
    args->plan.split_rows =
        size.spans * size.span_rows > 1 && busiest(size, launch->cores, true) <= busiest(size, launch->cores, false);
    // A block of one tile always fits.
    uint32_t side = BLOCK_SIDE;
    do
        cut_blocks(args, size, launch->cores, side--);
    while (!cut_depth(args, size.depth, launch->buffers));
}
