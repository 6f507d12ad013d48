#include "ops/strided.h"

#include <string.h>

#include "base/arith.h"

pen_strided pen_strided_of(const pen_tensor_spec *spec) {
    pen_strided view = {spec->rank};
    for (size_t i = spec->rank, stride = 1; i--; stride *= spec->shape[i]) {
        view.shape[i] = spec->shape[i];
        view.strides[i] = stride;
    }
    return view;
}

pen_strided pen_strided_transposed(const pen_tensor_spec *spec) {
    pen_strided view = pen_strided_of(spec), swapped = view;
    if (view.rank == 1)
        return (pen_strided){PEN_SHAPE(view.shape[0], 1), .strides = {1, 1}};
    for (uint32_t back = 0; view.rank && back < 2; back++) {
        swapped.shape[view.rank - 1 - back] = view.shape[view.rank - 2 + back];
        swapped.strides[view.rank - 1 - back] = view.strides[view.rank - 2 + back];
    }
    return swapped;
}

pen_strided pen_strided_broadcast(const pen_tensor_spec *spec, const pen_tensor_spec *shape) {
    pen_strided whole = pen_strided_of(spec), view = pen_strided_of(shape);
    for (uint32_t back = 1; back <= view.rank; back++) {
        bool repeats = back > whole.rank || whole.shape[whole.rank - back] == 1;
        view.strides[view.rank - back] = repeats ? 0 : whole.strides[whole.rank - back];
    }
    return view;
}

// Adds an innermost dimension. False if there is no room for it.
static bool append(pen_strided *view, size_t extent, size_t stride) {
    if (extent == 1)
        return true;
    if (view->rank && view->strides[view->rank - 1] == extent * stride)
        extent *= view->shape[--view->rank];
    if (view->rank == PEN_MAX_RANK)
        return false;
    view->shape[view->rank] = extent;
    view->strides[view->rank++] = stride;
    return true;
}

pen_strided pen_strided_simplified(const pen_strided *view) {
    pen_strided simple = {.offset = view->offset};
    for (uint32_t i = 0; i < view->rank; i++)
        append(&simple, view->shape[i], view->strides[i]);
    return simple;
}

bool pen_strided_equal(const pen_strided *a, const pen_strided *b) {
    pen_strided x = pen_strided_simplified(a), y = pen_strided_simplified(b);
    return x.rank == y.rank && x.offset == y.offset && memcmp(x.shape, y.shape, sizeof x.shape) == 0 &&
           memcmp(x.strides, y.strides, sizeof x.strides) == 0;
}

bool pen_strided_is_reshape(const pen_strided *view, uint64_t values) {
    return pen_strided_equal(view, &(pen_strided){PEN_SHAPE(values), .strides = {1}});
}

// A number in the first view's result has a digit for each of that view's dimensions. Views compose if the second one's
// steps never carry from one digit into the next.
typedef struct {
    pen_strided view;
    size_t place[PEN_MAX_RANK];   // the value of a 1 in each digit
    size_t highest[PEN_MAX_RANK]; // that each digit reaches
} digits;

// Appends a dimension of the second view, cut into pieces that each move one digit.
static bool append_pieces(digits *first, size_t extent, size_t stride, pen_strided *both) {
    if (extent == 1 || !stride)
        return append(both, extent, 0);
    uint32_t digit = 0;
    while (digit < first->view.rank && first->place[digit] > stride)
        digit++;
    if (digit == first->view.rank || stride % first->place[digit])
        return false;
    size_t step = stride / first->place[digit], base = first->view.shape[digit], piece = extent;
    if (step * (extent - 1) >= base) {
        piece = base / step;
        if (base % step || piece < 2 || extent % piece || !append_pieces(first, extent / piece, stride * piece, both))
            return false;
    }
    first->highest[digit] += step * (piece - 1);
    return first->highest[digit] < base && append(both, piece, step * first->view.strides[digit]);
}

bool pen_strided_compose(const pen_strided *first, const pen_strided *second, pen_strided *both) {
    digits number = {pen_strided_simplified(first)};
    pen_strided steps = pen_strided_simplified(second), made = {.offset = first->offset};
    for (size_t i = number.view.rank, place = 1; i--; place *= number.view.shape[i]) {
        number.place[i] = place;
        number.highest[i] = second->offset / place % number.view.shape[i];
        made.offset += number.highest[i] * number.view.strides[i];
    }
    for (uint32_t i = 0; i < steps.rank; i++)
        if (!append_pieces(&number, steps.shape[i], steps.strides[i], &made))
            return false;
    *both = made;
    return true;
}

bool pen_strided_window(const pen_tensor *tensor, const pen_strided *view, const pen_tensor_spec *result,
                        pen_window *window) {
    const pen_tiles *tiles = &tensor->tiles;
    size_t cols = result->rank ? result->shape[result->rank - 1] : 1, all_rows = pen_spec_values(result) / cols;
    size_t rows = result->rank > 1 ? result->shape[result->rank - 2] : 1, height = PEN_LAYOUT_HEIGHT(tiles->layout);
    size_t col = view->offset % tiles->cols, row = view->offset / tiles->cols, row_in_matrix = row % tiles->rows;
    pen_strided block = {PEN_SHAPE(all_rows, cols), .strides = {tiles->cols, 1}, view->offset};
    if (!pen_strided_equal(view, &block) || col % PEN_TILE || row_in_matrix % height || col + cols > tiles->cols)
        return false;
    // The window may have padding only where the tensor has.
    bool has_its_matrices = rows == tiles->rows && !row_in_matrix;
    bool ends_a_matrix = rows == all_rows && row_in_matrix + rows == tiles->rows;
    bool is_full = rows % height == 0 && (tiles->rows % height == 0 || row_in_matrix + all_rows <= tiles->rows);
    if ((cols % PEN_TILE && col + cols != tiles->cols) || !(has_its_matrices || ends_a_matrix || is_full))
        return false;
    *window = (pen_window){result->rank, .tile_row = row / tiles->rows * pen_tiles_down(tiles) + row_in_matrix / height,
                           .tile_col = col / PEN_TILE};
    memcpy(window->shape, result->shape, sizeof window->shape);
    return true;
}
