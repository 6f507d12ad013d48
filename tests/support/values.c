#include "tests/support/values.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "runtime/tensor.h"

// Indices cross as uint32, in the floats' place.
static pen_matrix matrix_of(const values *v) {
    pen_format stored = v->tensor->spec.format,
               format = stored == PEN_UINT32 || stored == PEN_INT32 || stored == PEN_BOOL ? stored : PEN_FP32;
    return (pen_matrix){v->at, format, v->batches * v->rows, v->cols, (ptrdiff_t)v->cols, 1};
}

static values create(pen_tensor_spec spec) {
    values v = {0};
    EXPECT_OK(pen_tensor_create(test_device, &spec, &v.tensor, &err));
    v.batches = v.tensor->tiles.batches;
    v.rows = v.tensor->tiles.rows;
    v.cols = v.tensor->tiles.cols;
    v.count = v.batches * v.rows * v.cols;
    v.at = calloc(v.count, sizeof *v.at);
    assert_non_null(v.at);
    return v;
}

// The same memory, with the padding counted as values.
static values with_padding(const values *v, pen_tensor *tensor) {
    *tensor = *v->tensor;
    tensor->tiles.rows = pen_tiles_down(&tensor->tiles) * PEN_LAYOUT_HEIGHT(tensor->tiles.layout);
    tensor->tiles.cols = pen_tiles_across(&tensor->tiles) * PEN_TILE;
    size_t count = v->batches * tensor->tiles.rows * tensor->tiles.cols;
    return (values){tensor, calloc(count, sizeof(float)), v->batches, tensor->tiles.rows, tensor->tiles.cols, count};
}

// Integers and bools pass through `at` in their own format. Bools are bytes, so they widen from the last on.
void values_download(values *v) {
    pen_matrix matrix = matrix_of(v);
    EXPECT_OK(pen_tensor_read(v->tensor, &matrix, &err));
    for (size_t i = v->count; i-- && matrix.format != PEN_FP32;) {
        uint32_t bits = matrix.format == PEN_BOOL ? ((uint8_t *)v->at)[i] : pen_f32_bits(v->at[i]);
        v->at[i] = matrix.format == PEN_INT32 ? (float)(int32_t)bits : (float)bits;
    }
}

void values_upload(values *v) {
    pen_matrix matrix = matrix_of(v);
    for (size_t i = 0; i < v->count && matrix.format != PEN_FP32; i++)
        if (matrix.format == PEN_BOOL)
            ((uint8_t *)v->at)[i] = v->at[i] != 0;
        else
            v->at[i] = pen_f32_from_bits((uint32_t)(int64_t)v->at[i]);
    EXPECT_OK(pen_tensor_write(v->tensor, &matrix, &err));
    values_download(v);
}

static void fill(values *v, float value) {
    for (size_t i = 0; i < v->count; i++)
        v->at[i] = value;
    values_upload(v);
}

values values_for_output(pen_tensor_spec spec) {
    pen_tensor tensor;
    values v = create(spec), padded = with_padding(&v, &tensor);
    fill(&padded, 1e6f);
    free(padded.at);
    return v;
}

values values_all(pen_tensor_spec spec, float value) {
    values v = create(spec);
    fill(&v, value);
    return v;
}

values values_random(pen_tensor_spec spec, uint64_t *seed, float deviation) {
    values v = create(spec);
    for (size_t i = 0; i < v.count; i++) {
        uint64_t bits = test_random(seed);
        int32_t sum = (int16_t)bits + (int16_t)(bits >> 16) + (int16_t)(bits >> 32);
        v.at[i] = (float)sum / 32768 * deviation;
    }
    values_upload(&v);
    return v;
}

void values_collect(values *v) {
    values_download(v);
    witness_bytes(v->at, v->count * sizeof *v->at);
    pen_tensor tensor;
    values padded = with_padding(v, &tensor);
    values_download(&padded);
    for (size_t i = 0; i < padded.count; i++) {
        size_t row = i / padded.cols % padded.rows, col = i % padded.cols;
        if ((row >= v->rows || col >= v->cols) && padded.at[i] != 0)
            fail_msg("padding (%zu, %zu) of %s holds %g", row, col, pen_tensor_shape_text(v->tensor).text,
                     padded.at[i]);
    }
    free(padded.at);
}

void values_expect(const values *v, const double *expected, double relative, double absolute) {
    for (size_t i = 0; i < v->count; i++)
        if (v->at[i] != expected[i] && !(isnan(v->at[i]) && isnan(expected[i])) &&
            !(isfinite(expected[i]) && fabs(v->at[i] - expected[i]) <= relative * fabs(expected[i]) + absolute))
            fail_msg("(%zu, %zu) of %s %s is %.9g, not %.9g", i / v->cols, i % v->cols,
                     pen_format_name(v->tensor->spec.format), pen_tensor_shape_text(v->tensor).text, v->at[i],
                     expected[i]);
}

void values_free(values *v) {
    pen_tensor_free(v->tensor);
    free(v->at);
}

values values_of(pen_format format, const float *numbers, size_t count) {
    values v = create((pen_tensor_spec){PEN_SHAPE(count), format});
    memcpy(v.at, numbers, count * sizeof *numbers);
    values_upload(&v);
    return v;
}

size_t values_source(const values *in, const values *out, size_t i) {
    const pen_tensor_spec *from = &in->tensor->spec, *to = &out->tensor->spec;
    size_t source = 0, stride = 1;
    for (uint32_t back = 1; back <= from->rank && back <= to->rank; back++) {
        size_t extent = from->shape[from->rank - back];
        source += i % to->shape[to->rank - back] % extent * stride;
        stride *= extent;
        i /= to->shape[to->rank - back];
    }
    return source;
}

void values_check(values *v, double *expected, double absolute) {
    values_collect(v);
    values_expect(v, expected, rounding_of(v->tensor->spec.format), absolute);
    free(expected);
}

pen_tensor_spec random_form(uint64_t *seed, pen_tensor_spec spec, bool blocks) {
    static const pen_format formats[] = {PEN_BF16, PEN_FP32, PEN_BF16, PEN_FP32, PEN_BFP8, PEN_BFP4};
    uint64_t bits = test_random(seed);
    spec.format = formats[bits / 8 % (blocks ? 6 : 2)];
    spec.order = bits % 8 <= PEN_STORE_ROWS ? bits % 8 : PEN_STORE_AUTO;
    if (spec.order == PEN_STORE_ROWS && !pen_element_bytes(spec.format))
        spec.order = PEN_STORE_AUTO;
    size_t rows = 1, cols = spec.rank ? spec.shape[spec.rank - 1] : 1;
    for (uint32_t i = 0; i + 1 < spec.rank; i++)
        rows *= spec.shape[i];
    if (bits >> 62 == 0 && rows * pen_ceil_div(cols, 100) <= 64) // however it is stored, a few such fit
        spec.memory = PEN_IN_L1;
    return spec;
}

double rounding_of(pen_format format) {
    return format == PEN_FP32 ? 4e-6 : 0x1.01p-8;
}

size_t random_extent(uint64_t *seed, size_t most) {
    uint64_t bits = test_random(seed);
    size_t any = bits / 16 % most + 1, near_tile = pen_round_up(any, PEN_TILE) + bits / 4 % 3 - 1;
    size_t choices[] = {any, any % 3 + 1, near_tile, any};
    return PEN_MIN(choices[bits % 4], most);
}
