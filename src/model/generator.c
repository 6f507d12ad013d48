#include "penrose/generator.h"

#include <stdlib.h>

#include "base/arith.h"
#include "base/error.h"
#include "model/model.h"
#include "model/text/chat.h"
#include "model/text/reply.h"

struct pen_generator {
    pen_model *model;
    const pen_tokenizer *tokenizer;
    const pen_chat *chat;
    json_t *messages; // of a chat, up to the last prompt; NULL at its start
    // The last prompt's rendering, and then the reply. The model has seen them up to its position.
    pen_tokens tokens;
    size_t prompt_tokens;
    pen_reply reply;
    bool replying;
};

pen_status pen_generator_open(pen_model *model, const pen_tokenizer *tokenizer, const pen_chat *chat,
                              pen_generator **generator, pen_error *err) {
    pen_generator *opened = malloc(sizeof *opened);
    if (!opened)
        return pen_fail_no_memory(err);
    *opened = (pen_generator){model, tokenizer, chat};
    pen_generator_reset(opened);
    *generator = opened;
    return PEN_OK;
}

void pen_generator_close(pen_generator *generator) {
    if (!generator)
        return;
    json_decref(generator->messages);
    pen_reply_free(&generator->reply);
    pen_tokens_free(&generator->tokens);
    free(generator);
}

void pen_generator_reset(pen_generator *generator) {
    pen_model_rewind(generator->model, 0);
    json_decref(generator->messages);
    generator->messages = NULL;
    pen_reply_free(&generator->reply);
    generator->tokens.count = 0;
    generator->replying = false;
}

size_t pen_generator_length(const pen_generator *generator) {
    return generator->tokens.count;
}

// Prompts

// What a request is made into before any of it takes effect.
typedef struct {
    json_t *messages, *variables;
    pen_tokens tokens;
    pen_reply reply;
} draft;

static pen_status draft_chat(const pen_generator *generator, const pen_request *request, draft *next, pen_error *err) {
    PEN_TRY(pen_chat_parse_variables(request->variables, &next->variables, err));
    if (request->messages) {
        PEN_TRY(pen_chat_parse_messages(generator->tokenizer, request->messages, &next->messages, err));
    } else {
        pen_text text = {request->text, request->bytes};
        PEN_TRY(pen_text_check(text, err));
        next->messages = generator->messages ? json_copy(generator->messages) : json_array();
        if (generator->messages)
            PEN_TRY(pen_chat_add_message(next->messages, "assistant", pen_reply_marked(&generator->reply), err));
        PEN_TRY(pen_chat_add_message(next->messages, "user", text, err));
    }
    return pen_chat_encode_marked(generator->chat, next->messages, next->variables, &next->tokens, err);
}

static pen_status draft_raw(const pen_generator *generator, const pen_request *request, draft *next, pen_error *err) {
    if (request->messages || request->variables)
        return pen_fail(err, PEN_ERR_ARGUMENT, "messages and template variables need a chat; this model is used raw");
    // A stop string may start inside a token, so a reply that one cut short is tokenized anew.
    const pen_reply *reply = &generator->reply;
    size_t kept = reply->stopped ? generator->prompt_tokens : generator->tokens.count;
    for (size_t i = 0; i < kept; i++)
        PEN_TRY(pen_tokens_append(&next->tokens, generator->tokens.ids[i], err));
    if (reply->stopped)
        PEN_TRY(pen_tokenize(generator->tokenizer, reply->text.data, reply->text.bytes, 0, &next->tokens, err));
    size_t before = next->tokens.count;
    PEN_TRY(pen_tokenize(generator->tokenizer, request->text, request->bytes, kept ? 0 : PEN_TOKENIZE_WRAP,
                         &next->tokens, err));
    if (!reply->stopped && before == next->tokens.count && before == pen_model_describe(generator->model)->position)
        next->tokens.count = 0; // the text has ended, and nothing was added
    return PEN_OK;
}

