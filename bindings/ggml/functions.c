// ggml's element-wise ops, as formulas of penrose/function.h. The compiler makes each formula one step.
#include "nodes.h"

#define UNARY(name) (GGML_OP_COUNT + GGML_UNARY_OP_##name)
#define GATED(name) (GGML_OP_COUNT + GGML_UNARY_OP_COUNT + GGML_GLU_OP_##name)

// x and y are the operands, F is a function, N a number, and P one of the node's parameters.
#define FORMULAS(ROW)                                                                        \
    ROW(GGML_OP_ADD, F(ADD, x, y))                                                           \
    ROW(GGML_OP_SUB, F(SUBTRACT, x, y))                                                      \
    ROW(GGML_OP_MUL, F(MULTIPLY, x, y))                                                      \
    ROW(GGML_OP_DIV, F(DIVIDE, x, y))                                                        \
    ROW(GGML_OP_SQR, F(MULTIPLY, x, x))                                                      \
    ROW(GGML_OP_SQRT, F(SQRT, x))                                                            \
    ROW(GGML_OP_LOG, F(LOG, x))                                                              \
    ROW(GGML_OP_SIN, F(SIN, x))                                                              \
    ROW(GGML_OP_COS, F(COS, x))                                                              \
    ROW(GGML_OP_SCALE, F(MULTIPLY_ADD, x, P(0), P(1)))                                       \
    ROW(GGML_OP_CLAMP, F(CLAMP, x, P(0), P(1)))                                              \
    ROW(GGML_OP_FILL, F(WHERE, x, P(0), P(0)))                                               \
    ROW(GGML_OP_LEAKY_RELU, F(WHERE, F(GREATER, x, N(0)), x, F(MULTIPLY, x, P(0))))          \
    ROW(GGML_OP_L2_NORM, F(DIVIDE, x, F(MAXIMUM_OF, F(SQRT, SUM(F(MULTIPLY, x, x))), P(0)))) \
    ROW(UNARY(ABS), F(ABS, x))                                                               \
    ROW(UNARY(SGN), F(SIGN, x))                                                              \
    ROW(UNARY(NEG), F(NEGATIVE, x))                                                          \
    ROW(UNARY(STEP), F(GREATER, x, N(0)))                                                    \
    ROW(UNARY(FLOOR), F(FLOOR, x))                                                           \
    ROW(UNARY(CEIL), F(CEIL, x))                                                             \
    ROW(UNARY(TRUNC), F(TRUNC, x))                                                           \
    ROW(UNARY(ROUND), F(TRUNC, F(MULTIPLY_ADD, F(SIGN, x), N(JUST_UNDER_HALF), x)))          \
    ROW(UNARY(EXP), F(EXP, x))                                                               \
    ROW(UNARY(EXPM1), F(EXPM1, x))                                                           \
    ROW(UNARY(TANH), F(TANH, x))                                                             \
    ROW(UNARY(SIGMOID), F(SIGMOID, x))                                                       \
    ROW(UNARY(SOFTPLUS), F(SOFTPLUS, x))                                                     \
    ROW(UNARY(RELU), F(RELU, x))                                                             \
    ROW(UNARY(ELU), F(WHERE, F(GREATER, x, N(0)), x, F(EXPM1, x)))                           \
    ROW(UNARY(SILU), F(SILU, x))                                                             \
    ROW(UNARY(GELU), F(GELU_TANH, x))                                                        \
    ROW(UNARY(GELU_ERF), F(GELU, x))                                                         \
    ROW(UNARY(GELU_QUICK), SWISH(x, N(1.702)))                                               \
    ROW(UNARY(HARDSIGMOID), HARD_SIGMOID(x))                                                 \
    ROW(UNARY(HARDSWISH), F(MULTIPLY, x, HARD_SIGMOID(x)))                                   \
    ROW(GATED(REGLU), F(MULTIPLY, F(RELU, x), y))                                            \
    ROW(GATED(SWIGLU), F(MULTIPLY, F(SILU, x), y))                                           \
    ROW(GATED(GEGLU), F(MULTIPLY, F(GELU_TANH, x), y))                                       \
    ROW(GATED(GEGLU_ERF), F(MULTIPLY, F(GELU, x), y))                                        \
    ROW(GATED(GEGLU_QUICK), F(MULTIPLY, SWISH(x, N(1.702)), y))                              \
    ROW(GATED(SWIGLU_OAI),                                                                   \
        F(MULTIPLY, SWISH(F(MINIMUM_OF, x, P(3)), P(2)), F(ADD, F(CLAMP, y, N(-P(3).scalar), P(3)), N(1))))

#define JUST_UNDER_HALF 0x1.fffffep-2 // ggml rounds ties away from zero
#define SWISH(x, slope) F(MULTIPLY, x, F(SIGMOID, F(MULTIPLY, x, slope)))
#define HARD_SIGMOID(x) F(CLAMP, F(MULTIPLY_ADD, x, N(1.0 / 6), N(0.5)), N(0), N(1))
#define F(name, ...) call(recorder, PEN_##name, (pen_operand[]){__VA_ARGS__})
#define N(number) ((pen_operand){NULL, number, PEN_FP32})
#define P(index) N(pg_float_parameter(node, index))
#define SUM(operand) sum(recorder, operand)

static pen_operand call(pg_recorder *recorder, pen_function function, const pen_operand *operands) {
    return (pen_operand){PG_OP(recorder, pen_elementwise, function, operands, pen_function_arity(function))};
}

static pen_operand sum(pg_recorder *recorder, pen_operand operand) {
    return (pen_operand){PG_OP(recorder, pen_reduce, operand.tensor, PEN_SUM)};
}

static int row_of(const ggml_tensor *node) {
    if (node->op == GGML_OP_GLU)
        return GGML_OP_COUNT + GGML_UNARY_OP_COUNT + (int)ggml_get_glu_op(node);
    return node->op == GGML_OP_UNARY ? GGML_OP_COUNT + (int)ggml_get_unary_op(node) : (int)node->op;
}

bool pg_is_function(const ggml_tensor *node) {
#define IS_ROW(op, formula) row == (op) ||
    int row = row_of(node);
    return FORMULAS(IS_ROW) false;
}

pen_tensor *pg_function(pg_recorder *recorder, const ggml_tensor *node) {
    pg_view first = pg_view_of(node->src[0]), second = node->src[1] ? pg_view_of(node->src[1]) : first;
    bool has_halves = node->op == GGML_OP_GLU && !node->src[1], is_swapped = node->op_params[1];
    if (has_halves) {
        first.ne[0] = first.full[0] = second.ne[0] = node->ne[0];
        (is_swapped ? &first : &second)->offset += first.ne[0] * first.strides[0];
    }
    memcpy(second.full, first.full, sizeof second.full);
    // The products with a token's experts stay side by side.
    bool by_token = node->src[0]->op == GGML_OP_MUL_MAT_ID && node->src[1];
    size_t cols = first.full[0] * (by_token ? first.full[1] : 1);
    pen_tensor_spec shape = PG_SHAPE(ggml_nelements(node) / cols, cols);
    pen_operand x = {pg_load(recorder, first, shape)};
    pen_operand y = {node->src[1] || has_halves ? pg_load(recorder, second, shape) : NULL};
#define CASE(op, formula) \
    case op: return (pen_tensor *)formula.tensor;
    switch (row_of(node)) {
        FORMULAS(CASE)
    default: return NULL;
    }
}
