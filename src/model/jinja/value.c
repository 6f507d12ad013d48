#include "model/jinja/value.h"

#include <math.h>

const char *jinja_type_name(value v) {
    static const char *const names[] = {[ABSENT] = "nothing",
                                        [UNDEFINED] = "an undefined value",
                                        [NONE] = "none",
                                        [BOOLEAN] = "a boolean",
                                        [INTEGER] = "an integer",
                                        [FLOAT] = "a float",
                                        [STRING] = "a string",
                                        [LIST] = "a list",
                                        [TUPLE] = "a tuple",
                                        [RANGE] = "a range",
                                        [VIEW] = "a view of a dict",
                                        [GENERATOR] = "a generator",
                                        [DICT] = "a dict",
                                        [NAMESPACE] = "a namespace",
                                        [LOOP] = "a loop",
                                        [MACRO] = "a macro",
                                        [FUNCTION] = "a function"};
    return names[v.kind];
}

void jinja_wrong_type(jinja *vm, value v, const char *wanted) {
    if (v.kind == UNDEFINED && v.string.count)
        jinja_fail(vm, "'%s' is undefined", jinja_quote(vm, v.string));
    jinja_fail(vm, "%s was expected, not %s", wanted, jinja_type_name(v));
}

string jinja_expect_string(jinja *vm, value v) {
    if (v.kind != STRING)
        jinja_wrong_type(vm, v, "a string");
    return v.string;
}

int64_t jinja_expect_integer(jinja *vm, value v) {
    if (!is_integral(v))
        jinja_wrong_type(vm, v, "an integer");
    return v.integer;
}

int64_t jinja_integer_or(jinja *vm, value v, int64_t fallback) {
    return is_given(v) ? jinja_expect_integer(vm, v) : fallback;
}

// Containers

void jinja_push_all(jinja *vm, list *items, list more) {
    items->at =
        jinja_extend(vm, items->at, items->count * sizeof(value), &items->room, more.at, more.count * sizeof(value));
    items->count += more.count;
}

void jinja_push(jinja *vm, list *items, value item) {
    jinja_push_all(vm, items, (list){&item, 1});
}

list jinja_reversed(jinja *vm, list items) {
    list reversed = {0};
    for (size_t i = items.count; i--;)
        jinja_push(vm, &reversed, items.at[i]);
    return reversed;
}

value jinja_pair(jinja *vm, value first, value second) {
    value pair = {TUPLE, .list = {0}};
    jinja_push_all(vm, &pair.list, (list){(value[]){first, second}, 2});
    return pair;
}

value jinja_generator(jinja *vm, list items) {
    return (value){GENERATOR, .generator = jinja_new(vm, generator, items)};
}

value *jinja_lookup(jinja *vm, const dict *entries, value key) {
    jinja_spend(vm, 1 + entries->keys.count / 8);
    for (size_t i = 0; i < entries->keys.count; i++) {
        const value *other = &entries->keys.at[i];
        if (key.kind == STRING && other->kind == STRING && key.string.count != other->string.count)
            continue; // the usual case, and much quicker
        if (jinja_equal(vm, *other, key))
            return &entries->values.at[i];
    }
    return NULL;
}

void jinja_store(jinja *vm, dict *entries, value key, value item) {
    if (key.kind == LIST || key.kind == DICT)
        jinja_wrong_type(vm, key, "a key");
    value *place = jinja_lookup(vm, entries, key);
    if (place) {
        *place = item;
        return;
    }
    jinja_push(vm, &entries->keys, key);
    jinja_push(vm, &entries->values, item);
}

list jinja_entries(jinja *vm, const dict *entries) {
    list pairs = {0};
    for (size_t i = 0; i < entries->keys.count; i++)
        jinja_push(vm, &pairs, jinja_pair(vm, entries->keys.at[i], entries->values.at[i]));
    return pairs;
}

bool jinja_truth(value v) {
    switch (v.kind) {
    case ABSENT ... NONE: return false;
    case BOOLEAN ... FLOAT: return real_of(v) != 0;
    case STRING: return v.string.count;
    case LIST ... VIEW: return v.list.count;
    case DICT: return v.dict->keys.count;
    default: return true;
    }
}

size_t jinja_length(jinja *vm, value v) {
    if (v.kind == GENERATOR)
        jinja_wrong_type(vm, v, "something with a length");
    return v.kind == STRING ? v.string.count : jinja_iterate(vm, v).count;
}

list jinja_iterate(jinja *vm, value v) {
    list items = {0};
    switch (v.kind) {
    case UNDEFINED: return items;
    case LIST ... VIEW: return v.list;
    case DICT: return v.dict->keys;
    case STRING:
        for (size_t i = 0; i < v.string.count; i++)
            jinja_push(vm, &items, string_value(substring(v.string, i, i + 1)));
        return items;
    case GENERATOR:
        if (v.generator->partly_read)
            jinja_refuse(vm, "going on with a generator that was partly read");
        items = v.generator->items;
        v.generator->items = (list){0};
        return items;
    default: jinja_wrong_type(vm, v, "a sequence");
    }
}

list jinja_iterate_partly(jinja *vm, value v) {
    list items = jinja_iterate(vm, v);
    if (v.kind == GENERATOR)
        v.generator->partly_read = items.count;
    return items;
}

// Comparing

