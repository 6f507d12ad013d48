// SFPLOADMACRO. ttsim refuses it, so these follow from the ISA page alone.
#include "tests/emulator/tensix/sfpu/rig.h"

enum { NOP = 2, STORE = 3, TEMPLATE0, TEMPLATE1, TO_LREG16 = 0x40, BACKDOOR0 = 12, BACKDOOR1 };
enum { AS_LOADED = 0xf0, COUNT_INSTRUCTIONS = 0xf00, VECTORS = 8, FP32 = PEN_SFPU_FMT_FP32 };

#define AFTER(cycles) ((cycles) << 3)
#define SEQUENCE(simple, mad, round, store) ((simple) | (mad) << 8 | (round) << 16 | (uint32_t)(store) << 24)

static void define_macro(rig *r, unsigned macro, uint32_t sequence, uint32_t misc) {
    RUN(r, SFPLOADI, .mod0 = PEN_SFPLOADI_LOWER, .imm16 = sequence);
    RUN(r, SFPLOADI, .mod0 = PEN_SFPLOADI_UPPER, .imm16 = sequence >> 16);
    RUN(r, SFPCONFIG, .vd = PEN_SFPU_CONFIG_SEQUENCE0 + macro);
    RUN(r, SFPCONFIG, .vd = PEN_SFPU_CONFIG_MACRO_MISC, .imm16 = misc, .mod1 = PEN_SFPCONFIG_IMM_IS_VALUE);
}

static uint32_t *datum(rig *r, unsigned vector, unsigned lane) {
    return pen_dest_row32(&r->tensix->dest, vector / 2 * 4 + lane / 8) + vector % 2 * 8 + lane % 8;
}

static float input(unsigned vector, unsigned lane) {
    return (float)(vector * PEN_SFPU_LANES + lane) - 40;
}

static rig *rig_with_inputs(void) {
    rig *r = rig_new(pen_simd_best());
    for (unsigned vector = 0; vector < VECTORS; vector++)
        EACH_LANE(lane) * datum(r, vector, lane) = pen_f32_bits(input(vector, lane));
    return r;
}

static void start_macro(rig *r, unsigned macro, unsigned vd, unsigned vector) {
    RUN(r, SFPLOADMACRO, .macro = macro, .vd_lo = vd % 4, .vd_hi = vd / 4, .mod0 = FP32, .imm9 = vector);
}

#define EXPECT_VECTOR(r, vector, value) EACH_LANE(lane) assert_int_equal(*datum(r, vector, lane), pen_f32_bits(value))

// One instruction a vector: 3 * x, then its size, then the store.
static void test_a_full_pipeline(void **state) {
    (void)state;
    rig *r = rig_with_inputs();
    RUN(r, SFPMULI, .imm16 = pen_f32_bits(3) >> 16, .vd = BACKDOOR0);
    RUN(r, SFPABS, .mod1 = PEN_SFPABS_FLOAT, .vd = BACKDOOR1);
    define_macro(r, 0, SEQUENCE(TEMPLATE1 | AFTER(2), TEMPLATE0, 0, STORE | AFTER(3)), AS_LOADED);
    for (unsigned vector = 0; vector < VECTORS; vector++)
        start_macro(r, 0, vector, vector);
    assert_true(r->sfpu->busy);
    RUN(r, STALLWAIT, .block = PEN_BLOCK_ALL, .conditions = PEN_WAIT_SFPU);
    assert_false(r->sfpu->busy);
    for (unsigned vector = 0; vector < VECTORS; vector++)
        EXPECT_VECTOR(r, vector, __builtin_fabsf(3 * input(vector, lane)));
    rig_free(r);
}

