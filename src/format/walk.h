// Visiting a matrix tile by tile, in the order that suits its memory.
#ifndef PEN_FORMAT_WALK_H
#define PEN_FORMAT_WALK_H

#include "format/view.h"

// Output this large would not stay in the caches anyway, so it is written around them, as memcpy does.
enum { PEN_STREAM_BYTES = 8 << 20 };
// Input this large is unlikely to be in the nearer caches.
enum { PEN_PREFETCH_BYTES = 512 << 10 };

// A job whose arguments and values have been checked, and whose matrix is not empty.
typedef struct {
    pen_routines simd;
    pen_view matrix;
    pen_format format; // of the matrix
    uint8_t *tiles;
    pen_tiling tiling;
    pen_tiled_size size;
    bool prefetch, stream;
} pen_tile_job;

void pen_walk_tilize(const pen_tile_job *job);
void pen_walk_untilize(const pen_tile_job *job);

#endif
