// Pairs of formats with no routine of their own go through fp32, which holds every float format exactly.
#include "format/tile.h"

void pen_recode(const pen_routines *simd, const pen_rows *to, pen_format to_format, const pen_rows *from,
                pen_format from_format, size_t rows) {
    const pen_element_routines *elements = simd->elements;
    if (to_format == from_format) {
        elements->keep[to_format](to, from, rows);
    } else if (to_format == PEN_FP32) {
        elements->widen[from_format](to, from, rows);
    } else if (from_format == PEN_FP32) {
        elements->narrow[to_format](to, from, rows);
    } else {
        pen_scratch scratch;
        pen_rows wide = pen_dense_rows(scratch.bytes, sizeof(float));
        elements->widen[from_format](&wide, from, rows);
        elements->narrow[to_format](to, &wide, rows);
    }
}

static pen_rows half_of_tile(const uint8_t *tile, pen_tiling tiling, size_t half) {
    ptrdiff_t bytes = (ptrdiff_t)pen_element_bytes(tiling.format);
    pen_tile_steps steps = pen_steps_of(tiling.order);
    return (pen_rows){(uint8_t *)tile + half * (PEN_TILE_VALUES / 2) * bytes, steps.down * bytes, steps.right * bytes};
}

void pen_tile_encode(const pen_routines *simd, uint8_t *tile, pen_tiling tiling, const pen_rows *from,
                     pen_format format) {
    if (!pen_is_block(tiling.format)) {
        for (size_t half = 0; half < 2; half++) {
            pen_rows out = half_of_tile(tile, tiling, half), in = pen_rows_from(*from, half * PEN_FACE);
            pen_recode(simd, &out, tiling.format, &in, format, PEN_FACE);
        }
    } else if (format == PEN_FP32) {
        simd->blocks->pack_fp32(tile, tiling, from);
    } else if (format == PEN_BF16) {
        simd->blocks->pack_bf16(tile, tiling, from);
    } else {
        pen_scratch scratch;
        pen_rows wide = pen_dense_rows(scratch.bytes, sizeof(float));
        simd->elements->widen[format](&wide, from, PEN_TILE);
        simd->blocks->pack_fp32(tile, tiling, &wide);
    }
}

void pen_tile_decode(const pen_routines *simd, const pen_rows *to, pen_format format, const uint8_t *tile,
                     pen_tiling tiling) {
    if (!pen_is_block(tiling.format)) {
        for (size_t half = 0; half < 2; half++) {
            pen_rows out = pen_rows_from(*to, half * PEN_FACE), in = half_of_tile(tile, tiling, half);
            pen_recode(simd, &out, format, &in, tiling.format, PEN_FACE);
        }
    } else if (format == PEN_FP32) {
        simd->blocks->unpack_fp32(to, tile, tiling);
    } else {
        pen_scratch scratch;
        pen_rows wide = pen_dense_rows(scratch.bytes, sizeof(float));
        simd->blocks->unpack_fp32(&wide, tile, tiling);
        simd->elements->narrow[format](to, &wide, PEN_TILE);
    }
}
