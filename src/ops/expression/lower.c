#include "ops/expression/lower.h"

#include "device/kernels/common/routine_place.h"
#include "ops/expression/functions.h"

#define ROW(constant, name, operands, types) [constant] = {pen_build_##name, types},
const pen_routine_row pen_routines[PEN_FUNCTION_COUNT] = {PEN_FUNCTIONS(ROW)};

typedef struct {
    pen_sfpu_code *code;
    const pen_term *terms;
    value values[PEN_MAX_TERMS];
    uint8_t uses[PEN_MAX_TERMS];
} lowering;

// A bool tensor holds 0 and 1 as bf16.
static value load_operand(pen_sfpu_code *c, const pen_term *term) {
    uint32_t word = PEN_INSN(SFPLOAD, .imm10 = term->slot * PEN_ROUTINE_TILE_ROWS, .addr_mod = PEN_ROUTINE_ADDR_MOD,
                             .mod0 = pen_dest_mode(term->format));
    uint8_t facts = pen_value_type(term->format) == term->format ? 0 : PEN_IS_BF16;
    value loaded = pen_sfpu_node_add(c, (pen_sfpu_node){PEN_SSA_LOAD, facts, word});
    return term->format == PEN_BOOL ? is_above(c, loaded, number(c, 0)) : loaded;
}

// As pen_build_conversion and pen_build_bf16_rounding would convert it.
static value convert_constant(pen_sfpu_code *c, double x, pen_format format) {
    switch (format) {
    case PEN_BOOL: return bits(c, x != 0 ? UINT32_MAX : 0);
    case PEN_INT32: return bits(c, isnan(x) ? 0 : (int32_t)PEN_MIN(PEN_MAX(x, INT32_MIN), INT32_MAX));
    case PEN_UINT32: return bits(c, isnan(x) ? 0 : (uint32_t)PEN_MIN(PEN_MAX(x, 0), UINT32_MAX));
    default: break;
    }
    uint32_t pattern = isnan(x) ? QUIET_NAN : pen_f32_bits((float)x);
    return bits(c, format == PEN_BF16 ? (pattern + INT16_MAX + (pattern >> 16 & 1)) >> 16 << 16 : pattern);
}

// A term as the type of `format`. Only a constant is rounded to that format.
static value input_as(const lowering *l, uint8_t index, pen_format format) {
    const pen_term *term = &l->terms[index];
    if (term->kind == PEN_TERM_CONSTANT)
        return convert_constant(l->code, term->value, format);
    return pen_build_conversion(l->code, l->values[index], pen_value_type(term->format), pen_value_type(format));
}

static bool is_lone_product(const lowering *l, uint8_t index) {
    const pen_term *term = &l->terms[index];
    return term->kind == PEN_TERM_FUNCTION && term->function == PEN_MULTIPLY && l->uses[index] == 1 &&
           pen_value_type(term->format) == PEN_FP32;
}

// A product that is only added to joins the sum in one instruction. No value if the term is not such a sum.
static value fuse_product(const lowering *l, const pen_term *sum) {
    pen_sfpu_code *c = l->code;
    for (uint32_t i = 0; (sum->function == PEN_ADD || sum->function == PEN_SUBTRACT) && i < 2; i++) {
        if (!is_lone_product(l, sum->inputs[i]))
            continue;
        const uint8_t *factors = l->terms[sum->inputs[i]].inputs;
        value a = input_as(l, factors[0], PEN_FP32), b = input_as(l, factors[1], PEN_FP32);
        value other = input_as(l, sum->inputs[!i], PEN_FP32);
        return sum->function == PEN_ADD ? mad(c, a, b, other)
               : i                      ? msub(c, a, b, other)
                                        : mad(c, a, b, negate(c, other));
    }
    return 0;
}

static value lower_function(const lowering *l, const pen_term *term) {
    pen_sfpu_code *c = l->code;
    pen_function_types types = pen_routines[term->function].types;
    // Arithmetic and comparisons take bools as the integers 0 and 1.
    bool counts = term->domain == PEN_BOOL && (types == PEN_ON_ANY || types == PEN_COMPARES) &&
                  term->function != PEN_IDENTITY && term->function != PEN_CAST;
    pen_format type = counts ? PEN_INT32 : pen_value_type(term->domain);
    // As in PyTorch, a bf16 tensor is compared with a scalar that is rounded as its own values were.
    bool rounds = term->domain == PEN_BF16 && (types == PEN_COMPARES || term->function == PEN_CAST);
    value inputs[PEN_MAX_ARITY] = {0}, result = fuse_product(l, term);
    if (result)
        return result;
    for (uint32_t i = 0; i < pen_function_arity(term->function); i++)
        inputs[i] = input_as(l, term->inputs[i], types == PEN_CHOOSES && i == 0 ? PEN_BOOL : rounds ? PEN_BF16 : type);
    result = pen_routines[term->function].build(c, type, inputs);
    if (term->function == PEN_CAST && rounds && !(node_of(c, result)->facts & PEN_IS_BF16))
        return known(c, PEN_IS_SETTLED | PEN_IS_BF16,
                     bit_and(c, pen_build_bf16_rounding(c, result), bits(c, (uint32_t)UINT16_MAX << 16)));
    return types == PEN_COMPARES ? result : pen_build_conversion(c, result, type, pen_value_type(term->format));
}

value pen_lower_terms(pen_sfpu_code *code, const pen_expression *expression, pen_format format) {
    lowering l = {code, expression->terms};
    for (const pen_term *term = l.terms; term < l.terms + expression->term_count; term++)
        for (uint32_t i = 0; term->kind == PEN_TERM_FUNCTION && i < pen_function_arity(term->function); i++)
            l.uses[term->inputs[i]]++;
    for (uint32_t i = 0; i < expression->term_count; i++)
        if (l.terms[i].kind != PEN_TERM_CONSTANT)
            l.values[i] =
                l.terms[i].kind == PEN_TERM_OPERAND ? load_operand(code, &l.terms[i]) : lower_function(&l, &l.terms[i]);
    // The store rounds as a last cast would, and a constant that is only stored is converted here.
    const pen_term *last = pen_expression_result(expression);
    bool only_converts = last->kind == PEN_TERM_FUNCTION &&
                         (last->function == PEN_IDENTITY || (last->function == PEN_CAST && last->format == format));
    value result = input_as(&l, only_converts ? last->inputs[0] : expression->term_count - 1, format);
    if (format == PEN_BOOL)
        return pen_build_conversion(code, result, PEN_BOOL, PEN_FP32);
    // An approximation lies on a tie only by chance, so there half a unit is simply added: 1 instruction and not 4.
    bool is_approximate = last->kind == PEN_TERM_FUNCTION && pen_routines[last->function].types == PEN_ON_FLOATS &&
                          last->function != PEN_DIVIDE;
    if (format == PEN_BF16 && is_approximate && node_of(code, result)->facts & PEN_IS_SETTLED)
        return int_add(code, result, bits(code, 0x8000));
    return format == PEN_BF16 ? pen_build_bf16_rounding(code, result) : result;
}
