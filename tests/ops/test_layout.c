// The ops that move values.
#include <stdlib.h>

#include "base/arith.h"
#include "tests/support/emulator_only.h"
#include "tests/support/values.h"

// Where the formats are the same, every bit must be kept, denormals and -0 too.
static values random_bits(uint64_t *seed, pen_tensor_spec spec) {
    values v = values_random(random_form(seed, spec, true), seed, 1.9908e-5f);
    if (v.count > 2 && pen_element_bytes(pen_tensor_describe(v.tensor)->format))
        v.at[0] = -0.0f, v.at[1] = 0x1p-130f;
    values_upload(&v);
    return v;
}

// In any order of storage, and a format that holds the values of `in`.
static values output_for(uint64_t *seed, const values *in, pen_tensor_spec spec) {
    spec = random_form(seed, spec, false);
    pen_format format = pen_tensor_describe(in->tensor)->format;
    spec.format = pen_element_bytes(format) ? format : spec.format;
    return values_for_output(spec);
}

static void expect_moved(const values *out, size_t to, const values *in, size_t from) {
    bool is_block = !pen_element_bytes(pen_tensor_describe(in->tensor)->format);
    if (is_block ? out->at[to] != in->at[from] : pen_f32_bits(out->at[to]) != pen_f32_bits(in->at[from]))
        fail_msg("value %zu is %a, not value %zu, %a", to, out->at[to], from, in->at[from]);
}

static void tilize_untilize_and_transpose(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 60; round++) {
        uint64_t seed = round;
        bool transposes = round % 2;
        size_t batches = round % 3 + 1, rows = random_extent(&seed, 70),
               cols = round < 6 ? 1056 : random_extent(&seed, 300);
        values in = random_bits(&seed, (pen_tensor_spec){PEN_SHAPE(batches, rows, cols)});
        values out = output_for(
            &seed, &in, (pen_tensor_spec){PEN_SHAPE(batches, transposes ? cols : rows, transposes ? rows : cols)});
        RUN((transposes ? pen_transpose : pen_copy)(program, out.tensor, in.tensor, &err));
        values_collect(&out);
        for (size_t i = 0; i < in.count; i++)
            expect_moved(&out, transposes ? i - i % (rows * cols) + i % cols * rows + i / cols % rows : i, &in, i);
        VALUES_FREE(&in, &out);
    }
}

static void untilize_cropped(void **state) {
    (void)state;
    uint64_t seed = 1;
    for (pen_format format = PEN_FP32; format <= PEN_BF16; format++) {
        values in = values_random((pen_tensor_spec){PEN_SHAPE(128, 1056), format, 0}, &seed, 1.9908e-5f);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(128, 512), format, PEN_STORE_ROWS});
        pen_tensor *left;
        EXPECT_OK(pen_tensor_columns(in.tensor, 0, 512, &left, &err));
        RUN(pen_copy(program, out.tensor, left, &err));
        values_collect(&out);
        for (size_t i = 0; i < out.count; i++)
            expect_moved(&out, i, &in, i / 512 * 1056 + i % 512);
        pen_tensor_free(left);
        VALUES_FREE(&in, &out);
    }
}

static void expect_view(values *out, const values *in, const pen_strided *view) {
    values_collect(out);
    for (size_t i = 0; i < out->count; i++) {
        size_t source = view->offset;
        for (size_t dimension = view->rank, rest = i; dimension--; rest /= view->shape[dimension])
            source += rest % view->shape[dimension] * view->strides[dimension];
        expect_moved(out, i, in, source);
    }
}

