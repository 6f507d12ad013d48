// The vector multiply-add against pen_fma, and pen_fma against known answers.
#include "tests/emulator/tensix/sfpu/rig.h"

enum { A, B, C, D, ROUNDS = 200000 };

static void test_where_it_is_not_ieee(void **state) {
    (void)state;
    const uint32_t cases[][4] = {
        {0x40000000, 0x40400000, 0x3f800000, 0x40e00000}, // 2 * 3 + 1
        {0x00400000, 0x7f000000, 0, 0},                   // a denormal factor is zero
        {0x00400000, 0x7f800000, 0, PEN_F32_NAN},         // even beside Inf
        {0x00800000, 0x3f000000, 0, 0},                   // and so is a denormal result
        {0x7f000000, 0x40000000, 0xff000000, 0x7f800000}, // the product overflows by itself
        {0x3f800001, 0x3f800001, 0xbf800002, 0x32800000}, // only the product's sticky bit is left: 2^-26, not 2^-46
        {0x80800000, 0x00800000, 0, 0},                   // a product that underflows has no sign
        {0x7fa00000, 0x3f800000, 0, PEN_F32_NAN},
    };
    for (size_t i = 0; i < PEN_COUNT(cases); i++)
        assert_int_equal(pen_fma(cases[i][A], cases[i][B], cases[i][C]), cases[i][D]);
}

// An addend that is awkward, or zero, or near the product in size, or nearly cancels it.
static uint32_t pick_addend(uint32_t a, uint32_t b, uint64_t *seed) {
    uint32_t product = pen_fma(a, b, 0), random = (uint32_t)test_random(seed);
    switch (test_random(seed) % 5) {
    case 0: return awkward_f32(seed);
    case 1: return random & PEN_F32_SIGN;
    case 2: return (product ^ PEN_F32_SIGN) + random % 7 - 3;
    case 3: return (product ^ (random & ~PEN_F32_EXPONENT)) + ((random >> 23) % 64 - 32) * PEN_F32_HIDDEN_BIT;
    default: return (product ^ (random & ~PEN_F32_EXPONENT)) + ((random >> 23) % 8 - 4) * PEN_F32_HIDDEN_BIT;
    }
}

// One awkward lane sends a whole register down the general path. So that the host's arithmetic meets awkward values
// too, most rounds have only one, among lanes of 1 * 1 + 4.
static void fill(pen_sfpu *sfpu, uint64_t *seed) {
    unsigned chosen = test_random(seed) % (PEN_SFPU_LANES + 4);
    EACH_LANE(lane) {
        bool awkward = chosen >= PEN_SFPU_LANES || lane == chosen;
        uint32_t a = sfpu->lreg[A][lane] = awkward ? awkward_f32(seed) : PEN_F32_ONE;
        uint32_t b = sfpu->lreg[B][lane] = awkward ? awkward_f32(seed) : PEN_F32_ONE;
        sfpu->lreg[C][lane] = awkward ? pick_addend(a, b, seed) : pen_f32_bits(4);
    }
}

static void check(rig *r, pen_SFPMAD op) {
    rig_run(r, pen_encode_SFPMAD(op));
    EACH_LANE(lane) {
        uint32_t a = r->sfpu->lreg[op.va][lane];
        uint32_t b = r->sfpu->lreg[op.vb][lane] ^ (op.mod1 & PEN_SFPMAD_NEGATE_VB ? PEN_F32_SIGN : 0);
        uint32_t c = r->sfpu->lreg[op.vc][lane] ^ (op.mod1 & PEN_SFPMAD_NEGATE_VC ? PEN_F32_SIGN : 0);
        if (r->sfpu->lreg[D][lane] != pen_fma(a, b, c))
            fail_msg("%08x * %08x + %08x gave %08x, not %08x", a, b, c, r->sfpu->lreg[D][lane], pen_fma(a, b, c));
    }
}

static void test_vector_forms_match_the_definition(void **state) {
    (void)state;
    const pen_SFPMAD forms[] = {
        {.va = A, .vb = B, .vc = C},
        {.va = A, .vb = B, .vc = PEN_LREG_ZERO},
        {.va = PEN_LREG_ONE, .vb = A, .vc = B},
        {.va = C, .vb = PEN_LREG_ONE, .vc = A},
    };
    EACH_LEVEL(level) {
        rig *r = rig_new(level);
        uint64_t seed = level;
        for (unsigned round = 0; round < ROUNDS; round++) {
            fill(r->sfpu, &seed);
            for (size_t i = 0; i < PEN_COUNT(forms); i++) {
                pen_SFPMAD op = forms[i];
                op.vd = D;
                op.mod1 = round % 4;
                check(r, op);
            }
        }
        rig_free(r);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_where_it_is_not_ieee),
        cmocka_unit_test(test_vector_forms_match_the_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
