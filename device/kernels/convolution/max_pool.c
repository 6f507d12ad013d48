// The maximum of each window of bf16, from patches. A block is one tile, which shares its half of Dest with three taps.
#include "device/kernels/convolution/blocks.h"
#include "device/kernels/convolution/maximum.h"
#include "device/kernels/convolution/patch.h"

PEN_INLINE void move_data(const pen_convolution_args *args) {
    walk w;
    open_walk(&w, args);
    if (w.first_row == w.end_row)
        return;
    if (PEN_IS_WRITER)
        routine_fetch(&args->product.epilogue, PEN_MATMUL_EPILOGUE);
    else
        pen_await_buffers();
    patch_loader p;
    open_loader(&p, args);
    pen_await_turn();
    stored_block before = {0};
    while (next_block(&w) && next_page(&w)) {
        load_patch(&p, &w);
        if (PEN_IS_WRITER)
            before = store_earlier_block(&args->product, &w, before);
    }
    if (PEN_IS_WRITER)
        store_block(&args->product, before);
}

PEN_READER void max_pool_read(const pen_convolution_args *args) {
    move_data(args);
}

PEN_WRITER void max_pool_write(const pen_convolution_args *args) {
    move_data(args);
}

enum { TILE_ROWS = 4 * PEN_FACE_ROWS, MOST_TAPS = 3 };

// From SrcB's planes to a tile's faces.
PEN_INLINE void move_window(pen_dst tile) {
    pen_push(pen_offset_instruction(tile));
#pragma unroll
    for (uint32_t row = 0; row < TILE_ROWS; row += 4)
        PEN_PUSH(MOVB2D, .dst = pen_mirror_row(row), .src = row, .mode = PEN_MOVB2D_4_ROWS,
                 .addr_mod = PEN_ADDR_MOD_NONE);
    pen_release_sources(PEN_SRC_B, 0);
}

PEN_OUTLINE void take_taps(pen_dst dst, uint32_t taps, bool starts, bool may_be_nan) {
    pen_matrix_begin();
    for (uint32_t i = 1; i <= taps; i++)
        move_window(dst + i * TILE_ROWS);
    pen_sfpu_begin();
    if (taps == MOST_TAPS && !may_be_nan)
        keep_largest(dst, TILE_ROWS, TILE_ROWS, MOST_TAPS, starts, false);
    else if (taps == MOST_TAPS)
        keep_largest(dst, TILE_ROWS, TILE_ROWS, MOST_TAPS, starts, true);
    else if (taps == 2)
        keep_largest(dst, TILE_ROWS, TILE_ROWS, 2, starts, true);
    else
        keep_largest(dst, TILE_ROWS, TILE_ROWS, 1, starts, true);
}

PEN_INLINE void unpack_taps(windows *u, const walk *w) {
    begin_windows(u, w);
    tap_walk tap = first_tap(u, 0);
    for (uint32_t i = 0; i < w->taps; i++) {
        point_at_tap(u, &tap);
        unpack_window(u, 0);
    }
    unpack_whole_tiles();
    end_windows(u, w);
}

// Only a routine's rounding keeps NaN, so there is one if the input may have any. It runs on the math thread.
PEN_INLINE void finish_maximum(const pen_product *product, const walk *w, pen_dst dst, tile_rows shard) {
    finisher f = finisher_of(product);
    if (PEN_IS_MATH)
        finish_tile(&f, dst, pen_min(PEN_TILE_WIDTH, product->out.rows - w->row * PEN_TILE_WIDTH),
                    pen_real_cols(&product->out, w->col));
    tile_rows to = reserve_output(shard, w);
    pen_dst_commit();
    if (PEN_IS_PACK)
        pack_finished(&f, to.first, dst, 1, 0);
    pen_dst_release();
    if (!shard.pitch)
        pen_cb_push(PEN_MATMUL_OUT);
}

PEN_COMPUTE void max_pool_compute(const pen_convolution_args *args) {
    const pen_product *product = &args->product;
    walk w;
    open_walk(&w, args);
    if (w.first_row == w.end_row)
        return;
    pen_compute_init((pen_compute_options){0});
    windows u;
    if (PEN_IS_UNPACK)
        open_windows(&u, args);
    routine_open(&product->epilogue, PEN_MATMUL_EPILOGUE);
    tile_rows shard = own_shard(&product->out, &w, PEN_IS_PACK ? PEN_OUT_IN_PLACE : 0);
    while (next_block(&w) && next_page(&w)) {
        if (PEN_IS_UNPACK) {
            unpack_taps(&u, &w);
            continue;
        }
        pen_dst dst = pen_dst_acquire();
        for (uint32_t tap = 0; PEN_IS_MATH && tap < w.taps; tap += MOST_TAPS)
            take_taps(dst, pen_min(w.taps - tap, MOST_TAPS), !tap, product->epilogue.words);
        finish_maximum(product, &w, dst, shard);
    }
}
