#include "model/text/scanner.h"

#include <pthread.h>
#include <utf8proc.h>

#include "base/arith.h"
#include "model/files/patterns.h"
#include "model/text/unicode.h"

#define INLINE static inline __attribute__((always_inline))

typedef enum { OTHER, LETTER, NUMBER, SPACE, END } kind; // none of these, \p{L}, \p{N}, \s; no character at all

enum { TABLED = 0x800 }; // the characters of one and two bytes

static uint8_t kinds[TABLED];

static kind look_up(int32_t code) {
    utf8proc_category_t category = utf8proc_category(code);
    if (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_LO)
        return LETTER;
    if (category >= UTF8PROC_CATEGORY_ND && category <= UTF8PROC_CATEGORY_NO)
        return NUMBER;
    return pen_is_space(code) ? SPACE : OTHER;
}

static void fill_kinds(void) {
    for (int32_t code = 0; code < TABLED; code++)
        kinds[code] = (uint8_t)look_up(code);
}

typedef struct {
    kind kind;
    const char *next;
} character;

static character wide_character(const char *at) {
    int bytes = __builtin_clz(~((uint32_t)(uint8_t)*at << 24));
    int32_t code = *at & (0x7f >> bytes);
    for (int i = 1; i < bytes; i++)
        code = code << 6 | (at[i] & 0x3f);
    return (character){code < TABLED ? (kind)kinds[code] : look_up(code), at + bytes};
}

INLINE character character_at(const char *at, const char *end) {
    if (at == end)
        return (character){END, at};
    return PEN_LIKELY((uint8_t)*at < 0x80) ? (character){(kind)kinds[(uint8_t)*at], at + 1} : wide_character(at);
}

// Passes over ASCII letters, eight at a time, with no branch on the length of a short word.
INLINE const char *skip_ascii_letters(const char *at, const char *end) {
    const uint64_t ones = 0x0101010101010101u, tops = 0x80 * ones;
    for (uint64_t bytes; end - at >= (ptrdiff_t)sizeof bytes; at += sizeof bytes) {
        memcpy(&bytes, at, sizeof bytes);
        uint64_t lower = (bytes | 0x20 * ones) & ~tops;
        uint64_t others = (bytes | ~(lower + (0x80 - 'a') * ones) | (lower + (0x7f - 'z') * ones)) & tops;
        if (others)
            return at + __builtin_ctzll(others) / 8;
    }
    return at;
}

INLINE const char *skip(kind wanted, const char *at, const char *end) {
    if (wanted == LETTER)
        at = skip_ascii_letters(at, end);
    for (character c; (c = character_at(at, end)).kind == wanted;)
        at = c.next;
    return at;
}

INLINE bool is_newline(char byte) {
    return byte == '\r' || byte == '\n';
}

// 's|'t|'re|'ve|'m|'ll|'d, from after the apostrophe. NULL if there is none.
static const char *scan_contraction(const char *at, const char *end, bool any_case) {
    static const char long_s[] = "\xc5\xbf"; // whose capital is S
    int fold = any_case ? 'a' - 'A' : 0;
    int first = end - at > 0 ? at[0] | fold : 0, second = end - at > 1 ? at[1] | fold : 0;
    if (first == 's' || first == 't' || first == 'm' || first == 'd')
        return at + 1;
    if (((first == 'r' || first == 'v') && second == 'e') || (first == 'l' && second == 'l') ||
        (any_case && second && memcmp(at, long_s, 2) == 0))
        return at + 2;
    return NULL;
}

// \s+(?!\S)|\s+, given where the white space stops: a run leaves its last character to the word that follows.
INLINE const char *spaces_before_word(const char *start, const char *stop, const char *end) {
    const char *last = stop - 1;
    while ((*last & 0xc0) == 0x80)
        last--;
    return stop == end || last == start ? stop : last;
}

static const char *scan_gpt2(const char *start, const char *end) {
    const char *stop;
    if (*start == '\'' && (stop = scan_contraction(start + 1, end, false)))
        return stop;
    character first = character_at(start + (*start == ' '), end);
    if (first.kind < SPACE)
        return skip(first.kind, first.next, end);
    return spaces_before_word(start, skip(SPACE, start, end), end);
}

INLINE const char *scan_gpt4(const char *start, const char *end, int max_digits) {
    const char *stop;
    if (*start == '\'' && (stop = scan_contraction(start + 1, end, true)))
        return stop;
    character first = character_at(start, end), second = character_at(first.next, end);
    if (first.kind == NUMBER) {
        for (int digits = 1; digits < max_digits && second.kind == NUMBER; digits++)
            first = second, second = character_at(first.next, end);
        return first.next;
    }
    if ((first.kind == LETTER) | ((second.kind == LETTER) & !is_newline(*start)))
        return skip(LETTER, first.next, end);
    if (first.kind == OTHER || (*start == ' ' && second.kind == OTHER)) {
        for (stop = skip(OTHER, first.next, end); stop < end && is_newline(*stop);)
            stop++;
        return stop;
    }
    stop = skip(SPACE, first.next, end);
    for (const char *line_end = stop; line_end > start; line_end--)
        if (is_newline(line_end[-1]))
            return line_end;
    return spaces_before_word(start, stop, end);
}

static const char *scan_llama3(const char *start, const char *end) {
    return scan_gpt4(start, end, 3);
}

static const char *scan_qwen(const char *start, const char *end) {
    return scan_gpt4(start, end, 1);
}

static const char *scan_digit(const char *start, const char *end) {
    character c = character_at(start, end);
    if (c.kind == NUMBER)
        return c.next;
    for (; c.kind != NUMBER && c.kind != END; c = character_at(start, end))
        start = c.next;
    return start;
}

pen_scanner *pen_scanner_for(const char *pattern) {
    static const struct {
        const char *pattern;
        pen_scanner *scanner;
    } known[] = {{PEN_GPT2_PATTERN, scan_gpt2},
                 {PEN_LLAMA3_PATTERN, scan_llama3},
                 {PEN_QWEN_PATTERN, scan_qwen},
                 {PEN_DIGIT_PATTERN, scan_digit}};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, fill_kinds);
    for (size_t i = 0; i < PEN_COUNT(known); i++)
        if (strcmp(pattern, known[i].pattern) == 0)
            return known[i].scanner;
    return NULL;
}
