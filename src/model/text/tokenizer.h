// What a tokenizer is made of, for the decoder and the chat formats.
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

// The added token that is spelt `text`, or PEN_NO_TOKEN.
uint32_t pen_tokenizer_find_added(const pen_tokenizer *tokenizer, const char *text);

#endif
