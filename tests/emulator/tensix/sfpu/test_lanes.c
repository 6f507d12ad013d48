// The SFPU's instructions on its registers, on every vector level.
#include "emulator/tensix/sfpu/schedule.h"
#include "tests/emulator/edges.h"
#include "tests/emulator/tensix/sfpu/plain.h"
#include "tests/emulator/tensix/sfpu/rig.h"

enum { ROUNDS = 60000, OPCODES = PEN_OP_SFPARECIP - PEN_OP_SFPLOAD + 1 };

static uint32_t random_instruction(uint64_t *seed) {
#define RESERVED(name, code, layout) [code] = PEN_RESERVED_##name,
    static const uint32_t reserved[] = {PEN_SFPU_INSNS(RESERVED)};
    uint32_t opcode = PEN_OP_SFPLOAD + test_random(seed) % OPCODES;
    return opcode << PEN_OPCODE_SHIFT | (test_random(seed) & PEN_OPERAND_BITS & ~reserved[opcode]);
}

static void set_flags(pen_sfpu *sfpu, uint32_t flags) {
    sfpu->conditions.now = (pen_sfpu_condition){.flags = flags, .in_use = true};
    pen_sfpu_update_enabled(sfpu);
}

static void scramble(pen_sfpu *sfpu, uint64_t *seed) {
    EACH_LANE(lane) {
        sfpu->prng[lane] = (uint32_t)test_random(seed);
        for (unsigned reg = 0; reg < PEN_LREG_GENERAL_COUNT; reg++) {
            uint64_t random = test_random(seed);
            sfpu->lreg[reg][lane] =
                random % 4 ? awkward_f32(seed) : (uint32_t)((int64_t)random >> (32 + random / 4 % 32));
        }
    }
}

static plain_lane lane_of(const pen_sfpu *sfpu, unsigned lane) {
    plain_lane copy = {.prng = sfpu->prng[lane], .flag = sfpu->conditions.now.flags >> lane & 1};
    for (unsigned reg = 0; reg < PEN_LREG_COUNT; reg++)
        copy.lreg[reg] = sfpu->lreg[reg][lane];
    return copy;
}

// False if the instruction has no plain definition, or is not a legal one.
static bool check_against_plain(rig *r, uint32_t instruction) {
    pen_sfpu_op op = pen_sfpu_decode_any(instruction);
    if (op.vd > PEN_LREG_CONST0 || !pen_sfpu_can_run(r->sfpu, op))
        return false;
    plain_lane wanted[PEN_SFPU_LANES];
    EACH_LANE(lane) {
        wanted[lane] = lane_of(r->sfpu, lane);
        if (wanted[lane].flag && !plain_run(&wanted[lane], op))
            return false;
    }
    rig_run(r, instruction);
    pen_sfpu_settle_prng(r->sfpu);
    EACH_LANE(lane) {
        plain_lane found = lane_of(r->sfpu, lane), *want = &wanted[lane];
        if (memcmp(found.lreg, want->lreg, sizeof found.lreg) != 0 || found.prng != want->prng ||
            found.flag != want->flag)
            fail_msg("0x%08x, lane %u: VD is %08x, not %08x", instruction, lane, found.lreg[op.vd], want->lreg[op.vd]);
    }
    return true;
}

static void test_lanewise_instructions_match_their_definitions(void **state) {
    (void)state;
    EACH_LEVEL(level) {
        rig *r = rig_new(level);
        uint64_t seed = level;
        unsigned checked = 0;
        for (unsigned round = 0; round < ROUNDS; round++) {
            if (round % 8 == 0)
                scramble(r->sfpu, &seed);
            set_flags(r->sfpu, round % 2 ? PEN_SFPU_ALL_LANES : (uint32_t)test_random(&seed) | 1);
            checked += check_against_plain(r, random_instruction(&seed));
        }
        assert_true(checked > ROUNDS / 4);
        rig_free(r);
    }
}

