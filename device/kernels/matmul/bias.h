// A matmul's bias: the reader fetches one page of it for each block, and the matrix unit adds it after the products.
#ifndef PEN_KERNELS_MATMUL_BIAS_H
#define PEN_KERNELS_MATMUL_BIAS_H

#include "device/kernels/matmul/blocks.h"

// All cores read from the one bank that has the bias, which takes a while. So the reader does not wait for these reads.
typedef struct {
    uint32_t round; // the first whose reads have not started
    bool under_way;
} bias_reads;

PEN_INLINE bias_reads open_bias(const pen_matmul_args *args) {
    return (bias_reads){PEN_IS_READER && args->product.bias.layout ? 0 : args->plan.rounds, false};
}

PEN_INLINE bool has_bias_left(const pen_matmul_args *args, const bias_reads *bias) {
    return PEN_IS_READER && (bias->under_way || bias->round < args->plan.rounds);
}

PEN_INLINE bool can_advance_bias(const pen_matmul_args *args, const bias_reads *bias) {
    if (!has_bias_left(args, bias))
        return false;
    return bias->under_way ? !PEN_COUNTER(REQS_OUTSTANDING + BIAS_TAG) : pen_cb_free_pages(PEN_MATMUL_BIAS);
}

// Hands on the page that has arrived, or starts reading the next. No kernel writes a bias, so this needs no turn.
PEN_OUTLINE void advance_bias(const pen_matmul_args *args, const share *mine, bias_reads *bias) {
    if (bias->under_way) {
        pen_wait_tagged_reads(BIAS_TAG);
        pen_cb_push(PEN_MATMUL_BIAS);
        bias->under_way = false;
        return;
    }
    block b;
    find_block(&args->plan, mine, bias->round++, &b);
    if (!b.rows || !b.cols)
        return;
    const pen_matmul_axis *cols = &args->plan.cols;
    pen_tag_reads(BIAS_TAG);
    for (uint32_t i = 0, run = cols->banks ? 1 : b.cols; i < b.cols; i += run)
        pen_read_tiles(pen_tile_at(pen_cb_page(PEN_MATMUL_BIAS), i), &args->product.bias, 0, in_order(cols, b.col + i),
                       run, PEN_ALONG_ROW);
    pen_await_initiator(PEN_FOR_READS);
    bias->under_way = true;
}

// Adds the first row of SrcB, and zeros in SrcA, to every row of a tile: of its left faces, and then of its right ones.
PEN_INLINE void add_row(pen_dst tile, uint32_t height) {
    pen_thread_write(PEN_THD_DEST_OFFSET, tile);
#pragma unroll
    for (uint32_t face = 0; face <= PEN_FACE_ROWS; face += PEN_FACE_ROWS) {
        const uint32_t add = PEN_INSN(ELWADD, .broadcast = PEN_BROADCAST_ROW, .add_dst = 1);
#pragma unroll
        for (uint32_t group = 1; group < PEN_TILE_WIDTH / PEN_MATRIX_ROWS; group++)
            if (height > 1)
                pen_push(add | PEN_INSN(ELWADD, .dst = face + pen_matmul_row_of(group), .addr_mod = PEN_ADDR_MOD_NONE));
        pen_push(add | PEN_INSN(ELWADD, .dst = face, .addr_mod = PEN_NEXT_ANY));
    }
    PEN_PUSH(SETRWC, .mask = PEN_RWC_SRCB);
}

// For the unpack and math threads, after products.
PEN_OUTLINE void add_bias(const block *b, const subblock *s, uint32_t height) {
    pen_tile bias = pen_tile_at(pen_cb_wait(PEN_MATMUL_BIAS), s->n);
    if (PEN_IS_MATH) {
        pen_matrix_begin();
        pen_matmul_move(PEN_NEXT_ANY, PEN_FACE_ROWS, 0);
    }
    for (uint32_t n = 0; n < s->cols; n++)
        if (PEN_IS_UNPACK) {
            pen_unpack_zeros(PEN_UNPACKER_A, true);
            pen_unpack_tile(PEN_UNPACKER_B, pen_tile_at(bias, n), PEN_TO_SOURCE);
        } else if (PEN_IS_MATH) {
            for (uint32_t m = 0; m < s->rows; m++)
                add_row(pen_dst_at(s->dst, height, m * s->cols + n), height);
            pen_release_sources(PEN_SRC_BOTH, 0);
        }
    if (PEN_IS_MATH)
        pen_thread_write(PEN_THD_DEST_OFFSET, 0);
    if (s->m + s->rows == b->rows && s->n + s->cols == b->cols)
        pen_cb_pop(PEN_MATMUL_BIAS);
}

#endif
