// Merging a long word. Possible merges wait in buckets by rank, and only the lowest bucket is ever put in order, so the
// work sweeps over the word from left to right, once a bucket, instead of jumping about in it and in one large heap.
#include <float.h>

#include "base/arith.h"
#include "base/array.h"
#include "model/text/bpe.h"

#define NONE UINT32_MAX

// The word is a linked list of these. Each keeps its first position.
typedef struct {
    uint32_t previous, next;
    uint32_t rank; // of merging with the next
} symbol;

// Entries are rank << 32 | position, so the least is the leftmost of the lowest rank.
typedef PEN_ARRAY(uint64_t) entries;

typedef struct {
    const pen_merges *merges;
    uint32_t *tokens;
    symbol *symbols;
    entries *buckets;
    int precision;  // log2 of the buckets for each doubling of the rank
    size_t started; // the buckets before this one take no more entries
    entries heap;   // what belongs to those, but is not in the rising run of the last
    bool out_of_memory;
} merger;

// Low ranks are the frequent ones and get a bucket each.
static size_t bucket_of(const merger *word, uint32_t rank) {
    return (pen_f32_bits((float)(rank + 1)) - pen_f32_bits(1)) >> (FLT_MANT_DIG - 1 - word->precision);
}

static bool append(merger *word, entries *list, uint64_t entry) {
    if (PEN_ARRAY_GROW(list))
        list->items[list->count++] = entry;
    else
        word->out_of_memory = true;
    return !word->out_of_memory;
}

static void push(merger *word, uint64_t entry) {
    if (!append(word, &word->heap, entry))
        return;
    uint64_t *heap = word->heap.items;
    size_t i = word->heap.count - 1;
    for (; i && heap[(i - 1) / 2] > entry; i = (i - 1) / 2)
        heap[i] = heap[(i - 1) / 2];
    heap[i] = entry;
}

static uint64_t pop(merger *word) {
    uint64_t *heap = word->heap.items;
    size_t count = --word->heap.count, i = 0;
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

// Notes what the symbol at `position` could become with its next, which makes its older entries stale.
static void consider(merger *word, uint32_t position) {
    symbol *left = &word->symbols[position];
    left->rank = left->next == NONE ? PEN_NO_RANK
                                    : pen_merge_rank(word->merges, word->tokens[position], word->tokens[left->next]);
    if (left->rank == PEN_NO_RANK)
        return;
    uint64_t entry = (uint64_t)left->rank << 32 | position;
    size_t bucket = bucket_of(word, left->rank);
    if (bucket >= word->started)
        append(word, &word->buckets[bucket], entry);
    else
        push(word, entry);
}

static bool is_stale(const merger *word, uint64_t entry) {
    return word->symbols[(uint32_t)entry].rank != entry >> 32;
}

static void merge(merger *word, uint64_t entry) {
    if (is_stale(word, entry))
        return;
    uint32_t position = (uint32_t)entry;
    symbol *symbols = word->symbols, *left = &symbols[position];
    word->tokens[position] = word->merges->results[left->rank];
    symbols[left->next].rank = PEN_NO_RANK;
    left->next = symbols[left->next].next;
    if (left->next != NONE)
        symbols[left->next].previous = position;
    if (left->previous != NONE)
        consider(word, left->previous);
    consider(word, position);
}

// Drops what is stale, keeps a rising run in the bucket, and moves the rest to the heap.
static void sift(merger *word, entries *bucket) {
    size_t kept = 0;
    for (size_t i = 0; i < bucket->count; i++) {
        bucket->items[kept] = bucket->items[i];
        kept += !is_stale(word, bucket->items[i]);
    }
    bucket->count = 0;
    for (size_t i = 0; i < kept; i++) {
        if (bucket->count && bucket->items[i] < bucket->items[bucket->count - 1])
            push(word, bucket->items[i]);
        else
            bucket->items[bucket->count++] = bucket->items[i];
    }
}

static void merge_bucket(merger *word, entries *bucket) {
    sift(word, bucket);
    for (size_t i = 0; i < bucket->count || word->heap.count;) {
        bool from_heap = word->heap.count && (i == bucket->count || word->heap.items[0] < bucket->items[i]);
        merge(word, from_heap ? pop(word) : bucket->items[i++]);
    }
    free(bucket->items);
}

static size_t merge_all(merger *word, uint32_t count, size_t buckets) {
    for (uint32_t i = 0; i < count; i++) {
        word->symbols[i] = (symbol){.previous = i - 1, .next = i + 1 < count ? i + 1 : NONE};
        consider(word, i);
    }
    while (word->started < buckets)
        merge_bucket(word, &word->buckets[word->started++]);
    size_t remaining = 0;
    for (uint32_t i = 0; i != NONE; i = word->symbols[i].next)
        word->tokens[remaining++] = word->tokens[i];
    return remaining;
}

pen_status pen_bpe_merge_many(const pen_merges *merges, uint32_t *tokens, size_t *count, pen_error *err) {
    enum { TOKENS_PER_BUCKET = 16 };
    merger word = {.merges = merges, .tokens = tokens};
    while (bucket_of(&word, PEN_NO_RANK) * TOKENS_PER_BUCKET < *count)
        word.precision++;
    size_t buckets = bucket_of(&word, PEN_NO_RANK) + 1;
    word.symbols = malloc(*count * sizeof *word.symbols);
    word.buckets = calloc(buckets, sizeof *word.buckets);
    word.out_of_memory = !word.symbols || !word.buckets;
    if (!word.out_of_memory)
        *count = merge_all(&word, (uint32_t)*count, buckets);
    free(word.symbols);
    free(word.buckets);
    free(word.heap.items);
    return word.out_of_memory ? pen_fail_no_memory(err) : PEN_OK;
}
