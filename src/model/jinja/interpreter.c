// Running a syntax tree.
#include <locale.h>
#include <stdlib.h>

#include "base/error.h"
#include "model/jinja/builtins.h"
#include "model/jinja/syntax.h"

enum { MAX_SOURCE_BYTES = 1 << 20 };

// A loop's body, a macro and a captured block each have one. An `if` has none.
typedef struct scope {
    dict names;
    struct scope *outer;
} scope;

struct macro {
    const node *definition;
    scope *outer;
};

// The loop's condition is applied only as items are needed, since the body may change what it says.
struct loop {
    const node *statement;
    scope *outer, *trial; // the condition sees its item in `trial`
    list untried, items;
    size_t index;
    int64_t depth;
    value last_changed;
};

typedef enum { GO_ON, BREAK, CONTINUE } flow;

static value evaluate(jinja *vm, scope *names, const node *expression);
static flow execute(jinja *vm, scope *names, const node *statements, string *output);

// Names

static scope *new_scope(jinja *vm, scope *outer) {
    return jinja_new(vm, scope, .outer = outer);
}

// Keeps the memory, so that an iteration need not take any.
static void clear_scope(scope *names) {
    list *columns[] = {&names->names.keys, &names->names.values};
    for (size_t i = 0; i < PEN_COUNT(columns) && columns[i]->count; i++) {
        columns[i]->room->start = (char *)columns[i]->at;
        columns[i]->count = 0;
    }
}

static void define(jinja *vm, scope *names, string name, value content) {
    jinja_store(vm, &names->names, string_value(name), content);
}

static value resolve(jinja *vm, const scope *names, string name) {
    for (const value *found; names; names = names->outer)
        if ((found = jinja_lookup(vm, &names->names, string_value(name))))
            return *found;
    return jinja_global(vm, name);
}

static void assign(jinja *vm, scope *names, const node *target, value content) {
    if (target->kind == NODE_NAME) {
        define(vm, names, target->name, content);
    } else if (target->kind == NODE_ATTRIBUTE) {
        value object = evaluate(vm, names, target->subject);
        if (object.kind != NAMESPACE)
            jinja_wrong_type(vm, object, "a namespace");
        jinja_store(vm, object.dict, string_value(target->name), content);
    } else {
        list items = jinja_iterate(vm, content);
        size_t used = 0;
        jinja_enter(vm);
        for (target = target->items; target && used < items.count; target = target->next)
            assign(vm, names, target, items.at[used++]);
        jinja_leave(vm);
        if (target || used < items.count)
            jinja_fail(vm, "%zu values are too %s to unpack", items.count, target ? "few" : "many");
    }
}

// Loops

static bool has_item(jinja *vm, struct loop *loop, size_t index) {
    while (loop->items.count <= index && loop->untried.count) {
        value item = *loop->untried.at;
        loop->untried = sublist(loop->untried, 1, loop->untried.count);
        assign(vm, loop->trial, loop->statement->subject, item);
        if (jinja_truth(evaluate(vm, loop->trial, loop->statement->condition)))
            jinja_push(vm, &loop->items, item);
    }
    return index < loop->items.count;
}

static value cycle(const invocation *call) {
    list choices = call->all.positional;
    if (!choices.count)
        jinja_fail(call->vm, "'cycle' needs values");
    return choices.at[call->self.loop->index % choices.count];
}

static value changed(const invocation *call) {
    value last = call->self.loop->last_changed;
    call->self.loop->last_changed = list_value(TUPLE, call->all.positional);
    return boolean_value(!jinja_equal(call->vm, last, call->self.loop->last_changed));
}

value jinja_loop_attribute(jinja *vm, struct loop *loop, string name) {
    static const builtin methods[] = {{"cycle", cycle}, {"changed", changed}, {0}};
    size_t index = loop->index;
    if (jinja_is_among(name, "index0 index"))
        return integer_value(index + jinja_is(name, "index"));
    if (jinja_is(name, "first"))
        return boolean_value(index == 0);
    if (jinja_is(name, "last"))
        return boolean_value(!has_item(vm, loop, index + 1));
    if (jinja_is_among(name, "previtem nextitem")) {
        size_t other = jinja_is(name, "previtem") ? index - 1 : index + 1;
        return other != SIZE_MAX && has_item(vm, loop, other) ? loop->items.at[other] : undefined_value(name);
    }
    if (jinja_is_among(name, "length revindex revindex0")) {
        has_item(vm, loop, SIZE_MAX);
        return integer_value(loop->items.count - (jinja_is(name, "length") ? 0 : index + jinja_is(name, "revindex0")));
    }
    if (jinja_is_among(name, "depth0 depth"))
        return integer_value(loop->depth + jinja_is(name, "depth"));
    const builtin *code = jinja_find_builtin(methods, name);
    if (!code)
        return undefined_value(name);
    return (value){FUNCTION, .function = jinja_new(vm, struct function, name, code, {LOOP, .loop = loop})};
}

