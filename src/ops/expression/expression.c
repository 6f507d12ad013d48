// Building expressions, promoting their types, and substituting one in another.
#include "ops/expression/expression.h"

#include <stdio.h>

#include "base/arith.h"
#include "base/error.h"

#define ROW(constant, name, operands, types) [constant] = {#name, operands, types},
static const struct {
    const char *name;
    uint32_t arity;
    pen_function_types types;
} functions[] = {PEN_FUNCTIONS(ROW)};

const char *pen_function_name(pen_function function) {
    return (unsigned)function < PEN_FUNCTION_COUNT ? functions[function].name : NULL;
}

uint32_t pen_function_arity(pen_function function) {
    return (unsigned)function < PEN_FUNCTION_COUNT ? functions[function].arity : 0;
}

pen_status pen_function_parse(const char *name, pen_function *function, pen_error *err) {
    for (pen_function each = 0; name && each < PEN_FUNCTION_COUNT; each++)
        if (strcmp(name, functions[each].name) == 0) {
            *function = each;
            return PEN_OK;
        }
    return pen_fail(err, PEN_ERR_ARGUMENT, "there is no element-wise function \"%.64s\"", name ? name : "");
}

static bool is_block_float(pen_format format) {
    return format == PEN_BFP8 || format == PEN_BFP4;
}

pen_status pen_expression_check_format(const char *op, pen_format format, pen_error *err) {
    if (pen_value_type(format) == format || format == PEN_BF16 || is_block_float(format))
        return PEN_OK;
    return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a tensor is %s, and not fp32, bf16, bfp8, bfp4, int32, uint32 or bool",
                    op, pen_format_name(format));
}

// Terms.

static bool same_term(const pen_term *a, const pen_term *b) {
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): a NaN is equal to itself here, and -0 is not 0
    return memcmp(a, b, sizeof *a) == 0;
}

// PEN_MAX_TERMS if there is no room.
static uint8_t add_term(pen_expression *expression, pen_term term) {
    uint8_t index = 0;
    while (index < expression->term_count && !same_term(&expression->terms[index], &term))
        index++;
    if (index == expression->term_count && index < PEN_MAX_TERMS)
        expression->terms[expression->term_count++] = term;
    return index;
}

uint8_t pen_expression_operand(pen_expression *expression, uint32_t slot, pen_format format) {
    expression->operand_count = PEN_MAX(expression->operand_count, slot + 1);
    return add_term(expression, (pen_term){PEN_TERM_OPERAND, format, .slot = slot});
}

uint8_t pen_expression_constant(pen_expression *expression, double value, pen_format kind) {
    return add_term(expression, (pen_term){PEN_TERM_CONSTANT, pen_value_type(kind),
                                           .value = kind == PEN_BOOL ? value != 0 : value});
}

uint8_t pen_expression_cast(pen_expression *expression, uint8_t input, pen_format format) {
    return add_term(expression,
                    (pen_term){PEN_TERM_FUNCTION, format, .function = PEN_CAST, .inputs = {input}, .domain = format});
}

// Promotion.

typedef enum { TRUTHS, INTEGERS, FLOATS } category;

static category category_of(pen_format format) {
    return format == PEN_BOOL ? TRUTHS : pen_value_type(format) == PEN_FP32 ? FLOATS : INTEGERS;
}

// A block float counts as bf16, which holds it exactly.
static pen_format wider(pen_format a, pen_format b) {
    b = is_block_float(b) ? PEN_BF16 : b;
    if (category_of(a) != category_of(b))
        return category_of(a) > category_of(b) ? a : b;
    return pen_tile_bytes(b) > pen_tile_bytes(a) ? b : a;
}

static pen_status promote(const pen_expression *expression, const char *name, const uint8_t *inputs, uint32_t count,
                          pen_format *promoted, pen_error *err) {
    pen_format tensors = PEN_BOOL, scalars = PEN_BOOL;
    bool is_signed = false, is_unsigned = false;
    for (uint32_t i = 0; i < count; i++) {
        const pen_term *term = &expression->terms[inputs[i]];
        if (term->kind == PEN_TERM_CONSTANT) {
            scalars = wider(scalars, term->format);
            continue;
        }
        tensors = wider(tensors, term->format);
        is_signed |= term->format == PEN_INT32;
        is_unsigned |= term->format == PEN_UINT32;
    }
    *promoted = category_of(scalars) > category_of(tensors) ? scalars : tensors;
    if (is_signed && is_unsigned && category_of(*promoted) == INTEGERS)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s: no format holds both int32 and uint32, so cast one operand", name);
    return PEN_OK;
}

