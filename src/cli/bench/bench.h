// The benchmarks of `penrose bench`.
#ifndef PEN_CLI_BENCH_H
#define PEN_CLI_BENCH_H

#include "cli/table.h"

cli_command cli_bench_emulator, cli_bench_formats, cli_bench_matmul;

typedef pen_status bench_action(void *context, pen_error *err);

// The least time that `action` takes, in seconds. It runs until half a second has passed, and at least once.
pen_status bench_best_time(bench_action *action, void *context, double *seconds, pen_error *err);

// Seeded values, roughly normal, for the caller to free. NULL if the host has no memory.
float *bench_values(size_t count);

#endif
