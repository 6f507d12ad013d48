// What the host and the kernel share.
#ifndef ADD_H
#define ADD_H

#include "hw/protocol.h"

enum { CB_A, CB_B, CB_SUM }; // circular buffers; the host declares their format and depth

typedef struct {
    pen_tiles a, b, sum;
    uint32_t across, tiles; // in a row, and in all
} add_args;

#endif
