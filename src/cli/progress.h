// A progress bar on standard error. Off a terminal it is a line now and then; a job that ends quickly shows nothing.
#ifndef PEN_CLI_PROGRESS_H
#define PEN_CLI_PROGRESS_H

#include <stdint.h>

// The job has ended when `done` reaches `total`. Both are shown divided by `scale`, with `unit` after them.
void cli_progress(const char *label, uint64_t done, uint64_t total, double scale, const char *unit);

// Takes an unfinished bar off the screen.
void cli_progress_clear(void);

#endif
