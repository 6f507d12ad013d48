// The benchmarks of `penrose bench`.
#ifndef PEN_CLI_BENCH_H
#define PEN_CLI_BENCH_H

#include "cli/table.h"
#include "penrose/device.h"

cli_command cli_bench_emulator, cli_bench_formats, cli_bench_matmul, cli_bench_model, cli_bench_ops;

// Adds a benchmark's usual rows, which plain `penrose bench` prints. `device_name` is NULL for the default device.
typedef pen_status bench_table(const char *device_name, json_t *rows, pen_error *err);

bench_table bench_emulator_table, bench_formats_table, bench_ops_table;

// The same for one that goes by the chip's clock.
typedef pen_status bench_chip_table(pen_device *device, json_t *rows, pen_error *err);

bench_chip_table bench_attention_table, bench_decode_table, bench_dispatch_table, bench_graphs_table,
    bench_matmul_table;

typedef struct {
    void *own; // the input of the benchmark's own parser
    const char *device_name;
    bool json;
} bench_request;

// Parses --device, --json and the options of `own`, which may be NULL.
void bench_parse(int argc, char **argv, const struct argp *own, const char *help, bench_request *asked);

// The value of --shape, as `count` sides with an x between them, or else a usage error that shows `form`.
void bench_parse_shape(struct argp_state *state, char *text, const char *form, size_t *sides, size_t count);

typedef pen_status bench_action(void *context, pen_error *err);

// The least time that `action` takes, in seconds. It runs until half a second has passed, and at least once.
pen_status bench_best_time(bench_action *action, void *context, double *seconds, pen_error *err);

// Seeded values, roughly normal, for the caller to free. NULL if the host has no memory.
float *bench_values(size_t count);

#endif
