// One op on seeded tensors, recorded and ready to run.
#ifndef PEN_CLI_BENCH_WORKLOAD_H
#define PEN_CLI_BENCH_WORKLOAD_H

#include "cli/command.h"
#include "penrose/ops.h"

typedef enum { WORK_MATMUL, WORK_ADD, WORK_SILU_MULTIPLY, WORK_RMS_NORM, WORK_ATTENTION } work_op;

typedef struct {
    const char *name;
    work_op op;
    pen_tensor_spec out, first, second;
    pen_matmul_options matmul;
} work_spec;

typedef struct {
    pen_program *program;
    pen_tensor *out, *first, *second;
} workload;

// A child parser for a product's --shape, --format and --fidelity; its input is a work_spec.
extern const struct argp workload_matmul_argp;

// Close it whether or not this succeeds.
pen_status workload_open(pen_device *device, const work_spec *spec, workload *work, pen_error *err);
void workload_close(workload *work);

// A bench_action, whose context is the workload.
pen_status workload_run(void *work, pen_error *err);

// A hash of the output's values.
pen_status workload_digest(const workload *work, uint64_t *digest, pen_error *err);

#endif
