// RISC-V's arithmetic on terms.
#include "ops/expression/functions.h"
#include "ops/vector/terms.h"

enum { MOST_DISTRIBUTED = 4 }; // leaves of a result that stays a choice between known numbers

#define CALL(function, type, ...) pen_term_call(t, function, type, (const pen_term_ref[]){__VA_ARGS__})
#define OPERATE(opcode, a, b) pen_integer_operation(t, PEN_RV_##opcode, a, b)

// Integers.

static uint32_t compute(pen_rv_opcode opcode, uint32_t a, uint32_t b) {
    int64_t signed_a = (int32_t)a, signed_b = (int32_t)b;
    switch (opcode) {
    case PEN_RV_ADD: return a + b;
    case PEN_RV_SUB: return a - b;
    case PEN_RV_AND: return a & b;
    case PEN_RV_OR: return a | b;
    case PEN_RV_XOR: return a ^ b;
    case PEN_RV_SLL: return a << b % 32;
    case PEN_RV_SRL: return a >> b % 32;
    case PEN_RV_SRA: return (int32_t)a >> b % 32;
    case PEN_RV_SLT: return signed_a < signed_b;
    case PEN_RV_SLTU: return a < b;
    case PEN_RV_MUL: return a * b;
    case PEN_RV_MULH: return (signed_a * signed_b) >> 32;
    case PEN_RV_MULHSU: return (signed_a * b) >> 32;
    case PEN_RV_MULHU: return (uint64_t)a * b >> 32;
    case PEN_RV_DIV: return b ? signed_a / signed_b : 0;
    case PEN_RV_DIVU: return b ? a / b : 0;
    case PEN_RV_REM: return b ? signed_a % signed_b : 0;
    case PEN_RV_REMU: return b ? a % b : 0;
    default: return a == b;
    }
}

static pen_term_ref sign_of(pen_terms *t, pen_term_ref x) {
    return OPERATE(SRA, x, pen_known(31));
}

static pen_term_ref times_sign(pen_terms *t, pen_term_ref x, pen_term_ref sign) {
    return OPERATE(SUB, OPERATE(XOR, x, sign), sign);
}

// From digits of 16 bits. Compilers divide by a constant with it.
static pen_term_ref upper_product(pen_terms *t, pen_term_ref a, pen_term_ref b) {
    pen_term_ref half = pen_known(16), low = pen_known(UINT16_MAX);
    pen_term_ref a0 = OPERATE(AND, a, low), a1 = OPERATE(SRL, a, half);
    pen_term_ref b0 = OPERATE(AND, b, low), b1 = OPERATE(SRL, b, half);
    pen_term_ref first = OPERATE(ADD, OPERATE(MUL, a1, b0), OPERATE(SRL, OPERATE(MUL, a0, b0), half));
    pen_term_ref second = OPERATE(ADD, OPERATE(MUL, a0, b1), OPERATE(AND, first, low));
    return OPERATE(ADD, OPERATE(ADD, OPERATE(MUL, a1, b1), OPERATE(SRL, first, half)), OPERATE(SRL, second, half));
}

static pen_term_ref shift(pen_terms *t, pen_rv_opcode opcode, pen_term_ref a, pen_term_ref b) {
    pen_sfpu_code *c = &t->code;
    value x = pen_lanes_of(t, a);
    if (b.node) {
        value places = bit_and(c, pen_lanes_of(t, b), bits(c, 31));
        return pen_term_of(t,
                           shift_by(c, x, opcode == PEN_RV_SLL ? places : int_negate(c, places), opcode == PEN_RV_SRA));
    }
    int32_t places = (int32_t)(b.bits % 32);
    if (!places)
        return a;
    return pen_term_of(t, opcode == PEN_RV_SRA ? shift_right_signed(c, x, places)
                                               : shift_left(c, x, opcode == PEN_RV_SLL ? places : -places));
}

