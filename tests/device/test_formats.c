// The unpackers and the packer: every format, shape and setting.
#include "tests/device/tile_case.h"
#include "tests/support/values.h"

#include "penrose/kernel.h"

enum { RELU = 1, RELU_ABOVE, RELU_UP_TO };

// One unit in the last place of a value between 2 and 4, and a little more where the packer narrows twice.
static double last_place(pen_format format) {
    static const double places[] = {
        [PEN_BF16] = 0x1p-6, [PEN_FP16] = 0x1p-9, [PEN_BFP8] = 0x1.1p-5, [PEN_BFP4] = 0x1p-1,
        [PEN_BFP2] = 2,      [PEN_E4M3] = 0x1p-2, [PEN_E5M2] = 0x1p-1,   [PEN_UINT32] = 0};
    return places[format];
}

static const pen_format own_format[] = {[DEST_FP32] = PEN_FP32, [DEST_BF16] = PEN_BF16, [DEST_FP16] = PEN_FP16};

static void check_unpacking(tiles_dest dest, pen_format in) {
    check_tile_case(
        (tile_case){in, PEN_FP32, {.dest = dest}, .tolerance = in == PEN_FP32 ? last_place(own_format[dest]) : 0});
}

static void check_packing(tiles_dest dest, pen_format out) {
    check_tile_case(
        (tile_case){own_format[dest], out, {.dest = dest}, .tolerance = out == own_format[dest] ? 0 : last_place(out)});
}

static void floats_are_unpacked_exactly(void **state) {
    (void)state;
    for (pen_format in = PEN_FP32; in <= PEN_E5M2; in++) {
        check_unpacking(DEST_FP32, in);
        check_unpacking(in == PEN_FP16 || in >= PEN_E4M3 ? DEST_FP16 : DEST_BF16, in);
    }
    check_unpacking(DEST_FP16, PEN_FP32);
}

static void floats_are_packed(void **state) {
    (void)state;
    for (pen_format out = PEN_FP32; out <= PEN_E4M3; out++) {
        check_packing(DEST_FP32, out);
        if (out != PEN_FP16)
            check_packing(DEST_BF16, out);
        if (out != PEN_BFP4 && out != PEN_BFP2)
            check_packing(DEST_FP16, out);
    }
}

static void floats_are_packed_where_ttsim_cannot(void **state) {
    (void)state;
    for (tiles_dest dest = DEST_FP32; dest <= DEST_FP16; dest++)
        check_packing(dest, PEN_E5M2);
    check_packing(DEST_BF16, PEN_FP16);
    check_packing(DEST_FP16, PEN_BFP4);
    check_packing(DEST_FP16, PEN_BFP2);
}

static void integers_are_exact_or_clamped(void **state) {
    (void)state;
    FOR_EACH (in, pen_format, PEN_INT8, PEN_UINT8, PEN_INT32)
        FOR_EACH (out, pen_format, PEN_INT8, PEN_UINT8, PEN_INT32)
            check_tile_case((tile_case){*in, *out});
    check_tile_case((tile_case){PEN_UINT32, PEN_UINT32});
}

static void small_tiles_come_back(void **state) {
    (void)state;
    FOR_EACH (format, pen_format, PEN_FP32, PEN_BF16, PEN_FP16, PEN_BFP8, PEN_BFP4, PEN_BFP2, PEN_E4M3, PEN_INT8,
              PEN_INT32)
        FOR_EACH (height, uint32_t, 1, 4, 8, 16)
            for (int one_face = 0; one_face < 2 && pen_layout_of(*format, *height); one_face++) {
                check_tile_case((tile_case){*format, *format, .height = *height, one_face});
                if (*format == PEN_BF16 || *format == PEN_BFP8)
                    check_tile_case((tile_case){*format, *format, {.dest = DEST_BF16}, *height, one_face});
            }
}

