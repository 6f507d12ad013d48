// The rules of a byte-pair encoding: which two tokens merge into which, and how soon.
#ifndef PEN_MODEL_TEXT_MERGES_H
#define PEN_MODEL_TEXT_MERGES_H

#include "model/text/table.h"
#include "model/text/vocabulary.h"

enum { PEN_RANK_BITS = 22, PEN_NO_RANK = (1 << PEN_RANK_BITS) - 1, PEN_BYTE_VALUES = 256 };

typedef struct {
    const pen_vocabulary *vocabulary;
    bool ignore_merges;                    // a word that is a token is that token, whatever the merges would make of it
    uint32_t byte_tokens[PEN_BYTE_VALUES]; // PEN_NO_TOKEN for a byte that is dropped
    uint64_t *slots;                       // a pair above its rank, by the hash of the pair; all ones if empty
    size_t slot_mask;
    uint32_t *results;                                     // by rank
    uint32_t byte_ranks[PEN_BYTE_VALUES][PEN_BYTE_VALUES]; // a word's first round of look-ups, which stays in the cache
} pen_merges;

// From the "model" of a tokenizer.json. `vocabulary` must outlive `merges`.
pen_status pen_merges_load(pen_merges *merges, const pen_vocabulary *vocabulary, const json_t *model, pen_error *err);
void pen_merges_free(pen_merges *merges);

static inline uint64_t pen_merge_pair(uint32_t left, uint32_t right) {
    return (uint64_t)left * PEN_MAX_VOCABULARY + right;
}

// The slot that holds the pair, or the empty one where it belongs.
static inline uint64_t *pen_merge_slot(const pen_merges *merges, uint64_t pair) {
    for (size_t i = pen_hash64(pair);; i++) {
        uint64_t *slot = &merges->slots[i & merges->slot_mask];
        if ((*slot >> PEN_RANK_BITS == pair) | (*slot == UINT64_MAX))
            return slot;
    }
}

static inline void pen_merge_prefetch(const pen_merges *merges, uint32_t left, uint32_t right) {
    __builtin_prefetch(&merges->slots[pen_hash64(pen_merge_pair(left, right)) & merges->slot_mask]);
}

static inline uint32_t pen_merge_rank(const pen_merges *merges, uint32_t left, uint32_t right) {
    return *pen_merge_slot(merges, pen_merge_pair(left, right)) & PEN_NO_RANK;
}

#endif
