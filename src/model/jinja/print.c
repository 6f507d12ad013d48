// Values as text: Python's str, repr and json.dumps.
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "model/jinja/value.h"

typedef struct {
    jinja *vm;
    const json_style *json; // NULL for repr
    string text;
    int64_t level;
} printer;

static void put(printer *out, const char *ascii) {
    jinja_append_ascii(out->vm, &out->text, ascii, 0);
}

// The fewest digits that read back as the same number.
static void print_float(printer *out, double number) {
    if (!isfinite(number)) {
        put(out, number < 0 ? "-" : "");
        put(out, isnan(number) ? (out->json ? "NaN" : "nan") : (out->json ? "Infinity" : "inf"));
        return;
    }
    char text[48];
    int decimals = -1;
    do {
        jinja_spend(out->vm, 16);
        snprintf(text, sizeof text, "%.*e", ++decimals, number);
    } while (strtod(text, NULL) != number);
    int exponent = atoi(strchr(text, 'e') + 1);
    if (exponent >= -4 && exponent < 16)
        snprintf(text, sizeof text, "%.*f", PEN_MAX(decimals - exponent, 1), number);
    put(out, text);
}

static bool is_printable(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return code == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

// Leaves `escape` empty for a character that stands for itself.
static void find_escape(const json_style *json, int32_t code, char quote, char escape[static 24]) {
    const char *controls = json ? "\n\r\t\b\f" : "\n\r\t",
               *control = code && code < ' ' ? strchr(controls, code) : NULL;
    *escape = 0;
    if (control || code == quote || code == '\\')
        sprintf(escape, "\\%c", control ? "nrtbf"[control - controls] : code);
    else if (!json && !is_printable(code))
        sprintf(escape, code < 0x100 ? "\\x%02x" : code < 0x10000 ? "\\u%04x" : "\\U%08x", code);
    else if (json && json->ascii && code >= 0x10000)
        sprintf(escape, "\\u%04x\\u%04x", 0xd800 + ((code - 0x10000) >> 10), 0xdc00 + (code & 0x3ff));
    else if (json && (code < ' ' || (json->ascii && code > '~')))
        sprintf(escape, "\\u%04x", code);
}

static bool has(jinja *vm, string text, character c) {
    return jinja_find(vm, text, (string){&c, 1}, 0) != NOT_FOUND;
}

static void print_string(printer *out, string text) {
    const char *quote = out->json || (has(out->vm, text, '\'') && !has(out->vm, text, '"')) ? "\"" : "'";
    jinja_spend(out->vm, text.count);
    put(out, quote);
    for (size_t i = 0; i < text.count; i++) {
        char escape[24];
        find_escape(out->json, code_of(text.at[i]), *quote, escape);
        if (*escape)
            jinja_append_ascii(out->vm, &out->text, escape, text.at[i] & DATA_MARK);
        else
            jinja_append_character(out->vm, &out->text, text.at[i]);
    }
    put(out, quote);
}

static void print(printer *out, value v);

static void start_line(printer *out) {
    if (!out->json || !out->json->indented)
        return;
    put(out, "\n");
    jinja_append_repeated(out->vm, &out->text, out->json->indent, out->level);
}

static void print_key(printer *out, value key) {
    if (!out->json) {
        print(out, key);
        put(out, ": ");
        return;
    }
    if (key.kind > STRING)
        jinja_wrong_type(out->vm, key, "a key for JSON");
    print_string(out, key.kind == STRING ? key.string : jinja_json(out->vm, key, out->json));
    jinja_append(out->vm, &out->text, out->json->key_separator);
}

// `keys` is empty unless the items are a dict's.
static void print_items(printer *out, const char *open, list keys, list items, const char *close) {
    if (keys.count && out->json && out->json->sort_keys) {
        items = jinja_sorted(out->vm, items, keys, false);
        keys = jinja_sorted(out->vm, keys, keys, false);
    }
    put(out, open);
    out->level++;
    for (size_t i = 0; i < items.count; i++) {
        if (i && out->json)
            jinja_append(out->vm, &out->text, out->json->item_separator);
        else if (i)
            put(out, ", ");
        start_line(out);
        if (keys.count)
            print_key(out, keys.at[i]);
        print(out, items.at[i]);
    }
    out->level--;
    if (items.count)
        start_line(out);
    put(out, close);
}

static void print(printer *out, value v) {
    char digits[24];
    jinja_enter(out->vm);
    switch (v.kind == TUPLE && out->json ? LIST : v.kind) {
    case UNDEFINED:
        if (out->json)
            jinja_wrong_type(out->vm, v, "a value for JSON");
        put(out, "Undefined");
        break;
    case NONE: put(out, out->json ? "null" : "None"); break;
    case BOOLEAN: put(out, out->json ? (v.integer ? "true" : "false") : (v.integer ? "True" : "False")); break;
    case INTEGER:
        snprintf(digits, sizeof digits, "%" PRId64, v.integer);
        put(out, digits);
        break;
    case FLOAT: print_float(out, v.real); break;
    case STRING:
        put(out, v.markup && !out->json ? "Markup(" : "");
        print_string(out, v.string);
        put(out, v.markup && !out->json ? ")" : "");
        break;
    case LIST: print_items(out, "[", (list){0}, v.list, "]"); break;
    case TUPLE: print_items(out, "(", (list){0}, v.list, v.list.count == 1 ? ",)" : ")"); break;
    case DICT: print_items(out, "{", v.dict->keys, v.dict->values, "}"); break;
    default: jinja_refuse(out->vm, "printing %s", jinja_type_name(v));
    }
    jinja_leave(out->vm);
}

string jinja_json(jinja *vm, value v, const json_style *style) {
    printer out = {vm, style};
    print(&out, v);
    return out.text;
}

string jinja_repr(jinja *vm, value v) {
    return jinja_json(vm, v, NULL);
}

string jinja_str(jinja *vm, value v) {
    return v.kind == STRING ? v.string : v.kind == UNDEFINED ? (string){0} : jinja_repr(vm, v);
}
