// What the host tells the kernel that appends to a KV cache.
#ifndef PEN_KERNELS_CACHE_APPEND_H
#define PEN_KERNELS_CACHE_APPEND_H

#include "hw/protocol.h"

enum { PEN_APPEND_HEADS, PEN_APPEND_ENCODED }; // the second is the writer's scratch memory, for a cache in BFP8

typedef struct {
    pen_tiles from, values, cache; // `from` starts with the keys; `values` has its rows and its layout
    pen_dynamic position;
} pen_cache_append_args;

#endif
