// Both formats write a turn as: START role SEPARATOR content END. The checkpoint's Jinja template is never run, only
// searched for which format it is and for the fixed text that it adds.
#include "penrose/chat.h"

#include <stdlib.h>
#include <time.h>

#include "base/arith.h"
#include "model/files/document.h"
#include "model/text/tokenizer.h"

typedef struct {
    const char *start, *role_end, *end; // control tokens; `role_end` may be NULL
    const char *before_content, *after_end;
} chat_format;

static const chat_format formats[] = {
    {"<|im_start|>", NULL, "<|im_end|>", "\n", "\n"},
    {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>", "\n\n", ""},
};

struct pen_chat {
    const pen_tokenizer *tokenizer;
    const chat_format *format;
    uint32_t start, role_end, end;
    bool trim;          // content loses the white space at its ends
    pen_tokens opening; // all that comes before the user's first turn
    pen_tokens reply;   // all that comes between the user's turn and the model's first token
};

// Writing turns

static pen_text text_of(const char *string) {
    return (pen_text){string, strlen(string)};
}

static pen_text built(const pen_text_builder *builder) {
    return (pen_text){builder->data ? builder->data : "", builder->bytes};
}

// The parts are tokenized as one text, since a token may span them.
static pen_status append_text(const pen_chat *chat, const pen_text *parts, size_t count, pen_tokens *tokens,
                              pen_error *err) {
    pen_text_builder joined = {0};
    pen_status status = PEN_OK;
    for (size_t i = 0; i < count && status == PEN_OK; i++)
        status = pen_text_append(&joined, parts[i], err);
    if (status == PEN_OK)
        status = pen_tokenize(chat->tokenizer, joined.data, joined.bytes, PEN_TOKENIZE_PLAIN, tokens, err);
    free(joined.data);
    return status;
}

static pen_status open_turn(const pen_chat *chat, const char *role, pen_text fixed, pen_text content,
                            pen_tokens *tokens, pen_error *err) {
    PEN_TRY(pen_text_check(content, err));
    if (chat->trim)
        content = pen_text_trim_end(pen_text_trim_start(content));
    const pen_text parts[] = {text_of(role), text_of(chat->format->before_content), fixed, content};
    PEN_TRY(pen_tokens_append(tokens, chat->start, err));
    if (!chat->format->role_end)
        return append_text(chat, parts, PEN_COUNT(parts), tokens, err);
    PEN_TRY(append_text(chat, parts, 1, tokens, err));
    PEN_TRY(pen_tokens_append(tokens, chat->role_end, err));
    return append_text(chat, parts + 1, PEN_COUNT(parts) - 1, tokens, err);
}

static pen_status close_turn(const pen_chat *chat, pen_tokens *tokens, pen_error *err) {
    const pen_text after = text_of(chat->format->after_end);
    PEN_TRY(pen_tokens_append(tokens, chat->end, err));
    return append_text(chat, &after, 1, tokens, err);
}

static pen_status append_all(pen_tokens *tokens, const pen_tokens *more, pen_error *err) {
    for (size_t i = 0; i < more->count; i++)
        PEN_TRY(pen_tokens_append(tokens, more->ids[i], err));
    return PEN_OK;
}

static pen_status append_turn(const pen_chat *chat, bool first, pen_text text, pen_tokens *tokens, pen_error *err) {
    PEN_TRY(first ? append_all(tokens, &chat->opening, err) : close_turn(chat, tokens, err));
    PEN_TRY(open_turn(chat, "user", text_of(""), text, tokens, err));
    PEN_TRY(close_turn(chat, tokens, err));
    return append_all(tokens, &chat->reply, err);
}

pen_status pen_chat_turn(const pen_chat *chat, bool first, const char *text, size_t bytes, pen_tokens *tokens,
                         pen_error *err) {
    size_t count = tokens->count;
    pen_status status = append_turn(chat, first, (pen_text){text, bytes}, tokens, err);
    if (status != PEN_OK)
        tokens->count = count;
    return status;
}

uint32_t pen_chat_end_token(const pen_chat *chat) {
    return chat->end;
}

// Reading the template

// Appends the template's text from `from` up to `quote` or the next Jinja tag, with escapes undone.
static pen_status append_literal(const char *from, char quote, pen_text_builder *text, pen_error *err) {
    PEN_TRY(pen_text_append(text, text_of(""), err));
    for (; *from && *from != quote && !pen_has_prefix(from, "{{") && !pen_has_prefix(from, "{%"); from++) {
        bool escaped = quote && *from == '\\' && from[1];
        from += escaped;
        PEN_TRY(pen_text_append(text, (pen_text){escaped && *from == 'n' ? "\n" : from, 1}, err));
    }
    text->data[text->bytes] = 0;
    return PEN_OK;
}

// A ChatML template's default system prompt is a system turn that it writes wholly as fixed text. Leaves `text` as that
// prompt, or empty.
static pen_status find_default_system(const char *template, pen_text_builder *text, pen_error *err) {
    enum { MAX_TRIES = 64 };
    static const char marker[] = "<|im_start|>system";
    const char *at = template;
    for (int tries = 0; tries < MAX_TRIES && (at = strstr(at, marker)); tries++, at++) {
        text->bytes = 0;
        PEN_TRY(append_literal(at + strlen(marker), at > template && strchr("'\"", at[-1]) ? at[-1] : 0, text, err));
        const char *end = strstr(text->data, "<|im_end|>");
        if (end && text->data[0] == '\n') {
            text->bytes = (size_t)(end - text->data) - 1;
            memmove(text->data, text->data + 1, text->bytes);
            return PEN_OK;
        }
    }
    text->bytes = 0;
    return PEN_OK;
}

// From version 3.1 on, Llama's system turn is always there and opens with two dates. From 3.2 on, one is today's.
static pen_status find_dates(const char *template, pen_text_builder *text, pen_error *err) {
    char knowledge[64], today[64] = "26 Jul 2024", dates[192];
    const char *line = strstr(template, "Cutting Knowledge Date: ");
    text->bytes = 0;
    if (!line || sscanf(line, "%63[A-Za-z0-9 :]", knowledge) != 1)
        return PEN_OK;
    struct tm local;
    if (strstr(template, "strftime_now"))
        strftime(today, sizeof today, "%d %b %Y", localtime_r(&(time_t){time(NULL)}, &local));
    snprintf(dates, sizeof dates, "%s\nToday Date: %s\n\n", knowledge, today);
    return pen_text_append(text, text_of(dates), err);
}

static pen_status write_system_turn(pen_chat *chat, const char *template, const char *system, pen_text_builder *fixed,
                                    pen_error *err) {
    PEN_TRY(find_dates(template, fixed, err));
    if (!system && !fixed->bytes)
        PEN_TRY(find_default_system(template, fixed, err));
    if (!system && !fixed->bytes)
        return PEN_OK;
    PEN_TRY(open_turn(chat, "system", built(fixed), text_of(system ? system : ""), &chat->opening, err));
    return close_turn(chat, &chat->opening, err);
}

static bool choose_format(pen_chat *chat, const char *evidence) {
    for (size_t i = 0; i < PEN_COUNT(formats); i++) {
        const chat_format *format = chat->format = &formats[i];
        chat->start = pen_tokenizer_find_added(chat->tokenizer, format->start);
        chat->role_end = format->role_end ? pen_tokenizer_find_added(chat->tokenizer, format->role_end) : 0;
        chat->end = pen_tokenizer_find_added(chat->tokenizer, format->end);
        if (strstr(evidence, format->end) && chat->start != PEN_NO_TOKEN && chat->role_end != PEN_NO_TOKEN &&
            chat->end != PEN_NO_TOKEN)
            return !strstr(evidence, "<|im_sep|>"); // Phi-4 has ChatML's tokens in another layout
    }
    return false;
}

// tokenizer_config.json has a string, or an object with the string as its content.
static const char *token_text(const json_t *config, const char *key) {
    const json_t *token = json_object_get(config, key);
    const char *text = json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
    return text ? text : "";
}

// It may also have a template, or a list of named ones.
static const char *template_in(const json_t *config) {
    const json_t *templates = json_object_get(config, "chat_template");
    for (size_t i = 0; i < json_array_size(templates); i++)
        if (pen_json_is_text(json_object_get(json_array_get(templates, i), "name"), "default"))
            return json_string_value(json_object_get(json_array_get(templates, i), "template"));
    return json_string_value(templates);
}

// Base models often have a format's tokens without having learnt it. With no template, only the end token tells.
static pen_status configure(pen_chat *chat, const json_t *config, const char *template, const char *system,
                            pen_error *err) {
    if (!choose_format(chat, template ? template : token_text(config, "eos_token")))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s; use --raw to have it continue a text",
                        template ? "the model's chat template is neither ChatML nor Llama 3's"
                                 : "the model has no chat template");
    bool with_bos = template ? strstr(template, "bos_token") != NULL : chat->format->role_end != NULL;
    uint32_t bos = pen_tokenizer_find_added(chat->tokenizer, token_text(config, "bos_token"));
    if (with_bos && bos != PEN_NO_TOKEN)
        PEN_TRY(pen_tokens_append(&chat->opening, bos, err));
    template = template ? template : "";
    chat->trim = strstr(template, "| trim") || strstr(template, "|trim");

    pen_text_builder fixed = {0};
    pen_status status = write_system_turn(chat, template, system, &fixed, err);
    free(fixed.data);
    PEN_TRY(status);
    // Models that always reason first have the start of that written for them.
    const char *reasoning = strstr(template, "assistant\\n<think>\\n'") ? "<think>\n" : "";
    return open_turn(chat, "assistant", text_of(reasoning), text_of(""), &chat->reply, err);
}

pen_status pen_chat_open(const char *path, const pen_tokenizer *tokenizer, const char *system, pen_chat **chat,
                         pen_error *err) {
    pen_chat *opened = calloc(1, sizeof *opened);
    if (!opened)
        return pen_fail_no_memory(err);
    opened->tokenizer = tokenizer;
    json_t *config = NULL, *template = NULL;
    pen_status status = pen_document_read(path, PEN_DOC_TOKENIZER_CONFIG, &config, err);
    if (status == PEN_OK)
        status = pen_document_read(path, PEN_DOC_CHAT_TEMPLATE, &template, err);
    if (status == PEN_OK)
        status = configure(opened, config, template ? json_string_value(template) : template_in(config), system, err);
    json_decref(config);
    json_decref(template);
    if (status == PEN_OK)
        *chat = opened;
    else
        pen_chat_close(opened);
    return status;
}

void pen_chat_close(pen_chat *chat) {
    if (!chat)
        return;
    pen_tokens_free(&chat->opening);
    pen_tokens_free(&chat->reply);
    free(chat);
}
