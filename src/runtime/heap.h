// The allocator of DRAM, and of the pool in L1. It hands out ranges of addresses, each the same in every bank.
#ifndef PEN_RUNTIME_HEAP_H
#define PEN_RUNTIME_HEAP_H

#include "base/array.h"
#include "base/error.h"

#include <stdint.h>

typedef struct {
    uint32_t address, bytes;
} pen_range;

typedef struct {
    PEN_ARRAY(pen_range) gaps; // by rising address; none touches the next
    size_t ranges_out;
    uint32_t banks;
    const char *name; // for messages
} pen_heap;

pen_status pen_heap_init(pen_heap *heap, const char *name, uint32_t banks, uint32_t bank_bytes, pen_error *err);
void pen_heap_destroy(pen_heap *heap);

// `bytes` are those in each bank.
pen_status pen_heap_take(pen_heap *heap, uint64_t bytes, pen_range *range, pen_error *err);
// Cannot fail. An empty range is ignored.
void pen_heap_give_back(pen_heap *heap, pen_range range);

uint64_t pen_heap_free_bytes(const pen_heap *heap);

#endif
