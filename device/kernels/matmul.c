// out = activation(left x right + addend), over a rectangle of cores.
//
// Cores that need the same part of an operand form a group, in which one reads it and multicasts it to the others.
// The writer brings the left operand, and the reader the right one. Sums that outgrow Dest wait in L1 with all their
// bits and are loaded back, so each runs in the order of the depth, however the work is divided.
#include "device/kernels/matmul.h"
#include "device/kernels/function_tile.h"

enum { LEFT_SEMAPHORE, RIGHT_SEMAPHORE };

// A core's block of the output. At the edges it may be empty: the core then still takes part in its groups.
typedef struct {
    uint32_t row, rows, col, cols;
    uint32_t right_row; // where this block's matrix of the right operand starts
    bool first_in_row, last_in_row;
} block;

// Up to `size` of the `total` that remain from `start` on.
PEN_INLINE uint32_t extent(uint32_t start, uint32_t size, uint32_t total) {
    return start < total ? pen_min(size, total - start) : 0;
}

PEN_FUNCTION block find_block(const pen_matmul_args *args, uint32_t round) {
    const pen_matmul_plan *plan = &args->plan;
    uint32_t down = round / plan->col_rounds, across = round % plan->col_rounds;
    block b = {.first_in_row = across == 0, .last_in_row = across == plan->col_rounds - 1};
    if (plan->split_rows) {
        down = down * pen_cores().rows + pen_core_row();
        across = across * pen_cores().columns + pen_core_column();
    } else {
        across = across * pen_core_count() + pen_core_index();
    }
    // No block spans two matrices of the right operand.
    uint32_t span = pen_tiles_down_all(&args->out) / args->right.batches, blocks = pen_div_up(span, plan->block_rows);
    uint32_t batch = down / blocks, row = down % blocks * plan->block_rows;
    b.row = batch * span + row;
    b.rows = batch < args->right.batches ? extent(row, plan->block_rows, span) : 0;
    b.right_row = pen_min(batch, args->right.batches - 1) * pen_tiles_down(&args->right);
    b.col = across * plan->block_cols;
    b.cols = extent(b.col, plan->block_cols, pen_tiles_across(&args->out));
    return b;
}

PEN_INLINE uint32_t rounds(const pen_matmul_args *args) {
    return args->plan.row_rounds * args->plan.col_rounds;
}

// The parts of a block that Dest holds at once: `count` tiles from (m, n) on.
#define FOR_PARTS(m, n, count, b, args)     \
    for (uint32_t m = 0; m < (b).rows; m++) \
        for (uint32_t n = 0, count; (count = extent(n, (args)->plan.dest_cols, (b).cols)); n += count)

// Fills a page with `rows` by `cols` tiles, in the order that they have in DRAM if `by_column` allows.
PEN_FUNCTION void share_page(pen_group *group, uint32_t cb, const pen_tiles *tensor, uint32_t row, uint32_t rows,
                             uint32_t col, uint32_t cols, bool by_column) {
    pen_tile page = pen_cb_reserve(cb);
    if (pen_group_sends(group)) {
        for (uint32_t i = 0; i < (by_column ? cols : rows); i++)
            if (by_column)
                pen_read_tiles(pen_tile_at(page, i * rows), tensor, row, col + i, rows, PEN_ALONG_COLUMN);
            else
                pen_read_tiles(pen_tile_at(page, i * cols), tensor, row + i, col, cols, PEN_ALONG_ROW);
        pen_wait_reads();
        pen_group_send(group, page.address, rows * cols * pen_tile_size(page));
    } else {
        pen_group_receive(group);
    }
    pen_cb_push(cb);
}

PEN_READER void matmul_read(const pen_matmul_args *args) {
    pen_rect cores = {PEN_CONTROL->board.column, PEN_CONTROL->board.row, 1, 1};
    if (args->plan.split_rows && args->right.batches == 1) {
        cores.row = pen_cores().row;
        cores.rows = pen_cores().rows;
    }
    pen_group group = pen_group_join(cores, RIGHT_SEMAPHORE);
    uint32_t depth = pen_tiles_across(&args->left);
    for (uint32_t round = 0; round < rounds(args); round++) {
        block b = find_block(args, round);
        for (uint32_t k = 0; k < depth; k += args->plan.block_depth) {
            share_page(&group, PEN_MATMUL_RIGHT, &args->right, b.right_row + k,
                       extent(k, args->plan.block_depth, depth), b.col, b.cols, args->right.by_column);
            if (k == 0 && args->addend.layout)
                FOR_PARTS (m, n, count, b, args)
                    pen_fill_page(PEN_MATMUL_ADDEND, &args->addend, (b.row + m) % pen_tiles_down_all(&args->addend),
                                  b.col + n, count);
        }
    }
}

