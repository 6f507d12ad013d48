// Layer norm, whose centre is the mean.
#include "device/kernels/row.h"

enum { ROW_ALWAYS = PEN_ROW_CENTRES, ROW_AT_TIMES = PEN_ROW_RESIDENT | PEN_ROW_WEIGHTED | PEN_ROW_BIASED };

#include "device/kernels/row_kernel.h"

PEN_INLINE void row_term(uint32_t options, pen_dst centre) {
    (void)options;
    take_off(centre);
    pen_sfpu_mul(x, x, x);
}

PEN_INLINE void row_centre(const pen_row_args *args, uint32_t part) {
    divide_by(PEN_V0, part_length(args, part));
}

static const pen_vreg mean = PEN_V0, figure = PEN_V1, distance = PEN_V2, weighted = PEN_V3, sum = PEN_V4;

// How far a part's mean lies from `mean`, and that times the part's length.
PEN_INLINE void load_distance(const pen_row_args *args, uint32_t part, pen_dst summaries) {
    pen_sfpu_load(distance, summary_of(summaries, part));
    pen_sfpu_sub(distance, distance, mean);
    pen_sfpu_set(weighted, part_length(args, part)->value);
    pen_sfpu_mul(weighted, weighted, distance);
}

// Each part's squares are those about its own mean, so its distance from the row's adds to them.
PEN_INLINE void merge_means(const pen_row_args *args, pen_dst summaries) {
    pen_sfpu_set(sum, 0);
    for (uint32_t part = 1; part < args->parts; part++) {
        load_distance(args, part, summaries);
        pen_sfpu_add(sum, sum, weighted);
    }
    pen_sfpu_set(PEN_T2, args->length.inverse);
    pen_sfpu_mad(mean, sum, PEN_T2, mean);
    for (uint32_t part = 0; part < args->parts; part++) {
        load_distance(args, part, summaries);
        pen_sfpu_mad(figure, weighted, distance, figure);
    }
}

PEN_INLINE void row_merge(const pen_row_args *args, uint32_t part, pen_dst summaries) {
    (void)part;
    merge_totals(args, summaries, false);
    if (args->parts > 1)
        merge_means(args, summaries);
    invert_deviation(args);
}
