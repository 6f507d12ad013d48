// What each number format is, and where a tile keeps its values.
#ifndef PEN_FORMAT_TRAITS_H
#define PEN_FORMAT_TRAITS_H

#include <stdbool.h>

#include "penrose/format.h"

enum {
    PEN_FORMATS = PEN_BOOL + 1, // but for the quantized ones
    PEN_TILE_VALUES = PEN_TILE * PEN_TILE,
    PEN_TILE_EXPONENTS = PEN_TILE_VALUES / PEN_FACE, // a block float has one for every 16 values
    PEN_MAX_ELEMENT_BYTES = 4,
    PEN_MAX_TILE_BYTES = PEN_TILE_VALUES * PEN_MAX_ELEMENT_BYTES,
};

typedef enum { PEN_NUMBER_FLOAT, PEN_NUMBER_BLOCK, PEN_NUMBER_SIGNED, PEN_NUMBER_UNSIGNED } pen_format_kind;

typedef struct {
    const char *name;
    pen_format_kind kind;
    unsigned bits;       // of one value, without a shared exponent
    uint32_t not_finite; // a float is Inf or NaN when all these bits are set
} pen_format_traits;

extern const pen_format_traits pen_formats[PEN_FORMATS];

static inline bool pen_is_block(pen_format format) {
    return pen_formats[format].kind == PEN_NUMBER_BLOCK;
}

static inline bool pen_is_integer(pen_format format) {
    return pen_formats[format].kind == PEN_NUMBER_SIGNED || pen_formats[format].kind == PEN_NUMBER_UNSIGNED;
}

// Counted in values, within the upper or the lower half of a tile.
typedef struct {
    ptrdiff_t down;  // from one row to the next
    ptrdiff_t right; // from column 0 to column 16
} pen_tile_steps;

static inline pen_tile_steps pen_steps_of(pen_tile_order order) {
    return order == PEN_FACE_ORDER ? (pen_tile_steps){PEN_FACE, PEN_FACE * PEN_FACE}
                                   : (pen_tile_steps){PEN_TILE, PEN_FACE};
}

// The place of a row's first value in its tile.
static inline size_t pen_row_start(pen_tile_steps steps, size_t row) {
    return row / PEN_FACE * (PEN_TILE_VALUES / 2) + row % PEN_FACE * (size_t)steps.down;
}

// Each refuses what a caller of the public functions may have made up.
pen_status pen_check_element_format(pen_format format, pen_error *err);
pen_status pen_check_order(pen_tile_order order, pen_error *err);

#endif
