// Images on the host, for the plain definitions of convolution and pooling.
#ifndef TESTS_GRAPH_IMAGES_H
#define TESTS_GRAPH_IMAGES_H

#include <math.h>

#include "tests/graph/builder.h"

// One of the numbers from `low` to `high`, by the graph's seed.
static inline uint32_t pick(uint32_t low, uint32_t high) {
    return low + test_random(&graph.seed) % (high - low + 1);
}

// PENROSE_SEEDS asks for another number.
static inline uint64_t count_seeds(uint64_t usual) {
    const char *asked = getenv("PENROSE_SEEDS");
    return asked ? strtoull(asked, NULL, 10) : usual;
}

// With one axis they have no height.
static inline pen_tensor *images_of(uint32_t axes, size_t count, size_t height, size_t width, size_t channels) {
    return axes == 2 ? INPUT(1, count, height, width, channels) : INPUT(1, count, width, channels);
}

// Sums in fp64, each with the sum of its terms' sizes.
typedef struct {
    double *values, *sizes;
    size_t count;
} sums;

static inline sums sums_of(size_t count) {
    return (sums){calloc(count, sizeof(double)), calloc(count, sizeof(double)), count};
}

static inline void add_term(sums to, size_t index, double term) {
    to.values[index] += term;
    to.sizes[index] += fabs(term);
}

// Frees the sums. A result in bf16 may also be off by its rounding.
static inline void expect_sums(const char *what, uint64_t seed, const pen_tensor *tensor, sums expected,
                               double tolerance) {
    float *found = download(tensor);
    double rounding = pen_tensor_describe(tensor)->format == PEN_BF16 ? 0x1p-8 : 0;
    assert_int_equal(count_values(tensor), expected.count);
    witness_bytes(found, expected.count * sizeof *found);
    for (size_t i = 0; i < expected.count; i++) {
        double value = expected.values[i];
        bool is_right = isfinite(value)
                            ? fabs(found[i] - value) <= tolerance * expected.sizes[i] + rounding * fabs(value)
                        : isnan(value) ? isnan(found[i])
                                       : found[i] == value;
        if (!is_right)
            fail_msg("seed %d: value %zu of the %s is %.9g, not %.9g", (int)seed, i, what, found[i], value);
    }
    free(found);
    free(expected.values);
    free(expected.sizes);
}

static inline void set_value(pen_tensor *tensor, size_t index, float value) {
    const pen_tensor_spec *spec = pen_tensor_describe(tensor);
    size_t cols = spec->shape[spec->rank - 1];
    float *all = download(tensor);
    all[index] = value;
    EXPECT_OK(pen_tensor_write(
        tensor, &(pen_matrix){all, PEN_FP32, count_values(tensor) / cols, cols, (ptrdiff_t)cols, 1}, &err));
    free(all);
}

#endif
