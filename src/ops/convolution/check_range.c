#include "ops/convolution.h"
#include "ops/op.h"

extern const pen_image pen_image_check_range;

pen_status pen_lower_check_range(pen_steps *steps, const pen_tensor *tensor, pen_error *err) {
    pen_tiles tiles;
    PEN_TRY(pen_steps_bind(steps, tensor, &tiles, err));
    pen_launch launch = {.cores = pen_op_cores(steps, (uint64_t)pen_tiles_down_all(&tiles) * pen_tiles_across(&tiles)),
                         .buffers = {{tiles.layout, 1, 1}},
                         PEN_ARGUMENTS(tiles)};
    return pen_op_record(steps, &pen_image_check_range, launch, err);
}
