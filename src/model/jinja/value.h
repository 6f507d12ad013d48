// The values of a template, and what Python does with them. Only a namespace can be changed.
#ifndef PEN_MODEL_JINJA_VALUE_H
#define PEN_MODEL_JINJA_VALUE_H

#include "model/jinja/strings.h"

typedef struct value value;

// {0} is the empty list.
typedef struct {
    value *at;
    size_t count;
    spare_room *room;
} list;

// In the order of insertion.
typedef struct {
    list keys, values;
} dict;

// What `map`, `select` and their like give. Python's generators are always true, have no length, and run only once.
typedef struct {
    list items;
    bool partly_read; // Python would go on from where the reader stopped, which is not tracked here
} generator;

typedef enum {
    ABSENT, // an argument that was not given; templates never see it
    UNDEFINED,
    NONE,
    BOOLEAN,
    INTEGER,
    FLOAT,
    STRING,
    LIST,
    TUPLE,
    RANGE,
    VIEW, // of a dict's keys, values or items
    GENERATOR,
    DICT,
    NAMESPACE,
    LOOP,
    MACRO,
    FUNCTION,
} value_kind;

struct value {
    value_kind kind;
    bool markup; // a string from `safe` or `escape`, which HTML-escapes any string that is added to it
    union {
        int64_t integer; // also of BOOLEAN
        double real;
        string string; // also the name of what is UNDEFINED
        list list;     // from LIST to VIEW
        generator *generator;
        dict *dict; // also of NAMESPACE
        struct loop *loop;
        struct macro *macro;
        struct function *function;
    };
};

#define NONE_VALUE ((value){NONE})
#define undefined_value(name) ((value){UNDEFINED, .string = (name)})
#define boolean_value(truth) ((value){BOOLEAN, .integer = (bool)(truth)})
#define integer_value(number) ((value){INTEGER, .integer = (int64_t)(number)})
#define float_value(number) ((value){FLOAT, .real = (number)})
#define string_value(text) ((value){STRING, .string = (text)})
#define list_value(kind, items) ((value){kind, .list = (items)})

static inline bool is_integral(value v) {
    return v.kind == BOOLEAN || v.kind == INTEGER;
}

static inline bool is_number(value v) {
    return is_integral(v) || v.kind == FLOAT;
}

static inline bool is_indexed(value v) {
    return v.kind >= LIST && v.kind <= RANGE;
}

// For an optional argument whose default is None.
static inline bool is_given(value v) {
    return v.kind != ABSENT && v.kind != NONE;
}

static inline double real_of(value number) {
    return number.kind == FLOAT ? number.real : (double)number.integer;
}

static inline list sublist(list items, size_t start, size_t end) {
    return start < end ? (list){items.at + start, end - start, items.room} : (list){0};
}

// value.c

const char *jinja_type_name(value v);
// Fails with "`wanted` was expected", or with the name of what is undefined.
_Noreturn void jinja_wrong_type(jinja *vm, value v, const char *wanted);
string jinja_expect_string(jinja *vm, value v);
int64_t jinja_expect_integer(jinja *vm, value v);
int64_t jinja_integer_or(jinja *vm, value v, int64_t fallback);

void jinja_push(jinja *vm, list *items, value item);
void jinja_push_all(jinja *vm, list *items, list more);
list jinja_reversed(jinja *vm, list items);
value jinja_pair(jinja *vm, value first, value second);
value jinja_generator(jinja *vm, list items);

// NULL if the key is not there.
value *jinja_lookup(jinja *vm, const dict *entries, value key);
void jinja_store(jinja *vm, dict *entries, value key, value item);
list jinja_entries(jinja *vm, const dict *entries); // as pairs

bool jinja_truth(value v);
size_t jinja_length(jinja *vm, value v);
list jinja_iterate(jinja *vm, value v);
// For a reader that, in Python, may stop before the end.
list jinja_iterate_partly(jinja *vm, value v);

bool jinja_equal(jinja *vm, value a, value b);
// Negative, zero or positive. NaN if either is.
double jinja_order(jinja *vm, value a, value b);
// Stable. `keys` has one for each item.
list jinja_sorted(jinja *vm, list items, list keys, bool reverse);

value jinja_from_json(jinja *vm, json_t *json);

// operators.c

typedef enum {
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    FLOOR_DIVIDE,
    MODULO,
    POWER,
    CONCATENATE,
    EQUAL,
    NOT_EQUAL,
    LESS,
    LESS_OR_EQUAL,
    GREATER,
    GREATER_OR_EQUAL,
    IN,
    NOT_IN,
} binary_operator;

value jinja_operate(jinja *vm, binary_operator operation, value a, value b);
value jinja_negate(jinja *vm, value v);
value jinja_slice(jinja *vm, value v, value start, value stop, value step);

// print.c

string jinja_str(jinja *vm, value v);
string jinja_repr(jinja *vm, value v);

typedef struct {
    bool ascii, sort_keys, indented;
    string indent, item_separator, key_separator;
} json_style;
string jinja_json(jinja *vm, value v, const json_style *style);

// format.c

string jinja_percent_format(jinja *vm, string format, value operands);
string jinja_brace_format(jinja *vm, string format, list positional, const dict *named);

#endif