static pen_status check_room(const pen_generator *generator, const pen_request *request, size_t count, pen_error *err) {
    uint32_t context = pen_model_describe(generator->model)->context;
    if (!count)
        return pen_fail(err, PEN_ERR_ARGUMENT,
                        generator->chat ? "the chat template writes nothing" : "the prompt is empty");
    if (count <= context)
        return PEN_OK;
    if (!generator->tokens.count || request->messages)
        return pen_fail(err, PEN_ERR_RANGE, "the prompt has %zu tokens, and the context holds %u", count, context);
    return pen_fail(err, PEN_ERR_RANGE, "the context of %u tokens is full: with the prompt, the conversation has %zu",
                    context, count);
}

static pen_status make_draft(const pen_generator *generator, const pen_request *request, draft *next, pen_error *err) {
    if (request->messages && request->bytes)
        return pen_fail(err, PEN_ERR_ARGUMENT, "a request has either text or messages");
    PEN_TRY(pen_reply_start(&next->reply, generator->tokenizer, request->stops, request->stop_count, err));
    PEN_TRY(generator->chat ? draft_chat(generator, request, next, err) : draft_raw(generator, request, next, err));
    return check_room(generator, request, next->tokens.count, err);
}

// The model keeps the tokens that the new conversation starts with, but must be fed at least one. A recurrent model
// would have to run those again, so it starts over, and they count as fed.
static void keep_common_prefix(const pen_generator *generator, const pen_tokens *next) {
    size_t seen = PEN_MIN(pen_model_describe(generator->model)->position, generator->tokens.count), same = 0;
    while (same < seen && same + 1 < next->count && generator->tokens.ids[same] == next->ids[same])
        same++;
    bool starts_over = generator->model->arch->recurrent && same < generator->model->info.position;
    pen_model_rewind(generator->model, starts_over ? 0 : (uint32_t)same);
}

pen_status pen_generator_request(pen_generator *generator, const pen_request *request, pen_error *err) {
    draft next = {0};
    pen_status status = make_draft(generator, request, &next, err);
    if (status == PEN_OK) {
        keep_common_prefix(generator, &next.tokens);
        draft old = {generator->messages, next.variables, generator->tokens, generator->reply};
        generator->messages = next.messages;
        generator->tokens = next.tokens;
        generator->prompt_tokens = next.tokens.count;
        generator->reply = next.reply;
        generator->replying = true;
        next = old;
    }
    json_decref(next.messages);
    json_decref(next.variables);
    pen_tokens_free(&next.tokens);
    pen_reply_free(&next.reply);
    return status;
}

pen_status pen_generator_prompt(pen_generator *generator, const char *text, size_t bytes, pen_error *err) {
    return pen_generator_request(generator, &(pen_request){text, bytes}, err);
}

// Replies

static bool ends_reply(const pen_generator *generator, uint32_t token) {
    return pen_model_stops_at(generator->model, token) ||
           (generator->chat && token == pen_chat_end_token(generator->chat));
}

pen_status pen_generator_next(pen_generator *generator, const pen_sampler *sampler, pen_piece *piece, pen_error *err) {
    if (!generator->replying)
        return pen_fail(err, PEN_ERR_ARGUMENT, "there is no prompt to reply to");
    const pen_model_info *info = pen_model_describe(generator->model);
    pen_tokens *tokens = &generator->tokens;
    pen_piece next = {.fed = tokens->count - info->position, .end = PEN_END_OF_REPLY};
    PEN_TRY(pen_model_feed(generator->model, tokens->ids + info->position, next.fed, sampler, &next.token, err));
    generator->replying = false;
    if (!ends_reply(generator, next.token)) {
        PEN_TRY(pen_tokens_append(tokens, next.token, err));
        PEN_TRY(pen_reply_add(&generator->reply, next.token, err));
        if (!generator->reply.stopped)
            next.end = info->position == info->context ? PEN_END_OF_CONTEXT : PEN_GOES_ON;
    }
    generator->replying = next.end == PEN_GOES_ON;
    next.text = pen_reply_take(&generator->reply, !generator->replying, &next.bytes);
    *piece = next;
    return PEN_OK;
}

const char *pen_generator_finish(pen_generator *generator) {
    return pen_reply_finish(&generator->reply);
}
