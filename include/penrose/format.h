// Tiles and number formats on the host. Pure functions; docs/formats.md gives the byte layouts and rounding rules.
#ifndef PENROSE_FORMAT_H
#define PENROSE_FORMAT_H

#include <stddef.h>
#include <stdint.h>

#include "penrose/status.h"

enum { PEN_TILE = 32, PEN_FACE = 16 }; // a tile is 32x32 values, as four 16x16 faces

typedef enum {
    PEN_FP32,
    PEN_BF16,
    PEN_FP16,
    PEN_BFP8,
    PEN_BFP4,
    PEN_BFP2,
    PEN_E4M3,
    PEN_E5M2,
    PEN_INT8,
    PEN_UINT8,
    PEN_UINT16,
    PEN_INT32,
    PEN_UINT32,
} pen_format;

// A matrix in host memory. Strides count elements, so swapping rows with cols and the two strides transposes it.
typedef struct {
    void *data;
    pen_format format; // of an element; not a block float
    size_t rows, cols;
    ptrdiff_t row_stride, col_stride;
} pen_matrix;

PEN_API const char *pen_format_name(pen_format format);
PEN_API pen_status pen_format_parse(const char *name, pen_format *format, pen_error *err);
PEN_API size_t pen_tile_bytes(pen_format format);

// Writes `matrix` as tiles of `format`, row-major over the matrix and padded with zeros.
PEN_API pen_status pen_tilize(const pen_matrix *matrix, pen_format format, void *tiles, size_t tiles_bytes,
                              pen_error *err);

// The reverse: fills `matrix` and drops the padding.
PEN_API pen_status pen_untilize(const void *tiles, size_t tiles_bytes, pen_format format, const pen_matrix *matrix,
                                pen_error *err);

#endif
