// Merging the means of a row's parts, and their squares about those means, for both kernels of layer norm.
#ifndef PEN_KERNELS_ROW_MEANS_H
#define PEN_KERNELS_ROW_MEANS_H

#include "device/kernels/rows/statistics.h"

static const pen_vreg mean = PEN_V0, scale = PEN_V1, distance = PEN_V2, sum = PEN_V3, length = PEN_V4;

PEN_INLINE void add_distance(pen_vreg to, pen_dst summary, pen_vreg factor) {
    pen_sfpu_load(distance, summary);
    pen_sfpu_sub(distance, distance, mean);
    pen_sfpu_mad(to, distance, factor, to);
}

// Sums how far each value's part has its mean from `mean`, or the squares of that. Only the last part may be shorter.
PEN_INLINE void sum_distances(const pen_row_args *args, pen_dst summaries, bool squares) {
    pen_dst last = summary_of(summaries, args->parts - 1);
    pen_sfpu_set(sum, 0);
    pen_sfpu_set(PEN_T0, 0);
    for (pen_dst at = summaries; at != last; at = summary_of(at, 1))
        add_distance(sum, at, squares ? distance : PEN_ONE);
    add_distance(PEN_T0, last, squares ? distance : PEN_ONE);
    pen_sfpu_set(length, args->part_lengths[0].value);
    pen_sfpu_mul(sum, sum, length);
    pen_sfpu_set(length, args->part_lengths[1].value);
    pen_sfpu_mad(sum, PEN_T0, length, sum);
}

// Each part's squares are those about its own mean, so its distance from the row's adds to them.
PEN_INLINE void merge_means(const pen_row_args *args, pen_dst summaries) {
    sum_distances(args, summaries, false);
    pen_sfpu_set(PEN_T2, args->length.inverse);
    pen_sfpu_mad(mean, sum, PEN_T2, mean);
    sum_distances(args, summaries, true);
    pen_sfpu_add(scale, scale, sum);
}

#endif
