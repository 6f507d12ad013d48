// The RISC-V cores: what ttsim cannot witness. Each test runs on translated code and on the interpreter.
#include <stdlib.h>

#include "hw/tensix_config.h"
#include "hw/tensix_isa.h"
#include "hw/tensix_modes.h"
#include "rig.h"

static int open_one(void **state) {
    *state = open_chip("p150-140", 1);
    return 0;
}

static int close_one(void **state) {
    pen_emu_close(*state);
    return 0;
}

static void faults_name_the_core_pc_and_instruction(void **state) {
    const struct {
        pen_rv_opcode opcode;
        uint32_t address;
        const char *message;
    } cases[] = {
        {PEN_RV_LW, DATA + 2, "misaligned: core (2,2) TRISC1, pc 0xa008, lw 0x00052583: a 4-byte access at 0x30002"},
        {PEN_RV_SH, PEN_LOCAL_BASE + 1, "misaligned: core (2,2) TRISC1, pc 0xa008, sh"},
        {PEN_RV_SW, PEN_L1_BYTES, "bad_address: core (2,2) TRISC1, pc 0xa008, sw"},
        {PEN_RV_LB, PEN_LOCAL_BASE + PEN_LOCAL_BYTES(PEN_TRISC1), "bad_address: core (2,2) TRISC1, pc 0xa008, lb"},
        {PEN_RV_JALR, PEN_L1_BYTES, "bad_address: core (2,2) TRISC1, pc 0xa008, jalr"},
        {PEN_RV_JALR, DATA + 2, "misaligned: core (2,2) TRISC1, pc 0xa008, jalr"},
        {PEN_RV_AMOADD_W, PEN_LOCAL_BASE, "undefined: core (2,2) TRISC1, pc 0xa008, amoadd.w"},
        {PEN_RV_EBREAK, 0, "unsupported: core (2,2) TRISC1, pc 0xa008, ebreak"},
    };
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        program p = {0};
        emit_constant(&p, A0, cases[i].address);
        emit(&p, cases[i].opcode, A1, A0, A0, 0);
        start(*state, SECOND, PEN_TRISC1, &p);
        EXPECT_ERROR(try_settle(*state, &err), PEN_ERR_DEVICE, cases[i].message);
    }
}

static void a_fault_stops_only_its_core_until_reset(void **state) {
    const uint32_t fdiv = 0x18000053, fadd_h = 0x04000053;
    program bad = {.words = {fdiv}, .count = 1}, good = {0};
    emit_store_constant(&good, RESULT, 7);
    start(*state, FIRST, PEN_BRISC, &bad);
    start(*state, FAR, PEN_BRISC, &good);
    EXPECT_ERROR(try_settle(*state, &err), PEN_ERR_DEVICE,
                 "undefined: core (1,2) BRISC, pc 0x0, instruction 0x18000053");
    settle(*state);
    assert_int_equal(peek(*state, FAR, RESULT), 7);

    bad.words[0] = fadd_h;
    start(*state, FIRST, PEN_BRISC, &bad);
    EXPECT_ERROR(try_settle(*state, &err), PEN_ERR_DEVICE, "unsupported: ");
    start(*state, FIRST, PEN_BRISC, &good);
    settle(*state);
    assert_int_equal(peek(*state, FIRST, RESULT), 7);
}

// Runs a program that waits for `address` to leave the value `held`.
static void expect_sleep_on(pen_emu *emu, program *p, uint32_t address, uint32_t held, const char *words) {
    emit_store_constant(p, RESULT, 1);
    poke(emu, FIRST, address, held);
    start(emu, FIRST, PEN_BRISC, p);
    settle(emu);
    pen_emu_core_state core;
    assert_int_equal(pen_emu_cores(emu, &core, 1), 1);
    assert_non_null(strstr(core.waiting_for, words));
    assert_int_equal(peek(emu, FIRST, RESULT), 0);
    poke(emu, FIRST, address, !held);
    settle(emu);
    assert_int_equal(peek(emu, FIRST, RESULT), 1);
}

