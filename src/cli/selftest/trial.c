// Runs a case on seeded inputs, to compare its bytes or to time it.
#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"
#include "cli/selftest/selftest.h"

// One case on one device. Values cross to the host as 32-bit words, which hold every format exactly.
typedef struct {
    pen_tensor *tensors[SELFTEST_TENSORS];
    pen_program *program;
    pen_matrix result;
} trial;

static pen_status allocate_matrix(const pen_tensor_spec *spec, pen_matrix *matrix, pen_error *err) {
    size_t rows = 1, cols = spec->shape[spec->rank - 1];
    for (uint32_t i = 0; i + 1 < spec->rank; i++)
        rows *= spec->shape[i];
    pen_format format = spec->format == PEN_UINT32 ? PEN_UINT32 : PEN_FP32;
    *matrix = (pen_matrix){malloc(rows * cols * sizeof(uint32_t)), format, rows, cols, (ptrdiff_t)cols, 1};
    return matrix->data ? PEN_OK : pen_fail_no_memory(err);
}

static pen_status fill_tensor(pen_tensor *tensor, unsigned short seed[3], pen_error *err) {
    pen_matrix matrix;
    PEN_TRY(allocate_matrix(pen_tensor_describe(tensor), &matrix, err));
    uint32_t *words = matrix.data;
    for (size_t i = 0; i < matrix.rows * matrix.cols; i++) {
        double unit = erand48(seed);
        words[i] =
            matrix.format == PEN_UINT32 ? (uint32_t)(unit * SELFTEST_INDEX_LIMIT) : pen_f32_bits((float)(4 * unit - 2));
    }
    pen_status status = pen_tensor_write(tensor, &matrix, err);
    free(matrix.data);
    return status;
}

static pen_status prepare_trial(pen_device *device, const selftest_case *test, trial *job, pen_error *err) {
    unsigned short seed[3] = {0, 0, 1};
    for (size_t i = 0; i < SELFTEST_TENSORS && test->specs[i].rank; i++) {
        PEN_TRY(pen_tensor_create(device, &test->specs[i], &job->tensors[i], err));
        PEN_TRY(fill_tensor(job->tensors[i], seed, err));
    }
    PEN_TRY(pen_program_create(device, &job->program, err));
    return test->record(job->program, job->tensors, test, err);
}

static pen_status run_trial(pen_device *device, const selftest_case *test, trial *job, pen_error *err) {
    PEN_TRY(prepare_trial(device, test, job, err));
    PEN_TRY(pen_program_run(job->program, NULL, 0, err));
    PEN_TRY(allocate_matrix(&test->specs[0], &job->result, err));
    return pen_tensor_read(job->tensors[0], &job->result, err);
}

static void free_trial(trial *job) {
    pen_program_free(job->program);
    for (size_t i = 0; i < SELFTEST_TENSORS; i++)
        pen_tensor_free(job->tensors[i]);
    free(job->result.data);
}

static pen_status compare(const pen_matrix *found, const pen_matrix *expected, pen_error *err) {
    const uint32_t *a = found->data, *b = expected->data;
    size_t count = found->rows * found->cols, wrong = 0, first = 0;
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i] && wrong++ == 0)
            first = i;
    if (!wrong)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_DEVICE,
                    "%zu of %zu values differ; row %zu, column %zu is 0x%08x for the emulator's 0x%08x", wrong, count,
                    first / found->cols, first % found->cols, a[first], b[first]);
}

pen_status selftest_compare(pen_device *device, pen_device *emulator, const selftest_case *test, pen_error *err) {
    trial expected = {0}, found = {0};
    pen_status status = run_trial(emulator, test, &expected, err);
    if (status != PEN_OK)
        pen_error_prefix(err, "on the emulator");
    if (status == PEN_OK)
        status = run_trial(device, test, &found, err);
    if (status == PEN_OK)
        status = compare(&found.result, &expected.result, err);
    free_trial(&expected);
    free_trial(&found);
    return status;
}

// The first run also loads the kernels, and does not count.
static pen_status least_cycles(pen_device *device, pen_program *program, uint32_t runs, double *least, pen_error *err) {
    PEN_TRY(pen_program_run(program, NULL, 0, err));
    for (uint32_t run = 0; run < runs; run++) {
        uint64_t start, end;
        PEN_TRY(pen_chip_clock(pen_device_chip(device), &start, err));
        PEN_TRY(pen_program_run(program, NULL, 0, err));
        PEN_TRY(pen_chip_clock(pen_device_chip(device), &end, err));
        if (run == 0 || (double)(end - start) < *least)
            *least = (double)(end - start);
    }
    return PEN_OK;
}

static pen_status time_trial(pen_device *device, const selftest_case *test, trial *job, uint32_t repeats, uint32_t runs,
                             double *cycles, pen_error *err) {
    double once = 0, often = 0;
    PEN_TRY(prepare_trial(device, test, job, err));
    pen_program_set_optimized(job->program, false); // the repeats are not to be merged or dropped
    PEN_TRY(least_cycles(device, job->program, runs, &once, err));
    for (uint32_t i = 0; i < repeats; i++)
        PEN_TRY(test->record(job->program, job->tensors, test, err));
    PEN_TRY(least_cycles(device, job->program, runs, &often, err));
    *cycles = (often - once) / repeats;
    return PEN_OK;
}

pen_status selftest_time(pen_device *device, const selftest_case *test, uint32_t repeats, uint32_t runs, double *cycles,
                         pen_error *err) {
    trial job = {0};
    pen_status status = time_trial(device, test, &job, repeats, runs, cycles, err);
    free_trial(&job);
    return status;
}
