// A row kernel's statistics in Dest, and how they are added up over lanes, groups of rows, and cores.
//
// A row has two statistics. Its centre is the mean or the maximum that is subtracted from each value. Its total is the
// sum of the terms, such as squares or exponentials, and then becomes the scale that multiplies each value.
//
// While a part is measured, each group of 4 rows has a vector for its centres and one for its totals, with 8 lanes for
// each row. A summary packs all 8 groups into one such pair of vectors, with one lane for each row, so that merging
// costs no more for 32 rows than for 4. Folded fragments are all one row, whose statistics fill every lane.
#ifndef PEN_KERNELS_ROW_STATISTICS_H
#define PEN_KERNELS_ROW_STATISTICS_H

#include "device/kernels/rows/parts.h"

// The last slot of the first half of Dest takes both halves' bf16 results, and that of the second the statistics.
enum {
    SLOT_ROWS = 4 * PEN_FACE_ROWS,
    ROUNDED = (DEST_SLOTS - 1) * SLOT_ROWS,
    CENTRES = ROUNDED + PEN_DEST32_HALF_ROWS,
    TOTALS = CENTRES + PEN_SFPU_ODD_COLUMNS,
    FIRSTS = CENTRES + PEN_FACE_ROWS, // what the first pass gathers
    SUMMARY = FIRSTS,                 // from the end of that pass until it is sent
};

// As pen_dst_release, but it clears nothing, so that the statistics last.
PEN_INLINE void release_dest(void) {
    if (PEN_IS_PACK)
        pen_tensix_take(pen_dest_semaphore(), PEN_WAIT_PACKER);
    PEN_SELF->dest_half ^= 1;
}

// The summaries of a strip's parts lie one after another from the start of a half of Dest.
PEN_INLINE pen_dst summary_of(pen_dst first, uint32_t part) {
    return first + part * PEN_SFPU_ROWS;
}

// Corrects the quotient by its remainder, so that the mean of equal values is that value. It overwrites PEN_T0 to T2.
PEN_INLINE void divide_by(pen_vreg sum, const pen_row_length *length) {
    const pen_vreg inverse = PEN_T0, quotient = PEN_T1;
    pen_sfpu_set(inverse, length->inverse);
    pen_sfpu_mul(quotient, sum, inverse);
    pen_sfpu_set(PEN_T2, length->value);
    pen_sfpu_msub(sum, quotient, PEN_T2, sum);
    pen_sfpu_if_equal(sum, __builtin_nanf("")); // the remainder of an infinite sum
    pen_sfpu_set(sum, 0);
    pen_sfpu_end_if();
    pen_sfpu_mad(sum, sum, inverse, quotient);
}

PEN_INLINE void set_neutral(pen_vreg to, bool largest) {
    if (largest)
        pen_sfpu_set(to, -__builtin_inff());
    else
        pen_sfpu_set(to, 0);
}

PEN_INLINE void store_in_groups(pen_dst place, uint32_t rows, pen_vreg value) {
    PEN_FOR_GROUPS_OF (0, rows)
        pen_sfpu_store(place, value);
}

// The groups of other fragments are collected as eight, however few are real.
PEN_INLINE void clear_groups(uint32_t options, pen_dst place, uint32_t rows, bool largest) {
    set_neutral(PEN_V0, largest);
    if (options & PEN_ROW_FOLDED) {
        store_in_groups(place, rows, PEN_V0);
        return;
    }
#pragma unroll
    PEN_FOR_GROUPS (row, PEN_TILE_WIDTH)
        pen_sfpu_store(place + pen_group_at(row), PEN_V0);
}

// For folded fragments: gives every lane of PEN_V0 the sum or the maximum of all the groups' lanes.
PEN_INLINE void reduce_groups(pen_dst place, uint32_t rows, bool largest) {
    set_neutral(PEN_V0, largest);
    PEN_FOR_GROUPS_OF (0, rows) {
        pen_sfpu_load(PEN_V1, place);
        pen_sfpu_gather(PEN_V0, PEN_V1, largest);
    }
    pen_sfpu_reduce_lanes(PEN_V0, largest);
    pen_sfpu_reduce_rows(largest);
}

// The lanes whose place in their row has the bit `distance` take part in trade_lanes, while PEN_V2 is left alone.
PEN_INLINE void choose_lanes(uint32_t distance) {
    pen_sfpu_set_16_bits(PEN_V2, PEN_SFPLOADI_UINT16, 2 * distance);
    PEN_PUSH(SFPAND, .vd = PEN_V2, .vc = PEN_LANE_TIMES_2);
}

PEN_INLINE void trade_lanes(pen_vreg a, pen_vreg b) {
    pen_sfpu_if(PEN_V2, PEN_SFPSETCC_NONZERO);
    PEN_SFPU_PUSH(SFPSWAP, a, b, .mod1 = PEN_SFPSWAP_ALWAYS);
    pen_sfpu_end_if();
}

