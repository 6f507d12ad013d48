// Reductions, cumulative sums and softmax along any dimensions, on every type.
#include "tests/ops/arrays.h"

static pen_format format_of(pen_reduction reduction, pen_format in) {
    bool is_float = in == PEN_FP32 || in == PEN_BF16;
    if (reduction >= PEN_ANY)
        return reduction >= PEN_ARGMAX ? PEN_INT32 : PEN_BOOL;
    return reduction == PEN_MEAN && !is_float ? PEN_FP32 : reduction == PEN_SUM && in == PEN_BOOL ? PEN_INT32 : in;
}

static double reduced(pen_reduction reduction, const double *row, size_t count) {
    double sum = 0;
    size_t largest = 0, least = 0, truths = 0;
    for (size_t i = 0; i < count; i++) {
        sum += row[i];
        truths += row[i] != 0;
        largest = !isnan(row[largest]) && !(row[i] <= row[largest]) ? i : largest;
        least = !isnan(row[least]) && !(row[i] >= row[least]) ? i : least;
    }
    double results[] = {sum,        sum / (double)count, row[largest],    row[least],
                        truths > 0, truths == count,     (double)largest, (double)least};
    return results[reduction];
}

// `set` has a bit for each dimension.
static void check_reduction(const array *in, pen_reduction reduction, uint32_t set, bool keepdim) {
    pen_tensor_spec kept = in->spec, spec = {0};
    int32_t dims[PEN_MAX_RANK];
    uint32_t count = 0;
    size_t length = 1;
    for (uint32_t dim = 0; dim < kept.rank; dim++) {
        if (set >> dim & 1) {
            dims[count++] = (int32_t)(dim - dim % 2 * kept.rank);
            length *= kept.shape[dim];
            kept.shape[dim] = 1;
        }
        if (keepdim || !(set >> dim & 1))
            spec.shape[spec.rank++] = kept.shape[dim];
    }
    array out = result_of(spec, format_of(reduction, in->spec.format)), filled = array_of(kept);
    RUN(pen_reduce_over(program, out.tensor, in->tensor, reduction, count == kept.rank ? NULL : dims, count, keepdim,
                        &err));
    double *rows = calloc(in->count + 1, sizeof *rows);
    for (size_t i = 0, place[PEN_MAX_RANK]; i < in->count; i++) {
        place_of(in, i, place);
        for (uint32_t dim = 0; dim < kept.rank; dim++)
            place[dim] *= !(set >> dim & 1);
        double *so_far = value_at(&filled, place);
        rows[(so_far - filled.at) * length + (size_t)(*so_far)++] = in->at[i];
    }
    for (size_t i = 0; i < out.count; i++)
        out.at[i] = reduced(reduction, rows + i * length, length);
    array_check(&out, reduction != PEN_MEAN ? 0 : out.spec.format == PEN_BF16 ? 0x1p-7 : 1e-4);
    array_free(&filled);
    free(rows);
}

static void any_dimensions_of_any_type(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 80; round++) {
        uint64_t seed = round;
        array in = random_array(random_spec(&seed, 3000), nth_format(round), &seed);
        uint32_t all = (1u << in.spec.rank) - 1;
        check_reduction(&in, round % 8, round % 19 == 18 ? 0 : test_random(&seed) % all + 1, round / 3 % 2);
        array_free(&in);
    }
}

static void nan_is_both_extremes_and_ties_go_to_the_first(void **state) {
    (void)state;
    uint64_t seed = 0;
    static const double numbers[] = {1, NAN, -INFINITY, NAN, 2, 7, 2, 7, 0, -0.0, 0, 0, 1, 1, 1, 1};
    for (int is_float = 0; is_float < 2; is_float++) {
        array in = array_of((pen_tensor_spec){PEN_SHAPE(4, 4), is_float ? PEN_FP32 : PEN_INT32});
        for (size_t i = 0; i < in.count; i++)
            in.at[i] = is_float || isfinite(numbers[i]) ? numbers[i] : INT32_MIN;
        array_upload(&in, &seed);
        for (pen_reduction reduction = PEN_MAXIMUM; reduction <= PEN_ARGMIN; reduction++)
            check_reduction(&in, reduction, 2, false);
        array_free(&in);
    }
}

static void scalars_and_empty_tensors(void **state) {
    (void)state;
    uint64_t seed = 0;
    array scalar = random_array((pen_tensor_spec){0}, PEN_INT32, &seed);
    array empty = random_array((pen_tensor_spec){PEN_SHAPE(0, 3)}, PEN_FP32, &seed);
    for (pen_reduction reduction = PEN_SUM; reduction <= PEN_ARGMIN; reduction++) {
        pen_tensor *out = inferred_tensor();
        check_reduction(&scalar, reduction, 0, false);
        check_reduction(&empty, reduction, 2, true);
        if (reduction <= PEN_MEAN || reduction == PEN_ANY || reduction == PEN_ALL)
            check_reduction(&empty, reduction, 1, false);
        else
            REFUSED(PEN_ERR_ARGUMENT, "is empty",
                    pen_reduce_over(program, out, empty.tensor, reduction, NULL, 0, 0, &err));
        pen_tensor_free(out);
    }
    array_free(&scalar);
    array_free(&empty);
}

static size_t stride_of(const pen_tensor_spec *spec, uint32_t dim) {
    size_t stride = 1;
    while (++dim < spec->rank)
        stride *= spec->shape[dim];
    return stride;
}

static void cumulative_sums(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 20; round++) {
        uint64_t seed = round;
        pen_tensor_spec spec = round < 3 ? (pen_tensor_spec){PEN_SHAPE(3, 2100)} : random_spec(&seed, 3000);
        array in = random_array(spec, nth_format(round), &seed);
        array out = result_of(spec, format_of(PEN_SUM, in.spec.format));
        uint32_t dim = round < 3 ? 1 : test_random(&seed) % spec.rank;
        RUN(pen_cumsum(program, out.tensor, in.tensor, (int32_t)(dim - spec.rank), &err));
        for (size_t i = 0, stride = stride_of(&spec, dim); i < in.count; i++)
            out.at[i] = in.at[i] + (i / stride % spec.shape[dim] ? out.at[i - stride] : 0);
        array_check(&out, 0);
        array_free(&in);
    }
}

static void softmax_along_any_dimension(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 6; round++) {
        uint64_t seed = round;
        array in = array_of((pen_tensor_spec){PEN_SHAPE(5, 33, 20), nth_format(round % 2)});
        for (size_t i = 0; i < in.count; i++)
            in.at[i] = (double)(test_random(&seed) % 64) / 8;
        array_upload(&in, &seed);
        array out = result_of(in.spec, in.spec.format);
        size_t dim = round / 2, stride = stride_of(&in.spec, dim), extent = in.spec.shape[dim];
        RUN(pen_softmax_along(program, out.tensor, in.tensor, (int32_t)dim, &err));
        for (size_t i = 0; i < in.count; i++) {
            double sum = 0;
            for (size_t k = 0; k < extent; k++)
                sum += exp(in.at[i + (k - i / stride % extent) * stride]);
            out.at[i] = exp(in.at[i]) / sum;
        }
        array_check(&out, 2 * rounding_of(in.spec.format));
        array_free(&in);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_dimensions_of_any_type),  cmocka_unit_test(nan_is_both_extremes_and_ties_go_to_the_first),
        cmocka_unit_test(scalars_and_empty_tensors),   cmocka_unit_test(cumulative_sums),
        cmocka_unit_test(softmax_along_any_dimension),
    };
    return WITNESS_RUN("tests/ops/digests/reductions.txt", tests);
}
