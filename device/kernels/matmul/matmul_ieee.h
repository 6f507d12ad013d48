// What the host tells the matmul that runs on the SFPU. Sizes count tiles.
#ifndef PEN_KERNELS_MATMUL_IEEE_H
#define PEN_KERNELS_MATMUL_IEEE_H

#include "device/kernels/matmul/product.h"

// The circular buffers, after those of product.h. The reader spreads the upper half of each left tile into the first,
// and the writer the lower half into the second. Each reads its halves to two pages of the third.
enum { PEN_IEEE_UPPER = PEN_PRODUCT_BUFFERS, PEN_IEEE_LOWER, PEN_IEEE_LEFT };

enum {
    PEN_IEEE_MOST_WIDTH = 3,
    PEN_IEEE_MOST_WIDTH_WITH_TOTALS = 2,
    PEN_IEEE_ROW_PAIRS = 4, // in a page of spread rows; each takes the room of an fp32 tile of 16 rows
    PEN_IEEE_LEFT_PAGES = 4,
};

// The left operand is fp32 or bf16, with tiles as high as the output's.
typedef struct {
    pen_product product;
    uint32_t width;   // of the pieces of a row of the output that the cores take in turn
    uint32_t k_block; // the sums start afresh after so much of the depth, and are added to totals
} pen_matmul_ieee_args;

#endif
