// What the ISA pages define and ttsim refuses, so that no differential test reaches it; and stalls and faults.
#include "tests/emulator/tensix/rig.h"

enum { WORD = sizeof(uint32_t), COUNTER = 1 };

static uint32_t gpr(rig *on, unsigned index) {
    return rig_load(on, PEN_TRISC0, PEN_REGFILE_BASE + WORD * index);
}

static void set_gpr(rig *on, unsigned index, uint32_t value) {
    rig_store(on, PEN_TRISC0, PEN_REGFILE_BASE + WORD * index, value);
}

static uint32_t count_by(unsigned step) {
    return PEN_INSN(ADDDMAREG, .result = COUNTER, .left = COUNTER, .right = step, .immediate = 1);
}

static void set_mop(rig *on, const uint32_t words[PEN_MOP_WORDS]) {
    for (unsigned i = 0; i < PEN_MOP_WORDS; i++)
        rig_store(on, PEN_TRISC0, PEN_MOP_CFG_BASE + WORD * i, words[i]);
}

static void expands_the_longest_mop_across_stalls(void **state) {
    rig *on = *state;
    uint32_t wait = PEN_INSN(SEMWAIT, .sems = 1, .conditions = PEN_WHILE_ZERO), take = PEN_INSN(SEMGET, .sems = 1);
    enum { MOST = 1023, A_ROUND = MOST + (MOST - 1) * 2 + 3 + 7 };
    set_mop(on, (uint32_t[]){MOST, MOST, wait, take, count_by(7), count_by(1), count_by(2), count_by(50), count_by(3)});
    PUSH(on, 0, MOP, .type = PEN_MOP_LOOPS);
    set_mop(on, (uint32_t[PEN_MOP_WORDS]){0}); // too late to matter
    for (unsigned round = 0; round < MOST; round++) {
        assert_int_equal(gpr(on, COUNTER), round * A_ROUND);
        PUSH(on, 1, SEMPOST, .sems = 1);
    }
    assert_int_equal(gpr(on, COUNTER), MOST * A_ROUND + 50 - 3);
}

static void a_mop_of_only_ends_runs_too_often(void **state) {
    rig *on = *state;
    uint32_t nop = PEN_INSN(NOP);
    const struct {
        uint32_t outer, second_end, rounds;
    } cases[] = {{1, count_by(0), 1025}, {2, count_by(0), 2}, {1, nop, 2}, {5, nop, 6}};
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        set_gpr(on, COUNTER, 0);
        set_mop(on, (uint32_t[]){cases[i].outer, 0, nop, count_by(1), cases[i].second_end, nop, nop, nop, nop});
        PUSH(on, 0, MOP, .type = PEN_MOP_LOOPS);
        assert_int_equal(gpr(on, COUNTER), cases[i].rounds);
    }
}

static void loop_counts_in_a_mop_instruction_are_refused(void **state) {
    rig *on = *state;
    PUSH(on, 0, MOP, .type = PEN_MOP_LOOPS, .mask_lo = 3);
    rig_expect_fault(on, "override the configured ones");
}

static void a_replay_of_zero_means_64_and_wraps(void **state) {
    rig *on = *state;
    PUSH(on, 0, REPLAY, .load = 1, .index = 30, .count = PEN_REPLAY_SLOTS);
    for (unsigned i = 0; i < PEN_REPLAY_SLOTS; i++)
        rig_push(on, 0, count_by(i));
    PUSH(on, 0, REPLAY, .index = 31, .count = 0);
    assert_int_equal(gpr(on, COUNTER), 31 * 32);
}

