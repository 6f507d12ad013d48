// What a row-wise kernel knows of its rows, and how that is added up over lanes, groups and cores.
//
// Each group of 4 rows has a pair of vectors in Dest: the centre, and the total that becomes the figure. The summary is
// one such pair for all the groups, with a lane of each row for each group, so that merging costs the same for 32 rows
// as for 4. Folded patches are all one row, and every lane of their summary has it.
#ifndef PEN_KERNELS_ROW_FIGURES_H
#define PEN_KERNELS_ROW_FIGURES_H

#include "device/kernels/row_mover.h"

// The last slot of the first half of Dest takes both halves' bf16 results, and that of the second the figures.
enum {
    SLOT_ROWS = 4 * PEN_FACE_ROWS,
    ROUNDED = (DEST_SLOTS - 1) * SLOT_ROWS,
    CENTRES = ROUNDED + PEN_DEST32_HALF_ROWS,
    TOTALS = CENTRES + PEN_SFPU_ODD_COLUMNS,
    SUMMARY = CENTRES + PEN_FACE_ROWS,
};

// As pen_dst_release, but it clears nothing, so that the figures last.
PEN_INLINE void release_dest(void) {
    if (PEN_IS_PACK)
        pen_tensix_take(pen_dest_semaphore(), PEN_WAIT_PACKER);
    PEN_SELF->dest_half ^= 1;
}

// The summaries of a line's parts lie one after another from the start of a half of Dest.
PEN_INLINE pen_dst summary_of(pen_dst first, uint32_t part) {
    return first + part * PEN_SFPU_ROWS;
}

PEN_INLINE const pen_row_length *part_length(const pen_row_args *args, uint32_t part) {
    return &args->part_lengths[part + 1 == args->parts];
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

// `place` is CENTRES or TOTALS.
PEN_INLINE void store_in_groups(pen_dst place, uint32_t rows, pen_vreg value) {
    PEN_FOR_GROUPS_OF (0, rows)
        pen_sfpu_store(place, value);
}

// For folded patches: gives every lane of PEN_V0 the sum or the maximum of all the groups' lanes.
PEN_INLINE void reduce_groups(pen_dst place, uint32_t rows, bool largest) {
    set_neutral(PEN_V0, largest);
    PEN_FOR_GROUPS_OF (0, rows) {
        pen_sfpu_load(PEN_V1, place);
        pen_sfpu_gather(PEN_V0, PEN_V1, largest);
    }
    pen_sfpu_reduce_lanes(PEN_V0, largest);
    pen_sfpu_reduce_rows(largest);
}

// Makes the summary from the centres and the lanes' totals.
PEN_INLINE void summarize(uint32_t options, uint32_t rows, bool largest) {
    const pen_vreg centre = PEN_V1, total = PEN_V0, lanes = PEN_V2;
    if (options & PEN_ROW_FOLDED) {
        reduce_groups(TOTALS, rows, largest);
        pen_sfpu_load(centre, CENTRES);
        pen_sfpu_store(SUMMARY, PEN_PAIR_OF(centre, total));
        return;
    }
    pen_sfpu_lane_columns(lanes);
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_load(PEN_PAIR_OF(centre, total), CENTRES + pen_group_at(row));
        pen_sfpu_reduce_lanes(total, largest);
        pen_sfpu_if_at_least(lanes, row / PEN_SFPU_ROWS * 2, PEN_T2);
        pen_sfpu_store(SUMMARY, PEN_PAIR_OF(centre, total));
        pen_sfpu_end_if();
    }
}

// Leaves the summaries of all the line's parts in an acquired half of Dest, and returns that.
PEN_INLINE pen_dst gather_summaries(const pen_row_args *args) {
    if (args->parts == 1)
        return SUMMARY;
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

    pen_tile all = pen_cb_wait(PEN_ROW_SUMMARIES);
    uint32_t tiles = args->parts * PEN_ROW_SUMMARY_TILES;
    dst = pen_dst_acquire();
    FOR_PATCHES (i, tiles, true)
        load_patch(slot(dst, i / PEN_TILE_WIDTH), all, i, find_patch(NULL, 1, (tiles - i) * PEN_TILE_WIDTH, true), 0);
    pen_cb_pop(PEN_ROW_SUMMARIES);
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

// Turns the sum of squares in PEN_V1 into a norm's figure.
PEN_INLINE void invert_deviation(const pen_row_args *args) {
    pen_sfpu_set(PEN_T0, args->length.inverse);
    pen_sfpu_horner(PEN_V1, PEN_T0, args->epsilon);
    pen_sfpu_rsqrt(PEN_V1);
}

// Gives each group its lane of PEN_PAIR, in all the lanes of its centre and its figure.
PEN_INLINE void spread_figures(uint32_t options, uint32_t rows) {
    const pen_vreg lanes = PEN_V2;
    if (options & PEN_ROW_FOLDED || rows <= PEN_SFPU_ROWS) {
        store_in_groups(CENTRES, rows, PEN_PAIR);
        return;
    }
    pen_sfpu_store(SUMMARY, PEN_PAIR);
    pen_sfpu_lane_columns(lanes);
    PEN_FOR_GROUPS (row, rows) {
        pen_sfpu_set(PEN_PAIR, 0);
        pen_sfpu_if(lanes, PEN_SFPSETCC_ZERO);
        pen_sfpu_load(PEN_PAIR, SUMMARY);
        pen_sfpu_end_if();
        PEN_PUSH(SFPIADD, .vd = lanes, .vc = lanes, .imm12 = -2, .mod1 = PEN_SFPIADD_IMM | PEN_SFPIADD_CC_NONE);
        pen_sfpu_row_sum(PEN_PAIR);
        pen_sfpu_store(CENTRES + pen_group_at(row), PEN_PAIR);
    }
}

#endif
