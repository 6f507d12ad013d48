// ttsim:PATH, any library with the libttsim ABI. Such a library is one chip, and ends the process on any fault.
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/arith.h"
#include "base/error.h"
#include "driver/transport/simulated.h"

// A cycle costs microseconds, so a wait overshoots by a small share of what it has run so far.
enum { CYCLES_PER_ROUND = 16, MAX_CYCLES_PER_ROUND = 1024 };

typedef void dma_read_fn(uint64_t address, void *data, uint32_t bytes);
typedef void dma_write_fn(uint64_t address, const void *data, uint32_t bytes);

// Name after "libttsim_", result and parameters.
#define ENTRY_POINTS(E)                                                             \
    E(init, void, (void))                                                           \
    E(exit, void, (void))                                                           \
    E(set_pci_dma_mem_callbacks, void, (dma_read_fn *, dma_write_fn *))             \
    E(pci_config_rd32, uint32_t, (uint32_t device, uint32_t offset))                \
    E(pci_mem_rd_bytes, void, (uint64_t address, void *data, uint32_t bytes))       \
    E(pci_mem_wr_bytes, void, (uint64_t address, const void *data, uint32_t bytes)) \
    E(clock, void, (uint32_t cycles))

typedef struct library {
    pen_simulated sim;
    struct library *next;
    void *handle;
#define MEMBER(name, result, parameters) result(*name) parameters;
    ENTRY_POINTS(MEMBER)
#undef MEMBER
} library;

static library *open_libraries;
static pthread_mutex_t open_libraries_lock = PTHREAD_MUTEX_INITIALIZER;

// The ABI's callbacks cannot fail, so an access outside pinned memory is dropped and reported after the round.
#define NO_STRAY_ACCESS UINT64_MAX
static _Atomic uint64_t stray_access = NO_STRAY_ACCESS;

static void dma_read(uint64_t address, void *data, uint32_t bytes) {
    if (pen_pinned_read(NULL, address, data, bytes))
        return;
    memset(data, UINT8_MAX, bytes);
    stray_access = address;
}

static void dma_write(uint64_t address, const void *data, uint32_t bytes) {
    if (!pen_pinned_write(NULL, address, data, bytes))
        stray_access = address;
}

static uint32_t config_read(pen_simulated *sim, uint32_t offset) {
    return ((library *)sim)->pci_config_rd32(0, offset);
}

static pen_status bus_read(pen_simulated *sim, uint64_t address, void *data, size_t bytes, pen_error *err) {
    (void)err;
    ((library *)sim)->pci_mem_rd_bytes(address, data, (uint32_t)bytes);
    return PEN_OK;
}

static pen_status bus_write(pen_simulated *sim, uint64_t address, const void *data, size_t bytes, pen_error *err) {
    (void)err;
    ((library *)sim)->pci_mem_wr_bytes(address, data, (uint32_t)bytes);
    return PEN_OK;
}

static pen_status advance(pen_transport *transport, uint64_t round, bool *idle, pen_error *err) {
    (void)idle;
    ((library *)transport)->clock((uint32_t)PEN_MIN(CYCLES_PER_ROUND + round, MAX_CYCLES_PER_ROUND));
    uint64_t address = atomic_exchange(&stray_access, NO_STRAY_ACCESS);
    if (address != NO_STRAY_ACCESS)
        return pen_fail(err, PEN_ERR_DEVICE,
                        "bad_address: the chip reached for host address 0x%" PRIx64 ", which is in no host buffer",
                        address);
    return PEN_OK;
}

// ttsim prints its speed as it exits, on the standard output that holds our caller's results.
static void exit_quietly(const library *self) {
    flockfile(stdout);
    fflush(stdout);
    int saved = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    bool diverted = saved >= 0 && null >= 0 && dup2(null, STDOUT_FILENO) >= 0;
    self->exit();
    fflush(stdout);
    if (diverted)
        dup2(saved, STDOUT_FILENO);
    if (saved >= 0)
        close(saved);
    if (null >= 0)
        close(null);
    funlockfile(stdout);
}

static void unload(library *self) {
    if (self->handle)
        dlclose(self->handle);
    free(self);
}

static void close_library(pen_transport *transport) {
    library *self = (library *)transport;
    exit_quietly(self);
    pthread_mutex_lock(&open_libraries_lock);
    library **link = &open_libraries;
    while (*link != self)
        link = &(*link)->next;
    *link = self->next;
    unload(self); // the next open then finds its static memory fresh
    pthread_mutex_unlock(&open_libraries_lock);
}

static pen_status load(library *self, const char *path, pen_error *err) {
    char resolved[PATH_MAX];
    // dlopen alone would not look for a bare name in the current folder.
    self->handle = dlopen(realpath(path, resolved) ? resolved : path, RTLD_NOW | RTLD_LOCAL);
    if (!self->handle)
        return pen_fail(err, PEN_ERR_DEVICE, "cannot load the simulator: %s", dlerror());
    for (const library *other = open_libraries; other; other = other->next)
        if (other->handle == self->handle)
            return pen_fail(err, PEN_ERR_DEVICE,
                            "%s is already open, and holds only one chip; close it, or open a copy of the file", path);
#define RESOLVE(name, result, parameters)                                      \
    self->name = (result(*) parameters)dlsym(self->handle, "libttsim_" #name); \
    if (!self->name)                                                           \
        return pen_fail(err, PEN_ERR_DEVICE, "%s does not have the libttsim ABI: it lacks libttsim_" #name, path);
    ENTRY_POINTS(RESOLVE)
#undef RESOLVE
    self->next = open_libraries;
    open_libraries = self;
    return PEN_OK;
}

pen_status pen_open_ttsim(const char *path, pen_transport **transport, pen_error *err) {
    static const pen_transport_ops ops = {PEN_SIMULATED_OPS, .advance = advance, .close = close_library};
    static const pen_bus bus = {config_read, bus_read, bus_write};
    library *self = calloc(1, sizeof *self);
    if (!self)
        return pen_fail_no_memory(err);
    pthread_mutex_lock(&open_libraries_lock);
    pen_status status = load(self, path, err);
    if (status != PEN_OK)
        unload(self);
    pthread_mutex_unlock(&open_libraries_lock);
    PEN_TRY(status);

    self->set_pci_dma_mem_callbacks(dma_read, dma_write);
    self->init();
    pen_simulated_init(&self->sim, &ops, &bus);
    self->sim.base.resets_only_riscs = true;
    status = pen_require_blackhole(config_read(&self->sim, PEN_PCI_ID), path, err);
    if (status == PEN_OK)
        *transport = &self->sim.base;
    else
        close_library(&self->sim.base);
    return status;
}
