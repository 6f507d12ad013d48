#include "model/text/bpe.h"

#include "model/files/grow.h"

#define NO_RANK UINT32_MAX
#define NO_SYMBOL UINT32_MAX

typedef struct pen_merge {
    uint32_t left, right, rank, result; // an empty slot has NO_RANK
} merge;

// A word is a linked list of these. Each keeps the position of its first byte.
typedef struct pen_symbol {
    uint32_t token, previous, next;
    uint32_t rank, result; // of merging with the next
} symbol;

// A short word, and where the output already has its tokens.
typedef struct pen_cached_word {
    uint64_t key[3]; // its bytes, zeros, and its length
    uint32_t first, count;
} cached_word;

static size_t mix(uint64_t bits) {
    return (bits * 0x9e3779b97f4a7c15u) >> 32;
}

// The slot that holds the pair, or the empty one where it belongs.
static merge *find_merge(const pen_bpe *bpe, uint32_t left, uint32_t right) {
    for (size_t i = mix((uint64_t)left << 21 ^ right);; i++) {
        merge *slot = &bpe->merges[i & bpe->merge_mask];
        if (slot->rank == NO_RANK || (slot->left == left && slot->right == right))
            return slot;
    }
}

// Loading

// Older files have "left right", and newer ones ["left", "right"].
static bool split_merge(const json_t *entry, pen_text *left, pen_text *right) {
    if (json_is_array(entry)) {
        *left = pen_json_text(json_array_get(entry, 0));
        *right = pen_json_text(json_array_get(entry, 1));
        return left->data && right->data && json_array_size(entry) == 2;
    }
    pen_text both = pen_json_text(entry);
    const char *space = both.data ? strchr(both.data, ' ') : NULL;
    if (!space)
        return false;
    *left = pen_text_slice(both, 0, (size_t)(space - both.data));
    *right = pen_text_slice(both, left->bytes + 1, both.bytes);
    return true;
}

static pen_status add_merge(pen_bpe *bpe, const json_t *entry, uint32_t rank, pen_text_builder *scratch,
                            pen_error *err) {
    pen_text left, right;
    if (!split_merge(entry, &left, &right))
        return pen_fail(err, PEN_ERR_FORMAT, "the merge %s is not a pair", pen_json_quote(entry).text);
    scratch->bytes = 0;
    PEN_TRY(pen_spelling_to_bytes(left, scratch, err));
    size_t middle = scratch->bytes;
    PEN_TRY(pen_spelling_to_bytes(right, scratch, err));
    pen_text joined = {scratch->data, scratch->bytes};
    merge added = {.left = pen_vocabulary_find(bpe->vocabulary, pen_text_slice(joined, 0, middle)),
                   .right = pen_vocabulary_find(bpe->vocabulary, pen_text_slice(joined, middle, joined.bytes)),
                   .rank = rank,
                   .result = pen_vocabulary_find(bpe->vocabulary, joined)};
    if (added.left == PEN_NO_TOKEN || added.right == PEN_NO_TOKEN || added.result == PEN_NO_TOKEN)
        return pen_fail(err, PEN_ERR_FORMAT, "the merge %s has a token that the vocabulary lacks",
                        pen_json_quote(entry).text);
    if (!bpe->vocabulary->tokens[added.result].special) // ordinary text must never add up to a control token
        *find_merge(bpe, added.left, added.right) = added;
    return PEN_OK;
}

static pen_status load_merges(pen_bpe *bpe, const json_t *merges, pen_error *err) {
    if (!json_is_array(merges))
        return pen_fail(err, PEN_ERR_FORMAT, "the merges are missing");
    size_t slots = pen_slots_for(json_array_size(merges));
    bpe->merge_mask = slots - 1;
    bpe->merges = malloc(slots * sizeof *bpe->merges);
    if (!bpe->merges)
        return pen_fail_no_memory(err);
    memset(bpe->merges, 0xff, slots * sizeof *bpe->merges);
    pen_text_builder scratch = {0};
    pen_status status = PEN_OK;
    for (uint32_t rank = 0; rank < json_array_size(merges) && status == PEN_OK; rank++)
        status = add_merge(bpe, json_array_get(merges, rank), rank, &scratch, err);
    free(scratch.data);
    return status;
}

