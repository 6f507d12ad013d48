#include "model/text/merges.h"

#include <stdlib.h>

#include "base/arith.h"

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

static pen_status add_merge(pen_merges *merges, const json_t *entry, uint32_t rank, pen_text_builder *scratch,
                            pen_error *err) {
    pen_text left, right;
    if (!split_merge(entry, &left, &right))
        return pen_fail(err, PEN_ERR_FORMAT, "the merge %s is not a pair", pen_json_quote(entry).text);
    scratch->bytes = 0;
    PEN_TRY(pen_spelling_to_bytes(left, scratch, err));
    size_t middle = scratch->bytes;
    PEN_TRY(pen_spelling_to_bytes(right, scratch, err));
    pen_text joined = {scratch->data, scratch->bytes};
    uint32_t first = pen_vocabulary_find(merges->vocabulary, pen_text_slice(joined, 0, middle));
    uint32_t second = pen_vocabulary_find(merges->vocabulary, pen_text_slice(joined, middle, joined.bytes));
    uint32_t result = merges->results[rank] = pen_vocabulary_find(merges->vocabulary, joined);
    if (first == PEN_NO_TOKEN || second == PEN_NO_TOKEN || result == PEN_NO_TOKEN)
        return pen_fail(err, PEN_ERR_FORMAT, "the merge %s has a token that the vocabulary lacks",
                        pen_json_quote(entry).text);
    uint64_t pair = pen_merge_pair(first, second);
    if (!merges->vocabulary->tokens[result].special) // ordinary text must never add up to a control token
        *pen_merge_slot(merges, pair) = pair << PEN_RANK_BITS | rank;
    return PEN_OK;
}

static pen_status load_list(pen_merges *merges, const json_t *list, pen_error *err) {
    size_t count = json_array_size(list);
    if (!json_is_array(list))
        return pen_fail(err, PEN_ERR_FORMAT, "the merges are missing");
    if (count > PEN_NO_RANK)
        return pen_fail(err, PEN_ERR_RANGE, "there are more than %d merges", PEN_NO_RANK);
    merges->slots = pen_table_create(count, sizeof *merges->slots, &merges->slot_mask);
    merges->results = malloc((count + 1) * sizeof *merges->results);
    if (!merges->slots || !merges->results)
        return pen_fail_no_memory(err);
    pen_text_builder scratch = {0};
    pen_status status = PEN_OK;
    for (uint32_t rank = 0; rank < count && status == PEN_OK; rank++)
        status = add_merge(merges, json_array_get(list, rank), rank, &scratch, err);
    free(scratch.data);
    return status;
}

// A byte with no token becomes the unknown token if there is one, and is otherwise dropped, as `tokenizers` does.
static void load_bytes(pen_checker *checker, pen_merges *merges, const json_t *model) {
    const char *unknown = pen_json_string(checker, model, "unk_token", NULL);
    for (size_t i = 0; i < PEN_COUNT(merges->byte_tokens); i++) {
        char byte = (char)i;
        merges->byte_tokens[i] = pen_vocabulary_find(merges->vocabulary, (pen_text){&byte, 1});
        if (merges->byte_tokens[i] != PEN_NO_TOKEN || !unknown)
            continue;
        merges->byte_tokens[i] = pen_vocabulary_find(merges->vocabulary, (pen_text){unknown, strlen(unknown)});
        if (pen_json_bool(checker, model, "fuse_unk", false))
            pen_json_refuse(checker, model, "fuse_unk");
    }
}

pen_status pen_merges_load(pen_merges *merges, const pen_vocabulary *vocabulary, const json_t *model, pen_error *err) {
    pen_checker checker = {.err = err};
    merges->vocabulary = vocabulary;
    merges->ignore_merges = pen_json_bool(&checker, model, "ignore_merges", false);
    if (pen_json_number(&checker, model, "dropout", 0, 0, 1) != 0)
        pen_json_refuse(&checker, model, "dropout");
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < PEN_COUNT(affixes); i++)
        if (*pen_json_string(&checker, model, affixes[i], ""))
            pen_json_refuse(&checker, model, affixes[i]);
    load_bytes(&checker, merges, model);
    PEN_TRY(checker.status);
    PEN_TRY(load_list(merges, json_object_get(model, "merges"), err));
    for (size_t i = 0; i < PEN_BYTE_VALUES; i++)
        for (size_t j = 0; j < PEN_BYTE_VALUES; j++)
            merges->byte_ranks[i][j] = pen_merge_rank(merges, merges->byte_tokens[i], merges->byte_tokens[j]);
    return PEN_OK;
}

void pen_merges_free(pen_merges *merges) {
    free(merges->slots);
    free(merges->results);
}
