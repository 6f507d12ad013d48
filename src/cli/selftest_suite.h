// The self-test: each op on seeded inputs, on a device and on the emulator. It needs nothing but libpenrose.
#ifndef PEN_CLI_SELFTEST_SUITE_H
#define PEN_CLI_SELFTEST_SUITE_H

#include <stdio.h>

#include "penrose/status.h"

// Prints a line for each case, and fails unless the two gave the same bytes in all.
pen_status cli_selftest_suite(const char *device, FILE *out, pen_error *err);

#endif
