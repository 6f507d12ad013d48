// Jinja's filters, and transformers' `tojson`.
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "model/jinja/builtins.h"

// Text

static string text_of(const invocation *call) {
    return jinja_str(call->vm, call->self);
}

// Text that is marked safe if the filter's subject was.
static value derived_text(const invocation *call, string text) {
    return (value){STRING, call->self.markup, .string = text};
}

static value to_string(const invocation *call) {
    return derived_text(call, text_of(call));
}

// The variant tells whether to escape it first.
static value to_markup(const invocation *call) {
    string text = text_of(call);
    return (value){STRING, true,
                   .string = call->variant && !call->self.markup ? jinja_escape_html(call->vm, text) : text};
}

static value trim(const invocation *call) {
    string set = is_given(call->at[0]) ? jinja_expect_string(call->vm, call->at[0]) : (string){0};
    return derived_text(call, jinja_strip(call->vm, text_of(call), is_given(call->at[0]) ? &set : NULL, BOTH_ENDS));
}

static value change_case(const invocation *call) {
    return derived_text(call, jinja_change_case(call->vm, text_of(call), (letter_case)call->variant));
}

static bool separates_words(character c) {
    return jinja_is_space(c) || (code_of(c) && code_of(c) < 0x80 && strchr("-({[<", code_of(c)));
}

// Its words are not those of str.title.
static value title(const invocation *call) {
    jinja *vm = call->vm;
    string text = text_of(call), result = {0};
    for (size_t start = 0, end; start < text.count; start = end) {
        for (end = start + 1; end < text.count && separates_words(text.at[end]) == separates_words(text.at[start]);)
            end++;
        jinja_append(vm, &result, jinja_change_case(vm, substring(text, start, start + 1), UPPER_CASE));
        jinja_append(vm, &result, jinja_change_case(vm, substring(text, start + 1, end), LOWER_CASE));
    }
    return string_value(result);
}

static value replace(const invocation *call) {
    jinja *vm = call->vm;
    return string_value(jinja_replace(vm, text_of(call), jinja_str(vm, call->at[0]), jinja_str(vm, call->at[1]),
                                      jinja_integer_or(vm, call->at[2], -1)));
}

// A string, or a number of spaces.
static string indentation(jinja *vm, value width) {
    string spaces = {0};
    if (width.markup)
        jinja_refuse(vm, "indenting with a string that is marked safe");
    if (width.kind == STRING)
        return width.string;
    jinja_append_repeated(vm, &spaces, jinja_ascii(vm, " "), jinja_integer_or(vm, width, 4));
    return spaces;
}

static value indent(const invocation *call) {
    jinja *vm = call->vm;
    string text = jinja_expect_string(vm, call->self), margin = indentation(vm, call->at[0]), result = {0};
    jinja_append_character(vm, &text, '\n');
    list lines = jinja_split_lines(vm, text, false);
    for (size_t i = 0; i < lines.count; i++) {
        jinja_append_ascii(vm, &result, i ? "\n" : "", 0);
        if (i ? lines.at[i].string.count || jinja_truth(call->at[2]) : jinja_truth(call->at[1]))
            jinja_append(vm, &result, margin);
        jinja_append(vm, &result, lines.at[i].string);
    }
    return derived_text(call, result);
}

static value format(const invocation *call) {
    if (call->all.named.keys.count)
        jinja_refuse(call->vm, "'format' with keyword arguments");
    return jinja_operate(call->vm, MODULO, to_string(call), list_value(TUPLE, call->all.positional));
}

static value to_json(const invocation *call) {
    jinja *vm = call->vm;
    json_style style = {
        .ascii = jinja_truth(call->at[0]), .indented = is_given(call->at[1]), .sort_keys = jinja_truth(call->at[3])};
    style.indent = indentation(vm, call->at[1]);
    style.item_separator = jinja_ascii(vm, style.indented ? "," : ", ");
    style.key_separator = jinja_ascii(vm, ": ");
    if (is_given(call->at[2])) {
        list separators = jinja_iterate(vm, call->at[2]);
        if (separators.count != 2)
            jinja_fail(vm, "'tojson' takes two separators");
        style.item_separator = jinja_expect_string(vm, separators.at[0]);
        style.key_separator = jinja_expect_string(vm, separators.at[1]);
    }
    return string_value(jinja_json(vm, call->self, &style));
}

// Numbers

