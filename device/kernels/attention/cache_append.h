// What the host tells the kernel that appends to a KV cache.
#ifndef PEN_KERNELS_CACHE_APPEND_H
#define PEN_KERNELS_CACHE_APPEND_H

#include "hw/protocol.h"

enum { PEN_APPEND_HEADS };

typedef struct {
    pen_tiles from, values, cache; // `from` starts with the keys; `values` has its rows and its layout
    pen_dynamic position;
} pen_cache_append_args;

#endif
