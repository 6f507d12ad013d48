// Byte-level BPE: text to token ids and back. Part of libpenrose_model. Threads may share a tokenizer.
//
//     pen_tokens tokens = {0};
//     pen_tokenize(tokenizer, text, strlen(text), 0, &tokens, &err);
//     ...
//     pen_tokens_free(&tokens);
#ifndef PENROSE_TOKENIZER_H
#define PENROSE_TOKENIZER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "penrose/status.h"

typedef struct pen_tokenizer pen_tokenizer;
typedef struct pen_decoder pen_decoder;

// A growing list of ids. Start it as {0}; set `count` to 0 to reuse it.
typedef struct {
    uint32_t *ids;
    size_t count, capacity;
} pen_tokens;

// Freeing a list leaves it empty, and fit to use again.
PEN_API pen_status pen_tokens_append(pen_tokens *tokens, uint32_t id, pen_error *err);
PEN_API void pen_tokens_free(pen_tokens *tokens);

// `path` is what pen_hub_resolve gave: a folder with a tokenizer.json, or a model file.
PEN_API pen_status pen_tokenizer_open(const char *path, pen_tokenizer **tokenizer, pen_error *err);
PEN_API void pen_tokenizer_close(pen_tokenizer *tokenizer);

// One more than the highest id.
PEN_API uint32_t pen_tokenizer_size(const pen_tokenizer *tokenizer);

// Whether `id` is a control token, such as <|im_end|>.
PEN_API bool pen_token_is_special(const pen_tokenizer *tokenizer, uint32_t id);

enum {
    PEN_TOKENIZE_WRAP = 1,  // add what the post-processor adds, such as a beginning-of-text token
    PEN_TOKENIZE_PLAIN = 2, // text that spells a special token stays ordinary text
};

// Appends the ids of `text`, which must be UTF-8 and may hold NULs.
PEN_API pen_status pen_tokenize(const pen_tokenizer *tokenizer, const char *text, size_t bytes, unsigned flags,
                                pen_tokens *tokens, pen_error *err);

// A decoder turns ids into text one at a time. Its tokenizer must outlive it.
PEN_API pen_status pen_decoder_open(const pen_tokenizer *tokenizer, pen_decoder **decoder, pen_error *err);
PEN_API void pen_decoder_close(pen_decoder *decoder);

// The characters that `id` completes: always whole UTF-8, with U+FFFD for bytes that can never be. The string ends in
// a NUL and lasts until the next call; `bytes` may be NULL. As in transformers, an id that the tokenizer lacks
// gives no text: a model may have more logits than tokens.
PEN_API const char *pen_decoder_push(pen_decoder *decoder, uint32_t id, size_t *bytes);

// Ends a text: gives U+FFFD if it stopped inside a character, else "". The decoder is then ready for another.
PEN_API const char *pen_decoder_finish(pen_decoder *decoder);

#endif
