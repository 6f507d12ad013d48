// What the host tells the kernel that combines the taps of each channel by itself, on the SFPU.
#ifndef PEN_KERNELS_STENCIL_H
#define PEN_KERNELS_STENCIL_H

#include "device/kernels/convolution/im2col.h"
#include "device/kernels/matmul/product.h"

typedef enum {
    PEN_STENCIL_DEPTHWISE, // a sum, with a weight for each tap and channel
    PEN_STENCIL_RESAMPLE,  // a sum, with the table's weight for each tap and pixel
    PEN_STENCIL_MAXIMUM,
    PEN_STENCIL_ARGMAX, // the maximum and its index
} pen_stencil_mode;

// The circular buffers, with those of product.h. PEN_MATMUL_RIGHT has what goes with each tap: the weights of the
// channels in a row, or the weights or indices of the pixels in a column.
enum { PEN_STENCIL_INDICES = PEN_MATMUL_ADDEND, PEN_STENCIL_TAPS = PEN_PRODUCT_BUFFERS, PEN_STENCIL_RING };

enum { PEN_STENCIL_CHUNK = 2 };

typedef struct {
    pen_product product; // `right` has a plain row of weights for each tap; there is no `left` and no addend
    pen_im2col source;
    pen_tiles indices;
    uint32_t mode;
} pen_stencil_args;

#endif
