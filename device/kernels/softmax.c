// Softmax. A part's centre is its own maximum, and its figure makes up for how far that lies below the row's.
#include <float.h>

#include "device/kernels/row.h"

enum {
    ROW_ALWAYS = PEN_ROW_CENTRES | PEN_ROW_LARGEST | PEN_ROW_FROM_TERMS,
    ROW_AT_TIMES = PEN_ROW_RESIDENT | PEN_ROW_KEEPS_TERMS,
};

#include "device/kernels/row_kernel.h"

PEN_INLINE void row_term(uint32_t options, pen_dst centre) {
    (void)options;
    take_off(centre);
    pen_sfpu_exp_of_negative(x);
}

// The terms of a part that is all -infinity are then 0, and not NaN.
PEN_INLINE void row_centre(const pen_row_args *args, uint32_t part) {
    (void)args, (void)part;
    pen_sfpu_at_least(PEN_V0, -FLT_MAX);
}

static const pen_vreg factor = PEN_V0, figure = PEN_V1, largest = PEN_V2, total = PEN_V3;

PEN_INLINE void load_factor(pen_dst summary) {
    pen_sfpu_load(factor, summary);
    pen_sfpu_sub(factor, factor, largest);
    pen_sfpu_exp_of_negative(factor);
}

PEN_INLINE void row_merge(const pen_row_args *args, uint32_t part, pen_dst summaries) {
    uint32_t parts = args->parts;
    pen_sfpu_load(largest, summaries);
    for (uint32_t i = 1; i < parts; i++) {
        pen_sfpu_load(factor, summary_of(summaries, i));
        pen_sfpu_order(factor, largest);
    }
    pen_sfpu_set(total, 0);
    for (uint32_t i = 0; i < parts; i++) {
        load_factor(summary_of(summaries, i));
        pen_sfpu_load(PEN_V4, summary_of(summaries, i) + PEN_SFPU_ODD_COLUMNS);
        pen_sfpu_mad(total, factor, PEN_V4, total);
        if (i == part)
            pen_sfpu_copy(figure, factor);
    }
    // The total is at least 1, unless the whole row is -infinity: 0 times infinity then gives NaN.
    if (args->options & PEN_ROW_MASKED)
        pen_sfpu_order(PEN_ONE, total);
    pen_sfpu_copy(factor, total);
    pen_sfpu_reciprocal(factor);
    pen_sfpu_mul(figure, figure, factor);
    pen_sfpu_keep_nan(figure, total);
    pen_sfpu_load(PEN_V0, summary_of(summaries, part));
}
