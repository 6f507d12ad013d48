#include "model/text/reply.h"

#include "base/arith.h"
#include "base/array.h"
#include "model/text/chat.h"
#include "model/text/tokenizer.h"

enum { MAX_STOP_BYTES = 64 << 10, REPLACEMENT_BYTES = 3 };

pen_status pen_reply_start(pen_reply *reply, const pen_tokenizer *tokenizer, const char *const *stops,
                           size_t stop_count, pen_error *err) {
    reply->tokenizer = tokenizer;
    for (size_t i = 0; i < stop_count; i++) {
        pen_text stop = {stops[i], strlen(stops[i])};
        if (!stop.bytes)
            return pen_fail(err, PEN_ERR_ARGUMENT, "a stop string is empty");
        if (reply->stops.bytes + stop.bytes > MAX_STOP_BYTES)
            return pen_fail(err, PEN_ERR_RANGE, "the stop strings have more than %d KiB", MAX_STOP_BYTES >> 10);
        PEN_TRY(pen_text_check(stop, err));
        PEN_TRY(pen_text_append(&reply->stops, (pen_text){stop.data, stop.bytes + 1}, err));
    }
    return pen_decoder_open(tokenizer, &reply->decoder, err);
}

void pen_reply_free(pen_reply *reply) {
    pen_decoder_close(reply->decoder);
    free(reply->stops.data);
    free(reply->text.data);
    free(reply->marked.data);
    free(reply->piece.data);
    *reply = (pen_reply){0};
}

// Where the first stop string starts, or else the text's end. With `partial`, one that the text's end cuts counts too.
// None can start in what was taken.
static size_t find_stop(const pen_reply *reply, bool partial) {
    const pen_text_builder *text = &reply->text, *stops = &reply->stops;
    for (size_t at = reply->taken; at < text->bytes; at++) {
        for (size_t stop = 0, bytes; stop < stops->bytes; stop += bytes + 1) {
            bytes = strlen(stops->data + stop);
            size_t present = PEN_MIN(bytes, text->bytes - at);
            if ((partial || present == bytes) && memcmp(text->data + at, stops->data + stop, present) == 0)
                return at;
        }
    }
    return text->bytes;
}

static void cut_at(pen_reply *reply, size_t end) {
    while (reply->text.bytes > end)
        reply->text.bytes -= reply->marked.data[--reply->marked.bytes] != *PEN_JINJA_TRUST;
    pen_decoder_finish(reply->decoder);
    reply->stopped = true;
}

pen_status pen_reply_add(pen_reply *reply, uint32_t token, pen_error *err) {
    pen_text added;
    added.data = pen_decoder_push(reply->decoder, token, &added.bytes);
    // With this much room, taking and finishing cannot fail.
    size_t untaken = reply->text.bytes + added.bytes - reply->taken;
    PEN_TRY(pen_grow(reply->piece.data, reply->piece.capacity, untaken + REPLACEMENT_BYTES + 1, err));
    PEN_TRY(pen_token_is_added(reply->tokenizer, token) ? pen_chat_append_trusted(&reply->marked, added, err)
                                                        : pen_text_append(&reply->marked, added, err));
    PEN_TRY(pen_text_append(&reply->text, added, err));
    size_t stop = find_stop(reply, false);
    if (stop < reply->text.bytes)
        cut_at(reply, stop);
    return PEN_OK;
}

const char *pen_reply_take(pen_reply *reply, bool all, size_t *bytes) {
    *bytes = (all ? reply->text.bytes : find_stop(reply, true)) - reply->taken;
    if (!*bytes)
        return "";
    *(char *)mempcpy(reply->piece.data, reply->text.data + reply->taken, *bytes) = 0;
    reply->taken += *bytes;
    return reply->piece.data;
}

const char *pen_reply_finish(pen_reply *reply) {
    size_t bytes;
    pen_reply_take(reply, true, &bytes);
    const char *ending = reply->decoder ? pen_decoder_finish(reply->decoder) : "";
    if (!bytes)
        return ending;
    memcpy(reply->piece.data + bytes, ending, strlen(ending) + 1);
    return reply->piece.data;
}
