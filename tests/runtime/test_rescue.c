// However a kernel's cores get stuck, the next kernel on those tiles gives the bytes that it gave before.
#include <stdlib.h>

#include "penrose/health.h"
#include "tests/runtime/kernels/stuck.h"
#include "tests/support/marks.h"

extern const pen_image pen_image_stuck;

static const pen_rect CORES = {0, 0, 2, 1}; // the dispatcher's tile and another

static pen_status run(const stuck_args *args, pen_error *err) {
    pen_layout narrow = pen_layout_of(PEN_BF16, PEN_TILE);
    pen_launch launch = {.cores = CORES,
                         .buffers = {[STUCK_IN] = {narrow, 1, 4},
                                     [STUCK_IN_FP32] = {pen_layout_of(PEN_FP32, PEN_TILE), 1, 4},
                                     [STUCK_OUT] = {narrow, 1, 2},
                                     [STUCK_OUT_BFP8] = {pen_layout_of(PEN_BFP8, PEN_TILE), 1, 2},
                                     [STUCK_SCRATCH] = {narrow, STUCK_SCRATCH_BYTES / PEN_LAYOUT_BYTES(narrow), 1}},
                         .arguments = args,
                         .argument_bytes = sizeof *args};
    return run_listening(program_of(&pen_image_stuck, launch), err);
}

static stuck_args draw_work(uint64_t *seed) {
    stuck_args args = {0};
    for (int round = 0; round < STUCK_ROUNDS; round++)
        args.work[round] = test_random(seed) % STUCK_KINDS_OF_WORK;
    return args;
}

// Every core has this many points, whatever the work.
static uint16_t draw_point(pen_risc risc, uint64_t *seed) {
    enum { INSTRUCTIONS_A_ROUND = 14 };
    return test_random(seed) % (risc < PEN_TRISC0 ? STUCK_ROUNDS : STUCK_ROUNDS * INSTRUCTIONS_A_ROUND);
}

static stuck_args draw_trouble(uint64_t *seed) {
    stuck_args args = draw_work(seed);
    uint32_t alone = test_random(seed) % PEN_RISC_COUNT, others = test_random(seed) % 2 ? test_random(seed) : 0;
    for (pen_risc risc = PEN_BRISC; risc < PEN_RISC_COUNT; risc++) {
        if (risc != alone && !(others >> risc & 1))
            continue;
        args.way[risc] = 1 + test_random(seed) % (STUCK_WAYS - 1);
        args.point[risc] = draw_point(risc, seed);
    }
    return args;
}

static bool keeps_moving(const stuck_args *args) {
    return args->way[PEN_BRISC] == STUCK_ON_NOC || args->way[PEN_NCRISC] == STUCK_ON_NOC;
}

static void survives(uint64_t trial) {
    enum { PATIENT_MS = 120000, IMPATIENT_MS = 20 };
    uint64_t seed = trial;
    stuck_args healthy = draw_work(&seed), stuck = draw_trouble(&seed);
    static marks before;
    EXPECT_OK(run(&healthy, &err));
    before = *heard_marks("sum");
    assert_int_equal(before.count, CORES.columns * STUCK_ROUNDS);

    pen_error error;
    bool hang_shows = !keeps_moving(&stuck) && strncmp(pen_device_describe(test_device)->name, "emu", 3) == 0;
    pen_device_set_timeout(test_device, hang_shows ? PATIENT_MS : IMPATIENT_MS);
    if (run(&stuck, &error) == PEN_OK)
        fail_msg("trial %u did not get stuck", (unsigned)trial);
    pen_device_set_timeout(test_device, PATIENT_MS);

    if (run(&healthy, &error) != PEN_OK || pen_device_test_tile(test_device, 1, 0, &error) != PEN_OK)
        fail_msg("after trial %u: %s", (unsigned)trial, error.message);
    if (memcmp(heard_marks("sum")->values, before.values, before.count * sizeof *before.values) != 0)
        fail_msg("after trial %u the results differ", (unsigned)trial);
}

// On ttsim each takes the seconds that a stop request is given.
static void a_few_hangs_leave_no_trace(void **state) {
    (void)state;
    for (uint64_t trial = 0; trial < 3; trial++)
        survives(trial);
}

// PENROSE_TRIALS asks for a longer search.
static void no_hang_leaves_a_trace(void **state) {
    (void)state;
    const char *asked = getenv("PENROSE_TRIALS");
    for (uint64_t trial = 0, trials = asked ? strtoul(asked, NULL, 10) : 100; trial < trials; trial++)
        survives(trial);
}

int main(void) {
    const struct CMUnitTest witnessed[] = {cmocka_unit_test(a_few_hangs_leave_no_trace)};
    const struct CMUnitTest others[] = {cmocka_unit_test(no_hang_leaves_a_trace)};
    return WITNESS_RUN("tests/runtime/digests/rescue.txt", witnessed) | EMULATOR_RUN(others);
}
