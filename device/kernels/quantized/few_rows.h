// What the host tells the kernel that multiplies up to 32 rows by quantized weights.
#ifndef PEN_KERNELS_QUANTIZED_FEW_ROWS_H
#define PEN_KERNELS_QUANTIZED_FEW_ROWS_H

#include "hw/quantized.h"

enum {
    PEN_FEW_ROWS_WEIGHTS, // a page is some chunks of a column
    PEN_FEW_ROWS_LEFT,    // one page of tiles of 8 rows: for each block of rows, all its depth
    PEN_FEW_ROWS_SCRATCH, // see hw/quantized.h
    PEN_FEW_ROWS_OUT,
};

enum { PEN_FEW_ROWS_BLOCK = 8 }; // rows, which the matrix unit multiplies at once

typedef struct {
    pen_tiles left, weights, out; // the first is bf16
    uint8_t blocks, page_tiles;
} pen_few_rows_args;

#endif
