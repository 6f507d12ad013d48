// What the public ops on images share. Each is a composite: views that turn images into matrices and back, around nodes
// of graph/ops/convolution.h. Between two such ops, the compiler cancels the views.
#ifndef PEN_GRAPH_OPS_IMAGES_H
#define PEN_GRAPH_OPS_IMAGES_H

#include "graph/infer.h"
#include "ops/op.h"

// After a failure, the calls that take a builder do nothing and give NULL.
typedef struct {
    const char *op;
    pen_composite composite;
    pen_status status;
    pen_error *err;
} pen_builder;

static inline pen_builder pen_builder_begin(const char *op, pen_program *program, pen_error *err) {
    return (pen_builder){op, pen_composite_begin(program), PEN_OK, err};
}

static inline pen_status pen_builder_end(pen_builder *builder) {
    return pen_composite_end(&builder->composite, builder->status);
}

pen_tensor *pen_build_value(pen_builder *builder, pen_tensor_spec spec);

// Adds a public op, and gives its result: a new value of that spec.
#define PEN_BUILD(builder, spec, op, ...)                                                             \
    __extension__({                                                                                   \
        pen_tensor *built = pen_build_value(builder, spec);                                           \
        if (built)                                                                                    \
            (builder)->status = op((builder)->composite.program, built, __VA_ARGS__, (builder)->err); \
        (builder)->status == PEN_OK ? built : NULL;                                                   \
    })

#define PEN_INFERRED ((pen_tensor_spec){.infer = PEN_INFER_ALL})

// The same for a node, whose first output it sets.
pen_tensor *pen_build_node(pen_builder *builder, pen_tensor_spec spec, pen_node node);

// The view's values, or with NULL all of them, in the shape and order of `spec` and in the format that they have.
pen_tensor *pen_build_view(pen_builder *builder, pen_tensor_spec spec, const pen_tensor *in, const pen_strided *view);

// Gives `out` the view's values, or with NULL all of them. It must have that shape, or be waiting for it.
void pen_build_result(pen_builder *builder, pen_tensor *out, pen_tensor_spec shape, const pen_tensor *in,
                      const pen_strided *view);

// The format in which to compute `out`, if it is to have that of `like` unless the caller has chosen.
pen_format pen_format_for(const pen_tensor *out, const pen_tensor *like);

typedef struct {
    uint32_t count, height, width, channels;
    uint32_t axes; // 1 or 2; with 1, the height is 1
} pen_images;

// Fails unless the tensor is images of floats.
pen_status pen_images_of(const char *op, const pen_tensor *tensor, pen_images *images, pen_error *err);

// Fails unless the tensor has the shape of these images.
pen_status pen_check_images(const char *op, const char *name, const pen_tensor *tensor, pen_images images,
                            pen_error *err);

pen_tensor_spec pen_images_shape(pen_images images);

static inline size_t pen_images_pixels(pen_images images) {
    return (size_t)images.count * images.height * images.width;
}

static inline pen_tensor_spec pen_images_matrix(pen_images images, pen_format format) {
    return (pen_tensor_spec){PEN_SHAPE(pen_images_pixels(images), images.channels), format, PEN_STORE_TILE_ROWS};
}

static inline pen_tensor *pen_build_matrix(pen_builder *builder, const pen_tensor *in, pen_images images) {
    return pen_build_view(builder, pen_images_matrix(images, PEN_FP32), in, NULL);
}

// The images that the windows give.
static inline pen_images pen_images_after(pen_images images, const pen_sliding *sliding) {
    return (pen_images){images.count, sliding->y.out, sliding->x.out, images.channels, images.axes};
}

// Windows of one pixel.
static inline pen_sliding pen_sliding_over(pen_images images) {
    return (pen_sliding){images.count, pen_same_axis(images.height), pen_same_axis(images.width)};
}

// The axis that member `index` of a pair of options is for.
static inline pen_im2col_axis *pen_axis_at(pen_sliding *sliding, uint32_t axes, uint32_t index) {
    return index + 1 < axes ? &sliding->y : &sliding->x;
}

// Each of these numbers is at most 2^30, so that the kernels' coordinates fit 32 bits.
typedef struct {
    uint64_t taps, stride, dilation, padding;
} pen_window_sizes;

// Gives an axis regular windows, which are rounded up in number with `ceil_mode`.
pen_status pen_slide(const char *op, pen_window_sizes sizes, bool ceil_mode, pen_im2col_axis *axis, pen_error *err);
pen_status pen_adapt(const char *op, uint32_t out, pen_im2col_axis *axis, pen_error *err);
pen_status pen_check_extent(const char *op, double extent, pen_error *err);

// The windows that give each input pixel the outputs that had it in theirs, at the same tap if they are regular.
pen_im2col_axis pen_axis_reversed(pen_im2col_axis axis);

static inline pen_sliding pen_sliding_reversed(const pen_sliding *sliding) {
    return (pen_sliding){sliding->images, pen_axis_reversed(sliding->y), pen_axis_reversed(sliding->x)};
}

// A matrix for each tap.
pen_tensor *pen_build_unfold(pen_builder *builder, const pen_tensor *matrix, const pen_sliding *sliding);

#endif
