// Each shortcut of the vector multiply-add (sfpu/mad.h), on both sides of each condition that guards it. Random inputs
// almost never come within a rounding of one, so these are aimed there. PENROSE_TRIALS asks for more.
#include "tests/emulator/tensix/sfpu/rig.h"

enum { A, B, C, D, TRIALS = 60000, NUDGES = 2 };

typedef struct {
    uint32_t a, b, c;
} terms;

// The other lanes hold 1 * 1 + 4, which every shortcut accepts, so that the chosen lane alone decides.
static rig *plain_rig(pen_simd_level level) {
    rig *r = rig_new(level);
    EACH_LANE(lane) {
        r->sfpu->lreg[A][lane] = r->sfpu->lreg[B][lane] = PEN_F32_ONE;
        r->sfpu->lreg[C][lane] = pen_f32_bits(4);
    }
    return r;
}

static uint32_t run_in_lane(rig *r, unsigned lane, pen_SFPMAD op, terms t) {
    uint32_t(*lreg)[PEN_SFPU_LANES] = r->sfpu->lreg;
    lreg[A][lane] = t.a, lreg[B][lane] = t.b, lreg[C][lane] = t.c;
    rig_run(r, pen_encode_SFPMAD(op));
    uint32_t wanted = pen_fma(lreg[op.va][lane], lreg[op.vb][lane], lreg[op.vc][lane]);
    if (lreg[D][lane] != wanted)
        fail_msg("%08x * %08x + %08x gave %08x, not %08x", lreg[op.va][lane], lreg[op.vb][lane], lreg[op.vc][lane],
                 lreg[D][lane], wanted);
    lreg[A][lane] = lreg[B][lane] = PEN_F32_ONE, lreg[C][lane] = pen_f32_bits(4);
    return wanted;
}

static const pen_SFPMAD MAD = {.va = A, .vb = B, .vc = C, .vd = D};
static const pen_SFPMAD MULTIPLY = {.va = A, .vb = B, .vc = PEN_LREG_ZERO, .vd = D};
static const pen_SFPMAD ADD = {.va = PEN_LREG_ONE, .vb = B, .vc = C, .vd = D};

static void a_product_that_only_rounds_to_half_the_addend(void **state) {
    (void)state;
    EACH_LEVEL(level) {
        rig *r = plain_rig(level);
        assert_int_equal(run_in_lane(r, 0, MAD, (terms){0x40165000, 0xbed9ffca, pen_f32_bits(2)}), PEN_F32_ONE);
        rig_free(r);
    }
}

// A value at or beside one of the sizes that the guards name: the ends of the range, 2^-99, 2^-60 and 2^32; or near 1.
static uint32_t at_an_edge(uint64_t *seed) {
    static const uint8_t exponents[] = {0, 2, 4, 25, 28, 66, 67, 127, 127, 127, 127, 127, 159, 252, 254, 255};
    static const uint32_t mantissas[] = {0, 0, PEN_F32_HIDDEN_BIT / 2, PEN_F32_HIDDEN_BIT / 3};
    uint64_t random = test_random(seed);
    uint32_t exponent = (exponents[random >> 32 & 15] + (random >> 36) % 3 - 1) & UINT8_MAX;
    uint32_t mantissa = random & PEN_F32_MANTISSA;
    if (random >> 48 & 1)
        mantissa = mantissas[random >> 49 & 3] + (random >> 51 & 1 ? 0 : (random >> 52) % 5 - 2);
    else if (random >> 49 & 1) // few bits make exact products, and ties
        mantissa &= UINT32_MAX << (random >> 52) % PEN_F32_MANTISSA_BITS;
    return (random & PEN_F32_SIGN) ^ ((exponent << PEN_F32_MANTISSA_BITS) + mantissa);
}

static double value_of(uint32_t bits) {
    return pen_f32_from_bits(bits);
}

// A product that puts itself, or the sum, at an edge or at a ratio to the addend that a guard compares with.
static double aim_product(double c, uint64_t *seed) {
    // The last few are where the addend's last bit, or the product's sticky bit, leaves the adder.
    static const double ratios[] = {0.25, 0.5, 0.5, 2.0 / 3, 1, 1.5, 2, 4, 8, 0x1p-24, 0x1p-25, 0x1p-27, 0x1p24};
    uint64_t random = test_random(seed);
    switch (random % 4) {
    case 0: return value_of(at_an_edge(seed));
    case 1: return value_of(at_an_edge(seed)) - c;
    default: return c * ratios[(random >> 8) % PEN_COUNT(ratios)] * (random >> 32 & 3 ? -1 : 1);
    }
}

static void run_trials(pen_SFPMAD op) {
    const char *asked = getenv("PENROSE_TRIALS");
    EACH_LEVEL(level) {
        rig *r = plain_rig(level);
        uint64_t seed = level;
        for (uint64_t trial = 0, trials = asked ? strtoull(asked, NULL, 10) : TRIALS; trial < trials; trial++) {
            terms t = {op.va == A ? at_an_edge(&seed) : PEN_F32_ONE, at_an_edge(&seed), at_an_edge(&seed)};
            if (trial % 8)
                t.b = pen_f32_bits((float)(aim_product(op.vc == C ? value_of(t.c) : 0, &seed) / value_of(t.a)));
            for (int nudge = -NUDGES; nudge <= NUDGES; nudge++)
                run_in_lane(r, trial % PEN_SFPU_LANES, op, (terms){t.a, t.b + nudge, t.c});
        }
        rig_free(r);
    }
}

static void sums_are_exact_at_their_guards(void **state) {
    (void)state;
    run_trials(ADD);
}

static void products_are_exact_at_their_guards(void **state) {
    (void)state;
    run_trials(MULTIPLY);
}

static void multiply_adds_are_exact_at_their_guards(void **state) {
    (void)state;
    run_trials(MAD);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_product_that_only_rounds_to_half_the_addend),
        cmocka_unit_test(sums_are_exact_at_their_guards),
        cmocka_unit_test(products_are_exact_at_their_guards),
        cmocka_unit_test(multiply_adds_are_exact_at_their_guards),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
