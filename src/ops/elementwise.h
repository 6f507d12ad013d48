// The step for an element-wise expression.
#ifndef PEN_OPS_ELEMENTWISE_H
#define PEN_OPS_ELEMENTWISE_H

#include "ops/expression/expression.h"
#include "runtime/steps.h"

// `operands` has the tensor of each slot. Messages name `op`.
pen_status pen_lower_expression(pen_steps *steps, const char *op, pen_tensor *out, const pen_expression *expression,
                                const pen_tensor *const *operands, pen_error *err);

// The same for one function, for other ops' lowerings.
pen_status pen_lower_function(pen_steps *steps, pen_tensor *out, pen_function function, const pen_operand *operands,
                              size_t count, pen_error *err);
#define PEN_LOWER_FUNCTION(steps, out, function, err, ...)                       \
    pen_lower_function(steps, out, function, (const pen_operand[]){__VA_ARGS__}, \
                       sizeof((const pen_operand[]){__VA_ARGS__}) / sizeof(pen_operand), err)

#endif
