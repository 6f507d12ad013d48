// The routines of the functions in PEN_FUNCTIONS, and the pieces that they share.
#ifndef PEN_OPS_EXPRESSION_FUNCTIONS_H
#define PEN_OPS_EXPRESSION_FUNCTIONS_H

#include <math.h>

#include "ops/expression/sfpu_code.h"
#include "penrose/function.h"

// A routine adds the code for a function of x[0], x[1] and so on, which have the type `type`: PEN_FP32, PEN_INT32 or
// PEN_UINT32, or for the functions of bits and truths PEN_BOOL.
#define PEN_ROUTINE(name) \
    value pen_build_##name(pen_sfpu_code *c, __attribute__((unused)) pen_format type, const value *x)

#define PEN_DECLARE_ROUTINE(constant, name, operands, types) \
    value pen_build_##name(pen_sfpu_code *c, pen_format type, const value *x);
PEN_FUNCTIONS(PEN_DECLARE_ROUTINE)

typedef struct {
    value (*build)(pen_sfpu_code *c, pen_format type, const value *x);
    pen_function_types types;
} pen_routine_row;

extern const pen_routine_row pen_routines[PEN_FUNCTION_COUNT];

// Calls another function's routine.
#define BUILD(name, type, ...) pen_build_##name(c, type, (const value[]){__VA_ARGS__})

// Between any two of the four types.
value pen_build_conversion(pen_sfpu_code *c, value x, pen_format from, pen_format to);

// To nearest even. The lower 16 bits of the result are left over.
value pen_build_bf16_rounding(pen_sfpu_code *c, value x);

// The whole part of a float from 0 to under 2^32.
value pen_build_natural(pen_sfpu_code *c, value x);

// For an x from 2^-126 to 2^100 in size: 1 / x to about an ulp, and a / x, which is exact if fp32 holds the quotient.
value pen_build_plain_reciprocal(pen_sfpu_code *c, value x);
value pen_build_plain_quotient(pen_sfpu_code *c, value a, value x);

// x = 2^exponent * significand, which lies in [sqrt(1/2), sqrt(2)).
typedef struct {
    value exponent, significand;
    value exponent_bits; // the exponent as an integer, in its place in a float
} pen_split_float;
pen_split_float pen_build_split(pen_sfpu_code *c, value x);

// e^(high + low), where `low` is small and the sum lies in [-100, 89]. `low` may be no value.
value pen_build_exp_of_sum(pen_sfpu_code *c, value high, value low);

// ln 2 in two parts. The first times any exponent is exact.
#define LN_2_HIGH 0x1.62p-1f
#define LN_2_LOW 0x1.c85fdfp-10f

// A float's first 12 significant bits. The product of two such numbers is exact.
static inline value upper_12_bits(pen_sfpu_code *c, value x) {
    return bit_and(c, x, bits(c, 0xFFFFF000));
}

// With -0 as 0, so that the order of sign and magnitude is that of the numbers, and NaN lies above all.
static inline value comparable(pen_sfpu_code *c, value x) {
    if (!is_constant(c, x))
        return add(c, x, number(c, 0));
    float constant = pen_f32_from_bits(bits_of(c, x));
    return isnan(constant) ? bits(c, QUIET_NAN) : isnormal(constant) || isinf(constant) ? x : number(c, 0);
}

#endif
