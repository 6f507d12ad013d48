// Asking the host for a range of memory that will soon be used.
#ifndef PEN_EMULATOR_PREFETCH_H
#define PEN_EMULATOR_PREFETCH_H

#include <stddef.h>

static inline __attribute__((always_inline)) void pen_prefetch(const void *start, size_t bytes) {
    enum { LINE_BYTES = 64 };
#pragma GCC unroll 8
    for (size_t offset = 0; offset < bytes; offset += LINE_BYTES)
        __builtin_prefetch((const char *)start + offset);
}

#endif