static flow run_loop(jinja *vm, scope *outer, const node *statement, value sequence, int64_t depth, string *output) {
    struct loop *loop = jinja_new(vm, struct loop, statement, outer, .depth = depth);
    *(statement->condition ? &loop->untried : &loop->items) = jinja_iterate_partly(vm, sequence);
    if (statement->condition)
        loop->trial = new_scope(vm, outer);
    static const character loop_name[] = {'l', 'o', 'o', 'p'};
    scope *inner = new_scope(vm, outer);
    bool finished_one = false; // Jinja runs `else` unless some iteration reached the body's end
    flow next = GO_ON;
    for (size_t i = 0; next != BREAK && has_item(vm, loop, i); i++) {
        loop->index = i;
        clear_scope(inner);
        define(vm, inner, (string){loop_name, PEN_COUNT(loop_name)}, (value){LOOP, .loop = loop});
        assign(vm, inner, statement->subject, loop->items.at[i]);
        next = execute(vm, inner, statement->body, output);
        finished_one |= next == GO_ON;
    }
    if (sequence.kind == GENERATOR && next != BREAK)
        sequence.generator->partly_read = false;
    return finished_one || !statement->otherwise ? GO_ON
                                                 : execute(vm, new_scope(vm, outer), statement->otherwise, output);
}

// Calls

static value capture(jinja *vm, scope *names, const node *statements) {
    string text = {0};
    execute(vm, names, statements, &text);
    return string_value(text);
}

// Takes the keyword argument out of `named`, by making it ABSENT. Gives ABSENT if there is none.
static value take_keyword(jinja *vm, dict *named, string name) {
    value *place = jinja_lookup(vm, named, string_value(name));
    if (!place)
        return (value){ABSENT};
    value taken = *place;
    *place = (value){ABSENT};
    return taken;
}

static void bind_extras(jinja *vm, scope *inner, const node *macro, arguments rest) {
    if (macro->uses_caller) {
        string name = jinja_ascii(vm, "caller");
        value caller = take_keyword(vm, &rest.named, name);
        define(vm, inner, name, is_given(caller) ? caller : undefined_value(name));
    }
    dict *unclaimed = macro->uses_kwargs ? jinja_new(vm, dict, {0}) : NULL;
    for (size_t i = 0; i < rest.named.keys.count; i++) {
        if (rest.named.values.at[i].kind == ABSENT)
            continue;
        if (!unclaimed)
            jinja_fail(vm, "the macro '%s' takes no argument '%s'", jinja_quote(vm, macro->name),
                       jinja_quote(vm, rest.named.keys.at[i].string));
        jinja_store(vm, unclaimed, rest.named.keys.at[i], rest.named.values.at[i]);
    }
    if (unclaimed)
        define(vm, inner, jinja_ascii(vm, "kwargs"), (value){DICT, .dict = unclaimed});
    if (macro->uses_varargs)
        define(vm, inner, jinja_ascii(vm, "varargs"), list_value(TUPLE, rest.positional));
    else if (rest.positional.count)
        jinja_fail(vm, "the macro '%s' has too many arguments", jinja_quote(vm, macro->name));
}

static value call_macro(jinja *vm, const struct macro *macro, arguments given) {
    const node *definition = macro->definition;
    scope *inner = new_scope(vm, macro->outer);
    list defaulted = {0};
    for (const node *parameter = definition->items; parameter; parameter = parameter->next) {
        value argument =
            given.positional.count ? *given.positional.at : take_keyword(vm, &given.named, parameter->name);
        given.positional = sublist(given.positional, 1, given.positional.count);
        define(vm, inner, parameter->name, argument.kind == ABSENT ? undefined_value(parameter->name) : argument);
        jinja_push(vm, &defaulted, boolean_value(argument.kind == ABSENT && parameter->operand));
    }
    bind_extras(vm, inner, definition, given);
    size_t index = 0; // a default may use any other parameter
    for (const node *parameter = definition->items; parameter; parameter = parameter->next)
        if (defaulted.at[index++].integer)
            define(vm, inner, parameter->name, evaluate(vm, inner, parameter->operand));
    return capture(vm, inner, definition->body);
}

