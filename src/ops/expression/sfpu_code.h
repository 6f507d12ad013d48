// SFPU code for one vector of 32 lanes, in SSA form: instructions over values that have no registers yet.
//
// The functions' routines are written with these calls. Floats follow ISA: SFPMAD, so denormals count as zero, and a
// product keeps only three more bits than fp32 when it is added to. A truth is a mask: all ones, or all zeros.
#ifndef PEN_OPS_EXPRESSION_SFPU_CODE_H
#define PEN_OPS_EXPRESSION_SFPU_CODE_H

#include "base/arith.h"
#include "base/array.h"
#include "hw/tensix_isa.h"
#include "hw/tensix_sfpu.h"

// The index of the node that makes it. 0 is no value.
typedef uint32_t value;

typedef enum {
    PEN_SSA_CONSTANT, // `word` is its bits
    PEN_SSA_LOAD,     // `word` is an SFPLOAD
    PEN_SSA_PLAIN,    // `word` is an instruction, which overwrites the input PEN_IN_VD if there is one
    PEN_SSA_MINIMUM,  // of PEN_IN_VD and PEN_IN_VC, by an SFPSWAP, which overwrites both
    PEN_SSA_MAXIMUM,  //
    PEN_SSA_SELECT,   // `word` tests PEN_IN_VC, or compares PEN_IN_VA with it. It gives PEN_IN_VB or else PEN_IN_VD
    // The rest is for the vector functions of users' kernels.
    PEN_SSA_ARGUMENT, // `word` holds a pen_argument_place
    PEN_SSA_POSITION, // the row, or if `word` is 1 the column, of the vector's first lane within its tile
    PEN_SSA_STORE,    // `word` is an SFPSTORE of PEN_IN_VC
} pen_ssa_kind;

enum { PEN_IN_VA, PEN_IN_VB, PEN_IN_VC, PEN_IN_VD, PEN_SSA_INPUTS };

// What is known of a float.
enum {
    PEN_IS_SETTLED = 1, // it is no denormal, and if it is NaN it has the bits that arithmetic gives
    PEN_IS_BF16 = 2,    // its lower 16 bits are zero
};

typedef struct {
    uint8_t kind, facts;
    uint32_t word;
    value inputs[PEN_SSA_INPUTS];
    uint32_t height; // of the tree of nodes under it
} pen_sfpu_node;

typedef struct {
    PEN_ARRAY(pen_sfpu_node) nodes;
    PEN_ARRAY(value) constants;
    bool is_rough;      // see pen_routine_site
    bool out_of_memory; // every value since then is 0
} pen_sfpu_code;

// A number that the routine's caller gives: its register a1 or a later one, or what that points to.
typedef struct {
    uint32_t parameter : 4, is_loaded : 1, bytes : 3, is_signed : 1;
    int32_t offset : 23;
} pen_argument_place;

// False if the host has no memory.
bool pen_sfpu_code_init(pen_sfpu_code *c);
void pen_sfpu_code_destroy(pen_sfpu_code *c);

value pen_sfpu_node_add(pen_sfpu_code *c, pen_sfpu_node node);
value pen_sfpu_constant(pen_sfpu_code *c, uint32_t pattern);
value pen_sfpu_argument(pen_sfpu_code *c, pen_argument_place place);
value pen_sfpu_multiply_add(pen_sfpu_code *c, value a, value b, value addend);
value pen_sfpu_select(pen_sfpu_code *c, uint32_t test, value va, value vc, value if_true, value if_false);
value pen_sfpu_extreme(pen_sfpu_code *c, pen_ssa_kind kind, value a, value b);

#define SIGN_BIT 0x80000000u
#define EXPONENT_BITS 0x7F800000u
#define QUIET_NAN 0x7FC00000u
enum { MANTISSA_WIDTH = 23, EXPONENT_BIAS = 127 };

