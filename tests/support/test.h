// What every C test needs: cmocka, checks on statuses, and seeded random numbers.
#ifndef PEN_TESTS_TEST_H
#define PEN_TESTS_TEST_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "penrose/status.h"

// Both declare `err` for the call to use: EXPECT_OK(pen_chip_open("emu", &chip, &err)).
#define EXPECT_OK(call)                             \
    do {                                            \
        pen_error err = {0};                        \
        if ((call) != PEN_OK)                       \
            fail_msg("%s: %s", #call, err.message); \
    } while (0)

#define EXPECT_ERROR(call, expected, words)                                                                      \
    do {                                                                                                         \
        pen_error err = {0};                                                                                     \
        pen_status found = (call);                                                                               \
        if (found != (expected) || !strstr(err.message, words))                                                  \
            fail_msg("%s gave status %d, \"%s\"; expected %s with \"%s\"", #call, found, err.message, #expected, \
                     words);                                                                                     \
    } while (0)

// SplitMix64; `state` starts as the seed.
static inline uint64_t test_random(uint64_t *state) {
    uint64_t z = *state += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

#endif
