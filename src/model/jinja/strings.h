// Python's strings: immutable arrays of code points. The mark of data is a bit of the character, so it goes wherever
// the character is copied.
#ifndef PEN_MODEL_JINJA_STRINGS_H
#define PEN_MODEL_JINJA_STRINGS_H

#include "model/jinja/engine.h"

typedef uint32_t character;
enum { DATA_MARK = 1 << 30 };

static inline int32_t code_of(character c) {
    return (int32_t)(c & ~DATA_MARK);
}

// {0} is the empty string.
typedef struct {
    const character *at;
    size_t count;
    spare_room *room;
} string;

static inline string substring(string text, size_t start, size_t end) {
    return start < end ? (string){text.at + start, end - start, text.room} : (string){0};
}

// These change `*text`, and no other copy of it.
void jinja_append(jinja *vm, string *text, string more);
void jinja_append_character(jinja *vm, string *text, character c);
void jinja_append_ascii(jinja *vm, string *text, const char *ascii, character mark);
void jinja_append_repeated(jinja *vm, string *text, string more, int64_t times);

// From UTF-8. Characters get `mark`, which PEN_JINJA_TRUST turns off and on.
string jinja_decode(jinja *vm, pen_text utf8, character mark);
string jinja_ascii(jinja *vm, const char *ascii);

// To UTF-8 with a NUL. `bytes` may be NULL.
char *jinja_encode(jinja *vm, string text, size_t *bytes);
// The same for an error's message: short, and with spaces for control characters.
const char *jinja_quote(jinja *vm, string text);

// Comparisons take no notice of marks.
bool jinja_is(string text, const char *ascii);
bool jinja_is_among(string word, const char *words_between_spaces);
int jinja_compare_strings(jinja *vm, string a, string b);
bool jinja_has_at(jinja *vm, string text, size_t at, string part);

#define NOT_FOUND SIZE_MAX
size_t jinja_find(jinja *vm, string text, string part, size_t from);
size_t jinja_find_last(jinja *vm, string text, string part);

bool jinja_is_space(character c);

// Removes the characters of `set`, or white space if it is NULL.
typedef enum { LEFT = 1, RIGHT = 2, BOTH_ENDS = 3 } string_ends;
string jinja_strip(jinja *vm, string text, const string *set, string_ends ends);

// A negative `limit` is none.
string jinja_replace(jinja *vm, string text, string old, string replacement, int64_t limit);

// The length of the line break at `at`, as str.splitlines sees it, or 0.
size_t jinja_line_break(string text, size_t at);

typedef enum { LOWER_CASE, UPPER_CASE, CAPITALIZED, TITLE_CASE } letter_case;
string jinja_change_case(jinja *vm, string text, letter_case wanted);

string jinja_escape_html(jinja *vm, string text);

#endif
