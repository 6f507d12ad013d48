// Attributes and items, and the methods of Python's strings, lists and dicts.
#include "model/jinja/builtins.h"

// Strings

list jinja_split(jinja *vm, string text, string separator, int64_t limit) {
    list parts = {0};
    size_t done = 0;
    for (size_t at; limit && (at = jinja_find(vm, text, separator, done)) != NOT_FOUND; limit -= limit > 0) {
        jinja_push(vm, &parts, string_value(substring(text, done, at)));
        done = at + separator.count;
    }
    jinja_push(vm, &parts, string_value(substring(text, done, text.count)));
    return parts;
}

static list split_at_spaces(jinja *vm, string text, int64_t limit) {
    list parts = {0};
    jinja_spend(vm, text.count);
    for (; (text = jinja_strip(vm, text, NULL, LEFT)).count; limit -= limit > 0) {
        size_t end = limit ? 0 : text.count;
        while (end < text.count && !jinja_is_space(text.at[end]))
            end++;
        jinja_push(vm, &parts, string_value(substring(text, 0, end)));
        text = substring(text, end, text.count);
    }
    return parts;
}

static string mirrored(jinja *vm, string text) {
    return jinja_slice(vm, string_value(text), NONE_VALUE, NONE_VALUE, integer_value(-1)).string;
}

static string expect_separator(jinja *vm, value separator) {
    if (!jinja_expect_string(vm, separator).count)
        jinja_fail(vm, "a separator is empty");
    return separator.string;
}

// Splitting from the right is splitting the mirror image.
static value split(const invocation *call) {
    jinja *vm = call->vm;
    bool from_right = call->variant == RIGHT;
    string text = from_right ? mirrored(vm, call->self.string) : call->self.string;
    string separator = is_given(call->at[0]) ? expect_separator(vm, call->at[0]) : (string){0};
    int64_t limit = jinja_integer_or(vm, call->at[1], -1);
    list parts = separator.count ? jinja_split(vm, text, from_right ? mirrored(vm, separator) : separator, limit)
                                 : split_at_spaces(vm, text, limit);
    for (size_t i = 0; from_right && i < parts.count; i++)
        parts.at[i].string = mirrored(vm, parts.at[i].string);
    return list_value(LIST, from_right ? jinja_reversed(vm, parts) : parts);
}

list jinja_split_lines(jinja *vm, string text, bool keep_ends) {
    list lines = {0};
    jinja_spend(vm, text.count);
    for (size_t start = 0, end; start < text.count;) {
        size_t ending = 0;
        for (end = start; end < text.count && !(ending = jinja_line_break(text, end));)
            end++;
        jinja_push(vm, &lines, string_value(substring(text, start, keep_ends ? end + ending : end)));
        start = end + ending;
    }
    return lines;
}

static value split_lines(const invocation *call) {
    return list_value(LIST, jinja_split_lines(call->vm, call->self.string, jinja_truth(call->at[0])));
}

static value partition(const invocation *call) {
    jinja *vm = call->vm;
    string text = call->self.string, separator = expect_separator(vm, call->at[0]);
    size_t start = call->variant == LEFT ? jinja_find(vm, text, separator, 0) : jinja_find_last(vm, text, separator);
    size_t end = start + separator.count;
    if (start == NOT_FOUND)
        start = end = call->variant == LEFT ? text.count : 0;
    value parts = jinja_pair(vm, string_value(substring(text, 0, start)), string_value(substring(text, start, end)));
    jinja_push(vm, &parts.list, string_value(substring(text, end, text.count)));
    return parts;
}

string jinja_join(jinja *vm, list items, string separator) {
    string joined = {0};
    jinja_spend(vm, items.count);
    for (size_t i = 0; i < items.count; i++) {
        jinja_append(vm, &joined, i ? separator : (string){0});
        jinja_append(vm, &joined, jinja_str(vm, items.at[i]));
    }
    return joined;
}

static value join(const invocation *call) {
    list items = jinja_iterate(call->vm, call->at[0]);
    for (size_t i = 0; i < items.count; i++)
        jinja_expect_string(call->vm, items.at[i]);
    return string_value(jinja_join(call->vm, items, call->self.string));
}

static value strip(const invocation *call) {
    string set = is_given(call->at[0]) ? jinja_expect_string(call->vm, call->at[0]) : (string){0};
    return string_value(
        jinja_strip(call->vm, call->self.string, is_given(call->at[0]) ? &set : NULL, (string_ends)call->variant));
}

static bool has_affix(const invocation *call, string text, value affix) {
    string part = jinja_expect_string(call->vm, affix);
    return jinja_has_at(call->vm, text, call->variant == LEFT ? 0 : text.count - part.count, part);
}

// The part of the string that a method's `start` and `end` select, and where it starts. False if they cross.
static bool select_part(const invocation *call, string *part, size_t *offset) {
    jinja *vm = call->vm;
    size_t count = call->self.string.count;
    *offset = count - jinja_slice(vm, call->self, call->at[1], NONE_VALUE, NONE_VALUE).string.count;
    size_t end = jinja_slice(vm, call->self, NONE_VALUE, call->at[2], NONE_VALUE).string.count;
    *part = substring(call->self.string, *offset, end);
    return *offset <= end && jinja_integer_or(vm, call->at[1], 0) <= (int64_t)count;
}

