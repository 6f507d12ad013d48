// The steps of the kernels that go through plain rows a value at a time (device/kernels/layout/segments.h).
#ifndef PEN_OPS_SEGMENTS_H
#define PEN_OPS_SEGMENTS_H

#include "device/kernels/layout/segments.h"
#include "ops/op.h"

// Cuts the rows of a tensor into segments of `cols`. A group's rows share the cores evenly, and each takes `row_bytes`
// of L1.
static inline pen_segments pen_cut_segments(const pen_steps *steps, const pen_tiles *tiles, uint32_t cols,
                                            uint64_t row_bytes) {
    enum { GROUP_BYTES = 256 << 10, MOST_ROWS = 64 };
    pen_segments segments = {tiles->batches * tiles->rows, tiles->cols, 1, cols};
    uint64_t each = pen_ceil_div(pen_segment_groups(&segments), pen_device_tiles(steps->device));
    uint64_t most = PEN_MIN(PEN_MAX(GROUP_BYTES / row_bytes, 1), MOST_ROWS);
    segments.group_rows = PEN_MIN(pen_ceil_div(each, pen_ceil_div(each, most)), segments.rows);
    return segments;
}

// A buffer for so many columns of a group's rows.
static inline pen_buffer pen_segment_buffer(const pen_segments *segments, const pen_tiles *tiles, uint32_t cols) {
    return (pen_buffer){tiles->layout, segments->group_rows * pen_ceil_div(cols, PEN_TILE), 1};
}

#endif
