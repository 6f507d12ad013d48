// One tile, from and to 32 rows of elements.
#ifndef PEN_FORMAT_TILE_H
#define PEN_FORMAT_TILE_H

#include "format/routines.h"

// A tile's worth of any format.
typedef struct {
    _Alignas(PEN_CACHE_LINE) uint8_t bytes[PEN_MAX_TILE_BYTES];
} pen_scratch;

// Up to 32 rows between two float formats, or between matrix and tile in one format.
void pen_recode(const pen_routines *simd, const pen_rows *to, pen_format to_format, const pen_rows *from,
                pen_format from_format, size_t rows);

// With `stream`, `tile` is a multiple of PEN_STREAM_ALIGNMENT.
void pen_tile_encode(const pen_routines *simd, uint8_t *tile, pen_tiling tiling, const pen_rows *from,
                     pen_format format, bool stream);

// The rows from `row` to the end of its half of a tile, which is not of a block float.
pen_rows pen_tile_rows(const uint8_t *tile, pen_tiling tiling, size_t row);

// Meanwhile prefetches the tile at `ahead`, unless that is 0.
void pen_tile_decode(const pen_routines *simd, const pen_rows *to, pen_format format, const uint8_t *tile,
                     pen_tiling tiling, uintptr_t ahead);

#endif