static void tiles_keep_the_alignment_of_dram(void **state) {
    (void)state;
    assert_int_equal(PEN_LAYOUT_BYTES(pen_face_layout_of(PEN_BF16, 1)), 64); // 32 bytes of values
    assert_int_equal(PEN_LAYOUT_BYTES(pen_layout_of(PEN_BFP8, 16)), 576);    // 544
    for (pen_format format = PEN_FP32; format <= PEN_UINT32; format++)
        assert_int_equal(PEN_LAYOUT_BYTES(pen_layout_of(format, PEN_TILE)), pen_tile_bytes(format));
    assert_int_equal(pen_layout_of(PEN_BFP8, 1) | pen_layout_of(PEN_BF16, 3) | pen_face_layout_of(PEN_BF16, PEN_TILE),
                     0);
}

static void relu_has_three_modes(void **state) {
    (void)state;
    for (uint32_t mode = RELU; mode <= RELU_UP_TO; mode++) {
        for (tiles_dest dest = DEST_FP32; dest <= DEST_FP16; dest++)
            check_tile_case((tile_case){
                dest ? own_format[dest] : PEN_BF16, own_format[dest], {.dest = dest, .relu = mode, .threshold = 1.5f}});
        check_tile_case((tile_case){PEN_FP16, PEN_FP16, {.relu = mode, .threshold = 1.5f}});
        check_tile_case((tile_case){PEN_BF16,
                                    PEN_E4M3,
                                    {.dest = DEST_BF16, .relu = mode, .threshold = 1.5f},
                                    .tolerance = last_place(PEN_E4M3)});
    }
    check_tile_case((tile_case){PEN_INT32, PEN_INT32, {.relu = RELU}});
}

static void packing_adds_to_l1_and_then_overwrites_again(void **state) {
    (void)state;
    for (tiles_dest dest = DEST_FP32; dest <= DEST_FP16; dest++) {
        check_tile_case((tile_case){own_format[dest], own_format[dest], {.dest = dest, .accumulate = true}});
        check_tile_case((tile_case){own_format[dest], own_format[dest], {.dest = dest}});
    }
}

static void check_mask(uint16_t rows, uint16_t columns, bool negative_infinity) {
    tiles_job job = {.masked = true, .negative_infinity = negative_infinity, .rows = rows, .columns = columns};
    FOR_EACH (height, uint32_t, 1, 8, 32)
        check_tile_case((tile_case){PEN_BF16, PEN_BF16, job, *height});
}

static void edges_are_masked(void **state) {
    (void)state;
    check_mask(1, 0xFFFF, false);
    check_mask(0xFFFF, 1, false);
    check_mask(0x0F15, 1, false);
}

static void any_columns_are_masked_to_either_value(void **state) {
    (void)state;
    check_mask(0x07FF, 0x1F0F, false);
    check_mask(0x07FF, 0x001F, true);
}

// The op's kernel sets nothing that it does not use.
static void no_setting_reaches_the_next_program(void **state) {
    (void)state;
    const tile_case unsettling[] = {
        {PEN_BF16, PEN_BF16, {.relu = RELU_UP_TO, .accumulate = true, .masked = true, .rows = 1, .columns = 1}, 4},
        {PEN_E4M3, PEN_E4M3},
        {PEN_UINT8, PEN_UINT8, .height = 4, true},
        {PEN_FP16, PEN_FP16, {.dest = DEST_FP16}},
    };
    values left = values_all((pen_tensor_spec){PEN_SHAPE(32, 32), PEN_BFP8}, -0.5f);
    values right = values_all((pen_tensor_spec){PEN_SHAPE(32, 32), PEN_BFP8}, 2);
    for (size_t i = 0; i < PEN_COUNT(unsettling); i++) {
        values out = values_for_output((pen_tensor_spec){PEN_SHAPE(32, 32), PEN_BFP8});
        check_tile_case(unsettling[i]);
        RUN(pen_matmul(program, out.tensor, left.tensor, right.tensor, NULL, &err));
        values_collect(&out);
        for (size_t at = 0; at < out.count; at++)
            assert_true(out.at[at] == -32);
        values_free(&out);
    }
    values_free(&left), values_free(&right);
}

