// What a matmul's reader fetches besides the operand and the addend: the epilogue's routine, and then one page of the
// bias for each block. All cores read these from one bank, which takes a while, and need them only after their first
// products. So the reader starts each read and goes on. No kernel writes either, so the reads need no turn.
#ifndef PEN_KERNELS_MATMUL_BACKGROUND_READS_H
#define PEN_KERNELS_MATMUL_BACKGROUND_READS_H

#include "device/kernels/common/routine.h"
#include "device/kernels/matmul/blocks.h"

typedef struct {
    uint32_t cb;    // the buffer that is being read to, or is next
    uint32_t round; // the first whose bias has not been asked for
    bool under_way;
} background_reads;

PEN_INLINE background_reads open_background(const pen_matmul_args *args) {
    return (background_reads){args->product.epilogue.words ? PEN_MATMUL_EPILOGUE : PEN_MATMUL_BIAS,
                              args->product.bias.layout ? 0 : args->plan.rounds, false};
}

PEN_INLINE bool is_unfinished(const pen_matmul_args *args, const background_reads *reads) {
    return PEN_IS_READER && (reads->under_way || reads->cb == PEN_MATMUL_EPILOGUE || reads->round < args->plan.rounds);
}

PEN_INLINE bool can_advance(const pen_matmul_args *args, const background_reads *reads) {
    if (!is_unfinished(args, reads))
        return false;
    return reads->under_way ? !PEN_COUNTER(REQS_OUTSTANDING + BACKGROUND_TAG) : pen_cb_free_pages(reads->cb);
}

// An empty block has no page.
PEN_INLINE bool read_bias(const pen_matmul_args *args, const share *mine, uint32_t round) {
    block b;
    find_block(&args->plan, mine, round, &b);
    const pen_matmul_axis *cols = &args->plan.cols;
    for (uint32_t i = 0, run = cols->banks ? 1 : b.cols; b.rows && i < b.cols; i += run)
        read_columns(args, true, pen_tile_at(pen_cb_page(PEN_MATMUL_BIAS), i).address, 0, in_order(cols, b.col + i),
                     run);
    return b.rows && b.cols;
}

// Hands on the page that has arrived, or starts reading the next.
PEN_OUTLINE void advance(const pen_matmul_args *args, const share *mine, background_reads *reads) {
    if (reads->under_way) {
        pen_wait_tagged_reads(BACKGROUND_TAG);
        pen_cb_push(reads->cb);
        *reads = (background_reads){PEN_MATMUL_BIAS, reads->round, false};
        return;
    }
    pen_tag_reads(BACKGROUND_TAG);
    if (reads->cb == PEN_MATMUL_EPILOGUE)
        routine_request(&args->product.epilogue, PEN_MATMUL_EPILOGUE);
    reads->under_way = reads->cb == PEN_MATMUL_EPILOGUE || read_bias(args, mine, reads->round++);
    pen_await_initiator(PEN_FOR_READS);
}

// Even after a stop request the math thread waits for the routine.
PEN_INLINE void close_background(const pen_matmul_args *args, const share *mine, background_reads *reads) {
    while (PEN_IS_READER && (reads->under_way || reads->cb == PEN_MATMUL_EPILOGUE))
        advance(args, mine, reads);
}

#endif
