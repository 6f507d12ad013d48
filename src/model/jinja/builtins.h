// Filters, tests, methods and global functions.
#ifndef PEN_MODEL_JINJA_BUILTINS_H
#define PEN_MODEL_JINJA_BUILTINS_H

#include "model/jinja/value.h"

typedef struct {
    list positional;
    dict named;
} arguments;

enum { MAX_PARAMETERS = 4 };

// What a built-in is called with.
typedef struct {
    jinja *vm;
    value self;               // what is filtered or tested, or whose method it is
    value at[MAX_PARAMETERS]; // by parameter; ABSENT where none was given
    arguments all;
    int variant;
} invocation;

// A table of these ends with {0}.
typedef struct {
    const char *name;
    value (*run)(const invocation *call);
    const char *parameters; // their names between spaces; NULL if it reads `all` for itself
    int variant;            // tells apart the built-ins that share `run`
} builtin;

// A global function, or a method with its object. `code` is NULL for one that is not implemented.
struct function {
    string name;
    const builtin *code;
    value self;
};

// builtins.c

const builtin *jinja_find_builtin(const builtin *table, string name);
value jinja_invoke(jinja *vm, const builtin *code, value self, arguments given);
value jinja_global(jinja *vm, string name); // undefined if there is none

// filters.c, predicates.c

value jinja_filter(jinja *vm, string name, value subject, arguments given);
bool jinja_test(jinja *vm, string name, value subject, arguments given);

// methods.c

// `object.name` and `object[key]`. Each falls back on the other, and then is undefined.
value jinja_attribute(jinja *vm, value object, string name);
value jinja_item(jinja *vm, value object, value key);
list jinja_split(jinja *vm, string text, string separator, int64_t limit);
list jinja_split_lines(jinja *vm, string text, bool keep_ends);
string jinja_join(jinja *vm, list items, string separator);

// interpreter.c

value jinja_loop_attribute(jinja *vm, struct loop *loop, string name);

#endif
