// pen_fma on a whole register. The host's IEEE arithmetic gives the same bits for most values, so each form computes
// that, checks that every lane was such a value, and otherwise repeats the work in integers.
#ifndef PEN_EMULATOR_SFPU_MAD_H
#define PEN_EMULATOR_SFPU_MAD_H

#include "emulator/tensix/sfpu/lanes.h"

// a * b + c, each PARTS vectors. `negate` has SFPMAD's NEGATE bits.
typedef struct {
    const vu32 *a, *b, *c;
    unsigned negate;
} terms;

PEN_INLINE vu32 b_of(terms t, unsigned part) {
    return t.b[part] ^ (t.negate & PEN_SFPMAD_NEGATE_VB ? PEN_F32_SIGN : 0);
}

PEN_INLINE vu32 c_of(terms t, unsigned part) {
    return t.c[part] ^ (t.negate & PEN_SFPMAD_NEGATE_VC ? PEN_F32_SIGN : 0);
}

// Any values at all, in mad_simd.c.
void PEN_SIMD_NAME(pen_sfpu_general_mad)(lanes *result, const terms *t);

#define BINADE PEN_F32_HIDDEN_BIT // adding it to an fp32 bit pattern doubles the value

// From 2^-99 up, a denormal term is less than a quarter of the result's last bit, and flushing it changes nothing.
#define LEAST_SAFE_RESULT ((PEN_F32_BIAS - 99) * BINADE)

// The checks below gather differences whose sign is set when a condition fails.
typedef struct {
    vu32 least;    // the least magnitude, less one so that zero is never the least
    vu32 greatest; // magnitude
} extremes;

PEN_INLINE extremes no_extremes(void) {
    return (extremes){.least = pen_splat32(INT32_MAX)};
}

PEN_INLINE void note(extremes *seen, vu32 x) {
    seen->least = pen_min_u32(seen->least, magnitude(x) - 1);
    seen->greatest = pen_max_u32(seen->greatest, magnitude(x));
}

PEN_INLINE vu32 too_small(extremes seen, uint32_t least) {
    return seen.least - (least - 1);
}

PEN_INLINE vu32 too_large(extremes seen, uint32_t greatest) {
    return greatest - seen.greatest;
}

PEN_INLINE bool none_failed(vu32 checks) {
    return !pen_sign_bits32((vi32)checks);
}

// a is 1. The product is exact, and then three extra bits make the adder IEEE's.
PEN_INLINE bool host_add(lanes *result, terms t) {
    extremes sums = no_extremes();
    EACH_PART(i) {
        result->part[i] = (vu32)((vf32)b_of(t, i) + (vf32)c_of(t, i));
        note(&sums, result->part[i]);
    }
    return none_failed(too_small(sums, LEAST_SAFE_RESULT) | too_large(sums, PEN_F32_EXPONENT));
}

// c is +0. The sticky bit makes the two roundings one.
PEN_INLINE bool host_multiply(lanes *result, terms t) {
    extremes seen = no_extremes();
    EACH_PART(i) {
        result->part[i] = (vu32)((vf32)t.a[i] * (vf32)b_of(t, i) + 0.0F);
        note(&seen, t.a[i]);
        note(&seen, t.b[i]);
        note(&seen, result->part[i]);
    }
    return none_failed(too_small(seen, LEAST_SAFE_RESULT) | too_large(seen, PEN_F32_EXPONENT));
}

#ifdef PEN_HAS_FUSED_MAD
// A step of Horner's rule, which meets the conditions of host_any_mad and is cheaper to recognise: the product is less
// than half of c. Equal is not enough, since the exact product may lie above the rounded one. No input passes 2^32 and
// c is above 2^-60, so a denormal factor cannot matter.
PEN_INLINE bool host_small_mad(lanes *result, terms t) {
    vu32 greatest = {0}, checks = {0};
    EACH_PART(i) {
        vu32 a = magnitude(t.a[i]), b = magnitude(t.b[i]), c = magnitude(t.c[i]);
        vu32 product = pen_max_u32((vu32)((vf32)a * (vf32)b), pen_splat32((PEN_F32_BIAS - 61) * BINADE));
        checks |= c - (BINADE + 1) - product;
        greatest = pen_max_u32(greatest, pen_max_u32(pen_max_u32(a, b), c));
        result->part[i] = (vu32)pen_fused_mad((vf32)t.a[i], (vf32)b_of(t, i), (vf32)c_of(t, i));
    }
    return none_failed(checks | ((PEN_F32_BIAS + 32) * BINADE - greatest));
}

// The sticky bit stands in for all that is dropped, as long as only the product has one and the sum does not cancel
// down to it: c is zero or at least a quarter of the product, and the result is at least half of each. A product that
// overflows fails the second test, or gives Inf or NaN.
PEN_INLINE bool host_any_mad(lanes *result, terms t) {
    extremes inputs = no_extremes(), sums = no_extremes();
    vu32 checks = {0};
    EACH_PART(i) {
        vu32 sum = (vu32)pen_fused_mad((vf32)t.a[i], (vf32)b_of(t, i), (vf32)c_of(t, i));
        vu32 product = (vu32)((vf32)magnitude(t.a[i]) * (vf32)magnitude(t.b[i])), addend = magnitude(t.c[i]);
        note(&inputs, t.a[i]);
        note(&inputs, t.b[i]);
        note(&inputs, t.c[i]);
        note(&sums, sum);
        checks |= pen_min_u32(addend - 1, pen_splat32(PEN_F32_EXPONENT - 2 * BINADE)) + 2 * BINADE - product;
        checks |= magnitude(sum) + BINADE - pen_max_u32(product, addend);
        checks |= (vu32)(sum == PEN_F32_SIGN); // a product that underflows must not give its sign to +0
        result->part[i] = sum;
    }
    return none_failed(checks | too_small(inputs, BINADE) | too_small(sums, LEAST_SAFE_RESULT) |
                       too_large(sums, PEN_F32_EXPONENT - BINADE - 1));
}
#else
PEN_INLINE bool host_any_mad(lanes *result, terms t) {
    (void)result, (void)t;
    return false;
}
#define host_small_mad host_any_mad
#endif

#endif
