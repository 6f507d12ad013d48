// From text to ids.
#include "model/text/tokenizer.h"

#include "base/arith.h"
#include "base/array.h"

enum { MAX_TEXT_BYTES = 1 << 28 }; // even after the widest normalization, a word's positions fit 32 bits

pen_status pen_tokens_append(pen_tokens *tokens, uint32_t id, pen_error *err) {
    PEN_TRY(pen_grow(tokens->ids, tokens->capacity, tokens->count + 1, err));
    tokens->ids[tokens->count++] = id;
    return PEN_OK;
}

void pen_tokens_free(pen_tokens *tokens) {
    free(tokens->ids);
    *tokens = (pen_tokens){0};
}

uint32_t pen_tokenizer_size(const pen_tokenizer *tokenizer) {
    return tokenizer->vocabulary.size;
}

bool pen_token_is_special(const pen_tokenizer *tokenizer, uint32_t id) {
    return id < tokenizer->vocabulary.size && tokenizer->vocabulary.tokens[id].special;
}

uint32_t pen_tokenizer_find_added(const pen_tokenizer *tokenizer, const char *text) {
    const pen_added_tokens *sets[] = {&tokenizer->added_raw, &tokenizer->added_normalized};
    for (size_t i = 0; i < PEN_COUNT(sets); i++) {
        pen_added_match match = pen_added_find(sets[i], (pen_text){text, strlen(text)}, 0, false);
        if (match.id != PEN_NO_TOKEN && match.start == 0 && !text[match.end])
            return match.id;
    }
    return PEN_NO_TOKEN;
}

typedef struct {
    const pen_tokenizer *tokenizer;
    unsigned flags;
    pen_bpe_encoder encoder;
    pen_text_builder normalized;
    pen_error *err;
} encoding;

// Appends the tokens of `set` that `text` holds, and leaves what lies between them to `encode_between`.
static pen_status encode_added(encoding *state, const pen_added_tokens *set, pen_text text,
                               pen_status (*encode_between)(encoding *, pen_text)) {
    for (size_t done = 0; done < text.bytes;) {
        pen_added_match match = pen_added_find(set, text, done, state->flags & PEN_TOKENIZE_PLAIN);
        PEN_TRY(encode_between(state, pen_text_slice(text, done, match.start)));
        if (match.id != PEN_NO_TOKEN)
            PEN_TRY(pen_tokens_append(state->encoder.output, match.id, state->err));
        done = match.end;
    }
    return PEN_OK;
}

static pen_status encode_words(encoding *state, pen_text text) {
    return pen_splitter_run(&state->tokenizer->splitter, text, &state->encoder, state->err);
}

static pen_status encode_normalized(encoding *state, pen_text text) {
    PEN_TRY(pen_text_normalize(text, state->tokenizer->normal_form, &state->normalized, &text, state->err));
    return encode_added(state, &state->tokenizer->added_normalized, text, encode_words);
}

static pen_status append_wrapping(encoding *state, const pen_tokens *wrapping) {
    for (size_t i = 0; i < wrapping->count && state->flags & PEN_TOKENIZE_WRAP; i++)
        PEN_TRY(pen_tokens_append(state->encoder.output, wrapping->ids[i], state->err));
    return PEN_OK;
}

static pen_status encode(encoding *state, pen_text text) {
    PEN_TRY(append_wrapping(state, &state->tokenizer->before));
    PEN_TRY(encode_added(state, &state->tokenizer->added_raw, text, encode_normalized));
    return append_wrapping(state, &state->tokenizer->after);
}

pen_status pen_tokenize(const pen_tokenizer *tokenizer, const char *text, size_t bytes, unsigned flags,
                        pen_tokens *tokens, pen_error *err) {
    if (bytes > MAX_TEXT_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "the text has %zu bytes; at most %d MiB can be tokenized at once", bytes,
                        MAX_TEXT_BYTES >> 20);
    PEN_TRY(pen_text_check((pen_text){text, bytes}, err));
    encoding state = {.tokenizer = tokenizer, .flags = flags, .err = err};
    PEN_TRY(pen_bpe_encoder_start(&state.encoder, &tokenizer->merges, bytes, tokens, err));
    size_t count = tokens->count;
    pen_status status = encode(&state, (pen_text){text, bytes});
    if (status != PEN_OK)
        tokens->count = count;
    pen_bpe_encoder_free(&state.encoder);
    free(state.normalized.data);
    return status;
}
