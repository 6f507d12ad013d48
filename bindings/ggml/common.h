// What every file of the plug-in uses: the two libraries' headers, errors and lists.
#ifndef PG_COMMON_H
#define PG_COMMON_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#if PG_HAS_SOURCE_TREE
#include <ggml-backend-impl.h>
#else
#include "declared_interface.h"
#endif
#include "penrose/ops.h"

typedef struct ggml_tensor ggml_tensor;

#define PG_UNUSED __attribute__((unused))

#define pg_fail(err, code, ...) \
    (snprintf((err)->message, sizeof(err)->message, __VA_ARGS__), (err)->status = (code), (pen_status)(code))
#define pg_no_memory(err) pg_fail(err, PEN_ERR_MEMORY, "the host is out of memory")

// Returns from the calling function if `call` fails.
#define PG_TRY(call)                \
    do {                            \
        pen_status tried_ = (call); \
        if (tried_ != PEN_OK)       \
            return tried_;          \
    } while (0)

typedef struct {
    void **items;
    size_t count, capacity;
} pg_list;

static inline pen_status pg_list_add(pg_list *list, void *item, pen_error *err) {
    if (list->count == list->capacity) {
        size_t larger = 2 * list->capacity + 1;
        void **moved = reallocarray(list->items, larger, sizeof *moved);
        if (!moved)
            return pg_no_memory(err);
        list->items = moved;
        list->capacity = larger;
    }
    list->items[list->count++] = item;
    return PEN_OK;
}

// Takes an item out, keeping the order of the rest.
static inline void *pg_list_take(pg_list *list, size_t index) {
    void *item = list->items[index];
    memmove(list->items + index, list->items + index + 1, (--list->count - index) * sizeof *list->items);
    return item;
}

#define PG_FOR_EACH(type, item, list)                      \
    for (type * item, **item##_at = (type **)(list).items; \
         (size_t)(item##_at - (type **)(list).items) < (list).count && (item = *item##_at); item##_at++)

// The tensor that owns the memory of a view.
static inline const ggml_tensor *pg_root(const ggml_tensor *tensor) {
    return tensor->view_src ? tensor->view_src : tensor;
}

// Whether the tensor has memory of its own, and no node makes it.
static inline bool pg_is_leaf(const ggml_tensor *tensor) {
    return tensor->op == GGML_OP_NONE && !tensor->view_src;
}

static inline float pg_float_parameter(const ggml_tensor *node, size_t index) {
    float value;
    memcpy(&value, &node->op_params[index], sizeof value);
    return value;
}

#endif
