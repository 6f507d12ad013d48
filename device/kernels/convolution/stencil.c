// Depthwise convolution, pooling and resizing: each channel's taps are combined on the SFPU, in fp32 and in order.
#include "device/kernels/convolution/stencil.h"

#include "device/kernels/convolution/gather.h"
#include "device/kernels/convolution/maximum.h"
#include "device/kernels/matmul/epilogue.h"

// The reader and the writer.

// Of the first tap that is not padding.
PEN_INLINE uint32_t first_input(gatherer *g, const pen_im2col_axis *axis, uint32_t output) {
    for (uint32_t tap = 0; tap < axis->taps; tap++)
        if (input_at(g, axis, output, tap) < axis->in)
            return input_at(g, axis, output, tap);
    return 0;
}

// The maximum starts from the first tap, so that has the index of the first pixel that is not padding.
PEN_INLINE uint32_t index_at(gatherer *g, position at, uint32_t tap) {
    const pen_im2col_axis *y = &g->source.y, *x = &g->source.x;
    if (!tap)
        return first_input(g, y, at.y) * x->in + first_input(g, x, at.x);
    return input_at(g, y, at.y, tap / x->taps) * x->in + input_at(g, x, at.x, tap % x->taps);
}

PEN_INLINE uint32_t weight_at(gatherer *g, position at, uint32_t tap) {
    bool is_y = g->source.y.kind == PEN_AXIS_TABLE;
    return PEN_WORD(&look_up(g, is_y ? &g->source.y : &g->source.x, is_y ? at.y : at.x, tap)->weight);
}

PEN_INLINE void bring_companion(const pen_stencil_args *args, gatherer *g, const item *it, uint32_t tap) {
    pen_tile page = pen_cb_reserve(PEN_MATMUL_RIGHT);
    if (args->mode == PEN_STENCIL_DEPTHWISE)
        return pen_read_tiles(page, &args->product.right, tap, it->col, it->cols, PEN_ALONG_ROW);
    position at = position_of(&g->source, it->row * PEN_TILE_WIDTH);
    for (uint32_t row = 0; row < PEN_TILE_WIDTH; row++, move_on(&g->source, &at, 1))
        PEN_WORD(page.address + pen_group_at(row) * PEN_FACE_WIDTH * sizeof(float)) =
            args->mode == PEN_STENCIL_ARGMAX ? index_at(g, at, tap) : weight_at(g, at, tap);
}

PEN_INLINE void bring_item(const pen_stencil_args *args, gatherer *g, const item *it) {
    bool has_companions = PEN_IS_READER && args->mode != PEN_STENCIL_MAXIMUM;
    if (PEN_IS_READER && args->product.bias.layout)
        pen_fill_page(PEN_MATMUL_BIAS, &args->product.bias, 0, it->col, it->cols);
    choose_item(g, it);
    for (uint32_t tap = 0, taps = g->source.y.taps * g->source.x.taps; tap < taps; tap++) {
        if (has_companions)
            bring_companion(args, g, it, tap);
        gather_tap(g, reserve_side(g, PEN_STENCIL_TAPS), tap);
        push_side(g, PEN_STENCIL_TAPS);
        if (has_companions)
            pen_cb_push(PEN_MATMUL_RIGHT);
    }
}

// Only the first column of such a tile counts, but all of it is unpacked, and so must have been written.
PEN_INLINE void fill_columns_buffer(const gatherer *g) {
    const pen_cursor *buffer = &PEN_SELF->cursors[PEN_MATMUL_RIGHT];
    aim_at_self();
    copy_each(buffer->start, face_bytes(g), g->memory, 0, face_bytes(g), (buffer->end - buffer->start) / face_bytes(g));
    pen_wait_reads();
}

PEN_READER void stencil_read(const pen_stencil_args *args) {
    gatherer g;
    open_side(&g, &args->source, PEN_STENCIL_RING);
    if (args->mode == PEN_STENCIL_RESAMPLE || args->mode == PEN_STENCIL_ARGMAX)
        fill_columns_buffer(&g);
    for (item it = my_items(&g.source); next_item(&g.source, &it);)
        bring_item(args, &g, &it);
}

