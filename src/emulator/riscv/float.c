// Integer arithmetic throughout, so that the host's rounding and denormal modes do not matter.
#include "emulator/riscv/float.h"

#include "base/arith.h"
#include "emulator/common/fma.h"

#define QUIET_BIT (PEN_F32_HIDDEN_BIT >> 1)

static uint32_t magnitude(uint32_t a) {
    return a & ~PEN_F32_SIGN;
}

static bool is_nan(uint32_t a) {
    return magnitude(a) > PEN_F32_EXPONENT;
}

// Orders as the numbers do, with both zeros at 0.
static int32_t rank(uint32_t a) {
    return a & PEN_F32_SIGN ? -(int32_t)magnitude(a) : (int32_t)a;
}

static uint32_t min_or_max(uint32_t a, uint32_t b, bool max) {
    if (is_nan(a) || is_nan(b))
        return !is_nan(a) ? a : !is_nan(b) ? b : PEN_F32_NAN;
    bool a_is_less = rank(a) == rank(b) ? a > b : rank(a) < rank(b); // -0 is below +0 here
    return a_is_less == max ? b : a;
}

static uint32_t classify(uint32_t a) {
    enum { POSITIVE_ZERO = 4, SIGNALLING_NAN = 8, QUIET_NAN = 9 };
    if (is_nan(a))
        return 1U << (a & QUIET_BIT ? QUIET_NAN : SIGNALLING_NAN);
    // The bits go outwards from the zeros: denormal, normal, infinite.
    uint32_t size = magnitude(a);
    unsigned distance = (size > 0) + (size >= PEN_F32_HIDDEN_BIT) + (size == PEN_F32_EXPONENT);
    return 1U << (a & PEN_F32_SIGN ? POSITIVE_ZERO - 1 - distance : POSITIVE_ZERO + distance);
}

// value / 2^bits, ties to even.
static uint64_t shift_rounding(uint64_t value, unsigned bits) {
    return (value + (1ULL << (bits - 1)) - 1 + (value >> bits & 1)) >> bits;
}

static uint32_t to_integer(uint32_t a, int64_t lowest, int64_t highest) {
    enum { FRACTION_BITS = 25, PAST_32_BITS = 33 };
    if (is_nan(a))
        return (uint32_t)highest;
    int exponent = (int)(magnitude(a) >> PEN_F32_MANTISSA_BITS) - PEN_F32_BIAS;
    if (exponent < -1)
        return 0;
    uint64_t significand = PEN_F32_HIDDEN_BIT | (a & PEN_F32_MANTISSA);
    uint64_t fixed = significand << (PEN_MIN(exponent, PAST_32_BITS) + FRACTION_BITS - PEN_F32_MANTISSA_BITS);
    int64_t value = (int64_t)shift_rounding(fixed, FRACTION_BITS);
    if (a & PEN_F32_SIGN)
        return (uint32_t)PEN_MAX(-value, lowest);
    return (uint32_t)PEN_MIN(value, highest);
}

static uint32_t from_integer(int64_t value) {
    if (value == 0)
        return 0;
    uint32_t size = (uint32_t)(value < 0 ? -value : value);
    unsigned zeros = (unsigned)__builtin_clz(size);
    uint32_t significand = (uint32_t)shift_rounding(size << zeros, 31 - PEN_F32_MANTISSA_BITS);
    // The hidden bit, and a carry out of it, add to the exponent.
    uint32_t exponent = PEN_F32_BIAS + 31 - zeros - 1;
    return (value < 0 ? PEN_F32_SIGN : 0) | ((exponent << PEN_F32_MANTISSA_BITS) + significand);
}

uint32_t pen_rv_float(pen_rv_opcode opcode, uint32_t a, uint32_t b, uint32_t c) {
    bool ordered = !is_nan(a) && !is_nan(b);
    switch (opcode) {
    case PEN_RV_FMADD_S: return pen_fma(a, b, c);
    case PEN_RV_FMSUB_S: return pen_fma(a, b, c ^ PEN_F32_SIGN);
    case PEN_RV_FNMSUB_S: return pen_fma(a ^ PEN_F32_SIGN, b, c);
    case PEN_RV_FNMADD_S: return pen_fma(a ^ PEN_F32_SIGN, b, c ^ PEN_F32_SIGN);
    case PEN_RV_FADD_S: return pen_fma(a, PEN_F32_ONE, b);
    case PEN_RV_FSUB_S: return pen_fma(a, PEN_F32_ONE, b ^ PEN_F32_SIGN);
    case PEN_RV_FMUL_S: return pen_fma(a, b, (a ^ b) & PEN_F32_SIGN);
    case PEN_RV_FSGNJ_S: return magnitude(a) | (b & PEN_F32_SIGN);
    case PEN_RV_FSGNJN_S: return magnitude(a) | (~b & PEN_F32_SIGN);
    case PEN_RV_FSGNJX_S: return a ^ (b & PEN_F32_SIGN);
    case PEN_RV_FMIN_S: return min_or_max(a, b, false);
    case PEN_RV_FMAX_S: return min_or_max(a, b, true);
    case PEN_RV_FLE_S: return ordered && rank(a) <= rank(b);
    case PEN_RV_FLT_S: return ordered && rank(a) < rank(b);
    case PEN_RV_FEQ_S: return ordered && rank(a) == rank(b);
    case PEN_RV_FCVT_W_S: return to_integer(a, INT32_MIN, INT32_MAX);
    case PEN_RV_FCVT_WU_S: return to_integer(a, 0, UINT32_MAX);
    case PEN_RV_FCVT_S_W: return from_integer((int32_t)a);
    case PEN_RV_FCVT_S_WU: return from_integer(a);
    case PEN_RV_FCLASS_S: return classify(a);
    default: return a; // the two moves
    }
}
