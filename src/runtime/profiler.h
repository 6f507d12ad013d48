// Gathering a step's profile, for the device's watcher and for the file that PENROSE_PROFILE names.
#ifndef PEN_RUNTIME_PROFILER_H
#define PEN_RUNTIME_PROFILER_H

#include "base/array.h"
#include "penrose/profile.h"

struct pen_kernel;

typedef struct {
    pen_step_watcher *watcher; // or NULL
    void *context;
    FILE *file;       // or NULL
    bool in_transfer; // what is submitted now moves tensors or code from or to the host

    FILE *totals; // or NULL
    bool is_running;
    uint64_t submitted_at;

    // Of the running step.
    pen_step_profile step;
    PEN_ARRAY(pen_step_event) events;
    PEN_ARRAY(pen_busy_span) spans;
    PEN_ARRAY(pen_line_profile) lines;
    const struct pen_kernel *kernel;
    struct pen_source *source; // of a caller's kernel, while its instructions' cycles come in
    bool out_of_memory;
} pen_profiler;

// Start it as {0}, and close it whether or not this succeeds.
pen_status pen_profiler_open(pen_profiler *profiler, pen_error *err);
void pen_profiler_close(pen_profiler *profiler);

static inline bool pen_profiler_is_on(const pen_profiler *profiler) {
    return profiler->watcher || profiler->file;
}

// These do nothing unless it is on. A step that fails is not ended.
pen_status pen_profiler_begin(pen_profiler *profiler, pen_chip *chip, const struct pen_kernel *kernel, pen_error *err);
void pen_profiler_note(pen_profiler *profiler, const pen_event *event);
pen_status pen_profiler_end(pen_profiler *profiler, pen_chip *chip, uint64_t kernel_cycles, pen_error *err);

// profile_totals.c: around every submission. They do nothing without PENROSE_TOTALS.

pen_status pen_profiler_submit(pen_profiler *profiler, pen_chip *chip, pen_error *err);
pen_status pen_profiler_complete(pen_profiler *profiler, pen_chip *chip, pen_error *err);

// profile_file.c

// In one write, so that several devices and processes can share a file.
pen_status pen_profile_append(FILE *file, const pen_step_profile *step, pen_error *err);

#endif
