// The public interface: layouts, strips, sizes and refusals.
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/arith.h"
#include "plain.h"
#include "tests/support/test.h"

static pen_matrix dense(void *data, pen_format format, size_t rows, size_t cols) {
    return (pen_matrix){data, format, rows, cols, (ptrdiff_t)cols, 1};
}

static void names_and_sizes(void **state) {
    (void)state;
    const size_t tile_bytes[] = {4096, 2048, 2048, 1088, 576, 320, 1024, 1024, 1024, 1024, 2048, 4096, 4096};
    pen_format parsed;
    for (pen_format f = 0; f < PEN_COUNT(tile_bytes); f++) {
        assert_int_equal(pen_tile_bytes(f), tile_bytes[f]);
        EXPECT_OK(pen_format_parse(pen_format_name(f), &parsed, &err));
        assert_int_equal(parsed, f);
    }
    EXPECT_ERROR(pen_format_parse("bfp16", &parsed, &err), PEN_ERR_ARGUMENT, "\"bfp16\"; the formats are fp32, bf16");

    pen_tiled_size size;
    EXPECT_OK(pen_tiled_size_of(33, 65, PEN_BFP4, &size, &err));
    assert_memory_equal(&size, (&(pen_tiled_size){2, 3, 6, 1728, 3456}), sizeof size);
    EXPECT_OK(pen_tiled_size_of(1 << 16, 1 << 15, PEN_BF16, &size, &err));
    assert_int_equal(size.bytes, 1ull << 32);
    EXPECT_ERROR(pen_tiled_size_of(SIZE_MAX, 1, PEN_BFP8, &size, &err), PEN_ERR_RANGE, "too large");
    EXPECT_ERROR(pen_tiled_size_of(1, SIZE_MAX, PEN_BFP8, &size, &err), PEN_ERR_RANGE, "too large");
    EXPECT_ERROR(pen_tiled_size_of(1ull << 31, 1ull << 31, PEN_FP32, &size, &err), PEN_ERR_RANGE, "too large");
}

static void index_says_where_tilize_puts_an_element(void **state) {
    (void)state;
    enum { ROWS = 50, COLS = 70 };
    static uint32_t values[ROWS * COLS], tiles[6 * 1024];
    for (uint32_t i = 0; i < ROWS * COLS; i++)
        values[i] = i + 1;
    pen_matrix m = dense(values, PEN_UINT32, ROWS, COLS);
    size_t index;
    for (pen_tile_order order = PEN_FACE_ORDER; order <= PEN_ROW_ORDER; order++) {
        EXPECT_OK(pen_tilize_as(&m, (pen_tiling){PEN_UINT32, order}, tiles, sizeof tiles, &err));
        for (size_t i = 0; i < PEN_COUNT(values); i++) {
            EXPECT_OK(pen_tiled_index(ROWS, COLS, order, i / COLS, i % COLS, &index, &err));
            assert_int_equal(tiles[index], values[i]);
        }
    }
    EXPECT_OK(pen_tiled_index(ROWS, COLS, PEN_FACE_ORDER, 49, 50, &index, &err));
    assert_int_equal(index, 4 * 1024 + 3 * 256 + 16 + 2);
    EXPECT_ERROR(pen_tiled_index(ROWS, COLS, PEN_FACE_ORDER, 0, COLS, &index, &err), PEN_ERR_RANGE, "(0, 70)");
}

static void strips_add_up_to_the_whole(void **state) {
    (void)state;
    enum { ROWS = 70, COLS = 45, STRIP = 2 * 1088 };
    static float values[ROWS * COLS], whole_back[ROWS * COLS], back[ROWS * COLS];
    static uint8_t whole[3 * STRIP], strip[STRIP];
    for (size_t i = 0; i < PEN_COUNT(values); i++)
        values[i] = sinf((float)i);
    const pen_tiling tiling = {PEN_BFP8, PEN_ROW_ORDER};
    pen_matrix in = dense(values, PEN_FP32, ROWS, COLS), out = dense(whole_back, PEN_FP32, ROWS, COLS);
    EXPECT_OK(pen_tilize_as(&in, tiling, whole, sizeof whole, &err));
    EXPECT_OK(pen_untilize_as(whole, sizeof whole, tiling, &out, &err));
    out.data = back;
    for (size_t s = 0; s < 3; s++) {
        EXPECT_OK(pen_tilize_strip(&in, s, tiling, strip, sizeof strip, &err));
        assert_memory_equal(strip, whole + s * STRIP, STRIP);
        EXPECT_OK(pen_untilize_strip(strip, sizeof strip, tiling, &out, s, &err));
    }
    assert_memory_equal(back, whole_back, sizeof back);
    EXPECT_ERROR(pen_tilize_strip(&in, 3, tiling, strip, sizeof strip, &err), PEN_ERR_RANGE, "no strip 3");
    values[69 * COLS + 4] = NAN;
    EXPECT_OK(pen_tilize_strip(&in, 1, tiling, strip, sizeof strip, &err));
    EXPECT_ERROR(pen_tilize_strip(&in, 2, tiling, strip, sizeof strip, &err), PEN_ERR_ARGUMENT, "(69, 4) is NaN");
}