static value starts_or_ends_with(const invocation *call) {
    value wanted = call->at[0];
    list affixes = wanted.kind == TUPLE ? wanted.list : (list){&wanted, 1};
    string part;
    size_t offset;
    bool possible = select_part(call, &part, &offset);
    jinja_spend(call->vm, affixes.count);
    for (size_t i = 0; i < affixes.count; i++)
        if (has_affix(call, part, affixes.at[i]))
            return boolean_value(possible);
    return boolean_value(false);
}

static value remove_affix(const invocation *call) {
    string text = call->self.string;
    size_t count = has_affix(call, text, call->at[0]) ? call->at[0].string.count : 0;
    return string_value(call->variant == LEFT ? substring(text, count, text.count)
                                              : substring(text, 0, text.count - count));
}

enum { MUST_FIND = 4 }; // with LEFT or RIGHT

static value find(const invocation *call) {
    string wanted = jinja_expect_string(call->vm, call->at[0]), part;
    size_t offset, at = NOT_FOUND;
    if (select_part(call, &part, &offset))
        at = call->variant & LEFT ? jinja_find(call->vm, part, wanted, 0) : jinja_find_last(call->vm, part, wanted);
    if (at == NOT_FOUND && call->variant & MUST_FIND)
        jinja_fail(call->vm, "'%s' is not in the string", jinja_quote(call->vm, wanted));
    return integer_value(at == NOT_FOUND ? -1 : (int64_t)(offset + at));
}

static value count_parts(const invocation *call) {
    string wanted = jinja_expect_string(call->vm, call->at[0]), text = call->self.string;
    return integer_value(wanted.count ? jinja_split(call->vm, text, wanted, -1).count - 1 : text.count + 1);
}

static value replace(const invocation *call) {
    jinja *vm = call->vm;
    return string_value(jinja_replace(vm, call->self.string, jinja_expect_string(vm, call->at[0]),
                                      jinja_expect_string(vm, call->at[1]), jinja_integer_or(vm, call->at[2], -1)));
}

static value change_case(const invocation *call) {
    return string_value(jinja_change_case(call->vm, call->self.string, (letter_case)call->variant));
}

static value has_case(const invocation *call) {
    jinja *vm = call->vm;
    string text = call->self.string;
    letter_case wanted = (letter_case)call->variant, other = wanted == LOWER_CASE ? UPPER_CASE : LOWER_CASE;
    return boolean_value(jinja_compare_strings(vm, text, jinja_change_case(vm, text, wanted)) == 0 &&
                         jinja_compare_strings(vm, text, jinja_change_case(vm, text, other)) != 0);
}

static value is_space(const invocation *call) {
    return boolean_value(call->self.string.count && !jinja_strip(call->vm, call->self.string, NULL, LEFT).count);
}

static value is_digit(const invocation *call) {
    string digits = jinja_ascii(call->vm, "0123456789"), rest = jinja_strip(call->vm, call->self.string, &digits, LEFT);
    if (rest.count && code_of(*rest.at) >= 0x80)
        jinja_refuse(call->vm, "'isdigit' beyond ASCII");
    return boolean_value(call->self.string.count && !rest.count);
}

static value format(const invocation *call) {
    return string_value(jinja_brace_format(call->vm, call->self.string, call->all.positional, &call->all.named));
}

static const builtin string_methods[] = {
    {"strip", strip, "chars", BOTH_ENDS},
    {"lstrip", strip, "chars", LEFT},
    {"rstrip", strip, "chars", RIGHT},
    {"split", split, "sep maxsplit", LEFT},
    {"rsplit", split, "sep maxsplit", RIGHT},
    {"splitlines", split_lines, "keepends"},
    {"partition", partition, "sep", LEFT},
    {"rpartition", partition, "sep", RIGHT},
    {"startswith", starts_or_ends_with, "prefix start end", LEFT},
    {"endswith", starts_or_ends_with, "suffix start end", RIGHT},
    {"removeprefix", remove_affix, "prefix", LEFT},
    {"removesuffix", remove_affix, "suffix", RIGHT},
    {"find", find, "sub start end", LEFT},
    {"rfind", find, "sub start end", RIGHT},
    {"index", find, "sub start end", LEFT | MUST_FIND},
    {"rindex", find, "sub start end", RIGHT | MUST_FIND},
    {"count", count_parts, "sub"},
    {"replace", replace, "old new count"},
    {"join", join, "iterable"},
    {"lower", change_case, "", LOWER_CASE},
    {"upper", change_case, "", UPPER_CASE},
    {"capitalize", change_case, "", CAPITALIZED},
    {"title", change_case, "", TITLE_CASE},
    {"islower", has_case, "", LOWER_CASE},
    {"isupper", has_case, "", UPPER_CASE},
    {"isspace", is_space, ""},
    {"isdigit", is_digit, ""},
    {"format", format},
    {0},
};

// Lists and dicts

