// The allocator of DRAM, and of the pool in L1. It hands out ranges of addresses, each the same in every bank, and
// always the lowest that fits. Each call takes time logarithmic in the number of gaps.
#ifndef PEN_RUNTIME_HEAP_H
#define PEN_RUNTIME_HEAP_H

#include "base/array.h"
#include "base/error.h"

#include <stdint.h>

typedef struct {
    uint32_t address, bytes;
} pen_range;

// A node of a treap, which is ordered by address. Index 0 stands for no node.
typedef struct {
    pen_range range;
    uint32_t lower, higher;
    uint32_t largest; // the most bytes of any gap in this subtree
} pen_gap;

typedef struct {
    PEN_ARRAY(pen_gap) gaps; // none touches another
    uint32_t root, unused;   // unused nodes are chained through `lower`
    size_t ranges_out;
    uint32_t banks, bank_bytes, bytes_out;
    const char *name; // for messages
} pen_heap;

pen_status pen_heap_init(pen_heap *heap, const char *name, uint32_t banks, uint32_t bank_bytes, pen_error *err);
void pen_heap_destroy(pen_heap *heap);

// `bytes` are those in each bank.
pen_status pen_heap_take(pen_heap *heap, uint64_t bytes, pen_range *range, pen_error *err);
// The same at an address that is a multiple of `alignment` once `origin` is added to it.
pen_status pen_heap_take_aligned(pen_heap *heap, uint64_t bytes, uint32_t alignment, uint32_t origin, pen_range *range,
                                 pen_error *err);
// Cannot fail. An empty range changes nothing.
void pen_heap_give_back(pen_heap *heap, pen_range range);

uint64_t pen_heap_free_bytes(const pen_heap *heap);

// The end of the highest range that is out.
uint32_t pen_heap_top(const pen_heap *heap);

#endif