// A byte with no token becomes the unknown token if there is one, and is otherwise dropped, as `tokenizers` does.
static void load_bytes(pen_checker *checker, pen_bpe *bpe, const json_t *model) {
    const char *unknown = pen_json_string(checker, model, "unk_token", NULL);
    for (size_t i = 0; i < PEN_COUNT(bpe->byte_tokens); i++) {
        char byte = (char)i;
        bpe->byte_tokens[i] = pen_vocabulary_find(bpe->vocabulary, (pen_text){&byte, 1});
        if (bpe->byte_tokens[i] != PEN_NO_TOKEN || !unknown)
            continue;
        bpe->byte_tokens[i] = pen_vocabulary_find(bpe->vocabulary, (pen_text){unknown, strlen(unknown)});
        if (pen_json_bool(checker, model, "fuse_unk", false))
            pen_json_refuse(checker, model, "fuse_unk");
    }
}

pen_status pen_bpe_load(pen_bpe *bpe, const pen_vocabulary *vocabulary, const json_t *model, pen_error *err) {
    pen_checker checker = {.err = err};
    bpe->vocabulary = vocabulary;
    bpe->ignore_merges = pen_json_bool(&checker, model, "ignore_merges", false);
    if (pen_json_number(&checker, model, "dropout", 0, 0, 1) != 0)
        pen_json_refuse(&checker, model, "dropout");
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < PEN_COUNT(affixes); i++)
        if (*pen_json_string(&checker, model, affixes[i], ""))
            pen_json_refuse(&checker, model, affixes[i]);
    load_bytes(&checker, bpe, model);
    PEN_TRY(checker.status);
    return load_merges(bpe, json_object_get(model, "merges"), err);
}

void pen_bpe_free(pen_bpe *bpe) {
    free(bpe->merges);
}

// The queue of possible merges: a binary heap of rank << 32 | position, so the leftmost of the lowest rank is first.

