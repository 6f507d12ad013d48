// Words wait in a batch. Most have occurred before in the text and are copied from a cache. Merging the others is a
// chain of look-ups in a table too large for the processor's caches, so several words take turns and their waits
// overlap.
#include "model/text/bpe.h"

#include "base/arith.h"
#include "base/array.h"

enum { POSITION_BITS = 7, SHORT_WORD_TOKENS = 1 << POSITION_BITS, LANES = 16, COPY_AHEAD = 4 };

// Where the pool has a word's tokens.
typedef struct {
    uint32_t first, count;
} span;

typedef struct pen_cached_word {
    pen_word_key key;
    span tokens;
} cached_word;

// A short word being merged. Its tokens keep their places, linked past those that have been absorbed.
typedef struct {
    size_t count, changed;
    uint32_t tokens[SHORT_WORD_TOKENS], ranks[SHORT_WORD_TOKENS]; // of merging with the next
    uint8_t previous[SHORT_WORD_TOKENS + 1], next[SHORT_WORD_TOKENS];
} lane;

// The one token that is the whole word, where the model wants it so.
static uint32_t whole_token(const pen_merges *merges, pen_text word) {
    uint32_t token = merges->ignore_merges ? pen_vocabulary_find(merges->vocabulary, word) : PEN_NO_TOKEN;
    return token != PEN_NO_TOKEN && merges->vocabulary->tokens[token].special ? PEN_NO_TOKEN : token;
}

static void start_lane(const pen_merges *merges, lane *word, pen_text text) {
    word->tokens[0] = whole_token(merges, text);
    word->next[0] = 1;
    word->count = 1;
    if (word->tokens[0] != PEN_NO_TOKEN)
        return;
    size_t count = 0;
    for (size_t i = 0, last_byte = 0; i < text.bytes; i++) {
        uint8_t byte = (uint8_t)text.data[i];
        if (merges->byte_tokens[byte] == PEN_NO_TOKEN)
            continue;
        if (count)
            word->ranks[count - 1] = merges->byte_ranks[last_byte][byte];
        word->tokens[count] = merges->byte_tokens[byte];
        word->previous[count + 1] = (uint8_t)count;
        word->next[count] = (uint8_t)(count + 1);
        count++;
        last_byte = byte;
    }
    word->count = count;
}

// Finds the leftmost pair of the lowest rank, if any can merge.
static bool choose(const pen_merges *merges, lane *word) {
    uint32_t best = UINT32_MAX;
    for (uint32_t i = 0; i + 1 < word->count; i++)
        best = PEN_MIN(best, word->ranks[i] << POSITION_BITS | i);
    if (best >> POSITION_BITS >= PEN_NO_RANK)
        return false;
    word->changed = best % SHORT_WORD_TOKENS;
    __builtin_prefetch(&merges->results[best >> POSITION_BITS]);
    return true;
}

static void merge_chosen(const pen_merges *merges, lane *word) {
    size_t at = word->changed, absorbed = word->next[at], after = word->next[at] = word->next[absorbed];
    word->tokens[at] = merges->results[word->ranks[at]];
    word->ranks[at] = word->ranks[absorbed] = PEN_NO_RANK;
    word->previous[after] = (uint8_t)at;
    if (at > 0)
        pen_merge_prefetch(merges, word->tokens[word->previous[at]], word->tokens[at]);
    if (after < word->count)
        pen_merge_prefetch(merges, word->tokens[at], word->tokens[after]);
}

static void rank_neighbours(const pen_merges *merges, lane *word) {
    size_t at = word->changed;
    if (at > 0)
        word->ranks[word->previous[at]] = pen_merge_rank(merges, word->tokens[word->previous[at]], word->tokens[at]);
    if (word->next[at] < word->count)
        word->ranks[at] = pen_merge_rank(merges, word->tokens[at], word->tokens[word->next[at]]);
}

static void merge_lanes(const pen_merges *merges, lane *lanes, size_t count) {
    lane *active[LANES];
    for (size_t i = 0; i < count; i++)
        active[i] = &lanes[i];
    while (count) {
        size_t kept = 0;
        for (size_t i = 0; i < count; i++)
            if (choose(merges, active[i]))
                active[kept++] = active[i];
        count = kept;
        for (size_t i = 0; i < count; i++)
            merge_chosen(merges, active[i]);
        for (size_t i = 0; i < count; i++)
            rank_neighbours(merges, active[i]);
    }
}

// The batch

static cached_word *slot_of(const pen_bpe_encoder *encoder, pen_word_key key) {
    uint64_t folded = key.parts[0] + 3 * key.parts[1] + 5 * key.parts[2];
    return &encoder->cache[pen_hash64(folded ^ folded >> 29) & encoder->cache_mask];
}