static bool takes(pen_function_types types, category operands) {
    switch (types) {
    case PEN_ON_NUMBERS: return operands != TRUTHS;
    case PEN_ON_BITS: return operands != FLOATS;
    case PEN_ON_INTEGERS: return operands == INTEGERS;
    default: return true;
    }
}

static pen_status check_constant(const char *name, const pen_term *term, pen_format domain, pen_error *err) {
    if (term->kind != PEN_TERM_CONSTANT || category_of(domain) != INTEGERS)
        return PEN_OK;
    double least = domain == PEN_INT32 ? INT32_MIN : 0, most = domain == PEN_INT32 ? INT32_MAX : UINT32_MAX;
    if (term->value >= least && term->value <= most && term->value == (double)(int64_t)term->value)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_RANGE, "%s: %s cannot hold the scalar %.17g", name, pen_format_name(domain),
                    term->value);
}

pen_status pen_expression_apply(pen_expression *expression, pen_function function, const uint8_t *inputs, uint8_t *term,
                                pen_error *err) {
    const char *name = functions[function].name;
    pen_function_types types = functions[function].types;
    uint32_t arity = functions[function].arity, first = types == PEN_CHOOSES;
    pen_format domain = PEN_BOOL;
    if (types == PEN_ON_FLOATS) {
        for (uint32_t i = 0; i < arity; i++)
            if (expression->terms[inputs[i]].kind != PEN_TERM_CONSTANT)
                domain = wider(domain, expression->terms[inputs[i]].format);
        domain = category_of(domain) == FLOATS ? domain : PEN_FP32;
    } else if (types != PEN_ON_TRUTHS) {
        PEN_TRY(promote(expression, name, inputs + first, arity - first, &domain, err));
    }
    if (!takes(types, category_of(domain)))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s does not take %s", name, pen_format_name(domain));
    for (uint32_t i = first; i < arity; i++)
        PEN_TRY(check_constant(name, &expression->terms[inputs[i]], domain, err));
    pen_term made = {PEN_TERM_FUNCTION, types == PEN_COMPARES ? PEN_BOOL : domain, .function = function,
                     .domain = domain};
    memcpy(made.inputs, inputs, arity);
    *term = add_term(expression, made);
    return PEN_OK;
}

// One function of the public API.

static pen_status add_operand(pen_expression *expression, const char *name, const pen_operand *operand,
                              const pen_tensor **tensors, uint8_t *term, pen_error *err) {
    if (!operand->tensor) {
        if (pen_value_type(operand->format) != operand->format)
            return pen_fail(err, PEN_ERR_ARGUMENT, "%s: a scalar is fp32, int32 or bool, not %s", name,
                            pen_format_name(operand->format));
        *term = pen_expression_constant(expression, operand->scalar, operand->format);
        return PEN_OK;
    }
    pen_format format = pen_tensor_describe(operand->tensor)->format;
    PEN_TRY(pen_expression_check_format(name, format, err));
    uint32_t slot = 0;
    while (slot < expression->operand_count && tensors[slot] != operand->tensor)
        slot++;
    tensors[slot] = operand->tensor;
    *term = pen_expression_operand(expression, slot, format);
    return PEN_OK;
}

pen_status pen_expression_of(pen_function function, const pen_operand *operands, size_t count, pen_format out,
                             pen_expression *expression, const pen_tensor *tensors[PEN_MAX_OPERANDS], pen_error *err) {
    const char *name = pen_function_name(function);
    if (!name)
        return pen_fail(err, PEN_ERR_ARGUMENT, "there is no function %u", function);
    if (count != functions[function].arity || !operands)
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s takes %u operands, not %zu", name, functions[function].arity,
                        operands ? count : 0);
    PEN_TRY(pen_expression_check_format(name, out, err));
    *expression = (pen_expression){0};
    uint8_t inputs[PEN_MAX_ARITY] = {0}, result;
    for (size_t i = 0; i < count; i++)
        PEN_TRY(add_operand(expression, name, &operands[i], tensors, &inputs[i], err));
    if (function != PEN_CAST)
        return pen_expression_apply(expression, function, inputs, &result, err);
    pen_expression_cast(expression, inputs[0], out);
    return PEN_OK;
}

