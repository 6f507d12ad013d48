// Byte-pair encoding: from the bytes of one word to tokens.
#ifndef PEN_MODEL_TEXT_BPE_H
#define PEN_MODEL_TEXT_BPE_H

#include "model/text/vocabulary.h"
#include "penrose/tokenizer.h"

typedef struct {
    const pen_vocabulary *vocabulary;
    uint32_t byte_tokens[256]; // PEN_NO_TOKEN for a byte that is dropped
    struct pen_merge *merges;  // by the hash of their pair
    size_t merge_mask;
    bool ignore_merges; // a word that is a token is that token, whatever the merges would make of it
} pen_bpe;

// From the "model" of a tokenizer.json. `vocabulary` must outlive `bpe`.
pen_status pen_bpe_load(pen_bpe *bpe, const pen_vocabulary *vocabulary, const json_t *model, pen_error *err);
void pen_bpe_free(pen_bpe *bpe);

// Scratch memory for the words of one text.
typedef struct {
    const pen_bpe *bpe;
    pen_tokens *output; // the cache points into it, so nothing may be taken from it meanwhile
    struct pen_symbol *symbols;
    uint64_t *queue;
    size_t symbol_capacity, queue_capacity, queued;
    struct pen_cached_word *cache;
    size_t cache_mask;
} pen_bpe_encoder;

pen_status pen_bpe_encoder_start(pen_bpe_encoder *encoder, const pen_bpe *bpe, size_t text_bytes, pen_tokens *output,
                                 pen_error *err);
void pen_bpe_encoder_free(pen_bpe_encoder *encoder);

// Appends the tokens of `word`, which is not empty and is shorter than 4 GiB.
pen_status pen_bpe_encode(pen_bpe_encoder *encoder, pen_text word, pen_error *err);

#endif
