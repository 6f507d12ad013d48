// Tensors of any type, with their exact values on the host, for tests against NumPy's definitions.
#ifndef PEN_TESTS_OPS_ARRAYS_H
#define PEN_TESTS_OPS_ARRAYS_H

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "tests/support/values.h"

typedef struct {
    pen_tensor *tensor;
    pen_tensor_spec spec;
    double *at;
    size_t count;
} array;

static inline bool is_integer(pen_format format) {
    return format == PEN_INT32 || format == PEN_UINT32;
}

static inline pen_format nth_format(uint64_t n) {
    static const pen_format formats[] = {PEN_BF16, PEN_FP32, PEN_INT32, PEN_UINT32, PEN_BOOL};
    return formats[n % PEN_COUNT(formats)];
}

// Zeros, on the host alone.
static inline array array_of(pen_tensor_spec spec) {
    array a = {NULL, spec, NULL, 1};
    for (uint32_t i = 0; i < spec.rank; i++)
        a.count *= spec.shape[i];
    a.at = calloc(a.count + 1, sizeof *a.at);
    return a;
}

static inline pen_matrix matrix_of(const array *a, void *words) {
    size_t cols = a->spec.rank ? a->spec.shape[a->spec.rank - 1] : 1;
    pen_format format = a->spec.format == PEN_BF16 ? PEN_FP32 : a->spec.format;
    return (pen_matrix){words, format, a->count / cols, cols, (ptrdiff_t)cols, 1};
}

// Creates its tensor, in a random memory and order of storage.
static inline void array_upload(array *a, uint64_t *seed) {
    pen_tensor_spec spec = random_form(seed, a->spec, false);
    spec.format = a->spec.format;
    EXPECT_OK(pen_tensor_create(test_device, &spec, &a->tensor, &err));
    uint32_t *words = calloc(a->count + 1, sizeof *words);
    for (size_t i = 0; i < a->count; i++)
        if (spec.format == PEN_BOOL)
            ((uint8_t *)words)[i] = a->at[i] != 0;
        else
            words[i] = is_integer(spec.format) ? (uint32_t)(int64_t)a->at[i] : pen_f32_bits((float)a->at[i]);
    if (a->count) {
        pen_matrix matrix = matrix_of(a, words);
        EXPECT_OK(pen_tensor_write(a->tensor, &matrix, &err));
    }
    free(words);
}

// Integers use all their bits. Floats are small integers, so that their sums are exact in any order.
static inline array random_array(pen_tensor_spec spec, pen_format format, uint64_t *seed) {
    spec.format = format;
    array a = array_of(spec);
    for (size_t i = 0; i < a.count; i++) {
        uint32_t bits = test_random(seed) >> 32;
        double small = format == PEN_BOOL ? bits % 2 : (double)(bits % 201) - 100;
        a.at[i] = format == PEN_INT32 ? (double)(int32_t)bits : format == PEN_UINT32 ? (double)bits : small;
    }
    array_upload(&a, seed);
    return a;
}

// Up to four dimensions, and about `most` values.
static inline pen_tensor_spec random_spec(uint64_t *seed, size_t most) {
    pen_tensor_spec spec = {.rank = test_random(seed) % 4 + 1};
    for (uint32_t i = 0, first = test_random(seed) % spec.rank; i < spec.rank; i++) {
        size_t *extent = &spec.shape[(first + i) % spec.rank];
        *extent = random_extent(seed, spec.rank == 1 ? most : PEN_MIN(most, 100));
        most /= *extent;
    }
    return spec;
}

static inline void place_of(const array *a, size_t number, size_t place[PEN_MAX_RANK]) {
    for (uint32_t dim = a->spec.rank; dim--; number /= a->spec.shape[dim])
        place[dim] = number % a->spec.shape[dim];
}

static inline double *value_at(const array *a, const size_t place[PEN_MAX_RANK]) {
    size_t number = 0;
    for (uint32_t dim = 0; dim < a->spec.rank; dim++)
        number = number * a->spec.shape[dim] + place[dim];
    return &a->at[number];
}

static inline pen_tensor *inferred_tensor(void) {
    pen_tensor *tensor;
    EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){.infer = PEN_INFER_ALL}, &tensor, &err));
    return tensor;
}

// What a value becomes in a format: integers wrap.
static inline double stored_as(pen_format format, double value) {
    if (is_integer(format))
        return format == PEN_INT32 ? (double)(int32_t)(int64_t)value : (double)(uint32_t)(int64_t)value;
    float single = format == PEN_BOOL ? (float)(value != 0) : (float)value;
    uint16_t half;
    if (format == PEN_BF16) {
        EXPECT_OK(pen_convert(&single, PEN_FP32, &half, PEN_BF16, 1, &err));
        EXPECT_OK(pen_convert(&half, PEN_BF16, &single, PEN_FP32, 1, &err));
    }
    return single;
}

static inline void array_free(array *a) {
    pen_tensor_free(a->tensor);
    free(a->at);
}

// Checks the shape, the format, the padding and the values of `expected`'s tensor, and frees both.
static inline void array_check(array *expected, double relative) {
    const pen_tensor_spec *spec = pen_tensor_describe(expected->tensor);
    assert_int_equal(spec->format, expected->spec.format);
    assert_int_equal(spec->rank, expected->spec.rank);
    assert_memory_equal(spec->shape, expected->spec.shape, spec->rank * sizeof *spec->shape);
    if (expected->count) {
        float *floats = calloc(expected->count, sizeof *floats);
        uint32_t *words = calloc(expected->count, sizeof *words);
        pen_matrix matrix = matrix_of(expected, words);
        size_t rows = spec->rank > 1 ? spec->shape[spec->rank - 2] : 1;
        values_collect(&(values){expected->tensor, floats, matrix.rows / rows, rows, matrix.cols, expected->count});
        EXPECT_OK(pen_tensor_read(expected->tensor, &matrix, &err));
        for (size_t i = 0; i < expected->count; i++) {
            double wanted = stored_as(spec->format, expected->at[i]);
            double found = is_integer(spec->format) ? stored_as(spec->format, words[i]) : floats[i];
            if (found != wanted && !(isnan(found) && isnan(wanted)) &&
                !(fabs(found - wanted) <= relative * fabs(wanted)))
                fail_msg("value %zu of %zu in %s is %.10g, not %.10g", i, expected->count,
                         pen_format_name(spec->format), found, wanted);
        }
        free(floats);
        free(words);
    }
    array_free(expected);
}

// An expected result, with a tensor that is still to be inferred.
static inline array result_of(pen_tensor_spec spec, pen_format format) {
    spec.format = format;
    array a = array_of(spec);
    a.tensor = inferred_tensor();
    return a;
}

#endif
