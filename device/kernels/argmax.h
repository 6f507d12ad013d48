// What the host tells the argmax kernel.
#ifndef PEN_KERNELS_ARGMAX_H
#define PEN_KERNELS_ARGMAX_H

#include "hw/protocol.h"

enum { PEN_ARGMAX_VALUES, PEN_ARGMAX_BEST };

typedef struct {
    pen_tiles in, out;
    uint32_t page_tiles;
} pen_argmax_args;

// A page of PEN_ARGMAX_BEST holds one for each core, and room for a tile after them.
typedef struct {
    _Alignas(PEN_NOC_ALIGN) int32_t rank;
    uint32_t index;
} pen_candidate;

#endif