PEN_WRITER void matmul_write(const pen_matmul_args *args) {
    pen_rect cores = pen_cores();
    if (args->plan.split_rows) {
        cores.row = PEN_CONTROL->board.row;
        cores.rows = 1;
    }
    pen_group group = pen_group_join(cores, LEFT_SEMAPHORE);
    uint32_t depth = pen_tiles_across(&args->left), page_depth = args->plan.keep_left ? depth : args->plan.block_depth;
    for (uint32_t round = 0; round < rounds(args); round++) {
        block b = find_block(args, round);
        if (b.first_in_row || !args->plan.keep_left)
            for (uint32_t k = 0; k < depth; k += page_depth)
                share_page(&group, PEN_MATMUL_LEFT, &args->left, b.row, b.rows, k, extent(k, page_depth, depth), false);
        FOR_PARTS (m, n, count, b, args)
            pen_drain_page(PEN_MATMUL_OUT, &args->out, b.row + m, b.col + n, count);
    }
}

// Acquires Dest and gives it what the sums start from: a page of `cb`, if there is such a buffer.
PEN_FUNCTION pen_dst start_sums(uint32_t cb, uint32_t height, uint32_t count, uint32_t broadcast) {
    pen_dst dst = pen_dst_acquire();
    if (!pen_cb_page(cb).layout)
        return dst;
    pen_tile page = pen_cb_wait(cb);
    for (uint32_t i = 0; i < count; i++)
        pen_load_spread(pen_dst_at(dst, height, i), height, pen_tile_at(page, i), broadcast);
    pen_cb_pop(cb);
    return dst;
}

PEN_FUNCTION void finish_sums(const pen_matmul_args *args, pen_dst dst, uint32_t row, uint32_t col, uint32_t count) {
    uint32_t height = PEN_LAYOUT_HEIGHT(args->out.layout);
    if (PEN_IS_MATH && (args->addend_broadcast || args->activation))
        for (uint32_t i = 0, rows = pen_real_rows(&args->out, row); i < count; i++) {
            apply_function(args->activation, pen_dst_at(dst, height, i), rows);
            pen_zero_padding(pen_dst_at(dst, height, i), height, rows, pen_real_cols(&args->out, col + i));
        }
    pen_pack_page(PEN_MATMUL_OUT, dst, count);
}

PEN_FUNCTION void compute_block(const pen_matmul_args *args, block b) {
    const pen_matmul_plan *plan = &args->plan;
    uint32_t depth = pen_tiles_across(&args->left), height = PEN_LAYOUT_HEIGHT(args->out.layout);
    bool stays = pen_matmul_fits_dest(plan);
    pen_dst dst = 0;
    for (uint32_t k = 0; k < depth; k += plan->block_depth) {
        pen_block right = {.depth = extent(k, plan->block_depth, depth)};
        right.step_down = args->right.by_column ? 1 : b.cols;
        right.step_across = args->right.by_column ? right.depth : 1;
        bool last = k + right.depth == depth;
        pen_tile lefts = pen_tile_at(pen_cb_wait(PEN_MATMUL_LEFT), plan->keep_left ? k : 0);
        pen_tile rights = pen_cb_wait(PEN_MATMUL_RIGHT);
        FOR_PARTS (m, n, count, b, args) {
            if (k == 0)
                dst = start_sums(PEN_MATMUL_ADDEND, height, count, args->addend_broadcast);
            else if (!stays)
                dst = start_sums(PEN_MATMUL_PARTIAL, height, count, 0);
            right.first = pen_tile_at(rights, n * right.step_across);
            right.width = count;
            pen_matmul(dst, pen_tile_at(lefts, m * (plan->keep_left ? depth : right.depth)), &right);
            if (last)
                finish_sums(args, dst, b.row + m, b.col + n, count);
            else if (!stays)
                pen_pack_page(PEN_MATMUL_PARTIAL, dst, count);
        }
        pen_cb_pop(PEN_MATMUL_RIGHT);
        if (!plan->keep_left || (last && b.last_in_row))
            pen_cb_pop(PEN_MATMUL_LEFT);
    }
}

PEN_COMPUTE void matmul_compute(const pen_matmul_args *args) {
    pen_compute_init((pen_compute_options){.dest16 = args->dest16});
    pen_matmul_init(pen_real_rows(&args->out, 0), args->passes, false);
    for (uint32_t round = 0; round < rounds(args); round++)
        compute_block(args, find_block(args, round));
}
