// The tokens that a model has seen, for the repetition penalty. The device gets them as the set of bits that pen_sample
// takes, and only while a penalty is in use.
#ifndef PEN_MODEL_HISTORY_H
#define PEN_MODEL_HISTORY_H

#include "penrose/tensor.h"

typedef struct {
    uint32_t *tokens; // by position
    pen_tensor *seen;
    uint32_t *words, word_count; // the host's copy of `seen`
    uint32_t first, end; // the positions whose tokens `seen` holds; an `end` of 0 means that it must be made anew
} pen_history;

// Start it as {0}, and free it even after a failure.
pen_status pen_history_create(pen_history *history, pen_device *device, uint32_t vocabulary, uint32_t context,
                              pen_error *err);
void pen_history_free(pen_history *history);

// Replaces whatever was at `position` and after it.
void pen_history_put(pen_history *history, uint32_t position, const uint32_t *tokens, size_t count);

// Makes `seen` hold the tokens at the positions [first, end).
pen_status pen_history_send(pen_history *history, uint32_t first, uint32_t end, pen_error *err);

#endif
