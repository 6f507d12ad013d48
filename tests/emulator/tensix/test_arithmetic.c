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
    bool directed; // the operands then have these exponents, or just less
    int a_exponent, b_exponent;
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
    if (on->directed) {
        a.centre = a.highest = on->a_exponent;
        b.centre = b.highest = on->b_exponent;
        a.spread = b.spread = (int)(bits >> 48 & 1);
        dest.centre = PEN_MAX(a.centre, b.centre);
        dest.spread = 16;
    }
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
        pen_product product = {{job.a_row, job.b_row, job.dest_row, job.phase}};
        PEN_SIMD_PICK(pen_multiply, level)->multiply(&on->got, &job, &product, 1, &on->cache);
        expect_same_dest(&on->want, &on->got, job.dest_row, job.mode.wide, trial);
    }
}

// Products of several faces, blocks and phases, to two groups of Dest. Most trials leave each block one row at most.
static void run_trial(bench *on, pen_simd_level level, unsigned trial) {
    uint64_t seed = trial;
    pen_matrix_job job = random_job(&seed, on, false);
    const unsigned rows[] = {job.dest_row, job.dest_row ^ PEN_BLOCK_ROWS};
    datum_style a = random_style(&seed, false), b = random_style(&seed, false);
    fill_bank(&seed, &on->a, job.a_row ^ PEN_FACE_ROWS, PEN_FACE_ROWS, &a);
    fill_bank(&seed, &on->b, job.b_row ^ PEN_BLOCK_ROWS, PEN_BLOCK_ROWS, &b);
    if (trial % 4) {
        pen_src_bank full = on->b;
        pen_src_fill(&on->b, 0);
        for (unsigned i = 0; i < 2; i++) {
            uint32_t datums[PEN_ROW_DATUMS];
            unsigned row = job.b_row ^ test_random(&seed) % (2 * PEN_BLOCK_ROWS);
            pen_src_read(&full, row, datums);
            pen_src_write(&on->b, row, datums);
        }
    }
    pen_product products[12];
    size_t count = 1 + test_random(&seed) % PEN_COUNT(products);
    unsigned phases = test_random(&seed) % 4;
    for (size_t i = 0; i < count; i++) {
        uint64_t bits = test_random(&seed);
        products[i] = (pen_product){{job.a_row ^ (bits & PEN_FACE_ROWS), job.b_row ^ (bits & PEN_BLOCK_ROWS),
                                     rows[bits & 1], bits >> 8 & phases}};
        pen_matrix_aim(&job, products[i]);
        pen_multiply_plain(&on->want, &job);
    }
    PEN_SIMD_PICK(pen_multiply, level)->multiply(&on->got, &job, products, count, &on->cache);
    for (size_t i = 0; i < PEN_COUNT(rows); i++)
        expect_same_dest(&on->want, &on->got, rows[i], job.mode.wide, trial);
}