static void a_stall_is_described_and_the_queue_is_bounded(void **state) {
    rig *on = *state;
    uint32_t pc, value;
    char text[100];
    assert_false(pen_tensix_describe_stall(on->tensix, 1, &pc, text, sizeof text));
    PUSH(on, 1, MVMUL);
    for (unsigned i = 0; i < PEN_QUEUE_ENTRIES; i++)
        PUSH(on, 1, DMANOP);
    assert_false(pen_tensix_push(on->tensix, 1, PEN_INSN(DMANOP), 0));
    assert_true(pen_tensix_describe_stall(on->tensix, 1, &pc, text, sizeof text));
    assert_int_equal(pc, WORD);
    assert_string_equal(text, "MVMUL waits for unpacker 0 to fill SrcA");
    assert_int_equal(pen_tensix_load(on->tensix, PEN_TRISC1, 0, PEN_PC_BUF_BASE + PEN_PC_BUF_TENSIX_SYNC, WORD, &value),
                     PEN_TENSIX_BLOCKED);
    rig_drop_instructions(on);
}

static void a_reset_leaves_what_has_passed_the_mop_expander(void **state) {
    enum { GATE, POSTED, KEPT = 10 };
    rig *on = *state;
    PUSH(on, 1, SEMWAIT, .sems = 1 << GATE, .conditions = PEN_WHILE_ZERO);
    for (unsigned i = 0; i < KEPT + 3; i++)
        PUSH(on, 1, SEMPOST, .sems = 1 << POSTED);
    pen_tensix_soft_reset(on->tensix, PEN_SOFT_RESET_BIT(PEN_TRISC1));
    const uint32_t semaphores = PEN_PC_BUF_BASE + PEN_PC_BUF_SEMAPHORES;
    assert_int_equal(rig_load(on, PEN_TRISC0, semaphores + WORD * POSTED), 0);
    rig_store(on, PEN_TRISC0, semaphores + WORD * GATE, 0);
    assert_int_equal(rig_load(on, PEN_TRISC0, semaphores + WORD * POSTED), KEPT);
}

static void faults_name_the_instruction_and_its_pc(void **state) {
    rig *on = *state;
    rig_push(on, 0, PEN_INSN(DMANOP) | 1);
    assert_int_equal(on->fault_pc, on->next_pc);
    rig_expect_fault(on, "undefined: DMANOP (0x60000001): reserved bits");
    rig_push(on, 0, 0xBF000000);
    rig_expect_fault(on, "undefined: Tensix instruction (0xbf000000)");
    PUSH(on, 2, XMOV);
    rig_expect_fault(on, "unsupported: XMOV");
    PUSH(on, 2, ATGETM, .index = 1);
    rig_expect_fault(on, "no mutex 1");
    set_gpr(on, 0, PEN_L1_BYTES / PEN_L1_UNIT);
    PUSH(on, 0, LOADIND, .offset_half_reg = 8);
    rig_expect_fault(on, "bad_address: LOADIND");
    PUSH(on, 0, SETDVALID, .flip = PEN_SRC_BOTH);
    PUSH(on, 1, MVMUL);
    rig_expect_fault(on, "SETDVALID implies none");
    assert_int_equal(pen_tensix_store(on->tensix, PEN_NCRISC, 0, PEN_REGFILE_BASE, WORD, 0), PEN_TENSIX_FAULT);
    rig_expect_fault(on, "bad_address: NCRISC's 4-byte store");
}

