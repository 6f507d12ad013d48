// Adding terms to rows of Dest, in vector form. `accumulate` in plain.c is the definition, and this holds for every
// exponent.
#ifndef PEN_EMULATOR_TENSIX_ACCUMULATE_H
#define PEN_EMULATOR_TENSIX_ACCUMULATE_H

#include "emulator/tensix/row_lanes.h"

#include "emulator/tensix/matrix/matrix.h"

enum { TERM_FRACTION_BITS = 10, SPARE_BITS = 13, INFINITE_EXPONENT = 255 };

// value * 2^(exponent - BIAS - TERM_FRACTION_BITS). The value is signed, and zero wherever the exponent is.
typedef struct {
    vu16 exponent, value;
} term;

// A term from an exponent that is `rebias` too large, and so may underflow.
PEN_INLINE term make_term(vu16 exponent, vu16 rebias, vu16 value) {
    exponent = subtract_to_zero16(exponent, rebias);
    return (term){exponent, zero_unless16(value, exponent)};
}

// Sums that have been aligned to their exponent and await normalising.
typedef struct {
    vu16 value, sign, exponent; // the value is signed but may have overflowed; `sign` has its true sign
} sum16;

typedef struct {
    vu32 doubled, exponent;
} sum32;

PEN_INLINE vu16 normalize_bf16(sum16 sum) {
    const uint32_t tie = 1 << 15;
    vu16 magnitude = negate_if16(sum.value, sum.sign);
    vu16 rounded = interleave((int_to_float(low_lanes(magnitude, false)) + tie) >> 16,
                              int_to_float(low_lanes(magnitude, true)) + tie);
    vu16 bits = zero_unless16(rounded + ((sum.exponent - BIAS) << EXPONENT16_SHIFT), rounded);
    bits = min16(subtract_to_zero16(bits, splat16(TERM_FRACTION_BITS << EXPONENT16_SHIFT)), splat16(EXPONENT16));
    return (bits | (sum.sign & SIGN16)) & (vu16)((vi16)bits > MANTISSA16);
}

// Twice the mantissa with its leading one, in the units of a term. It is zero if the exponent is.
PEN_INLINE vu16 doubled_mantissa(vu16 high, vu16 low) {
    vu16 top = ((high & MANTISSA16) | (MANTISSA16 + 1)) << (TERM_FRACTION_BITS - EXPONENT16_SHIFT + 1);
    return zero_unless16(top | low >> (SPARE_BITS - 1), exponent16(high));
}

// The adder rounds twice, first SPARE_BITS lower down. That shows only in a term shifted by more than SPARE_BITS.
PEN_INLINE vu16 align16(term addend, vu16 exponent) {
    vu16 distance = exponent - addend.exponent;
    return shift_rounding16(addend.value + subtract_to_zero16(distance, splat16(SPARE_BITS)), distance);
}

PEN_INLINE sum16 add16(vu16 dest, const term *terms, unsigned count) {
    vu16 dest_exponent = exponent16(dest), exponent = dest_exponent;
    for (size_t i = 0; i < count; i++)
        exponent = max16(exponent, terms[i].exponent);
    vu16 distance = exponent - dest_exponent;
    if (count == 1) // only ELWMUL's exponents can pass 255
        distance = min16(distance, splat16(UINT8_MAX));
    vu16 own = negate_if16(halve_and_shift16(doubled_mantissa(dest, (vu16){0}), distance), dest);
    vu16 first = count > 0 ? align16(terms[0], exponent) : (vu16){0};
    if (count < 2)
        return (sum16){own + first, own + first, exponent};
    vu16 second = align16(terms[1], exponent);
    return (sum16){first + second + own, add_saturating16(add_saturating16(first, second), own), exponent};
}

// Addends are doubled, to keep the bit that rounds them.
PEN_INLINE vu32 round_doubled(vu32 doubled) {
    return (doubled + 1) & ~1U;
}

PEN_INLINE vu32 normalize_fp32(sum32 sum) {
    enum { POINT = 24 };
    vu32 magnitude = absolute32(sum.doubled);
    // Where the conversion must round, a set low bit turns its ties to even into ties away from zero.
    vu32 rounded = int_to_float(magnitude | ((2U << POINT) - 1 - magnitude) >> 31);
    vu32 bits =
        pen_min_u32(rounded + ((sum.exponent - BIAS) << 23), pen_splat32((uint32_t)(INFINITE_EXPONENT + POINT) << 23));
    bits = zero_unless32(bits - (POINT << 23), magnitude);
    return (bits | (sum.doubled & PEN_SIGN_BIT)) & (vu32)((vi32)(PEN_MANTISSA_BITS - bits) >> 31);
}

