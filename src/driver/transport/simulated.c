#include "driver/transport/simulated.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"

static uint64_t bar_address(pen_simulated *sim, uint32_t offset) {
    uint64_t low = sim->bus->config_read(sim, offset), high = sim->bus->config_read(sim, offset + 4);
    return (high << 32 | low) & ~(uint64_t)PEN_PCI_BAR_FLAGS;
}

void pen_simulated_init(pen_simulated *sim, const pen_transport_ops *ops, const pen_bus *bus) {
    sim->base = (pen_transport){.ops = ops, .large_windows = PEN_LARGE_WINDOWS};
    sim->bus = bus;
    sim->bar0 = bar_address(sim, PEN_PCI_BAR0);
    sim->bar4 = bar_address(sim, PEN_PCI_BAR4);
}

pen_status pen_simulated_aim(pen_transport *transport, unsigned window, const pen_window_config *config,
                             pen_error *err) {
    pen_simulated *sim = (pen_simulated *)transport;
    uint32_t words[PEN_WINDOW_WORDS];
    pen_window_encode(window, config, words);
    uint64_t address = sim->bar0 + pen_window_config_offset(window);
    for (unsigned i = 0; i < PEN_WINDOW_WORDS; i++)
        PEN_TRY(sim->bus->write(sim, address + i * sizeof *words, &words[i], sizeof *words, err));
    return PEN_OK;
}

static uint64_t window_address(const pen_simulated *sim, unsigned window) {
    return (window < PEN_SMALL_WINDOWS ? sim->bar0 : sim->bar4) + pen_window_offset(window);
}

pen_status pen_simulated_read(pen_transport *transport, unsigned window, uint64_t offset, void *data, size_t bytes,
                              pen_error *err) {
    pen_simulated *sim = (pen_simulated *)transport;
    return sim->bus->read(sim, window_address(sim, window) + offset, data, bytes, err);
}

pen_status pen_simulated_write(pen_transport *transport, unsigned window, uint64_t offset, const void *data,
                               size_t bytes, pen_error *err) {
    pen_simulated *sim = (pen_simulated *)transport;
    return sim->bus->write(sim, window_address(sim, window) + offset, data, bytes, err);
}

// A pinned range's bus address is its virtual address. There is one list for the process because the libttsim ABI's
// callbacks carry no context.
typedef struct pinned {
    struct pinned *next;
    const void *owner;
    char *data;
    size_t bytes;
} pinned;

static pinned *pinned_ranges;
static pthread_rwlock_t pinned_lock = PTHREAD_RWLOCK_INITIALIZER;

pen_status pen_simulated_pin(pen_transport *transport, void *data, size_t bytes, uint64_t *noc_address,
                             pen_error *err) {
    pinned *range = malloc(sizeof *range);
    if (!range)
        return pen_fail_no_memory(err);
    pthread_rwlock_wrlock(&pinned_lock);
    *range = (pinned){pinned_ranges, transport, data, bytes};
    pinned_ranges = range;
    pthread_rwlock_unlock(&pinned_lock);
    *noc_address = (uintptr_t)data;
    return PEN_OK;
}

void pen_simulated_unpin(pen_transport *transport, void *data, size_t bytes) {
    (void)transport, (void)bytes;
    pthread_rwlock_wrlock(&pinned_lock);
    pinned **link = &pinned_ranges;
    while ((*link)->data != data)
        link = &(*link)->next;
    pinned *range = *link;
    *link = range->next;
    pthread_rwlock_unlock(&pinned_lock);
    free(range);
}

static char *find_pinned(const void *owner, uint64_t address, uint32_t bytes) {
    char *found = NULL;
    pthread_rwlock_rdlock(&pinned_lock);
    for (const pinned *range = pinned_ranges; range && !found; range = range->next) {
        uint64_t offset = address - (uintptr_t)range->data;
        if ((!owner || owner == range->owner) && offset < range->bytes && bytes <= range->bytes - offset)
            found = range->data + offset;
    }
    pthread_rwlock_unlock(&pinned_lock);
    return found;
}

bool pen_pinned_read(void *owner, uint64_t address, void *data, uint32_t bytes) {
    const char *host = find_pinned(owner, address, bytes);
    if (host)
        memcpy(data, host, bytes);
    return host != NULL;
}

bool pen_pinned_write(void *owner, uint64_t address, const void *data, uint32_t bytes) {
    char *host = find_pinned(owner, address, bytes);
    if (host)
        memcpy(host, data, bytes);
    return host != NULL;
}
