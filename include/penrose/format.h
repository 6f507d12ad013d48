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
    PEN_BOOL, // a byte on the host, which is true unless it is 0
    // GGUF's quantized formats, which penrose/quantized.h converts. They have no tiles on the host.
    PEN_Q4_0,
    PEN_Q4_1,
    PEN_Q5_0,
    PEN_Q5_1,
    PEN_Q8_0,
    PEN_Q2_K,
    PEN_Q3_K,
    PEN_Q4_K,
    PEN_Q5_K,
    PEN_Q6_K,
    PEN_IQ4_NL,
    PEN_IQ4_XS,
    PEN_MXFP4,
} pen_format;

// A matrix in host memory. Strides count elements, so swapping rows with cols and the two strides transposes it.
typedef struct {
    void *data;
    pen_format format; // of an element; not a block float
    size_t rows, cols;
    ptrdiff_t row_stride, col_stride;
} pen_matrix;

// Names are in lower case, as "bfp8". A value that is no format is "unknown".
PEN_API const char *pen_format_name(pen_format format);
PEN_API pen_status pen_format_parse(const char *name, pen_format *format, pen_error *err);

// With a block float's exponents; 0 for a quantized format, and for a value that is no format.
PEN_API size_t pen_tile_bytes(pen_format format);

// Writes `matrix` as tiles of `format`, row-major over the matrix and padded with zeros.
PEN_API pen_status pen_tilize(const pen_matrix *matrix, pen_format format, void *tiles, size_t tiles_bytes,
                              pen_error *err);

// The reverse: fills `matrix` and drops the padding.
PEN_API pen_status pen_untilize(const void *tiles, size_t tiles_bytes, pen_format format, const pen_matrix *matrix,
                                pen_error *err);

// How a tile's 1,024 values follow each other. pen_tilize and pen_untilize use the first.
typedef enum {
    PEN_FACE_ORDER, // four row-major faces: top left, top right, bottom left, bottom right
    PEN_ROW_ORDER,  // 32 rows of 32
} pen_tile_order;

typedef struct {
    pen_format format;
    pen_tile_order order;
} pen_tiling;

// pen_tilize and pen_untilize, in either order of values.
PEN_API pen_status pen_tilize_as(const pen_matrix *matrix, pen_tiling tiling, void *tiles, size_t tiles_bytes,
                                 pen_error *err);
PEN_API pen_status pen_untilize_as(const void *tiles, size_t tiles_bytes, pen_tiling tiling, const pen_matrix *matrix,
                                   pen_error *err);

// One strip: the 32 rows of `matrix` from row 32 * `strip`, or as many as are left. `tiles` holds that strip alone.
PEN_API pen_status pen_tilize_strip(const pen_matrix *matrix, size_t strip, pen_tiling tiling, void *tiles,
                                    size_t tiles_bytes, pen_error *err);
PEN_API pen_status pen_untilize_strip(const void *tiles, size_t tiles_bytes, pen_tiling tiling,
                                      const pen_matrix *matrix, size_t strip, pen_error *err);

// What a matrix takes as tiles.
typedef struct {
    size_t strips, tiles_per_strip, tiles;
    size_t strip_bytes, bytes;
} pen_tiled_size;

// Fails with PEN_ERR_RANGE if the bytes would be too many to address.
PEN_API pen_status pen_tiled_size_of(size_t rows, size_t cols, pen_format format, pen_tiled_size *size, pen_error *err);

// Where element (row, col) of a rows x cols matrix lies: it is value `index % 1024` of tile `index / 1024`.
PEN_API pen_status pen_tiled_index(size_t rows, size_t cols, pen_tile_order order, size_t row, size_t col,
                                   size_t *index, pen_error *err);

// 1, 2 or 4; 0 for a block float or a quantized format, and for a value that is no format.
PEN_API size_t pen_element_bytes(pen_format format);

// Converts `count` consecutive elements; neither format is a block float. Floats round to nearest, ties to even.
// A value that an integer format cannot hold exactly is refused. As a bool, whatever is not zero is true.
PEN_API pen_status pen_convert(const void *from, pen_format from_format, void *to, pen_format to_format, size_t count,
                               pen_error *err);

#endif
