// What the host tells the RMS norm kernel.
#ifndef PEN_KERNELS_RMS_NORM_H
#define PEN_KERNELS_RMS_NORM_H

#include "hw/protocol.h"

enum { PEN_NORM_IN, PEN_NORM_WEIGHT, PEN_NORM_OUT };

typedef struct {
    pen_tiles in, weight, out;
    uint32_t page_tiles;
    float one_over_cols, epsilon;
} pen_rms_norm_args;

#endif
