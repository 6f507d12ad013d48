#include "format/view.h"

#include "base/error.h"
#include "base/gcd.h"

// The stride in bytes, added to `span`. With one element or none along an axis, its stride means nothing.
static bool measure_axis(size_t count, ptrdiff_t stride, size_t bytes, ptrdiff_t *step, ptrdiff_t *span) {
    ptrdiff_t reach;
    *step = (ptrdiff_t)bytes;
    return count <= 1 ||
           !(__builtin_mul_overflow(stride, bytes, step) || __builtin_mul_overflow(*step, count - 1, &reach) ||
             reach == PTRDIFF_MIN || __builtin_add_overflow(*span, labs(reach), span));
}

pen_status pen_view_of(const pen_matrix *matrix, pen_view *view, pen_error *err) {
    PEN_TRY(pen_check_element_format(matrix->format, err));
    pen_view v = {matrix->data, matrix->rows, matrix->cols, .bytes = pen_element_bytes(matrix->format)};
    ptrdiff_t span = (ptrdiff_t)v.bytes;
    if (!measure_axis(v.rows, matrix->row_stride, v.bytes, &v.down, &span) ||
        !measure_axis(v.cols, matrix->col_stride, v.bytes, &v.across, &span))
        return pen_fail(err, PEN_ERR_RANGE, "a %zux%zu matrix with strides %td and %td is too large to address", v.rows,
                        v.cols, matrix->row_stride, matrix->col_stride);
    if (!v.data && v.rows && v.cols)
        return pen_fail(err, PEN_ERR_ARGUMENT, "the %zux%zu matrix has no data", v.rows, v.cols);
    *view = v;
    return PEN_OK;
}

bool pen_view_overlaps_itself(const pen_view *view) {
    size_t down = (size_t)labs(view->down), across = (size_t)labs(view->across);
    if (!down || !across)
        return true;
    // The fewest rows and columns that cover the same distance.
    size_t divisor = pen_gcd(down, across);
    return across / divisor < view->rows && down / divisor < view->cols;
}

bool pen_view_overlaps(const pen_view *view, const void *data, size_t bytes) {
    size_t last_row = view->rows - 1, last_col = view->cols - 1;
    uintptr_t low = (uintptr_t)pen_view_at(view, view->down < 0 ? last_row : 0, view->across < 0 ? last_col : 0);
    uintptr_t high = (uintptr_t)pen_view_at(view, view->down < 0 ? 0 : last_row, view->across < 0 ? 0 : last_col);
    return (uintptr_t)data < high + view->bytes && low < (uintptr_t)data + bytes;
}

static inline void copy_elements(pen_view to, pen_view from, size_t bytes) {
    for (size_t row = 0; row < to.rows; row++)
        for (size_t col = 0; col < to.cols; col++)
            memcpy(pen_view_at(&to, row, col), pen_view_at(&from, row, col), bytes);
}

void pen_view_copy(const pen_view *to, const pen_view *from) {
    if (pen_view_has_dense_rows(to) && pen_view_has_dense_rows(from)) {
        for (size_t row = 0; row < to->rows; row++)
            memcpy(pen_view_at(to, row, 0), pen_view_at(from, row, 0), to->cols * to->bytes);
        return;
    }
    switch (to->bytes) { // a constant size makes each copy one load and one store
    case 1: copy_elements(*to, *from, 1); break;
    case 2: copy_elements(*to, *from, 2); break;
    default: copy_elements(*to, *from, 4); break;
    }
}

static bool find_by_rows(const pen_routines *simd, const pen_view *view, pen_pattern pattern, size_t *row,
                         size_t *col) {
    for (size_t r = 0; r < view->rows; r++) {
        size_t c = 0;
        if (pen_view_has_dense_rows(view))
            c = simd->memory->skip_unlike(pen_view_at(view, r, 0), view->cols, view->bytes, pattern);
        for (; c < view->cols; c++) {
            if ((pen_load_bits(pen_view_at(view, r, c), view->bytes) & pattern.mask) == pattern.bits) {
                *row = r;
                *col = c;
                return true;
            }
        }
    }
    return false;
}

bool pen_view_find(const pen_routines *simd, const pen_view *view, pen_pattern pattern, size_t *row, size_t *col) {
    if (!pen_view_is_column_major(view))
        return find_by_rows(simd, view, pattern, row, col);
    pen_view columns = pen_view_transposed(view);
    return find_by_rows(simd, &columns, pattern, col, row);
}