static void strided_views(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 24; round++) {
        uint64_t seed = round;
        pen_strided view = {
            PEN_SHAPE(round % 3 + 1, random_extent(&seed, 9), random_extent(&seed, round % 4 ? 40 : 2500))};
        size_t last = view.offset = test_random(&seed) % 50, cols = random_extent(&seed, 3000);
        for (size_t i = 3, dense = 1; i--; dense *= view.shape[i]) {
            view.strides[i] = round >> i & 1 ? test_random(&seed) % 7 : dense;
            last += (view.shape[i] - 1) * view.strides[i];
        }
        values in = random_bits(&seed, (pen_tensor_spec){PEN_SHAPE(last / cols + 1, cols)});
        values out = output_for(&seed, &in, (pen_tensor_spec){PEN_SHAPE(view.shape[1], view.shape[0] * view.shape[2])});
        RUN(pen_copy_strided(program, out.tensor, in.tensor, &view, &err));
        expect_view(&out, &in, &view);
        VALUES_FREE(&in, &out);
    }
}

// The same values in another shape, whose extents are products of consecutive ones of the view's.
static pen_tensor_spec merged_shape(uint64_t *seed, const pen_strided *view) {
    pen_tensor_spec spec = {0};
    for (uint32_t i = 0; i < view->rank; i++)
        if (i && test_random(seed) % 3 == 0)
            spec.shape[spec.rank - 1] *= view->shape[i];
        else
            spec.shape[spec.rank++] = view->shape[i];
    return spec;
}

// Extents that make whole tiles, halves of them, and neither.
static pen_strided random_shape(uint64_t *seed) {
    static const size_t extents[] = {1, 2, 3, 4, 7, 12, 16, 32, 32, 33, 48, 64, 64, 80, 197};
    pen_strided view = {.rank = test_random(seed) % 3 + 3};
    for (size_t i = view.rank, stride = 1; i--; stride *= view.shape[i]) {
        do
            view.shape[i] = extents[test_random(seed) % PEN_COUNT(extents)];
        while (stride * view.shape[i] > 50000u >> i);
        view.strides[i] = stride;
    }
    return view;
}

static void any_permutation_is_one_step(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 100; round++) {
        uint64_t seed = round;
        pen_strided whole = random_shape(&seed), view = whole;
        for (uint32_t i = 1; i < view.rank; i++) {
            uint32_t other = test_random(&seed) % (i + 1);
            view.shape[i] = view.shape[other], view.strides[i] = view.strides[other];
            view.shape[other] = whole.shape[i], view.strides[other] = whole.strides[i];
        }
        values in = values_random(random_form(&seed, merged_shape(&seed, &whole), false), &seed, 1e-38f);
        values out = output_for(&seed, &in, merged_shape(&seed, &view));
        pen_program *program;
        EXPECT_OK(pen_program_create(test_device, &program, &err));
        EXPECT_OK(pen_copy_strided(program, out.tensor, in.tensor, &view, &err));
        assert_int_equal(pen_program_steps(program), 1);
        EXPECT_OK(pen_program_run(program, NULL, 0, &err));
        pen_program_free(program);
        expect_view(&out, &in, &view);
        VALUES_FREE(&in, &out);
    }
}

// A page's rows then come from the source's columns, and several lie between two that are neighbours there.
static void transposes_cut_into_other_rows(void **state) {
    (void)state;
    static const size_t shapes[][3] = {{351, 33, 39}, {512, 32, 32}, {320, 33, 64}};
    for (uint64_t round = 0; round < 2 * PEN_COUNT(shapes); round++) {
        uint64_t seed = round;
        size_t rows = shapes[round / 2][0], cols = shapes[round / 2][1], width = shapes[round / 2][2];
        pen_format format = round % 2 ? PEN_BF16 : PEN_FP32;
        values in = values_random((pen_tensor_spec){PEN_SHAPE(rows, cols), format}, &seed, 1);
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(rows * cols / width, width), format});
        pen_strided view = {PEN_SHAPE(cols, rows), .strides = {1, cols}};
        RUN(pen_copy_strided(program, out.tensor, in.tensor, &view, &err));
        expect_view(&out, &in, &view);
        VALUES_FREE(&in, &out);
    }
}

