#include "model/jinja/strings.h"

#include <utf8proc.h>

enum { CHARACTERS_PER_STEP = 8 };

void jinja_append(jinja *vm, string *text, string more) {
    if (text->count + more.count > vm->limits.characters)
        jinja_stop(vm, PEN_ERR_RANGE, "a text has more than %zu characters", vm->limits.characters);
    text->at = jinja_extend(vm, text->at, text->count * sizeof(character), &text->room, more.at,
                            more.count * sizeof(character));
    text->count += more.count;
}

void jinja_append_character(jinja *vm, string *text, character c) {
    jinja_append(vm, text, (string){&c, 1});
}

void jinja_append_ascii(jinja *vm, string *text, const char *ascii, character mark) {
    for (; *ascii; ascii++)
        jinja_append_character(vm, text, (uint8_t)*ascii | mark);
}

void jinja_append_repeated(jinja *vm, string *text, string more, int64_t times) {
    for (; more.count && times > 0; times--)
        jinja_append(vm, text, more);
}

string jinja_decode(jinja *vm, pen_text utf8, character mark) {
    character *characters = jinja_allocate(vm, utf8.bytes * sizeof *characters), toggle = mark;
    size_t count = 0;
    for (size_t at = 0; at < utf8.bytes;) {
        if (toggle && utf8.data[at] == *PEN_JINJA_TRUST) {
            mark ^= toggle;
            at++;
            continue;
        }
        int32_t code;
        ptrdiff_t length = utf8proc_iterate((const uint8_t *)utf8.data + at, (ptrdiff_t)(utf8.bytes - at), &code);
        if (length < 0)
            jinja_fail(vm, "a text is not UTF-8");
        characters[count++] = (character)code | mark;
        at += (size_t)length;
    }
    return (string){characters, count};
}

string jinja_ascii(jinja *vm, const char *ascii) {
    return jinja_decode(vm, (pen_text){ascii, strlen(ascii)}, 0);
}

char *jinja_encode(jinja *vm, string text, size_t *bytes) {
    uint8_t *utf8 = jinja_allocate(vm, 4 * text.count + 1), *end = utf8;
    for (size_t i = 0; i < text.count; i++)
        end += utf8proc_encode_char(code_of(text.at[i]), end);
    *end = 0;
    if (bytes)
        *bytes = (size_t)(end - utf8);
    return (char *)utf8;
}

const char *jinja_quote(jinja *vm, string text) {
    character shown[240];
    size_t count = PEN_MIN(text.count, PEN_COUNT(shown));
    for (size_t i = 0; i < count; i++)
        shown[i] = utf8proc_category(code_of(text.at[i])) == UTF8PROC_CATEGORY_CC ? ' ' : text.at[i];
    return jinja_encode(vm, (string){shown, count}, NULL);
}

static bool spells(string text, const char *ascii, size_t length) {
    if (text.count != length)
        return false;
    for (size_t i = 0; i < length; i++)
        if (code_of(text.at[i]) != ascii[i])
            return false;
    return true;
}

bool jinja_is(string text, const char *ascii) {
    return text.count ? code_of(text.at[0]) == *ascii && spells(text, ascii, strlen(ascii)) : !*ascii;
}

bool jinja_is_among(string word, const char *words_between_spaces) {
    for (const char *at = words_between_spaces; *at; at += *at == ' ') {
        size_t length = strcspn(at, " ");
        if (spells(word, at, length))
            return true;
        at += length;
    }
    return false;
}

int jinja_compare_strings(jinja *vm, string a, string b) {
    size_t same = 0, shorter = PEN_MIN(a.count, b.count);
    while (same < shorter && code_of(a.at[same]) == code_of(b.at[same]))
        same++;
    jinja_spend(vm, 1 + same / CHARACTERS_PER_STEP);
    return same < shorter ? code_of(a.at[same]) - code_of(b.at[same]) : (a.count > b.count) - (a.count < b.count);
}

bool jinja_has_at(jinja *vm, string text, size_t at, string part) {
    if (at % CHARACTERS_PER_STEP == 0)
        jinja_spend(vm, 1);
    if (at > text.count || part.count > text.count - at || (part.count && code_of(text.at[at]) != code_of(*part.at)))
        return false;
    return jinja_compare_strings(vm, substring(text, at, at + part.count), part) == 0;
}

size_t jinja_find(jinja *vm, string text, string part, size_t from) {
    for (size_t at = from; at + part.count <= text.count; at++)
        if (jinja_has_at(vm, text, at, part))
            return at;
    return NOT_FOUND;
}

size_t jinja_find_last(jinja *vm, string text, string part) {
    for (size_t end = text.count + 1; end-- > part.count;)
        if (jinja_has_at(vm, text, end - part.count, part))
            return end - part.count;
    return NOT_FOUND;
}

// Python adds ASCII's four separators to Unicode's white space.
bool jinja_is_space(character c) {
    return pen_is_space(code_of(c)) || (code_of(c) >= 0x1c && code_of(c) <= 0x1f);
}

