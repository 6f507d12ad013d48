#include "model/history.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"

enum { WORD_BITS = 32 };

pen_status pen_history_create(pen_history *history, pen_device *device, uint32_t vocabulary, uint32_t context,
                              pen_error *err) {
    history->word_count = pen_ceil_div(vocabulary, WORD_BITS);
    history->words = calloc(history->word_count, sizeof *history->words);
    history->tokens = calloc(context, sizeof *history->tokens);
    if (!history->words || !history->tokens)
        return pen_fail_no_memory(err);
    return pen_tensor_create(device, &(pen_tensor_spec){PEN_SHAPE(history->word_count), PEN_UINT32}, &history->seen,
                             err);
}

void pen_history_free(pen_history *history) {
    pen_tensor_free(history->seen);
    free(history->words);
    free(history->tokens);
}

void pen_history_put(pen_history *history, uint32_t position, const uint32_t *tokens, size_t count) {
    memcpy(history->tokens + position, tokens, count * sizeof *tokens);
    if (position < history->end)
        history->end = 0;
}

pen_status pen_history_send(pen_history *history, uint32_t first, uint32_t end, pen_error *err) {
    bool anew = !history->end || first != history->first || end < history->end;
    if (anew)
        memset(history->words, 0, history->word_count * sizeof *history->words);
    uint32_t low = anew ? 0 : history->word_count, high = anew ? history->word_count : 0; // the words that change
    for (uint32_t position = anew ? first : history->end; position < end; position++) {
        uint32_t token = history->tokens[position], word = token / WORD_BITS, bit = 1u << token % WORD_BITS;
        if (history->words[word] & bit)
            continue;
        history->words[word] |= bit;
        low = PEN_MIN(low, word / PEN_TILE * PEN_TILE);
        high = PEN_MAX(high, PEN_MIN(pen_round_up(word + 1, PEN_TILE), history->word_count));
    }
    history->end = 0; // in case the write fails
    pen_matrix changed = {history->words + low, PEN_UINT32, 1, high - low, history->word_count, 1};
    if (low < high)
        PEN_TRY(pen_tensor_write_at(history->seen, 0, low, &changed, err));
    history->first = first;
    history->end = end;
    return PEN_OK;
}
