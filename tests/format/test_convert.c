#include <math.h>

#include "base/arith.h"
#include "plain.h"
#include "tests/support/test.h"

static uint32_t converted(const void *value, pen_format from, pen_format to) {
    uint32_t code = 0;
    EXPECT_OK(pen_convert(value, from, &code, to, 1, &err));
    return code;
}

static void floats_round_to_nearest_even(void **state) {
    (void)state;
    const struct {
        float value;
        pen_format format;
        uint32_t code;
    } cases[] = {
        {0x1.01p0f, PEN_BF16, 0x3f80},   {0x1.03p0f, PEN_BF16, 0x3f82}, {0x1.010002p0f, PEN_BF16, 0x3f81},
        {0x1.ffp127f, PEN_BF16, 0x7f80}, {0x1p-133f, PEN_BF16, 0x0001}, {-0.0f, PEN_BF16, 0x8000},
        {65519, PEN_FP16, 0x7bff},       {65520, PEN_FP16, 0x7c00},     {0x1p-25f, PEN_FP16, 0},
        {0x3p-25f, PEN_FP16, 2},         {448, PEN_E4M3, 0x7e},         {-1e9f, PEN_E4M3, 0xfe},
        {INFINITY, PEN_E4M3, 0x7e},      {NAN, PEN_E4M3, 0x7f},         {0x1p-9f, PEN_E4M3, 0x01},
        {57344, PEN_E5M2, 0x7b},         {61440, PEN_E5M2, 0x7c},       {1.125f, PEN_E5M2, 0x3c},
    };
    for (size_t i = 0; i < PEN_COUNT(cases); i++)
        assert_int_equal(converted(&cases[i].value, PEN_FP32, cases[i].format), cases[i].code);
    assert_int_equal(converted(&(uint32_t){0x7f800001}, PEN_FP32, PEN_BF16), 0x7fc0);
    assert_int_equal(converted(&(uint32_t){0x7fffffff}, PEN_FP32, PEN_BF16), 0x7fff);
}

static void any_count_is_converted_and_no_more(void **state) {
    (void)state;
    uint16_t from[2200], to[2200];
    uint64_t seed = 1;
    for (size_t i = 0; i < PEN_COUNT(from); i++)
        from[i] = (uint16_t)test_random(&seed);
    for (size_t count = 0; count < PEN_COUNT(from); count += 1 + count / 40) {
        to[count] = 0x1234;
        EXPECT_OK(pen_convert(from, PEN_FP16, to, PEN_BF16, count, &err));
        for (size_t i = 0; i < count; i++)
            assert_int_equal(to[i], plain_narrow(plain_widen(from[i], PEN_FP16), PEN_BF16));
        assert_int_equal(to[count], 0x1234);
    }
}

static void integers_keep_their_value(void **state) {
    (void)state;
    assert_int_equal(converted(&(int8_t){-128}, PEN_INT8, PEN_INT32), (uint32_t)-128);
    assert_int_equal(converted(&(int32_t){-1}, PEN_INT32, PEN_INT8), 0xff);
    assert_int_equal(converted(&(int32_t){-7}, PEN_INT32, PEN_INT32), (uint32_t)-7);
    assert_int_equal(converted(&(float){65535}, PEN_FP32, PEN_UINT16), 0xffff);
    assert_int_equal(converted(&(uint32_t){UINT32_MAX}, PEN_UINT32, PEN_FP32), pen_f32_bits(0x1p32f));
    // Just above a tie of bf16, by less than fp32 can show.
    assert_int_equal(converted(&(int32_t){0x40400001}, PEN_INT32, PEN_BF16), 0x4e81);
}

static void values_that_do_not_fit_are_refused(void **state) {
    (void)state;
    const float bad[] = {256, -1, 0.5f, NAN, INFINITY};
    float from[40] = {1};
    uint8_t to[40] = {0};
    for (size_t i = 0; i < PEN_COUNT(bad); i++) {
        from[39] = bad[i];
        EXPECT_ERROR(pen_convert(from, PEN_FP32, to, PEN_UINT8, 40, &err), PEN_ERR_ARGUMENT, "element 39 is");
        assert_int_equal(to[0], 0);
    }
    EXPECT_ERROR(pen_convert(from, PEN_FP32, to, PEN_BFP8, 16, &err), PEN_ERR_ARGUMENT, "only as tiles");
    EXPECT_ERROR(pen_convert(from, PEN_FP32, from + 1, PEN_BF16, 2, &err), PEN_ERR_ARGUMENT, "overlap");
    EXPECT_ERROR(pen_convert(from, PEN_FP32, to, PEN_BF16, SIZE_MAX / 2, &err), PEN_ERR_RANGE, "too large");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(floats_round_to_nearest_even),
        cmocka_unit_test(any_count_is_converted_and_no_more),
        cmocka_unit_test(integers_keep_their_value),
        cmocka_unit_test(values_that_do_not_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
