// The sum, the mean or the maximum of each row.
#include "device/kernels/rows/row.h"

enum { ROW_ALWAYS = PEN_ROW_REDUCES, ROW_AT_TIMES = PEN_ROW_LARGEST };

#include "device/kernels/rows/passes.h"

PEN_INLINE void row_add_terms(uint32_t options, pen_dst dst, uint32_t rows) {
    gather_values(options, TOTALS, dst, rows);
}

PEN_INLINE void row_value(pen_dst centre) {
    (void)centre;
}

PEN_INLINE void row_centre(const pen_row_args *args, uint32_t part) {
    (void)args, (void)part;
}

PEN_INLINE void row_merge(const pen_row_args *args, uint32_t part, pen_dst summaries) {
    (void)part;
    merge_totals(args, summaries, args->options & PEN_ROW_LARGEST);
    if (args->options & PEN_ROW_AVERAGES)
        divide_by(PEN_V1, &args->length);
}
