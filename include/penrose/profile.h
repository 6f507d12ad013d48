// Finding where a program's cycles go, also inside a model. penrose/debug.h has the zones within kernels.
//
// A device that is opened with PENROSE_PROFILE=FILE adds a profile of each step that it runs to the end of that file.
// With PENROSE_TOTALS=FILE it runs as usual, and adds a line for each submission: `program` or `transfer`, the cycles,
// the clock in MHz and the device's name.
#ifndef PENROSE_PROFILE_H
#define PENROSE_PROFILE_H

#include "penrose/debug.h"

enum { PEN_PROFILE_NAME_BYTES = 64 };

// A pen_event that can be kept. Three dots stand for the end of a longer print, or the start of a longer name.
typedef struct {
    uint64_t clock;
    pen_xy tile;
    uint8_t core, kind;
    char text[PEN_PROFILE_NAME_BYTES];
} pen_step_event;

// What lies at a place of the chip.
typedef struct {
    uint8_t kind; // a pen_tile_kind
    pen_xy tile;  // of a Tensix tile, the coordinates that its events have
} pen_chip_place;

// What one RISC-V core has spent on a line of a caller's kernel, summed over the tiles.
typedef struct {
    uint64_t cycles;
    uint64_t stalled;                  // those of them in which it issued nothing
    uint64_t core;                     // a pen_risc
    char text[PEN_PROFILE_NAME_BYTES]; // as "add.c:12, in pen_cb_wait"
} pen_line_profile;

// One step of a program. Under the cycle model, `cycles` includes the step's dispatch. Elsewhere it is what
// pen_program_time gives.
typedef struct {
    char name[PEN_PROFILE_NAME_BYTES]; // its kernel's
    pen_chip_info chip;
    pen_chip_place places[PEN_LOAD_HEIGHT][PEN_LOAD_WIDTH]; // by NoC 0 coordinates
    uint64_t start, cycles;                                 // by the wall clock
    uint32_t is_modelled;                                   // else there is no load, and there are no spans
    uint32_t is_transfer;                                   // it moves a tensor from or to the host
    pen_load load;                                          // of this step alone
    uint64_t event_count, span_count, line_count;
    const pen_step_event *events; // each core's are in order, and start and end with the whole kernel
    const pen_busy_span *spans;
    const pen_line_profile *lines;
} pen_step_profile;

// Called after each step. The profile lasts for the call.
typedef void pen_step_watcher(const pen_step_profile *step, void *context);

// While a watcher is set, every program runs as under pen_program_time. NULL ends that.
PEN_API void pen_device_watch_steps(pen_device *device, pen_step_watcher *watcher, void *context);

// Gives a watcher each step of a file that this version of Penrose wrote under PENROSE_PROFILE.
PEN_API pen_status pen_profile_read(const char *path, pen_step_watcher *watcher, void *context, pen_error *err);

// Records a step that starts every core and does nothing: what any op costs to dispatch.
PEN_API pen_status pen_empty_op(pen_program *program, pen_error *err);

#endif
