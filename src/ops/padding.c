// Clearing the padding of a tensor that something other than an op has written.
#include "device/kernels/layout/clear_padding.h"
#include "ops/op.h"

extern const pen_image pen_image_clear_padding;

pen_status pen_lower_clear_padding(pen_steps *steps, const pen_tensor *tensor, pen_error *err) {
    enum { TILE_VALUES = PEN_TILE * PEN_TILE };
    pen_clear_padding_args args = {tensor->storage->tiles};
    // The kernel only moves bytes, so it takes the formats that the other ops do not.
    args.tensor.layout &= ~(pen_layout)PEN_LAYOUT_RARE;
    uint32_t tile_bytes = PEN_LAYOUT_BYTES(pen_layout_of(tensor->spec.format, PEN_TILE));
    args.exponent_bytes = pen_element_bytes(tensor->spec.format) ? 0 : TILE_VALUES / PEN_FACE;
    args.value_bits = (tile_bytes - args.exponent_bytes) * 8 / TILE_VALUES;
    pen_launch launch = {.cores = pen_op_cores(steps, pen_tiles_down_all(&args.tensor)),
                         .buffers = {{args.tensor.layout, 1, 1}},
                         PEN_ARGUMENTS(args)};
    return pen_op_record(steps, &pen_image_clear_padding, launch, err);
}
