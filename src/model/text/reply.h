// The text of a reply as its tokens come: what can be shown yet, and where a stop string ends it.
#ifndef PEN_MODEL_TEXT_REPLY_H
#define PEN_MODEL_TEXT_REPLY_H

#include "model/text/unicode.h"
#include "penrose/tokenizer.h"

// {0} is a reply that has not been started.
typedef struct {
    const pen_tokenizer *tokenizer;
    pen_decoder *decoder;
    pen_text_builder stops;  // each with a NUL after it
    pen_text_builder text;   // so far, less any stop string
    pen_text_builder marked; // the same for a chat's history: the added tokens that the model chose are trusted
    pen_text_builder piece;  // what was last taken
    size_t taken;            // bytes of `text`
    bool stopped;
} pen_reply;

// Free the reply even if this fails.
pen_status pen_reply_start(pen_reply *reply, const pen_tokenizer *tokenizer, const char *const *stops,
                           size_t stop_count, pen_error *err);
void pen_reply_free(pen_reply *reply);

pen_status pen_reply_add(pen_reply *reply, uint32_t token, pen_error *err);

// The text not taken before, with a NUL. Unless `all` is set, an end that may start a stop string is held back.
const char *pen_reply_take(pen_reply *reply, bool all, size_t *bytes);

// All that is left, and U+FFFD if the reply stopped inside a character.
const char *pen_reply_finish(pen_reply *reply);

static inline pen_text pen_reply_marked(const pen_reply *reply) {
    return (pen_text){reply->marked.data, reply->marked.bytes};
}

#endif
