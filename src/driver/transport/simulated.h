// What the transports to a simulated chip share: windows reached by bus address, and a stand-in for the IOMMU.
#ifndef PEN_DRIVER_SIMULATED_H
#define PEN_DRIVER_SIMULATED_H

#include "driver/transport/transport.h"

typedef struct pen_simulated pen_simulated;

typedef struct {
    uint32_t (*config_read)(pen_simulated *sim, uint32_t offset);
    pen_status (*read)(pen_simulated *sim, uint64_t address, void *data, size_t bytes, pen_error *err);
    pen_status (*write)(pen_simulated *sim, uint64_t address, const void *data, size_t bytes, pen_error *err);
} pen_bus;

struct pen_simulated {
    pen_transport base;
    const pen_bus *bus;
    uint64_t bar0, bar4;
};

// Finds the BARs.
void pen_simulated_init(pen_simulated *sim, const pen_transport_ops *ops, const pen_bus *bus);

pen_status pen_simulated_aim(pen_transport *transport, unsigned window, const pen_window_config *config,
                             pen_error *err);
pen_status pen_simulated_read(pen_transport *transport, unsigned window, uint64_t offset, void *data, size_t bytes,
                              pen_error *err);
pen_status pen_simulated_write(pen_transport *transport, unsigned window, uint64_t offset, const void *data,
                               size_t bytes, pen_error *err);
pen_status pen_simulated_pin(pen_transport *transport, void *data, size_t bytes, uint64_t *noc_address, pen_error *err);
void pen_simulated_unpin(pen_transport *transport, void *data, size_t bytes);

#define PEN_SIMULATED_OPS                                                                                         \
    .aim = pen_simulated_aim, .read = pen_simulated_read, .write = pen_simulated_write, .pin = pen_simulated_pin, \
    .unpin = pen_simulated_unpin

// A chip's access to host memory; false outside what `owner` has pinned. A NULL owner stands for any.
bool pen_pinned_read(void *owner, uint64_t address, void *data, uint32_t bytes);
bool pen_pinned_write(void *owner, uint64_t address, const void *data, uint32_t bytes);

#endif
