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
    pen_step_profile total; // the chip of the latest step, with the cycles and the load of all
    const char *kind;       // of its times
    pen_error failure;      // the first
    PEN_ARRAY(profile_entry) entries;
    FILE *trace; // or NULL
    bool has_begun_trace;
    bool named_tiles[1 << 2 * 8]; // by their coordinates: the trace has said what their threads are
} profile;

// recorder.c

// Its context is the profile.
pen_step_watcher profile_add_step;

extern const char *const profile_part_names[PEN_LOAD_PARTS];

// A row for each kernel, the costliest first.
pen_status profile_tabulate(profile *p, json_t *rows, pen_error *err);

// trace.c: Chrome's trace format, which Perfetto opens.

// Before the step is added to the total. False if memory ran out.
bool profile_trace_step(profile *p, const pen_step_profile *step, const profile_entry *summary);
void profile_trace_close(profile *p);

// host_program.c

// Runs a command, and adds the steps of every device that it opens. With `quiet`, its output goes to standard error.
pen_status profile_host_program(profile *p, char **command, bool quiet, pen_error *err);

// picture.c

void profile_draw(const profile *p, FILE *svg);

#endif
