// A Blackhole with Penrose's firmware running on it. One thread at a time may use a device and all that belongs to it.
#ifndef PENROSE_DEVICE_H
#define PENROSE_DEVICE_H

#include "penrose/chip.h"

typedef struct pen_device pen_device;

// Opens a chip, named as for pen_chip_open, and boots the firmware on all its tiles.
PEN_API pen_status pen_device_open(const char *name, pen_device **device, pen_error *err);

// Tensors, programs and kernels may be freed afterwards; any other use of them is an error.
PEN_API void pen_device_close(pen_device *device);

// It lasts as long as the device.
PEN_API const pen_chip_info *pen_device_describe(const pen_device *device);

// The chip under the device, for direct access.
PEN_API pen_chip *pen_device_chip(pen_device *device);

// How long one step of a program may take: 120 s, or PENROSE_TIMEOUT seconds, unless set here. This is the chip's own
// time (pen_chip_seconds), so the emulator takes as long as it needs for what a card would finish in time.
PEN_API void pen_device_set_timeout(pen_device *device, uint32_t milliseconds);

// While `*cancel` is not 0, programs stop and fail with PEN_ERR_CANCELLED. A signal handler may set it. NULL for none.
PEN_API void pen_device_set_cancel(pen_device *device, const volatile int *cancel);

// For a binding to a language that sees Ctrl-C only between calls. While this is on, SIGINT cancels the device's
// programs, in place of pen_device_set_cancel's flag, and then goes to the handler that the process had. Turn it on
// around a call, for one device at a time.
PEN_API void pen_device_cancel_on_interrupt(pen_device *device, bool on);

// Bytes of DRAM that no tensor or program holds.
PEN_API uint64_t pen_device_free_bytes(const pen_device *device);

#endif