// Short runs of values, from pictures whose patches may start anywhere in a face.
// Each matrix of the output is one row of the source, and the last row of a source's matrix is a block by itself.
static void rows_cut_into_small_matrices(void **state) {
    (void)state;
    uint64_t seed = 1;
    values in = values_random((pen_tensor_spec){PEN_SHAPE(384, 5, 16), PEN_FP32}, &seed, 1);
    values out = values_for_output((pen_tensor_spec){PEN_SHAPE(1920, 8, 2), PEN_FP32});
    RUN(pen_copy_strided(program, out.tensor, in.tensor, NULL, &err));
    expect_view(&out, &in, &(pen_strided){PEN_SHAPE(in.count), .strides = {1}});
    VALUES_FREE(&in, &out);
}

static void patches_of_pictures(void **state) {
    (void)state;
    static const size_t sides[] = {16, 14, 16, 7, 30};
    for (uint64_t round = 0; round < 15; round++) {
        uint64_t seed = round;
        size_t side = sides[round % 5], down = round % 3 + 1, across = random_extent(&seed, 15), margin = round % 4 * 8;
        size_t cols = across * side + margin, channel = down * side * cols;
        pen_strided view = {
            PEN_SHAPE(2, down, across, 2, side, side), {2 * channel, side * cols, side, channel, cols, 1}, margin};
        values in = random_bits(&seed, (pen_tensor_spec){PEN_SHAPE(2, 2, down * side, cols)});
        values out = output_for(&seed, &in, (pen_tensor_spec){PEN_SHAPE(2 * down * across, 2 * side * side)});
        RUN(pen_copy_strided(program, out.tensor, in.tensor, &view, &err));
        expect_view(&out, &in, &view);
        VALUES_FREE(&in, &out);
    }
}

static void embedding_and_take_rows(void **state) {
    (void)state;
    for (uint64_t round = 0; round < 20; round++) {
        uint64_t seed = round;
        size_t batches = round % 5 / 3 + 1, rows = round % 3 ? random_extent(&seed, 50) : 1,
               cols = random_extent(&seed, 300);
        values table = random_bits(&seed, (pen_tensor_spec){PEN_SHAPE(100, cols)});
        values indices = values_all((pen_tensor_spec){PEN_SHAPE(batches, rows), PEN_UINT32, PEN_STORE_ROWS}, 0);
        values out = output_for(&seed, &table, (pen_tensor_spec){PEN_SHAPE(batches, rows, cols)});
        uint32_t first = 100 - indices.count;
        for (size_t i = 0; i < indices.count; i++)
            indices.at[i] = (float)(round % 2 ? test_random(&seed) % (round % 4 == 1 ? 100 : 2) : first + i);
        values_upload(&indices);
        RUN(round % 2 ? pen_embedding(program, out.tensor, table.tensor, indices.tensor, &err)
                      : pen_take_rows(program, out.tensor, table.tensor, (pen_number){first}, &err));
        values_collect(&out);
        for (size_t i = 0; i < out.count; i++)
            expect_moved(&out, i, &table, (size_t)indices.at[i / cols] * cols + i % cols);
        VALUES_FREE(&table, &indices, &out);
    }
}

static void put_rows_leaves_the_others(void **state) {
    (void)state;
    enum { TABLE_ROWS = 100, STEP = 37 }; // coprime, so that no row comes twice
    for (uint64_t round = 0; round < 12; round++) {
        uint64_t seed = round;
        size_t rows = round % 3 ? random_extent(&seed, 70) : 1, cols = random_extent(&seed, 300);
        values in = random_bits(&seed, (pen_tensor_spec){PEN_SHAPE(rows, cols)});
        values table = output_for(&seed, &in, (pen_tensor_spec){PEN_SHAPE(TABLE_ROWS, cols)});
        values indices = values_all((pen_tensor_spec){PEN_SHAPE(rows), PEN_UINT32}, 0);
        for (size_t i = 0; i < rows; i++)
            indices.at[i] = (float)((round + i * STEP) % TABLE_ROWS);
        values_upload(&indices);
        RUN(pen_fill(program, table.tensor, 3, &err));
        RUN(pen_put_rows(program, table.tensor, in.tensor, indices.tensor, &err));
        values_collect(&table);
        for (size_t i = 0; i < table.count; i++) {
            size_t to = (round + i / cols * STEP) % TABLE_ROWS * cols + i % cols;
            if (i < in.count)
                expect_moved(&table, to, &in, i);
            else
                assert_true(table.at[to] == 3);
        }
        VALUES_FREE(&in, &table, &indices);
    }
}