pen_status pen_function_format(pen_function function, const pen_operand *operands, size_t count, pen_format *format,
                               pen_error *err) {
    pen_expression expression;
    const pen_tensor *tensors[PEN_MAX_OPERANDS];
    PEN_TRY(pen_expression_of(function == PEN_CAST ? PEN_IDENTITY : function, operands, count, PEN_FP32, &expression,
                              tensors, err));
    *format = pen_expression_format(&expression);
    return PEN_OK;
}

// Substitution.

static uint8_t add_bound_operand(pen_bound_expression *to, uintptr_t operand, pen_format format) {
    uint32_t slot = 0;
    while (slot < to->expression.operand_count && to->operands[slot] != operand)
        slot++;
    if (slot == PEN_MAX_OPERANDS)
        return PEN_MAX_TERMS;
    to->operands[slot] = operand;
    return pen_expression_operand(&to->expression, slot, format);
}

// Copies the terms of `from`, with the term `replacement` for its operand `slot`. Gives the result's term, or
// PEN_MAX_TERMS if they do not fit.
static uint8_t copy_terms(pen_bound_expression *to, const pen_bound_expression *from, uint32_t slot,
                          uint8_t replacement) {
    uint8_t moved[PEN_MAX_TERMS] = {0}, last = PEN_MAX_TERMS;
    for (uint32_t i = 0; i < from->expression.term_count; i++) {
        pen_term term = from->expression.terms[i];
        for (uint32_t input = 0; term.kind == PEN_TERM_FUNCTION && input < functions[term.function].arity; input++)
            term.inputs[input] = moved[term.inputs[input]];
        last = moved[i] = term.kind != PEN_TERM_OPERAND ? add_term(&to->expression, term)
                          : term.slot == slot           ? replacement
                                                        : add_bound_operand(to, from->operands[term.slot], term.format);
        if (last == PEN_MAX_TERMS)
            break;
    }
    return last;
}

bool pen_expression_substitute(pen_bound_expression *outer, uint32_t slot, const pen_bound_expression *inner) {
    const pen_term *operand = outer->expression.terms;
    while (operand->kind != PEN_TERM_OPERAND || operand->slot != slot)
        operand++;
    if (is_block_float(operand->format))
        return false;
    pen_bound_expression fused = {0};
    uint8_t value = copy_terms(&fused, inner, PEN_MAX_OPERANDS, 0);
    if (value == PEN_MAX_TERMS)
        return false;
    // A constant takes the type of what it meets, which a tensor of that constant does not.
    const pen_term *result = &fused.expression.terms[value];
    if (result->kind == PEN_TERM_CONSTANT || pen_value_type(result->format) != pen_value_type(operand->format))
        value = pen_expression_cast(&fused.expression, value, operand->format);
    if (value == PEN_MAX_TERMS || copy_terms(&fused, outer, slot, value) != fused.expression.term_count - 1)
        return false;
    *outer = fused;
    return true;
}

// Printing.

typedef struct {
    char *at, *end;
} text_cursor;

static void append(text_cursor *text, const char *piece) {
    while (*piece && text->at < text->end)
        *text->at++ = *piece++;
}

static void print_term(const pen_expression *expression, const pen_term *term, text_cursor *text) {
    if (term->kind != PEN_TERM_FUNCTION) {
        char number[32];
        snprintf(number, sizeof number, term->kind == PEN_TERM_OPERAND ? "x%.0f" : "%.9g",
                 term->kind == PEN_TERM_OPERAND ? term->slot : term->value);
        append(text, number);
        return;
    }
    append(text, term->function == PEN_CAST ? pen_format_name(term->format) : functions[term->function].name);
    for (uint32_t i = 0; i < functions[term->function].arity && text->at < text->end; i++) {
        append(text, i ? ", " : "(");
        print_term(expression, &expression->terms[term->inputs[i]], text);
    }
    append(text, ")");
}

void pen_expression_print(const pen_expression *expression, char *text, size_t bytes) {
    text_cursor cursor = {text, text + bytes - 1};
    print_term(expression, pen_expression_result(expression), &cursor);
    *cursor.at = 0;
}