static value call(jinja *vm, value callee, arguments given) {
    if (callee.kind == MACRO)
        return call_macro(vm, callee.macro, given);
    if (callee.kind == LOOP && callee.loop->statement->recursive && given.positional.count == 1) {
        string text = {0};
        run_loop(vm, callee.loop->outer, callee.loop->statement, *given.positional.at, callee.loop->depth + 1, &text);
        return string_value(text);
    }
    if (callee.kind != FUNCTION)
        jinja_wrong_type(vm, callee, "a function");
    if (!callee.function->code)
        jinja_refuse(vm, "the function '%s'", jinja_quote(vm, callee.function->name));
    return jinja_invoke(vm, callee.function->code, callee.function->self, given);
}

static void add_keyword(jinja *vm, arguments *given, string name, value argument) {
    if (jinja_lookup(vm, &given->named, string_value(name)))
        jinja_fail(vm, "the argument '%s' is given twice", jinja_quote(vm, name));
    jinja_store(vm, &given->named, string_value(name), argument);
}

// Also serves the items of a list.
static arguments evaluate_items(jinja *vm, scope *names, const node *item) {
    arguments given = {0};
    for (; item; item = item->next) {
        bool wrapped = item->kind >= NODE_KEYWORD && item->kind <= NODE_SPREAD_DICT;
        value argument = evaluate(vm, names, wrapped ? item->operand : item);
        if (!wrapped)
            jinja_push(vm, &given.positional, argument);
        else if (item->kind == NODE_KEYWORD)
            add_keyword(vm, &given, item->name, argument);
        else if (item->kind == NODE_SPREAD)
            jinja_push_all(vm, &given.positional, jinja_iterate(vm, argument));
        else if (argument.kind != DICT)
            jinja_wrong_type(vm, argument, "a dict");
        else
            for (size_t i = 0; i < argument.dict->keys.count; i++)
                add_keyword(vm, &given, jinja_expect_string(vm, argument.dict->keys.at[i]),
                            argument.dict->values.at[i]);
    }
    return given;
}

// Expressions

static value evaluate_dict(jinja *vm, scope *names, const node *expression) {
    list items = evaluate_items(vm, names, expression->items).positional;
    dict *entries = jinja_new(vm, dict, {0});
    for (size_t i = 0; i < items.count; i += 2)
        jinja_store(vm, entries, items.at[i], items.at[i + 1]);
    return (value){DICT, .dict = entries};
}

static value compare(jinja *vm, scope *names, value left, const node *link) {
    for (; link; link = link->next) {
        value right = evaluate(vm, names, link->operand);
        if (!jinja_operate(vm, link->operation, left, right).integer)
            return boolean_value(false);
        left = right;
    }
    return boolean_value(true);
}

// The expressions that start by evaluating their subject.
static value apply(jinja *vm, scope *names, const node *expression, value subject) {
    const node *operand = expression->operand;
    switch (expression->kind) {
    case NODE_ATTRIBUTE: return jinja_attribute(vm, subject, expression->name);
    case NODE_ITEM: return jinja_item(vm, subject, evaluate(vm, names, operand));
    case NODE_AND: return jinja_truth(subject) ? evaluate(vm, names, operand) : subject;
    case NODE_OR: return jinja_truth(subject) ? subject : evaluate(vm, names, operand);
    case NODE_BINARY: return jinja_operate(vm, expression->operation, subject, evaluate(vm, names, operand));
    case NODE_COMPARE: return compare(vm, names, subject, expression->items);
    default: break;
    }
    arguments given = evaluate_items(vm, names, expression->items);
    const value *at = given.positional.at;
    switch (expression->kind) {
    case NODE_SLICE: return jinja_slice(vm, subject, at[0], at[1], at[2]);
    case NODE_FILTER: return jinja_filter(vm, expression->name, subject, given);
    case NODE_TEST: return boolean_value(jinja_test(vm, expression->name, subject, given));
    default: return call(vm, subject, given);
    }
}

static value evaluate_by_kind(jinja *vm, scope *names, const node *expression) {
    switch (expression->kind) {
    case NODE_CONSTANT: return expression->constant;
    case NODE_NAME: return resolve(vm, names, expression->name);
    case NODE_LIST: return list_value(LIST, evaluate_items(vm, names, expression->items).positional);
    case NODE_TUPLE: return list_value(TUPLE, evaluate_items(vm, names, expression->items).positional);
    case NODE_DICT: return evaluate_dict(vm, names, expression);
    case NODE_NOT: return boolean_value(!jinja_truth(evaluate(vm, names, expression->operand)));
    case NODE_NEGATE: return jinja_negate(vm, evaluate(vm, names, expression->operand));
    case NODE_CAPTURE: return capture(vm, new_scope(vm, names), expression->body);
    case NODE_MACRO: return (value){MACRO, .macro = jinja_new(vm, struct macro, expression, names)};
    case NODE_CHOICE:
        if (jinja_truth(evaluate(vm, names, expression->condition)))
            return evaluate(vm, names, expression->subject);
        return expression->otherwise ? evaluate(vm, names, expression->otherwise) : undefined_value((string){0});
    default: return apply(vm, names, expression, evaluate(vm, names, expression->subject));
    }
}

