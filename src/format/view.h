// A matrix with its strides in bytes, and copies between such matrices.
#ifndef PEN_FORMAT_VIEW_H
#define PEN_FORMAT_VIEW_H

#include <stdlib.h>

#include "base/arith.h"
#include "format/routines.h"

typedef struct {
    uint8_t *data;
    size_t rows, cols;
    ptrdiff_t down, across; // bytes to the next row and to the next column
    size_t bytes;           // of an element
} pen_view;

static inline uint8_t *pen_view_at(const pen_view *view, size_t row, size_t col) {
    return view->data + (ptrdiff_t)row * view->down + (ptrdiff_t)col * view->across;
}

// Up to `rows` x `cols` elements from (row, col), which is inside the view.
static inline pen_view pen_view_part(const pen_view *view, size_t row, size_t col, size_t rows, size_t cols) {
    return (pen_view){pen_view_at(view, row, col),
                      PEN_MIN(rows, view->rows - row),
                      PEN_MIN(cols, view->cols - col),
                      view->down,
                      view->across,
                      view->bytes};
}

static inline pen_view pen_view_transposed(const pen_view *view) {
    return (pen_view){view->data, view->cols, view->rows, view->across, view->down, view->bytes};
}

static inline bool pen_view_has_dense_rows(const pen_view *view) {
    return view->across == (ptrdiff_t)view->bytes;
}

// Whether memory is best walked down the columns.
static inline bool pen_view_is_column_major(const pen_view *view) {
    if (view->cols == 1)
        return view->rows > 1 && view->down == (ptrdiff_t)view->bytes;
    return view->rows > 1 && !pen_view_has_dense_rows(view) && labs(view->down) < labs(view->across);
}

static inline uint32_t pen_load_bits(const uint8_t *element, size_t bytes) {
    uint32_t word;
    uint16_t half;
    switch (bytes) {
    case 1: return *element;
    case 2: memcpy(&half, element, sizeof half); return half;
    default: memcpy(&word, element, sizeof word); return word;
    }
}

// Checks a caller's matrix: its format, and that every element has an address.
pen_status pen_view_of(const pen_matrix *matrix, pen_view *view, pen_error *err);

// For a view that is to be written: whether its strides could give two elements one address.
bool pen_view_overlaps_itself(const pen_view *view);

// Whether `bytes` at `data` reach in between the view's lowest and highest address.
bool pen_view_overlaps(const pen_view *view, const void *data, size_t bytes);

// The views have one shape and element size.
void pen_view_copy(const pen_view *to, const pen_view *from);

// Finds an element that matches, the first in memory order.
bool pen_view_find(const pen_routines *simd, const pen_view *view, pen_pattern pattern, size_t *row, size_t *col);

#endif
