// pen_fma on a whole register. The host's IEEE arithmetic gives the same bits for most values, so each form computes
// that, checks that every lane was such a value, and otherwise repeats the work in integers.
#ifndef PEN_EMULATOR_SFPU_MAD_H
#define PEN_EMULATOR_SFPU_MAD_H

#include "emulator/tensix/sfpu/lanes.h"

// Any values at all, in mad_simd.c.
void PEN_SIMD_NAME(pen_sfpu_general_mad)(lanes *result, const lanes *a, const lanes *b, const lanes *c);

#define BINADE PEN_F32_HIDDEN_BIT // adding it to an fp32 bit pattern doubles the value

// From 2^-99 up, a denormal term is less than a quarter of the result's last bit, and flushing it changes nothing.
#define LEAST_SAFE_RESULT ((PEN_F32_BIAS - 99) * BINADE)
#define GREATEST_SAFE_FUSED_RESULT ((PEN_F32_MAX_EXPONENT - 1) * BINADE - 1)

// The extremes of magnitudes seen, each less one so that zero is never the least.
typedef struct {
    vu32 least_input, least_result, greatest_result;
} extremes;

PEN_INLINE extremes no_extremes(void) {
    return (extremes){.least_input = pen_splat32(UINT32_MAX), .least_result = pen_splat32(UINT32_MAX)};
}

PEN_INLINE void note_input(extremes *seen, vu32 x) {
    seen->least_input = pen_min_u32(seen->least_input, magnitude(x) - 1);
}

PEN_INLINE void note_result(extremes *seen, vu32 x) {
    seen->least_result = pen_min_u32(seen->least_result, magnitude(x) - 1);
    seen->greatest_result = pen_max_u32(seen->greatest_result, magnitude(x));
}

// Lanes that saw a denormal input, or a result that is tiny or above `limit`.
PEN_INLINE vi32 out_of_range(extremes seen, uint32_t limit) {
    return (seen.least_input < BINADE - 1) | (seen.least_result < LEAST_SAFE_RESULT - 1) |
           ((vi32)seen.greatest_result > (int32_t)limit);
}

// 1 * b + c. The product is exact, and then three extra bits make the adder IEEE's.
PEN_INLINE bool host_add(lanes *result, const lanes *b, const lanes *c) {
    extremes seen = no_extremes();
    EACH_PART(i) {
        result->part[i] = (vu32)((vf32)b->part[i] + (vf32)c->part[i]);
        note_result(&seen, result->part[i]);
    }
    return !pen_sign_bits32(out_of_range(seen, PEN_F32_EXPONENT));
}

// a * b + 0. The sticky bit makes the two roundings one.
PEN_INLINE bool host_multiply(lanes *result, const lanes *a, const lanes *b) {
    extremes seen = no_extremes();
    EACH_PART(i) {
        result->part[i] = (vu32)((vf32)a->part[i] * (vf32)b->part[i] + 0.0F);
        note_input(&seen, a->part[i]);
        note_input(&seen, b->part[i]);
        note_result(&seen, result->part[i]);
    }
    return !pen_sign_bits32(out_of_range(seen, PEN_F32_EXPONENT));
}

#ifdef PEN_HAS_FUSED_MAD
// The sticky bit stands in for all that is dropped, as long as only the product has one and the sum does not cancel
// down to it: c is zero or at least a quarter of the product, and the result is at least half of each.
PEN_INLINE bool host_mad(lanes *result, const lanes *a, const lanes *b, const lanes *c) {
    extremes seen = no_extremes();
    vi32 unsafe = {0};
    EACH_PART(i) {
        vu32 sum = (vu32)pen_fused_mad((vf32)a->part[i], (vf32)b->part[i], (vf32)c->part[i]);
        vu32 product = (vu32)((vf32)magnitude(a->part[i]) * (vf32)magnitude(b->part[i]));
        vu32 addend = magnitude(c->part[i]);
        note_input(&seen, a->part[i]);
        note_input(&seen, b->part[i]);
        note_input(&seen, c->part[i]);
        note_result(&seen, sum);
        // Each difference is negative when its condition fails. Zero less one has no sign and is the greatest.
        unsafe |= (vi32)(magnitude(addend - 1) - pen_max_u32(product, pen_splat32(2 * BINADE)) + 2 * BINADE);
        unsafe |= (vi32)(magnitude(sum) + BINADE - pen_max_u32(product, addend));
        unsafe |= sum == PEN_F32_SIGN; // a product that underflows must not give its sign to +0
        result->part[i] = sum;
    }
    return !pen_sign_bits32(unsafe | out_of_range(seen, GREATEST_SAFE_FUSED_RESULT));
}
#else
PEN_INLINE bool host_mad(lanes *result, const lanes *a, const lanes *b, const lanes *c) {
    (void)result, (void)a, (void)b, (void)c;
    return false;
}
#endif

#endif
