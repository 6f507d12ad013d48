// The steps for the ops of penrose/ops/convolution.h. Here images are a matrix with a row for each pixel.
#ifndef PEN_OPS_CONVOLUTION_H
#define PEN_OPS_CONVOLUTION_H

#include "device/kernels/convolution/im2col.h"
#include "ops/matmul.h"
#include "penrose/ops/convolution.h"
#include "penrose/ops/layout.h"

// Windows that slide over each of `images` images.
typedef struct {
    uint32_t images;
    pen_im2col_axis y, x;
} pen_sliding;

// An axis that a window does not move along.
static inline pen_im2col_axis pen_same_axis(uint32_t extent) {
    return (pen_im2col_axis){extent, extent, .taps = 1, .stride = 1, .dilation = 1, .spread = 1};
}

static inline uint32_t pen_sliding_taps(const pen_sliding *sliding) {
    return sliding->y.taps * sliding->x.taps;
}

static inline uint64_t pen_sliding_outputs(const pen_sliding *sliding) {
    return (uint64_t)sliding->images * sliding->y.out * sliding->x.out;
}

// The tap at which each output pixel has the input pixel of its own place, or UINT32_MAX if there is none.
uint32_t pen_sliding_own_tap(const pen_sliding *sliding);

static inline bool pen_sliding_is_pointwise(const pen_sliding *sliding) {
    return pen_sliding_taps(sliding) == 1 && pen_sliding_own_tap(sliding) == 0;
}

// Whether the images have rows for enough cores that each had best compute the rows that it holds.
bool pen_has_rows_for_shards(const pen_device *device, uint64_t pixels);
bool pen_suits_shards(const pen_tensor *images);

// `in` and `out` have a matrix for each group, and `weight` one of input by output channels for each group and tap.
// Or the groups stay side by side in one matrix, and the weight is a band.
pen_status pen_lower_convolution(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                                 const pen_sliding *sliding, bool is_banded, const pen_matmul_options *options,
                                 const pen_expression *epilogue, pen_error *err);

// A *band* is the weight of groups whose number of channels divides 32, on both sides. For each tap and each column of
// tiles it has one tile, with those groups' matrices on its diagonal. `weight` has a row for each tap and input channel
// of a group, and `out` [taps, 32, channels]. Both are bf16.
pen_status pen_lower_band(pen_steps *steps, pen_tensor *out, const pen_tensor *weight, pen_error *err);

// Whether the view makes each block of pixels of `in`, which has its channels first, one row of `out`, in a way that
// pen_lower_blocks is much quicker at than a copy.
bool pen_view_takes_blocks(const pen_tensor *out, const pen_tensor *in, const pen_strided *view);
pen_status pen_lower_blocks(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err);

// `out` gets a row for each image: the mean of its rows of `in`.
pen_status pen_lower_image_means(pen_steps *steps, pen_tensor *out, const pen_tensor *in, pen_error *err);

// Fails the run unless the matrix unit can take all of the tensor's values.
pen_status pen_lower_check_range(pen_steps *steps, const pen_tensor *tensor, pen_error *err);

// `weight` has a row for each tap. `bias` may be NULL, and `epilogue` empty.
pen_status pen_lower_depthwise(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_tensor *weight,
                               const pen_tensor *bias, const pen_sliding *sliding, const pen_expression *epilogue,
                               pen_error *err);

// `out` gets a matrix for each tap, with zeros for padding.
pen_status pen_lower_unfold(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_sliding *sliding,
                            pen_error *err);

// `indices` may be NULL.
pen_status pen_lower_max_pool(pen_steps *steps, pen_tensor *out, pen_tensor *indices, const pen_tensor *in,
                              const pen_sliding *sliding, pen_error *err);

// Weighted sums along one axis, which average pooling and resizing are made of.
typedef struct {
    pen_im2col_axis windows; // of an average; of a resizing, only `in` and `out` count
    bool averages, count_padding;
    int32_t divisor; // if not 0, it replaces the count
    pen_resize_mode mode;
    bool align_corners;
    double scale;
    bool backward; // the transposed map, from `out` coordinates to `in`
} pen_resampling;

static inline bool pen_resampling_copies(const pen_resampling *how) {
    return !how->averages && !how->backward && how->mode <= PEN_RESIZE_NEAREST_EXACT;
}

// The axis to resample has the kind PEN_AXIS_TABLE in `sliding`, and the other stays the same.
pen_status pen_lower_resample(pen_steps *steps, pen_tensor *out, const pen_tensor *in, const pen_sliding *sliding,
                              const pen_resampling *how, pen_error *err);

#endif
