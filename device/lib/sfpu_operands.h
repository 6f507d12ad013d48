// C turns a number into a pen_vreg, and a pen_vreg into a number, without a word. These macros wrap the SFPU's
// functions in users' kernels, so that either is a compile error, as is a result in a register that can only be read.
#ifndef PEN_LIB_SFPU_OPERANDS_H
#define PEN_LIB_SFPU_OPERANDS_H

#include "device/lib/sfpu_math.h"

#define PEN_CHECKED(x, condition, message)                                             \
    ({                                                                                 \
        _Static_assert(__builtin_constant_p(condition) ? (condition) : true, message); \
        (x);                                                                           \
    })

#define PEN_IS_FLOAT(x) _Generic((x), float : true, double : true, default : false)
#define PEN_IS_NUMERAL(text) ((text)[0] == '-' || ((text)[0] >= '0' && (text)[0] <= '9'))
#define PEN_NAMES_REGISTER(text) \
    (__builtin_strncmp(text, "PEN_V", 5) == 0 || __builtin_strncmp(text, "PEN_ONE", 8) == 0)
#define PEN_IS_READ_ONLY(x) ((uint32_t)(x) % (1u << PEN_VREG_BITS) > PEN_T2)

#define PEN_READ(x)                                         \
    PEN_CHECKED(x, !PEN_IS_FLOAT(x) && !PEN_IS_NUMERAL(#x), \
                "this operand must be a register: put the number in one with pen_sfpu_set")
#define PEN_WRITTEN(x) \
    PEN_CHECKED(x, !PEN_IS_FLOAT(x) && !PEN_IS_READ_ONLY(x), "the result must go to a register that can be written")
#define PEN_NUMBER(x) PEN_CHECKED(x, !PEN_NAMES_REGISTER(#x), "this operand must be a number, not a register")

#define pen_sfpu_load(to, at) pen_sfpu_load(PEN_WRITTEN(to), at)
#define pen_sfpu_store(at, from) pen_sfpu_store(at, PEN_READ(from))
#define pen_sfpu_set(to, value) pen_sfpu_set(PEN_WRITTEN(to), PEN_NUMBER(value))
#define pen_sfpu_copy(to, from) pen_sfpu_copy(PEN_WRITTEN(to), PEN_READ(from))
#define pen_sfpu_negate(to, from) pen_sfpu_negate(PEN_WRITTEN(to), PEN_READ(from))
#define pen_sfpu_abs(to, from) pen_sfpu_abs(PEN_WRITTEN(to), PEN_READ(from))
#define pen_sfpu_mad(to, a, b, c) pen_sfpu_mad(PEN_WRITTEN(to), PEN_READ(a), PEN_READ(b), PEN_READ(c))
#define pen_sfpu_msub(to, a, b, c) pen_sfpu_msub(PEN_WRITTEN(to), PEN_READ(a), PEN_READ(b), PEN_READ(c))
#define pen_sfpu_mul(to, a, b) pen_sfpu_mul(PEN_WRITTEN(to), PEN_READ(a), PEN_READ(b))
#define pen_sfpu_add(to, a, b) pen_sfpu_add(PEN_WRITTEN(to), PEN_READ(a), PEN_READ(b))
#define pen_sfpu_sub(to, a, b) pen_sfpu_sub(PEN_WRITTEN(to), PEN_READ(a), PEN_READ(b))
#define pen_sfpu_order(low, high) pen_sfpu_order(PEN_READ(low), PEN_READ(high))
#define pen_sfpu_add_to(to, from) pen_sfpu_add_to(PEN_WRITTEN(to), PEN_READ(from))
#define pen_sfpu_subtract_from(to, from) pen_sfpu_subtract_from(PEN_WRITTEN(to), PEN_READ(from))
#define pen_sfpu_shift(to, from, amount) pen_sfpu_shift(PEN_WRITTEN(to), PEN_READ(from), PEN_NUMBER(amount))
#define pen_sfpu_mul_short(x, factor) pen_sfpu_mul_short(PEN_WRITTEN(x), PEN_NUMBER(factor))
#define pen_sfpu_add_short(x, addend) pen_sfpu_add_short(PEN_WRITTEN(x), PEN_NUMBER(addend))
#define pen_sfpu_at_least(x, least) pen_sfpu_at_least(PEN_WRITTEN(x), PEN_NUMBER(least))
#define pen_sfpu_at_most(x, most) pen_sfpu_at_most(PEN_WRITTEN(x), PEN_NUMBER(most))
#define pen_sfpu_if_equal(x, value) pen_sfpu_if_equal(PEN_READ(x), PEN_NUMBER(value))
#define pen_sfpu_horner(sum, x, coefficient) pen_sfpu_horner(PEN_WRITTEN(sum), PEN_READ(x), PEN_NUMBER(coefficient))

#endif
