// Flipping, padding, joining, counting, and the ops that take indices, on every type.
#include "tests/ops/arrays.h"

enum { MOST_VALUES = 6000 };

static void flips(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 20; round++) {
        uint64_t seed = round;
        array in = random_array(random_spec(&seed, MOST_VALUES), nth_format(round), &seed);
        array out = result_of(in.spec, in.spec.format);
        int32_t dims[PEN_MAX_RANK], rank = (int32_t)in.spec.rank;
        uint32_t count = 0;
        for (int32_t dim = 0; dim < rank; dim++)
            if (round < 3 || test_random(&seed) % 2)
                dims[count++] = dim - rank;
        RUN(pen_flip(program, out.tensor, in.tensor, round < 3 ? NULL : dims, count, &err));
        for (size_t i = 0, place[PEN_MAX_RANK]; i < out.count; i++) {
            place_of(&out, i, place);
            for (uint32_t k = 0; k < count; k++)
                place[dims[k] + rank] = in.spec.shape[dims[k] + rank] - 1 - place[dims[k] + rank];
            out.at[i] = *value_at(&in, place);
        }
        array_check(&out, 0);
        array_free(&in);
    }
}

static void pads_and_crops(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 25; round++) {
        uint64_t seed = round;
        pen_tensor_spec spec = random_spec(&seed, 1500);
        spec.shape[0] *= round % 11 != 10;
        array in = random_array(spec, nth_format(round), &seed);
        uint32_t rank = spec.rank, count = 2 * (test_random(&seed) % rank + 1);
        int64_t pads[2 * PEN_MAX_RANK] = {0};
        for (uint32_t i = 0; i < count; i++) {
            int64_t most_cut = (int64_t)in.spec.shape[rank - 1 - i / 2] / 2;
            pads[i] = (int64_t)(test_random(&seed) % (i < 2 ? 40 : 7));
            pads[i] = test_random(&seed) % 4 ? pads[i] : -PEN_MIN(pads[i], most_cut);
            spec.shape[rank - 1 - i / 2] += pads[i];
        }
        double value = is_integer(in.spec.format) ? 0x1234567 : -2.5;
        array out = result_of(spec, in.spec.format);
        RUN(pen_pad(program, out.tensor, in.tensor, pads, count, value, &err));
        for (size_t i = 0, place[PEN_MAX_RANK]; i < out.count; i++) {
            place_of(&out, i, place);
            bool is_inside = true;
            for (size_t dim = 0; dim < rank; dim++)
                is_inside &= (place[dim] -= pads[2 * (rank - 1 - dim)]) < in.spec.shape[dim];
            out.at[i] = is_inside ? *value_at(&in, place) : value;
        }
        array_check(&out, 0);
        array_free(&in);
    }
}

static void concatenates(void **state) {
    (void)state;
    enum { MOST_PARTS = 27 };
    for (uint64_t round = 0; round < 25; round++) {
        uint64_t seed = round;
        pen_tensor_spec spec = random_spec(&seed, 600);
        uint32_t dim = test_random(&seed) % spec.rank;
        size_t count = round == 7 ? MOST_PARTS : round % 8 + 1, total = 0;
        array parts[MOST_PARTS];
        const pen_tensor *tensors[MOST_PARTS];
        bool mixes = round % 10 == 1; // bf16 after fp32
        for (size_t i = 0; i < count; i++) {
            total += spec.shape[dim] = round % 3 ? random_extent(&seed, 34) - 1 : 32;
            parts[i] = random_array(spec, mixes && i ? PEN_BF16 : nth_format(round), &seed);
            tensors[i] = parts[i].tensor;
        }
        spec.shape[dim] = total;
        array out = result_of(spec, nth_format(round));
        RUN(pen_concatenate(program, out.tensor, tensors, count, (int32_t)(dim - round % 2 * spec.rank), &err));
        for (size_t i = 0, place[PEN_MAX_RANK]; i < out.count; i++) {
            place_of(&out, i, place);
            const array *part = parts;
            while (place[dim] >= part->spec.shape[dim])
                place[dim] -= part++->spec.shape[dim];
            out.at[i] = *value_at(part, place);
        }
        array_check(&out, 0);
        while (count)
            array_free(&parts[--count]);
    }
}

static void counts(void **state) {
    (void)state;
    static const struct {
        pen_format format;
        double start, stop, step;
        size_t count;
    } cases[] = {{PEN_INT32, 0, 2500, 1, 2500},      {PEN_INT32, 2147483647, -2e9, -1000000007, 5},
                 {PEN_UINT32, 4e9, 4e9 + 70, 2, 35}, {PEN_FP32, -1, 1, 0.375, 6},
                 {PEN_BF16, 0, 33, 1, 33},           {PEN_INT32, 5, 0, 1, 0}};
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        array out = array_of((pen_tensor_spec){PEN_SHAPE(cases[i].count), cases[i].format});
        pen_tensor_spec spec = {.format = cases[i].format, .infer = PEN_INFER_SHAPE};
        EXPECT_OK(pen_tensor_create(test_device, &spec, &out.tensor, &err));
        RUN(pen_arange(program, out.tensor, cases[i].start, cases[i].stop, cases[i].step, &err));
        for (size_t k = 0; k < out.count; k++)
            out.at[k] = cases[i].start + (double)k * cases[i].step;
        array_check(&out, 0);
    }
}

