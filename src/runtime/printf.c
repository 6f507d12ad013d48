#include "runtime/printf.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

enum { MAX_FLAGS = 8 };

typedef struct {
    char flags[MAX_FLAGS];
    int width, precision; // as printf takes them for a *
    uint32_t bits;
    char letter;
} conversion;

// A value of two words starts at an even register, and the format took the first.
static bool take(pen_arguments *arguments, uint32_t bits, uint64_t *value) {
    size_t words = bits > 32 ? 2 : 1, at = words == 2 ? arguments->next | 1 : arguments->next;
    if (at + words > arguments->count)
        return false;
    *value = arguments->words[at] | (words == 2 ? (uint64_t)arguments->words[at + 1] << 32 : 0);
    arguments->next = at + words;
    return true;
}

static bool parse_number(const char **at, pen_arguments *arguments, int *number) {
    long long value = 0;
    uint64_t word;
    if (**at == '*') {
        ++*at;
        if (!take(arguments, 32, &word))
            return false;
        value = (int32_t)word;
    } else if (**at >= '0' && **at <= '9') {
        value = strtoll(*at, (char **)at, 10);
    }
    *number = (int)PEN_MAX(-PEN_TEXT_BYTES, PEN_MIN(value, PEN_TEXT_BYTES));
    return true;
}

static uint32_t parse_length(const char **at) {
    static const struct {
        const char *letters;
        uint32_t bits;
    } lengths[] = {{"hh", 8}, {"h", 16}, {"ll", 64}, {"j", 64}, {"l", 32}, {"z", 32}, {"t", 32}};
    for (size_t i = 0; i < PEN_COUNT(lengths); i++)
        if (strncmp(*at, lengths[i].letters, strlen(lengths[i].letters)) == 0) {
            *at += strlen(lengths[i].letters);
            return lengths[i].bits;
        }
    return 32;
}

static bool parse(const char **at, pen_arguments *arguments, conversion *c) {
    size_t flags = strspn(*at, "-+ #0");
    if (flags >= MAX_FLAGS)
        return false;
    *c = (conversion){.precision = -1};
    memcpy(c->flags, *at, flags);
    *at += flags;
    if (!parse_number(at, arguments, &c->width))
        return false;
    if (**at == '.' && (++*at, !parse_number(at, arguments, &c->precision)))
        return false;
    c->bits = parse_length(at);
    c->letter = *(*at)++;
    return c->letter != '\0';
}

static bool print(conversion c, pen_arguments *arguments, FILE *to) {
    bool real = strchr("aAeEfFgG", c.letter), integer = strchr("diouxX", c.letter);
    uint64_t value;
    if ((!real && !integer && !strchr("csp", c.letter)) || !take(arguments, real ? 64 : c.bits, &value))
        return false;
    char format[2 * MAX_FLAGS];
    snprintf(format, sizeof format, "%%%s*.*%s%c", c.flags, integer ? "ll" : "", real || integer ? c.letter : 's');
    if (real) {
        double number;
        memcpy(&number, &value, sizeof number);
        fprintf(to, format, c.width, c.precision, number);
    } else if (integer) {
        uint32_t unused = 64 - c.bits;
        value = strchr("di", c.letter) ? (uint64_t)((int64_t)(value << unused) >> unused) : value << unused >> unused;
        fprintf(to, format, c.width, c.precision, (long long)value);
    } else {
        pen_text text = c.letter == 's' ? arguments->string_at(arguments->context, value) : (pen_text){{(char)value}};
        if (c.letter == 'p')
            snprintf(text.text, sizeof text.text, "0x%x", (uint32_t)value);
        fprintf(to, format, c.width, c.precision, text.text);
    }
    return true;
}

pen_text pen_format_text(const char *format, pen_arguments *arguments) {
    pen_text result = {0};
    FILE *to = fmemopen(result.text, sizeof result.text, "w");
    if (!to)
        return result;
    while (*format) {
        const char *next = format + 1;
        conversion c;
        if (*format != '%' || *next == '%') {
            fputc(*format, to);
            next += *format == '%';
        } else if (!parse(&next, arguments, &c) || !print(c, arguments, to)) {
            break;
        }
        format = next;
    }
    fputs(format, to);
    fclose(to);
    if (result.text[sizeof result.text - 2])
        memcpy(result.text + sizeof result.text - sizeof "...", "...", sizeof "...");
    return result;
}