static void a_loop_sleeps_on_every_word_that_it_reads(void **state) {
    program p = {0};
    emit_load(&p, A0, FLAG);
    emit_load(&p, A1, PEN_STREAM_REG(3, PEN_STREAM_BUF_START));
    emit(&p, PEN_RV_OR, A0, A0, A1, 0);
    emit(&p, PEN_RV_BEQ, 0, A0, ZERO, 0);
    expect_sleep_on(*state, &p, PEN_STREAM_REG(3, PEN_STREAM_BUF_START), 0, "L1 at 0x20000 (now 0x0)");
}

static void a_loop_with_calls_and_a_stack_sleeps(void **state) {
    enum { FUNCTION = 1, MAIN = FUNCTION + 6 };
    program p = {0};
    emit(&p, PEN_RV_JAL, ZERO, 0, 0, MAIN);
    emit(&p, PEN_RV_SW, 0, SP, RA, 0);
    emit_load(&p, A0, FLAG);
    emit(&p, PEN_RV_LW, RA, SP, 0, 0);
    emit(&p, PEN_RV_JALR, ZERO, RA, 0, 0);
    emit_constant(&p, SP, PEN_LOCAL_BASE);
    emit(&p, PEN_RV_JAL, RA, 0, 0, FUNCTION);
    emit(&p, PEN_RV_JAL, RA, 0, 0, FUNCTION);
    emit(&p, PEN_RV_BEQ, 0, A0, ZERO, MAIN);
    expect_sleep_on(*state, &p, FLAG, 0, "L1 at 0x20000");
}

static void a_spin_lock_sleeps(void **state) {
    program p = {0};
    emit_constant(&p, A0, FLAG);
    emit_constant(&p, A1, 1);
    emit(&p, PEN_RV_AMOSWAP_W, A2, A0, A1, 0);
    emit(&p, PEN_RV_BNE, 0, A2, ZERO, 0);
    expect_sleep_on(*state, &p, FLAG, 1, "(now 0x1)");
}

static void emit_count_in_local_ram(program *p) {
    emit_load(p, A0, PEN_LOCAL_BASE);
    emit(p, PEN_RV_ADDI, A0, A0, 0, 1);
    emit_store(p, PEN_LOCAL_BASE, A0);
    emit_constant(p, A0, 0);
    emit(p, PEN_RV_JAL, ZERO, 0, 0, 0);
}

static void clocking_returns_and_is_fair_though_cores_never_block(void **state) {
    enum { CYCLES = 200000, LOOP_INSTRUCTIONS = 10 };
    program p = {0};
    emit_count_in_local_ram(&p);
    for (unsigned i = 0; i < TILES; i += 13)
        start(*state, nth_tile(i), PEN_NCRISC, &p);
    bool idle = true;
    EXPECT_OK(pen_emu_clock(*state, CYCLES, &idle, &err));
    assert_false(idle);
    for (unsigned i = 0; i < TILES; i += 13)
        assert_true(peek(*state, nth_tile(i), PEN_LOCAL_ALIAS(PEN_NCRISC)) >= CYCLES / LOOP_INSTRUCTIONS);
}

// The loop stores a new immediate into its own next instruction, far more often than a page is decoded again.
static void code_is_what_l1_holds(void **state) {
    enum { ROUNDS = 500, TOP = 4, PATCHED = TOP + 4 };
    program addi = {0}, p = {0};
    emit(&addi, PEN_RV_ADDI, A0, A0, 0, 0);
    emit_constant(&p, A1, ROUNDS);
    emit_constant(&p, A2, addi.words[0]);
    emit(&p, PEN_RV_SLLI, A3, A1, 0, 20);
    emit(&p, PEN_RV_OR, A3, A3, A2, 0);
    emit(&p, PEN_RV_SW, 0, ZERO, A3, 4 * PATCHED);
    emit(&p, PEN_RV_ADDI, A1, A1, 0, -1U);
    emit_word(&p, addi.words[0]);
    emit(&p, PEN_RV_BNE, 0, A1, ZERO, TOP);
    emit_store(&p, RESULT, A0);
    start(*state, FIRST, PEN_BRISC, &p);
    settle(*state);
    assert_int_equal(peek(*state, FIRST, RESULT), ROUNDS * (ROUNDS + 1) / 2);
}