static void test_a_multiply_lands_a_cycle_late(void **state) {
    (void)state;
    rig *r = rig_with_inputs();
    RUN(r, SFPADDI, .imm16 = pen_f32_bits(1) >> 16, .vd = BACKDOOR0);
    define_macro(r, 0, SEQUENCE(0, TEMPLATE0, 0, STORE | AFTER(1)), AS_LOADED);
    define_macro(r, 1, SEQUENCE(0, TEMPLATE0 | TO_LREG16, 0, STORE | TO_LREG16 | AFTER(2)), AS_LOADED);
    start_macro(r, 0, 0, 0);
    start_macro(r, 1, 1, 1);
    for (unsigned cycle = 0; cycle < 3; cycle++)
        rig_run(r, SFPNOP_WORD);
    EXPECT_VECTOR(r, 0, input(0, lane));
    EXPECT_VECTOR(r, 1, input(1, lane) + 1);
    EACH_LANE(lane) assert_int_equal(r->sfpu->lreg[1][lane], pen_f32_bits(input(1, lane)));
    rig_free(r);
}

// A select in three instructions: each load sees the flags from before the instruction that shares its cycle.
static void test_one_cycle_reads_the_old_flags(void **state) {
    (void)state;
    rig *r = rig_with_inputs();
    RUN(r, SFPSETCC, .mod1 = PEN_SFPSETCC_NEGATIVE, .vd = BACKDOOR0);
    RUN(r, SFPENCC, .vd = BACKDOOR1);
    define_macro(r, 0, SEQUENCE(TEMPLATE0, 0, 0, STORE | AFTER(2)), AS_LOADED | COUNT_INSTRUCTIONS);
    define_macro(r, 1, SEQUENCE(TEMPLATE1, 0, 0, 0), AS_LOADED | COUNT_INSTRUCTIONS);
    start_macro(r, 0, 0, 1);
    start_macro(r, 1, 0, 2);
    RUN(r, SFPLOAD, .mod0 = FP32, .imm10 = 2 * 3);
    RUN(r, SETRWC, .mask = PEN_RWC_DEST);
    EXPECT_VECTOR(r, 1, input(input(1, lane) < 0 ? 3 : 2, lane));
    rig_free(r);
}

static void test_counting_instructions_outlasts_a_wait(void **state) {
    (void)state;
    rig *r = rig_with_inputs();
    define_macro(r, 0, SEQUENCE(NOP | AFTER(1), 0, 0, STORE | AFTER(2)), AS_LOADED | COUNT_INSTRUCTIONS);
    start_macro(r, 0, 5, 0);
    RUN(r, STALLWAIT, .block = PEN_BLOCK_ALL, .conditions = PEN_WAIT_SFPU);
    RUN(r, SFPMOV, .vc = PEN_LREG_ONE, .vd = 5);
    RUN(r, SFPMOV, .vc = PEN_LREG_ZERO, .vd = 5); // lost: the scheduled SFPNOP has its sub-unit
    rig_run(r, SFPNOP_WORD);
    EXPECT_VECTOR(r, 0, 1);
    rig_free(r);
}

static void test_bad_sequences_are_refused(void **state) {
    (void)state;
    rig *r = rig_new(pen_simd_best());
    define_macro(r, 0, SEQUENCE(1, 0, 0, 0), 0);
    REFUSE(r, "undefined", "byte 0", SFPLOADMACRO, .macro = 0);
    define_macro(r, 0, SEQUENCE(0, 0, 0, NOP), 0);
    REFUSE(r, "undefined", "byte 3", SFPLOADMACRO, .macro = 0);
    RUN(r, SFPMOV, .vc = PEN_LREG_LANE_TIMES_2);
    RUN(r, SFPCONFIG, .vd = PEN_SFPU_CONFIG_SEQUENCE0);
    REFUSE(r, "unsupported", "differs between lanes", SFPLOADMACRO, .macro = 0);
    rig_free(r);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_full_pipeline),
        cmocka_unit_test(test_a_multiply_lands_a_cycle_late),
        cmocka_unit_test(test_one_cycle_reads_the_old_flags),
        cmocka_unit_test(test_counting_instructions_outlasts_a_wait),
        cmocka_unit_test(test_bad_sequences_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