static size_t common_items(jinja *vm, list a, list b) {
    size_t same = 0;
    while (same < a.count && same < b.count && jinja_equal(vm, a.at[same], b.at[same]))
        same++;
    return same;
}

static bool equal_dicts(jinja *vm, const dict *a, const dict *b) {
    for (size_t i = 0; i < a->keys.count; i++) {
        const value *other = jinja_lookup(vm, b, a->keys.at[i]);
        if (!other || !jinja_equal(vm, a->values.at[i], *other))
            return false;
    }
    return a->keys.count == b->keys.count;
}

static bool equal_of_one_kind(jinja *vm, value a, value b) {
    switch (a.kind) {
    case STRING: return a.string.count == b.string.count && jinja_compare_strings(vm, a.string, b.string) == 0;
    case LIST ... RANGE: return a.list.count == b.list.count && common_items(vm, a.list, b.list) == a.list.count;
    case DICT: return equal_dicts(vm, a.dict, b.dict);
    case NAMESPACE: return a.dict == b.dict;
    case ABSENT ... NONE: return true;
    default: jinja_refuse(vm, "comparing %s", jinja_type_name(a));
    }
}

bool jinja_equal(jinja *vm, value a, value b) {
    jinja_enter(vm);
    bool equal =
        is_number(a) && is_number(b) ? jinja_order(vm, a, b) == 0 : a.kind == b.kind && equal_of_one_kind(vm, a, b);
    jinja_leave(vm);
    return equal;
}

// A long double holds every integer and every float exactly.
static long double exactly(value number) {
    return number.kind == FLOAT ? (long double)number.real : (long double)number.integer;
}

double jinja_order(jinja *vm, value a, value b) {
    if (is_number(a) && is_number(b))
        return exactly(a) < exactly(b) ? -1 : exactly(a) > exactly(b) ? 1 : exactly(a) == exactly(b) ? 0 : NAN;
    if (a.kind == STRING && b.kind == STRING)
        return jinja_compare_strings(vm, a.string, b.string);
    if (a.kind == UNDEFINED || b.kind == UNDEFINED)
        jinja_wrong_type(vm, a.kind == UNDEFINED ? a : b, "something to compare");
    if (a.kind != b.kind || (a.kind != LIST && a.kind != TUPLE))
        jinja_fail(vm, "%s and %s have no order", jinja_type_name(a), jinja_type_name(b));
    size_t same = common_items(vm, a.list, b.list);
    if (same == a.list.count || same == b.list.count)
        return (double)a.list.count - (double)b.list.count;
    jinja_enter(vm);
    double order = jinja_order(vm, a.list.at[same], b.list.at[same]);
    jinja_leave(vm);
    return order;
}

// A merge sort. A comparison may fail, and qsort cannot be jumped out of.
list jinja_sorted(jinja *vm, list items, list keys, bool reverse) {
    size_t count = items.count, *from = jinja_allocate(vm, 2 * count * sizeof *from), *to = from + count;
    for (size_t i = 0; i < count; i++)
        from[i] = i;
    for (size_t run = 1; run < count; run *= 2) {
        jinja_spend(vm, count);
        for (size_t start = 0; start < count; start += 2 * run) {
            size_t middle = PEN_MIN(start + run, count), end = PEN_MIN(middle + run, count);
            for (size_t i = start, left = start, right = middle; i < end; i++) {
                bool take_right = left == middle ||
                                  (right < end &&
                                   jinja_order(vm, keys.at[from[right]], keys.at[from[left]]) * (reverse ? -1 : 1) < 0);
                to[i] = from[take_right ? right++ : left++];
            }
        }
        memcpy(from, to, count * sizeof *from);
    }
    list sorted = {0};
    for (size_t i = 0; i < count; i++)
        jinja_push(vm, &sorted, items.at[from[i]]);
    return sorted;
}

// From JSON

static value data_string(jinja *vm, const char *utf8, size_t bytes) {
    return string_value(jinja_decode(vm, (pen_text){utf8, bytes}, DATA_MARK));
}

static value from_container(jinja *vm, json_t *json) {
    dict *entries = jinja_new(vm, dict, {0});
    jinja_enter(vm);
    for (size_t i = 0; i < json_array_size(json); i++)
        jinja_push(vm, &entries->values, jinja_from_json(vm, json_array_get(json, i)));
    for (void *entry = json_object_iter(json); entry; entry = json_object_iter_next(json, entry)) {
        const char *key = json_object_iter_key(entry);
        jinja_push(vm, &entries->keys, data_string(vm, key, strlen(key)));
        jinja_push(vm, &entries->values, jinja_from_json(vm, json_object_iter_value(entry)));
    }
    jinja_leave(vm);
    return json_is_array(json) ? list_value(LIST, entries->values) : (value){DICT, .dict = entries};
}

value jinja_from_json(jinja *vm, json_t *json) {
    switch (json_typeof(json)) {
    case JSON_NULL: return NONE_VALUE;
    case JSON_TRUE:
    case JSON_FALSE: return boolean_value(json_is_true(json));
    case JSON_INTEGER: return integer_value(json_integer_value(json));
    case JSON_REAL: return float_value(json_real_value(json));
    case JSON_STRING: return data_string(vm, json_string_value(json), json_string_length(json));
    default: return from_container(vm, json);
    }
}
