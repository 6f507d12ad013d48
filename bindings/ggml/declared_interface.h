// The layout of ggml 0.12.0's private interface, whose headers an installed llama.cpp lacks.
// Entries that the plug-in leaves empty are only counted.
#ifndef PG_DECLARED_INTERFACE_H
#define PG_DECLARED_INTERFACE_H

#include <ggml-backend.h>

enum { GGML_BACKEND_API_VERSION = 2 };

typedef void (*pg_unused)(void);

struct ggml_backend_buffer_type {
    struct {
        const char *(*get_name)(ggml_backend_buffer_type_t);
        ggml_backend_buffer_t (*alloc_buffer)(ggml_backend_buffer_type_t, size_t);
        size_t (*get_alignment)(ggml_backend_buffer_type_t);
        pg_unused largest_buffer;
        size_t (*get_alloc_size)(ggml_backend_buffer_type_t, const struct ggml_tensor *);
        pg_unused in_host_memory;
    } iface;
    ggml_backend_dev_t device;
    void *context;
};

struct ggml_backend_buffer_i {
    void (*free_buffer)(ggml_backend_buffer_t);
    void *(*get_base)(ggml_backend_buffer_t);
    pg_unused new_tensor;
    void (*memset_tensor)(ggml_backend_buffer_t, struct ggml_tensor *, uint8_t, size_t, size_t);
    void (*set_tensor)(ggml_backend_buffer_t, struct ggml_tensor *, const void *, size_t, size_t);
    void (*get_tensor)(ggml_backend_buffer_t, const struct ggml_tensor *, void *, size_t, size_t);
    pg_unused other_copies[3];
    void (*clear)(ggml_backend_buffer_t, uint8_t);
    pg_unused forget_tensors;
};

struct ggml_backend_buffer {
    struct ggml_backend_buffer_i iface;
    ggml_backend_buffer_type_t buft;
    void *context;
    size_t size;
    enum ggml_backend_buffer_usage usage;
};

ggml_backend_buffer_t ggml_backend_buffer_init(ggml_backend_buffer_type_t, struct ggml_backend_buffer_i, void *,
                                               size_t);

struct ggml_backend {
    ggml_guid_t guid;
    struct {
        const char *(*get_name)(ggml_backend_t);
        void (*free)(ggml_backend_t);
        pg_unused asynchrony[6], plans[4];
        enum ggml_status (*graph_compute)(ggml_backend_t, struct ggml_cgraph *);
        pg_unused events[2], reordering;
    } iface;
    ggml_backend_dev_t device;
    void *context;
};

struct ggml_backend_device {
    struct {
        const char *(*get_name)(ggml_backend_dev_t);
        const char *(*get_description)(ggml_backend_dev_t);
        void (*get_memory)(ggml_backend_dev_t, size_t *, size_t *);
        enum ggml_backend_dev_type (*get_type)(ggml_backend_dev_t);
        void (*get_props)(ggml_backend_dev_t, struct ggml_backend_dev_props *);
        ggml_backend_t (*init_backend)(ggml_backend_dev_t, const char *);
        ggml_backend_buffer_type_t (*get_buffer_type)(ggml_backend_dev_t);
        pg_unused host_buffers[2];
        bool (*supports_op)(ggml_backend_dev_t, const struct ggml_tensor *);
        bool (*supports_buft)(ggml_backend_dev_t, ggml_backend_buffer_type_t);
        pg_unused offloading, events[3];
    } iface;
    ggml_backend_reg_t reg;
    void *context;
};

struct ggml_backend_reg {
    int api_version;
    struct {
        const char *(*get_name)(ggml_backend_reg_t);
        size_t (*get_device_count)(ggml_backend_reg_t);
        ggml_backend_dev_t (*get_device)(ggml_backend_reg_t, size_t);
        pg_unused extensions;
    } iface;
    void *context;
};

// The start of a graph. A graph that is a slice of another shares the counts, which are kept by an open hash table.
struct ggml_cgraph {
    int capacity_and_lengths[3];
    void *lists[4];
    int32_t *use_counts;
    size_t slots;
    uint32_t *is_taken; // a bit for each slot
    struct ggml_tensor **keys;
};

static inline int32_t ggml_node_get_use_count(struct ggml_cgraph *graph, int index) {
    const struct ggml_tensor *node = ggml_graph_node(graph, index);
    for (size_t tries = 0; tries < graph->slots; tries++) {
        size_t slot = (((uintptr_t)node >> 4) + tries) % graph->slots;
        if (!(graph->is_taken[slot / 32] >> slot % 32 & 1))
            break;
        if (graph->keys[slot] == node)
            return graph->use_counts[slot];
    }
    return 0;
}

#endif
