#include "tests/emulator/tensix/operands.h"

#include "tests/support/test.h"

static unsigned below(uint64_t *seed, unsigned limit) {
    return test_random(seed) % limit;
}

datum_style random_style(uint64_t *seed, bool awkward) {
    static const int spreads[] = {0, 1, 3, 3, 8, 16, 40, 255}, centres[] = {127, 127, 127, 120, 64, 2, 183, 253};
    static const uint32_t masks[] = {~0U, ~0U, ~0U, 0xFFFF0000, 0xFFC00000, 0xFF830000, 0x7FFFFFFF};
    static const unsigned zeros[] = {0, 0, 10, 90};
    return (datum_style){
        .centre = centres[below(seed, PEN_COUNT(centres))],
        .spread = spreads[below(seed, PEN_COUNT(spreads))],
        .lowest = awkward ? 0 : 1,
        .highest = awkward ? 255 : PEN_AWKWARD_EXPONENT - 1,
        .zero_percent = zeros[below(seed, PEN_COUNT(zeros))],
        .bits = masks[below(seed, PEN_COUNT(masks))],
        .set_bits = below(seed, 6) ? 0 : PEN_MANTISSA_BITS,
    };
}

uint32_t random_datum(uint64_t *seed, const datum_style *style) {
    uint32_t bits = ((uint32_t)test_random(seed) & style->bits & ~PEN_EXPONENT_BITS) | style->set_bits;
    if (below(seed, 100) < style->zero_percent)
        return bits & PEN_SIGN_BIT;
    int exponent = style->centre - style->spread + (int)below(seed, 2 * style->spread + 1);
    return bits | (uint32_t)PEN_MIN(PEN_MAX(exponent, style->lowest), style->highest) << 23;
}

void fill_bank(uint64_t *seed, pen_src_bank *bank, unsigned first, unsigned rows, const datum_style *style) {
    uint64_t live = below(seed, 2) ? ~0ULL : test_random(seed) >> below(seed, 2) & test_random(seed);
    for (unsigned row = first; row < first + rows; row++) {
        uint32_t datums[PEN_ROW_DATUMS] = {0};
        for (unsigned column = 0; live >> row & 1 && column < PEN_ROW_DATUMS; column++)
            datums[column] = random_datum(seed, style) & PEN_DATUM_BITS;
        pen_src_write(bank, row, datums);
    }
}

void fill_dest(uint64_t *seed, pen_dest *dest, unsigned row, bool wide, const datum_style *style) {
    for (unsigned i = 0; i < PEN_DEST_GROUP_ROWS; i++) {
        uint32_t datums[PEN_ROW_DATUMS];
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++)
            datums[column] = random_datum(seed, style);
        pen_dest_write(dest, (row & -PEN_DEST_GROUP_ROWS) + i, wide, datums);
    }
    if (!below(seed, 3))
        dest->flags[pen_dest_group(row, wide)].valid &= test_random(seed);
}

void expect_same_dest(pen_dest *want, pen_dest *got, unsigned row, bool wide, unsigned trial) {
    row &= -PEN_DEST_GROUP_ROWS;
    assert_int_equal(pen_dest_valid(want, row, wide), pen_dest_valid(got, row, wide));
    for (unsigned i = 0; i < PEN_DEST_GROUP_ROWS; i++) {
        uint32_t wanted[PEN_ROW_DATUMS], found[PEN_ROW_DATUMS];
        pen_dest_read(want, row + i, wide, wanted);
        pen_dest_read(got, row + i, wide, found);
        for (unsigned column = 0; column < PEN_ROW_DATUMS; column++) {
            if (wanted[column] != found[column])
                fail_msg("trial %u, %d-bit row %u, column %u: 0x%08x, not 0x%08x", trial, wide ? 32 : 16, i, column,
                         found[column], wanted[column]);
        }
    }
}
