// What the lowerings that gather windows share.
#ifndef PEN_OPS_CONVOLUTION_GATHER_H
#define PEN_OPS_CONVOLUTION_GATHER_H

#include "ops/convolution.h"
#include "ops/op.h"

// A mover gathers `chunk` tiles of channels for up to `rows` rows of the output's tiles at a time, and its ring has
// `planes` for each of those tiles. Gives the bytes of a mover's memory.
uint32_t pen_describe_source(const pen_steps *steps, const pen_tiles *in, const pen_sliding *sliding, uint32_t chunk,
                             uint32_t rows, uint32_t planes, pen_im2col *source);

// A page for each mover.
static inline pen_buffer pen_ring_buffer(uint32_t bytes) {
    pen_buffer ring = pen_op_scratch(bytes);
    ring.pages = 2;
    return ring;
}

// Gives the axis of kind PEN_AXIS_TABLE its taps, and `source` the table. The steps keep that.
pen_status pen_tabulate(pen_steps *steps, const pen_resampling *how, pen_sliding *sliding, pen_im2col *source,
                        pen_error *err);

#endif
