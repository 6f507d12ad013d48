#include "ops/convolution/gather.h"

// The rings of both movers together take at most this part of the room for buffers.
enum { RING_SHARE = 3, LEAST_RING_ROWS = 2 };

static uint32_t own_tap(const pen_im2col_axis *axis) {
    bool keeps_places = axis->kind == PEN_AXIS_REGULAR && axis->in == axis->out && axis->stride == 1 &&
                        axis->spread == 1 && axis->offset % axis->dilation == 0;
    uint32_t tap = keeps_places ? (uint32_t)(-axis->offset / axis->dilation) : UINT32_MAX;
    return tap < axis->taps ? tap : UINT32_MAX;
}

uint32_t pen_sliding_own_tap(const pen_sliding *sliding) {
    uint32_t y = own_tap(&sliding->y), x = own_tap(&sliding->x);
    return y == UINT32_MAX || x == UINT32_MAX ? UINT32_MAX : y * sliding->x.taps + x;
}

bool pen_has_rows_for_shards(const pen_device *device, uint64_t pixels) {
    enum { LEAST_PART_OF_CORES = 3 };
    uint32_t cores = pen_device_tiles(device);
    return cores > 1 && pen_ceil_div(pixels, PEN_TILE) * LEAST_PART_OF_CORES >= cores;
}

bool pen_suits_shards(const pen_tensor *images) {
    const pen_tiles *tiles = &images->tiles;
    return tiles->batches == 1 && !tiles->by_column && pen_op_height(images) == PEN_TILE &&
           !pen_tensor_is_empty(images) && pen_has_rows_for_shards(images->device, tiles->rows);
}

// The ring should hold the rows of the image that a block's windows span, and the pixels of some blocks more.
uint32_t pen_describe_source(const pen_steps *steps, const pen_tiles *in, const pen_sliding *sliding, uint32_t chunk,
                             uint32_t rows, uint32_t planes, pen_im2col *source) {
    enum { ROWS_AHEAD = 6 };
    const pen_im2col_axis *y = &sliding->y, *x = &sliding->x;
    source->in = *in;
    source->y = *y;
    source->x = *x;
    source->pixels = pen_sliding_outputs(sliding);
    source->chunk = PEN_MIN(chunk, pen_tiles_across(in));
    uint64_t shrinking = pen_ceil_div((uint64_t)y->in * x->in, (uint64_t)y->out * x->out);
    uint64_t halo = ((uint64_t)pen_axis_reach(y) + y->stride - 1) * x->in + pen_axis_reach(x);
    uint64_t wanted = PEN_MIN(pen_ceil_div(halo, PEN_TILE) + (rows + ROWS_AHEAD) * shrinking, pen_tiles_down(in));
    uint32_t row_bytes = source->chunk * planes * PEN_LAYOUT_BYTES(in->layout) / 2, ring_rows = LEAST_RING_ROWS;
    while (ring_rows < wanted && 2 * (2 * ring_rows * row_bytes) <= steps->buffer_bytes / RING_SHARE)
        ring_rows *= 2;
    source->ring_rows = ring_rows;
    return PEN_IM2COL_RING_OFFSET + ring_rows * row_bytes;
}
