// What ggml loads: the list of devices, and each one's backend.
#include <glob.h>

#include "nodes.h"

#define CARD_FOLDER "/dev/tenstorrent/"

static pg_list cards;

pen_status pg_card_open(pg_card *card, pen_error *err) {
    if (card->device)
        return PEN_OK;
    PG_TRY(pen_device_open(card->source, &card->device, err));
    card->total_bytes = pen_device_free_bytes(card->device);
    return PEN_OK;
}

// Backends

static const char *backend_name(ggml_backend_t backend) {
    return ((pg_card *)backend->context)->name;
}

static void free_backend(ggml_backend_t backend) {
    free(backend);
}

static enum ggml_status compute(ggml_backend_t backend, struct ggml_cgraph *graph) {
    pg_card *card = backend->context;
    pen_error err;
    pthread_mutex_lock(&card->lock);
    pen_status status = pg_run_graph(card, graph, &err);
    pthread_mutex_unlock(&card->lock);
    if (status == PEN_OK)
        return GGML_STATUS_SUCCESS;
    pg_report(card, &err);
    return status == PEN_ERR_MEMORY ? GGML_STATUS_ALLOC_FAILED : GGML_STATUS_FAILED;
}

// Devices

static const char *device_name(ggml_backend_dev_t device) {
    return ((pg_card *)device->context)->name;
}

static const char *device_description(ggml_backend_dev_t device) {
    return ((pg_card *)device->context)->source;
}

// False, after saying why, if the device cannot be opened.
static bool measure_memory(pg_card *card, size_t *free_bytes, size_t *total_bytes) {
    pen_error err;
    pthread_mutex_lock(&card->lock);
    bool is_open = pg_card_open(card, &err) == PEN_OK;
    *total_bytes = card->total_bytes;
    *free_bytes = card->total_bytes - card->promised_bytes;
    pthread_mutex_unlock(&card->lock);
    if (!is_open)
        pg_report(card, &err);
    return is_open;
}

static void device_memory(ggml_backend_dev_t device, size_t *free_bytes, size_t *total_bytes) {
    measure_memory(device->context, free_bytes, total_bytes);
}

// llama.cpp gives layers only to devices of this type.
static enum ggml_backend_dev_type device_type(PG_UNUSED ggml_backend_dev_t device) {
    return GGML_BACKEND_DEVICE_TYPE_GPU;
}

static void device_properties(ggml_backend_dev_t device, struct ggml_backend_dev_props *properties) {
    *properties = (struct ggml_backend_dev_props){
        .name = device_name(device), .description = device_description(device), .type = device_type(device)};
    device_memory(device, &properties->memory_free, &properties->memory_total);
}

static ggml_backend_t create_backend(ggml_backend_dev_t device, PG_UNUSED const char *parameters) {
    static ggml_guid guid = "Penrose backend";
    size_t free_bytes, total_bytes;
    ggml_backend_t backend =
        measure_memory(device->context, &free_bytes, &total_bytes) ? malloc(sizeof *backend) : NULL;
    if (backend)
        *backend =
            (struct ggml_backend){.guid = &guid,
                                  .iface = {.get_name = backend_name, .free = free_backend, .graph_compute = compute},
                                  .device = device,
                                  .context = device->context};
    return backend;
}

static ggml_backend_buffer_type_t device_buffer_type(ggml_backend_dev_t device) {
    return &((pg_card *)device->context)->buffer_type;
}

static bool supports_op(PG_UNUSED ggml_backend_dev_t device, const ggml_tensor *node) {
    return pg_claims(node);
}

static bool supports_buffer_type(ggml_backend_dev_t device, ggml_backend_buffer_type_t type) {
    return type == device_buffer_type(device);
}

// The registry

static const char *registry_name(PG_UNUSED ggml_backend_reg_t registry) {
    return "Penrose";
}

static size_t count_devices(PG_UNUSED ggml_backend_reg_t registry) {
    return cards.count;
}

static ggml_backend_dev_t get_device(PG_UNUSED ggml_backend_reg_t registry, size_t index) {
    return &((pg_card *)cards.items[index])->entry;
}

static struct ggml_backend_reg registry = {
    .api_version = GGML_BACKEND_API_VERSION,
    .iface = {.get_name = registry_name, .get_device_count = count_devices, .get_device = get_device}};

static pen_status add_card(const char *prefix, const char *name, size_t length, pen_error *err) {
    pg_card *card = pg_list_new(&cards, sizeof *card, err);
    if (!card || asprintf(&card->source, "%s%.*s", prefix, (int)length, name) < 0)
        return cards.count = 0, pg_no_memory(err);
    snprintf(card->name, sizeof card->name, "Penrose%u", (unsigned)cards.count - 1);
    pthread_mutex_init(&card->lock, NULL);
    card->buffer_type = pg_buffer_type(card);
    card->entry = (struct ggml_backend_device){.iface = {.get_name = device_name,
                                                         .get_description = device_description,
                                                         .get_memory = device_memory,
                                                         .get_type = device_type,
                                                         .get_props = device_properties,
                                                         .init_backend = create_backend,
                                                         .get_buffer_type = device_buffer_type,
                                                         .supports_op = supports_op,
                                                         .supports_buft = supports_buffer_type},
                                               .reg = &registry,
                                               .context = card};
    return PEN_OK;
}

// A comma that is followed by a setting, as in emu:columns=M,banks=M, is part of the name.
static size_t name_length(const char *list) {
    size_t length = strcspn(list, ",");
    while (list[length] && list[length + 1 + strcspn(list + length + 1, ",:=")] == '=')
        length += 1 + strcspn(list + length + 1, ",");
    return length;
}

static pen_status add_named_cards(const char *list, pen_error *err) {
    while (*(list += strspn(list, ", "))) {
        size_t length = name_length(list);
        PG_TRY(add_card("", list, length, err));
        list += length;
    }
    return PEN_OK;
}

static pen_status add_installed_cards(pen_error *err) {
    glob_t nodes;
    if (glob(CARD_FOLDER "[0-9]*", 0, NULL, &nodes))
        return add_named_cards("emu", err);
    pen_status status = PEN_OK;
    for (size_t i = 0; status == PEN_OK && i < nodes.gl_pathc; i++) {
        const char *number = nodes.gl_pathv[i] + strlen(CARD_FOLDER);
        status = add_card("card:", number, strlen(number), err);
    }
    globfree(&nodes);
    return status;
}

static pen_status start(pen_error *err) {
    // The private interface changes more often than its own version number does.
    const char *version = ggml_version();
    size_t length = strcspn(version, "-");
    if (length != strlen(PG_GGML_VERSION) || strncmp(version, PG_GGML_VERSION, length) != 0)
        return pg_fail(err, PEN_ERR_UNSUPPORTED,
                       "the plug-in was built for ggml " PG_GGML_VERSION
                       ", and this is ggml %s; build it with PENROSE_GGML set to this program's source tree",
                       version);
    const char *list = getenv("PENROSE_DEVICE");
    return list && *list ? add_named_cards(list, err) : add_installed_cards(err);
}

PEN_API ggml_backend_reg_t ggml_backend_init(void) {
    pen_error err;
    if (cards.count || start(&err) == PEN_OK)
        return &registry;
    fprintf(stderr, "Penrose: %s\n", err.message);
    return NULL;
}