static void round_trip(pen_format format, size_t rows, size_t cols, uint32_t first, uint32_t step) {
    pen_tiled_size size;
    EXPECT_OK(pen_tiled_size_of(rows, cols, format, &size, &err));
    size_t element = pen_element_bytes(format), bytes = rows * cols * element;
    uint8_t *values = test_malloc(bytes), *back = test_malloc(bytes), *tiles = test_malloc(size.bytes);
    for (uint32_t i = 0; i < rows * cols; i++)
        memcpy(values + i * element, &(uint32_t){first + i * step}, element);
    pen_matrix in = dense(values, format, rows, cols), out = dense(back, format, rows, cols);
    EXPECT_OK(pen_tilize(&in, format, tiles, size.bytes, &err));
    EXPECT_OK(pen_untilize(tiles, size.bytes, format, &out, &err));
    assert_memory_equal(back, values, bytes);
    test_free(values);
    test_free(back);
    test_free(tiles);
}

static void layout_changes_keep_every_bit(void **state) {
    (void)state;
    for (size_t cols = 1; cols <= 65; cols++) // rows 31 wide among them
        round_trip(PEN_BF16, 33, cols, 0x3f80, 1);
    round_trip(PEN_FP32, 64, 128, pen_f32_bits(1.9908e-5f), 0);
    round_trip(PEN_FP32, 128, 1056, 1, 0x9e3779b9);
    round_trip(PEN_FP32, 1100, 2052, 1, 0x9e3779b9); // large enough to stream
    round_trip(PEN_FP16, 2050, 2051, 1, 0x9e37);
}

static void small_exponents_decode_to_zero(void **state) {
    (void)state;
    uint8_t tile[1088] = {[0] = 1, [64] = 0x10, 0x20, 0x40};
    uint32_t values[3];
    pen_matrix m = dense(values, PEN_FP32, 1, 3);
    EXPECT_OK(pen_untilize(tile, sizeof tile, PEN_BFP8, &m, &err));
    assert_memory_equal(values, ((uint32_t[]){0, 0, 0x00800000}), sizeof values);
}

static void rounding_up_does_not_reach_the_sign(void **state) {
    (void)state;
    float values[] = {1.9921875f, -1.9921875f, -0.001f, -0.0f};
    uint8_t tile[1088];
    pen_matrix m = dense(values, PEN_FP32, 1, 4);
    EXPECT_OK(pen_tilize(&m, PEN_BFP8, tile, sizeof tile, &err));
    assert_int_equal(tile[0], 127);
    assert_memory_equal(tile + 64, ((uint8_t[]){0x7f, 0xff, 0, 0}), 4);
    EXPECT_OK(pen_tilize(&m, PEN_BFP4, tile, sizeof tile, &err));
    assert_memory_equal(tile + 64, ((uint8_t[]){0xf7, 0}), 2);
    EXPECT_OK(pen_tilize(&m, PEN_BFP2, tile, sizeof tile, &err));
    assert_int_equal(tile[64], 0x0d);
}

static void what_lies_beside_a_matrix_does_not_reach_its_exponents(void **state) {
    (void)state;
    for (size_t cols = 1; cols < 16; cols++) {
        float row[16], back[16];
        uint8_t tile[1088];
        for (size_t i = 0; i < 16; i++)
            row[i] = i < cols ? 0.75f : INFINITY;
        pen_matrix in = dense(row, PEN_FP32, 1, cols), out = dense(back, PEN_FP32, 1, cols);
        EXPECT_OK(pen_tilize(&in, PEN_BFP8, tile, sizeof tile, &err));
        EXPECT_OK(pen_untilize(tile, sizeof tile, PEN_BFP8, &out, &err));
        assert_memory_equal(back, row, cols * sizeof(float));
    }
}

