// The RISC-V cores' conversions and comparisons against the host's, at their edges. Their arithmetic is pen_fma.
#include <math.h>

#include "base/arith.h"
#include "emulator/riscv/float.h"
#include "tests/emulator/edges.h"
#include "tests/support/test.h"

static uint32_t saturated(float x, double lowest, double highest) {
    return (uint32_t)(int64_t)(isnan(x) ? highest : fmin(fmax(nearbyint((double)x), lowest), highest));
}

static void conversions_round_to_even_and_saturate(void **state) {
    (void)state;
    for (uint32_t i = 0; i < EDGE_F32S; i++) {
        uint32_t bits = edge_f32(i);
        float x = pen_f32_from_bits(bits);
        assert_int_equal(pen_rv_float(PEN_RV_FCVT_W_S, bits, 0, 0), saturated(x, INT32_MIN, INT32_MAX));
        assert_int_equal(pen_rv_float(PEN_RV_FCVT_WU_S, bits, 0, 0), saturated(x, 0, UINT32_MAX));
        assert_int_equal(pen_rv_float(PEN_RV_FCVT_S_W, bits, 0, 0), pen_f32_bits((float)(int32_t)bits));
        assert_int_equal(pen_rv_float(PEN_RV_FCVT_S_WU, bits, 0, 0), pen_f32_bits((float)bits));
    }
}

static void comparisons_order_neighbours_and_zeros(void **state) {
    (void)state;
    for (uint32_t i = 0; i < EDGE_F32S; i++) {
        const uint32_t a = edge_f32(i), others[] = {a, a + 1, a - 1, a ^ 1U << 31};
        for (size_t j = 0; j < PEN_COUNT(others); j++) {
            float x = pen_f32_from_bits(a), y = pen_f32_from_bits(others[j]);
            assert_int_equal(pen_rv_float(PEN_RV_FEQ_S, a, others[j], 0), x == y);
            assert_int_equal(pen_rv_float(PEN_RV_FLT_S, a, others[j], 0), x < y);
            assert_int_equal(pen_rv_float(PEN_RV_FLE_S, a, others[j], 0), x <= y);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(conversions_round_to_even_and_saturate),
        cmocka_unit_test(comparisons_order_neighbours_and_zeros),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
