// Where a row of a matrix of images lies in its image.
#ifndef PEN_KERNELS_CONVOLUTION_POSITION_H
#define PEN_KERNELS_CONVOLUTION_POSITION_H

#include "device/kernels/convolution/im2col.h"
#include "device/lib/kernel.h"

typedef struct {
    uint32_t image, y, x;
} position;

PEN_INLINE position position_of(const pen_im2col *source, uint32_t pixel) {
    uint32_t row = pixel / source->x.out, image = row / source->y.out;
    return (position){image, row - image * source->y.out, pixel - row * source->x.out};
}

PEN_INLINE void move_on(const pen_im2col *source, position *at, uint32_t pixels) {
    if ((at->x += pixels) < source->x.out)
        return;
    at->x = 0;
    if (++at->y == source->y.out)
        *at = (position){at->image + 1, 0, 0};
}

#endif