// Merges the words of the batch that `indices` names, adds them to the pool and the cache, and fills in their spans.
static pen_status learn(pen_bpe_encoder *encoder, const size_t *indices, size_t count, span *spans, pen_error *err) {
    pen_tokens *pool = &encoder->pool;
    lane lanes[LANES];
    PEN_TRY(pen_grow(pool->ids, pool->capacity, pool->count + count * SHORT_WORD_TOKENS + COPY_AHEAD, err));
    for (size_t i = 0; i < count; i++)
        start_lane(encoder->merges, &lanes[i], encoder->batch[indices[i]].text);
    merge_lanes(encoder->merges, lanes, count);
    for (size_t i = 0; i < count; i++) {
        size_t first = pool->count;
        for (size_t at = 0; at < lanes[i].count; at = lanes[i].next[at])
            pool->ids[pool->count++] = lanes[i].tokens[at];
        spans[indices[i]] = (span){(uint32_t)first, (uint32_t)(pool->count - first)};
        pen_word_key key = encoder->batch[indices[i]].key;
        *slot_of(encoder, key) = (cached_word){key, spans[indices[i]]};
    }
    return PEN_OK;
}

static bool is_cached(const cached_word *slot, const pen_waiting_word *word) {
    return memcmp(&slot->key, &word->key, sizeof word->key) == 0 && word->text.bytes < PEN_WORD_SLACK;
}

pen_status pen_bpe_flush(pen_bpe_encoder *encoder, pen_error *err) {
    span spans[PEN_COUNT(encoder->batch)];
    size_t unknown[PEN_COUNT(encoder->batch)], unknowns = 0, count = encoder->waiting;
    encoder->waiting = 0;
    for (size_t i = 0; i < count; i++) {
        const cached_word *slot = slot_of(encoder, encoder->batch[i].key);
        spans[i] = slot->tokens;
        unknown[unknowns] = i;
        unknowns += !is_cached(slot, &encoder->batch[i]);
    }
    for (size_t i = 0; i < unknowns; i += LANES)
        PEN_TRY(learn(encoder, unknown + i, PEN_MIN(unknowns - i, LANES), spans, err));

    pen_tokens *output = encoder->output;
    PEN_TRY(pen_grow(output->ids, output->capacity, output->count + count * SHORT_WORD_TOKENS, err));
    size_t end = output->count;
    for (size_t i = 0; i < count; end += spans[i++].count)
        for (size_t j = 0; j < spans[i].count; j += COPY_AHEAD) // once, for nearly every word
            memcpy(output->ids + end + j, encoder->pool.ids + spans[i].first + j, COPY_AHEAD * sizeof(uint32_t));
    output->count = end;
    return PEN_OK;
}

static pen_status encode_long(const pen_merges *merges, pen_text word, pen_tokens *output, pen_error *err) {
    uint32_t whole = whole_token(merges, word);
    if (whole != PEN_NO_TOKEN)
        return pen_tokens_append(output, whole, err);
    PEN_TRY(pen_grow(output->ids, output->capacity, output->count + word.bytes, err));
    uint32_t *tokens = output->ids + output->count;
    size_t count = 0;
    for (size_t i = 0; i < word.bytes; i++) {
        tokens[count] = merges->byte_tokens[(uint8_t)word.data[i]];
        count += tokens[count] != PEN_NO_TOKEN;
    }
    if (count)
        PEN_TRY(pen_bpe_merge_many(merges, tokens, &count, err));
    output->count += count;
    return PEN_OK;
}

// Eight bytes of the word from `offset` on, with zeros for those past its end. No branch depends on its length.
static uint64_t key_part(pen_text word, size_t offset) {
    static const uint64_t ones_then_zeros[2 * PEN_WORD_SLACK / sizeof(uint64_t)] = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
    uint64_t bytes, mask;
    memcpy(&bytes, word.data + offset, sizeof bytes);
    memcpy(&mask, (const char *)ones_then_zeros + PEN_WORD_SLACK - PEN_MIN(word.bytes, PEN_WORD_SLACK) + offset,
           sizeof mask);
    return bytes & mask;
}

pen_status pen_bpe_encode(pen_bpe_encoder *encoder, pen_text word, pen_error *err) {
    if (word.bytes > SHORT_WORD_TOKENS) {
        PEN_TRY(pen_bpe_flush(encoder, err));
        return encode_long(encoder->merges, word, encoder->output, err);
    }
    pen_word_key key = {{key_part(word, 0), key_part(word, 8), key_part(word, 16) << 8 | word.bytes}};
    __builtin_prefetch(slot_of(encoder, key));
    encoder->batch[encoder->waiting++] = (pen_waiting_word){key, word};
    return encoder->waiting == PEN_COUNT(encoder->batch) ? pen_bpe_flush(encoder, err) : PEN_OK;
}

pen_status pen_bpe_encoder_start(pen_bpe_encoder *encoder, const pen_merges *merges, size_t text_bytes,
                                 pen_tokens *output, pen_error *err) {
    enum { BYTES_PER_NEW_WORD = 128, MAX_CACHED_WORDS = 1 << 17 };
    *encoder = (pen_bpe_encoder){.merges = merges, .output = output};
    encoder->cache = pen_table_create(PEN_MIN(text_bytes / BYTES_PER_NEW_WORD, MAX_CACHED_WORDS), sizeof(cached_word),
                                      &encoder->cache_mask);
    return encoder->cache ? PEN_OK : pen_fail_no_memory(err);
}

void pen_bpe_encoder_free(pen_bpe_encoder *encoder) {
    free(encoder->cache);
    pen_tokens_free(&encoder->pool);
}
