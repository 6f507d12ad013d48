// ggml's buffers, and the host's access to the tensors in them.
#include "card.h"
#include "recording.h"

enum { ALIGNMENT = 64 };

typedef struct {
    pg_space space; // first, so that a buffer's context is also its space
    pg_card *card;
    uintptr_t base;
} buffer_state;

static pg_card *lock_card(ggml_backend_buffer_t buffer) {
    pg_card *card = ((buffer_state *)buffer->context)->card;
    pthread_mutex_lock(&card->lock);
    return card;
}

// An access cannot return a failure, and to carry on would give wrong values.
static void finish_access(pg_card *card, pen_status status, const ggml_tensor *tensor, const pen_error *err) {
    if (status != PEN_OK)
        GGML_ABORT("%s: %s: %s", card->name, tensor->name, err->message);
    pthread_mutex_unlock(&card->lock);
}

// Where the host has a tensor's bytes from `offset` on.
static uint8_t *host_bytes(const pg_region *region, const ggml_tensor *tensor, size_t offset) {
    return region->host + ((uintptr_t)tensor->data - region->address) + offset;
}

// With no `data`, every byte is `fill`.
static pen_status write_bytes(const ggml_tensor *tensor, const void *data, uint8_t fill, size_t offset, size_t size,
                              pen_error *err) {
    pg_region *region;
    bool whole = !tensor->view_src && size == ggml_nbytes(tensor);
    PG_TRY(whole ? pg_region_for_input(tensor, &region, err) : pg_region_find(tensor, &region, err));
    PG_TRY(pg_region_download(region, err));
    if (data)
        memcpy(host_bytes(region, tensor, offset), data, size);
    else
        memset(host_bytes(region, tensor, offset), fill, size);
    region->uploaded = false;
    // A model's matrices go at once, so that the host never holds them all. The rest waits for its first use.
    bool is_weight = tensor->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS && ggml_n_dims(tensor) == 2;
    return whole && is_weight && pg_type_is_float(tensor->type) ? pg_region_upload(region, PG_WEIGHT, err) : PEN_OK;
}

static void set_tensor(ggml_backend_buffer_t buffer, ggml_tensor *tensor, const void *data, size_t offset,
                       size_t size) {
    pen_error err;
    pg_card *card = lock_card(buffer);
    finish_access(card, write_bytes(tensor, data, 0, offset, size, &err), tensor, &err);
}

static void memset_tensor(ggml_backend_buffer_t buffer, ggml_tensor *tensor, uint8_t fill, size_t offset, size_t size) {
    pen_error err;
    pg_card *card = lock_card(buffer);
    finish_access(card, write_bytes(tensor, NULL, fill, offset, size, &err), tensor, &err);
}

static pen_status read_bytes(const ggml_tensor *tensor, void *data, size_t offset, size_t size, pen_error *err) {
    pg_region *region;
    PG_TRY(pg_region_find(tensor, &region, err));
    PG_TRY(pg_region_download(region, err));
    memcpy(data, host_bytes(region, tensor, offset), size);
    return PEN_OK;
}

static void get_tensor(ggml_backend_buffer_t buffer, const ggml_tensor *tensor, void *data, size_t offset,
                       size_t size) {
    pen_error err;
    pg_card *card = lock_card(buffer);
    finish_access(card, read_bytes(tensor, data, offset, size, &err), tensor, &err);
}

static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    pg_card *card = lock_card(buffer);
    pg_space_clear(buffer->context, value);
    pthread_mutex_unlock(&card->lock);
}

static void *get_base(ggml_backend_buffer_t buffer) {
    return (void *)((buffer_state *)buffer->context)->base;
}

static void free_buffer(ggml_backend_buffer_t buffer) {
    pg_card *card = lock_card(buffer);
    pg_space *space = buffer->context;
    PG_FOR_EACH (pg_region, region, space->regions)
        region->live = false;
    pg_forget_recordings(card);
    for (size_t i = card->spaces.count; i--;)
        if (card->spaces.items[i] == space)
            pg_list_take(&card->spaces, i);
    card->promised_bytes -= buffer->size;
    free(space->regions.items);
    free(space);
    pthread_mutex_unlock(&card->lock);
}

static pen_status reserve(pg_card *card, size_t size, buffer_state *state, pen_error *err) {
    PG_TRY(pg_card_open(card, err));
    uint64_t room = card->total_bytes - card->promised_bytes;
    if (size > room)
        return pg_fail(err, PEN_ERR_MEMORY, "a buffer of %zu bytes does not fit in the %zu left", size, (size_t)room);
    PG_TRY(pg_list_add(&card->spaces, state, err));
    *state = (buffer_state){{card->device}, card, card->next_address + ALIGNMENT};
    card->next_address = state->base + roundup(size, ALIGNMENT);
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
    buffer_state *state = malloc(sizeof *state);
    pthread_mutex_lock(&card->lock);
    pen_status status = state ? reserve(card, size, state, &err) : pg_no_memory(&err);
    pthread_mutex_unlock(&card->lock);
    if (status == PEN_OK)
        return ggml_backend_buffer_init(type, functions, state, size);
    pg_card_report(card, &err);
    free(state);
    return NULL;
}

// Quantized weights grow, and llama.cpp must know by how much to tell how many layers fit.
static size_t get_alloc_size(PG_UNUSED ggml_backend_buffer_type_t type, const ggml_tensor *tensor) {
    if (!ggml_is_quantized(tensor->type))
        return ggml_nbytes(tensor);
    size_t tiles = howmany((size_t)ggml_nelements(tensor), (size_t)PEN_TILE * PEN_TILE);
    return MAX(ggml_nbytes(tensor), tiles * pen_tile_bytes(pg_weight_format(tensor->type)));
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
