// Copies to and from a card's mapped BARs.
#ifndef PEN_DRIVER_MMIO_H
#define PEN_DRIVER_MMIO_H

#include <stdbool.h>
#include <stddef.h>

// The kernel takes a card's mappings away when it is reset or removed, and the next access raises SIGBUS. From the
// first of these calls to the last, a handler turns that signal into a failed copy, and passes on any other.
void pen_mmio_guard(void);
void pen_mmio_unguard(void);

// Each access to the card is naturally aligned, and all have left the processor on return. False if the mapping is
// gone.
bool pen_mmio_read(const volatile void *device, void *data, size_t bytes);
bool pen_mmio_write(volatile void *device, const void *data, size_t bytes);

#endif
