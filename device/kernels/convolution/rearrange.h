// What the host tells the small kernels that go with convolutions.
#ifndef PEN_KERNELS_CONVOLUTION_REARRANGE_H
#define PEN_KERNELS_CONVOLUTION_REARRANGE_H

#include "device/kernels/matmul/product.h"

// band.c. Each buffer has one tile.
enum { PEN_BAND_ROWS, PEN_BAND_TILE };

typedef struct {
    pen_tiles weight, out;
} pen_band_args;

// pixel_blocks.c. Each mover has two pages of each buffer: a face's rows of every channel, and a row of the output's
// tiles. A page of the first has a tile to spare.
enum { PEN_BLOCKS_ROWS, PEN_BLOCKS_OUT, PEN_BLOCKS_MOST_VALUES = 64 };

typedef struct {
    pen_tiles in, out;
    uint32_t channels, side; // a block is 2 or 4 pixels high and wide
    uint32_t share;          // rows of the output's tiles that a core has, in the order of the pool
} pen_blocks_args;

// image_means.c, with the buffers of product.h.
enum { PEN_MEANS_IN = PEN_MATMUL_RIGHT, PEN_MEANS_ZEROS = PEN_MATMUL_BIAS, PEN_MEANS_PAGE_TILES = 8 };

typedef struct {
    pen_product product;
    uint32_t pixels; // of an image
    uint32_t scale;  // the bits of an fp32
} pen_means_args;

#endif