// Constants that the firmware keeps in registers, as it does 0, 1 and -1. Adding ROUNDER
// to a number in [-127, 128] leaves that number, rounded, plus 127 in the low bits.
#define LOG2_E 1.44269504f
#define LN_2 0.69314718f
#define ROUNDER (0x1.8p23f + 127)

static inline const pen_sfpu_node *node_of(const pen_sfpu_code *c, value x) {
    return &c->nodes.items[x];
}

// Constants.

static inline value bits(pen_sfpu_code *c, uint32_t pattern) {
    return pen_sfpu_constant(c, pattern);
}
static inline value number(pen_sfpu_code *c, float x) {
    return bits(c, pen_f32_bits(x));
}
static inline bool is_constant(const pen_sfpu_code *c, value x) {
    return node_of(c, x)->kind == PEN_SSA_CONSTANT;
}
static inline uint32_t bits_of(const pen_sfpu_code *c, value constant) {
    return node_of(c, constant)->word;
}

// Instructions, by the fields that their inputs take.

static inline value from_vc(pen_sfpu_code *c, uint32_t word, value vc) {
    return pen_sfpu_node_add(c, (pen_sfpu_node){PEN_SSA_PLAIN, .word = word, .inputs = {[PEN_IN_VC] = vc}});
}
static inline value from_vb_vc(pen_sfpu_code *c, uint32_t word, value vb, value vc) {
    return pen_sfpu_node_add(c, (pen_sfpu_node){PEN_SSA_PLAIN, .word = word, .inputs = {0, vb, vc}});
}
static inline value from_vc_vd(pen_sfpu_code *c, uint32_t word, value vc, value vd) {
    return pen_sfpu_node_add(c, (pen_sfpu_node){PEN_SSA_PLAIN, .word = word, .inputs = {0, 0, vc, vd}});
}

// For a value that was just made.
static inline value known(pen_sfpu_code *c, uint8_t facts, value x) {
    c->nodes.items[x].facts |= facts;
    return x;
}

// Floats. A negation costs nothing where a multiply-add reads it.

static inline value negate(pen_sfpu_code *c, value x) {
    if (is_constant(c, x))
        return bits(c, bits_of(c, x) ^ SIGN_BIT);
    uint8_t facts = node_of(c, x)->facts & PEN_IS_BF16;
    return known(c, facts, from_vc(c, PEN_INSN(SFPMOV, .mod1 = PEN_SFPMOV_NEGATE), x));
}
static inline value mad(pen_sfpu_code *c, value a, value b, value addend) {
    return pen_sfpu_multiply_add(c, a, b, addend);
}
// from - a * b.
static inline value msub(pen_sfpu_code *c, value a, value b, value from) {
    return mad(c, negate(c, a), b, from);
}
static inline value mul(pen_sfpu_code *c, value a, value b) {
    return mad(c, a, b, number(c, -0.0f));
}
static inline value add(pen_sfpu_code *c, value a, value b) {
    return mad(c, number(c, 1), a, b);
}
static inline value sub(pen_sfpu_code *c, value a, value b) {
    return add(c, a, negate(c, b));
}
static inline value settle(pen_sfpu_code *c, value x) {
    uint8_t facts = node_of(c, x)->facts;
    return facts & PEN_IS_SETTLED ? x : known(c, facts, mul(c, number(c, 1), x));
}
static inline value magnitude(pen_sfpu_code *c, value x) {
    if (is_constant(c, x))
        return bits(c, bits_of(c, x) & ~SIGN_BIT);
    uint8_t facts = node_of(c, x)->facts;
    return known(c, facts, from_vc(c, PEN_INSN(SFPSETSGN, .mod1 = PEN_SFPSET_IMM), x));
}
static inline value with_sign_of(pen_sfpu_code *c, value x, value sign) {
    return from_vc_vd(c, PEN_INSN(SFPSETSGN), x, sign);
}
// The sign and significand of x, times 2 to that power.
static inline value with_exponent(pen_sfpu_code *c, value x, int32_t exponent) {
    return from_vc(c, PEN_INSN(SFPSETEXP, .mod1 = PEN_SFPSET_IMM, .imm8 = exponent + EXPONENT_BIAS), x);
}
static inline value exponent_of(pen_sfpu_code *c, value x) {
    return from_vc(c, PEN_INSN(SFPEXEXP), x);
}
// 1 / x to 7 bits; 0 from 2^126 on, and for NaN.
static inline value estimate_reciprocal(pen_sfpu_code *c, value x) {
    return from_vc(c, PEN_INSN(SFPARECIP), x);
}

