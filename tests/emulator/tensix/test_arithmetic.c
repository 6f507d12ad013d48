// The matrix unit's vector routines against their plain definitions, at every level that the host has.
#include <stdlib.h>

#include "emulator/tensix/matrix/matrix.h"
#include "tests/emulator/tensix/operands.h"
#include "tests/support/test.h"

enum { TRIALS = 4000, STEPS = 6 };

typedef struct {
    pen_src_bank a, b;
    pen_dest want, got;
    pen_multiply_cache cache;
} bench;

static pen_matrix_job random_job(uint64_t *seed, bench *on, bool awkward) {
    uint64_t bits = test_random(seed);
    pen_matrix_job job = {
        .mode = {.bits = {bits & 1 ? PEN_BF16_BITS : PEN_DATUM_BITS, bits & 2 ? PEN_BF16_BITS : PEN_DATUM_BITS},
                 .wide = bits & 4},
        .a = &on->a,
        .b = &on->b,
        .a_row = (bits >> 8) % PEN_SRC_ROWS & -PEN_FACE_ROWS,
        .b_row = (bits >> 16) % PEN_SRC_ROWS & -PEN_BLOCK_ROWS,
        .dest_row = (bits >> 24) % PEN_DEST_ROWS & -PEN_BLOCK_ROWS,
        .rows = PEN_BLOCK_ROWS,
    };
    datum_style a = random_style(seed, awkward), b = random_style(seed, awkward), dest = random_style(seed, true);
    if (bits & 8) // near the products, or above them as far as the adder reaches
        dest.centre = a.centre + b.centre - 127 + (int)(bits >> 40 & 31);
    fill_bank(seed, &on->a, job.a_row, PEN_FACE_ROWS, &a);
    fill_bank(seed, &on->b, job.b_row, PEN_BLOCK_ROWS, &b);
    uint64_t same_seed = *seed;
    fill_dest(&same_seed, &on->want, job.dest_row, job.mode.wide, &dest);
    fill_dest(seed, &on->got, job.dest_row, job.mode.wide, &dest);
    return job;
}

// Several phases follow on the same operands, and sometimes on a new SrcA, so that the cache is tested too.
static void multiply_trial(bench *on, pen_simd_level level, unsigned trial) {
    uint64_t seed = trial;
    pen_matrix_job job = random_job(&seed, on, false);
    unsigned first_row = job.dest_row;
    for (unsigned step = 0; step < STEPS; step++) {
        uint64_t bits = test_random(&seed);
        job.phase = bits % 4;
        job.rows = bits >> 8 & 7 ? PEN_BLOCK_ROWS : PEN_POOL_ROWS;
        job.dest_row = first_row + (bits & PEN_POOL_ROWS & -job.rows);
        if (!(bits >> 16 & 7)) {
            datum_style style = random_style(&seed, false);
            fill_bank(&seed, &on->a, job.a_row, 2, &style);
        }
        pen_multiply_plain(&on->want, &job);
        PEN_SIMD_PICK(pen_multiply, level)->multiply(&on->got, &job, &on->cache);
        expect_same_dest(&on->want, &on->got, job.dest_row, job.mode.wide, trial);
    }
}

static void elements_trial(bench *on, pen_simd_level level, unsigned trial) {
    uint64_t seed = trial;
    pen_matrix_job job = random_job(&seed, on, true);
    for (unsigned step = 0; step < STEPS; step++) {
        uint64_t bits = test_random(&seed);
        job.op = bits % 3;
        job.phase = job.op == PEN_ELEMENT_MULTIPLY ? bits >> 8 & 3 : 0;
        job.accumulate = job.op == PEN_ELEMENT_MULTIPLY || bits >> 16 & 1;
        job.broadcast = bits >> 24 & bits >> 32 & PEN_BROADCAST_SCALAR;
        pen_elements_plain(&on->want, &job);
        PEN_SIMD_PICK(pen_elements, level)->combine(&on->got, &job);
        expect_same_dest(&on->want, &on->got, job.dest_row, job.mode.wide, trial);
    }
}

static void copy_trial(bench *on, pen_simd_level level, unsigned trial) {
    uint64_t seed = trial;
    pen_matrix_job job = random_job(&seed, on, true);
    bool flush = trial % 2;
    for (unsigned row = 0; row < PEN_BLOCK_ROWS; row++) {
        uint32_t datums[PEN_ROW_DATUMS];
        pen_src_read(job.a, job.a_row + row, datums);
        for (unsigned column = 0; flush && column < PEN_ROW_DATUMS; column++)
            datums[column] = pen_datum_exponent(datums[column]) ? datums[column] : 0;
        pen_dest_write(&on->want, job.dest_row + row, job.mode.wide, datums);
    }
    PEN_SIMD_PICK(pen_elements, level)->copy(&on->got, job.dest_row, job.mode.wide, job.a, job.a_row, flush);
    expect_same_dest(&on->want, &on->got, job.dest_row, job.mode.wide, trial);
}

// PENROSE_TRIALS asks for a longer search.
static void run_trials(void (*run)(bench *on, pen_simd_level level, unsigned trial)) {
    static bench on;
    const char *asked = getenv("PENROSE_TRIALS");
    unsigned trials = asked ? strtoul(asked, NULL, 10) : TRIALS;
    for (pen_simd_level level = PEN_SIMD_BASE; level <= pen_simd_best(); level++) {
        print_message("%s\n", pen_simd_level_name(level));
        for (unsigned trial = 0; trial < trials; trial++)
            run(&on, level, trial);
    }
}

static void multiplies_as_defined(void **state) {
    (void)state;
    run_trials(multiply_trial);
}

static void combines_elements_as_defined(void **state) {
    (void)state;
    run_trials(elements_trial);
}

static void copies_as_defined(void **state) {
    (void)state;
    run_trials(copy_trial);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiplies_as_defined),
        cmocka_unit_test(combines_elements_as_defined),
        cmocka_unit_test(copies_as_defined),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
