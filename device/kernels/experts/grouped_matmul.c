// Blocks of rows that are grouped by expert, times each expert's matrix. A job is one slice of one matrix's columns:
// its core reads the slice once, unless no token chose that expert, and streams the expert's blocks past it.
#include "device/kernels/experts/experts.h"
#include "device/kernels/matmul/range_check.h"

typedef struct {
    uint32_t expert, slice;
    uint32_t first_block, end_block;
    uint32_t first_col, cols;
} job;

// Even after a stop request, since the three compute threads must all find the same jobs.
PEN_INLINE void await_starts(void) {
    do
        pen_fence();
    while (!PEN_WORD(pen_semaphore(0)));
    pen_fence();
}

PEN_INLINE uint32_t start_of(uint32_t expert) {
    return PEN_WORD(pen_cb_page(PEN_GROUPED_STARTS).address + expert * sizeof(uint32_t));
}

// False if the job has no blocks.
PEN_INLINE bool find_job(const pen_grouped_matmul_args *args, uint32_t index, job *j) {
    j->expert = index / args->slices;
    j->slice = index % args->slices;
    j->first_block = start_of(j->expert);
    j->end_block = start_of(j->expert + 1);
    j->first_col = j->slice * args->slice_cols;
    j->cols = pen_min(args->slice_cols, pen_tiles_across(&args->out) - j->first_col);
    return j->first_block < j->end_block;
}

PEN_INLINE uint32_t count_jobs(const pen_grouped_matmul_args *args) {
    return args->weights.batches * args->slices;
}

PEN_READER void grouped_matmul_read(const pen_grouped_matmul_args *args) {
    pen_read_tiles(pen_cb_page(PEN_GROUPED_STARTS), &args->starts, 0, 0, pen_tiles_across(&args->starts),
                   PEN_ALONG_ROW);
    pen_wait_reads();
    pen_word_set(pen_semaphore(0), 1);
    uint32_t depth = pen_tiles_across(&args->left);
    job j;
    PEN_FOR_MY_ITEMS (index, count_jobs(args)) {
        if (!find_job(args, index, &j))
            continue;
        pen_tile slice = pen_cb_reserve(PEN_GROUPED_WEIGHTS);
        for (uint32_t i = 0; i < j.cols; i++) {
            uint32_t col = (i + pen_core_index()) % j.cols; // so that the cores start in different banks
            pen_read_tiles(pen_tile_at(slice, col * depth), &args->weights, j.expert * depth, j.first_col + col, depth,
                           PEN_ALONG_COLUMN);
            pen_wait_reads();
        }
        pen_cb_push(PEN_GROUPED_WEIGHTS);
        for (uint32_t block = j.first_block; block < j.end_block; block++)
            for (uint32_t k = 0; k < depth; k += args->page_tiles)
                pen_fill_page(PEN_GROUPED_LEFT, &args->left, block, k, pen_min(args->page_tiles, depth - k));
    }
}

// The output has room for the most blocks that the choices could make. The rest are zeros, for the ops that follow.
PEN_INLINE void clear_spare_blocks(const pen_grouped_matmul_args *args) {
    uint32_t used = start_of(args->weights.batches), across = pen_tiles_across(&args->out);
    pen_tile zeros = pen_cb_page(PEN_GROUPED_ZEROS);
    pen_zero_tiles(zeros, 1);
    pen_publish();
    PEN_FOR_MY_ITEMS (tile, (pen_tiles_down(&args->out) - used) * across)
        pen_write_tiles(&args->out, used + tile / across, tile % across, zeros, 1);
}

PEN_WRITER void grouped_matmul_write(const pen_grouped_matmul_args *args) {
    await_starts();
    clear_spare_blocks(args);
    job j;
    PEN_FOR_MY_ITEMS (index, count_jobs(args))
        for (find_job(args, index, &j); j.first_block < j.end_block; j.first_block++)
            pen_drain_page(PEN_GROUPED_OUT, &args->out, j.first_block, j.first_col, j.cols);
}

PEN_INLINE void multiply_block(const pen_grouped_matmul_args *args, const job *j, pen_tile weights) {
    uint32_t depth = pen_tiles_across(&args->left);
    pen_dst dst = pen_dst_acquire();
    for (uint32_t k = 0; k < depth; k += args->page_tiles) {
        uint32_t tiles = pen_min(args->page_tiles, depth - k);
        pen_tile left = pen_cb_wait(PEN_GROUPED_LEFT);
        pen_matmul(dst, left, &(pen_block){pen_tile_at(weights, k), tiles, j->cols, 1, depth, false});
        check_operand(left, slice_of(tiles, (checkers){j->slice, args->slices}), dst);
        pen_cb_pop(PEN_GROUPED_LEFT);
    }
    pen_pack_page(PEN_GROUPED_OUT, dst, j->cols);
}

PEN_COMPUTE void grouped_matmul_compute(const pen_grouped_matmul_args *args) {
    pen_compute_init((pen_compute_options){.whole = true});
    pen_matmul_init(PEN_TILE_WIDTH, args->passes, false);
    open_verdict();
    await_starts();
    job j;
    PEN_FOR_MY_ITEMS (index, count_jobs(args)) {
        if (!find_job(args, index, &j))
            continue;
        pen_tile weights = pen_cb_wait(PEN_GROUPED_WEIGHTS);
        for (uint32_t block = j.first_block; block < j.end_block; block++)
            multiply_block(args, &j, weights);
        pen_cb_pop(PEN_GROUPED_WEIGHTS);
    }
    close_verdict();
}
