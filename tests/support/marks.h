// Running a test's kernel, and gathering what it marks and prints.
#ifndef PEN_TESTS_MARKS_H
#define PEN_TESTS_MARKS_H

#include "penrose/debug.h"
#include "runtime/kernel.h"
#include "tests/support/emulator_only.h"

// A program of one step. The launch's kernel is `image`, loaded as a caller's would be.
pen_program *program_of(const pen_image *image, pen_launch launch);

// Runs and frees a program, and keeps its events in place of the last one's.
pen_status run_listening(pen_program *program, pen_error *err);

// The events kept, as pen_event_print writes them.
const char *heard_text(void);

// The values of the marks called `name`: tile by tile, core by core, and then in order. They join the test's digest.
typedef struct {
    uint32_t values[4096];
    size_t count;
} marks;

const marks *heard_marks(const char *name);

#define EXPECT_MARKS(name, ...)                                             \
    do {                                                                    \
        const uint32_t expected[] = {__VA_ARGS__};                          \
        const marks *found = heard_marks(name);                             \
        assert_int_equal(found->count, sizeof expected / sizeof *expected); \
        for (size_t mark = 0; mark < found->count; mark++)                  \
            assert_int_equal(found->values[mark], expected[mark]);          \
    } while (0)

#endif