static void thcon_computes(void **state) {
    rig *on = *state;
    const struct {
        uint32_t instruction, result;
    } rows[] = {
        {PEN_INSN(SUBDMAREG, .right = 1), 0x8001000C - 0x24},
        {PEN_INSN(MULDMAREG, .right = 3, .immediate = 1), 0xC * 3},
        {PEN_INSN(BITWOPDMAREG, .right = 1, .mode = PEN_BITWOP_AND), 4},
        {PEN_INSN(BITWOPDMAREG, .right = 1, .mode = PEN_BITWOP_OR), 0x8001002C},
        {PEN_INSN(BITWOPDMAREG, .right = 1, .mode = PEN_BITWOP_XOR), 0x80010028},
        {PEN_INSN(SHIFTDMAREG, .right = 1, .mode = PEN_SHIFT_LEFT), 0x001000C0},
        {PEN_INSN(SHIFTDMAREG, .right = 1, .mode = PEN_SHIFT_RIGHT), 0x08001000},
        {PEN_INSN(CMPDMAREG, .right = 1, .mode = PEN_COMPARE_GT), 1},
        {PEN_INSN(CMPDMAREG, .right = 1, .mode = PEN_COMPARE_LT), 0},
        {PEN_INSN(CMPDMAREG, .right = 0, .mode = PEN_COMPARE_EQ), 1},
    };
    for (size_t i = 0; i < PEN_COUNT(rows); i++) {
        set_gpr(on, 0, 0x8001000C);
        set_gpr(on, 1, 0x24);
        rig_push(on, 0, rows[i].instruction);
        assert_int_equal(gpr(on, 0), rows[i].result);
    }
}

static void thcon_reaches_memory(void **state) {
    enum { ADDRESS = 0, OFFSET = 1, DATA = 4, BACK = 8, UNITS = 0x100 };
    rig *on = *state;
    const uint8_t *bytes = on->l1 + UNITS * PEN_L1_UNIT;
    set_gpr(on, ADDRESS, UNITS);
    set_gpr(on, DATA, 0x112233FF);
    PUSH(on, 0, STOREIND, .l1 = 1, .size = 1, .reg = DATA, .offset_half_reg = 2 * OFFSET, .offset_inc = 2);
    PUSH(on, 0, STOREIND, .l1 = 1, .size = 3, .reg = DATA, .offset_half_reg = 2 * OFFSET);
    PUSH(on, 0, ATSWAP, .reg = DATA, .mask = 1 << 1 | 1 << 4);
    assert_memory_equal(bytes, "\xFF\x33\x22\x11\xFF\0\0", 8);
    set_gpr(on, DATA, 2);
    PUSH(on, 0, ATINCGET, .reg = DATA, .width = 7);
    assert_int_equal(gpr(on, DATA), 0x112233FF);
    PUSH(on, 0, LOADIND, .size = 0, .reg = BACK + 1, .offset_half_reg = 2 * OFFSET);
    assert_int_equal(gpr(on, BACK), 0x11223301);
    assert_int_equal(gpr(on, BACK + 1), 0xFF);
    on->stream_register = 77;
    PUSH(on, 0, LOADREG, .reg = BACK, .addr = (PEN_STREAM_BASE - PEN_LOCAL_BASE) / WORD);
    assert_int_equal(gpr(on, BACK), 77);
}

static void configuration_has_two_states_and_a_reset(void **state) {
    rig *on = *state;
    const unsigned index = PEN_CFG_WORD(PEN_CFG_UNPACK_L1_ADDRESS);
    const uint32_t first = PEN_TENSIX_CFG_BASE + WORD * index, state_bytes = WORD * PEN_CFG_WORDS;
    rig_store(on, PEN_TRISC2, first + 2 * state_bytes, 0xFF00);
    rig_configure(on, PEN_CFG_SCRATCH, 0x1234);
    PUSH(on, 0, SETC16, .index = PEN_CFG_WORD(PEN_THD_STATE_ID), .value = 1);
    PUSH(on, 0, CFGSHIFTMASK, .index = index, .mask_width = 7, .rotate = 28, .alu_mode = PEN_ALU_OR);
    assert_int_equal(rig_load(on, PEN_BRISC, first + state_bytes), 0xF340);
    PUSH(on, 0, CFGSHIFTMASK, .index = index, .mask_width = 3, .mask_mode = 1,
         .alu_mode = PEN_ALU_ADD | PEN_ALU_INVERT);
    assert_int_equal(rig_load(on, PEN_BRISC, first + state_bytes), 0xF33C);
    PUSH(on, 0, WRCFG, .index = PEN_CFG_WORD(PEN_CFG_STATE_RESET));
    assert_int_equal(rig_load(on, PEN_BRISC, first + state_bytes), 0);
    assert_int_equal(rig_load(on, PEN_BRISC, first), 0xFF00);
    assert_int_equal(rig_load(on, PEN_BRISC, PEN_TENSIX_CFG_BASE + 3 * state_bytes), 1);
}

