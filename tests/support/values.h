// Tensors for tests: seeded inputs, witnessed results, and comparison with fp64 references by the largest error.
#ifndef PEN_TESTS_VALUES_H
#define PEN_TESTS_VALUES_H

#include "penrose/ops.h"
#include "tests/support/witness.h"

// A tensor on the test's device, and on the host the values that it holds.
typedef struct {
    pen_tensor *tensor;
    float *at;
    size_t batches, rows, cols, count;
} values;

// Its device memory is filled with large values, padding included, which an op must overwrite.
values values_for_output(pen_tensor_spec spec);

// Roughly normal, with the given deviation, as the format holds them.
values values_random(pen_tensor_spec spec, uint64_t *seed, float deviation);
values values_all(pen_tensor_spec spec, float value);

// Write `at` to the device and read back what the format kept; and read alone.
void values_upload(values *v);
void values_download(values *v);

// Downloads a result, adds it to the test's digest, and checks that its padding is zero.
void values_collect(values *v);

// Fails if any value is further from `expected` than `relative` times its size plus `absolute`.
void values_expect(const values *v, const double *expected, double relative, double absolute);

void values_free(values *v);

// The worst relative error of rounding to fp32 or bf16, with a little room for the arithmetic before it.
double rounding_of(pen_format format);

// Records one op or several in `program`, and runs them.
#define RUN(...)                                                    \
    do {                                                            \
        pen_program *program;                                       \
        EXPECT_OK(pen_program_create(test_device, &program, &err)); \
        EXPECT_OK(__VA_ARGS__);                                     \
        EXPECT_OK(pen_program_run(program, NULL, 0, &err));         \
        pen_program_free(program);                                  \
    } while (0)

// From 1 to `most`, with small numbers and those near a multiple of 32 made likely.
size_t random_extent(uint64_t *seed, size_t most);

#endif