PEN_OUTLINE void store_item(const pen_stencil_args *args, const item *it) {
    pen_drain_page(PEN_MATMUL_OUT, &args->product.out, it->row, it->col, it->cols);
    if (args->mode == PEN_STENCIL_ARGMAX)
        pen_drain_page(PEN_STENCIL_INDICES, &args->indices, it->row, it->col, it->cols);
}

// It stores each item after gathering the next.
PEN_WRITER void stencil_write(const pen_stencil_args *args) {
    gatherer g;
    routine_fetch(&args->product.epilogue, PEN_MATMUL_EPILOGUE);
    open_side(&g, &args->source, PEN_STENCIL_RING);
    item before = {0};
    for (item it = my_items(&g.source); next_item(&g.source, &it); before = it) {
        bring_item(args, &g, &it);
        if (before.cols)
            store_item(args, &before);
    }
    if (before.cols)
        store_item(args, &before);
}

// The compute threads.

// Dest, in its rows. Each has a chunk of tiles.
enum { TILE_ROWS = 4 * PEN_FACE_ROWS, CHUNK_ROWS = PEN_STENCIL_CHUNK * TILE_ROWS };
enum { RESULTS = 0, INDICES = CHUNK_ROWS, TAP = 2 * CHUNK_ROWS, COMPANION = 3 * CHUNK_ROWS };

#define SECOND_PAIR PEN_PAIR_OF(PEN_V2, PEN_V3)
#define THIRD_PAIR PEN_PAIR_OF(PEN_T0, PEN_T1)

PEN_OUTLINE void add_weighted(uint32_t tiles, bool starts) {
    for (uint32_t at = 0; at < tiles * TILE_ROWS; at += PEN_SFPU_ROWS) {
        pen_push(pen_offset_instruction(at));
        pen_sfpu_load(SECOND_PAIR, TAP);
        pen_sfpu_load(THIRD_PAIR, COMPANION);
        if (starts) {
            pen_sfpu_mul(PEN_PAIR, SECOND_PAIR, THIRD_PAIR);
        } else {
            pen_sfpu_load(PEN_PAIR, RESULTS);
            pen_sfpu_mad(PEN_PAIR, SECOND_PAIR, THIRD_PAIR, PEN_PAIR);
        }
        pen_sfpu_store(RESULTS, PEN_PAIR);
    }
    pen_push(pen_offset_instruction(0));
}

// Stores `index` in the lanes where `a` differs from `b`, or with PEN_SFPSETCC_ZERO equals it. It overwrites `a`.
PEN_INLINE void store_index_where(pen_vreg index, pen_vreg a, pen_vreg b, uint32_t condition) {
    PEN_PUSH(SFPXOR, .vd = a, .vc = b);
    PEN_PUSH(SFPSETCC, .vc = a, .mod1 = condition);
    pen_sfpu_store_bits(INDICES, index);
    pen_sfpu_end_if();
}

// Before keep_largest: takes the tap's index where its value is larger than all before, or NaN.
PEN_OUTLINE void keep_index(uint32_t tiles, bool starts) {
    const pen_vreg value = PEN_V0, before = PEN_V1, larger = PEN_V2, smaller = PEN_V3, index = PEN_V4, nan = PEN_T0;
    pen_sfpu_begin();
    pen_sfpu_set(nan, __builtin_nanf(""));
    pen_sfpu_add(nan, nan, PEN_ZERO);
    for (uint32_t at = 0; at < tiles * TILE_ROWS; at += PEN_SFPU_ODD_COLUMNS) {
        pen_push(pen_offset_instruction(at));
        pen_sfpu_load(index, COMPANION);
        if (starts) {
            pen_sfpu_store_bits(INDICES, index);
            continue;
        }
        load_comparable(value, TAP, true);
        pen_sfpu_load(before, RESULTS);
        pen_sfpu_copy(smaller, before);
        pen_sfpu_copy(larger, value);
        pen_sfpu_order(smaller, larger);
        store_index_where(index, before, larger, PEN_SFPSETCC_NONZERO);
        store_index_where(index, value, nan, PEN_SFPSETCC_ZERO);
    }
    pen_push(pen_offset_instruction(0));
}