PEN_INLINE sum32 add32(vu32 dest, const term *terms, unsigned count, bool half) {
    vu32 dest_exponent = (dest & PEN_EXPONENT_BITS) >> 23, exponent = dest_exponent;
    for (unsigned i = 0; i < count; i++)
        exponent = pen_max_u32(exponent, low_half(terms[i].exponent, half));
    vu32 mantissa = zero_unless32(dest << 8 | PEN_SIGN_BIT, dest_exponent);
    vu32 sum = negate_if32(round_doubled(shift_right32(mantissa, exponent + 7 - dest_exponent)), dest);
#pragma GCC unroll 2
    for (unsigned i = 0; i < count; i++) {
        vu32 distance = exponent + (16 - SPARE_BITS - 1) - low_half(terms[i].exponent, half);
        sum += round_doubled(shift_right_signed32(high_half(terms[i].value, half), distance));
    }
    return (sum32){sum, exponent};
}

// Rows of one group of Dest, in either view.
typedef struct {
    uint8_t *first;
    bool wide;
} dest_rows;

PEN_INLINE dest_rows find_dest_rows(pen_dest *dest, unsigned row, bool wide) {
    return (dest_rows){wide ? (uint8_t *)pen_dest_row32(dest, row) : (uint8_t *)pen_dest_row16(dest, row), wide};
}

PEN_INLINE vu16 *slice16(dest_rows rows, size_t row, size_t column) {
    return (vu16 *)(rows.first + (row * PEN_ROW_DATUMS + column) * sizeof(uint16_t));
}

PEN_INLINE vu32 *slice32(dest_rows rows, size_t row, size_t column, bool half) {
    return (vu32 *)(rows.first + (row * PEN_ROW_DATUMS + half_at(column, half)) * sizeof(uint32_t));
}

// `halves` is HALVES for all the rows of a vector, or ROW_HALVES for its first.
PEN_INLINE void accumulate(dest_rows rows, size_t row, size_t column, const term *terms, unsigned count,
                           unsigned halves) {
    vu16 *slice = slice16(rows, row, column);
    if (rows.wide) {
        FOR_EACH_HALF (half, halves) {
            vu32 *wide = slice32(rows, row, column, half);
            *wide = normalize_fp32(add32(*wide, terms, count, half));
        }
    } else if (halves == HALVES) {
        *slice = normalize_bf16(add16(*slice, terms, count));
    } else {
        store_row((uint16_t *)slice, normalize_bf16(add16(load_row((uint16_t *)slice), terms, count)));
    }
}

// In two passes, whose shorter chains let the host overlap more rows.
PEN_INLINE void accumulate_vectors(dest_rows rows, size_t count, size_t column, term terms[][PEN_SUMS]) {
    if (rows.wide) {
        sum32 sums[PEN_BLOCK_ROWS][HALVES];
        for (size_t i = 0; i < count; i++)
            FOR_EACH_HALF (half, HALVES)
                sums[i][half] = add32(*slice32(rows, i * VECTOR_ROWS, column, half), terms[i], PEN_SUMS, half);
        for (size_t i = 0; i < count; i++)
            FOR_EACH_HALF (half, HALVES)
                *slice32(rows, i * VECTOR_ROWS, column, half) = normalize_fp32(sums[i][half]);
    } else {
        sum16 sums[PEN_BLOCK_ROWS];
        for (size_t i = 0; i < count; i++)
            sums[i] = add16(*slice16(rows, i * VECTOR_ROWS, column), terms[i], PEN_SUMS);
        for (size_t i = 0; i < count; i++)
            *slice16(rows, i * VECTOR_ROWS, column) = normalize_bf16(sums[i]);
    }
}

// Readies the rows of `job` for adding to: those that are not valid become zeros. Returns those that adding zero
// might change, and marks them all as valid and settled.
PEN_INLINE unsigned claim_rows(pen_dest *dest, const pen_matrix_job *job, dest_rows rows) {
    unsigned shift = job->dest_row % PEN_DEST_GROUP_ROWS, all = (1U << job->rows) - 1;
    pen_dest_flags *flags = &dest->flags[pen_dest_group(job->dest_row, rows.wide)];
    unsigned invalid = all & ~(flags->valid >> shift), unsettled = all & ~(flags->settled >> shift);
    PEN_FOR_EACH_BIT (row, invalid) {
        FOR_EACH_SLICE(column) {
            if (rows.wide)
                FOR_EACH_HALF (half, ROW_HALVES)
                    *slice32(rows, row, column, half) = (vu32){0};
            else
                store_row((uint16_t *)slice16(rows, row, column), (vu16){0});
        }
    }
    flags->valid |= all << shift;
    flags->settled |= all << shift;
    return unsettled & ~invalid;
}

#endif
