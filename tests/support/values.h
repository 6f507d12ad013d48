// Tensors for tests: seeded inputs, witnessed results, and comparison with fp64 references by the largest error.
#ifndef PEN_TESTS_VALUES_H
#define PEN_TESTS_VALUES_H

#include <stdbool.h>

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
#define VALUES_FREE(...)                                               \
    do {                                                               \
        values *all[] = {__VA_ARGS__};                                 \
        for (size_t each = 0; each < sizeof all / sizeof *all; each++) \
            values_free(all[each]);                                    \
    } while (0)

// A vector of the given numbers, as the format holds them.
values values_of(pen_format format, const float *numbers, size_t count);

// The index of the value of `in` that broadcasting puts at index `i` of `out`.
size_t values_source(const values *in, const values *out, size_t i);

// Collects a result, compares it with `expected` but for the rounding to its format and `absolute`, and frees that.
void values_check(values *v, double *expected, double absolute);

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

// Checks that an op is refused, in a program that then still runs.
#define REFUSED(status, words, ...)                                 \
    do {                                                            \
        pen_program *program;                                       \
        EXPECT_OK(pen_program_create(test_device, &program, &err)); \
        EXPECT_ERROR(__VA_ARGS__, status, words);                   \
        EXPECT_OK(pen_program_run(program, NULL, 0, &err));         \
        pen_program_free(program);                                  \
    } while (0)

// The shape of `spec` in a random memory, order of storage and format: fp32 or bf16, or with `blocks` also a block
// float.
pen_tensor_spec random_form(uint64_t *seed, pen_tensor_spec spec, bool blocks);
#define RANDOM_INPUT(seed, deviation, ...) \
    values_random(random_form(seed, (pen_tensor_spec){PEN_SHAPE(__VA_ARGS__)}, true), seed, deviation)
#define RANDOM_OUTPUT(seed, ...) values_for_output(random_form(seed, (pen_tensor_spec){PEN_SHAPE(__VA_ARGS__)}, false))

// A test that runs the file's `play` on a `scenario` with these members.
#define SCENARIO(name, ...) ((struct CMUnitTest){#name, play, .initial_state = &(scenario){__VA_ARGS__}})

// From 1 to `most`, with small numbers and those near a multiple of 32 made likely.
size_t random_extent(uint64_t *seed, size_t most);

#endif
