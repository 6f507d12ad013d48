// Growing an array.
#ifndef PEN_BASE_ARRAY_H
#define PEN_BASE_ARRAY_H

#include <stdbool.h>
#include <stdlib.h>

#include "base/error.h"

// Makes room for `needed` items in `*(ITEM **)items`. False, with nothing changed, if the host has no memory.
static inline bool pen_array_reserve(void *items, size_t *capacity, size_t needed, size_t item_bytes) {
    if (needed <= *capacity)
        return true;
    size_t larger = needed > 2 * *capacity ? needed : 2 * *capacity;
    void *old, *moved;
    __builtin_memcpy(&old, items, sizeof old);
    if (!(moved = reallocarray(old, larger, item_bytes)))
        return false;
    __builtin_memcpy(items, &moved, sizeof moved);
    *capacity = larger;
    return true;
}

// The same for a pointer and its capacity, as a status.
#define pen_grow(items, capacity, needed, err) \
    (pen_array_reserve(&(items), &(capacity), needed, sizeof *(items)) ? PEN_OK : pen_fail_no_memory(err))

// For a struct with the members `items`, `count` and `capacity`: makes room for one more.
#define PEN_ARRAY_GROW(array) \
    pen_array_reserve(&(array)->items, &(array)->capacity, (array)->count + 1, sizeof *(array)->items)

#define PEN_ARRAY(type)         \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

#endif