// The tables read register 3.
static void check_on_values(rig *r, uint32_t instruction, uint32_t (*value)(uint32_t), uint32_t count) {
    uint64_t seed = instruction;
    set_flags(r->sfpu, PEN_SFPU_ALL_LANES);
    for (uint32_t first = 0; first < count; first += PEN_SFPU_LANES) {
        if (first % 1024 == 0)
            scramble(r->sfpu, &seed);
        EACH_LANE(lane) r->sfpu->lreg[3][lane] = value(first + lane);
        assert_true(check_against_plain(r, instruction));
    }
}

static uint32_t any_bf16(uint32_t index) {
    return index << 16 | (index * 0x9e37 & UINT16_MAX);
}

// These use the host's conversions and division, or integer comparisons of floats, in place of the chip's logic.
static void test_conversions_and_tables_at_their_edges(void **state) {
    (void)state;
    EACH_LEVEL(level) {
        rig *r = rig_new(level);
        for (unsigned mod = 0; mod < 8; mod++) {
            unsigned rounding = (mod + level) % 3;
            check_on_values(r, PEN_INSN(SFPSTOCHRND, .vc = 3, .vb = 1, .mod1 = mod), edge_f32, EDGE_F32S);
            if (rounding != PEN_SFPSTOCHRND_NEAREST)
                check_on_values(r, PEN_INSN(SFPSTOCHRND, .vc = 3, .vb = 1, .mod1 = mod, .rounding = rounding), edge_f32,
                                EDGE_F32S);
        }
        for (unsigned mod = 0; mod < 4; mod++)
            check_on_values(r, PEN_INSN(SFPCAST, .vc = 3, .mod1 = mod), edge_f32, EDGE_F32S);
        for (unsigned mod = 0; mod < 3; mod++)
            check_on_values(r, PEN_INSN(SFPARECIP, .vc = 3, .mod1 = mod), any_bf16, UINT16_MAX + 1);
        const unsigned tables[] = {0, PEN_SFPLUTFP32_FP16_6_ENTRIES_TO_3, PEN_SFPLUTFP32_FP16_6_ENTRIES_TO_4};
        for (size_t i = 0; i < PEN_COUNT(tables); i++)
            check_on_values(r, PEN_INSN(SFPLUTFP32, .vd = 7, .mod1 = tables[i]), edge_f32, EDGE_F32S);
        check_on_values(r, PEN_INSN(SFPLZ, .vc = 3), edge_f32, EDGE_F32S);
        rig_free(r);
    }
}

static void test_rounding_steps_the_prng_unseen(void **state) {
    (void)state;
    rig *r = rig_new(pen_simd_best());
    pen_sfpu_seed(r->sfpu, 1234);
    plain_lane wanted = lane_of(r->sfpu, 5);
    const uint32_t round = PEN_INSN(SFPSTOCHRND, .mod1 = PEN_SFPSTOCHRND_FP32_TO_BF16);
    const uint32_t read = PEN_INSN(SFPMOV, .vc = PEN_SFPU_CONFIG_PRNG, .mod1 = PEN_SFPMOV_FROM_SPECIAL);
    for (unsigned steps = 1; steps < 100000; steps *= 3) {
        for (unsigned step = 0; step <= steps; step++) {
            rig_run(r, step < steps ? round : read);
            assert_true(plain_run(&wanted, pen_sfpu_decode_any(step < steps ? round : read)));
        }
        assert_int_equal(r->sfpu->lreg[0][5], wanted.lreg[0]);
    }
    rig_free(r);
}

// Every general register's lanes hold 100 * register + lane.
static void number_lanes(pen_sfpu *sfpu) {
    for (unsigned reg = 0; reg < PEN_LREG_GENERAL_COUNT; reg++)
        EACH_LANE(lane) sfpu->lreg[reg][lane] = 100 * reg + lane;
}