// A page whose data keeps changing is decoded only as far as the function that is called.
static void functions_amid_changing_data_all_run(void **state) {
    enum { ROUNDS = 20, TOP = 2, ADD_ONE = 64, ADD_HUNDRED = ADD_ONE + 2, COUNT = ADD_HUNDRED + 2 };
    program p = {0};
    emit_constant(&p, A1, ROUNDS);
    emit(&p, PEN_RV_SW, 0, ZERO, A1, 4 * COUNT);
    emit(&p, PEN_RV_JAL, RA, 0, 0, ADD_ONE);
    emit(&p, PEN_RV_JAL, RA, 0, 0, ADD_HUNDRED);
    emit(&p, PEN_RV_ADDI, A1, A1, 0, -1U);
    emit(&p, PEN_RV_BNE, 0, A1, ZERO, TOP);
    emit_store(&p, RESULT, A0);
    emit_halt(&p);
    p.count = ADD_ONE;
    for (uint32_t amount = 1; amount <= 100; amount *= 100) {
        emit(&p, PEN_RV_ADDI, A0, A0, 0, amount);
        emit(&p, PEN_RV_JALR, ZERO, RA, 0, 0);
    }
    start(*state, FIRST, PEN_BRISC, &p);
    settle(*state);
    assert_int_equal(peek(*state, FIRST, RESULT), 101 * ROUNDS);
}

// Four tiles' L1 full of different code is half as much again as the code cache holds.
static void code_may_outgrow_its_cache(void **state) {
    enum { WORDS = PEN_L1_BYTES / 4, KEPT = 0x180 };
    static uint32_t image[WORDS];
    for (uint32_t tile = 0; tile < 4; tile++) {
        program add = {0}, end = {0};
        emit(&add, PEN_RV_ADDI, A0, A0, 0, tile + 1);
        emit_store(&end, PEN_L1_BYTES - 4, A0);
        emit_halt(&end);
        for (size_t i = 0; i < WORDS - KEPT; i++)
            image[i] = add.words[0];
        memcpy(&image[WORDS - KEPT], end.words, end.count * sizeof(uint32_t));
        EXPECT_OK(try_write(*state, nth_tile(tile), 0, image, sizeof image, &err));
        restart(*state, nth_tile(tile), PEN_BRISC);
    }
    settle(*state);
    for (uint32_t tile = 0; tile < 4; tile++)
        assert_int_equal(peek(*state, nth_tile(tile), PEN_L1_BYTES - 4), (tile + 1) * (WORDS - KEPT));
}

static void a_wait_for_the_wall_clock_skips_ahead(void **state) {
    enum { WAIT = 1350000000 };
    program p = {0};
    emit_constant(&p, A0, WAIT);
    emit_await_at_least(&p, PEN_WALL_CLOCK_LOW, A0);
    emit_store(&p, RESULT, T1);
    start(*state, FIRST, PEN_BRISC, &p);
    start(*state, FAR, PEN_TRISC2, &p);
    EXPECT_OK(pen_emu_clock(*state, 1000, NULL, &err));
    assert_int_equal(peek(*state, FIRST, RESULT), 0);
    settle(*state);
    assert_in_range(peek(*state, FIRST, RESULT), WAIT, WAIT + WAIT / 16);
    assert_int_equal(peek(*state, FAR, RESULT), peek(*state, FIRST, RESULT));
}

static void two_cores_that_poll_the_wall_clock_both_advance(void **state) {
    program endless = {0}, waiter = {0};
    emit_load(&endless, T1, PEN_WALL_CLOCK_LOW);
    emit(&endless, PEN_RV_JAL, ZERO, 0, 0, 0);
    emit_constant(&waiter, A0, 100);
    uint32_t top = waiter.count;
    emit_load(&waiter, T1, PEN_WALL_CLOCK_LOW);
    emit(&waiter, PEN_RV_ADDI, A0, A0, 0, -1U);
    emit(&waiter, PEN_RV_BNE, 0, A0, ZERO, top);
    emit_store_constant(&waiter, RESULT, 1);
    start(*state, FIRST, PEN_BRISC, &endless);
    start(*state, FIRST, PEN_TRISC2, &waiter);
    for (unsigned call = 0; call < 100; call++)
        EXPECT_OK(pen_emu_clock(*state, 10, NULL, &err));
    assert_int_equal(peek(*state, FIRST, RESULT), 1);
}

