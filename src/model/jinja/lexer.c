// From a template's text to tokens.
#include <errno.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "model/jinja/syntax.h"

typedef struct {
    jinja *vm;
    string source;
    size_t at;
    const token **last; // where the next token is linked
} lexer;

enum { END_OF_SOURCE = -1 };

static int32_t peek(const lexer *in, size_t ahead) {
    return in->at + ahead < in->source.count ? (int32_t)in->source.at[in->at + ahead] : END_OF_SOURCE;
}

static bool is_in(int32_t code, const char *set) {
    return code > 0 && code < 0x80 && strchr(set, code);
}

static bool is_digit(int32_t code) {
    return code >= '0' && code <= '9';
}

static bool is_name_part(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    return code == '_' || is_digit(code) || (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO);
}

static void advance(lexer *in, size_t count) {
    for (; count; count--)
        in->vm->line += in->source.at[in->at++] == '\n';
}

static bool accept(lexer *in, const char *ascii) {
    size_t length = 0;
    for (; ascii[length]; length++)
        if (peek(in, length) != ascii[length])
            return false;
    advance(in, length);
    return true;
}

static void skip_space(lexer *in) {
    while (peek(in, 0) != END_OF_SOURCE && jinja_is_space((character)peek(in, 0)))
        advance(in, 1);
}

static void emit(lexer *in, token_kind kind, value content) {
    token *added = jinja_new(in->vm, token, kind, in->vm->line, content);
    *in->last = added;
    in->last = &added->next;
}

static void emit_symbol(lexer *in, const char *ascii) {
    emit(in, TOKEN_SYMBOL, string_value(jinja_ascii(in->vm, ascii)));
}

// Inside a tag

static int digit_value(int32_t code) {
    return is_digit(code) ? code - '0' : is_in(code, "abcdefABCDEF") ? (code | ' ') - 'a' + 10 : INT8_MAX;
}

static character read_code(lexer *in, int base, int fewest_digits, int most_digits) {
    int64_t code = 0;
    int digits = 0;
    for (; digits < most_digits && digit_value(peek(in, 0)) < base; digits++, advance(in, 1))
        code = code * base + digit_value(peek(in, 0));
    if (digits < fewest_digits || code > 0x10ffff)
        jinja_fail(in->vm, "a string has a bad escape");
    if (code >= 0xd800 && code <= 0xdfff)
        jinja_refuse(in->vm, "a surrogate in a string");
    return (character)code;
}

// After the backslash. As in Python, one that starts no escape stays.
static character read_escape(lexer *in) {
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    int32_t code = peek(in, 0);
    if (code == 'N' || code >= 0x80)
        jinja_refuse(in->vm, "the escape \\%s", jinja_quote(in->vm, substring(in->source, in->at, in->at + 1)));
    if (is_in(code, "01234567"))
        return read_code(in, 8, 1, 3);
    if (!is_in(code, letters) && !is_in(code, "xuU"))
        return '\\';
    advance(in, 1);
    int digits = code == 'x' ? 2 : code == 'u' ? 4 : code == 'U' ? 8 : 0;
    return digits ? read_code(in, 16, digits, digits) : (character)meanings[strchr(letters, code) - letters];
}

static value read_string(lexer *in) {
    int32_t quote = peek(in, 0);
    string text = {0};
    advance(in, 1);
    for (int32_t code;;) {
        if ((code = peek(in, 0)) == END_OF_SOURCE)
            jinja_fail(in->vm, "a string has no end");
        advance(in, 1);
        if (code == quote)
            return string_value(text);
        if (code != '\\' || !accept(in, "\n"))
            jinja_append_character(in->vm, &text, code == '\\' ? read_escape(in) : (character)code);
    }
}

static void copy_next(lexer *in, string *text, size_t count) {
    jinja_append(in->vm, text, substring(in->source, in->at, in->at + count));
    advance(in, count);
}

static void copy_digits(lexer *in, string *text, int base) {
    while (digit_value(peek(in, peek(in, 0) == '_')) < base) {
        accept(in, "_");
        copy_next(in, text, 1);
    }
}

static value read_number(lexer *in) {
    bool after_dot = in->source.at[in->at - 1] == '.'; // `pairs.0.1` has no float
    int32_t prefix = peek(in, 0) == '0' ? peek(in, 1) | ' ' : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    string text = {0};
    advance(in, base == 10 ? 0 : 2);
    copy_digits(in, &text, base);
    size_t whole_digits = text.count;
    if (base == 10 && !after_dot) {
        if (peek(in, 0) == '.' && is_digit(peek(in, 1))) {
            copy_next(in, &text, 1);
            copy_digits(in, &text, base);
        }
        size_t sign = is_in(peek(in, 1), "+-");
        if (is_in(peek(in, 0), "eE") && is_digit(peek(in, 1 + sign))) {
            copy_next(in, &text, 1 + sign);
            copy_digits(in, &text, base);
        }
    }
    const char *ascii = jinja_encode(in->vm, text, NULL);
    if (text.count > whole_digits)
        return float_value(strtod(ascii, NULL));
    errno = 0;
    long long number = strtoll(ascii, NULL, base);
    if (errno || !whole_digits)
        jinja_refuse(in->vm, "the integer '%.40s'", ascii);
    return integer_value(number);
}

