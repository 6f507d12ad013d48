// RMS norm, with one measure, and layer norm, which first measures the mean and takes it off.
#include "device/kernels/row_kernel.h"

PEN_INLINE bool measures_mean(const pen_row_args *args, uint32_t pass) {
    return pass + 1 < args->measures;
}

PEN_INLINE void row_term(const pen_row_args *args, uint32_t pass) {
    if (pass)
        pen_sfpu_sub(x, x, first_figure);
    if (!measures_mean(args, pass))
        pen_sfpu_mul(x, x, x);
}

PEN_INLINE void row_figure(const pen_row_args *args, uint32_t pass) {
    if (measures_mean(args, pass)) {
        divide_by_length(args);
        return;
    }
    pen_sfpu_set(PEN_V1, args->one_over_length);
    pen_sfpu_horner(x, PEN_V1, args->epsilon);
    pen_sfpu_rsqrt(x);
}

PEN_INLINE void row_result(const pen_row_args *args) {
    if (args->measures > 1)
        pen_sfpu_sub(x, x, first_figure);
    pen_sfpu_mul(x, x, last_figure);
}
