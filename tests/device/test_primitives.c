// The core primitives. Those that leave state behind run twice, to show that the next program does not find it.
#include "tests/device/kernels/primitives.h"
#include "tests/support/marks.h"

extern const pen_image pen_image_primitives;

enum { COLUMN = 2, ROW = 3 };

static pen_program *program_for(primitive use, uint32_t value) {
    primitives_args args = {use, value};
    pen_launch launch = {NULL, {COLUMN, ROW, 1, 1}, {{pen_layout_of(PEN_UINT32, 4), 1, 1}}, &args, sizeof args};
    return program_of(&pen_image_primitives, launch);
}

static void run(primitive use, uint32_t value) {
    EXPECT_OK(run_listening(program_for(use, value), &err));
}

static void configuration_has_two_banks(void **state) {
    (void)state;
    for (int round = 0; round < 2; round++) {
        run(USE_CONFIG, 0);
        EXPECT_MARKS("at first", 0);
        EXPECT_MARKS("banks", 2, 0x1234, 3, 0x1235);
    }
}

static void mop_and_replay_expand(void **state) {
    (void)state;
    run(USE_EXPANDERS, 0);
    EXPECT_MARKS("replay", 0x21);
    EXPECT_MARKS("loops", 6, 0x1233363);
    EXPECT_MARKS("choice", 0xAA999);
}

static void semaphores_work_from_both_sides(void **state) {
    (void)state;
    for (int round = 0; round < 2; round++) {
        run(USE_SEMAPHORES, 0);
        EXPECT_MARKS("at first", 0);
        EXPECT_MARKS("counts", 0, 0, 1);
    }
}

static void a_mutex_keeps_threads_apart(void **state) {
    (void)state;
    for (int round = 0; round < 2; round++) {
        run(USE_MUTEX, 0);
        EXPECT_MARKS("total", 60);
    }
}

static void a_word_goes_round_the_mailboxes(void **state) {
    (void)state;
    run(USE_MAILBOXES, 7);
    EXPECT_MARKS("word", 7234);
}

static void no_bank_or_word_reaches_the_next_program(void **state) {
    run(USE_LEFTOVERS, 0);
    run(USE_LEFTOVERS, 0);
    a_word_goes_round_the_mailboxes(state);
}

static void a_mailbox_can_be_asked_without_blocking(void **state) {
    (void)state;
    run(USE_MAILBOX_QUERY, 8);
    EXPECT_MARKS("word", false, 8234);
}

static void answer(const pen_event *event, void *context) {
    (void)context;
    EXPECT_OK(pen_device_mailbox_write(test_device, COLUMN, ROW, event->value + 1, &err));
}

static void the_host_talks_through_its_mailbox(void **state) {
    (void)state;
    uint32_t word;
    pen_program *program = program_for(USE_HOST_MAILBOX, 0);
    pen_device_set_listener(test_device, answer, NULL);
    EXPECT_OK(pen_device_mailbox_write(test_device, COLUMN, ROW, 40, &err));
    EXPECT_OK(pen_program_run(program, NULL, 0, &err));
    EXPECT_OK(pen_device_mailbox_read(test_device, COLUMN, ROW, &word, &err));
    assert_int_equal(word, 42);
    EXPECT_ERROR(pen_device_mailbox_read(test_device, 0, 10, &word, &err), PEN_ERR_RANGE, "not within the grid");
    pen_device_set_listener(test_device, NULL, NULL);
    pen_program_free(program);
}

static void time_zone(const pen_event *event, void *cycles) {
    if (event->kind >= PEN_EVENT_BEGIN && strcmp(event->text, "sleep") == 0)
        *(uint64_t *)cycles = event->kind == PEN_EVENT_BEGIN ? event->clock : event->clock - *(uint64_t *)cycles;
}

static void sleeping_shows_in_zones_and_run_times(void **state) {
    (void)state;
    enum { SLEEP = 20000 };
    run(USE_CLOCK, SLEEP);
    EXPECT_MARKS("slept", true);
    uint64_t zone = 0, kernel = 0;
    pen_program *program = program_for(USE_CLOCK, SLEEP);
    pen_device_set_listener(test_device, time_zone, &zone);
    EXPECT_OK(pen_program_time(program, NULL, 0, &kernel, &err));
    pen_device_set_listener(test_device, NULL, NULL);
    assert_in_range(zone, SLEEP, kernel);
    EXPECT_OK(run_listening(program, &err));
    assert_null(strstr(heard_text(), "primitives begins"));
}

static void a_seed_fixes_the_random_bits(void **state) {
    (void)state;
    static marks first;
    run(USE_RANDOM, 1234);
    first = *heard_marks("bits");
    assert_int_not_equal(first.values[0], first.values[2]);
    run(USE_RANDOM, 99);
    assert_int_not_equal(heard_marks("bits")->values[0], first.values[0]);
    run(USE_RANDOM, 1234);
    EXPECT_MARKS("bits", first.values[0], first.values[1], first.values[2], first.values[3]);
}

int main(void) {
    const struct CMUnitTest witnessed[] = {
        cmocka_unit_test(configuration_has_two_banks),
        cmocka_unit_test(mop_and_replay_expand),
        cmocka_unit_test(semaphores_work_from_both_sides),
        cmocka_unit_test(a_mutex_keeps_threads_apart),
        cmocka_unit_test(a_word_goes_round_the_mailboxes),
        cmocka_unit_test(the_host_talks_through_its_mailbox),
        cmocka_unit_test(sleeping_shows_in_zones_and_run_times),
        cmocka_unit_test(a_seed_fixes_the_random_bits),
        cmocka_unit_test(no_bank_or_word_reaches_the_next_program),
    };
    const struct CMUnitTest others[] = {cmocka_unit_test(a_mailbox_can_be_asked_without_blocking)};
    return WITNESS_RUN("tests/device/digests/primitives.txt", witnessed) | EMULATOR_RUN(others);
}
