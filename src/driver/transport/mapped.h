// What the transports to a physical card share: windows mapped into the process, each on its first use.
#ifndef PEN_DRIVER_MAPPED_H
#define PEN_DRIVER_MAPPED_H

#include "driver/transport/transport.h"

typedef struct {
    pen_transport base;
    char *windows[PEN_WINDOWS];
} pen_mapped;

void pen_mapped_init(pen_mapped *card, const pen_transport_ops *ops);
void pen_mapped_destroy(pen_mapped *card);

// Maps a window from `offset` in a file.
pen_status pen_mapped_add(pen_mapped *card, unsigned window, int fd, uint64_t offset, pen_error *err);

// The error for a card that was taken from under us.
pen_status pen_mapped_fail_gone(const pen_mapped *card, pen_error *err);

pen_status pen_mapped_read(pen_transport *transport, unsigned window, uint64_t offset, void *data, size_t bytes,
                           pen_error *err);
pen_status pen_mapped_write(pen_transport *transport, unsigned window, uint64_t offset, const void *data, size_t bytes,
                            pen_error *err);
pen_status pen_mapped_advance(pen_transport *transport, uint64_t round, bool *idle, pen_error *err);

#define PEN_MAPPED_OPS .read = pen_mapped_read, .write = pen_mapped_write, .advance = pen_mapped_advance

#endif
