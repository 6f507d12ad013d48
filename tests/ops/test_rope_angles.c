// RoPE's frequencies and rows of angles. tests/model/test_config.py holds Llama 3's scaling to its formula.
#include <math.h>

#include "penrose/ops/rope_angles.h"
#include "tests/support/test.h"

enum { WIDTH = 128, PAIRS = WIDTH / 2 };

// With Qwen2.5's settings, pair 23.6 turns 32 times over the trained context, and pair 39.7 once.
static void yarn_blends_over_a_band_of_pairs(void **state) {
    (void)state;
    float plain[PAIRS], scaled[PAIRS];
    assert_true(pen_rope_frequencies(&(pen_rope_settings){WIDTH, 1e6f}, plain) == 1);
    pen_rope_settings yarn = {WIDTH, 1e6f, NULL, PEN_ROPE_YARN, 4, 32768, 1, 32, .extrapolation = 1};
    assert_float_equal(pen_rope_frequencies(&yarn, scaled), 1.138629, 1e-6);
    for (int pair = 0; pair < PAIRS; pair++) {
        double slowed = fmin(1, fmax(0, (pair - 23) / 17.0));
        assert_float_equal(plain[pair] * pow(1e6, (double)pair / PAIRS), 1, 1e-6);
        assert_float_equal(scaled[pair] / plain[pair], 1 - slowed * 0.75, 1e-6);
    }
}

static void rows_have_either_order_and_leave_the_rest_of_a_head(void **state) {
    (void)state;
    float frequencies[2], row[6];
    pen_rope_frequencies(&(pen_rope_settings){4, 100, (float[]){1, 5}, .factor = 2}, frequencies);
    const float pairs[3][2] = {{3 * cosf(-3.5f), 3 * sinf(-3.5f)}, {3 * cosf(-0.07f), 3 * sinf(-0.07f)}, {1, 0}};
    for (int halves = 0; halves < 2; halves++) {
        pen_rope_angles(&(pen_rope_table){frequencies, 4, 6, 3, halves}, -7, row);
        for (int i = 0; i < 6; i++)
            assert_float_equal(row[i], halves ? pairs[i % 3][i / 3] : pairs[i / 2][i % 2], 1e-6);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(yarn_blends_over_a_band_of_pairs),
                                       cmocka_unit_test(rows_have_either_order_and_leave_the_rest_of_a_head)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
