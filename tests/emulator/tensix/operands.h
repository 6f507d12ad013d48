// Seeded datums for the vector routines' tests, from everyday values to the ends of the exponent range.
#ifndef PEN_TESTS_TENSIX_OPERANDS_H
#define PEN_TESTS_TENSIX_OPERANDS_H

#include "emulator/tensix/src.h"

// Exponents lie within `spread` of `centre`, cut to [lowest, highest].
typedef struct {
    int centre, spread, lowest, highest;
    unsigned zero_percent;
    uint32_t bits, set_bits; // few mantissa bits make ties, and many set ones make the largest sums
} datum_style;

// Without `awkward`, the style gives only what the vector MVMUL accepts.
datum_style random_style(uint64_t *seed, bool awkward);
uint32_t random_datum(uint64_t *seed, const datum_style *style);

// Rows of one style, some of them all zero.
void fill_bank(uint64_t *seed, pen_src_bank *bank, unsigned first, unsigned rows, const datum_style *style);

// The group of Dest that holds `row`, with some rows not valid.
void fill_dest(uint64_t *seed, pen_dest *dest, unsigned row, bool wide, const datum_style *style);

void expect_same_dest(pen_dest *want, pen_dest *got, unsigned row, bool wide, unsigned trial);

#endif
