// What every file of the plug-in uses: the two libraries' headers, errors, lists and the device.
#ifndef PG_COMMON_H
#define PG_COMMON_H

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#if PG_HAS_SOURCE_TREE
#include <ggml-backend-impl.h>
#include <ggml-impl.h>
#else
#include "declared_interface.h"
#endif
#include "penrose/ops.h"
#include "penrose/quantized.h"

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

// Adds a new item of `size` zero bytes. NULL if the host is out of memory.
static inline void *pg_list_new(pg_list *list, size_t size, pen_error *err) {
    void *item = calloc(1, size);
    if ((item ? pg_list_add(list, item, err) : pg_no_memory(err)) == PEN_OK)
        return item;
    free(item);
    return NULL;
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

// One device as ggml sees it: a card, or an emulator.
typedef struct {
    struct ggml_backend_device entry;
    struct ggml_backend_buffer_type buffer_type;
    char name[sizeof "Penrose4294967295"];
    char *source; // as pen_device_open takes it

    pthread_mutex_t lock; // of all that follows, and all that belongs to the device
    pen_device *device;   // NULL until it is first needed
    uint64_t total_bytes, promised_bytes;
    pg_list regions;
    pg_list recordings; // the one used last comes last
} pg_card;

pen_status pg_card_open(pg_card *card, pen_error *err);
struct ggml_backend_buffer_type pg_buffer_type(pg_card *card);

// ggml's interface has no place for a message, so it goes to stderr.
#define pg_report(card, err) fprintf(stderr, "%s: %s\n", (card)->name, (err)->message)

// The tensor that owns the memory of a view.
static inline const ggml_tensor *pg_root(const ggml_tensor *tensor) {
    return tensor->view_src ? tensor->view_src : tensor;
}

static inline bool pg_has_work(const ggml_tensor *node) {
    return node->op != GGML_OP_NONE && node->op != GGML_OP_VIEW && node->op != GGML_OP_RESHAPE &&
           node->op != GGML_OP_PERMUTE && node->op != GGML_OP_TRANSPOSE && !ggml_is_empty(node);
}

// Not if it lies in a branch that ggml_build_forward_select left out.
static inline bool pg_is_computed(const ggml_tensor *node) {
    return pg_has_work(node) && node->flags & GGML_TENSOR_FLAG_COMPUTE;
}

// Whether any of the tensor's bytes lie in a range.
static inline bool pg_overlaps(const ggml_tensor *tensor, const void *start, size_t bytes) {
    uintptr_t first = (uintptr_t)tensor->data;
    return first < (uintptr_t)start + bytes && (uintptr_t)start < first + ggml_nbytes(tensor);
}

static inline float pg_float_parameter(const ggml_tensor *node, size_t index) {
    float value;
    memcpy(&value, &node->op_params[index], sizeof value);
    return value;
}

#endif
