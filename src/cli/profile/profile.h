// The parts of `penrose profile`.
#ifndef PEN_CLI_PROFILE_H
#define PEN_CLI_PROFILE_H

#include "base/array.h"
#include "cli/files.h"
#include "penrose/profile.h"

// What the steps of one kernel came to.
typedef struct {
    char name[PEN_PROFILE_NAME_BYTES];
    uint64_t steps, cycles, dram_bytes;
    uint64_t matrix_cycles;           // of all tiles together
    uint64_t busiest[PEN_LOAD_PARTS]; // step by step, the cycles of the busiest such part on the chip
} profile_entry;

// Start it as {0}.
typedef struct {
    pen_step_profile total; // the chip of the latest step, with the cycles of all
    const char *kind;       // of its times
    const char *drawn_name; // the kernel to draw, or NULL for all but transfers
    uint64_t drawn_cycles;
    pen_load drawn_load;
    pen_error failure; // the first
    PEN_ARRAY(profile_entry) entries;
    PEN_ARRAY(pen_line_profile) lines; // of the steps that are drawn
    FILE *trace;                       // or NULL
    bool has_begun_trace;
    bool named_tiles[1 << 2 * 8]; // by their coordinates: the trace has said what their threads are
} profile;

// recorder.c

// Its context is the profile.
pen_step_watcher profile_add_step;

extern const char *const profile_part_names[PEN_LOAD_PARTS];

// A row for each kernel, the costliest first.
pen_status profile_tabulate(profile *p, json_t *rows, pen_error *err);

// lines.c

// False if memory ran out.
bool profile_add_lines(profile *p, const pen_step_profile *step);

// For each core, a row for each line that takes a percent of its time, the costliest first.
pen_status profile_tabulate_lines(profile *p, json_t *rows, pen_error *err);

// trace.c: Chrome's trace format, which Perfetto opens.

// Before the step is added to the total. False if memory ran out.
bool profile_trace_step(profile *p, const pen_step_profile *step, const profile_entry *summary);
void profile_trace_close(profile *p);

// host_program.c

typedef pen_status profile_reader(const char *path, void *context, pen_error *err);

// Runs a command with `variable` naming a temporary file, and then has that file read. With `quiet`, the command's
// output goes to standard error.
pen_status profile_host_program(char **command, bool quiet, const char *variable, profile_reader *read, void *context,
                                pen_error *err);

// totals.c

// Start it as {0}.
typedef struct {
    const char *kind;
    double program_us, transfer_us;
    json_int_t runs; // of programs
} profile_totals;

profile_reader profile_read_totals; // its context is the profile_totals
pen_status profile_print_totals(const profile_totals *totals, bool json, pen_error *err);

// text.c

typedef struct {
    char text[4 * PEN_PROFILE_NAME_BYTES];
} profile_text;

// A name from a step's profile as UTF-8, with \xNN for control characters and for the bytes of any other encoding.
profile_text profile_text_of(const char *bytes);

// picture.c

void profile_draw(const profile *p, FILE *svg);

#endif
