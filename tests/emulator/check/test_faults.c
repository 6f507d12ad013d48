// Bad requests get their kind, and waits in vain leave the chip idle, under the checker and under a seed.
#include "scene.h"

#include <string.h>

#include "hw/tensix_isa.h"
#include "hw/tensix_modes.h"

enum { NOWHERE = PEN_NOC_XY(28, 9), NEAR_END = PEN_L1_BYTES - 64, MULTICAST = WRITE | PEN_NOC_CMD_MULTICAST };

static void a_bad_request_gets_its_kind(void **state) {
    (void)state;
    static const struct {
        const char *kind;
        request r;
    } faults[] = {
        {"bad_address", {0, READ, NOWHERE, FIRST, DATA, DATA, 64}},
        {"bad_address", {0, ATOMIC, NOWHERE, FIRST, FLAG, RESULT, PEN_NOC_ATOMIC_ADD32}},
        {"bad_address", {0, MULTICAST, FIRST, PEN_NOC_RECTANGLE(SECOND, NOWHERE), DATA, DATA, 64}},
        {"bad_address", {0, READ, SECOND, FIRST, NEAR_END, DATA, 128}},
        {"bad_address", {0, READ, BANK, FIRST, 0, NEAR_END, 128}},
        {"bad_address", {0, WRITE, FIRST, SECOND, NEAR_END, DATA, 128}},
        {"bad_address", {0, MULTICAST, FIRST, PEN_NOC_RECTANGLE(SECOND, SECOND), DATA, NEAR_END, 128}},
        {"bad_address", {0, ATOMIC, SECOND, FIRST, PEN_L1_BYTES, RESULT, PEN_NOC_ATOMIC_ADD32}},
        {"bad_address", {0, WRITE, FIRST, BANK, DATA, PEN_BANK_BYTES, 64}},
        {"misaligned", {0, READ, BANK, FIRST, 32, DATA, 64}},
        {"misaligned", {0, READ, SECOND, FIRST, DATA + 4, DATA, 64}},
        {"misaligned", {0, WRITE, FIRST, SECOND, DATA, DATA + 8, 64}},
        {"misaligned", {0, WRITE, FIRST, BANK, DATA + 1, 0, 64}},
        {"misaligned", {0, ATOMIC, SECOND, FIRST, FLAG + 2, RESULT, PEN_NOC_ATOMIC_ADD32}},
        {"undefined", {0, MULTICAST | PEN_NOC_CMD_INLINE, PEN_NOC_RECTANGLE(SECOND, SECOND), FIRST, FLAG}},
    };
    for (unsigned i = 0; i < 2 * PEN_COUNT(faults); i++) {
        pen_emu *emu = open_scene("1", i % 2 ? "1" : NULL);
        request r = faults[i / 2].r;
        r.noc = i / 2 % PEN_NOC_COUNT;
        pen_error err = {.message = "no finding"};
        try_request(emu, FIRST, r, &err);
        if (strstr(err.message, faults[i / 2].kind) != err.message)
            fail_msg("request %u: expected %s, not: %s", i / 2, faults[i / 2].kind, err.message);
        pen_emu_close(emu);
    }
}

static void each_wait_in_vain_is_in_the_deadlock(void **state) {
    (void)state;
    static program waits[PEN_RISC_COUNT], locker;
    emit_send(&waits[PEN_BRISC], 0, (request){1, PEN_NOC_CMD_WRITE, FIRST, SECOND, DATA, DATA, 64});
    emit_await_counter(&waits[PEN_BRISC], 1, PEN_NIU_MST_WR_ACK_RECEIVED, 1);
    emit_await(&waits[PEN_NCRISC], STREAM, 1);
    emit_load(&waits[PEN_TRISC0], A0, PEN_MAILBOX(PEN_BRISC));
    emit_push(&waits[PEN_TRISC1], PEN_INSN(MVMUL));
    emit_await(&waits[PEN_TRISC2], PEN_PC_BUF_BASE + PEN_PC_BUF_SEMAPHORES, 1);
    emit_constant(&locker, A1, ONE);
    emit_constant(&locker, A2, 1);
    emit(&locker, PEN_RV_AMOSWAP_W, A0, A1, A2, 0);
    emit(&locker, PEN_RV_BNE, 0, A0, ZERO, locker.count - 1);

    pen_emu *emu = open_scene("1", NULL);
    for (pen_risc risc = 0; risc < PEN_RISC_COUNT; risc++)
        start(emu, FIRST, risc, &waits[risc]);
    start(emu, SECOND, PEN_BRISC, &locker);
    settle(emu);
    pen_error err;
    do
        peek(emu, FIRST, FLAG);
    while (pen_emu_watch_host(emu, true, &err) == PEN_OK);
    assert_non_null(strstr(err.message, "deadlock: the host polls, nothing on the chip can move, and 6 cores wait"));
    pen_emu_close(emu);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_bad_request_gets_its_kind),
        cmocka_unit_test(each_wait_in_vain_is_in_the_deadlock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