static value evaluate(jinja *vm, scope *names, const node *expression) {
    jinja_enter(vm);
    vm->line = expression->line;
    value result = evaluate_by_kind(vm, names, expression);
    jinja_leave(vm);
    return result;
}

// Statements

static flow execute_one(jinja *vm, scope *names, const node *statement, string *output) {
    switch (statement->kind) {
    case NODE_PRINT: jinja_append(vm, output, jinja_str(vm, evaluate(vm, names, statement->operand))); return GO_ON;
    case NODE_SET: assign(vm, names, statement->subject, evaluate(vm, names, statement->operand)); return GO_ON;
    case NODE_FOR: return run_loop(vm, names, statement, evaluate(vm, names, statement->operand), 0, output);
    case NODE_IF: {
        bool holds = jinja_truth(evaluate(vm, names, statement->condition));
        return execute(vm, names, holds ? statement->body : statement->otherwise, output);
    }
    case NODE_WITH: {
        scope *inner = new_scope(vm, names);
        for (const node *set = statement->items; set; set = set->next)
            assign(vm, inner, set->subject, evaluate(vm, names, set->operand));
        return execute(vm, inner, statement->body, output);
    }
    case NODE_BREAK: return BREAK;
    default: return CONTINUE;
    }
}

static flow execute(jinja *vm, scope *names, const node *statements, string *output) {
    flow next = GO_ON;
    jinja_enter(vm);
    for (; statements && next == GO_ON; statements = statements->next)
        next = execute_one(vm, names, statements, output);
    jinja_leave(vm);
    return next;
}

// Rendering

static void export_text(jinja *vm, string text, pen_jinja_output *output) {
    size_t bytes;
    const char *utf8 = jinja_encode(vm, text, &bytes);
    char *block = malloc(2 * bytes + 1);
    if (!block)
        jinja_stop(vm, PEN_ERR_MEMORY, "the host is out of memory");
    *output = (pen_jinja_output){block, bytes, mempcpy(block, utf8, bytes + 1)};
    for (size_t at = 0, characters = 0; at < bytes; at++) {
        characters += (utf8[at] & 0xc0) != 0x80;
        output->is_data[at] = text.at[characters - 1] & DATA_MARK;
    }
}

// With no `output`, only parses.
static void render(jinja *vm, pen_text source, json_t *variables, pen_jinja_output *output) {
    if (source.bytes > MAX_SOURCE_BYTES)
        jinja_stop(vm, PEN_ERR_RANGE, "it is longer than %d MiB", MAX_SOURCE_BYTES >> 20);
    syntax_tree tree = jinja_parse(vm, jinja_decode(vm, source, 0));
    if (!output)
        return;
    vm->line = 0;
    scope *names = jinja_new(vm, scope, *jinja_from_json(vm, variables).dict);
    for (size_t i = 0; i < tree.own_names.count; i++)
        define(vm, names, tree.own_names.at[i].string, undefined_value(tree.own_names.at[i].string));
    export_text(vm, capture(vm, names, tree.body).string, output);
}

// Apart from its caller, since a jump leaves the locals of the function that called setjmp indeterminate.
static __attribute__((noinline)) void try_render(jinja *vm, pen_text source, json_t *variables,
                                                 pen_jinja_output *output) {
    if (setjmp(vm->failure) == 0)
        render(vm, source, variables, output);
}

pen_status pen_jinja_render(pen_text source, json_t *variables, pen_jinja_limits limits, pen_jinja_output *output,
                            pen_error *err) {
    // Numbers and dates are written the same way whatever the program's locale is.
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain)
        return pen_fail_no_memory(err);
    locale_t before = uselocale(plain);
    jinja vm = {.limits = limits, .err = err};
    try_render(&vm, source, variables, output);
    jinja_free_all(&vm);
    uselocale(before);
    freelocale(plain);
    return vm.status;
}

pen_status pen_jinja_check(pen_text source, pen_error *err) {
    return pen_jinja_render(source, NULL, PEN_JINJA_LIMITS, NULL, err);
}

void pen_jinja_output_free(pen_jinja_output *output) {
    free(output->text);
    *output = (pen_jinja_output){0};
}
