// Jinja's tests, as in `x is defined`.
#include "model/jinja/builtins.h"

#define KIND(kind) (1 << (kind))
enum {
    NUMBERS = KIND(BOOLEAN) | KIND(INTEGER) | KIND(FLOAT),
    SEQUENCES = KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION),
};

static value has_kind(const invocation *call) {
    return boolean_value(KIND(call->self.kind) & call->variant);
}

static value is_boolean(const invocation *call) {
    return boolean_value(call->self.kind == BOOLEAN && call->self.integer == call->variant);
}

static value compares(const invocation *call) {
    if (call->at[0].kind == ABSENT)
        jinja_wrong_type(call->vm, call->at[0], "something to compare with");
    return jinja_operate(call->vm, (binary_operator)call->variant, call->self, call->at[0]);
}

static value has_remainder(const invocation *call) {
    value divisor = call->at[0].kind == ABSENT ? integer_value(2) : call->at[0];
    value remainder = jinja_operate(call->vm, MODULO, call->self, divisor);
    return boolean_value(jinja_equal(call->vm, remainder, integer_value(call->variant)));
}

// Which equal numbers and strings are one object is up to Python's implementation.
static value is_same(const invocation *call) {
    value a = call->self, b = call->at[0];
    if (a.kind != b.kind)
        return boolean_value(false);
    if (a.kind == DICT || a.kind == NAMESPACE)
        return boolean_value(a.dict == b.dict);
    bool equal = jinja_equal(call->vm, a, b);
    if (equal && a.kind != NONE && a.kind != BOOLEAN)
        jinja_refuse(call->vm, "'sameas' for %s", jinja_type_name(a));
    return boolean_value(equal);
}

static value has_case(const invocation *call) {
    value text = string_value(jinja_str(call->vm, call->self));
    value method = jinja_attribute(call->vm, text, jinja_ascii(call->vm, call->variant ? "isupper" : "islower"));
    return jinja_invoke(call->vm, method.function->code, text, call->all);
}

static const builtin tests[] = {
    {"defined", has_kind, "", ~KIND(UNDEFINED)},
    {"undefined", has_kind, "", KIND(UNDEFINED)},
    {"none", has_kind, "", KIND(NONE)},
    {"string", has_kind, "", KIND(STRING)},
    {"mapping", has_kind, "", KIND(DICT)},
    {"boolean", has_kind, "", KIND(BOOLEAN)},
    {"integer", has_kind, "", KIND(INTEGER)},
    {"float", has_kind, "", KIND(FLOAT)},
    {"number", has_kind, "", NUMBERS},
    {"sequence", has_kind, "", SEQUENCES},
    {"iterable", has_kind, "", ITERABLES},
    {"callable", has_kind, "", CALLABLES},
    {"true", is_boolean, "", true},
    {"false", is_boolean, "", false},
    {"even", has_remainder, "", 0},
    {"odd", has_remainder, "", 1},
    {"divisibleby", has_remainder, "num", 0},
    {"lower", has_case, "", false},
    {"upper", has_case, "", true},
    {"sameas", is_same, "other"},
    {"in", compares, "seq", IN},
    {"==", compares, "b", EQUAL},
    {"eq", compares, "b", EQUAL},
    {"equalto", compares, "b", EQUAL},
    {"!=", compares, "b", NOT_EQUAL},
    {"ne", compares, "b", NOT_EQUAL},
    {"<", compares, "b", LESS},
    {"lt", compares, "b", LESS},
    {"lessthan", compares, "b", LESS},
    {"<=", compares, "b", LESS_OR_EQUAL},
    {"le", compares, "b", LESS_OR_EQUAL},
    {">", compares, "b", GREATER},
    {"gt", compares, "b", GREATER},
    {"greaterthan", compares, "b", GREATER},
    {">=", compares, "b", GREATER_OR_EQUAL},
    {"ge", compares, "b", GREATER_OR_EQUAL},
    {0},
};

bool jinja_test(jinja *vm, string name, value subject, arguments given) {
    const builtin *code = jinja_find_builtin(tests, name);
    if (!code)
        jinja_refuse(vm, "the test '%s'", jinja_quote(vm, name));
    return jinja_truth(jinja_invoke(vm, code, subject, given));
}