// A page has a row for each tile, or one column for all.
PEN_OUTLINE void load_spread(pen_dst to, uint32_t cb, uint32_t tiles, uint32_t broadcast) {
    pen_tile page = pen_cb_wait(cb);
    for (uint32_t i = 0; i < tiles; i++)
        pen_load_spread(to + i * TILE_ROWS, PEN_TILE_WIDTH, pen_tile_at(page, broadcast == PEN_BROADCAST_ROW ? i : 0),
                        broadcast);
    pen_cb_pop(cb);
}

PEN_INLINE void take_tap(uint32_t mode, uint32_t tiles, bool starts) {
    pen_load_tiles(TAP, pen_cb_wait(PEN_STENCIL_TAPS), tiles);
    pen_cb_pop(PEN_STENCIL_TAPS);
    if (mode != PEN_STENCIL_MAXIMUM)
        load_spread(COMPANION, PEN_MATMUL_RIGHT, tiles,
                    mode == PEN_STENCIL_DEPTHWISE ? PEN_BROADCAST_ROW : PEN_BROADCAST_COLUMN);
    if (!PEN_IS_MATH)
        return;
    if (mode == PEN_STENCIL_ARGMAX)
        keep_index(tiles, starts);
    pen_sfpu_begin();
    if (mode >= PEN_STENCIL_MAXIMUM)
        keep_largest(RESULTS, tiles * TILE_ROWS, TAP - RESULTS, 1, starts, true);
    else
        add_weighted(tiles, starts);
}

// The indices go first, since bf16 results change how the packer reads Dest.
PEN_INLINE void finish_item(const pen_stencil_args *args, const item *it) {
    const pen_tiles *out = &args->product.out;
    uint32_t rows = pen_real_rows(out, it->row), indices = args->mode == PEN_STENCIL_ARGMAX ? it->cols : 0;
    for (uint32_t i = 0; i < indices; i++)
        pen_zero_padding(INDICES + i * TILE_ROWS, PEN_TILE_WIDTH, rows, pen_real_cols(out, it->col + i));
    pen_tile page = pen_cb_reserve(PEN_MATMUL_OUT);
    pen_dst_commit();
    if (indices) {
        pen_tile to = pen_cb_reserve(PEN_STENCIL_INDICES);
        for (uint32_t i = 0; i < indices; i++)
            pen_pack_tile(pen_tile_at(to, i), INDICES + i * TILE_ROWS);
        pen_cb_push(PEN_STENCIL_INDICES);
    }
    if (PEN_IS_PACK) {
        finisher f = finisher_of(&args->product);
        for (uint32_t i = 0; i < it->cols; i++)
            finish_tile(&f, RESULTS + i * TILE_ROWS, rows, pen_real_cols(out, it->col + i));
        pack_finished(&f, page, RESULTS, it->cols, TILE_ROWS);
    }
    pen_dst_release();
    pen_cb_push(PEN_MATMUL_OUT);
}

PEN_COMPUTE void stencil_compute(const pen_stencil_args *args) {
    pen_compute_init((pen_compute_options){.whole = true});
    if (PEN_IS_PACK)
        open_epilogue(&args->product);
    uint32_t mode = args->mode, taps = args->source.y.taps * args->source.x.taps;
    bool has_bias = args->product.bias.layout;
    for (item it = my_items(&args->source); next_item(&args->source, &it);) {
        pen_dst_acquire();
        if (has_bias)
            load_spread(RESULTS, PEN_MATMUL_BIAS, it.cols, PEN_BROADCAST_ROW);
        for (uint32_t tap = 0; tap < taps; tap++)
            take_tap(mode, it.cols, !tap && !has_bias);
        finish_item(args, &it);
    }
}
