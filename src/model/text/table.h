// Memory for open-addressed hash tables.
#ifndef PEN_MODEL_TEXT_TABLE_H
#define PEN_MODEL_TEXT_TABLE_H

#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/arith.h"

// Slots for `count` items, which fill at most half of them, with every bit set; or NULL. `slot_bytes` is a power of
// two, and so is the number of slots, `mask` + 1. A large table asks for huge pages: otherwise most look-ups miss the
// TLB.
static inline void *pen_table_create(size_t count, size_t slot_bytes, size_t *mask) {
    enum { HUGE_PAGE_BYTES = 2 << 20 };
    size_t slots = 2;
    while (slots < 2 * count)
        slots *= 2;
    *mask = slots - 1;
    size_t bytes = slots * slot_bytes;
    bool large = bytes >= HUGE_PAGE_BYTES;
    size_t alignment = large ? HUGE_PAGE_BYTES : 2 * slot_bytes, allocated = pen_round_up(bytes, alignment);
    void *table = aligned_alloc(alignment, allocated);
    if (table && large)
        madvise(table, allocated, MADV_HUGEPAGE);
    return table ? memset(table, 0xff, bytes) : NULL;
}

static inline size_t pen_hash64(uint64_t bits) {
    return (bits * 0x9e3779b97f4a7c15u) >> 32;
}

#endif
