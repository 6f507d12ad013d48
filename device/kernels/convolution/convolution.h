// What the host tells the two convolution kernels. Sizes count tiles. docs/convolution.md has a drawing.
//
// A convolution is a product whose left operand is gathered. Its right operand has a matrix of input by output channels
// for each group and tap. Sums run over the chunks of channels, and within each over the taps, whatever the plan.
#ifndef PEN_KERNELS_CONVOLUTION_H
#define PEN_KERNELS_CONVOLUTION_H

#include "device/kernels/convolution/im2col.h"
#include "device/kernels/matmul/matmul.h"
#include "device/kernels/matmul/matmul_ieee.h"

// The other circular buffers are the matmul's.
enum { PEN_CONVOLUTION_RING = PEN_MATMUL_PARTIAL };

// A *team* is some whole columns of cores. It takes one *panel* of the weights at a time: `width` columns of one group.
// Its first core reads the panel and multicasts it, and the others divide the output's rows.
typedef struct {
    uint32_t teams;
    uint32_t rounds;        // blocks that the busiest core has for each panel
    uint16_t height, width; // of a block, which Dest holds
    uint16_t page_taps;     // a page of either operand has so many taps of one chunk
    uint8_t keeps_panel;    // L1 holds a whole panel, which then travels once for all rounds
    uint8_t whole_dest;
} pen_convolution_plan;

typedef struct {
    pen_product product; // its `left` is the input
    pen_im2col source;
    pen_convolution_plan plan;
    uint32_t covering_tap; // one that has every input pixel, so that no other needs checking; else UINT32_MAX
    uint8_t passes, checks, packs_relu, right_is_settled; // as for the matmul
    uint8_t pairs_taps;                                   // there are at most 16 channels, and a tile has two taps
} pen_convolution_args;

// On the SFPU. `sums.product.left` has the layout of the input and the depth of the whole sum. Each mover has one page
// of PEN_IEEE_LEFT: half a tile, and after that its ring.
typedef struct {
    pen_matmul_ieee_args sums;
    pen_im2col source;
} pen_convolution_ieee_args;

#endif
