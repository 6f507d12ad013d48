#include "tests/ops/elements.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "ops/expression/expression.h"
#include "runtime/tensor.h"

elements elements_create(pen_tensor_spec spec) {
    elements e = {.count = pen_spec_values(&spec)};
    EXPECT_OK(pen_tensor_create(test_device, &spec, &e.tensor, &err));
    e.at = calloc(e.count, sizeof *e.at);
    return e;
}

void elements_free(elements *e) {
    pen_tensor_free(e->tensor);
    free(e->at);
}

// The caller frees its data.
static pen_matrix host_matrix(const elements *e) {
    size_t cols = e->tensor->tiles.cols;
    return (pen_matrix){calloc(e->count, sizeof(float)),
                        pen_value_type(e->tensor->spec.format),
                        e->count / cols,
                        cols,
                        (ptrdiff_t)cols,
                        1};
}

static void download(elements *e, bool is_result) {
    pen_matrix m = host_matrix(e);
    EXPECT_OK(pen_tensor_read(e->tensor, &m, &err));
    if (is_result)
        witness_bytes(m.data, e->count * pen_element_bytes(m.format));
    for (size_t i = 0; i < e->count; i++)
        e->at[i] = m.format == PEN_BOOL     ? (double)((uint8_t *)m.data)[i]
                   : m.format == PEN_INT32  ? (double)((int32_t *)m.data)[i]
                   : m.format == PEN_UINT32 ? (double)((uint32_t *)m.data)[i]
                                            : (double)((float *)m.data)[i];
    free(m.data);
}

void elements_upload(elements *e) {
    pen_matrix m = host_matrix(e);
    for (size_t i = 0; i < e->count; i++)
        if (m.format == PEN_BOOL)
            ((uint8_t *)m.data)[i] = e->at[i] != 0;
        else if (m.format == PEN_FP32)
            ((float *)m.data)[i] = (float)e->at[i];
        else
            ((uint32_t *)m.data)[i] = (uint32_t)(int64_t)e->at[i];
    EXPECT_OK(pen_tensor_write(e->tensor, &m, &err));
    free(m.data);
    download(e, false);
}

void elements_collect(elements *e) {
    download(e, true);
}

static double wrapped(uint64_t x, pen_format type) {
    return type == PEN_BOOL ? (double)(x != 0) : type == PEN_INT32 ? (double)(int32_t)x : (double)(uint32_t)x;
}

double cast_reference(double x, pen_format from, pen_format to) {
    if (to == PEN_BOOL)
        return x != 0;
    if (pen_value_type(to) == PEN_FP32) {
        float wide = (float)x;
        uint16_t narrow;
        EXPECT_OK(pen_convert(&wide, PEN_FP32, &narrow, PEN_BF16, 1, &err));
        return to == PEN_BF16 ? pen_f32_from_bits((uint32_t)narrow << 16) : wide;
    }
    if (pen_value_type(from) != PEN_FP32)
        return wrapped((int64_t)x, to);
    return isnan(x) ? 0
                    : trunc(to == PEN_INT32 ? fmin(fmax(x, INT32_MIN), INT32_MAX) : fmin(fmax(x, 0), UINT32_MAX)) + 0.0;
}

static uint64_t integer_power(int64_t base, int64_t exponent) {
    uint64_t power = exponent >= 0 || llabs(base) == 1, square = base;
    for (uint32_t rest = exponent; rest; rest /= 2, square *= square)
        power *= rest % 2 ? square : 1;
    return power;
}

static uint64_t integer_reference(pen_function function, pen_format type, int64_t a, int64_t b, int64_t c) {
    int64_t quotient = b ? a / b - (a % b && (a < 0) != (b < 0)) : 0;
    switch (function) {
    case PEN_RELU: return a < 0 ? 0 : a;
    case PEN_ABS: return llabs(a);
    case PEN_NEGATIVE: return -a;
    case PEN_SIGN: return (a > 0) - (a < 0);
    case PEN_ADD: return a + b;
    case PEN_SUBTRACT: return a - b;
    case PEN_MULTIPLY: return (uint64_t)a * b;
    case PEN_MULTIPLY_ADD: return (uint64_t)a * b + c;
    case PEN_FLOOR_DIVIDE: return quotient;
    case PEN_REMAINDER: return b ? a - quotient * b : 0;
    case PEN_POW: return integer_power(a, b);
    case PEN_MINIMUM_OF: return PEN_MIN(a, b);
    case PEN_MAXIMUM_OF: return PEN_MAX(a, b);
    case PEN_CLAMP: return PEN_MIN(PEN_MAX(a, b), c);
    case PEN_BITWISE_NOT: return type == PEN_BOOL ? !a : ~a;
    case PEN_BITWISE_AND: return a & b;
    case PEN_BITWISE_OR: return a | b;
    case PEN_BITWISE_XOR: return a ^ b;
    case PEN_LEFT_SHIFT: return b < 0 || b > 31 ? 0 : (uint64_t)a << b;
    case PEN_RIGHT_SHIFT: return a >> (b < 0 || b > 31 ? 63 : b);
    default: return a;
    }
}

