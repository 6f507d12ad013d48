// The output is the input, and then out[row][indices[row][col]] takes or adds source[row][col]. The core that owns a
// segment goes through all of its row's indices in order, so duplicates give the same bits on any board.
#include "device/kernels/layout/segment_kernel.h"

PEN_INLINE void scatter_row(const pen_scatter_args *args, group g, group part, uint32_t row) {
    pen_tile out = row_in(PEN_SEGMENT_OUT, g, row), source = row_in(PEN_SEGMENT_SOURCE, part, row);
    const uint32_t *indices = VALUES_OF(uint32_t, row_in(PEN_SEGMENT_INDICES, part, row));
    uint32_t extent = args->out.cols, mode = args->mode;
    bool halves = has_halves(&args->out), wraps = args->wraps;
    for (uint32_t i = 0; i < part.cols; i++) {
        uint32_t index = indices[i];
        if (!resolve_index(&index, extent, wraps) || (index -= g.col) >= g.cols)
            continue;
        if (halves) {
            VALUES_OF(uint16_t, out)[index] = VALUES_OF(uint16_t, source)[i];
            continue;
        }
        uint32_t *to = VALUES_OF(uint32_t, out) + index, value = VALUES_OF(uint32_t, source)[i];
        *to = mode == PEN_SCATTER_STORES        ? value
              : mode == PEN_SCATTER_ADDS_FLOATS ? add_floats(*to, value)
                                                : *to + value;
    }
}

PEN_WRITER void scatter_write(const pen_scatter_args *args) {
    PEN_FOR_MY_ITEMS (number, pen_segment_groups(&args->segments)) {
        group g = find_group(&args->segments, number);
        read_group(PEN_SEGMENT_OUT, &args->in, g);
        for (group part = {g.row, g.rows, 0, 0}; (part.cols = pen_min(args->index_cols, args->indices.cols - part.col));
             part.col += part.cols) {
            read_group(PEN_SEGMENT_INDICES, &args->indices, part);
            read_group(PEN_SEGMENT_SOURCE, &args->source, part);
            pen_wait_reads();
            for (uint32_t row = 0; row < g.rows; row++)
                scatter_row(args, g, part, row);
        }
        write_group(&args->out, g);
    }
}
