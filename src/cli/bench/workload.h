// One op on seeded tensors, recorded and ready to run.
#ifndef PEN_CLI_BENCH_WORKLOAD_H
#define PEN_CLI_BENCH_WORKLOAD_H

#include "cli/command.h"
#include "penrose/ops.h"

typedef enum {
    WORK_MATMUL,
    WORK_ADD,
    WORK_MULTIPLY,
    WORK_SILU_MULTIPLY,
    WORK_DIVIDE,
    WORK_CHAIN, // six recorded ops: silu(relu(first * 1.5 + 0.25) * second) - 1
    WORK_APPLY,
    WORK_SUM,
    WORK_RMS_NORM,
    WORK_LAYER_NORM,
    WORK_SOFTMAX,
    WORK_ATTENTION,             // over a cache
    WORK_DOT_PRODUCT_ATTENTION, // of queries, keys and values
} work_op;

typedef struct {
    const char *name;
    work_op op;
    pen_tensor_spec out, first, second; // an operand of rank 0 is left out
    pen_matmul_options matmul;
    pen_tensor_spec third;
    pen_function function;
    pen_attention_options attention; // but for the mask
    pen_tensor_spec mask;
} work_spec;

typedef struct {
    pen_program *program;
    pen_tensor *out, *first, *second, *third, *mask;
} workload;

// A child parser for a product's --shape, --format and --fidelity; its input is a work_spec.
extern const struct argp workload_matmul_argp;

// Gives the three matrices of a product their shapes, and the format and the memory that `spec->first` has.
void workload_set_product(work_spec *spec, size_t m, size_t k, size_t n);

extern const char *const workload_fidelities[]; // by pen_fidelity

// Of the tensors that are in DRAM, without padding.
double workload_dram_bytes(const work_spec *spec);

// One of the element-wise and row-wise ops. What is NULL or 0 is left open.
typedef struct {
    const struct named_op *op;
    size_t rows, cols;
    pen_format format;
} op_choice;

// A child parser for OP, --shape and --format; its input is an op_choice.
extern const struct argp workload_op_argp;

work_spec workload_op_spec(op_choice choice);

// Close it whether or not this succeeds.
pen_status workload_open(pen_device *device, const work_spec *spec, workload *work, pen_error *err);
void workload_close(workload *work);

// A bench_action, whose context is the workload.
pen_status workload_run(void *work, pen_error *err);

typedef struct {
    const char *kind; // "modelled" or "measured"
    double seconds;   // by the chip's clock, with the op's dispatch
    bool has_load;
    double sfpu_share; // of that time and of all tiles, in which an SFPU takes an instruction
} work_time;

// Opens, times and closes a workload. The first run, which also loads the kernels, does not count. A short op is
// repeated within one program, as the vendor's benchmarks replay a trace, and the mean is taken.
pen_status workload_time(pen_device *device, const work_spec *spec, work_time *time, pen_error *err);

// A hash of the output's values.
pen_status workload_digest(const workload *work, uint64_t *digest, pen_error *err);

#endif