static double python_remainder(double a, double b) {
    double rest = fmod(a, b);
    return rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

static double floor_quotient(double a, double b) {
    double rest = fmod(a, b);
    return b == 0 ? a / b : copysign(rint((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0)), a / b);
}

static double larger(double a, double b) {
    return isnan(a) || a > b ? a : b;
}

static double float_reference(pen_function function, double a, double b, double c) {
    switch (function) {
    case PEN_RELU: return a <= 0 ? 0 : a;
    case PEN_SILU: return a * (1 / (1 + exp(-a)));
    case PEN_SIGMOID: return 1 / (1 + exp(-a));
    case PEN_GELU: return a * erfc(-a * M_SQRT1_2) / 2;
    case PEN_GELU_TANH: return a * (1 / (1 + exp(-2 * sqrt(2 / M_PI) * (a + 0.044715 * a * a * a))));
    case PEN_SOFTPLUS: return a > 40 ? a : log1p(exp(a));
    case PEN_EXP: return exp(a);
    case PEN_RECIPROCAL: return 1 / a;
    case PEN_RSQRT: return 1 / sqrt(a);
    case PEN_SQRT: return sqrt(a);
    case PEN_EXPM1: return expm1(a);
    case PEN_LOG: return log(a);
    case PEN_LOG1P: return log1p(a);
    case PEN_TANH: return tanh(a);
    case PEN_ERF: return erf(a);
    case PEN_SIN: return sin(a);
    case PEN_COS: return cos(a);
    case PEN_ABS: return fabs(a);
    case PEN_NEGATIVE: return -a;
    case PEN_SIGN: return isnan(a) ? a : (a > 0) - (a < 0);
    case PEN_FLOOR: return floor(a);
    case PEN_CEIL: return ceil(a);
    case PEN_ROUND: return rint(a);
    case PEN_TRUNC: return trunc(a);
    case PEN_ADD: return a + b;
    case PEN_SUBTRACT: return a - b;
    case PEN_MULTIPLY: return a * b;
    case PEN_MULTIPLY_ADD: return a * b + c;
    case PEN_DIVIDE: return a / b;
    case PEN_FLOOR_DIVIDE: return floor_quotient(a, b);
    case PEN_REMAINDER: return python_remainder(a, b);
    case PEN_POW: return pow(a, b);
    case PEN_MINIMUM_OF: return -larger(-a, -b);
    case PEN_MAXIMUM_OF: return larger(a, b);
    case PEN_CLAMP: return -larger(-larger(a, b), -c);
    default: return a;
    }
}

double function_reference(pen_function function, pen_format type, const double *x) {
    switch (function) {
    case PEN_WHERE: return x[0] != 0 ? x[1] : x[2];
    case PEN_EQUAL: return x[0] == x[1];
    case PEN_NOT_EQUAL: return x[0] != x[1];
    case PEN_LESS: return x[0] < x[1];
    case PEN_LESS_EQUAL: return x[0] <= x[1];
    case PEN_GREATER: return x[0] > x[1];
    case PEN_GREATER_EQUAL: return x[0] >= x[1];
    case PEN_ISNAN: return isnan(x[0]) != 0;
    case PEN_ISINF: return isinf(x[0]) != 0;
    case PEN_ISFINITE: return isfinite(x[0]) != 0;
    case PEN_LOGICAL_NOT: return x[0] == 0;
    case PEN_LOGICAL_AND: return x[0] != 0 && x[1] != 0;
    case PEN_LOGICAL_OR: return x[0] != 0 || x[1] != 0;
    case PEN_LOGICAL_XOR: return (x[0] != 0) != (x[1] != 0);
    default: break;
    }
    uint32_t arity = pen_function_arity(function);
    double b = arity > 1 ? x[1] : 0, c = arity > 2 ? x[2] : 0;
    if (type == PEN_FP32)
        return float_reference(function, x[0], b, c);
    return wrapped(integer_reference(function, type, (int64_t)x[0], (int64_t)b, (int64_t)c), type);
}
