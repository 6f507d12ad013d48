// Calling a built-in, and the global functions.
#include "model/jinja/builtins.h"

#include <time.h>

const builtin *jinja_find_builtin(const builtin *table, string name) {
    for (; table->name; table++)
        if (jinja_is(name, table->name))
            return table;
    return NULL;
}

static void bind_parameters(invocation *call, const builtin *code) {
    jinja *vm = call->vm;
    size_t count = 0, used = 0;
    for (const char *name = code->parameters; *name; count++, name += *name == ' ') {
        size_t length = strcspn(name, " ");
        const value *given = NULL;
        if (count < call->all.positional.count)
            given = &call->all.positional.at[count];
        else if (call->all.named.keys.count)
            given = jinja_lookup(vm, &call->all.named, string_value(jinja_decode(vm, (pen_text){name, length}, 0)));
        if (given) {
            call->at[count] = *given;
            used++;
        }
        name += length;
    }
    if (used < call->all.positional.count + call->all.named.keys.count)
        jinja_refuse(vm, "'%s' with other arguments than (%s)", code->name, code->parameters);
}

value jinja_invoke(jinja *vm, const builtin *code, value self, arguments given) {
    invocation call = {vm, self, .all = given, .variant = code->variant};
    if (code->parameters)
        bind_parameters(&call, code);
    jinja_enter(vm);
    value result = code->run(&call);
    jinja_leave(vm);
    return result;
}

static value range(const invocation *call) {
    enum { MAX_RANGE = 100000 }; // as in Jinja's sandbox
    jinja *vm = call->vm;
    bool has_start = call->at[1].kind != ABSENT;
    int64_t start = has_start ? jinja_expect_integer(vm, call->at[0]) : 0;
    int64_t stop = jinja_expect_integer(vm, call->at[has_start]), step = jinja_integer_or(vm, call->at[2], 1);
    if (!step)
        jinja_fail(vm, "a range's step is zero");
    list items = {0};
    for (__int128 i = start; step > 0 ? i < stop : i > stop; i += step) {
        if (items.count == MAX_RANGE)
            jinja_stop(vm, PEN_ERR_RANGE, "a range has more than %d items", MAX_RANGE);
        jinja_push(vm, &items, integer_value(i));
    }
    return list_value(RANGE, items);
}

// The variant is DICT or NAMESPACE.
static value make_dict(const invocation *call) {
    jinja *vm = call->vm;
    list sources = call->all.positional, pairs = {0};
    if (sources.count > 1 || (sources.count && sources.at->kind == UNDEFINED))
        jinja_wrong_type(vm, sources.at[sources.count - 1], "a keyword argument");
    if (sources.count)
        pairs = sources.at->kind == DICT ? jinja_entries(vm, sources.at->dict) : jinja_iterate(vm, *sources.at);
    jinja_push_all(vm, &pairs, jinja_entries(vm, &call->all.named));
    dict *entries = jinja_new(vm, dict, {0});
    for (size_t i = 0; i < pairs.count; i++) {
        list pair = jinja_iterate(vm, pairs.at[i]);
        if (pair.count != 2)
            jinja_fail(vm, "a dict is made of pairs");
        jinja_store(vm, entries, pair.at[0], pair.at[1]);
    }
    return (value){(value_kind)call->variant, .dict = entries};
}

static value raise_exception(const invocation *call) {
    jinja_fail(call->vm, "%s", jinja_quote(call->vm, jinja_str(call->vm, call->at[0])));
}

static value strftime_now(const invocation *call) {
    jinja *vm = call->vm;
    string format = jinja_expect_string(vm, call->at[0]), result = {0};
    struct tm now;
    localtime_r(&(time_t){time(NULL)}, &now);
    for (size_t i = 0; i < format.count; i++) {
        if (code_of(format.at[i]) != '%' || i + 1 == format.count) {
            jinja_append_character(vm, &result, format.at[i]);
            continue;
        }
        size_t end = i + 2 + (code_of(format.at[i + 1]) == '-' && i + 2 < format.count);
        const char *directive = jinja_quote(vm, substring(format, i, end));
        char conversion = directive[strlen(directive) - 1], text[64] = "";
        if (!strchr("aAbBcCdDeFgGhHIjklmMnpPrRStTuUVwWxXyY%zZ", conversion))
            jinja_refuse(vm, "the date format '%s'", directive);
        jinja_spend(vm, 16);
        if (conversion != 'z' && conversion != 'Z') // Python's datetime.now() has no time zone
            strftime(text, sizeof text, directive, &now);
        jinja_append_ascii(vm, &result, text, format.at[i] & DATA_MARK);
        i = end - 1;
    }
    return string_value(result);
}

value jinja_global(jinja *vm, string name) {
    static const builtin globals[] = {
        {"range", range, "start stop step"},       {"dict", make_dict, NULL, DICT},
        {"namespace", make_dict, NULL, NAMESPACE}, {"raise_exception", raise_exception, "message"},
        {"strftime_now", strftime_now, "format"},  {0}};
    const builtin *code = jinja_find_builtin(globals, name);
    if (jinja_is(name, "self"))
        jinja_refuse(vm, "'self'");
    if (!code && !jinja_is_among(name, "cycler joiner lipsum"))
        return undefined_value(name);
    return (value){FUNCTION, .function = jinja_new(vm, struct function, name, code)};
}
