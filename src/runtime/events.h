// Reading the cores' logs, and handing their events to the device's listener.
#ifndef PEN_RUNTIME_EVENTS_H
#define PEN_RUNTIME_EVENTS_H

#include "runtime/printf.h"
#include "runtime/steps.h"

// One run of a program.
typedef struct {
    const pen_steps *steps;
    uint64_t *cycles;              // for each step, if the run is timed
    uint64_t began[PEN_MAX_CORES]; // the clock when each core entered its kernel
} pen_event_reader;

// Empties every log. `*any` tells whether one held something, so that its core may be waiting for the room.
pen_status pen_events_read(pen_event_reader *reader, bool *any, pen_error *err);

// A string in a tile's L1, cut if it is long. A remark in brackets if it cannot be read.
pen_text pen_device_string(const pen_device *device, pen_xy tile, uint32_t address);

#endif
