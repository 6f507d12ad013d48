// Runs a group of device tests on the emulator, and checks that each gives the bytes that it gives on ttsim.
//
// With TTSIM_LIB set, the group first runs there; PENROSE_RECORD=1 then also saves the digests. Without it, the saved
// digests stand in.
#ifndef PEN_TESTS_WITNESS_H
#define PEN_TESTS_WITNESS_H

#include "penrose/device.h"
#include "tests/support/test.h"

// The device that the running test is on.
extern pen_device *test_device;

// Adds results to the running test's digest.
void witness_bytes(const void *data, size_t bytes);

int witness_run(const char *digests_path, const struct CMUnitTest *tests, size_t count);
#define WITNESS_RUN(digests_path, tests) witness_run(digests_path, tests, sizeof(tests) / sizeof *(tests))

#endif
