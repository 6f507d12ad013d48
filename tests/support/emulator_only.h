// A group of device tests for what ttsim does not have.
#ifndef PEN_TESTS_EMULATOR_ONLY_H
#define PEN_TESTS_EMULATOR_ONLY_H

#include "tests/support/witness.h"

static inline int open_emulator(void **state) {
    (void)state;
    return pen_device_open("emu", &test_device, NULL);
}

static inline int close_emulator(void **state) {
    (void)state;
    pen_device_close(test_device);
    return 0;
}

#define EMULATOR_RUN(tests) cmocka_run_group_tests(tests, open_emulator, close_emulator)

#endif