// SrcA's exponents lie about the least that can be traded, or at the top; SrcB's about the most, or at the bottom.
static void rebalance_trial(bench *on, pen_simd_level level, unsigned trial) {
    static pen_src_bank copies[PEN_SRCS];
    uint64_t seed = trial;
    on->directed = true;
    on->a_exponent = trial & 1 ? UINT8_MAX : 72 + (int)(trial >> 2 & 3);
    on->b_exponent = trial & 2 ? 110 + (int)(trial >> 4 & 3) : 1 + (int)(trial >> 4 & 63);
    pen_src_fill(&on->a, 0);
    pen_src_fill(&on->b, 0);
    pen_matrix_job job = random_job(&seed, on, true), traded = job;
    on->directed = false;
    bool can_trade = PEN_SIMD_PICK(pen_rebalance, level)->rebalance(&traded, copies);
    assert_true(can_trade || on->a_exponent < 74 || on->b_exponent > 111);
    for (job.phase = 0; can_trade && job.phase < 4; job.phase++) {
        pen_multiply_plain(&on->want, &job);
        pen_product product = {{job.a_row, job.b_row, job.dest_row, job.phase}};
        PEN_SIMD_PICK(pen_multiply, level)->multiply(&on->got, &traded, &product, 1, &on->cache);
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

static void multiplies_runs_as_defined(void **state) {
    (void)state;
    run_trials(run_trial);
}

static void multiplies_huge_by_small_as_defined(void **state) {
    (void)state;
    run_trials(rebalance_trial);
}

static void combines_elements_as_defined(void **state) {
    (void)state;
    run_trials(elements_trial);
}

static void copies_as_defined(void **state) {
    (void)state;
    run_trials(copy_trial);
}

// The ends of the range, where the low part of a mantissa is a denormal on the host, and where rows become awkward.
static bool is_edge(int exponent) {
    return exponent <= 2 || exponent == 5 || exponent == 8 || exponent == 11 || exponent == 127 ||
           exponent == PEN_AWKWARD_EXPONENT - 1 || exponent >= 254;
}

// Beside an edge: another, an exponent that a sum must align, or one whose product underflows or overflows in a phase.
static bool is_edge_pair(int a, int b) {
    enum { REACH = 15 };
    int product = a + b - 127;
    return (is_edge(a) && is_edge(b)) ||
           ((is_edge(a) || is_edge(b)) && (abs(a - b) < REACH || abs(product) < REACH || abs(product - 255) < REACH));
}

// With PENROSE_TRIALS set, every pair of exponents.
static void run_edges(void (*run)(bench *on, pen_simd_level level, unsigned trial), int lowest, int highest) {
    static bench on = {.directed = true};
    bool all = getenv("PENROSE_TRIALS");
    unsigned trial = 0;
    for (pen_simd_level level = PEN_SIMD_BASE; level <= pen_simd_best(); level++)
        for (on.a_exponent = lowest; on.a_exponent <= highest; on.a_exponent++)
            for (on.b_exponent = lowest; on.b_exponent <= highest; on.b_exponent++)
                if (all || is_edge_pair(on.a_exponent, on.b_exponent))
                    run(&on, level, trial++);
}

static void multiplies_at_the_edges(void **state) {
    (void)state;
    run_edges(multiply_trial, 1, PEN_AWKWARD_EXPONENT - 1);
}

static void combines_elements_at_the_edges(void **state) {
    (void)state;
    run_edges(elements_trial, 0, 255);
}

// The vector MVMUL is given only rows that are not marked so.
static void rows_are_awkward_from_the_first_datum_out_of_range(void **state) {
    (void)state;
    static pen_src_bank bank;
    const uint32_t least = 1 << 23, limit = PEN_AWKWARD_EXPONENT << 23, last_bit = PEN_DATUM_BITS & -PEN_DATUM_BITS;
    const uint32_t ordinary[] = {0, least, limit - last_bit}, awkward[] = {last_bit, least - last_bit, limit};
    for (unsigned i = 0; i < 2 * PEN_COUNT(ordinary); i++) {
        uint32_t sign = i % 2 ? PEN_SIGN_BIT : 0;
        pen_src_write(&bank, 0, (uint32_t[PEN_ROW_DATUMS]){[5] = sign | ordinary[i / 2]});
        pen_src_write(&bank, 1, (uint32_t[PEN_ROW_DATUMS]){[15] = sign | awkward[i / 2]});
        assert_int_equal(bank.awkward, 1 << 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(multiplies_as_defined),
        cmocka_unit_test(multiplies_runs_as_defined),
        cmocka_unit_test(multiplies_huge_by_small_as_defined),
        cmocka_unit_test(combines_elements_as_defined),
        cmocka_unit_test(copies_as_defined),
        cmocka_unit_test(multiplies_at_the_edges),
        cmocka_unit_test(combines_elements_at_the_edges),
        cmocka_unit_test(rows_are_awkward_from_the_first_datum_out_of_range),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
