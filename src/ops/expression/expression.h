// An element-wise expression as a value: terms in SSA form over operand slots and constants. The last is the result.
//
//     pen_expression e = {0};                                          // silu(a) * 2
//     uint8_t a = pen_expression_operand(&e, 0, PEN_BF16), two = pen_expression_constant(&e, 2, PEN_FP32), gate, out;
//     pen_expression_apply(&e, PEN_SILU, &a, &gate, err);
//     pen_expression_apply(&e, PEN_MULTIPLY, (uint8_t[]){gate, two}, &out, err);
//
// Floats are computed in fp32 whatever their format, and only PEN_CAST rounds. Any expression that these calls build
// runs as one step. Unused bytes are zero, so two expressions may be compared or hashed as memory.
#ifndef PEN_OPS_EXPRESSION_EXPRESSION_H
#define PEN_OPS_EXPRESSION_EXPRESSION_H

#include <stdbool.h>

#include "penrose/function.h"

enum { PEN_MAX_OPERANDS = 6, PEN_MAX_TERMS = 32 };

typedef enum { PEN_TERM_OPERAND, PEN_TERM_CONSTANT, PEN_TERM_FUNCTION } pen_term_kind;

typedef struct {
    uint8_t kind;                  // a pen_term_kind
    uint8_t format;                // a pen_format: the term's type
    uint8_t slot;                  // of an operand
    uint8_t function;              // a pen_function
    uint8_t inputs[PEN_MAX_ARITY]; // of a function: earlier terms
    uint8_t domain;                // of a function: the pen_format that its inputs are promoted to
    double value;                  // of a constant
} pen_term;

typedef struct {
    uint32_t term_count, operand_count;
    pen_term terms[PEN_MAX_TERMS];
} pen_expression;

// What a format's values are computed as: PEN_BOOL, PEN_INT32, PEN_UINT32, or PEN_FP32 for every float.
static inline pen_format pen_value_type(pen_format format) {
    return format == PEN_BOOL || format == PEN_INT32 || format == PEN_UINT32 ? format : PEN_FP32;
}

// Fails, naming `op`, unless an expression can read and write that format.
pen_status pen_expression_check_format(const char *op, pen_format format, pen_error *err);

// Building. Each call gives the index of its term, which is an earlier one if that is equal. The caller leaves room
// for a term, and numbers the slots from 0 with no gaps.
uint8_t pen_expression_operand(pen_expression *expression, uint32_t slot, pen_format format);
uint8_t pen_expression_constant(pen_expression *expression, double value, pen_format kind);
uint8_t pen_expression_cast(pen_expression *expression, uint8_t input, pen_format format);

// Fails, naming the function, if it does not take these types, or if an integer constant does not fit its type.
pen_status pen_expression_apply(pen_expression *expression, pen_function function, const uint8_t *inputs, uint8_t *term,
                                pen_error *err);

// One function of the public API's operands, with all of its checks but those of shapes. `tensors` gets the tensor of
// each slot; one that is given twice takes one slot. PEN_CAST casts to `out`, which other functions do not look at.
pen_status pen_expression_of(pen_function function, const pen_operand *operands, size_t count, pen_format out,
                             pen_expression *expression, const pen_tensor *tensors[PEN_MAX_OPERANDS], pen_error *err);

static inline const pen_term *pen_expression_result(const pen_expression *expression) {
    return &expression->terms[expression->term_count - 1];
}

// The result's type. A step converts it to its output's format, as PEN_CAST does.
static inline pen_format pen_expression_format(const pen_expression *expression) {
    return pen_expression_result(expression)->format;
}

// An expression with an identity for each slot, which the caller chooses: equal ones mean the same tensor.
typedef struct {
    pen_expression expression;
    uintptr_t operands[PEN_MAX_OPERANDS];
} pen_bound_expression;

// Puts `inner` in place of operand `slot` of `outer`, merging equal operands and equal terms. The value is converted to
// the slot's type, as a tensor between the two would do it, but a float is not rounded unless `inner` ends in a cast.
// False, with `outer` unchanged, past the limits above or if the slot is a block float.
bool pen_expression_substitute(pen_bound_expression *outer, uint32_t slot, const pen_bound_expression *inner);

// "multiply(silu(x0), 2)", cut to `bytes`.
void pen_expression_print(const pen_expression *expression, char *text, size_t bytes);

#endif