static value index_of(const invocation *call) {
    list items = call->self.list;
    const value *found = jinja_lookup(call->vm, &(dict){items, items}, call->at[0]);
    if (!found)
        jinja_fail(call->vm, "'index' does not find the item");
    return integer_value(found - items.at);
}

static value count_items(const invocation *call) {
    int64_t count = 0;
    for (size_t i = 0; i < call->self.list.count; i++)
        count += jinja_equal(call->vm, call->self.list.at[i], call->at[0]);
    return integer_value(count);
}

static value copy(const invocation *call) {
    return call->self.kind == DICT
               ? (value){DICT, .dict = jinja_new(call->vm, dict, call->self.dict->keys, call->self.dict->values)}
               : call->self;
}

static value get(const invocation *call) {
    const value *found = jinja_lookup(call->vm, call->self.dict, call->at[0]);
    return found ? *found : call->at[1].kind == ABSENT ? NONE_VALUE : call->at[1];
}

enum { KEYS, VALUES, ITEMS };

static value view(const invocation *call) {
    const dict *entries = call->self.dict;
    return list_value(VIEW, call->variant == KEYS     ? entries->keys
                            : call->variant == VALUES ? entries->values
                                                      : jinja_entries(call->vm, entries));
}

static const builtin list_methods[] = {
    {"copy", copy, ""}, {"index", index_of, "value"}, {"count", count_items, "value"}, {0}};
static const builtin dict_methods[] = {{"get", get, "key default"},  {"keys", view, "", KEYS},
                                       {"values", view, "", VALUES}, {"items", view, "", ITEMS},
                                       {"copy", copy, ""},           {0}};

// Looking up

// Python's attributes of each kind.
static const struct {
    const builtin *methods;
    const char *unimplemented;
    const char *forbidden; // by the sandbox, since they change the object
} attributes[FUNCTION + 1] = {
    [BOOLEAN... FLOAT] = {NULL, "real imag numerator denominator conjugate bit_length is_integer hex"},
    [STRING] = {string_methods,
                "casefold center encode expandtabs format_map isalnum isalpha isascii isdecimal "
                "isidentifier isnumeric isprintable istitle ljust maketrans rjust swapcase translate zfill"},
    [LIST] = {list_methods, NULL, "append clear extend insert pop remove reverse sort"},
    [TUPLE] = {list_methods + 1},
    [RANGE] = {list_methods + 1, "start stop step"},
    [DICT] = {dict_methods, "fromkeys", "clear pop popitem setdefault update"},
    [MACRO] = {NULL, "name arguments catch_kwargs catch_varargs caller"},
    [FUNCTION] = {NULL, "fromkeys"},
};

// ABSENT if there is none.
static value python_attribute(jinja *vm, value object, string name) {
    if (object.kind == LOOP)
        return jinja_loop_attribute(vm, object.loop, name);
    if (object.kind == NAMESPACE) {
        const value *found = jinja_lookup(vm, object.dict, string_value(name));
        if (found && name.count && code_of(*name.at) == '_')
            jinja_fail(vm, "the sandbox forbids the attribute '%s'", jinja_quote(vm, name));
        return found ? *found : (value){ABSENT};
    }
    const char *unimplemented = attributes[object.kind].unimplemented, *forbidden = attributes[object.kind].forbidden;
    const builtin *methods = attributes[object.kind].methods,
                  *code = methods ? jinja_find_builtin(methods, name) : NULL;
    if (!code && forbidden && jinja_is_among(name, forbidden))
        return undefined_value(name);
    if (code ? object.markup : unimplemented && jinja_is_among(name, unimplemented))
        jinja_refuse(vm, "'%s' of %s%s", jinja_quote(vm, name), jinja_type_name(object),
                     object.markup ? " that is marked safe" : "");
    return code ? (value){FUNCTION, .function = jinja_new(vm, struct function, name, code, object)} : (value){ABSENT};
}

// ABSENT if there is none.
static value python_item(jinja *vm, value object, value key) {
    if (object.kind == UNDEFINED)
        jinja_wrong_type(vm, object, "an object");
    const value *found = object.kind == DICT ? jinja_lookup(vm, object.dict, key) : NULL;
    if (found)
        return *found;
    if (!is_integral(key) || (object.kind != STRING && !is_indexed(object)))
        return (value){ABSENT};
    size_t count = jinja_length(vm, object), index = (size_t)key.integer + (key.integer < 0 ? count : 0);
    if (index >= count)
        return (value){ABSENT};
    if (object.kind != STRING)
        return object.list.at[index];
    object.string = substring(object.string, index, index + 1);
    return object;
}

value jinja_attribute(jinja *vm, value object, string name) {
    value found = python_attribute(vm, object, name);
    if (found.kind == ABSENT)
        found = python_item(vm, object, string_value(name));
    return found.kind == ABSENT ? undefined_value(name) : found;
}

value jinja_item(jinja *vm, value object, value key) {
    string name = key.kind == STRING ? key.string : (string){0};
    value found = python_item(vm, object, key);
    if (found.kind == ABSENT && key.kind == STRING)
        found = python_attribute(vm, object, name);
    return found.kind == ABSENT ? undefined_value(name) : found;
}
