// Byte-pair encoding: from the bytes of one word to tokens.
#ifndef PEN_MODEL_TEXT_BPE_H
#define PEN_MODEL_TEXT_BPE_H

#include "model/text/merges.h"
#include "penrose/tokenizer.h"

enum { PEN_WORD_SLACK = 24 }; // this many bytes from a word's start must be readable, however short it is

// A word's length and its first bytes, padded with zeros. It identifies a word shorter than PEN_WORD_SLACK.
typedef struct {
    uint64_t parts[PEN_WORD_SLACK / sizeof(uint64_t)];
} pen_word_key;

typedef struct {
    pen_word_key key;
    pen_text text;
} pen_waiting_word;

// Scratch memory for the words of one text.
typedef struct {
    const pen_merges *merges;
    pen_tokens *output;
    pen_tokens pool; // the tokens of every word that was not in the cache
    struct pen_cached_word *cache;
    size_t cache_mask;
    pen_waiting_word batch[256];
    size_t waiting;
} pen_bpe_encoder;

pen_status pen_bpe_encoder_start(pen_bpe_encoder *encoder, const pen_merges *merges, size_t text_bytes,
                                 pen_tokens *output, pen_error *err);
void pen_bpe_encoder_free(pen_bpe_encoder *encoder);

// Appends the tokens of `word`, which is not empty and is shorter than 4 GiB, by the next flush at the latest. Its
// bytes must last until then.
pen_status pen_bpe_encode(pen_bpe_encoder *encoder, pen_text word, pen_error *err);
pen_status pen_bpe_flush(pen_bpe_encoder *encoder, pen_error *err);

// Merges `count` tokens in place, in time that is close to linear. For a few, pen_bpe_encode has a quicker way.
pen_status pen_bpe_merge_many(const pen_merges *merges, uint32_t *tokens, size_t *count, pen_error *err);

#endif
