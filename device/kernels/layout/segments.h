// What the host tells the kernels that go through plain rows a value at a time: gather, scatter and scan.
//
// The rows are cut into segments, and a core takes the same segment of a few rows at a time.
#ifndef PEN_KERNELS_SEGMENTS_H
#define PEN_KERNELS_SEGMENTS_H

#include "hw/protocol.h"

enum { PEN_SEGMENT_OUT, PEN_SEGMENT_INDICES, PEN_SEGMENT_SOURCE };

typedef struct {
    uint32_t rows, cols;
    uint32_t group_rows, segment_cols; // the second is a multiple of 32
} pen_segments;

static inline uint32_t pen_segments_across(const pen_segments *segments) {
    return (segments->cols - 1) / segments->segment_cols + 1;
}

static inline uint32_t pen_segment_groups(const pen_segments *segments) {
    return ((segments->rows - 1) / segments->group_rows + 1) * pen_segments_across(segments);
}

typedef struct {
    pen_segments segments; // of the output
    pen_tiles in, indices, out;
    uint32_t wraps;      // negative indices count from the end
    uint32_t shares_row; // one row of indices serves all
    uint32_t reads_rows; // whole rows of the input come into L1; else each value is read by itself
} pen_gather_args;

typedef enum { PEN_SCATTER_STORES, PEN_SCATTER_ADDS_INTEGERS, PEN_SCATTER_ADDS_FLOATS } pen_scatter_mode;

typedef struct {
    pen_segments segments; // of the output
    pen_tiles in, indices, source, out;
    uint32_t wraps, mode;
    uint32_t index_cols; // that are in L1 at a time
} pen_scatter_args;

typedef enum { PEN_SCAN_ADDS_INTEGERS, PEN_SCAN_ADDS_FLOATS, PEN_SCAN_FINDS_LARGEST, PEN_SCAN_COUNTS } pen_scan_mode;

// All values have 32 bits. PEN_SCAN_COUNTS has no input, and gives 0, 1, 2 and so on.
typedef struct {
    pen_segments segments;
    pen_tiles in, out;
    pen_tiles carries; // if it has a layout: for each row and segment, the sum up to that segment's end
    uint32_t mode;
    uint32_t reduces; // the output has a row for each segment of each row, with only that segment's last result
    uint32_t order;   // values are compared as unsigned, after an exclusive or with this
} pen_scan_args;

#endif