// Every other time they are int32, and some are negative. `at` has what they mean.
static array random_indices(pen_tensor_spec spec, size_t extent, uint64_t *seed) {
    spec.format = test_random(seed) % 2 ? PEN_INT32 : PEN_UINT32;
    array indices = array_of(spec);
    for (size_t i = 0; i < indices.count; i++)
        indices.at[i] = (double)(test_random(seed) % extent) - (spec.format == PEN_INT32 && i % 3 ? (double)extent : 0);
    array_upload(&indices, seed);
    for (size_t i = 0; i < indices.count; i++)
        indices.at[i] += indices.at[i] < 0 ? (double)extent : 0;
    return indices;
}

static void selects(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 30; round++) {
        uint64_t seed = round;
        pen_tensor_spec spec = round < 2 ? (pen_tensor_spec){PEN_SHAPE(2, 9000)} : random_spec(&seed, 1500);
        array in = random_array(spec, nth_format(round), &seed);
        uint32_t dim = round < 2 ? 1 : test_random(&seed) % spec.rank, rank = (round + 1) % 3;
        pen_tensor_spec picks = {rank, {round % 13 == 12 ? 0 : random_extent(&seed, rank > 1 ? 4 : 40), 3}};
        array indices = random_indices(picks, spec.shape[dim], &seed);
        size_t inner = 1;
        spec.rank = dim;
        for (uint32_t i = 0; i < rank; i++)
            spec.shape[spec.rank++] = picks.shape[i];
        for (uint32_t i = dim + 1; i < in.spec.rank; i++)
            inner *= spec.shape[spec.rank++] = in.spec.shape[i];
        array out = result_of(spec, in.spec.format);
        RUN(pen_index_select(program, out.tensor, in.tensor, (int32_t)dim, indices.tensor, &err));
        for (size_t i = 0; i < out.count; i++) {
            size_t index = (size_t)indices.at[i / inner % indices.count];
            out.at[i] = in.at[(i / inner / indices.count * in.spec.shape[dim] + index) * inner + i % inner];
        }
        array_check(&out, 0);
        array_free(&in);
        array_free(&indices);
    }
}

// Indices along a random dimension, which now and then are smaller along another.
static array indices_for(const array *in, uint32_t *dim, uint64_t *seed) {
    pen_tensor_spec spec = in->spec;
    *dim = test_random(seed) % spec.rank;
    for (uint32_t i = 0; i < spec.rank; i++)
        if (test_random(seed) % 4 == 0)
            spec.shape[i] = (spec.shape[i] + 1) / 2;
    spec.shape[*dim] = random_extent(seed, spec.rank == 1 ? 9000 : PEN_MIN(2 * spec.shape[*dim] + 3, 70));
    return random_indices(spec, in->spec.shape[*dim], seed);
}

static void gathers(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 25; round++) {
        uint64_t seed = round;
        uint32_t dim;
        array in = random_array(random_spec(&seed, 3000), nth_format(round), &seed);
        array indices = indices_for(&in, &dim, &seed), out = result_of(indices.spec, in.spec.format);
        RUN(pen_gather(program, out.tensor, in.tensor, (int32_t)dim, indices.tensor, &err));
        for (size_t i = 0, place[PEN_MAX_RANK]; i < out.count; i++) {
            place_of(&out, i, place);
            place[dim] = (size_t)indices.at[i];
            out.at[i] = *value_at(&in, place);
        }
        array_check(&out, 0);
        array_free(&in);
        array_free(&indices);
    }
}

static void scatters_in_order(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 30; round++) {
        uint64_t seed = round;
        uint32_t dim;
        bool adds = round % 2, in_place = round % 3 == 0, is_scalar = round % 7 == 6;
        array in = random_array(random_spec(&seed, 3000), nth_format(round), &seed);
        array indices = indices_for(&in, &dim, &seed), out = result_of(in.spec, in.spec.format);
        pen_tensor_spec larger = indices.spec;
        larger.shape[0] += round % 4 == 0;
        array source = random_array(is_scalar ? (pen_tensor_spec){0} : larger, in.spec.format, &seed);
        RUN((adds ? pen_scatter_add : pen_scatter)(program, in_place ? in.tensor : out.tensor, in.tensor, (int32_t)dim,
                                                   indices.tensor, source.tensor, &err));
        for (size_t i = 0, place[PEN_MAX_RANK]; i < indices.count; i++) {
            place_of(&indices, i, place);
            double value = *value_at(&source, place);
            place[dim] = (size_t)indices.at[i];
            *value_at(&in, place) = value + (adds ? *value_at(&in, place) : 0);
        }
        memcpy(out.at, in.at, in.count * sizeof *in.at);
        array_check(in_place ? &in : &out, 0);
        array_free(in_place ? &out : &in);
        array_free(&indices);
        array_free(&source);
    }
}

