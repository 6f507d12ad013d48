// Ops that work element by element. Operands broadcast to the output's shape as in NumPy, and `out` may be one of them.
#ifndef PENROSE_OPS_ELEMENTWISE_H
#define PENROSE_OPS_ELEMENTWISE_H

#include "penrose/function.h"
#include "penrose/program.h"
#include "penrose/tensor.h"

// Any function of penrose/function.h, of `count` tensors or scalars. The result is converted to the format of `out`.
PEN_API pen_status pen_elementwise(pen_program *program, pen_tensor *out, pen_function function,
                                   const pen_operand *operands, size_t count, pen_error *err);

// a + b, a - b, a * b and a / b.
PEN_API pen_status pen_add(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                           pen_error *err);
PEN_API pen_status pen_subtract(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                                pen_error *err);
PEN_API pen_status pen_multiply(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                                pen_error *err);
PEN_API pen_status pen_divide(pen_program *program, pen_tensor *out, const pen_tensor *a, const pen_tensor *b,
                              pen_error *err);

// out = in * factor + offset.
PEN_API pen_status pen_scale(pen_program *program, pen_tensor *out, const pen_tensor *in, float factor, float offset,
                             pen_error *err);
PEN_API pen_status pen_fill(pen_program *program, pen_tensor *out, float value, pen_error *err);
PEN_API pen_status pen_apply(pen_program *program, pen_tensor *out, const pen_tensor *in, pen_function function,
                             pen_error *err);

// out = function(gate) * up, and the same with PEN_SILU.
PEN_API pen_status pen_gate(pen_program *program, pen_tensor *out, const pen_tensor *gate, const pen_tensor *up,
                            pen_function function, pen_error *err);
PEN_API pen_status pen_silu_multiply(pen_program *program, pen_tensor *out, const pen_tensor *gate,
                                     const pen_tensor *up, pen_error *err);

#endif
