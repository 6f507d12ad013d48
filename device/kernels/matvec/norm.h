// What the leader's compute threads do to the left row: its RMS norm, and the scaling that quantized weights need.
//
// The values of a row lie in order in L1, and so do those of a full tile's faces. So each 1,024 values of the row, a
// chunk, go through Dest as if they were a full tile, and fill all of the SFPU's lanes.
#ifndef PEN_KERNELS_MATVEC_NORM_H
#define PEN_KERNELS_MATVEC_NORM_H

#include "device/kernels/matvec/matvec.h"
#include "device/kernels/quantized/left.h"

enum { CHUNK_ROWS = 4 * PEN_FACE_ROWS }; // of Dest

// For a mover: fills the last chunk of a buffer with zeros, after a row of such tiles.
PEN_INLINE void pad_chunk(uint32_t cb, const pen_tiles *row) {
    uint32_t tiles = pen_tiles_across(row);
    pen_zero_tiles(pen_tile_at((pen_tile){pen_cb_page(cb).address, row->layout}, tiles), -tiles % PEN_TILE_WIDTH);
}

// Moves the thread's offset in Dest through the first `rows` rows of a chunk, four at a time.
#define FOR_CHUNK_PAIRS(dst, rows)                                                          \
    for (uint32_t aim = pen_offset_instruction(dst), end = aim + pen_min(rows, CHUNK_ROWS); \
         aim < end ? (pen_push(aim), true) : (pen_push(pen_offset_instruction(0)), false); aim += PEN_SFPU_ROWS)

#define SQUARES PEN_PAIR_OF(PEN_V2, PEN_V3)
#define SCALE PEN_V2

PEN_INLINE void find_scale(const pen_matvec_args *args) {
    pen_sfpu_add(PEN_V0, PEN_V2, PEN_V3);
    pen_sfpu_row_sum(PEN_V0);
    pen_sfpu_reduce_rows(false);
    pen_sfpu_set(PEN_T0, args->inverse_length);
    pen_sfpu_horner(PEN_V0, PEN_T0, args->epsilon);
    pen_sfpu_rsqrt(PEN_V0);
    if (IS_QUANTIZED)
        pen_sfpu_mul_short(PEN_V0, LEFT_SCALE);
    pen_sfpu_copy(SCALE, PEN_V0);
}

// The chunk of the norm's weight is the next tile of Dest.
PEN_INLINE void scale_chunk(pen_dst dst, uint32_t rows, bool has_weight, bool rounds) {
    pen_sfpu_begin();
    if (rounds)
        prepare_rounding();
    FOR_CHUNK_PAIRS (dst, rows) {
        pen_sfpu_load(PEN_PAIR, 0);
        pen_sfpu_mul(PEN_PAIR, PEN_PAIR, SCALE);
        if (has_weight) {
            pen_sfpu_load(PEN_T0_PAIR, CHUNK_ROWS);
            pen_sfpu_mul(PEN_PAIR, PEN_PAIR, PEN_T0_PAIR);
        }
        if (rounds)
            round_for_one_pass();
        pen_sfpu_store(0, PEN_PAIR);
    }
}

// The squares are summed from the last chunk to the first, which is then still in Dest to be scaled.
PEN_OUTLINE void prepare_row(const pen_matvec_args *args) {
    uint32_t rows = pen_tiles_across(&args->left) * (PEN_TILE_WIDTH / PEN_FACE_WIDTH);
    uint32_t chunks = pen_div_up(rows, CHUNK_ROWS);
    bool has_weight = args->norm_weight.layout, normalizes = !IS_QUANTIZED || args->normalizes;
    pen_tile normed = {pen_cb_page(PEN_MATVEC_LEFT).address, pen_cb_page(PEN_MATVEC_NORMED).layout};
    pen_dst dst = pen_dst_acquire();
    if (has_weight)
        pen_load_tile(dst + CHUNK_ROWS, pen_cb_wait(PEN_MATVEC_NORM_WEIGHT));
    if (PEN_IS_MATH)
        pen_sfpu_copy(SQUARES, PEN_ZERO);
    pen_tile row = pen_cb_wait(PEN_MATVEC_UNNORMED);
    for (uint32_t chunk = normalizes ? chunks : 1; chunk--;) {
        pen_load_tile(dst, pen_tile_at(row, chunk));
        if (!PEN_IS_MATH || !normalizes)
            continue;
        pen_sfpu_begin();
        FOR_CHUNK_PAIRS (dst, rows - chunk * CHUNK_ROWS) {
            pen_sfpu_load(PEN_PAIR, 0);
            pen_sfpu_mad(SQUARES, PEN_PAIR, PEN_PAIR, SQUARES);
        }
    }
    if (PEN_IS_MATH && normalizes)
        find_scale(args);
    else if (PEN_IS_MATH)
        pen_sfpu_set(SCALE, LEFT_SCALE);
    for (uint32_t chunk = 0; chunk < chunks; chunk++) {
        if (chunk) {
            dst = pen_dst_acquire();
            pen_load_tile(dst, pen_tile_at(row, chunk));
            if (has_weight)
                pen_load_tile(dst + CHUNK_ROWS, pen_tile_at(pen_cb_page(PEN_MATVEC_NORM_WEIGHT), chunk));
        }
        if (PEN_IS_MATH)
            scale_chunk(dst, rows - chunk * CHUNK_ROWS, has_weight, IS_QUANTIZED && args->rounds_left);
        pen_dst_commit();
        pen_pack_tile(pen_tile_at(normed, chunk), dst);
        if (chunk + 1 == chunks)
            pen_cb_push(PEN_MATVEC_NORMED);
        pen_dst_release();
    }
}

#endif
