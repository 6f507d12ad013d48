// Putting a program's failure into the kernel author's terms: source lines, buffers and semaphores.
#ifndef PEN_RUNTIME_REPORT_H
#define PEN_RUNTIME_REPORT_H

#include "runtime/steps.h"

// A failure that a kernel posted. `failure.message` is 0 if there is none.
typedef struct {
    pen_failure failure;
    pen_xy tile;
    uint32_t risc;
} pen_posted_failure;

pen_status pen_report_find_failure(pen_device *device, pen_posted_failure *posted, pen_error *err);

// Each fills `err` with a message whose first line ends by naming `step`, and is called before anything is stopped.
void pen_report_failure(const pen_steps *steps, uint32_t step, const pen_posted_failure *posted, pen_error *err);
void pen_report_deadlock(const pen_steps *steps, uint32_t step, pen_error *err);
void pen_report_timeout(const pen_steps *steps, uint32_t step, pen_error *err);

// The same for a message that `err` holds already. Each "pc 0x..." in it gains its source line.
void pen_report_finding(const pen_steps *steps, uint32_t step, pen_error *err);

#endif
