// The common part of Python's `%` and str.format.
#include <math.h>
#include <stdlib.h>

#include "model/jinja/value.h"

static bool is_one_of(string text, size_t at, const char *set) {
    int32_t code = at < text.count ? code_of(text.at[at]) : 0;
    return code && code < 0x80 && strchr(set, code);
}

// C's printf agrees with Python on these conversions. `options` are flags, a width and a precision.
static string format_number(jinja *vm, string options, char conversion, value number) {
    const char *ascii = jinja_encode(vm, options, NULL), *width = ascii + strspn(ascii, "-+ 0");
    const char *dot = width + strspn(width, "0123456789");
    bool whole = conversion == 'd' || conversion == 'i';
    if (options.count > 6 || (*dot && (whole || *dot != '.' || dot[1 + strspn(dot + 1, "0123456789")])))
        jinja_refuse(vm, "the format '%s%c'", ascii, conversion);
    if (!is_number(number))
        jinja_wrong_type(vm, number, "a number");
    if (!isfinite(real_of(number)) || (whole && number.kind == FLOAT && fabs(number.real) >= 0x1p63))
        jinja_refuse(vm, "formatting %g", number.real);
    char format[16], text[512];
    snprintf(format, sizeof format, "%%%.6s%s%c", ascii, whole ? "ll" : "", conversion);
    int length =
        whole ? snprintf(text, sizeof text, format, number.kind == FLOAT ? (long long)number.real : number.integer)
              : snprintf(text, sizeof text, format, real_of(number));
    jinja_spend(vm, (uint64_t)length);
    if (length >= (int)sizeof text)
        jinja_refuse(vm, "the format '%s%c'", ascii, conversion);
    return jinja_ascii(vm, text);
}

string jinja_percent_format(jinja *vm, string format, value operands) {
    list items = operands.kind == TUPLE ? operands.list : (list){&operands, 1};
    string result = {0};
    size_t used = 0;
    jinja_spend(vm, format.count);
    for (size_t at = 0; at < format.count; at++) {
        if (!is_one_of(format, at, "%") || is_one_of(format, ++at, "%")) {
            jinja_append_character(vm, &result, format.at[at]);
            continue;
        }
        size_t start = at;
        while (is_one_of(format, at, "-+ .0123456789"))
            at++;
        if (!is_one_of(format, at, at == start ? "srdifeg" : "difeg"))
            jinja_refuse(vm, "the format '%%%s'",
                         jinja_quote(vm, substring(format, start, PEN_MIN(at + 1, format.count))));
        if (used == items.count)
            jinja_fail(vm, "a format has too few arguments");
        value item = items.at[used++];
        char conversion = (char)code_of(format.at[at]);
        jinja_append(vm, &result,
                     conversion == 's'   ? jinja_str(vm, item)
                     : conversion == 'r' ? jinja_repr(vm, item)
                                         : format_number(vm, substring(format, start, at), conversion, item));
    }
    if (used < items.count)
        jinja_fail(vm, "a format has too many arguments");
    return result;
}

static value field_value(jinja *vm, string field, list positional, const dict *named, size_t *next) {
    const value *found = jinja_lookup(vm, named, string_value(field));
    if (found)
        return *found;
    const char *name = jinja_quote(vm, field);
    if (name[strspn(name, "0123456789")])
        jinja_refuse(vm, "the format '{%s}'", name);
    size_t index = field.count ? strtoul(name, NULL, 10) : (*next)++;
    if (index >= positional.count)
        jinja_fail(vm, "a format has too few arguments");
    return positional.at[index];
}

string jinja_brace_format(jinja *vm, string format, list positional, const dict *named) {
    string result = {0};
    jinja_spend(vm, format.count);
    for (size_t at = 0, next = 0; at < format.count; at++) {
        bool brace = is_one_of(format, at, "{}");
        if (!brace || (at + 1 < format.count && code_of(format.at[at + 1]) == code_of(format.at[at]))) {
            jinja_append_character(vm, &result, format.at[at]);
            at += brace;
            continue;
        }
        size_t start = at + 1;
        at = jinja_find(vm, format, (string){&(character){'}'}, 1}, at);
        if (at == NOT_FOUND || at < start)
            jinja_fail(vm, "a format has a brace with no partner");
        jinja_append(vm, &result,
                     jinja_str(vm, field_value(vm, substring(format, start, at), positional, named, &next)));
    }
    return result;
}
