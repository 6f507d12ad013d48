// What the host and the kernel share.
#ifndef MATMUL_H
#define MATMUL_H

#include "hw/protocol.h"

enum { CB_LEFT, CB_RIGHT, CB_OUT };

// Each core makes one row of WIDTH tiles, which is what a half of Dest holds in fp32.
enum { WIDTH = 4 };

typedef struct {
    pen_tiles left, right, out;
} matmul_args;

#endif
