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

pen_added_match pen_tokenizer_next_added(const pen_tokenizer *tokenizer, pen_text text, size_t from) {
    // The sets are searched together in a window that doubles, so that one with no match is not searched to the
    // text's end for each match of the other.
    for (size_t window = 4 * PEN_MAX_ADDED_BYTES;; window *= 2) {
        pen_text part = pen_text_slice(text, 0, PEN_MIN(text.bytes, from + window));
        pen_added_match raw = pen_added_find(&tokenizer->added_raw, part, from, false, NULL);
        pen_added_match normal =
            pen_added_find(&tokenizer->added_normalized, pen_text_slice(text, 0, raw.start), from, false, NULL);
        pen_added_match first = normal.id != PEN_NO_TOKEN ? normal : raw;
        if (part.bytes == text.bytes || first.end + PEN_MAX_ADDED_BYTES < part.bytes)
            return first;
    }
}

bool pen_token_is_added(const pen_tokenizer *tokenizer, uint32_t id) {
    return id < tokenizer->vocabulary.size &&
           pen_tokenizer_next_added(tokenizer, pen_vocabulary_bytes(&tokenizer->vocabulary, id), 0).id == id;
}

typedef struct {
    const pen_tokenizer *tokenizer;
    unsigned flags;
    const pen_added_guard *guard; // may be NULL
    pen_bpe_encoder encoder;
    pen_text_builder normalized;
    pen_text_builder joined, joined_is_data; // for encode_guarded_runs
    pen_error *err;
} encoding;

// Appends the tokens of `set` that `text` holds, and leaves what lies between them to `encode_between`.
static pen_status encode_added(encoding *state, const pen_added_tokens *set, pen_text text,
                               const pen_added_guard *guard, pen_status (*encode_between)(encoding *, pen_text)) {
    for (size_t done = 0; done < text.bytes;) {
        pen_added_match match = pen_added_find(set, text, done, state->flags & PEN_TOKENIZE_PLAIN, guard);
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

// Normalizing moves bytes, and may make a token of what was none. So data and the rest are normalized run by run,
// which keeps track of which is which.
static pen_status encode_guarded_runs(encoding *state, pen_text text) {
    const bool *is_data = state->guard->is_data + (text.data - state->guard->text);
    pen_text_builder *joined = &state->joined, *flags = &state->joined_is_data;
    joined->bytes = 0;
    for (size_t start = 0, end; start < text.bytes; start = end) {
        const bool *change = memchr(is_data + start, !is_data[start], text.bytes - start);
        end = change ? (size_t)(change - is_data) : text.bytes;
        pen_text run = pen_text_slice(text, start, end);
        PEN_TRY(pen_text_normalize(run, state->tokenizer->normal_form, &state->normalized, &run, state->err));
        PEN_TRY(pen_grow(flags->data, flags->capacity, joined->bytes + run.bytes + 1, state->err));
        memset(flags->data + joined->bytes, is_data[start], run.bytes);
        PEN_TRY(pen_text_append(joined, run, state->err));
    }
    pen_added_guard guard = {joined->data, (const bool *)flags->data, state->guard->is_control};
    return encode_added(state, &state->tokenizer->added_normalized, (pen_text){joined->data, joined->bytes}, &guard,
                        encode_words);
}

static pen_status encode_normalized(encoding *state, pen_text text) {
    if (state->guard && state->tokenizer->added_normalized.count)
        return encode_guarded_runs(state, text);
    PEN_TRY(pen_text_normalize(text, state->tokenizer->normal_form, &state->normalized, &text, state->err));
    return encode_added(state, &state->tokenizer->added_normalized, text, NULL, encode_words);
}

static pen_status append_wrapping(encoding *state, const pen_tokens *wrapping) {
    for (size_t i = 0; i < wrapping->count && state->flags & PEN_TOKENIZE_WRAP; i++)
        PEN_TRY(pen_tokens_append(state->encoder.output, wrapping->ids[i], state->err));
    return PEN_OK;
}

static pen_status encode(encoding *state, pen_text text) {
    PEN_TRY(append_wrapping(state, &state->tokenizer->before));
    PEN_TRY(encode_added(state, &state->tokenizer->added_raw, text, state->guard, encode_normalized));
    return append_wrapping(state, &state->tokenizer->after);
}

static pen_status tokenize(encoding state, pen_text text, pen_tokens *tokens) {
    if (text.bytes > MAX_TEXT_BYTES)
        return pen_fail(state.err, PEN_ERR_RANGE, "the text has %zu bytes; at most %d MiB can be tokenized at once",
                        text.bytes, MAX_TEXT_BYTES >> 20);
    PEN_TRY(pen_text_check(text, state.err));
    PEN_TRY(pen_bpe_encoder_start(&state.encoder, &state.tokenizer->merges, text.bytes, tokens, state.err));
    size_t count = tokens->count;
    pen_status status = encode(&state, text);
    if (status != PEN_OK)
        tokens->count = count;
    pen_bpe_encoder_free(&state.encoder);
    free(state.normalized.data);
    free(state.joined.data);
    free(state.joined_is_data.data);
    return status;
}

pen_status pen_tokenize(const pen_tokenizer *tokenizer, const char *text, size_t bytes, unsigned flags,
                        pen_tokens *tokens, pen_error *err) {
    return tokenize((encoding){tokenizer, flags, .err = err}, (pen_text){text, bytes}, tokens);
}

pen_status pen_tokenize_guarded(const pen_tokenizer *tokenizer, pen_text text, const pen_added_guard *guard,
                                pen_tokens *tokens, pen_error *err) {
    return tokenize((encoding){tokenizer, .guard = guard, .err = err}, text, tokens);
}
