// What the host tells the kernel that puts zeros in the padding of a tensor's tiles.
#ifndef PEN_KERNELS_CLEAR_PADDING_H
#define PEN_KERNELS_CLEAR_PADDING_H

#include "hw/protocol.h"

typedef struct {
    pen_tiles tensor;
    uint32_t value_bits;     // of one value, without a block float's exponent
    uint32_t exponent_bytes; // with which a block float's tile starts
} pen_clear_padding_args;

#endif
