// Tokens as the bytes that they stand for, by id and by those bytes.
#ifndef PEN_MODEL_TEXT_VOCABULARY_H
#define PEN_MODEL_TEXT_VOCABULARY_H

#include "model/files/config.h"
#include "model/files/json.h"
#include "model/text/unicode.h"

#define PEN_NO_TOKEN UINT32_MAX

typedef struct {
    uint32_t offset, bytes; // in the pool
    bool special;
} pen_token;

typedef struct {
    pen_token *tokens;
    uint32_t size;
    size_t capacity, longest_bytes;
    pen_text_builder pool;
    uint32_t *slots; // ids, by the hash of their bytes
    size_t slot_mask;
} pen_vocabulary;

// From a BPE model's "vocab", whose keys spell each byte as a printable character, and the "added_tokens".
pen_status pen_vocabulary_load(pen_vocabulary *vocabulary, json_t *spellings, const json_t *added, pen_error *err);
void pen_vocabulary_free(pen_vocabulary *vocabulary);

// Any bytes at all, not only UTF-8. An added token is found only if it is also in "vocab".
uint32_t pen_vocabulary_find(const pen_vocabulary *vocabulary, pen_text bytes);

static inline pen_text pen_vocabulary_bytes(const pen_vocabulary *vocabulary, uint32_t id) {
    return (pen_text){vocabulary->pool.data + vocabulary->tokens[id].offset, vocabulary->tokens[id].bytes};
}

// Appends the bytes that `spelling` stands for. A character outside the byte alphabet stands for itself.
pen_status pen_spelling_to_bytes(pen_text spelling, pen_text_builder *bytes, pen_error *err);

// The reverse: appends a character of the byte alphabet for each byte.
pen_status pen_bytes_to_spelling(pen_text bytes, pen_text_builder *spelling, pen_error *err);

static inline pen_text pen_json_text(const json_t *string) {
    return (pen_text){json_string_value(string), json_string_length(string)};
}

#endif