static void brisc_feeds_and_awaits_a_trisc(void **state) {
    rig *on = *state;
    const uint32_t to_trisc1 = PEN_PC_BUF_BASE + PEN_THREAD_STRIDE;
    uint32_t value;
    rig_store(on, PEN_BRISC, to_trisc1, 42);
    assert_int_equal(rig_load(on, PEN_TRISC1, PEN_PC_BUF_BASE), 42);
    assert_int_equal(pen_tensix_load(on->tensix, PEN_BRISC, 0, to_trisc1, WORD, &value), PEN_TENSIX_BLOCKED);
    assert_int_equal(pen_tensix_load(on->tensix, PEN_TRISC1, 0, PEN_PC_BUF_BASE, WORD, &value), PEN_TENSIX_BLOCKED);
    assert_true(pen_tensix_run(on->tensix));
    rig_load(on, PEN_BRISC, to_trisc1);
}

static void a_trisc_sees_dest_in_both_views(void **state) {
    enum { AS_INT32 = 1 << 2, AS_RAW_16_BITS = 4 << 2 | 1, COLUMN = 3, LOW_ROW = 8 };
    rig *on = *state;
    rig_configure(on, PEN_CFG_RISC_DEST_ACCESS, AS_INT32);
    rig_store(on, PEN_TRISC0, PEN_DEST_BASE + WORD * COLUMN, -0x01235678);
    assert_int_equal(rig_load(on, PEN_TRISC1, PEN_DEST_BASE + WORD * COLUMN), 0x81235678);
    rig_configure(on, PEN_CFG_RISC_DEST_ACCESS, AS_RAW_16_BITS);
    uint32_t high, low;
    pen_tensix_load(on->tensix, PEN_TRISC0, 0, PEN_DEST_BASE + 2 * COLUMN, 2, &high);
    pen_tensix_load(on->tensix, PEN_TRISC0, 0, PEN_DEST_BASE + 2 * (LOW_ROW * PEN_ROW_DATUMS + COLUMN), 2, &low);
    assert_int_equal(high, 0xA302); // the exponent lies below the mantissa
    assert_int_equal(low, 0x5678);
}

// The expected bits are those of Store8 and Load8 on the ISA page Dst.
static void a_trisc_stores_bytes_to_dest(void **state) {
    enum { AS_INT8 = 5 << 2, UNSIGNED = 2, AS_RAW_16_BITS = 4 << 2 | 1, DATUM = 19 };
    rig *on = *state;
    const struct {
        uint32_t mode, byte, raw, loaded;
    } cases[] = {
        {AS_INT8, 0, 0, 0},
        {AS_INT8, 5, 5 << 5 | 16, 5},
        {AS_INT8, 0xFB, 0x8000 | 0x85 << 5 | 16, 0xFB},
        {AS_INT8, 0x80, 0x8000 | 0xFF << 5 | 16, 0x81},
        {AS_INT8 | UNSIGNED, 0xFB, 0xFB << 5 | 16, 0xFB},
    };
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        uint32_t loaded, raw;
        rig_configure(on, PEN_CFG_RISC_DEST_ACCESS, cases[i].mode);
        pen_tensix_store(on->tensix, PEN_TRISC0, 0, PEN_DEST_BASE + DATUM, 1, cases[i].byte | 0x1200);
        pen_tensix_load(on->tensix, PEN_TRISC0, 0, PEN_DEST_BASE + DATUM, 1, &loaded);
        rig_configure(on, PEN_CFG_RISC_DEST_ACCESS, AS_RAW_16_BITS);
        pen_tensix_load(on->tensix, PEN_TRISC0, 0, PEN_DEST_BASE + 2 * DATUM, 2, &raw);
        assert_int_equal(on->faults, 0);
        assert_int_equal(loaded, cases[i].loaded);
        assert_int_equal(raw, cases[i].raw);
    }
}

