// What the host tells the copy kernel, which fills a tensor with values that it picks from others, bit for bit.
//
// The output's values are numbered in row-major order. Such a number is split into digits, as an index into a view's
// shape is, and the digits times their strides give the number of a value in the source. Padding, concatenation and
// look-up by indices are variations on that.
#ifndef PEN_KERNELS_COPY_H
#define PEN_KERNELS_COPY_H

#include "hw/protocol.h"

enum { PEN_COPY_OUT, PEN_COPY_STAGING, PEN_COPY_INDICES };
enum { PEN_COPY_DIGITS = 8, PEN_COPY_SOURCES = 5 };

// The dimensions of a tensor's storage.
enum { PEN_COPY_COL, PEN_COPY_ROW, PEN_COPY_BATCH, PEN_COPY_DIMS };

// The axes of a page of the output: along a row, down a column, and from one of its layers to the next.
enum { PEN_COPY_ACROSS, PEN_COPY_DOWN, PEN_COPY_DEEP, PEN_COPY_AXES };

enum {
    PEN_COPY_HEADER_BYTES = 64,        // before the tiles of a page of the output
    PEN_COPY_LIST_BYTES = 8 << 10,     // of a staging page: its list of blocks
    PEN_COPY_STAGED_BYTES = 136 << 10, // and its source tiles
    PEN_COPY_STAGING_PAGES = 3,
    PEN_COPY_MOST_LAYERS = 32,
};

// Outside [begin, end), the output is the constant `fill`.
typedef struct {
    uint32_t extent, begin, end;
    int32_t stride;
} pen_copy_digit;

// What one step along an axis does: it adds `unit` to the output's number and `digit_step` to one digit, and moves by
// `step` along one dimension of the source. If it changes several digits, `digit_step` is UINT32_MAX.
typedef struct {
    uint32_t unit, digit_step;
    int32_t step;
    uint8_t digit, dim;
    uint16_t period; // the values of the page that a step passes, so that as many interleaved runs make up the axis
} pen_copy_axis;

typedef enum {
    PEN_COPY_PLAIN,
    PEN_COPY_JOINS,   // the special digit runs through the sources in turn; later strides are for an extent of 1
    PEN_COPY_INDEXED, // it numbers the values of `indices`, and that value takes its place
    PEN_COPY_SHIFTED, // `first` is added to it
} pen_copy_mode;

// Where no block could have two rows, and a row's values are consecutive ones of the source, a copy goes by rows. In
// the simplest case each row of the output is the row of one matrix that its index names.
enum { PEN_COPY_BY_ROWS = 1, PEN_COPY_BY_INDEXED_ROWS };

typedef struct {
    pen_tiles tiles;
    uint32_t end; // where the special digit leaves this source; or the extent that indices must stay below
} pen_copy_source;

typedef struct {
    pen_tiles out;
    pen_copy_digit digits[PEN_COPY_DIGITS]; // innermost first
    uint32_t offset, fill;                  // the second is a whole word of the value
    uint8_t rank, mode, special;
    uint8_t value_bytes; // 0 for block floats, which move as whole tiles only

    // The output is `layers` layers of `shape`, one after another along `layer_dim`. A page has `page_shape` of each of
    // `page_layers` layers; its width is whole tiles, and so is its height unless the copy goes by rows.
    pen_copy_axis axes[PEN_COPY_AXES];
    uint32_t shape[PEN_COPY_DIMS], layers, pages;
    uint16_t page_shape[2], page_layers;
    uint8_t layer_dim;
    uint8_t by_rows; // 0, or PEN_COPY_BY_ROWS, or PEN_COPY_BY_INDEXED_ROWS

    union {
        pen_copy_source sources[PEN_COPY_SOURCES];
        struct {
            pen_copy_source table;
            pen_tiles indices;
            uint32_t wraps; // negative indices count from the end
            pen_dynamic first;
        };
    };
} pen_copy_args;

_Static_assert(sizeof(pen_copy_args) <= PEN_ARGUMENT_BYTES, "a step must hold the arguments");

#endif
