// The tests that every device must pass.
#ifndef PEN_TESTS_DRIVER_SUITE_H
#define PEN_TESTS_DRIVER_SUITE_H

// Returns how many failed.
int run_suite(const char *device);

#endif
