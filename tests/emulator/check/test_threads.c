// Hazards within one Tensix thread. Each scene is run with its mistake and without.
#include "scene.h"

#include "hw/tensix_config.h"
#include "hw/tensix_isa.h"
#include "hw/tensix_modes.h"
#include "hw/tensix_sfpu.h"

static void use_product(pen_emu *emu, variant v) {
    const uint32_t unguarded[] = {
        PEN_INSN(SFPIADD, .vd = 0, .vc = 1),
        PEN_INSN(SFPSHFT, .vd = 0, .mod1 = PEN_SFPSHFT_IMM, .imm12 = 1, .vc = 1),
        PEN_INSN(SFPSWAP, .vd = 1, .vc = 0, .mod1 = PEN_SFPSWAP_MIN_TO_VD),
        PEN_INSN(SFPAND, .vd = 1, .vc = 2, .vb = 0, .mod1 = PEN_SFPAND_USE_VB),
        PEN_INSN(SFPCONFIG, .vd = PEN_LREG_CONST0),
        PEN_INSN(SFPSHFT2, .vd = 1, .vc = 0, .mod1 = PEN_SFPSHFT2_ROTATE_LANES),
    };
    const uint32_t product = PEN_INSN(SFPMAD, .vd = 0, .va = 1, .vb = 2, .vc = 3);
    program p = {0};
    emit_push(&p, product);
    emit_push(&p, PEN_INSN(SFPIADD, .vd = 1, .vc = 0)); // the hardware stalls for this one
    emit_push(&p, product);
    if (!v.mistaken)
        emit_push(&p, PEN_INSN(SFPNOP));
    emit_push(&p, unguarded[v.kind]);
    start(emu, FIRST, PEN_TRISC1, &p);
}

static void the_sfpu_does_not_stall_for_a_product(void **state) {
    (void)state;
    expect_finding(6, use_product, "race: core (1,2) Tensix thread 1", "SFPNOP");
}

static void use_loaded(pen_emu *emu, variant v) {
    enum { ADDRESS = 1, VALUE = 4, NO_OFFSET = 20 };
    const uint32_t scratch = PEN_CFG_WORD(PEN_CFG_SCRATCH), stream = (STREAM - PEN_LOCAL_BASE) / 4;
    const uint32_t pairs[][2] = {
        {PEN_INSN(LOADREG, .addr = stream, .reg = VALUE), PEN_INSN(WRCFG, .index = scratch, .reg = VALUE)},
        {PEN_INSN(LOADIND, .addr_reg = ADDRESS, .reg = VALUE, .offset_half_reg = NO_OFFSET),
         PEN_INSN(ADDDMAREG, .right = VALUE + 3, .result = VALUE)},
        {PEN_INSN(ATINCGET, .addr_reg = ADDRESS, .reg = VALUE), PEN_INSN(STOREREG, .addr = stream, .reg = VALUE)},
        {PEN_INSN(RDCFG, .index = scratch, .reg = VALUE), PEN_INSN(ADDDMAREG, .left = VALUE)},
    };
    program p = {0};
    emit_push(&p, PEN_INSN(SETDMAREG, .half_reg = 2 * ADDRESS, .value = DATA / PEN_L1_UNIT));
    emit_push(&p, pairs[v.kind][0]);
    if (!v.mistaken)
        emit_push(&p, PEN_INSN(STALLWAIT, .block = PEN_BLOCK_ALL, .conditions = PEN_WAIT_THCON | PEN_WAIT_CONFIG));
    emit_push(&p, pairs[v.kind][1]);
    start(emu, FIRST, PEN_TRISC0 + v.kind % PEN_TENSIX_THREADS, &p);
}

static void a_general_register_is_read_before_it_is_loaded(void **state) {
    (void)state;
    expect_finding(4, use_loaded, "race: core (1,2) Tensix thread", "has not yet loaded");
}

enum { BY_MOP_SYNC, BY_TENSIX_SYNC, BY_SEMAPHORE, MOP_WAITS };

static void change_mop(pen_emu *emu, variant v) {
    program p = {0};
    for (unsigned word = 0; word < PEN_MOP_WORDS; word++)
        emit_store_constant(&p, PEN_MOP_CFG_BASE + 4 * word, word <= PEN_MOP_INNER_COUNT ? 1 : PEN_INSN(DMANOP));
    emit_push(&p, PEN_INSN(MOP, .type = PEN_MOP_LOOPS));
    emit_push(&p, PEN_INSN(SEMPOST, .sems = 1));
    if (!v.mistaken && v.kind == BY_SEMAPHORE)
        emit_await(&p, PEN_PC_BUF_BASE + PEN_PC_BUF_SEMAPHORES, 1);
    else if (!v.mistaken)
        emit_load(&p, A0, PEN_PC_BUF_BASE + (v.kind == BY_MOP_SYNC ? PEN_PC_BUF_MOP_SYNC : PEN_PC_BUF_TENSIX_SYNC));
    emit_store_constant(&p, PEN_MOP_CFG_BASE + 4 * PEN_MOP_INNER_COUNT, 2);
    start(emu, FIRST, PEN_TRISC0 + v.kind, &p);
}

static void the_mop_configuration_changes_under_the_expander(void **state) {
    (void)state;
    expect_finding(MOP_WAITS, change_mop, "race: core (1,2) TRISC", "MOP configuration");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_sfpu_does_not_stall_for_a_product),
        cmocka_unit_test(a_general_register_is_read_before_it_is_loaded),
        cmocka_unit_test(the_mop_configuration_changes_under_the_expander),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