static void put_rows_checks_its_indices(void **state) {
    (void)state;
    values table = values_all((pen_tensor_spec){PEN_SHAPE(5, 4), PEN_BF16}, 1);
    values row = values_all((pen_tensor_spec){PEN_SHAPE(4), PEN_BF16}, 2), past = values_of(PEN_UINT32, &(float){5}, 1);
    REFUSED(PEN_ERR_ARGUMENT, "their indices", pen_put_rows(program, table.tensor, row.tensor, row.tensor, &err));
    pen_program *program;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_put_rows(program, table.tensor, row.tensor, past.tensor, &err));
    EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_DEVICE, "has no row 5");
    pen_program_free(program);
    VALUES_FREE(&table, &row, &past);
}

static void mismatches_are_refused(void **state) {
    (void)state;
    values a = values_all((pen_tensor_spec){PEN_SHAPE(3, 4), PEN_BF16, 0}, 1),
           b = values_all(*pen_tensor_describe(a.tensor), 1);
    const pen_strided far = {PEN_SHAPE(12), {1}, 1}, wrapping = {PEN_SHAPE(3, 4), {SIZE_MAX / 2 + 1, 1}},
                      few = {PEN_SHAPE(11)};
    REFUSED(PEN_ERR_ARGUMENT, "not the transpose", pen_transpose(program, a.tensor, b.tensor, &err));
    REFUSED(PEN_ERR_RANGE, "past the end", pen_copy_strided(program, a.tensor, b.tensor, &far, &err));
    REFUSED(PEN_ERR_RANGE, "past the end", pen_copy_strided(program, a.tensor, b.tensor, &wrapping, &err));
    REFUSED(PEN_ERR_ARGUMENT, "do not fill", pen_copy_strided(program, a.tensor, b.tensor, &few, &err));
    REFUSED(PEN_ERR_ARGUMENT, "overlaps", pen_copy_strided(program, a.tensor, a.tensor, NULL, &err));
    VALUES_FREE(&a, &b);
}

static void no_room_for_a_temporary(void **state) {
    (void)state;
    size_t cols = 1 << 16, rows = pen_device_free_bytes(test_device) * 2 / 3 / (cols * sizeof(float));
    pen_tensor *large;
    EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(rows, cols), PEN_FP32}, &large, &err));
    pen_program *program;
    EXPECT_OK(pen_program_create(test_device, &program, &err));
    EXPECT_OK(pen_masked_softmax(program, large, large, NULL, 2, &err));
    EXPECT_ERROR(pen_program_run(program, NULL, 0, &err), PEN_ERR_MEMORY, "DRAM");
    pen_program_free(program);
    pen_tensor_free(large);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_room_for_a_temporary),
        cmocka_unit_test(tilize_untilize_and_transpose),
        cmocka_unit_test(untilize_cropped),
        cmocka_unit_test(strided_views),
        cmocka_unit_test(patches_of_pictures),
        cmocka_unit_test(transposes_cut_into_other_rows),
        cmocka_unit_test(embedding_and_take_rows),
        cmocka_unit_test(mismatches_are_refused),
        cmocka_unit_test(put_rows_leaves_the_others),
        cmocka_unit_test(put_rows_checks_its_indices),
        cmocka_unit_test(any_permutation_is_one_step),
    };
    const struct CMUnitTest large[] = {cmocka_unit_test(rows_cut_into_small_matrices)};
    return WITNESS_RUN("tests/ops/digests/layout.txt", tests) | EMULATOR_RUN(large);
}
