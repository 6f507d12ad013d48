#include "penrose/generator.h"

#include <stdlib.h>

#include "base/error.h"

struct pen_generator {
    pen_model *model;
    const pen_tokenizer *tokenizer;
    const pen_chat *chat;
    pen_decoder *decoder;
    // The whole conversation. The model has seen it up to its position.
    pen_tokens tokens;
    bool replying;
};

pen_status pen_generator_open(pen_model *model, const pen_tokenizer *tokenizer, const pen_chat *chat,
                              pen_generator **generator, pen_error *err) {
    pen_decoder *decoder;
    PEN_TRY(pen_decoder_open(tokenizer, &decoder, err));
    pen_generator *opened = malloc(sizeof *opened);
    if (!opened) {
        pen_decoder_close(decoder);
        return pen_fail_no_memory(err);
    }
    *opened = (pen_generator){model, tokenizer, chat, decoder};
    pen_generator_reset(opened);
    *generator = opened;
    return PEN_OK;
}

void pen_generator_close(pen_generator *generator) {
    if (!generator)
        return;
    pen_decoder_close(generator->decoder);
    pen_tokens_free(&generator->tokens);
    free(generator);
}

void pen_generator_reset(pen_generator *generator) {
    pen_model_rewind(generator->model, 0);
    generator->tokens.count = 0;
    generator->replying = false;
}

static pen_status check_room(const pen_generator *generator, size_t before, pen_error *err) {
    const pen_model_info *info = pen_model_describe(generator->model);
    size_t count = generator->tokens.count;
    if (count == info->position)
        return pen_fail(err, PEN_ERR_ARGUMENT, "the prompt is empty");
    if (count <= info->context)
        return PEN_OK;
    if (!before)
        return pen_fail(err, PEN_ERR_RANGE, "the prompt has %zu tokens, and the context holds %u", count,
                        info->context);
    return pen_fail(err, PEN_ERR_RANGE,
                    "the context of %u tokens is full: the conversation has %zu, and the prompt %zu", info->context,
                    before, count - before);
}

pen_status pen_generator_prompt(pen_generator *generator, const char *text, size_t bytes, pen_error *err) {
    pen_tokens *tokens = &generator->tokens;
    size_t before = tokens->count;
    pen_status status =
        generator->chat ? pen_chat_turn(generator->chat, !before, text, bytes, tokens, err)
                        : pen_tokenize(generator->tokenizer, text, bytes, before ? 0 : PEN_TOKENIZE_WRAP, tokens, err);
    if (status == PEN_OK)
        status = check_room(generator, before, err);
    if (status != PEN_OK) {
        tokens->count = before;
        return status;
    }
    pen_generator_finish(generator);
    generator->replying = true;
    return PEN_OK;
}

static bool ends_reply(const pen_generator *generator, uint32_t token) {
    return pen_model_stops_at(generator->model, token) ||
           (generator->chat && token == pen_chat_end_token(generator->chat));
}

pen_status pen_generator_next(pen_generator *generator, const pen_sampler *sampler, pen_piece *piece, pen_error *err) {
    if (!generator->replying)
        return pen_fail(err, PEN_ERR_ARGUMENT, "there is no prompt to reply to");
    const pen_model_info *info = pen_model_describe(generator->model);
    pen_tokens *tokens = &generator->tokens;
    pen_piece next = {.text = "", .fed = tokens->count - info->position, .end = PEN_END_OF_REPLY};
    PEN_TRY(pen_model_feed(generator->model, tokens->ids + info->position, next.fed, sampler, &next.token, err));
    generator->replying = false;
    if (!ends_reply(generator, next.token)) {
        PEN_TRY(pen_tokens_append(tokens, next.token, err));
        next.text = pen_decoder_push(generator->decoder, next.token, &next.bytes);
        next.end = info->position == info->context ? PEN_END_OF_CONTEXT : PEN_GOES_ON;
    }
    generator->replying = next.end == PEN_GOES_ON;
    *piece = next;
    return PEN_OK;
}

const char *pen_generator_finish(pen_generator *generator) {
    return pen_decoder_finish(generator->decoder);
}
