// Layer norm, whose centre is the mean.
#include "device/kernels/rows/row.h"

enum { ROW_ALWAYS = PEN_ROW_CENTRES, ROW_AT_TIMES = PEN_ROW_RESIDENT | PEN_ROW_WEIGHTED | PEN_ROW_BIASED };

#include "device/kernels/rows/passes.h"

// After the passes, whose own names for registers these would hide.
#include "device/kernels/rows/means.h"

PEN_INLINE void row_add_terms(uint32_t options, pen_dst dst, uint32_t rows) {
    add_squares(options, dst, rows);
}

PEN_INLINE void row_value(pen_dst centre) {
    take_off(centre);
}

PEN_INLINE void row_centre(const pen_row_args *args, uint32_t part) {
    divide_by(PEN_V0, &args->part_lengths[part + 1 == args->parts]);
}

PEN_INLINE void row_merge(const pen_row_args *args, uint32_t part, pen_dst summaries) {
    (void)part;
    merge_totals(args, summaries, false);
    if (args->parts > 1)
        merge_means(args, summaries);
    invert_deviation(args);
}