static pen_term_ref sum(pen_terms *t, pen_term_ref a, pen_term_ref b) {
    if (!a.node)
        return sum(t, b, a);
    if (!b.node && (a.node <= PEN_PARAMETERS || !b.bits))
        return (pen_term_ref){a.node, a.bits + b.bits};
    if (!b.node && b.bits + 2047 < 4095)
        return pen_term_of(t, int_add_small(&t->code, pen_lanes_of(t, a), (int32_t)b.bits));
    return CALL(PEN_ADD, PEN_INT32, a, b);
}

static pen_term_ref is_zero(pen_terms *t, pen_term_ref x) {
    return pen_choose(t, pen_is_nonzero(t, x), pen_known(0), pen_known(1));
}

static pen_term_ref on_lanes(pen_terms *t, pen_rv_opcode opcode, pen_term_ref a, pen_term_ref b) {
    const pen_term_ref zero = pen_known(0);
    switch (opcode) {
    case PEN_RV_ADD: return sum(t, a, b);
    case PEN_RV_SUB: return CALL(PEN_SUBTRACT, PEN_INT32, a, b);
    case PEN_RV_AND: return CALL(PEN_BITWISE_AND, PEN_INT32, a, b);
    case PEN_RV_OR: return CALL(PEN_BITWISE_OR, PEN_INT32, a, b);
    case PEN_RV_XOR: return pen_terms_equal(b, zero) ? a : CALL(PEN_BITWISE_XOR, PEN_INT32, a, b);
    case PEN_RV_SLL:
    case PEN_RV_SRL:
    case PEN_RV_SRA: return shift(t, opcode, a, b);
    case PEN_RV_SLT: return CALL(PEN_LESS, PEN_INT32, a, b);
    case PEN_RV_SLTU:
        return pen_terms_equal(b, pen_known(1)) ? is_zero(t, a)
               : pen_terms_equal(a, zero)       ? is_zero(t, is_zero(t, b))
                                                : CALL(PEN_LESS, PEN_UINT32, a, b);
    case PEN_RV_MUL: return CALL(PEN_MULTIPLY, PEN_INT32, a, b);
    case PEN_RV_MULHU: return upper_product(t, a, b);
    case PEN_RV_MULHSU: return OPERATE(SUB, upper_product(t, a, b), OPERATE(AND, sign_of(t, a), b));
    case PEN_RV_MULH: return OPERATE(SUB, OPERATE(MULHSU, a, b), OPERATE(AND, sign_of(t, b), a));
    case PEN_RV_DIVU: return CALL(PEN_FLOOR_DIVIDE, PEN_UINT32, a, b);
    case PEN_RV_REMU: return CALL(PEN_REMAINDER, PEN_UINT32, a, b);
    case PEN_RV_DIV:
        return times_sign(t, OPERATE(DIVU, CALL(PEN_ABS, PEN_INT32, a), CALL(PEN_ABS, PEN_INT32, b)),
                          sign_of(t, OPERATE(XOR, a, b)));
    case PEN_RV_REM:
        return times_sign(t, OPERATE(REMU, CALL(PEN_ABS, PEN_INT32, a), CALL(PEN_ABS, PEN_INT32, b)), sign_of(t, a));
    default: return is_zero(t, a.node ? OPERATE(XOR, a, b) : OPERATE(XOR, b, a));
    }
}

static uint32_t known_leaves(const pen_terms *t, pen_term_ref x) {
    return x.node <= PEN_PARAMETERS ? 1 : t->nodes.items[x.node].leaves;
}

// What is only 0 or 1 is kept as one choice, however many conditions go into it.
static bool is_truth(const pen_terms *t, pen_term_ref x) {
    const pen_term_node *choice = pen_choice_of(t, x);
    return choice ? choice->leaves && is_truth(t, choice->then) && is_truth(t, choice->otherwise)
                  : !x.node && x.bits <= 1;
}

