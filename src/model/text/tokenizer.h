// What a tokenizer is made of, for the decoder and the chat.
#ifndef PEN_MODEL_TEXT_TOKENIZER_H
#define PEN_MODEL_TEXT_TOKENIZER_H

#include "model/text/added.h"
#include "model/text/splitter.h"

// In the order in which a text meets them.
struct pen_tokenizer {
    pen_added_tokens added_raw;
    pen_normal_form normal_form;
    pen_added_tokens added_normalized;
    pen_splitter splitter;
    pen_merges merges;
    pen_tokens before, after; // what the post-processor adds
    pen_vocabulary vocabulary;
};

pen_status pen_tokenizer_from_json(const json_t *json, pen_tokenizer **tokenizer, pen_error *err);

// The first added token that `text` spells from `from` on, as pen_added_find gives it. Nothing is normalized.
pen_added_match pen_tokenizer_next_added(const pen_tokenizer *tokenizer, pen_text text, size_t from);

// Whether `id` is an added token.
bool pen_token_is_added(const pen_tokenizer *tokenizer, uint32_t id);

// pen_tokenize with no flags, for a text of which some is data.
pen_status pen_tokenize_guarded(const pen_tokenizer *tokenizer, pen_text text, const pen_added_guard *guard,
                                pen_tokens *tokens, pen_error *err);

#endif
