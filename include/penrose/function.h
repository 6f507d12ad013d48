// The element-wise functions, and the types that they take and give. docs/expressions.md defines each, with its
// accuracy.
#ifndef PENROSE_FUNCTION_H
#define PENROSE_FUNCTION_H

#include "penrose/tensor.h"

// Operands are first promoted to one type, as in PyTorch: bool, then int32 or uint32, then float.
typedef enum {
    PEN_ON_ANY,      // gives that type
    PEN_ON_NUMBERS,  // the same, but that type may not be bool
    PEN_ON_FLOATS,   // integers and bools become fp32
    PEN_ON_BITS,     // integers or bools
    PEN_ON_INTEGERS, // int32 or uint32
    PEN_COMPARES,    // any type, and gives bool
    PEN_ON_TRUTHS,   // whatever is not zero is true, and gives bool
    PEN_CHOOSES,     // the first operand is a truth, and only the others are promoted
} pen_function_types;

// F(constant, name, operands, types). A new function is a row here and a routine in src/ops/expression/.
#define PEN_FUNCTIONS(F)                                 \
    F(PEN_IDENTITY, identity, 1, PEN_ON_ANY)             \
    F(PEN_RELU, relu, 1, PEN_ON_ANY)                     \
    F(PEN_SILU, silu, 1, PEN_ON_FLOATS)                  \
    F(PEN_SIGMOID, sigmoid, 1, PEN_ON_FLOATS)            \
    F(PEN_GELU, gelu, 1, PEN_ON_FLOATS)                  \
    F(PEN_GELU_TANH, gelu_tanh, 1, PEN_ON_FLOATS)        \
    F(PEN_SOFTPLUS, softplus, 1, PEN_ON_FLOATS)          \
    F(PEN_EXP, exp, 1, PEN_ON_FLOATS)                    \
    F(PEN_RECIPROCAL, reciprocal, 1, PEN_ON_FLOATS)      \
    F(PEN_RSQRT, rsqrt, 1, PEN_ON_FLOATS)                \
    F(PEN_SQRT, sqrt, 1, PEN_ON_FLOATS)                  \
    F(PEN_EXPM1, expm1, 1, PEN_ON_FLOATS)                \
    F(PEN_LOG, log, 1, PEN_ON_FLOATS)                    \
    F(PEN_LOG1P, log1p, 1, PEN_ON_FLOATS)                \
    F(PEN_TANH, tanh, 1, PEN_ON_FLOATS)                  \
    F(PEN_ERF, erf, 1, PEN_ON_FLOATS)                    \
    F(PEN_SIN, sin, 1, PEN_ON_FLOATS)                    \
    F(PEN_COS, cos, 1, PEN_ON_FLOATS)                    \
    F(PEN_CAST, cast, 1, PEN_ON_ANY)                     \
    F(PEN_ABS, abs, 1, PEN_ON_ANY)                       \
    F(PEN_NEGATIVE, negative, 1, PEN_ON_NUMBERS)         \
    F(PEN_SIGN, sign, 1, PEN_ON_ANY)                     \
    F(PEN_FLOOR, floor, 1, PEN_ON_ANY)                   \
    F(PEN_CEIL, ceil, 1, PEN_ON_ANY)                     \
    F(PEN_ROUND, round, 1, PEN_ON_ANY)                   \
    F(PEN_TRUNC, trunc, 1, PEN_ON_ANY)                   \
    F(PEN_ADD, add, 2, PEN_ON_ANY)                       \
    F(PEN_SUBTRACT, subtract, 2, PEN_ON_NUMBERS)         \
    F(PEN_MULTIPLY, multiply, 2, PEN_ON_ANY)             \
    F(PEN_MULTIPLY_ADD, multiply_add, 3, PEN_ON_ANY)     \
    F(PEN_DIVIDE, divide, 2, PEN_ON_FLOATS)              \
    F(PEN_FLOOR_DIVIDE, floor_divide, 2, PEN_ON_NUMBERS) \
    F(PEN_REMAINDER, remainder, 2, PEN_ON_NUMBERS)       \
    F(PEN_POW, pow, 2, PEN_ON_NUMBERS)                   \
    F(PEN_MINIMUM_OF, minimum, 2, PEN_ON_ANY)            \
    F(PEN_MAXIMUM_OF, maximum, 2, PEN_ON_ANY)            \
    F(PEN_CLAMP, clamp, 3, PEN_ON_ANY)                   \
    F(PEN_WHERE, where, 3, PEN_CHOOSES)                  \
    F(PEN_EQUAL, equal, 2, PEN_COMPARES)                 \
    F(PEN_NOT_EQUAL, not_equal, 2, PEN_COMPARES)         \
    F(PEN_LESS, less, 2, PEN_COMPARES)                   \
    F(PEN_LESS_EQUAL, less_equal, 2, PEN_COMPARES)       \
    F(PEN_GREATER, greater, 2, PEN_COMPARES)             \
    F(PEN_GREATER_EQUAL, greater_equal, 2, PEN_COMPARES) \
    F(PEN_ISNAN, isnan, 1, PEN_COMPARES)                 \
    F(PEN_ISINF, isinf, 1, PEN_COMPARES)                 \
    F(PEN_ISFINITE, isfinite, 1, PEN_COMPARES)           \
    F(PEN_LOGICAL_NOT, logical_not, 1, PEN_ON_TRUTHS)    \
    F(PEN_LOGICAL_AND, logical_and, 2, PEN_ON_TRUTHS)    \
    F(PEN_LOGICAL_OR, logical_or, 2, PEN_ON_TRUTHS)      \
    F(PEN_LOGICAL_XOR, logical_xor, 2, PEN_ON_TRUTHS)    \
    F(PEN_BITWISE_NOT, bitwise_not, 1, PEN_ON_BITS)      \
    F(PEN_BITWISE_AND, bitwise_and, 2, PEN_ON_BITS)      \
    F(PEN_BITWISE_OR, bitwise_or, 2, PEN_ON_BITS)        \
    F(PEN_BITWISE_XOR, bitwise_xor, 2, PEN_ON_BITS)      \
    F(PEN_LEFT_SHIFT, left_shift, 2, PEN_ON_INTEGERS)    \
    F(PEN_RIGHT_SHIFT, right_shift, 2, PEN_ON_INTEGERS)

#define PEN_FUNCTION_CONSTANT(constant, name, operands, types) constant,
typedef enum { PEN_FUNCTIONS(PEN_FUNCTION_CONSTANT) PEN_FUNCTION_COUNT } pen_function;

enum { PEN_MAX_ARITY = 3 };

// The name in the table, as "gelu_tanh", and how many operands it takes: NULL and 0 for a value that is no function.
PEN_API const char *pen_function_name(pen_function function);
PEN_API uint32_t pen_function_arity(pen_function function);
PEN_API pen_status pen_function_parse(const char *name, pen_function *function, pen_error *err);

// A tensor, or if that is NULL a scalar. As in NumPy and PyTorch, a scalar never widens a tensor of its own kind.
typedef struct {
    const pen_tensor *tensor;
    double scalar;
    pen_format format; // the scalar's kind: PEN_FP32, PEN_INT32 or PEN_BOOL
} pen_operand;

// The format that PyTorch would give the result of a function of these `count` operands. Block floats count as bf16.
PEN_API pen_status pen_function_format(pen_function function, const pen_operand *operands, size_t count,
                                       pen_format *format, pen_error *err);

#endif