// Gives how the token changes the number of open brackets.
static int read_token(lexer *in) {
    size_t start = in->at;
    int32_t code = peek(in, 0);
    if (is_in(code, "'\"") || is_digit(code)) {
        emit(in, TOKEN_LITERAL, is_digit(code) ? read_number(in) : read_string(in));
        return 0;
    }
    if (code == END_OF_SOURCE)
        jinja_fail(in->vm, "a tag has no end");
    if (!is_name_part(code) && !is_in(code, "+-*/%~[](){}=!<>.:|,"))
        jinja_fail(in->vm, "'%s' was not expected", jinja_quote(in->vm, substring(in->source, start, start + 1)));
    bool pair = (is_in(code, "*/") && peek(in, 1) == code) || (is_in(code, "=!<>") && peek(in, 1) == '=');
    advance(in, 1 + pair);
    while (is_name_part(code) && peek(in, 0) != END_OF_SOURCE && is_name_part(peek(in, 0)))
        advance(in, 1);
    emit(in, is_name_part(code) ? TOKEN_NAME : TOKEN_SYMBOL, string_value(substring(in->source, start, in->at)));
    return is_in(code, "([{") - is_in(code, ")]}");
}

// Tags

// `closer` is "}}", "%}" or "#}". Also takes the white space that the tag removes after itself.
static bool accept_tag_end(lexer *in, const char *closer) {
    bool is_block = *closer != '}';
    int32_t sign = is_in(peek(in, 0), is_block ? "+-" : "-") ? peek(in, 0) : 0;
    if (peek(in, !!sign) != closer[0] || peek(in, !!sign + 1) != closer[1])
        return false;
    advance(in, !!sign + 2);
    if (sign == '-')
        skip_space(in);
    else if (!sign && is_block)
        accept(in, "\n");
    return true;
}

// Emits the text from `start` up to the tag at `tag`, less the white space that the tag removes before itself.
static void emit_text(lexer *in, size_t start, size_t tag) {
    const character *source = in->source.at;
    character sign = tag + 2 < in->source.count ? source[tag + 2] : 0;
    size_t end = tag;
    if (tag < in->source.count && sign != '+' && (sign == '-' || source[tag + 1] != '{')) {
        while (end > start && jinja_is_space(source[end - 1]) && (sign == '-' || source[end - 1] != '\n'))
            end--;
        if (sign != '-' && end && source[end - 1] != '\n')
            end = tag; // the tag is not the first thing on its line
    }
    if (start < end)
        emit(in, TOKEN_TEXT, string_value(substring(in->source, start, end)));
}

static void skip_tag_start(lexer *in) {
    advance(in, 2 + is_in(peek(in, 2), "+-"));
}

// Takes a block tag that holds only `word`.
static bool accept_bare_tag(lexer *in, const char *word) {
    if (peek(in, 0) != '{' || peek(in, 1) != '%')
        return false;
    size_t start = in->at;
    uint32_t line = in->vm->line;
    skip_tag_start(in);
    skip_space(in);
    if (accept(in, word)) {
        skip_space(in);
        bool keeps_newline = strcmp(word, "raw") == 0;
        if ((keeps_newline && accept(in, "%}")) || accept_tag_end(in, "%}"))
            return true;
    }
    in->at = start;
    in->vm->line = line;
    return false;
}

static void read_raw(lexer *in) {
    size_t start = in->at, tag = start;
    for (; !accept_bare_tag(in, "endraw"); tag++, advance(in, 1))
        if (peek(in, 0) == END_OF_SOURCE)
            jinja_fail(in->vm, "a raw block has no end");
    emit_text(in, start, tag);
}

static void read_tag(lexer *in) {
    int32_t kind = peek(in, 1);
    skip_tag_start(in);
    if (kind == '#') {
        for (; !accept_tag_end(in, "#}"); advance(in, 1))
            if (peek(in, 0) == END_OF_SOURCE)
                jinja_fail(in->vm, "a comment has no end");
        return;
    }
    const char *closer = kind == '{' ? "}}" : "%}";
    emit_symbol(in, kind == '{' ? "{{" : "{%");
    skip_space(in);
    for (int open_brackets = 0; open_brackets > 0 || !accept_tag_end(in, closer); skip_space(in))
        open_brackets += read_token(in);
    emit_symbol(in, closer);
}

// Every line ends in "\n", but for the last.
static string normalize_lines(jinja *vm, string source) {
    string newline = jinja_ascii(vm, "\n");
    source = jinja_replace(vm, source, jinja_ascii(vm, "\r\n"), newline, -1);
    source = jinja_replace(vm, source, jinja_ascii(vm, "\r"), newline, -1);
    source.count -= source.count && source.at[source.count - 1] == '\n';
    return source;
}

const token *jinja_tokenize(jinja *vm, string source) {
    const token *first;
    lexer in = {vm, normalize_lines(vm, source), .last = &first};
    vm->line = 1;
    while (peek(&in, 0) != END_OF_SOURCE) {
        size_t start = in.at;
        while (peek(&in, 0) != END_OF_SOURCE && !(peek(&in, 0) == '{' && is_in(peek(&in, 1), "{%#")))
            advance(&in, 1);
        emit_text(&in, start, in.at);
        if (accept_bare_tag(&in, "raw"))
            read_raw(&in);
        else if (peek(&in, 0) != END_OF_SOURCE)
            read_tag(&in);
    }
    emit(&in, TOKEN_END, string_value(jinja_ascii(vm, "the template's end")));
    return first;
}