static void bf16_values_pack_alike_by_every_route(void **state) {
    (void)state;
    uint16_t values[1024], turned[1024];
    float wide[1024];
    uint64_t seed = 1;
    for (size_t i = 0; i < 1024; i++)
        values[i] = turned[i % 32 * 32 + i / 32] = (uint16_t)(0x3c00 | (test_random(&seed) & 0x83ff));
    EXPECT_OK(pen_convert(values, PEN_BF16, wide, PEN_FP32, 1024, &err));
    const pen_matrix routes[] = {
        dense(values, PEN_BF16, 32, 32), dense(wide, PEN_FP32, 32, 32), {turned, PEN_BF16, 32, 32, 1, 32}};
    uint8_t want[1088], got[1088];
    plain_tilize(&routes[0], (pen_tiling){PEN_BFP8, PEN_FACE_ORDER}, want);
    for (size_t r = 0; r < PEN_COUNT(routes); r++) {
        EXPECT_OK(pen_tilize(&routes[r], PEN_BFP8, got, sizeof got, &err));
        assert_memory_equal(got, want, sizeof got);
    }
}

static void a_repeated_element_fills_a_matrix(void **state) {
    (void)state;
    static uint8_t tiles[128 * 576];
    static float back[4096];
    pen_matrix ones = {&(float){1}, PEN_FP32, 1, 4096, 0, 0}, out = dense(back, PEN_FP32, 1, 4096);
    EXPECT_OK(pen_tilize(&ones, PEN_BFP4, tiles, sizeof tiles, &err));
    EXPECT_OK(pen_untilize(tiles, sizeof tiles, PEN_BFP4, &out, &err));
    for (size_t i = 0; i < 4096; i++)
        assert_true(back[i] == 1);
}

static void inf_and_nan_are_named_and_nothing_is_written(void **state) {
    (void)state;
    enum { ROWS = 40, COLS = 70 };
    const pen_format formats[] = {PEN_FP32, PEN_BF16, PEN_FP16, PEN_E5M2, PEN_E4M3};
    static const uint8_t untouched[6 * 1088];
    static uint8_t tiles[sizeof untouched];
    static float values[ROWS * COLS], elements[ROWS * COLS];
    for (size_t i = 0; i < PEN_COUNT(values); i++)
        values[i] = 1;
    for (size_t f = 0; f < PEN_COUNT(formats); f++) {
        bool has_inf = formats[f] != PEN_E4M3;
        values[39 * COLS + 68] = has_inf ? -INFINITY : NAN;
        EXPECT_OK(pen_convert(values, PEN_FP32, elements, formats[f], PEN_COUNT(values), &err));
        pen_matrix m = dense(elements, formats[f], ROWS, COLS), turned = {elements, formats[f], COLS, ROWS, 1, COLS};
        EXPECT_ERROR(pen_tilize(&m, PEN_BFP8, tiles, sizeof tiles, &err), PEN_ERR_ARGUMENT,
                     has_inf ? "element (39, 68) is -Inf, which bfp8" : "element (39, 68) is NaN");
        EXPECT_ERROR(pen_tilize(&turned, PEN_BFP4, tiles, sizeof tiles, &err), PEN_ERR_ARGUMENT, "(68, 39)");
        assert_memory_equal(tiles, untouched, sizeof tiles);
    }
}

static void signed_integers_become_sign_and_magnitude(void **state) {
    (void)state;
    int8_t bytes[] = {5, -5, -127, -128};
    int32_t words[] = {5, -5, -INT32_MAX, INT32_MIN};
    uint32_t tile[1024];
    pen_matrix small = dense(bytes, PEN_INT8, 1, 3), large = dense(words, PEN_INT32, 1, 3);
    EXPECT_OK(pen_tilize(&small, PEN_INT8, tile, sizeof tile, &err));
    assert_int_equal(tile[0], 0x00ff8505);
    EXPECT_OK(pen_tilize(&large, PEN_INT32, tile, sizeof tile, &err));
    assert_memory_equal(tile, ((uint32_t[]){5, 0x80000005, 0xffffffff}), 12);
    small.cols = large.cols = 4;
    EXPECT_ERROR(pen_tilize(&small, PEN_INT8, tile, sizeof tile, &err), PEN_ERR_ARGUMENT, "(0, 3) is -128");
    EXPECT_ERROR(pen_tilize(&large, PEN_INT32, tile, sizeof tile, &err), PEN_ERR_ARGUMENT, "(0, 3) is -2147483648");
}