// `low` and `high` run over the places of the groups that lie `distance` apart, in a binary tree of all eight.
#define FOR_BRANCHES(low, high, place, distance)                                                                \
    _Pragma("unroll") for (uint32_t row = 0, low, high;                                                         \
                           low = (place) + pen_group_at(row),                                                   \
                           high = (place) + pen_group_at(row + (distance)*PEN_SFPU_ROWS), row < PEN_TILE_WIDTH; \
                           row += 2 * (distance)*PEN_SFPU_ROWS)

// Gives each group's lane of PEN_V0 the sum or the maximum of that group's lanes at `place`, which it overwrites.
PEN_INLINE void collect_groups(uint32_t options, pen_dst place, uint32_t rows, bool largest) {
    if (options & PEN_ROW_FOLDED) {
        reduce_groups(place, rows, largest);
        return;
    }
#pragma unroll
    for (uint32_t distance = 1; distance < PEN_SFPU_ROW_LANES; distance *= 2) {
        choose_lanes(distance);
        FOR_BRANCHES (low, high, place, distance) {
            pen_sfpu_load(PEN_V0, low);
            pen_sfpu_load(PEN_V1, high);
            trade_lanes(PEN_V0, PEN_V1);
            pen_sfpu_rotate(PEN_V1, PEN_V1, distance);
            pen_sfpu_gather(PEN_V0, PEN_V1, largest);
            pen_sfpu_store(low, PEN_V0);
        }
    }
}

// The way back: gives all the lanes of each group at `place` its lane of `value`, which is PEN_V0 or PEN_PAIR.
PEN_INLINE void spread_groups(uint32_t options, pen_dst place, uint32_t rows, pen_vreg value) {
    if (options & PEN_ROW_FOLDED) {
        store_in_groups(place, rows, value);
        return;
    }
    pen_sfpu_store(place, value);
#pragma unroll
    for (uint32_t distance = PEN_SFPU_ROW_LANES / 2; distance; distance /= 2) {
        choose_lanes(distance);
        FOR_BRANCHES (low, high, place, distance) {
            pen_sfpu_load(value, low);
            pen_sfpu_rotate(pen_t0(value), value, distance);
            trade_lanes(value, pen_t0(value));
            pen_sfpu_store(low, value);
            pen_sfpu_store(high, pen_t0(value));
        }
    }
}

// Hands the summary to the reader.
PEN_INLINE void pack_summary(void) {
    pen_tile own = pen_cb_reserve(PEN_ROW_SUMMARY);
    pen_dst dst = pen_dst_acquire();
    if (PEN_IS_MATH) {
        pen_sfpu_load(PEN_PAIR, SUMMARY);
        pen_sfpu_store(dst, PEN_PAIR);
    }
    pen_dst_commit();
    pen_pack_tile(own, dst);
    release_dest();
    pen_cb_push(PEN_ROW_SUMMARY);
}

// Leaves the summaries of all the strip's parts in an acquired half of Dest, and returns that.
PEN_INLINE pen_dst load_summaries(const pen_row_args *args, uint32_t round) {
    if (PEN_IS_UNPACK)
        pen_wait_at_least(summaries_semaphore(round), (round / SUMMARY_PAGES + 1) * args->parts);
    pen_tile all = summaries_page(round);
    uint32_t tiles = args->parts * PEN_ROW_SUMMARY_TILES;
    pen_dst dst = pen_dst_acquire();
    FOR_FRAGMENTS (i, tiles, true)
        load_fragment(slot(dst, i / PEN_TILE_WIDTH), all, i, find_fragment(NULL, 1, (tiles - i) * PEN_TILE_WIDTH, true),
                      0);
    return dst;
}

// Leaves the first part's centre in PEN_V0, and the sum or the maximum of the parts' totals in PEN_V1.
PEN_INLINE void merge_totals(const pen_row_args *args, pen_dst summaries, bool largest) {
    pen_sfpu_load(PEN_PAIR, summaries);
    for (uint32_t part = 1, parts = args->parts; part < parts; part++) {
        pen_sfpu_load(PEN_V2, summary_of(summaries, part) + PEN_SFPU_ODD_COLUMNS);
        pen_sfpu_gather(PEN_V1, PEN_V2, largest);
    }
}

// Turns the sum of squares in PEN_V1 into a norm's scale.
PEN_INLINE void invert_deviation(const pen_row_args *args) {
    pen_sfpu_set(PEN_T0, args->length.inverse);
    pen_sfpu_horner(PEN_V1, PEN_T0, args->epsilon);
    pen_sfpu_rsqrt(PEN_V1);
}

#endif
