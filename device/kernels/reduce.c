// The sum, the mean or the maximum of each row.
#include "device/kernels/row_kernel.h"

PEN_INLINE void row_term(const pen_row_args *args, uint32_t pass) {
    if (takes_largest(args, pass))
        pen_sfpu_settle_nan(x);
}

PEN_INLINE void row_figure(const pen_row_args *args, uint32_t pass) {
    (void)pass;
    if (args->averages)
        divide_by_length(args);
}

PEN_INLINE void row_result(const pen_row_args *args) {
    (void)args;
}