// In each round TRISC1 waits for the other two, changes a bit of the configuration, and releases them to read it.
static void a_mailbox_orders_the_configuration_before_it(void **state) {
    enum { ROUNDS = 16 };
    const uint32_t word = PEN_CFG_WORD(PEN_CFG_PACK_READ_32B);
    const pen_risc readers[] = {PEN_TRISC0, PEN_TRISC2};
    program writer = {0};
    for (uint32_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < PEN_COUNT(readers); i++)
            emit_load(&writer, A0, PEN_MAILBOX(readers[i]));
        emit_store_constant(&writer, PEN_INSTRN_BUF_BASE, PEN_INSN(RMWCIB0, .index = word, .value = round, .mask = 1));
        emit_load(&writer, A0, PEN_PC_BUF_BASE + PEN_PC_BUF_TENSIX_SYNC);
        for (size_t i = 0; i < PEN_COUNT(readers); i++)
            emit_store(&writer, PEN_MAILBOX(readers[i]), ZERO);
    }
    start(*state, FIRST, PEN_TRISC1, &writer);
    for (size_t i = 0; i < PEN_COUNT(readers); i++) {
        program reader = {0};
        for (uint32_t round = 0; round < ROUNDS; round++) {
            emit_store(&reader, PEN_MAILBOX(PEN_TRISC1), ZERO);
            emit_load(&reader, ZERO, PEN_MAILBOX(PEN_TRISC1));
            emit_load(&reader, A0, PEN_TENSIX_CFG_BASE + 4 * word);
            emit_store(&reader, DATA + 4 * (i * ROUNDS + round), A0);
        }
        start(*state, FIRST, readers[i], &reader);
    }
    settle(*state);
    for (uint32_t i = 0; i < PEN_COUNT(readers) * ROUNDS; i++)
        assert_int_equal(peek(*state, FIRST, DATA + 4 * i), i % 2);
}

static void a_core_has_four_words_in_its_mailboxes(void **state) {
    program sender = {0}, receiver = {0};
    for (uint32_t i = 1; i <= PEN_MAILBOX_DEPTH + 1; i++) {
        emit_store_constant(&sender, PEN_MAILBOX(i == 1 ? PEN_TRISC0 : PEN_TRISC2), i);
        emit_store_constant(&sender, FLAG, i);
    }
    start(*state, FIRST, PEN_BRISC, &sender);
    settle(*state);
    assert_int_equal(peek(*state, FIRST, FLAG), PEN_MAILBOX_DEPTH);

    const uint32_t expected[] = {1, 2, 1, 3, 1, 4, 1, 5, 0};
    for (uint32_t i = 0; i < PEN_COUNT(expected); i++) {
        if (i == 2) // lets the sender finish
            emit_await_at_least(&receiver, FLAG, A1);
        emit_load(&receiver, A0, PEN_MAILBOX(PEN_BRISC) + (i % 2 ? 0 : PEN_MAILBOX_QUERY));
        emit_store(&receiver, RESULT + 4 * i, A0);
        emit_constant(&receiver, A1, PEN_MAILBOX_DEPTH + 1);
    }
    start(*state, FIRST, PEN_TRISC2, &receiver);
    settle(*state);
    for (uint32_t i = 0; i < PEN_COUNT(expected); i++)
        assert_int_equal(peek(*state, FIRST, RESULT + 4 * i), expected[i]);
}

static void reset_clears_registers_and_local_ram_unless_told_not_to(void **state) {
    program p = {0};
    emit(&p, PEN_RV_ADDI, A0, A0, 0, 1);
    emit_load(&p, A1, PEN_LOCAL_BASE);
    emit(&p, PEN_RV_ADD, A1, A1, A0, 0);
    emit_store(&p, PEN_LOCAL_BASE, A1);
    for (uint32_t round = 0; round < 3; round++) {
        poke(*state, FIRST, PEN_DISABLE_RESET, round == 2 ? PEN_KEEP_LOCAL_BIT(PEN_TRISC0) : 0);
        start(*state, FIRST, PEN_TRISC0, &p);
        settle(*state);
        assert_int_equal(peek(*state, FIRST, PEN_LOCAL_ALIAS(PEN_TRISC0)), round == 2 ? 2 : 1);
    }
}