#define EXPECT_LANES(r, reg, expression) EACH_LANE(lane) assert_int_equal((r)->sfpu->lreg[reg][lane], expression)

static void test_moves_between_lanes(void **state) {
    (void)state;
    EACH_LEVEL(level) {
        rig *r = rig_new(level);
        number_lanes(r->sfpu);
        RUN(r, SFPTRANSP, .vd = 0);
        EXPECT_LANES(r, 5, 100 * (4 + lane / 8) + 8 + lane % 8);
        RUN(r, SFPTRANSP, .vd = 0);
        RUN(r, SFPSHFT2, .vc = 1, .vd = 6, .mod1 = PEN_SFPSHFT2_ROTATE_LANES);
        EXPECT_LANES(r, 6, 100 + lane / 8 * 8 + (lane + 7) % 8);
        RUN(r, SFPSHFT2, .vc = 1, .vd = 6, .mod1 = PEN_SFPSHFT2_SHIFT_LANES);
        EXPECT_LANES(r, 6, lane % 8 ? 99 + lane : 0);
        RUN(r, SFPSHFT2, .mod1 = PEN_SFPSHFT2_CHAINED_COPY4);
        EXPECT_LANES(r, 0, 100 + lane);
        EXPECT_LANES(r, 3, lane < 24 ? lane + 8 : 0);
        rig_free(r);
    }
}

static void test_swap_sorts_and_carries_indices(void **state) {
    (void)state;
    EACH_LEVEL(level) {
        rig *r = rig_new(level);
        number_lanes(r->sfpu);
        RUN(r, SFPSWAP, .vc = 0, .vd = 1, .mod1 = PEN_SFPSWAP_MIN_ROW_2);
        EXPECT_LANES(r, 1, lane / 8 == 2 ? lane : 100 + lane);
        RUN(r, SFPSWAP, .vc = 1, .vd = 0, .mod1 = 15); // as any mode past the named ones, the maximum to VD
        EXPECT_LANES(r, 0, 100 + lane);
        RUN(r, SFPCONFIG, .vd = PEN_SFPU_CONFIG_LANE, .imm16 = 1 << PEN_SFPU_LANE_DEST_INDEX, .mod1 = 1);
        RUN(r, SFPSWAP, .vc = 3, .vd = 2, .mod1 = PEN_SFPSWAP_MAX_TO_VD);
        EXPECT_LANES(r, 2, 300 + lane);
        EXPECT_LANES(r, 6, 700 + lane);
        REFUSE(r, "undefined", "ENABLE_DEST_INDEX", SFPMOV, .vd = 5);
        rig_free(r);
    }
}

static void test_nested_conditions(void **state) {
    (void)state;
    rig *r = rig_new(pen_simd_best());
    set_flags(r->sfpu, 0x0000ffff);
    RUN(r, SFPPUSHC, .mod1 = PEN_SFPSTACK_MOVE);
    RUN(r, SFPIADD, .vc = PEN_LREG_LANE_TIMES_2, .imm12 = -8U, .mod1 = PEN_SFPIADD_IMM);
    assert_int_equal(r->sfpu->enabled, 0x000f);
    RUN(r, SFPCOMPC, .vd = 0);
    assert_int_equal(r->sfpu->enabled, 0xfff0);
    RUN(r, SFPPOPC, .mod1 = 11); // exclusive or
    assert_int_equal(r->sfpu->enabled, 0x000f);
    RUN(r, SFPPOPC, .mod1 = PEN_SFPSTACK_MOVE);
    assert_int_equal(r->sfpu->enabled, 0xffff);
    REFUSE(r, "undefined", "empty", SFPPOPC, .mod1 = PEN_SFPSTACK_MOVE);
    for (unsigned depth = 0; depth < PEN_SFPU_FLAG_STACK_DEPTH; depth++)
        RUN(r, SFPPUSHC, .mod1 = PEN_SFPSTACK_MOVE);
    REFUSE(r, "undefined", "full", SFPPUSHC, .mod1 = PEN_SFPSTACK_MOVE);
    RUN(r, SFPENCC, .mod1 = PEN_SFPENCC_TOGGLE | PEN_SFPENCC_FLAGS_FROM_IMM);
    assert_int_equal(r->sfpu->enabled, PEN_SFPU_ALL_LANES);
    rig_free(r);
}