static void the_last_row_of_an_index_stays(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 5; round++) {
        uint64_t seed = round;
        size_t rows = 100, cols = random_extent(&seed, 200);
        array table = random_array((pen_tensor_spec){PEN_SHAPE(40, cols)}, nth_format(round), &seed);
        array in = random_array((pen_tensor_spec){PEN_SHAPE(rows, cols)}, nth_format(round), &seed);
        array indices = random_indices((pen_tensor_spec){PEN_SHAPE(rows)}, 40, &seed);
        RUN(pen_put_rows(program, table.tensor, in.tensor, indices.tensor, &err));
        for (size_t i = 0; i < in.count; i++)
            table.at[(size_t)indices.at[i / cols] * cols + i % cols] = in.at[i];
        array_check(&table, 0);
        array_free(&in);
        array_free(&indices);
    }
}

static void an_index_out_of_range_names_its_op(void **state) {
    (void)state;
    static const char *const ops[] = {"gather", "index_select", "scatter_add"};
    uint64_t seed = 0;
    array in = random_array((pen_tensor_spec){PEN_SHAPE(5)}, PEN_FP32, &seed);
    array matrix = random_array((pen_tensor_spec){PEN_SHAPE(5, 40)}, PEN_FP32, &seed);
    for (size_t i = 0; i < 2 * PEN_COUNT(ops); i++) {
        values index = values_of(PEN_INT32, &(float){i % 2 ? 5 : -6}, 1);
        pen_tensor *out = inferred_tensor();
        pen_program *program;
        EXPECT_OK(pen_program_create(test_device, &program, &err));
        EXPECT_OK(i < 2   ? pen_gather(program, out, in.tensor, 0, index.tensor, &err)
                  : i < 4 ? pen_index_select(program, out, matrix.tensor, 0, index.tensor, &err)
                          : pen_scatter_add(program, out, in.tensor, 0, index.tensor, in.tensor, &err));
        pen_error failure;
        assert_int_equal(pen_program_run(program, NULL, 0, &failure), PEN_ERR_DEVICE);
        assert_non_null(strstr(failure.message, ops[i / 2]));
        assert_non_null(strstr(failure.message, i % 2 ? "no row 5" : "minus 6"));
        pen_program_free(program);
        pen_tensor_free(out);
        values_free(&index);
    }
    array_free(&in);
    array_free(&matrix);
}

static void mistakes_are_refused(void **state) {
    (void)state;
    uint64_t seed = 0;
    array a = random_array((pen_tensor_spec){PEN_SHAPE(3, 4)}, PEN_INT32, &seed);
    array b = random_array((pen_tensor_spec){PEN_SHAPE(4, 5)}, PEN_FP32, &seed);
    pen_tensor *out = inferred_tensor();
    const pen_tensor *both[] = {a.tensor, b.tensor};
    REFUSED(PEN_ERR_ARGUMENT, "differ only in dimension 1", pen_concatenate(program, out, both, 2, -1, &err));
    REFUSED(PEN_ERR_ARGUMENT, "the result is 3x4", pen_concatenate(program, b.tensor, both, 1, 0, &err));
    REFUSED(PEN_ERR_ARGUMENT, "named twice", pen_flip(program, out, a.tensor, (int32_t[]){1, -1}, 2, &err));
    REFUSED(PEN_ERR_RANGE, "cut off more", pen_pad(program, out, a.tensor, (int64_t[]){-3, -2}, 2, 0, &err));
    REFUSED(PEN_ERR_RANGE, "cannot hold 0.5", pen_pad(program, out, a.tensor, (int64_t[]){1, 1}, 2, 0.5, &err));
    REFUSED(PEN_ERR_ARGUMENT, "must be int32", pen_gather(program, out, a.tensor, 0, b.tensor, &err));
    REFUSED(PEN_ERR_RANGE, "no dimension 2", pen_index_select(program, out, b.tensor, 2, a.tensor, &err));
    REFUSED(PEN_ERR_ARGUMENT, "steps of 0", pen_arange(program, out, 0, 1, 0, &err));
    pen_tensor_free(out);
    array_free(&a);
    array_free(&b);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(flips),
        cmocka_unit_test(pads_and_crops),
        cmocka_unit_test(concatenates),
        cmocka_unit_test(counts),
        cmocka_unit_test(selects),
        cmocka_unit_test(gathers),
        cmocka_unit_test(scatters_in_order),
        cmocka_unit_test(the_last_row_of_an_index_stays),
        cmocka_unit_test(an_index_out_of_range_names_its_op),
        cmocka_unit_test(mistakes_are_refused),
    };
    return WITNESS_RUN("tests/ops/digests/indexing.txt", tests);
}
