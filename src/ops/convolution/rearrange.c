// The steps that give a convolution's operands the forms that its kernel takes.
#include "device/kernels/convolution/rearrange.h"

#include "ops/convolution.h"
#include "ops/op.h"
#include "ops/strided.h"

extern const pen_image pen_image_band, pen_image_pixel_blocks;

pen_status pen_lower_band(pen_steps *steps, pen_tensor *out, const pen_tensor *weight, pen_error *err) {
    pen_band_args args;
    PEN_TRY(pen_op_bind_as(steps, weight, PEN_TILE, &args.weight, err));
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    pen_launch launch = {PEN_ARGUMENTS(args),
                         .cores = pen_op_cores_for(steps, (uint64_t)args.out.batches * pen_tiles_across(&args.out))};
    launch.buffers[PEN_BAND_ROWS] = launch.buffers[PEN_BAND_TILE] = (pen_buffer){args.out.layout, 1, 1};
    return pen_op_record(steps, &pen_image_band, launch, err);
}

static uint32_t count_channels(const pen_tensor *images) {
    return pen_op_extent(images, PEN_FIRST_BATCH);
}

static uint32_t side_of_blocks(const pen_tensor *out, const pen_tensor *in) {
    return out->tiles.cols == 4 * count_channels(in) ? 2 : 4;
}

static uint32_t count_slab_tiles(const pen_tensor *in) {
    return count_channels(in) * pen_ceil_div(pen_tiles_across(&in->tiles), 2) + 1;
}

bool pen_view_takes_blocks(const pen_tensor *out, const pen_tensor *in, const pen_strided *view) {
    enum { MOST_SLAB_TILES = 64, RUN = 4 };
    pen_layout layout = pen_layout_of(PEN_BF16, PEN_TILE);
    if (in->spec.format != PEN_BF16 || out->spec.format != PEN_BF16 || in->tiles.layout != layout ||
        out->tiles.layout != layout || in->tiles.by_column || out->tiles.batches > 1 ||
        out->tiles.cols > PEN_BLOCKS_MOST_VALUES || pen_device_tiles(in->device) < 2 || pen_op_overlap(out, in))
        return false;
    size_t channels = count_channels(in), side = side_of_blocks(out, in), height = in->tiles.rows,
           width = in->tiles.cols;
    pen_strided blocks = {PEN_SHAPE(in->tiles.batches / channels, height / side, width / side, channels, side, side),
                          {channels * height * width, side * width, side, height * width, width, 1}};
    return out->tiles.cols == channels * side * side && width / side % RUN == 0 && width >= side && height >= side &&
           count_slab_tiles(in) <= MOST_SLAB_TILES && pen_strided_equal(view, &blocks);
}

pen_status pen_lower_blocks(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err) {
    enum { PAGES = 4 };
    uint32_t cores = pen_device_tiles(steps->device);
    pen_blocks_args args = {
        .channels = count_channels(in), side_of_blocks(out, in), pen_ceil_div(pen_tiles_down(&out->tiles), cores - 1)};
    PEN_TRY(pen_steps_bind(steps, in, &args.in, err));
    PEN_TRY(pen_steps_bind(steps, out, &args.out, err));
    args.share = PEN_MAX(args.share, pen_shard_rows(&args.out));
    pen_launch launch = {PEN_ARGUMENTS(args), .cores = pen_op_cores_for(steps, cores)};
    launch.buffers[PEN_BLOCKS_ROWS] = (pen_buffer){args.in.layout, count_slab_tiles(in), PAGES};
    launch.buffers[PEN_BLOCKS_OUT] = (pen_buffer){args.out.layout, pen_tiles_across(&args.out), PAGES};
    return pen_op_record(steps, &pen_image_pixel_blocks, launch, err);
}
