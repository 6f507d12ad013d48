// Moving a batch of pieces between the host and tensors. A kernel does it through a pinned buffer where that pays and
// the device allows it, since the host reads a card at only megabytes a second; otherwise the host does it through
// windows.
#ifndef PEN_RUNTIME_RELAY_H
#define PEN_RUNTIME_RELAY_H

#include "device/firmware/relay.h"
#include "runtime/device.h"

typedef struct {
    pen_device *device;
    bool to_device, pinned;
    uint8_t *buffer; // the table of pieces, then their bytes
    uint32_t capacity, used, pieces;
} pen_relay;

// `bytes` is about how much will be moved in all. Close it even if this fails.
pen_status pen_relay_open(pen_device *device, bool to_device, uint64_t bytes, pen_relay *relay, pen_error *err);
void pen_relay_close(pen_relay *relay);

// An empty batch has room for any piece of up to PEN_RELAY_PIECE_BYTES.
bool pen_relay_has_room(const pen_relay *relay, uint32_t bytes);

// Adds a piece, and returns its place on the host.
uint8_t *pen_relay_add(pen_relay *relay, uint32_t bank, uint32_t address, uint32_t bytes);

// Moves the batch and starts another. The pieces stay in place until the next is added.
pen_status pen_relay_run(pen_relay *relay, pen_error *err);

#endif