static void test_configuration_goes_by_columns(void **state) {
    (void)state;
    rig *r = rig_new(pen_simd_best());
    number_lanes(r->sfpu);
    RUN(r, SFPCONFIG, .vd = PEN_LREG_CONST2);
    EXPECT_LANES(r, PEN_LREG_CONST2, lane % 8);
    RUN(r, SFPLOADI, .mod0 = PEN_SFPLOADI_UINT16,
        .imm16 = 2 << PEN_SFPU_LANE_ROW_MASK | 2 << PEN_SFPU_LANE_BLOCK_DEST_MOVE);
    RUN(r, SFPCONFIG, .vd = PEN_SFPU_CONFIG_LANE, .imm16 = 1 << 2 * 3, .mod1 = PEN_SFPCONFIG_IMM_IS_LANE_MASK);
    assert_int_equal(r->sfpu->enabled, ~(1U << (8 + 3)));
    assert_int_equal(pen_sfpu_blocked_columns(r->sfpu), 1 << (2 * 3 + 1));
    RUN(r, SFPMOV, .vc = PEN_SFPU_CONFIG_LANE, .vd = 1, .mod1 = PEN_SFPMOV_FROM_SPECIAL);
    assert_int_equal(r->sfpu->lreg[1][3], r->sfpu->lreg[0][3]);
    assert_int_equal(r->sfpu->lreg[1][4], 0);
    REFUSE(r, "undefined", "mode 3", SFPLOADI, .mod0 = 3);
    rig_free(r);
}

// Macros, templates and lane configuration included. Under the sanitizers this also checks every index.
static void test_any_stream_gives_the_same_bits_on_every_level(void **state) {
    (void)state;
    rig *plain = rig_new(PEN_SIMD_BASE), *best = rig_new(pen_simd_best());
    uint64_t seed = 1;
    for (unsigned round = 0; round < 4 * ROUNDS; round++) {
        if (round % 64 == 0) {
            uint64_t same = seed;
            scramble(plain->sfpu, &same);
            scramble(best->sfpu, &seed);
        }
        uint32_t instruction = random_instruction(&seed);
        if (round % 512 < 12) // makes the configuration the same in all lanes again
            instruction = round % 512 == 0   ? PEN_INSN(SFPENCC, .imm2 = 3, .mod1 = 10)
                          : round % 512 == 1 ? PEN_INSN(SFPLOADI, .imm16 = instruction)
                                             : PEN_INSN(SFPCONFIG, .vd = (round % 512 + 13) % 16, .mod1 = 1,
                                                        .imm16 = round % 512 == 2 ? 0 : instruction);
        assert_int_equal(rig_try(plain, instruction), rig_try(best, instruction));
        if (memcmp(plain->sfpu->lreg, best->sfpu->lreg, sizeof best->sfpu->lreg) != 0)
            fail_msg("0x%08x, in round %u, differs", instruction, round);
    }
    rig_free(plain);
    rig_free(best);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_lanewise_instructions_match_their_definitions),
        cmocka_unit_test(test_conversions_and_tables_at_their_edges),
        cmocka_unit_test(test_rounding_steps_the_prng_unseen),
        cmocka_unit_test(test_moves_between_lanes),
        cmocka_unit_test(test_swap_sorts_and_carries_indices),
        cmocka_unit_test(test_nested_conditions),
        cmocka_unit_test(test_configuration_goes_by_columns),
        cmocka_unit_test(test_any_stream_gives_the_same_bits_on_every_level),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
