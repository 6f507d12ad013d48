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

static void encode_elements(const pen_routines *simd, uint8_t *tile, pen_tiling tiling, const pen_rows *from,
                            pen_format format) {
    for (size_t row = 0; row < PEN_TILE; row += PEN_FACE) {
        pen_rows in = *from, out = pen_tile_rows(tile, tiling, row);
        in.data = pen_run(from, row, 0);
        in.ahead += in.ahead ? row * PEN_TILE * pen_element_bytes(format) : 0;
        pen_recode(simd, &out, tiling.format, &in, format, PEN_FACE);
    }
}

// The tile may start within a cache line, which must be filled in one go. So it is written in its own order: a face at
// a time, with two of its rows as the two runs.
static void stream_elements(const pen_routines *simd, uint8_t *tile, pen_tiling tiling, const pen_rows *from,
                            pen_format format) {
    enum { FACES = 4, FACE_VALUES = PEN_FACE * PEN_FACE, PAIRS = PEN_FACE / 2 };
    pen_rows out = pen_dense_rows(tile, pen_element_bytes(tiling.format));
    out.stream = true;
    if (tiling.order == PEN_ROW_ORDER) {
        pen_recode(simd, &out, tiling.format, from, format, PEN_TILE);
        return;
    }
    pen_rows in = {.down = 2 * from->down, .right = from->down, .ahead = from->ahead, .beside = from->beside};
    const size_t face_bytes = in.ahead ? FACE_VALUES * pen_element_bytes(format) : 0;
    for (size_t face = 0; face < FACES; face++) {
        in.data = pen_run(from, face / 2 * PEN_FACE, face % 2);
        pen_recode(simd, &out, tiling.format, &in, format, PAIRS);
        out.data = pen_run(&out, PAIRS, 0);
        in.ahead += face_bytes;
    }
}

void pen_tile_encode(const pen_routines *simd, uint8_t *tile, pen_tiling tiling, const pen_rows *from,
                     pen_format format, bool stream) {
    if (!pen_is_block(tiling.format)) {
        (stream ? stream_elements : encode_elements)(simd, tile, tiling, from, format);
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

pen_rows pen_tile_rows(const uint8_t *tile, pen_tiling tiling, size_t row) {
    ptrdiff_t bytes = (ptrdiff_t)pen_element_bytes(tiling.format);
    pen_tile_steps steps = pen_steps_of(tiling.order);
    return (pen_rows){(uint8_t *)tile + pen_row_start(steps, row) * (size_t)bytes, .down = steps.down * bytes,
                      .right = steps.right * bytes};
}

void pen_tile_decode(const pen_routines *simd, const pen_rows *to, pen_format format, const uint8_t *tile,
                     pen_tiling tiling, uintptr_t ahead) {
    if (!pen_is_block(tiling.format)) {
        for (size_t row = 0; row < PEN_TILE; row += PEN_FACE) {
            pen_rows out = *to, in = pen_tile_rows(tile, tiling, row);
            out.data = pen_run(to, row, 0);
            in.ahead = ahead ? ahead + (uintptr_t)(in.data - tile) : 0;
            pen_recode(simd, &out, format, &in, tiling.format, PEN_FACE);
        }
        return;
    }
    pen_prefetch(ahead, 0, pen_tile_bytes(tiling.format));
    if (format == PEN_FP32) {
        simd->blocks->unpack_fp32(to, tile, tiling);
    } else if (format == PEN_BF16) {
        simd->blocks->unpack_bf16(to, tile, tiling);
    } else {
        pen_scratch scratch;
        pen_rows wide = pen_dense_rows(scratch.bytes, sizeof(float));
        simd->blocks->unpack_fp32(&wide, tile, tiling);
        simd->elements->narrow[format](to, &wide, PEN_TILE);
    }
}
