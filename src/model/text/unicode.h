// UTF-8 text: checking it, stepping through it, and normalizing it.
#ifndef PEN_MODEL_TEXT_UNICODE_H
#define PEN_MODEL_TEXT_UNICODE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "penrose/status.h"

// Bytes that someone else owns. Unless a function says otherwise, they are valid UTF-8.
typedef struct {
    const char *data;
    size_t bytes;
} pen_text;

static inline pen_text pen_text_slice(pen_text text, size_t start, size_t end) {
    return (pen_text){text.data + start, end - start};
}

// A text under construction. Start it as {0}, and free() its data.
typedef struct {
    char *data;
    size_t bytes, capacity;
} pen_text_builder;

pen_status pen_text_append(pen_text_builder *builder, pen_text text, pen_error *err);

// Fails, naming the first bad byte, unless `text` is UTF-8.
pen_status pen_text_check(pen_text text, pen_error *err);

// Unicode's White_Space property.
bool pen_is_space(int32_t code);

// Without the white space at that end.
pen_text pen_text_trim_start(pen_text text);
pen_text pen_text_trim_end(pen_text text);

// Whether the character at that end, if there is one, is part of a word as \w sees it.
bool pen_text_starts_with_word(pen_text text);
bool pen_text_ends_with_word(pen_text text);

typedef struct {
    bool enabled;
    bool compatibility; // the K of NFKC and NFKD
    bool compose;       // the C of NFC and NFKC
} pen_normal_form;

// `normal` is `text` itself where that needs no change, and otherwise lies in `scratch`.
pen_status pen_text_normalize(pen_text text, pen_normal_form form, pen_text_builder *scratch, pen_text *normal,
                              pen_error *err);

#endif
