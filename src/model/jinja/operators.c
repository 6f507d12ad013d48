// Python's operators.
#include <math.h>

#include "model/jinja/value.h"

static _Noreturn void refuse_overflow(jinja *vm) {
    jinja_refuse(vm, "an integer of more than 64 bits");
}

static int64_t integer_power(jinja *vm, int64_t base, int64_t exponent) {
    int64_t result = 1;
    for (; exponent; exponent /= 2)
        if ((exponent % 2 && __builtin_mul_overflow(result, base, &result)) ||
            (exponent > 1 && __builtin_mul_overflow(base, base, &base)))
            refuse_overflow(vm);
    return result;
}

// Division rounds down, and a remainder has the divisor's sign.
static int64_t integer_arithmetic(jinja *vm, binary_operator operation, int64_t a, int64_t b) {
    __int128 result;
    switch (operation) {
    case ADD: result = (__int128)a + b; break;
    case SUBTRACT: result = (__int128)a - b; break;
    case MULTIPLY: result = (__int128)a * b; break;
    case POWER: return integer_power(vm, a, b);
    default:
        result = ((__int128)a % b + b) % b;
        if (operation == FLOOR_DIVIDE)
            result = (a - result) / b;
    }
    if (result != (int64_t)result)
        refuse_overflow(vm);
    return (int64_t)result;
}

static double float_arithmetic(jinja *vm, binary_operator operation, double a, double b) {
    switch (operation) {
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case POWER:
        if (!isfinite(pow(a, b)))
            jinja_refuse(vm, "%g to the power %g", a, b);
        return pow(a, b);
    default: break;
    }
    double remainder = fmod(a, b);
    if (remainder != 0 && (remainder < 0) != (b < 0))
        remainder += b;
    return operation == MODULO ? copysign(remainder, b) : copysign(round((a - remainder) / b), a / b);
}

static value arithmetic(jinja *vm, binary_operator operation, value a, value b) {
    if (!is_number(a) || !is_number(b))
        jinja_wrong_type(vm, is_number(a) ? b : a, "a number");
    if (operation >= DIVIDE && operation <= MODULO && real_of(b) == 0)
        jinja_fail(vm, "division by zero");
    if (is_integral(a) && is_integral(b) && operation != DIVIDE && (operation != POWER || b.integer >= 0))
        return integer_value(integer_arithmetic(vm, operation, a.integer, b.integer));
    return float_value(float_arithmetic(vm, operation, real_of(a), real_of(b)));
}

value jinja_negate(jinja *vm, value v) {
    return v.kind == FLOAT ? float_value(-v.real) : arithmetic(vm, SUBTRACT, integer_value(0), v);
}

static bool is_joinable(value v) {
    return v.kind == STRING || v.kind == LIST || v.kind == TUPLE;
}

static value join(jinja *vm, value a, value b) {
    if (a.kind != b.kind)
        jinja_wrong_type(vm, b, jinja_type_name(a));
    if (a.kind != STRING) {
        jinja_push_all(vm, &a.list, b.list);
        return a;
    }
    if (a.markup != b.markup) {
        string *plain = a.markup ? &b.string : &a.string;
        *plain = jinja_escape_html(vm, *plain);
        a.markup = true;
    }
    jinja_append(vm, &a.string, b.string);
    return a;
}

static value repeat(jinja *vm, value sequence, int64_t times) {
    value result = {sequence.kind, sequence.markup, .list = {0}};
    for (; times > 0 && jinja_truth(sequence); times--) {
        jinja_spend(vm, 1);
        result = join(vm, result, sequence);
    }
    return result;
}

static bool contains(jinja *vm, value container, value item) {
    if (container.kind == STRING)
        return jinja_find(vm, container.string, jinja_expect_string(vm, item), 0) != NOT_FOUND;
    list items = jinja_iterate_partly(vm, container);
    return jinja_lookup(vm, &(dict){items, items}, item);
}

value jinja_operate(jinja *vm, binary_operator operation, value a, value b) {
    switch (operation) {
    case EQUAL: return boolean_value(jinja_equal(vm, a, b));
    case NOT_EQUAL: return boolean_value(!jinja_equal(vm, a, b));
    case LESS: return boolean_value(jinja_order(vm, a, b) < 0);
    case LESS_OR_EQUAL: return boolean_value(jinja_order(vm, a, b) <= 0);
    case GREATER: return boolean_value(jinja_order(vm, a, b) > 0);
    case GREATER_OR_EQUAL: return boolean_value(jinja_order(vm, a, b) >= 0);
    case IN: return boolean_value(contains(vm, b, a));
    case NOT_IN: return boolean_value(!contains(vm, b, a));
    case CONCATENATE: return join(vm, string_value(jinja_str(vm, a)), string_value(jinja_str(vm, b)));
    default: break;
    }
    if (operation == ADD && is_joinable(a))
        return join(vm, a, b);
    if (operation == MULTIPLY && (is_joinable(a) || is_joinable(b)))
        return is_joinable(a) ? repeat(vm, a, jinja_expect_integer(vm, b)) : repeat(vm, b, jinja_expect_integer(vm, a));
    if (operation == MODULO && a.markup)
        jinja_refuse(vm, "formatting with a string that is marked safe");
    if (operation == MODULO && a.kind == STRING)
        return string_value(jinja_percent_format(vm, a.string, b));
    return arithmetic(vm, operation, a, b);
}

// Backwards, a slice runs from length - 1 down to -1.
static int64_t slice_bound(jinja *vm, value bound, int64_t length, bool backwards, bool is_start) {
    int64_t low = -backwards, high = length - backwards;
    if (!is_given(bound))
        return is_start == backwards ? high : low;
    int64_t index = jinja_expect_integer(vm, bound);
    return index < 0 ? PEN_MAX(index + length, low) : PEN_MIN(index, high);
}

value jinja_slice(jinja *vm, value v, value start, value stop, value step) {
    if (v.kind != STRING && !is_indexed(v))
        jinja_wrong_type(vm, v, "a string or a list");
    int64_t length = (int64_t)jinja_length(vm, v), stride = jinja_integer_or(vm, step, 1);
    if (!stride)
        jinja_fail(vm, "a slice's step is zero");
    stride = PEN_MAX(PEN_MIN(stride, length + 1), -length - 1);
    int64_t first = slice_bound(vm, start, length, stride < 0, true);
    int64_t end = slice_bound(vm, stop, length, stride < 0, false);
    value result = {v.kind, v.markup, .list = {0}};
    if (stride == 1 && v.kind == STRING)
        result.string = substring(v.string, (size_t)first, (size_t)end);
    else if (stride == 1)
        result.list = sublist(v.list, (size_t)first, (size_t)end);
    for (int64_t i = first; stride != 1 && (stride > 0 ? i < end : i > end); i += stride) {
        if (v.kind == STRING)
            jinja_append_character(vm, &result.string, v.string.at[i]);
        else
            jinja_push(vm, &result.list, v.list.at[i]);
    }
    return result;
}