// By Horner's rule, with the highest coefficient first.
value pen_sfpu_polynomial(pen_sfpu_code *c, value x, const float *coefficients, size_t count);
#define POLYNOMIAL(c, x, ...) \
    pen_sfpu_polynomial(c, x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

// Bits, and integers in two's complement.

static inline value bit_and(pen_sfpu_code *c, value a, value b) {
    return from_vb_vc(c, PEN_INSN(SFPAND, .mod1 = PEN_SFPAND_USE_VB), a, b);
}
static inline value bit_or(pen_sfpu_code *c, value a, value b) {
    return from_vb_vc(c, PEN_INSN(SFPOR, .mod1 = PEN_SFPAND_USE_VB), a, b);
}
static inline value bit_xor(pen_sfpu_code *c, value a, value b) {
    return is_constant(c, a) && is_constant(c, b) ? bits(c, bits_of(c, a) ^ bits_of(c, b))
                                                  : from_vc_vd(c, PEN_INSN(SFPXOR), b, a);
}
static inline value bit_not(pen_sfpu_code *c, value x) {
    return from_vc(c, PEN_INSN(SFPNOT), x);
}
static inline value shift_left(pen_sfpu_code *c, value x, int32_t places) {
    return from_vc(c, PEN_INSN(SFPSHFT, .mod1 = PEN_SFPSHFT_IMM | PEN_SFPSHFT_IMM_SHIFTS_VC, .imm12 = places), x);
}
static inline value shift_right(pen_sfpu_code *c, value x, int32_t places) {
    return shift_left(c, x, -places);
}
static inline value shift_right_signed(pen_sfpu_code *c, value x, int32_t places) {
    uint32_t mode = PEN_SFPSHFT_IMM | PEN_SFPSHFT_IMM_SHIFTS_VC | PEN_SFPSHFT_ARITHMETIC;
    return from_vc(c, PEN_INSN(SFPSHFT, .mod1 = mode, .imm12 = -places), x);
}
// Left, or right for a negative count. Counts are taken modulo 32.
static inline value shift_by(pen_sfpu_code *c, value x, value places, bool is_signed) {
    return from_vc_vd(c, PEN_INSN(SFPSHFT, .mod1 = is_signed ? PEN_SFPSHFT_ARITHMETIC : 0), places, x);
}
static inline value int_add(pen_sfpu_code *c, value a, value b) {
    return from_vc_vd(c, PEN_INSN(SFPIADD, .mod1 = PEN_SFPIADD_CC_NONE), b, a);
}
static inline value int_sub(pen_sfpu_code *c, value a, value b) {
    return from_vc_vd(c, PEN_INSN(SFPIADD, .mod1 = PEN_SFPIADD_CC_NONE | PEN_SFPIADD_SUBTRACT), a, b);
}
static inline value int_negate(pen_sfpu_code *c, value x) {
    return int_sub(c, bits(c, 0), x);
}
// |addend| < 2048.
static inline value int_add_small(pen_sfpu_code *c, value x, int32_t addend) {
    return from_vc(c, PEN_INSN(SFPIADD, .mod1 = PEN_SFPIADD_CC_NONE | PEN_SFPIADD_IMM, .imm12 = addend), x);
}
static inline value int_magnitude(pen_sfpu_code *c, value x) {
    return from_vc(c, PEN_INSN(SFPABS, .mod1 = PEN_SFPABS_INT), x);
}
// The lower or the upper 23 bits of the product of the lower 23 bits of each.
static inline value product_23(pen_sfpu_code *c, value a, value b, bool upper) {
    uint32_t word = PEN_INSN(SFPMUL24, .mod1 = upper ? PEN_SFPMUL24_UPPER : 0, .vc = PEN_LREG_ZERO);
    return pen_sfpu_node_add(c, (pen_sfpu_node){PEN_SSA_PLAIN, .word = word, .inputs = {a, b}});
}
// Of an integer from 0 to 2^31 - 1; and of any but -2^31.
static inline value float_of_natural(pen_sfpu_code *c, value x) {
    return from_vc(c, PEN_INSN(SFPCAST, .mod1 = PEN_SFPCAST_INT_TO_FP32), x);
}
static inline value float_of_small(pen_sfpu_code *c, value x) {
    return float_of_natural(c, from_vc(c, PEN_INSN(SFPCAST, .mod1 = PEN_SFPCAST_INT_SWAP_FORM), x));
}

// Comparing and choosing. The order is that of sign and magnitude: -NaN, -Inf, ..., -0, 0, ..., Inf, NaN.

static inline value is_above(pen_sfpu_code *c, value a, value b) {
    return from_vc_vd(c, PEN_INSN(SFPGT, .mod1 = PEN_SFPCOMPARE_SET_VD), b, a);
}
static inline value is_not_above(pen_sfpu_code *c, value a, value b) {
    return from_vc_vd(c, PEN_INSN(SFPLE, .mod1 = PEN_SFPCOMPARE_SET_VD), b, a);
}
static inline value has_bits(pen_sfpu_code *c, value x) {
    return is_not_above(c, from_vc(c, PEN_INSN(SFPLZ), x), bits(c, 31));
}
static inline value lesser(pen_sfpu_code *c, value a, value b) {
    return pen_sfpu_extreme(c, PEN_SSA_MINIMUM, a, b);
}
static inline value greater(pen_sfpu_code *c, value a, value b) {
    return pen_sfpu_extreme(c, PEN_SSA_MAXIMUM, a, b);
}
static inline value if_any_bit(pen_sfpu_code *c, value x, value then, value otherwise) {
    return pen_sfpu_select(c, PEN_INSN(SFPSETCC, .mod1 = PEN_SFPSETCC_NONZERO), 0, x, then, otherwise);
}
static inline value if_no_bit(pen_sfpu_code *c, value x, value then, value otherwise) {
    return pen_sfpu_select(c, PEN_INSN(SFPSETCC, .mod1 = PEN_SFPSETCC_ZERO), 0, x, then, otherwise);
}
static inline value if_sign(pen_sfpu_code *c, value x, value then, value otherwise) {
    return pen_sfpu_select(c, PEN_INSN(SFPSETCC, .mod1 = PEN_SFPSETCC_NEGATIVE), 0, x, then, otherwise);
}
static inline value if_above(pen_sfpu_code *c, value a, value b, value then, value otherwise) {
    return pen_sfpu_select(c, PEN_INSN(SFPGT, .mod1 = PEN_SFPCOMPARE_SET_CC), a, b, then, otherwise);
}
// `result`, but NaN wherever x is.
static inline value keep_nan(pen_sfpu_code *c, value x, value result) {
    value size = node_of(c, x)->facts & PEN_IS_SETTLED ? x : magnitude(c, x);
    return is_constant(c, x) && bits_of(c, size) != QUIET_NAN && node_of(c, x)->facts & PEN_IS_SETTLED
               ? result
               : if_above(c, size, bits(c, EXPONENT_BITS), bits(c, QUIET_NAN), result);
}

#endif