static void grevi_moves_bit_i_to_i_xor_its_operand(void **state) {
    program p = {0};
    for (uint32_t i = 0; i < 32; i++) {
        emit_constant(&p, A0, 1U << 5);
        emit(&p, PEN_RV_GREVI, A0, A0, 0, i);
        emit_store(&p, RESULT + 4 * i, A0);
    }
    start(*state, FIRST, PEN_BRISC, &p);
    settle(*state);
    for (uint32_t i = 0; i < 32; i++)
        assert_int_equal(peek(*state, FIRST, RESULT + 4 * i), 1U << (5 ^ i));
}

// Writes one of BRISC's debug registers, or reads it if `value` is NULL.
static uint32_t debug_register(pen_emu *emu, uint32_t index, const uint32_t *value) {
    poke(emu, FIRST, PEN_RISC_DEBUG_WRITE_DATA, value ? *value : 0);
    poke(emu, FIRST, PEN_RISC_DEBUG_CONTROL, 1U << 31 | (value ? 1U << 16 : 0) | index);
    poke(emu, FIRST, PEN_RISC_DEBUG_CONTROL, 0);
    return peek(emu, FIRST, PEN_RISC_DEBUG_READ_DATA);
}

static uint32_t debug_command(pen_emu *emu, uint32_t command, uint32_t argument, uint32_t data) {
    debug_register(emu, 2, &argument);
    debug_register(emu, 3, &data);
    debug_register(emu, 1, &command);
    return debug_register(emu, 4, NULL);
}

static void the_host_can_pause_step_and_change_a_core(void **state) {
    enum {
        PAUSE = 1,
        STEP = 2,
        RESUME = 4,
        READ_GPR = 8,
        WRITE_GPR = 16,
        READ_MEMORY = 32,
        WRITE_MEMORY = 64,
        PC = 32
    };
    program p = {0};
    emit(&p, PEN_RV_ADDI, A0, A0, 0, 1);
    emit_store(&p, RESULT, A0);
    start(*state, FIRST, PEN_BRISC, &p);
    debug_command(*state, PAUSE, 0, 0);
    settle(*state);
    assert_int_equal(debug_register(*state, 0, NULL), 1);
    debug_command(*state, WRITE_GPR, A0, 41);
    debug_command(*state, STEP, 0, 0);
    assert_int_equal(debug_command(*state, READ_GPR, PC, 0), 4);
    debug_command(*state, WRITE_MEMORY, PEN_LOCAL_BASE, 9);
    assert_int_equal(debug_command(*state, READ_MEMORY, PEN_LOCAL_BASE, 0), 9);
    assert_int_equal(peek(*state, FIRST, RESULT), 0);
    debug_command(*state, RESUME, 0, 0);
    settle(*state);
    assert_int_equal(peek(*state, FIRST, RESULT), 42);
}

#define ON_A_CHIP(test) cmocka_unit_test_setup_teardown(test, open_one, close_one)

int main(void) {
    const struct CMUnitTest tests[] = {
        ON_A_CHIP(faults_name_the_core_pc_and_instruction),
        ON_A_CHIP(a_fault_stops_only_its_core_until_reset),
        ON_A_CHIP(a_loop_sleeps_on_every_word_that_it_reads),
        ON_A_CHIP(a_loop_with_calls_and_a_stack_sleeps),
        ON_A_CHIP(a_spin_lock_sleeps),
        ON_A_CHIP(clocking_returns_and_is_fair_though_cores_never_block),
        ON_A_CHIP(code_is_what_l1_holds),
        ON_A_CHIP(functions_amid_changing_data_all_run),
        ON_A_CHIP(code_may_outgrow_its_cache),
        ON_A_CHIP(a_wait_for_the_wall_clock_skips_ahead),
        ON_A_CHIP(two_cores_that_poll_the_wall_clock_both_advance),
        ON_A_CHIP(a_mailbox_orders_the_configuration_before_it),
        ON_A_CHIP(a_core_has_four_words_in_its_mailboxes),
        ON_A_CHIP(reset_clears_registers_and_local_ram_unless_told_not_to),
        ON_A_CHIP(grevi_moves_bit_i_to_i_xor_its_operand),
        ON_A_CHIP(the_host_can_pause_step_and_change_a_core),
    };
    int failed = cmocka_run_group_tests_name("default", tests, NULL, NULL);
    setenv("PENROSE_TRANSLATE", "0", 1);
    return failed + cmocka_run_group_tests_name("interpreted", tests, NULL, NULL);
}
