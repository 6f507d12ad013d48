// Convolution, pooling and resizing, with PyTorch's meaning. docs/convolution.md tells how they work.
//
// Images have their channels last: [batch, height, width, channels], or in one dimension [batch, width, channels].
// Each pair of numbers below is {height, width}, or in one dimension {width}.
#ifndef PENROSE_OPS_CONVOLUTION_H
#define PENROSE_OPS_CONVOLUTION_H

#include "penrose/ops/matmul.h"

typedef struct {
    uint32_t stride[2], dilation[2]; // 0 stands for 1
    uint32_t padding[2];             // zeros on both sides
    uint32_t groups;                 // 0 stands for 1
    bool transposed;
    uint32_t output_padding[2]; // if transposed: more of the output, at its end
    const pen_tensor *bias;     // optional: one value for each channel of the output
    const pen_tensor *addend;   // optional: of the output's shape
    pen_function activation;    // applied last
    pen_fidelity fidelity;      // as for pen_matmul, with the weight as the right operand
    pen_format weight_format;   // PEN_BFP8 or PEN_BFP4 lets it round the weight to that, for speed; otherwise 0
} pen_convolution_options;

// out = activation(convolution(in, weight) + bias + addend). `options` may be NULL.
//
// The weight is [out channels, in channels / groups, height, width], or if transposed [in channels, out channels /
// groups, height, width]; in one dimension it has no height. Freeze it, so that it is rearranged only once.
PEN_API pen_status pen_convolution(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                   const pen_tensor *weight, const pen_convolution_options *options, pen_error *err);

// The gradients of a convolution's input and weight, from that of its output. Either result may be NULL. `options` are
// the convolution's, and must have no activation; its bias and addend do not affect these gradients.
PEN_API pen_status pen_convolution_backward(pen_program *program, pen_tensor *in_gradient, pen_tensor *weight_gradient,
                                            const pen_tensor *out_gradient, const pen_tensor *in,
                                            const pen_tensor *weight, const pen_convolution_options *options,
                                            pen_error *err);

typedef struct {
    uint32_t size[2];     // of a window; or if `adaptive`, of the output
    uint32_t stride[2];   // 0 stands for the size
    uint32_t dilation[2]; // 0 stands for 1; only for the maximum
    uint32_t padding[2];  // on both sides, and at most half a window
    bool ceil_mode;       // a last window may hang over the end
    bool adaptive;        // the windows follow from the two sizes; no other member above may be set
    bool count_padding;   // for the average: PyTorch's count_include_pad
    int32_t divisor;      // for the average: if not 0, what each sum is divided by
} pen_pool_options;

// The largest value of each window, or NaN if it has one. `indices` may be NULL. It is int32 and has the shape of
// `out`, and gets row * width + column of the first largest value, or of the last NaN.
PEN_API pen_status pen_max_pool(pen_program *program, pen_tensor *out, pen_tensor *indices, const pen_tensor *in,
                                const pen_pool_options *options, pen_error *err);
PEN_API pen_status pen_average_pool(pen_program *program, pen_tensor *out, const pen_tensor *in,
                                    const pen_pool_options *options, pen_error *err);

typedef enum {
    PEN_RESIZE_NEAREST,       // PyTorch's "nearest", which rounds down
    PEN_RESIZE_NEAREST_EXACT, // by the pixels' centres
    PEN_RESIZE_LINEAR,        // bilinear in two dimensions
    PEN_RESIZE_CUBIC,         // bicubic
} pen_resize_mode;

typedef struct {
    uint32_t size[2]; // of the output
    pen_resize_mode mode;
    bool align_corners; // only for linear and cubic
    double scale[2];    // PyTorch's scale_factor, where that places the pixels; 0 for the ratio of the sizes
} pen_resize_options;

// PyTorch's interpolate, without antialiasing.
PEN_API pen_status pen_resize(pen_program *program, pen_tensor *out, const pen_tensor *in,
                              const pen_resize_options *options, pen_error *err);

// The gradient of each one's input, from that of its output. Of `in`, only the shape is used.
PEN_API pen_status pen_max_pool_backward(pen_program *program, pen_tensor *in_gradient, const pen_tensor *out_gradient,
                                         const pen_tensor *indices, const pen_tensor *in,
                                         const pen_pool_options *options, pen_error *err);
PEN_API pen_status pen_average_pool_backward(pen_program *program, pen_tensor *in_gradient,
                                             const pen_tensor *out_gradient, const pen_tensor *in,
                                             const pen_pool_options *options, pen_error *err);
PEN_API pen_status pen_resize_backward(pen_program *program, pen_tensor *in_gradient, const pen_tensor *out_gradient,
                                       const pen_tensor *in, const pen_resize_options *options, pen_error *err);

#endif
