// Seeing what kernels do: what they print and mark, how long they take, and their instructions.
#ifndef PENROSE_DEBUG_H
#define PENROSE_DEBUG_H

#include <stdio.h>

#include "penrose/program.h"

// What device/lib/debug.h sends.
typedef enum {
    PEN_EVENT_PRINT, // pen_printf: `text` is the result; past 1,022 bytes it is cut, and ends in three dots
    PEN_EVENT_MARK,  // pen_mark: `text` is the name, with `value`
    PEN_EVENT_DUMP,  // pen_dump: `bytes` of `data` from the address `value`; a long dump comes in pieces
    PEN_EVENT_BEGIN, // a zone, or under pen_program_time a whole kernel, with its name
    PEN_EVENT_END,
} pen_event_kind;

typedef struct {
    pen_event_kind kind;
    pen_xy tile;
    uint8_t core; // 0 for BRISC, then NCRISC, TRISC0, TRISC1 and TRISC2
    uint32_t step;
    uint64_t clock; // the tile's wall clock, in cycles
    const char *text;
    uint32_t value;
    const void *data;
    size_t bytes;
} pen_event;

// Called while a program runs, on the thread that runs it, with each core's events in order. The event and what it
// points to last for the call. Of the device's functions it may call only those for the mailbox.
typedef void pen_listener(const pen_event *event, void *context);

// NULL brings back the default, which gives all events but zones to pen_event_print, for standard error.
PEN_API void pen_device_set_listener(pen_device *device, pen_listener *listener, void *context);

// A listener whose context is a FILE *. Each line starts with the tile and the core.
PEN_API void pen_event_print(const pen_event *event, void *file);

// Runs a program as pen_program_run does, a step at a time, and fills `cycles` with how long each took on the core
// that took longest. These are wall-clock cycles: modelled on the emulator under PENROSE_TIMING, else meaningless
// there.
PEN_API pen_status pen_program_time(pen_program *program, const uint32_t *variables, size_t variable_count,
                                    uint64_t *cycles, pen_error *err);

// The word in each tile that kernels reach with pen_host_mailbox. It keeps its value from one program to the next,
// unless one of them fails. `column` and `row` are logical.
PEN_API pen_status pen_device_mailbox_write(pen_device *device, uint32_t column, uint32_t row, uint32_t value,
                                            pen_error *err);
PEN_API pen_status pen_device_mailbox_read(pen_device *device, uint32_t column, uint32_t row, uint32_t *value,
                                           pen_error *err);

// Lists the instructions of a file that pen_kernel_load would take.
PEN_API pen_status pen_kernel_disassemble(const char *name, const void *elf, size_t bytes, FILE *to, pen_error *err);

#endif