static void an_unpacker_clears_both_banks_if_it_has_both(void **state) {
    const uint32_t clear_both_of_srcb = 0x43800011;
    rig *on = *state;
    pen_src_bank *banks = on->tensix->src[PEN_SRCB].banks;
    for (unsigned bank = 0; bank < PEN_SRC_BANKS; bank++)
        pen_src_fill(&banks[bank], PEN_DATUM_BITS);
    rig_push(on, 0, clear_both_of_srcb);
    for (unsigned bank = 0; bank < PEN_SRC_BANKS; bank++) {
        uint32_t datums[PEN_ROW_DATUMS];
        pen_src_read(&banks[bank], PEN_SRC_ROWS - 1, datums);
        assert_int_equal(datums[0], 0);
    }
    PUSH(on, 0, SETDVALID, .flip = PEN_SRC_B);
    rig_push(on, 0, clear_both_of_srcb | PEN_INSN(UNPACR_NOP, .wait_like_unpacr = 1));
    rig_expect_fault(on, "may still be reading one");
}

// Single rows go from Dest to SrcB, turn, and come back, which the fields' one-row modes allow.
static void moves_single_rows(void **state) {
    rig *on = *state;
    const uint32_t one = 0x3F800000, row_bytes = WORD * PEN_ROW_DATUMS;
    rig_configure(on, PEN_CFG_FP32_ENABLED, 1);
    rig_configure(on, PEN_CFG_SRCA_FORMAT, PEN_DATA_TF32);
    rig_configure(on, PEN_CFG_SRCB_FORMAT, PEN_DATA_TF32);
    for (unsigned which = 0; which < PEN_SRCS; which++)
        PUSH(on, 1, SETC16, .index = PEN_CFG_WORD(PEN_THD_DISABLE_IMPLIED_SRCA_FORMAT) + which, .value = 1);
    rig_store(on, PEN_TRISC1, PEN_DEST_BASE + row_bytes, one | 0x3FFF);
    PUSH(on, 1, SETDVALID, .flip = PEN_SRC_BOTH);
    PUSH(on, 1, MOVD2B, .dst = 1, .src = 5);
    PUSH(on, 1, SHIFTXB, .src = 5);
    PUSH(on, 1, MOVB2A, .src_b = 5, .src_a = 9);
    PUSH(on, 1, MOVA2D, .src = 9, .dst = 3);
    assert_int_equal(rig_load(on, PEN_TRISC1, PEN_DEST_BASE + 4 * row_bytes - WORD), one | 0x2000);
    assert_int_equal(rig_load(on, PEN_TRISC1, PEN_DEST_BASE + 3 * row_bytes), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(expands_the_longest_mop_across_stalls),
        RIG_TEST(a_mop_of_only_ends_runs_too_often),
        RIG_TEST(loop_counts_in_a_mop_instruction_are_refused),
        RIG_TEST(a_replay_of_zero_means_64_and_wraps),
        RIG_TEST(a_stall_is_described_and_the_queue_is_bounded),
        RIG_TEST(a_reset_leaves_what_has_passed_the_mop_expander),
        RIG_TEST(faults_name_the_instruction_and_its_pc),
        RIG_TEST(thcon_computes),
        RIG_TEST(thcon_reaches_memory),
        RIG_TEST(configuration_has_two_states_and_a_reset),
        RIG_TEST(brisc_feeds_and_awaits_a_trisc),
        RIG_TEST(a_trisc_sees_dest_in_both_views),
        RIG_TEST(a_trisc_stores_bytes_to_dest),
        RIG_TEST(an_unpacker_clears_both_banks_if_it_has_both),
        RIG_TEST(moves_single_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