pen_term_ref pen_integer_operation(pen_terms *t, pen_rv_opcode opcode, pen_term_ref a, pen_term_ref b) {
    if (!a.node && !b.node)
        return pen_known(compute(opcode, a.bits, b.bits));
    uint32_t leaves = known_leaves(t, a) * known_leaves(t, b);
    bool has_parameter = (a.node && a.node <= PEN_PARAMETERS) || (b.node && b.node <= PEN_PARAMETERS);
    if (leaves < 2 || leaves > MOST_DISTRIBUTED || (has_parameter && opcode != PEN_RV_ADD))
        return on_lanes(t, opcode, a, b);
    bool splits_a = pen_choice_of(t, a);
    pen_term_node choice = *pen_choice_of(t, splits_a ? a : b);
    pen_term_ref then = pen_integer_operation(t, opcode, splits_a ? choice.then : a, splits_a ? b : choice.then);
    pen_term_ref otherwise =
        pen_integer_operation(t, opcode, splits_a ? choice.otherwise : a, splits_a ? b : choice.otherwise);
    pen_term_ref result = pen_choose(t, (pen_condition){choice.mask}, then, otherwise);
    return is_truth(t, result) ? pen_choose(t, pen_is_nonzero(t, result), pen_known(1), pen_known(0)) : result;
}

// Floats.

// What a loop computes from its counter.
static bool fold(pen_rv_opcode opcode, const pen_term_ref *x, pen_term_ref *result) {
    float a = pen_f32_from_bits(x[0].bits), b = pen_f32_from_bits(x[1].bits), c = pen_f32_from_bits(x[2].bits), folded;
    switch (opcode) {
    case PEN_RV_FADD_S: folded = a + b; break;
    case PEN_RV_FSUB_S: folded = a - b; break;
    case PEN_RV_FMUL_S: folded = a * b; break;
    case PEN_RV_FMADD_S: folded = (float)((double)a * b + c); break;
    case PEN_RV_FCVT_S_W: folded = (float)(int32_t)x[0].bits; break;
    case PEN_RV_FCVT_S_WU: folded = (float)x[0].bits; break;
    case PEN_RV_FLT_S: *result = pen_known(a < b); return true;
    case PEN_RV_FLE_S: *result = pen_known(a <= b); return true;
    case PEN_RV_FEQ_S: *result = pen_known(a == b); return true;
    default: return false;
    }
    *result = pen_known(pen_f32_bits(folded));
    return true;
}

static pen_term_ref negative(pen_terms *t, pen_term_ref x) {
    return CALL(PEN_NEGATIVE, PEN_FP32, x);
}

// As fminf: a settled NaN is the greatest value, so the other operand wins.
static pen_term_ref least_number(pen_terms *t, pen_term_ref a, pen_term_ref b) {
    pen_sfpu_code *c = &t->code;
    return pen_term_of(t, lesser(c, settle(c, pen_lanes_of(t, a)), settle(c, pen_lanes_of(t, b))));
}

static pen_term_ref with_sign(pen_terms *t, pen_term_ref x, pen_term_ref sign) {
    return pen_term_of(t, with_sign_of(&t->code, pen_lanes_of(t, x), pen_lanes_of(t, sign)));
}

static pen_term_ref convert(pen_terms *t, pen_term_ref x, pen_format from, pen_format to) {
    const pen_term_node *choice = pen_choice_of(t, x);
    if (to != PEN_FP32 || !choice || choice->then.node || choice->otherwise.node)
        return pen_term_of(t, pen_build_conversion(&t->code, pen_lanes_of(t, x), from, to));
    pen_rv_opcode opcode = from == PEN_INT32 ? PEN_RV_FCVT_S_W : PEN_RV_FCVT_S_WU;
    pen_term_ref then, otherwise;
    fold(opcode, (const pen_term_ref[3]){choice->then}, &then);
    fold(opcode, (const pen_term_ref[3]){choice->otherwise}, &otherwise);
    return pen_choose(t, (pen_condition){choice->mask}, then, otherwise);
}