// ABSENT unless it is a number, or a string that spells one.
static value read_number(jinja *vm, value v) {
    if (v.kind == UNDEFINED)
        jinja_wrong_type(vm, v, "a number");
    if (v.kind != STRING)
        return is_number(v) ? v : (value){ABSENT};
    size_t bytes;
    string text = jinja_strip(vm, v.string, NULL, BOTH_ENDS);
    char *digits = jinja_encode(vm, text, &bytes), *end;
    for (size_t i = 0; i < text.count; i++) {
        int32_t code = code_of(text.at[i]);
        bool after_digit = i && code_of(text.at[i - 1]) >= '0' && code_of(text.at[i - 1]) <= '9';
        if (code == '_' ? after_digit : code >= 0x80 && utf8proc_category(code) == UTF8PROC_CATEGORY_ND)
            jinja_refuse(vm, "reading '%s' as a number", jinja_quote(vm, text));
    }
    jinja_spend(vm, text.count);
    if (!bytes || strpbrk(digits, "xX(")) // C reads more forms than Python
        return (value){ABSENT};
    errno = 0;
    long long whole = strtoll(digits, &end, 10);
    if (end == digits + bytes && !errno && (whole || *digits != '-'))
        return integer_value(whole);
    double real = strtod(digits, &end);
    return end == digits + bytes ? float_value(real) : (value){ABSENT};
}

static value to_integer(const invocation *call) {
    value number = read_number(call->vm, call->self);
    if (number.kind == ABSENT || isnan(real_of(number)))
        return call->at[0].kind == ABSENT ? integer_value(0) : call->at[0];
    if (number.kind == FLOAT && fabs(number.real) >= 0x1p63)
        jinja_refuse(call->vm, "an integer of more than 64 bits");
    return integer_value(number.kind == FLOAT ? (int64_t)number.real : number.integer);
}

static value to_float(const invocation *call) {
    value number = read_number(call->vm, call->self);
    return number.kind != ABSENT        ? float_value(real_of(number))
           : call->at[0].kind == ABSENT ? float_value(0)
                                        : call->at[0];
}

static value absolute(const invocation *call) {
    value negated = jinja_negate(call->vm, call->self);
    return negated.kind == FLOAT ? float_value(fabs(negated.real))
           : negated.integer > 0 ? negated
                                 : integer_value(call->self.integer);
}

static value round_number(const invocation *call) {
    jinja *vm = call->vm;
    int64_t decimals = jinja_integer_or(vm, call->at[0], 0);
    string method = is_given(call->at[1]) ? jinja_expect_string(vm, call->at[1]) : jinja_ascii(vm, "common");
    if (!is_number(call->self))
        jinja_wrong_type(vm, call->self, "a number");
    if (decimals < 0 || decimals > 15 || !jinja_is_among(method, "common ceil floor"))
        jinja_refuse(vm, "rounding by '%s' to %lld decimals", jinja_quote(vm, method), (long long)decimals);
    double number = real_of(call->self), scale = pow(10, (double)decimals);
    if (!jinja_is(method, "common"))
        return float_value((jinja_is(method, "ceil") ? ceil(number * scale) : floor(number * scale)) / scale + 0.0);
    if (is_integral(call->self))
        return integer_value(call->self.integer);
    char text[512]; // printf rounds the exact value, as Python does
    jinja_spend(vm, (uint64_t)snprintf(text, sizeof text, "%.*f", (int)decimals, number));
    return float_value(strtod(text, NULL));
}

// Sequences

static value or_default(const invocation *call) {
    if (call->self.kind != UNDEFINED && (!jinja_truth(call->at[1]) || jinja_truth(call->self)))
        return call->self;
    return call->at[0].kind == ABSENT ? string_value((string){0}) : call->at[0];
}

static value length(const invocation *call) {
    return integer_value(jinja_length(call->vm, call->self));
}

static value to_list(const invocation *call) {
    return list_value(LIST, jinja_iterate(call->vm, call->self));
}

static value first_or_last(const invocation *call) {
    if (call->self.kind == STRING)
        return jinja_item(call->vm, call->variant == LEFT ? string_value(call->self.string) : call->self,
                          integer_value(call->variant == LEFT ? 0 : -1));
    if (call->self.kind == GENERATOR && call->variant == RIGHT)
        jinja_wrong_type(call->vm, call->self, "a list");
    list items = jinja_iterate_partly(call->vm, call->self);
    return items.count ? items.at[call->variant == LEFT ? 0 : items.count - 1] : undefined_value((string){0});
}

