// Sizing arrays and tables.
#ifndef PEN_MODEL_FILES_GROW_H
#define PEN_MODEL_FILES_GROW_H

#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"

static inline pen_status pen_grow_array(void *array_address, size_t *capacity, size_t count, size_t item_bytes,
                                        pen_error *err) {
    void *array;
    memcpy(&array, array_address, sizeof array);
    size_t larger = PEN_MAX(count, *capacity + *capacity / 2);
    array = reallocarray(array, larger, item_bytes);
    if (!array)
        return pen_fail_no_memory(err);
    memcpy(array_address, &array, sizeof array);
    *capacity = larger;
    return PEN_OK;
}

// Makes room for `count` items in all, keeping those that are there.
#define pen_grow(array, capacity, count, err) \
    ((count) <= (capacity) ? PEN_OK : pen_grow_array(&(array), &(capacity), count, sizeof *(array), err))

// The size of a hash table for `count` items: a power of two, of which they fill at most half.
static inline size_t pen_slots_for(size_t count) {
    size_t slots = 2;
    while (slots < 2 * count)
        slots *= 2;
    return slots;
}

#endif