static bool is_stripped(jinja *vm, character c, const string *set) {
    jinja_spend(vm, 1);
    return set ? jinja_find(vm, *set, (string){&c, 1}, 0) != NOT_FOUND : jinja_is_space(c);
}

string jinja_strip(jinja *vm, string text, const string *set, string_ends ends) {
    size_t start = 0, end = text.count;
    while (ends & LEFT && start < end && is_stripped(vm, text.at[start], set))
        start++;
    while (ends & RIGHT && start < end && is_stripped(vm, text.at[end - 1], set))
        end--;
    return substring(text, start, end);
}

string jinja_replace(jinja *vm, string text, string old, string replacement, int64_t limit) {
    string result = {0};
    size_t done = 0;
    for (size_t from = 0, at; limit && (at = jinja_find(vm, text, old, from)) != NOT_FOUND; limit -= limit > 0) {
        jinja_append(vm, &result, substring(text, done, at));
        jinja_append(vm, &result, replacement);
        done = at + old.count;
        from = done + !old.count;
    }
    if (!result.count)
        return substring(text, done, text.count);
    jinja_append(vm, &result, substring(text, done, text.count));
    return result;
}

size_t jinja_line_break(string text, size_t at) {
    int32_t code = code_of(text.at[at]);
    if (code == '\r' && at + 1 < text.count && code_of(text.at[at + 1]) == '\n')
        return 2;
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 || code == 0x2028 ||
           code == 0x2029;
}

string jinja_escape_html(jinja *vm, string text) {
    static const char *const entities[] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&#34;", ['\''] = "&#39;"};
    string result = {0};
    for (size_t i = 0; i < text.count; i++) {
        size_t code = (size_t)code_of(text.at[i]);
        if (code < PEN_COUNT(entities) && entities[code])
            jinja_append_ascii(vm, &result, entities[code], text.at[i] & DATA_MARK);
        else
            jinja_append_character(vm, &result, text.at[i]);
    }
    return result;
}

// Case. utf8proc maps one character to one, and Python also follows Unicode's SpecialCasing.txt.

enum { DOTTED_I = 0x130, DOT_ABOVE = 0x307, SIGMA = 0x3a3, FINAL_SIGMA = 0x3c2 };

static bool is_cased(character c) {
    utf8proc_category_t category = utf8proc_category(code_of(c));
    return category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LT;
}

static bool is_case_ignorable(character c) {
    int32_t code = code_of(c);
    switch (utf8proc_category(code)) {
    case UTF8PROC_CATEGORY_MN:
    case UTF8PROC_CATEGORY_ME:
    case UTF8PROC_CATEGORY_CF:
    case UTF8PROC_CATEGORY_LM:
    case UTF8PROC_CATEGORY_SK: return true;
    default: return code == '\'' || code == '.' || code == ':' || code == 0xb7 || code == 0x2018 || code == 0x2019;
    }
}

static bool has_cased_neighbour(string text, size_t at, int direction) {
    do
        at += (size_t)direction;
    while (at < text.count && is_case_ignorable(text.at[at]));
    return at < text.count && is_cased(text.at[at]);
}

static void append_lower(jinja *vm, string *result, string text, size_t at) {
    int32_t code = code_of(text.at[at]);
    character mark = text.at[at] & DATA_MARK;
    bool final = code == SIGMA && has_cased_neighbour(text, at, -1) && !has_cased_neighbour(text, at, 1);
    jinja_append_character(vm, result, (character)(final ? FINAL_SIGMA : utf8proc_tolower(code)) | mark);
    if (code == DOTTED_I)
        jinja_append_character(vm, result, DOT_ABOVE | mark);
}

// The letters that become several capitals, such as ß, are those that fold to several letters.
static void append_capital(jinja *vm, string *result, character c, bool title) {
    int32_t codes[4] = {code_of(c)};
    ptrdiff_t count = 1;
    if (utf8proc_category(code_of(c)) != UTF8PROC_CATEGORY_LU &&
        (count = utf8proc_decompose_char(code_of(c), codes, PEN_COUNT(codes), UTF8PROC_CASEFOLD, NULL)) == 1)
        codes[0] = code_of(c);
    if (title && count > 1 && codes[0] >= 0x80)
        jinja_refuse(vm, "the title case of U+%04X", code_of(c));
    for (ptrdiff_t i = 0; i < count; i++) {
        int32_t code = !title ? utf8proc_toupper(codes[i]) : i ? codes[i] : utf8proc_totitle(codes[i]);
        jinja_append_character(vm, result, (character)code | (c & DATA_MARK));
    }
}

string jinja_change_case(jinja *vm, string text, letter_case wanted) {
    string result = {0};
    jinja_spend(vm, text.count);
    for (size_t i = 0; i < text.count; i++) {
        bool initial = wanted != LOWER_CASE && (!i || (wanted == TITLE_CASE && !is_cased(text.at[i - 1])));
        if (wanted == UPPER_CASE || initial)
            append_capital(vm, &result, text.at[i], wanted != UPPER_CASE);
        else
            append_lower(vm, &result, text, i);
    }
    return result;
}
