// Making the left operand of a product ready for quantized weights, on the SFPU.
#ifndef PEN_KERNELS_QUANTIZED_LEFT_H
#define PEN_KERNELS_QUANTIZED_LEFT_H

#include "device/lib/kernel.h"
#include "hw/quantized.h"

#define LEFT_SCALE 0x1p-64f
_Static_assert(PEN_LEFT_POWER == -64, "the scale is 2 to that power");

// In one pass the matrix unit would cut the left operand to 7 bits, and so shrink every sum. These round PEN_PAIR to
// the nearest instead, by adding and taking away a large multiple of it. They use PEN_T0_PAIR and PEN_T2.
PEN_INLINE void prepare_rounding(void) {
    pen_sfpu_set(PEN_T2, 0x1p17f);
}

PEN_INLINE void round_for_one_pass(void) {
    pen_sfpu_mad(PEN_T0_PAIR, PEN_PAIR, PEN_T2, PEN_PAIR);
    pen_sfpu_msub(PEN_PAIR, PEN_PAIR, PEN_T2, PEN_T0_PAIR);
}

#endif