static value reverse(const invocation *call) {
    if (call->self.kind == STRING)
        return jinja_slice(call->vm, call->self, NONE_VALUE, NONE_VALUE, integer_value(-1));
    list items = jinja_reversed(call->vm, jinja_iterate(call->vm, call->self));
    return call->self.kind == GENERATOR ? list_value(LIST, items) : jinja_generator(call->vm, items);
}

static list entries_of(const invocation *call) {
    if (call->self.kind != DICT)
        jinja_wrong_type(call->vm, call->self, "a dict");
    return jinja_entries(call->vm, call->self.dict);
}

static value items_of(const invocation *call) {
    return jinja_generator(call->vm, call->self.kind == UNDEFINED ? (list){0} : entries_of(call));
}

// What `path`, such as "function.name" or 0, leads to in each item. `fallback` stands in for what is undefined.
static list follow_path(jinja *vm, list items, value path, value fallback) {
    if (!is_given(path))
        return items;
    list keys = path.kind == STRING ? jinja_split(vm, path.string, jinja_ascii(vm, "."), -1) : (list){&path, 1};
    for (size_t i = 0; path.kind == STRING && i < keys.count; i++) {
        const char *key = jinja_quote(vm, keys.at[i].string);
        if (*key && !key[strspn(key, "0123456789")])
            keys.at[i] = integer_value(strtoll(key, NULL, 10));
    }
    list found = {0};
    for (size_t i = 0; i < items.count; i++) {
        value item = items.at[i];
        jinja_spend(vm, keys.count);
        for (size_t k = 0; k < keys.count; k++)
            if ((item = jinja_item(vm, item, keys.at[k])).kind == UNDEFINED && is_given(fallback))
                item = fallback;
        jinja_push(vm, &found, item);
    }
    return found;
}

// What the items are compared by.
static list keys_of(jinja *vm, list items, value case_sensitive, value path) {
    list found = follow_path(vm, items, path, NONE_VALUE), keys = {0};
    for (size_t i = 0; i < found.count; i++) {
        bool folded = found.at[i].kind == STRING && !jinja_truth(case_sensitive);
        jinja_push(vm, &keys,
                   folded ? string_value(jinja_change_case(vm, found.at[i].string, LOWER_CASE)) : found.at[i]);
    }
    return keys;
}

static value join(const invocation *call) {
    jinja *vm = call->vm;
    list items = follow_path(vm, jinja_iterate(vm, call->self), call->at[1], NONE_VALUE);
    return string_value(jinja_join(vm, items, call->at[0].kind == ABSENT ? (string){0} : jinja_str(vm, call->at[0])));
}

static value sum(const invocation *call) {
    list items = follow_path(call->vm, jinja_iterate(call->vm, call->self), call->at[0], NONE_VALUE);
    value total = call->at[1].kind == ABSENT ? integer_value(0) : call->at[1];
    jinja_spend(call->vm, items.count);
    for (size_t i = 0; i < items.count; i++)
        total = jinja_operate(call->vm, ADD, total, items.at[i]);
    return total;
}

static value sort(const invocation *call) {
    jinja *vm = call->vm;
    if (call->at[2].kind == STRING && jinja_find(vm, call->at[2].string, jinja_ascii(vm, ","), 0) != NOT_FOUND)
        jinja_refuse(vm, "sorting by several attributes");
    list items = jinja_iterate(vm, call->self);
    return list_value(LIST,
                      jinja_sorted(vm, items, keys_of(vm, items, call->at[1], call->at[2]), jinja_truth(call->at[0])));
}

static value sort_dict(const invocation *call) {
    jinja *vm = call->vm;
    if (is_given(call->at[1]) && !jinja_is_among(jinja_expect_string(vm, call->at[1]), "key value"))
        jinja_fail(vm, "'dictsort' sorts by key or by value");
    list pairs = entries_of(call);
    value column = integer_value(is_given(call->at[1]) && jinja_is(call->at[1].string, "value"));
    return list_value(LIST, jinja_sorted(vm, pairs, keys_of(vm, pairs, call->at[0], column), jinja_truth(call->at[2])));
}

// The variant is LESS or GREATER.
static value extreme(const invocation *call) {
    list items = jinja_iterate(call->vm, call->self), keys = keys_of(call->vm, items, call->at[0], call->at[1]);
    size_t best = 0;
    for (size_t i = 1; i < items.count; i++)
        if (jinja_operate(call->vm, (binary_operator)call->variant, keys.at[i], keys.at[best]).integer)
            best = i;
    return items.count ? items.at[best] : undefined_value((string){0});
}

