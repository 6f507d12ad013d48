// The maximum of taps in Dest, on the SFPU.
#ifndef PEN_KERNELS_CONVOLUTION_MAXIMUM_H
#define PEN_KERNELS_CONVOLUTION_MAXIMUM_H

#include "device/lib/kernel.h"

// Adding zero makes both zeros equal, and every NaN the same positive one, which is ordered above infinity.
PEN_INLINE void load_comparable(pen_vreg to, pen_dst at, bool may_be_nan) {
    pen_sfpu_load(to, at);
    if (may_be_nan)
        pen_sfpu_add(to, to, PEN_ZERO);
}

// Keeps in `rows` rows from `results` on the largest of them and of the taps that follow, each `pitch` rows after the
// last. `pitch`, `taps` and `may_be_nan` are constants, so that all is pushed inline.
PEN_INLINE void keep_largest(pen_dst results, uint32_t rows, uint32_t pitch, uint32_t taps, bool starts,
                             bool may_be_nan) {
    const pen_vreg other = PEN_PAIR_OF(PEN_V2, PEN_V3);
#pragma nounroll
    for (uint32_t aim = pen_offset_instruction(results), end = aim + rows; aim < end; aim += PEN_SFPU_ROWS) {
        pen_push(aim);
        load_comparable(PEN_PAIR, pitch, may_be_nan);
#pragma unroll
        for (uint32_t tap = 2; tap <= taps; tap++) {
            load_comparable(other, tap * pitch, may_be_nan);
            pen_sfpu_order(other, PEN_PAIR);
        }
        if (!starts) {
            pen_sfpu_load(other, 0);
            pen_sfpu_order(other, PEN_PAIR);
        }
        pen_sfpu_store(0, PEN_PAIR);
    }
    pen_push(pen_offset_instruction(0));
}

#endif