// The chip lacks these two, so hw/riscv.h does not list them.
static bool divides(pen_terms *t, uint32_t word, const pen_term_ref *x, pen_term_ref *result) {
    const uint32_t mask = 0xFE00007F, fdiv = 0x18000053, fsqrt = 0x58000053;
    if ((word & mask) == fsqrt)
        *result = CALL(PEN_SQRT, PEN_FP32, x[0]);
    else if ((word & mask) != fdiv)
        return false;
    else if (!x[0].node && !x[1].node)
        *result = pen_known(pen_f32_bits(pen_f32_from_bits(x[0].bits) / pen_f32_from_bits(x[1].bits)));
    else if (pen_terms_equal(x[0], pen_known(pen_f32_bits(1))))
        *result = CALL(PEN_RECIPROCAL, PEN_FP32, x[1]);
    else
        *result = CALL(PEN_DIVIDE, PEN_FP32, x[0], x[1]);
    return true;
}

bool pen_float_operation(pen_terms *t, uint32_t word, const pen_term_ref x[3], pen_term_ref *result) {
    enum { TOWARDS_ZERO = 1 };
    pen_rv_opcode opcode = pen_rv_identify(word);
    if (!x[0].node && !x[1].node && !x[2].node && fold(opcode, x, result))
        return true;
    bool is_one_operand = pen_terms_equal(x[0], x[1]);
    switch (opcode) {
    case PEN_RV_FMV_X_W:
    case PEN_RV_FMV_W_X: *result = x[0]; break;
    case PEN_RV_FADD_S: *result = CALL(PEN_ADD, PEN_FP32, x[0], x[1]); break;
    case PEN_RV_FSUB_S: *result = CALL(PEN_SUBTRACT, PEN_FP32, x[0], x[1]); break;
    case PEN_RV_FMUL_S: *result = CALL(PEN_MULTIPLY, PEN_FP32, x[0], x[1]); break;
    case PEN_RV_FMADD_S: *result = CALL(PEN_MULTIPLY_ADD, PEN_FP32, x[0], x[1], x[2]); break;
    case PEN_RV_FMSUB_S: *result = CALL(PEN_MULTIPLY_ADD, PEN_FP32, x[0], x[1], negative(t, x[2])); break;
    case PEN_RV_FNMSUB_S: *result = CALL(PEN_MULTIPLY_ADD, PEN_FP32, negative(t, x[0]), x[1], x[2]); break;
    case PEN_RV_FNMADD_S: *result = CALL(PEN_MULTIPLY_ADD, PEN_FP32, negative(t, x[0]), x[1], negative(t, x[2])); break;
    case PEN_RV_FSGNJ_S: *result = is_one_operand ? x[0] : with_sign(t, x[0], x[1]); break;
    case PEN_RV_FSGNJN_S: *result = is_one_operand ? negative(t, x[0]) : with_sign(t, x[0], negative(t, x[1])); break;
    case PEN_RV_FSGNJX_S:
        *result = is_one_operand ? CALL(PEN_ABS, PEN_FP32, x[0]) : with_sign(t, x[0], OPERATE(XOR, x[0], x[1]));
        break;
    case PEN_RV_FMIN_S: *result = least_number(t, x[0], x[1]); break;
    case PEN_RV_FMAX_S: *result = negative(t, least_number(t, negative(t, x[0]), negative(t, x[1]))); break;
    case PEN_RV_FLT_S: *result = CALL(PEN_LESS, PEN_FP32, x[0], x[1]); break;
    case PEN_RV_FLE_S: *result = CALL(PEN_LESS_EQUAL, PEN_FP32, x[0], x[1]); break;
    case PEN_RV_FEQ_S:
        *result = is_one_operand ? is_zero(t, CALL(PEN_ISNAN, PEN_FP32, x[0])) : CALL(PEN_EQUAL, PEN_FP32, x[0], x[1]);
        break;
    case PEN_RV_FCVT_S_W: *result = convert(t, x[0], PEN_INT32, PEN_FP32); break;
    case PEN_RV_FCVT_S_WU: *result = convert(t, x[0], PEN_UINT32, PEN_FP32); break;
    case PEN_RV_FCVT_W_S:
    case PEN_RV_FCVT_WU_S:
        *result = convert(t, x[0], PEN_FP32, opcode == PEN_RV_FCVT_W_S ? PEN_INT32 : PEN_UINT32);
        return (word >> 12 & 7) == TOWARDS_ZERO;
    default: return divides(t, word, x, result);
    }
    return true;
}
