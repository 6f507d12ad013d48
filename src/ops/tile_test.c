// A short program with a known answer, on one chosen tile.
#include <string.h>

#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/op.h"
#include "penrose/health.h"
#include "runtime/run.h"

enum { LEFT, RIGHT, RESULT, TENSORS, SIDE = PEN_TILE };

typedef struct {
    pen_tensor *tensors[TENSORS];
    pen_steps steps;
    float values[TENSORS][SIDE][SIDE];
} trial;

static pen_matrix matrix_of(trial *job, unsigned tensor) {
    return (pen_matrix){job->values[tensor], PEN_FP32, SIDE, SIDE, SIDE, 1};
}

// Small integers, so that every sum is exact, and other ones for each tile, so that no earlier result can pass.
static pen_status make_tensors(trial *job, pen_device *device, uint32_t seed, pen_error *err) {
    enum { MULTIPLIER = 1664525, INCREMENT = 1013904223, VALUE_BITS = 4 };
    for (unsigned tensor = 0; tensor < TENSORS; tensor++) {
        for (unsigned i = 0; i < SIDE * SIDE; i++) {
            seed = seed * MULTIPLIER + INCREMENT;
            job->values[tensor][i / SIDE][i % SIDE] = (float)((int32_t)seed >> (32 - VALUE_BITS));
        }
        pen_tensor_spec spec = {PEN_SHAPE(SIDE, SIDE), .format = tensor == RESULT ? PEN_FP32 : PEN_BF16};
        pen_matrix matrix = matrix_of(job, tensor);
        PEN_TRY(pen_tensor_create(device, &spec, &job->tensors[tensor], err));
        PEN_TRY(pen_tensor_write(job->tensors[tensor], &matrix, err));
    }
    return PEN_OK;
}

// An op on one tile of values takes one core, and kernels count their cores from the corner of their rectangle.
static pen_status record(trial *job, pen_rect core, pen_error *err) {
    pen_tensor **tensors = job->tensors;
    PEN_TRY(pen_lower_matmul(&job->steps, tensors[RESULT], tensors[LEFT], tensors[RIGHT],
                             &(pen_matmul_options){.cores = 1}, NULL, err));
    PEN_TRY(PEN_LOWER_FUNCTION(&job->steps, tensors[RESULT], PEN_ADD, err, {tensors[RESULT]}, {tensors[LEFT]}));
    for (size_t i = 0; i < job->steps.list.count; i++)
        memcpy(job->steps.list.items[i].step + offsetof(pen_step, cores), &core, sizeof core);
    return PEN_OK;
}

static pen_status check(const trial *job, pen_error *err) {
    for (unsigned row = 0; row < SIDE; row++)
        for (unsigned col = 0; col < SIDE; col++) {
            float expected = job->values[LEFT][row][col], found = job->values[RESULT][row][col];
            for (unsigned k = 0; k < SIDE; k++)
                expected += job->values[LEFT][row][k] * job->values[RIGHT][k][col];
            if (found != expected)
                return pen_fail(err, PEN_ERR_DEVICE, "it computed %g for %g at row %u, column %u", found, expected, row,
                                col);
        }
    return PEN_OK;
}

static pen_status run(trial *job, pen_device *device, uint32_t column, uint32_t row, pen_error *err) {
    PEN_TRY(make_tensors(job, device, row * PEN_MAX_COLUMNS + column, err));
    PEN_TRY(record(job, (pen_rect){column, row, 1, 1}, err));
    PEN_TRY(pen_steps_run(&job->steps, err));
    pen_matrix result = matrix_of(job, RESULT);
    PEN_TRY(pen_tensor_read(job->tensors[RESULT], &result, err));
    return check(job, err);
}

pen_status pen_device_test_tile(pen_device *device, uint32_t column, uint32_t row, pen_error *err) {
    const pen_chip_info *info = pen_device_describe(device);
    if (column >= info->columns || row >= info->rows)
        return pen_fail(err, PEN_ERR_RANGE, "column %u, row %u is not within the grid of %ux%u", column, row,
                        info->columns, info->rows);
    trial job = {0};
    pen_steps_init(&job.steps, device);
    pen_status status = run(&job, device, column, row, err);
    pen_steps_destroy(&job.steps);
    for (unsigned tensor = 0; tensor < TENSORS; tensor++)
        pen_tensor_free(job.tensors[tensor]);
    return status;
}