static void bad_arguments_are_refused(void **state) {
    (void)state;
    static float values[1024], tile[1024];
    const struct {
        pen_matrix matrix;
        pen_status status;
        const char *words;
    } cases[] = {
        {dense(values, PEN_FP32, 33, 2), PEN_ERR_RANGE, "take 8192 bytes as fp32 tiles, but the buffer has 4096"},
        {dense(NULL, PEN_FP32, 2, 2), PEN_ERR_ARGUMENT, "no data"},
        {dense(values, PEN_BFP8, 2, 2), PEN_ERR_ARGUMENT, "only as tiles"},
        {dense(values, (pen_format)99, 2, 2), PEN_ERR_ARGUMENT, "99 is not a number format"},
        {dense(values, PEN_INT32, 2, 2), PEN_ERR_ARGUMENT, "integers keep their format"},
        {dense(tile + 1020, PEN_FP32, 2, 2), PEN_ERR_ARGUMENT, "overlap"},
        {{values, PEN_FP32, 3, 2, PTRDIFF_MAX / 4, 1}, PEN_ERR_RANGE, "too large"},
        {{values, PEN_FP32, 2, 2, 1, PTRDIFF_MIN}, PEN_ERR_RANGE, "too large"},
    };
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        const pen_matrix *m = &cases[i].matrix;
        EXPECT_ERROR(pen_tilize(m, PEN_FP32, tile, sizeof tile, &err), cases[i].status, cases[i].words);
        EXPECT_ERROR(pen_untilize(tile, sizeof tile, PEN_FP32, m, &err), cases[i].status, cases[i].words);
    }
    pen_matrix folded = {values, PEN_FP32, 4, 4, 3, 2}, empty = dense(NULL, PEN_FP32, 0, 7);
    EXPECT_ERROR(pen_untilize(tile, sizeof tile, PEN_FP32, &folded, &err), PEN_ERR_ARGUMENT, "one address");
    folded.cols = 3;
    EXPECT_OK(pen_untilize(tile, sizeof tile, PEN_FP32, &folded, &err));
    EXPECT_OK(pen_tilize(&empty, PEN_BFP8, NULL, 0, &err));
}

static void read_sample(const char *folder, const char *ending, void *data, size_t bytes) {
    char path[4096];
    snprintf(path, sizeof path, "%s/formats/sample.%s", folder, ending);
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    assert_int_equal(fread(data, 1, bytes, file), bytes);
    fclose(file);
}

static void check_vendor_sample(const char *folder, pen_format format, const char *unpacked) {
    static float values[128 * 128], want_values[128 * 128];
    static uint8_t tiles[16 * 1088], want_tiles[sizeof tiles];
    size_t bytes = 16 * pen_tile_bytes(format);
    read_sample(folder, "f32", values, sizeof values);
    read_sample(folder, pen_format_name(format), want_tiles, bytes);
    read_sample(folder, unpacked, want_values, sizeof want_values);
    pen_matrix m = dense(values, PEN_FP32, 128, 128);
    EXPECT_OK(pen_tilize(&m, format, tiles, bytes, &err));
    assert_memory_equal(tiles, want_tiles, bytes);
    EXPECT_OK(pen_untilize(tiles, bytes, format, &m, &err));
    assert_memory_equal(values, want_values, sizeof values);
}

static void block_floats_match_tt_metal(void **state) {
    (void)state;
    const char *folder = getenv("PENROSE_SHARED");
    if (!folder) {
        print_message("PENROSE_SHARED is not set, so TT-Metalium's sample is not compared\n");
        skip();
    }
    check_vendor_sample(folder, PEN_BFP8, "bfp8.unpacked.f32");
    check_vendor_sample(folder, PEN_BFP4, "bfp4.unpacked.f32");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_sizes),
        cmocka_unit_test(index_says_where_tilize_puts_an_element),
        cmocka_unit_test(strips_add_up_to_the_whole),
        cmocka_unit_test(layout_changes_keep_every_bit),
        cmocka_unit_test(small_exponents_decode_to_zero),
        cmocka_unit_test(rounding_up_does_not_reach_the_sign),
        cmocka_unit_test(what_lies_beside_a_matrix_does_not_reach_its_exponents),
        cmocka_unit_test(bf16_values_pack_alike_by_every_route),
        cmocka_unit_test(a_repeated_element_fills_a_matrix),
        cmocka_unit_test(inf_and_nan_are_named_and_nothing_is_written),
        cmocka_unit_test(signed_integers_become_sign_and_magnitude),
        cmocka_unit_test(bad_arguments_are_refused),
        cmocka_unit_test(block_floats_match_tt_metal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
