// ggml's buffers, and the host's access to the tensors in them.
#include <sys/mman.h>

#include "recording.h"

enum { ALIGNMENT = 64 };

// ggml's scheduler takes a view to lie where its root does. So if the CPU is to change our tensor in place and then
// read a view of it, the scheduler asks for the view too early, while the op's operand is still a true copy of our
// bytes.
static pen_status check_timely(const ggml_tensor *view, pen_error *err) {
    bool is_suspect = view->view_src && !pg_has_work(view) && !(view->flags & GGML_TENSOR_FLAG_OUTPUT);
    for (const ggml_tensor *node = view; is_suspect && node->view_src && node->src[0]; node = node->src[0])
        if (pg_is_computed(node) && ggml_backend_buffer_is_host(node->src[0]->buffer) &&
            ggml_nbytes(node->src[0]) == ggml_nbytes(node) &&
            !memcmp(node->src[0]->data, node->data, ggml_nbytes(node)))
            return pg_fail(err, PEN_ERR_UNSUPPORTED,
                           "ggml reads %s before the CPU has run %s in place; use that op's other form", view->name,
                           ggml_op_desc(node));
    return PEN_OK;
}

static pen_status prepare_read(pg_card *card, const ggml_tensor *tensor, const void *start, size_t size,
                               pen_error *err) {
    PG_TRY(pg_check_kept(card, tensor, err));
    PG_TRY(pg_fetch(card, start, size, err));
    return check_timely(tensor, err);
}

// Lets the host write a range, or read it as part of `read`. An access cannot return a failure, and to carry on would
// give wrong values.
static void *host_bytes(ggml_backend_buffer_t buffer, void *start, size_t size, const ggml_tensor *read) {
    pg_card *card = buffer->buft->context;
    pen_error err;
    pthread_mutex_lock(&card->lock);
    if ((read ? prepare_read(card, read, start, size, &err) : pg_invalidate(card, start, size, &err)) != PEN_OK)
        GGML_ABORT("%s: %s", card->name, err.message);
    pthread_mutex_unlock(&card->lock);
    return start;
}

static void set_tensor(ggml_backend_buffer_t buffer, ggml_tensor *tensor, const void *data, size_t offset,
                       size_t size) {
    memcpy(host_bytes(buffer, (char *)tensor->data + offset, size, NULL), data, size);
}

static void memset_tensor(ggml_backend_buffer_t buffer, ggml_tensor *tensor, uint8_t fill, size_t offset, size_t size) {
    memset(host_bytes(buffer, (char *)tensor->data + offset, size, NULL), fill, size);
}

static void get_tensor(ggml_backend_buffer_t buffer, const ggml_tensor *tensor, void *data, size_t offset,
                       size_t size) {
    memcpy(data, host_bytes(buffer, (char *)tensor->data + offset, size, tensor), size);
}

// Pages that are given back read as zeros, so a cleared KV cache takes none of the host's memory.
static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    void *bytes = host_bytes(buffer, buffer->context, buffer->size, NULL);
    if (value || madvise(bytes, buffer->size, MADV_DONTNEED))
        memset(bytes, value, buffer->size);
}

static void *get_base(ggml_backend_buffer_t buffer) {
    return buffer->context;
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    pg_card *card = buffer->buft->context;
    host_bytes(buffer, buffer->context, buffer->size, NULL);
    pthread_mutex_lock(&card->lock);
    pg_forget_recordings(card);
    card->promised_bytes -= buffer->size;
    pthread_mutex_unlock(&card->lock);
    munmap(buffer->context, buffer->size);
}

static pen_status reserve(pg_card *card, size_t size, void **bytes, pen_error *err) {
    PG_TRY(pg_card_open(card, err));
    uint64_t room = card->total_bytes - card->promised_bytes;
    if (size > room)
        return pg_fail(err, PEN_ERR_MEMORY, "a buffer of %zu bytes does not fit in the %zu left", size, (size_t)room);
    *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (*bytes == MAP_FAILED)
        return pg_no_memory(err);
    card->promised_bytes += size;
    return PEN_OK;
}

static ggml_backend_buffer_t alloc_buffer(ggml_backend_buffer_type_t type, size_t size) {
    static const struct ggml_backend_buffer_i functions = {.free_buffer = free_buffer,
                                                           .get_base = get_base,
                                                           .memset_tensor = memset_tensor,
                                                           .set_tensor = set_tensor,
                                                           .get_tensor = get_tensor,
                                                           .clear = clear};
    pg_card *card = type->context;
    pen_error err;
    void *bytes;
    pthread_mutex_lock(&card->lock);
    pen_status status = reserve(card, size, &bytes, &err);
    pthread_mutex_unlock(&card->lock);
    if (status == PEN_OK)
        return ggml_backend_buffer_init(type, functions, bytes, size);
    pg_report(card, &err);
    return NULL;
}

// Some quantized tensors grow, and llama.cpp must know by how much to tell how many layers fit. So far only its name
// tells a KV cache from weights, and not whether it will be narrow.
static size_t get_alloc_size(PG_UNUSED ggml_backend_buffer_type_t type, const ggml_tensor *tensor) {
    pen_format format = strncmp(tensor->name, "cache_", strlen("cache_")) ? pg_weight_format(tensor->type) : PEN_BF16;
    if (!ggml_is_quantized(tensor->type) || pen_block_values(format))
        return ggml_nbytes(tensor);
    size_t tiles = howmany((size_t)ggml_nelements(tensor), (size_t)PEN_TILE * PEN_TILE);
    return MAX(ggml_nbytes(tensor), tiles * pen_tile_bytes(format));
}

static size_t get_alignment(PG_UNUSED ggml_backend_buffer_type_t type) {
    return ALIGNMENT;
}

static const char *get_name(ggml_backend_buffer_type_t type) {
    return ((pg_card *)type->context)->name;
}

struct ggml_backend_buffer_type pg_buffer_type(pg_card *card) {
    return (struct ggml_backend_buffer_type){.iface = {.get_name = get_name,
                                                       .alloc_buffer = alloc_buffer,
                                                       .get_alignment = get_alignment,
                                                       .get_alloc_size = get_alloc_size},
                                             .device = &card->entry,
                                             .context = card};
}