static void tensors_hold_every_format(void **state) {
    (void)state;
    for (pen_format format = PEN_FP32; format <= PEN_UINT32; format++)
        FOR_EACH (rows, size_t, 1, 40) {
            float ones[40 * 70];
            uint32_t in[PEN_COUNT(ones)] = {0}, out[PEN_COUNT(ones)] = {0};
            for (size_t i = 0; i < PEN_COUNT(ones); i++)
                ones[i] = i % 3 ? 1 : format == PEN_INT8 || format == PEN_INT32 ? -1 : 0;
            pen_matrix matrix = {in, pen_element_bytes(format) ? format : PEN_FP32, *rows, 70, 70, 1};
            pen_tensor *tensor;
            EXPECT_OK(pen_convert(ones, PEN_FP32, in, matrix.format, *rows * 70, &err));
            EXPECT_OK(pen_tensor_create(test_device, &(pen_tensor_spec){PEN_SHAPE(*rows, 70), format}, &tensor, &err));
            EXPECT_OK(pen_tensor_write(tensor, &matrix, &err));
            matrix.data = out;
            EXPECT_OK(pen_tensor_read(tensor, &matrix, &err));
            assert_memory_equal(in, out, sizeof in);
            pen_tensor_free(tensor);
        }
}

static void what_the_units_cannot_do_is_refused(void **state) {
    (void)state;
    const struct {
        tile_case refused;
        const char *words;
    } cases[] = {
        {{PEN_FP16, PEN_BF16, {.dest = DEST_BF16}}, "the matrix unit cannot take"},
        {{PEN_BF16, PEN_BF16, {.dest = DEST_FP16}}, "the matrix unit cannot take"},
        {{PEN_INT32, PEN_INT32, {OP_ADD}}, "the matrix unit cannot take"},
        {{PEN_UINT16, PEN_UINT16}, "the matrix unit cannot take"},
        {{PEN_BF16, PEN_INT8, {.dest = DEST_BF16}}, "the packer cannot write"},
        {{PEN_BF16, PEN_BFP8, {.accumulate = true}}, "adds to L1 only in"},
        {{PEN_BF16, PEN_BF16, {.relu = RELU_ABOVE, .threshold = -1}}, "negative threshold"},
        {{PEN_BF16, PEN_BF16, {OP_TRANSPOSE}, 8}, "only a tile of 32 rows"},
    };
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        EXPECT_ERROR(run_tile_case(cases[i].refused, &err), PEN_ERR_DEVICE, cases[i].words);
        check_tile_case((tile_case){PEN_BF16, PEN_BF16});
    }
}

int main(void) {
    const struct CMUnitTest witnessed[] = {
        cmocka_unit_test(floats_are_unpacked_exactly),
        cmocka_unit_test(floats_are_packed),
        cmocka_unit_test(integers_are_exact_or_clamped),
        cmocka_unit_test(small_tiles_come_back),
        cmocka_unit_test(relu_has_three_modes),
        cmocka_unit_test(packing_adds_to_l1_and_then_overwrites_again),
        cmocka_unit_test(edges_are_masked),
        cmocka_unit_test(no_setting_reaches_the_next_program),
    };
    const struct CMUnitTest others[] = {
        cmocka_unit_test(floats_are_packed_where_ttsim_cannot),
        cmocka_unit_test(any_columns_are_masked_to_either_value),
        cmocka_unit_test(tiles_keep_the_alignment_of_dram),
        cmocka_unit_test(tensors_hold_every_format),
        cmocka_unit_test(what_the_units_cannot_do_is_refused),
    };
    return WITNESS_RUN("tests/device/digests/formats.txt", witnessed) | EMULATOR_RUN(others);
}
