// The parts of `penrose profile`.
#ifndef PEN_CLI_PROFILE_H
#define PEN_CLI_PROFILE_H

#include "base/array.h"
#include "cli/files.h"
#include "penrose/profile.h"

// What the steps of one kernel came to.
typedef struct {
    char name[64];
    uint64_t steps, cycles, dram_bytes;
    uint64_t matrix_cycles;           // of all tiles together
    uint64_t busiest[PEN_LOAD_PARTS]; // step by step, the cycles of the busiest such part on the chip
} profile_entry;

// Start it as {0}.
typedef struct {
    pen_device *device;
    const char *kind; // of its times
    bool has_load, out_of_memory;
    pen_load first, last; // before the first step, and after the latest
    uint64_t cycles;      // of all steps
    uint64_t first_clock;
    PEN_ARRAY(profile_entry) entries;
    FILE *trace;                  // or NULL
    bool named_tiles[1 << 2 * 8]; // by their coordinates: the trace has said what their threads are
} profile;

// recorder.c

// Records whatever the device runs in between.
pen_status profile_start(profile *p, pen_device *device, pen_error *err);
pen_status profile_stop(profile *p, pen_error *err);

// A row for each kernel, the costliest first.
pen_status profile_tabulate(profile *p, json_t *rows, pen_error *err);

// trace.c: Chrome's trace format, which Perfetto opens.

void profile_trace_open(profile *p);
pen_listener profile_trace_event;
void profile_trace_step(profile *p, uint64_t start_clock, const profile_entry *step);
void profile_trace_close(profile *p);

// picture.c

void profile_draw(const profile *p, FILE *svg);

#endif
