// Running one job of the `tiles` kernel, and comparing it with a plain definition.
#ifndef PEN_TESTS_TILE_CASE_H
#define PEN_TESTS_TILE_CASE_H

#include "base/arith.h"
#include "penrose/format.h"
#include "tests/device/kernels/tiles.h"
#include "tests/support/emulator_only.h"

// `item` points to each of the values in turn.
#define FOR_EACH(item, type, ...) \
    for (const type item##s[] = {__VA_ARGS__}, *item = item##s; item < item##s + PEN_COUNT(item##s); item++)

typedef struct {
    pen_format in, out;
    tiles_job job;
    uint32_t height; // 0 for 32
    bool one_face;
    double tolerance; // the largest error allowed, for inputs between 1/4 and 4 in size
} tile_case;

// Checks the values, and adds them to the test's digest.
void check_tile_case(tile_case c);

// Only runs it.
pen_status run_tile_case(tile_case c, pen_error *err);

#endif
