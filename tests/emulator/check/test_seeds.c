// The seeded mode, with the checker off: it changes what a racy program gives, and nothing else.
#include "scene.h"

#include <stdio.h>
#include <stdlib.h>

#include "hw/arc.h"

enum { SEEDS = 40, PAYLOAD = 5 };

// A seeded board's firmware writes to these words, which BRISC's code must jump over.
static program past_the_firmwares_words(void) {
    program p = {0};
    emit(&p, PEN_RV_JAL, ZERO, 0, 0, PEN_ARC_L1_END / sizeof *p.words);
    p.count = PEN_ARC_L1_END / sizeof *p.words;
    return p;
}

// Returns a mask of the seeds under which the receiver saw the payload.
static uint64_t send_payload(uint32_t flag_channel) {
    uint64_t seen = 0;
    for (unsigned seed = 0; seed < SEEDS; seed++) {
        char text[16];
        snprintf(text, sizeof text, "%u", seed);
        pen_emu *emu = open_scene("0", text);
        program sender = past_the_firmwares_words(), receiver = sender;
        poke(emu, FIRST, LAST_WORD, PAYLOAD);
        emit_send(&sender, 0, (request){0, WRITE | VC(1), FIRST, SECOND, DATA, DATA, BUFFER_BYTES});
        emit_send(&sender, 0, (request){0, WRITE | VC(flag_channel), FIRST, SECOND, ONE, FLAG, 4});
        emit_await(&receiver, FLAG, 1);
        emit_use(&receiver, LAST_WORD);
        start(emu, FIRST, PEN_BRISC, &sender);
        start(emu, SECOND, PEN_BRISC, &receiver);
        settle(emu);
        seen |= (uint64_t)(peek(emu, SECOND, RESULT) == PAYLOAD) << seed;
        assert_int_equal(peek(emu, FIRST, PEN_NIU_COUNTER(0, PEN_NIU_MST_WR_ACK_RECEIVED)), 2);
        assert_int_equal(peek(emu, FIRST, PEN_NIU_COUNTER(0, PEN_NIU_MST_REQS_OUTSTANDING)), 0);
        pen_emu_close(emu);
    }
    return seen;
}

static void one_channel_stays_in_order(void **state) {
    (void)state;
    assert_int_equal(__builtin_popcountll(send_payload(1)), SEEDS);
}

static void two_channels_do_not_and_a_seed_repeats(void **state) {
    (void)state;
    uint64_t seen = send_payload(2);
    assert_in_range(__builtin_popcountll(seen), 1, SEEDS - 1);
    assert_int_equal(send_payload(2), seen);
}

static void bad_settings_are_refused(void **state) {
    (void)state;
    const char *const settings[][2] = {{"PENROSE_CHECK", "yes"},
                                       {"PENROSE_SEED", "-1"},
                                       {"PENROSE_GDB", "65536"},
                                       {"PENROSE_SEED", "99999999999999999999"},
                                       {"PENROSE_GDB", "host:1"}};
    for (size_t i = 0; i < PEN_COUNT(settings); i++) {
        pen_emu *emu;
        pen_error err;
        setenv(settings[i][0], settings[i][1], 1);
        assert_int_equal(pen_emu_open(&(pen_emu_options){0}, &emu, &err), PEN_ERR_ARGUMENT);
        assert_non_null(strstr(err.message, settings[i][0]));
        unsetenv(settings[i][0]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_channel_stays_in_order),
        cmocka_unit_test(two_channels_do_not_and_a_seed_repeats),
        cmocka_unit_test(bad_settings_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
