#include "model/text/added.h"

#include "base/arith.h"
#include "base/array.h"

static pen_status add(pen_added_tokens *set, const json_t *json, pen_text text, const pen_vocabulary *vocabulary,
                      pen_error *err) {
    if (text.bytes > PEN_MAX_ADDED_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "an added token is longer than %d bytes", PEN_MAX_ADDED_BYTES);
    PEN_TRY(pen_grow(set->tokens, set->capacity, set->count + 1, err));
    uint32_t id = (uint32_t)json_number_value(json_object_get(json, "id"));
    pen_added_token token = {.text = strndup(text.data, text.bytes),
                             .id = id,
                             .special = vocabulary->tokens[id].special,
                             .single_word = json_is_true(json_object_get(json, "single_word")),
                             .lstrip = json_is_true(json_object_get(json, "lstrip")),
                             .rstrip = json_is_true(json_object_get(json, "rstrip"))};
    if (!token.text)
        return pen_fail_no_memory(err);
    token.bytes = text.bytes;
    set->tokens[set->count++] = token;
    set->first_bytes[(uint8_t)*token.text] = true;
    return PEN_OK;
}

static int compare_texts(const void *a, const void *b) {
    return strcmp(((const pen_added_token *)a)->text, ((const pen_added_token *)b)->text);
}

pen_status pen_added_load(pen_added_tokens *set, const json_t *added, bool normalized, pen_normal_form form,
                          const pen_vocabulary *vocabulary, pen_error *err) {
    pen_text_builder scratch = {0};
    pen_status status = PEN_OK;
    form.enabled &= normalized;
    for (size_t i = 0; i < json_array_size(added) && status == PEN_OK; i++) {
        const json_t *json = json_array_get(added, i);
        pen_text text = pen_json_text(json_object_get(json, "content"));
        if (json_is_true(json_object_get(json, "normalized")) != normalized || !text.bytes ||
            strlen(text.data) < text.bytes)
            continue;
        status = pen_text_normalize(text, form, &scratch, &text, err);
        if (status == PEN_OK)
            status = add(set, json, text, vocabulary, err);
    }
    free(scratch.data);
    if (set->count)
        qsort(set->tokens, set->count, sizeof *set->tokens, compare_texts);
    return status;
}

void pen_added_free(pen_added_tokens *set) {
    for (size_t i = 0; i < set->count; i++)
        free(set->tokens[i].text);
    free(set->tokens);
}

// The first token in [low, high) whose byte at `depth` is at least `byte`.
static size_t lower_bound(const pen_added_token *tokens, size_t low, size_t high, size_t depth, unsigned byte) {
    while (low < high) {
        size_t middle = (low + high) / 2;
        if ((uint8_t)tokens[middle].text[depth] < byte)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_barred(const pen_added_token *token, const char *at, const pen_added_guard *guard) {
    return guard && guard->is_control[token->id] && memchr(guard->is_data + (at - guard->text), true, token->bytes);
}

// Tokens that share a prefix are neighbours, the shortest first, so each byte narrows a range as it would walk a trie.
static const pen_added_token *longest_prefix(const pen_added_tokens *set, pen_text text, const pen_added_guard *guard) {
    const pen_added_token *longest = NULL;
    size_t low = 0, high = set->count;
    for (size_t depth = 0; depth < text.bytes && text.data[depth] && low < high; depth++) {
        unsigned byte = (uint8_t)text.data[depth];
        low = lower_bound(set->tokens, low, high, depth, byte);
        high = lower_bound(set->tokens, low, high, depth, byte + 1);
        if (low < high && set->tokens[low].bytes == depth + 1 && !is_barred(&set->tokens[low], text.data, guard))
            longest = &set->tokens[low];
    }
    return longest;
}

// The next place with a byte that starts a token. Usually they all start with '<'.
static size_t skip_to_candidate(const pen_added_tokens *set, pen_text text, size_t at) {
    if (!set->count || at == text.bytes)
        return text.bytes;
    if (*set->tokens[0].text == *set->tokens[set->count - 1].text) {
        const char *found = memchr(text.data + at, *set->tokens[0].text, text.bytes - at);
        return found ? (size_t)(found - text.data) : text.bytes;
    }
    while (at < text.bytes && !set->first_bytes[(uint8_t)text.data[at]])
        at++;
    return at;
}

pen_added_match pen_added_find(const pen_added_tokens *set, pen_text text, size_t from, bool skip_special,
                               const pen_added_guard *guard) {
    for (size_t start = from; (start = skip_to_candidate(set, text, start)) < text.bytes; start++) {
        const pen_added_token *token = longest_prefix(set, pen_text_slice(text, start, text.bytes), guard);
        if (!token)
            continue;
        size_t end = start + token->bytes;
        pen_text after = pen_text_slice(text, end, text.bytes);
        if ((skip_special && token->special) ||
            (token->single_word &&
             (pen_text_ends_with_word(pen_text_slice(text, 0, start)) || pen_text_starts_with_word(after)))) {
            start = end - 1;
            continue;
        }
        return (pen_added_match){
            .start = token->lstrip ? from + pen_text_trim_end(pen_text_slice(text, from, start)).bytes : start,
            .end = token->rstrip ? text.bytes - pen_text_trim_start(after).bytes : end,
            .id = token->id};
    }
    return (pen_added_match){text.bytes, text.bytes, PEN_NO_TOKEN};
}
