// Softmax. Each part subtracts its own maximum, and its scale makes up for the distance to the row's maximum.
#include <float.h>

#include "device/kernels/rows/row.h"

enum {
    ROW_ALWAYS = PEN_ROW_CENTRES | PEN_ROW_LARGEST | PEN_ROW_FROM_TERMS,
    ROW_AT_TIMES = PEN_ROW_RESIDENT | PEN_ROW_KEEPS_TERMS,
};

#include "device/kernels/rows/passes.h"

PEN_INLINE void row_value(pen_dst centre) {
    take_off(centre);
    pen_sfpu_exp_of_negative(x, false);
}

// With the coefficients held, no register is left for a sum, so the first pair's terms are loaded again.
PEN_INLINE void row_add_terms(uint32_t options, pen_dst dst, uint32_t rows) {
    (void)options;
    pen_sfpu_hold_exp();
    PEN_FOR_GROUPS_OF (dst, rows) {
        PEN_FOR_GROUP_PAIRS (at) {
            pen_sfpu_load(x, at);
            take_off(CENTRES - dst);
            pen_sfpu_exp_of_negative(x, true);
            if (at == 0)
                pen_sfpu_store(at, x);
        }
        pen_sfpu_load(PEN_T0_PAIR, 0);
        pen_sfpu_add(PEN_T0_PAIR, PEN_T0_PAIR, x);
        pen_sfpu_load(PEN_T1, TOTALS - dst);
        pen_sfpu_add(PEN_T0, PEN_T0, PEN_V3);
        pen_sfpu_store(PEN_FACE_ROWS, PEN_V0);
        pen_sfpu_add(PEN_T1, PEN_T1, PEN_T0);
        pen_sfpu_store(PEN_FACE_ROWS + PEN_SFPU_ODD_COLUMNS, PEN_V1);
        pen_sfpu_store(TOTALS - dst, PEN_T1);
    }
    pen_sfpu_release_exp();
}

// The terms of a part that is all -infinity are then 0, and not NaN.
PEN_INLINE void row_centre(const pen_row_args *args, uint32_t part) {
    (void)args, (void)part;
    pen_sfpu_at_least(PEN_V0, -FLT_MAX);
}

static const pen_vreg factor = PEN_V0, scale = PEN_V1, largest = PEN_V2, total = PEN_V3;

// Replaces each part's centre by e to the power of how far it lies below the largest, for two parts at a time.
PEN_INLINE void make_factors(uint32_t parts, pen_dst summaries) {
    pen_dst last = summary_of(summaries, parts - 1);
    pen_sfpu_load(largest, last);
    for (pen_dst at = summaries; at != last; at = summary_of(at, 1)) {
        pen_sfpu_load(PEN_V0, at);
        pen_sfpu_order(PEN_V0, largest);
    }
    for (pen_dst at = summaries; at <= last; at = summary_of(at, 2)) {
        pen_dst other = pen_min(summary_of(at, 1), last);
        pen_sfpu_load(PEN_V0, at);
        pen_sfpu_load(PEN_V1, other);
        pen_sfpu_sub(x, x, largest);
        pen_sfpu_exp_of_negative(x, false);
        pen_sfpu_store(at, PEN_V0);
        pen_sfpu_store(other, PEN_V1);
    }
}

PEN_INLINE void row_merge(const pen_row_args *args, uint32_t part, pen_dst summaries) {
    uint32_t parts = args->parts;
    pen_sfpu_load(PEN_V0, summary_of(summaries, part));
    pen_sfpu_store(CENTRES, PEN_V0);
    make_factors(parts, summaries);
    pen_sfpu_set(total, 0);
    for (uint32_t i = 0; i < parts; i++) {
        pen_sfpu_load(x, summary_of(summaries, i));
        pen_sfpu_mad(total, PEN_V0, PEN_V1, total);
    }
    pen_sfpu_load(scale, summary_of(summaries, part));
    // The total is at least 1, unless the whole row is -infinity: 0 times infinity then gives NaN.
    if (args->options & PEN_ROW_MASKED)
        pen_sfpu_order(PEN_ONE, total);
    pen_sfpu_copy(factor, total);
    pen_sfpu_reciprocal(factor);
    pen_sfpu_mul(scale, scale, factor);
    pen_sfpu_load(PEN_V0, CENTRES);
}
