// Steps that start early run once on each core, however the cores' speeds fall.
#include <stdio.h>
#include <stdlib.h>

#include "ops/op.h"
#include "runtime/run.h"
#include "tests/support/test.h"

extern const pen_image pen_image_once;

enum { SEEDS = 4, STEPS = 2000 };

// Most tiles sit out every other step, so a slow core of theirs finds both of the next one's words at once.
static void run_steps(pen_device *device) {
    pen_steps steps;
    pen_steps_init(&steps, device);
    for (uint32_t step = 0; step < STEPS; step++) {
        pen_launch launch = {.cores = pen_op_cores(&steps, step % 2 ? UINT32_MAX : 1)};
        EXPECT_OK(pen_op_record(&steps, &pen_image_once, launch, &err));
        pen_steps_start_early(&steps);
    }
    EXPECT_OK(pen_steps_run(&steps, &err));
    pen_steps_destroy(&steps);
}

static void no_step_runs_twice(void **state) {
    (void)state;
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        char text[16];
        snprintf(text, sizeof text, "%u", seed);
        setenv("PENROSE_SEED", text, 1);
        pen_device *device;
        EXPECT_OK(pen_device_open("emu:columns=0x3,banks=0x1", &device, &err));
        run_steps(device);
        pen_device_close(device);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(no_step_runs_twice)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
