// Softmax. The first figure is the row's maximum, and the second is 1 over the sum of the exponentials.
#include "device/kernels/row_kernel.h"

PEN_INLINE void exponential(void) {
    pen_sfpu_sub(x, x, first_figure);
    pen_sfpu_mul(x, x, PEN_LOG2_E);
    pen_sfpu_exp2(x);
}

PEN_INLINE void row_term(const pen_row_args *args, uint32_t pass) {
    (void)args;
    if (pass)
        exponential();
}

PEN_INLINE void row_figure(const pen_row_args *args, uint32_t pass) {
    if (pass) {
        pen_sfpu_copy(PEN_V1, x);
        // The sum is at least 1 unless the whole row is masked, and 0 times infinity would then be NaN.
        pen_sfpu_order(PEN_ONE, x);
        pen_sfpu_reciprocal(x);
        pen_sfpu_keep_nan(x, PEN_V1);
    } else if (args->masked) {
        pen_sfpu_if_equal(x, -__builtin_inff());
        pen_sfpu_set(x, 0);
        pen_sfpu_end_if();
    }
}

PEN_INLINE void row_result(const pen_row_args *args) {
    (void)args;
    exponential();
    pen_sfpu_mul(x, x, last_figure);
}