static value unique(const invocation *call) {
    list items = jinja_iterate_partly(call->vm, call->self), keys = keys_of(call->vm, items, call->at[0], call->at[1]);
    dict seen = {0};
    for (size_t i = 0; i < items.count; i++)
        if (!jinja_lookup(call->vm, &seen, keys.at[i]))
            jinja_store(call->vm, &seen, keys.at[i], items.at[i]);
    return jinja_generator(call->vm, seen.values);
}

// `map` and the selections take anything false, such as none, for an empty sequence.
static list items_if_any(const invocation *call) {
    return jinja_truth(call->self) ? jinja_iterate_partly(call->vm, call->self) : (list){0};
}

// ABSENT if there is none.
static value shift(arguments *given) {
    list all = given->positional;
    given->positional = sublist(all, 1, all.count);
    return all.count ? *all.at : (value){ABSENT};
}

static value map_attribute(const invocation *call) {
    if (call->at[0].kind == ABSENT)
        jinja_fail(call->vm, "'map' needs a filter or an attribute");
    return jinja_generator(call->vm, follow_path(call->vm, items_if_any(call), call->at[0], call->at[1]));
}

static value map(const invocation *call) {
    jinja *vm = call->vm;
    arguments rest = call->all;
    if (!rest.positional.count)
        return jinja_invoke(vm, &(builtin){"map", map_attribute, "attribute default"}, call->self, rest);
    string filter = jinja_expect_string(vm, shift(&rest));
    list items = items_if_any(call), mapped = {0};
    for (size_t i = 0; i < items.count; i++)
        jinja_push(vm, &mapped, jinja_filter(vm, filter, items.at[i], rest));
    return jinja_generator(vm, mapped);
}

enum { SELECT = 0, REJECT = 1, BY_ATTRIBUTE = 2 };

static value select_items(const invocation *call) {
    jinja *vm = call->vm;
    arguments rest = call->all;
    list items = items_if_any(call), kept = {0};
    list tested = call->variant & BY_ATTRIBUTE ? follow_path(vm, items, shift(&rest), NONE_VALUE) : items;
    value test = shift(&rest);
    jinja_spend(vm, items.count);
    for (size_t i = 0; i < items.count; i++) {
        bool passes = test.kind == ABSENT ? jinja_truth(tested.at[i])
                                          : jinja_test(vm, jinja_expect_string(vm, test), tested.at[i], rest);
        if (passes != (call->variant & REJECT))
            jinja_push(vm, &kept, items.at[i]);
    }
    return jinja_generator(vm, kept);
}

static const builtin filters[] = {
    {"string", to_string, ""},
    {"safe", to_markup, "", false},
    {"escape", to_markup, "", true},
    {"e", to_markup, "", true},
    {"trim", trim, "chars"},
    {"lower", change_case, "", LOWER_CASE},
    {"upper", change_case, "", UPPER_CASE},
    {"capitalize", change_case, "", CAPITALIZED},
    {"title", title, ""},
    {"replace", replace, "old new count"},
    {"indent", indent, "width first blank"},
    {"format", format},
    {"tojson", to_json, "ensure_ascii indent separators sort_keys"},
    {"int", to_integer, "default"},
    {"float", to_float, "default"},
    {"abs", absolute, ""},
    {"round", round_number, "precision method"},
    {"default", or_default, "default_value boolean"},
    {"d", or_default, "default_value boolean"},
    {"length", length, ""},
    {"count", length, ""},
    {"list", to_list, ""},
    {"first", first_or_last, "", LEFT},
    {"last", first_or_last, "", RIGHT},
    {"reverse", reverse, ""},
    {"items", items_of, ""},
    {"join", join, "d attribute"},
    {"sum", sum, "attribute start"},
    {"sort", sort, "reverse case_sensitive attribute"},
    {"dictsort", sort_dict, "case_sensitive by reverse"},
    {"min", extreme, "case_sensitive attribute", LESS},
    {"max", extreme, "case_sensitive attribute", GREATER},
    {"unique", unique, "case_sensitive attribute"},
    {"map", map},
    {"select", select_items, NULL, SELECT},
    {"reject", select_items, NULL, REJECT},
    {"selectattr", select_items, NULL, SELECT | BY_ATTRIBUTE},
    {"rejectattr", select_items, NULL, REJECT | BY_ATTRIBUTE},
    {0},
};

value jinja_filter(jinja *vm, string name, value subject, arguments given) {
    const builtin *code = jinja_find_builtin(filters, name);
    if (!code)
        jinja_refuse(vm, "the filter '%s'", jinja_quote(vm, name));
    return jinja_invoke(vm, code, subject, given);
}
