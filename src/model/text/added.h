// Added tokens: strings that become one token each before the text is split into words.
#ifndef PEN_MODEL_TEXT_ADDED_H
#define PEN_MODEL_TEXT_ADDED_H

#include "model/text/vocabulary.h"

enum { PEN_MAX_ADDED_BYTES = 1024 }; // bounds the work at each byte of a text

typedef struct {
    char *text;
    size_t bytes;
    uint32_t id;
    bool special;
    bool single_word;    // not where it touches a word
    bool lstrip, rstrip; // it swallows the white space before it, after it
} pen_added_token;

typedef struct {
    pen_added_token *tokens; // sorted by their text
    size_t count, capacity;
    bool first_bytes[256];
} pen_added_tokens;

// Takes those of `added` that are sought in `normalized` text, or else the others. The vocabulary has checked them.
pen_status pen_added_load(pen_added_tokens *set, const json_t *added, bool normalized, pen_normal_form form,
                          const pen_vocabulary *vocabulary, pen_error *err);
void pen_added_free(pen_added_tokens *set);

typedef struct {
    size_t start, end;
    uint32_t id;
} pen_added_match;

// Keeps data from spelling a control token, or any part of one.
typedef struct {
    const char *text;       // all of it; the text that is searched lies inside
    const bool *is_data;    // for each byte
    const bool *is_control; // for each id
} pen_added_guard;

// The leftmost token from `from` on, and the longest there. If there is none, PEN_NO_TOKEN at the end of the text.
// `guard` may be NULL.
pen_added_match pen_added_find(const pen_added_tokens *set, pen_text text, size_t from, bool skip_special,
                               const pen_added_guard *guard);

#endif
