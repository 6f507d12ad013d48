// What the host tells a kernel that gathers windows of images. docs/convolution.md has a drawing.
//
// Images are a matrix with a row for each pixel and a column for each channel. A *tap* is one place in a window. For
// each tap, a kernel gathers the matrix whose row i is the input pixel that output pixel i has at that tap.
#ifndef PEN_KERNELS_IM2COL_H
#define PEN_KERNELS_IM2COL_H

#include "hw/protocol.h"

typedef enum {
    PEN_AXIS_REGULAR,  // (output * stride + tap * dilation + offset) / spread, where that is a whole number
    PEN_AXIS_ADAPTIVE, // from floor(output * in / out) up to ceil((output + 1) * in / out)
    PEN_AXIS_TABLE,    // a pen_tap for each tap and output, in that order
} pen_axis_kind;

// Which input coordinate each output coordinate has at each tap. One outside [0, in) is padding.
typedef struct {
    uint32_t in, out, taps;
    int32_t stride, dilation, offset;
    uint32_t spread;
    uint32_t kind;
} pen_im2col_axis;

// Of a regular axis: how far a window's last pixel lies from its first, and where the first window starts.
static inline uint32_t pen_axis_reach(const pen_im2col_axis *axis) {
    return (axis->taps - 1) * (uint32_t)(axis->dilation < 0 ? -axis->dilation : axis->dilation);
}

static inline int32_t pen_axis_origin(const pen_im2col_axis *axis) {
    return axis->offset - (axis->dilation < 0 ? (int32_t)pen_axis_reach(axis) : 0);
}

typedef struct {
    int32_t input;
    float weight;
} pen_tap;

typedef struct {
    pen_tiles in; // full tiles of 16- or 32-bit values; a matrix for each group of channels
    pen_im2col_axis y, x;
    uint32_t pixels;             // of the output, in all images
    uint32_t fill;               // a whole word of the value that padding has
    uint32_t table, table_bytes; // in DRAM's bank 0, for at most one axis
    uint16_t ring_rows;          // rows of tiles that a mover's ring holds: a power of 2, or 0 if it needs none
    uint16_t chunk;              // tiles of channels that are gathered together
    uint32_t shard_rows;         // of the output, for a kernel that keeps channels apart and follows its shards; or 0
} pen_im2col;

// A mover's page of the ring's buffer has a face of padding, a part of the table, and then the ring.
enum {
    PEN_IM2COL_FILL_BYTES = 1024,
    PEN_IM2COL_TABLE_BYTES = 4096,
    PEN_IM2COL_MOST_ROWS = 4,
    PEN_IM2COL_MOST_CHUNK = 4
};
enum { PEN_IM2COL_RING_OFFSET = PEN_IM2COL_FILL_BYTES + PEN_IM2COL_TABLE_BYTES };

// The kernel that only gathers. Its output has a matrix for each tap.
enum { PEN_UNFOLD_PAGES, PEN_UNFOLD_RING };

typedef struct {
    pen_im2col source;
    pen_tiles out;
} pen_unfold_args;

#endif
