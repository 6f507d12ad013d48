// Running steps: submitting them, watching over them, and getting the device back if they fail.
#ifndef PEN_RUNTIME_RUN_H
#define PEN_RUNTIME_RUN_H

#include "runtime/steps.h"

// One run of some steps. A device has at most one under way.
typedef struct pen_run {
    pen_steps *steps;
    pen_submission submission; // the latest: steps that outgrow the code area take several, and a timed run one each
    uint32_t first;            // of that submission's steps; once the run has failed, the step that did
    uint64_t *cycles;          // for each step of the list, if the run is timed
    pen_error outcome;         // once it has ended
} pen_run;

// Starts the steps, after any earlier run has ended. With `timed`, and while the device is profiled, they go one at a
// time. pen_run_wait must follow a success, before `run` or the steps go.
pen_status pen_run_submit(pen_run *run, pen_steps *steps, const uint32_t *variables, size_t variable_count, bool timed,
                          pen_error *err);

// Waits for the end, and gives the outcome. `cycles`, if not NULL, gets the time of each numbered step of a timed run.
pen_status pen_run_wait(pen_run *run, uint64_t *cycles, pen_error *err);

// Waits for the end of the device's run, if it has one. The outcome is kept for pen_run_wait.
void pen_device_finish(pen_device *device);

// Both calls, with no variables.
pen_status pen_steps_run(pen_steps *steps, pen_error *err);

#endif
