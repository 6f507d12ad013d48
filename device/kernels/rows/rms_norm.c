// RMS norm, which has no centre.
#include "device/kernels/rows/row.h"

enum { ROW_ALWAYS = 0, ROW_AT_TIMES = PEN_ROW_RESIDENT | PEN_ROW_WEIGHTED };

#include "device/kernels/rows/passes.h"

PEN_INLINE void row_add_terms(uint32_t options, pen_dst dst, uint32_t rows) {
    add_squares(options, dst, rows);
}

PEN_INLINE void row_value(pen_dst centre) {
    (void)centre;
}

PEN_INLINE void row_centre(const pen_row_args *args, uint32_t part) {
    (void)args, (void)part;
}

PEN_INLINE void row_merge(const pen_row_args *args, uint32_t part, pen_dst summaries) {
    (void)part;
    merge_totals(args, summaries, false);
    invert_deviation(args);
}