static void enqueue(pen_bpe_encoder *encoder, uint64_t entry) {
    uint64_t *heap = encoder->queue;
    size_t i = encoder->queued++;
    for (; i && heap[(i - 1) / 2] > entry; i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = entry;
}

static uint64_t dequeue(pen_bpe_encoder *encoder) {
    uint64_t *heap = encoder->queue;
    size_t count = --encoder->queued, i = 0;
    uint64_t first = heap[0], last = heap[count];
    for (size_t child; (child = 2 * i + 1) < count; i = child) {
        child += heap[child + 1] < heap[child]; // at worst this looks at `last`, which stops the loop
        if (heap[child] >= last)
            break;
        heap[i] = heap[child];
    }
    heap[i] = last;
    return first;
}

// Encoding

// Notes what the symbol at `position` could become with its next, which makes its older entries in the queue stale.
static void consider(pen_bpe_encoder *encoder, uint32_t position) {
    symbol *left = &encoder->symbols[position];
    left->rank = NO_RANK;
    if (left->next == NO_SYMBOL)
        return;
    const merge *found = find_merge(encoder->bpe, left->token, encoder->symbols[left->next].token);
    left->rank = found->rank;
    left->result = found->result;
    if (found->rank != NO_RANK)
        enqueue(encoder, (uint64_t)found->rank << 32 | position);
}

static void merge_symbols(pen_bpe_encoder *encoder, uint32_t count) {
    symbol *symbols = encoder->symbols;
    for (uint32_t i = 0; i < count; i++)
        consider(encoder, i);
    while (encoder->queued) {
        uint64_t entry = dequeue(encoder);
        uint32_t position = (uint32_t)entry;
        symbol *left = &symbols[position];
        if (left->rank != entry >> 32)
            continue;
        symbols[left->next].rank = NO_RANK;
        left->token = left->result;
        left->next = symbols[left->next].next;
        if (left->next != NO_SYMBOL)
            symbols[left->next].previous = position;
        consider(encoder, position);
        if (left->previous != NO_SYMBOL)
            consider(encoder, left->previous);
    }
}

// The output has room for a token a byte.
static pen_status encode_afresh(pen_bpe_encoder *encoder, pen_text word, pen_error *err) {
    const pen_bpe *bpe = encoder->bpe;
    pen_tokens *output = encoder->output;
    uint32_t whole = bpe->ignore_merges ? pen_vocabulary_find(bpe->vocabulary, word) : PEN_NO_TOKEN;
    if (whole != PEN_NO_TOKEN && !bpe->vocabulary->tokens[whole].special) {
        output->ids[output->count++] = whole;
        return PEN_OK;
    }
    PEN_TRY(pen_grow(encoder->symbols, encoder->symbol_capacity, word.bytes, err));
    PEN_TRY(pen_grow(encoder->queue, encoder->queue_capacity, 2 * word.bytes, err)); // a merge takes 1 and adds 2
    uint32_t count = 0;
    for (size_t i = 0; i < word.bytes; i++) {
        uint32_t token = bpe->byte_tokens[(uint8_t)word.data[i]];
        encoder->symbols[count] = (symbol){.token = token, .previous = count - 1, .next = count + 1};
        count += token != PEN_NO_TOKEN;
    }
    if (!count)
        return PEN_OK;
    encoder->symbols[count - 1].next = NO_SYMBOL;
    merge_symbols(encoder, count);
    for (uint32_t i = 0; i != NO_SYMBOL; i = encoder->symbols[i].next)
        output->ids[output->count++] = encoder->symbols[i].token;
    return PEN_OK;
}

pen_status pen_bpe_encode(pen_bpe_encoder *encoder, pen_text word, pen_error *err) {
    pen_tokens *output = encoder->output;
    PEN_TRY(pen_grow(output->ids, output->capacity, output->count + word.bytes, err));
    cached_word wanted = {.first = (uint32_t)output->count};
    if (word.bytes >= sizeof wanted.key || output->count > UINT32_MAX)
        return encode_afresh(encoder, word, err);

    memcpy(wanted.key, word.data, word.bytes);
    wanted.key[2] |= (uint64_t)word.bytes << 56;
    uint64_t folded = wanted.key[0] + 3 * wanted.key[1] + 5 * wanted.key[2];
    cached_word *slot = &encoder->cache[mix(folded ^ folded >> 29) & encoder->cache_mask];
    if (memcmp(slot->key, wanted.key, sizeof wanted.key) == 0) {
        for (uint32_t i = 0; i < slot->count; i++)
            output->ids[output->count++] = output->ids[slot->first + i];
        return PEN_OK;
    }
    PEN_TRY(encode_afresh(encoder, word, err));
    wanted.count = (uint32_t)(output->count - wanted.first);
    *slot = wanted;
    return PEN_OK;
}

pen_status pen_bpe_encoder_start(pen_bpe_encoder *encoder, const pen_bpe *bpe, size_t text_bytes, pen_tokens *output,
                                 pen_error *err) {
    enum { BYTES_PER_NEW_WORD = 64, MAX_CACHED_WORDS = 1 << 15 };
    size_t slots = pen_slots_for(PEN_MIN(text_bytes / BYTES_PER_NEW_WORD, MAX_CACHED_WORDS));
    *encoder = (pen_bpe_encoder){
        .bpe = bpe, .output = output, .cache = calloc(slots, sizeof(cached_word)), .cache_mask = slots - 1};
    return encoder->cache ? PEN_OK : pen_fail_no_memory(err);
}

void pen_bpe_encoder_free(pen_bpe_encoder *encoder) {
    free(encoder->symbols);
    free(encoder->queue);
    free(encoder->cache);
}
