// Finding a model's chat template, running it, and tokenizing what it writes.
#include "model/text/chat.h"

#include <stdlib.h>

#include "base/arith.h"
#include "model/files/document.h"
#include "model/text/tokenizer.h"

struct pen_chat {
    const pen_tokenizer *tokenizer;
    json_t *template, *tool_template; // the second may be NULL
    json_t *variables;                // that every rendering starts with
    char *system;
    bool *is_control; // for each id
    uint32_t end;
};

// Rendering

static pen_status blame_template(pen_status status, pen_error *err) {
    if (status != PEN_OK)
        pen_error_prefix(err, "the chat template");
    return status;
}

static pen_status gather_variables(const pen_chat *chat, json_t *messages, json_t *given, json_t *all, pen_error *err) {
    const char *first_role = json_string_value(json_object_get(json_array_get(messages, 0), "role"));
    json_t *conversation = json_array();
    if (json_object_set_new(all, "messages", conversation) != 0)
        return pen_fail_no_memory(err);
    if (chat->system && strcmp(first_role, PEN_JINJA_TRUST "system" PEN_JINJA_TRUST) != 0)
        PEN_TRY(pen_chat_add_message(conversation, "system", (pen_text){chat->system, strlen(chat->system)}, err));
    if (json_array_extend(conversation, messages) != 0 || json_object_update(all, chat->variables) != 0 ||
        (given && json_object_update(all, given) != 0))
        return pen_fail_no_memory(err);
    return PEN_OK;
}

static pen_status render(const pen_chat *chat, json_t *messages, json_t *variables, pen_jinja_output *output,
                         pen_error *err) {
    const json_t *template =
        chat->tool_template && pen_json_get(variables, "tools") ? chat->tool_template : chat->template;
    json_t *all = json_object();
    pen_status status = gather_variables(chat, messages, variables, all, err);
    if (status == PEN_OK)
        status = blame_template(pen_jinja_render(pen_json_text(template), all, PEN_JINJA_LIMITS, output, err), err);
    json_decref(all);
    return status;
}

// From the byte `start` on. Frees the output.
static pen_status tokenize_output(const pen_chat *chat, pen_jinja_output *output, size_t start, pen_tokens *tokens,
                                  pen_error *err) {
    pen_text text = {output->text + start, output->bytes - start};
    pen_added_guard guard = {text.data, output->is_data + start, chat->is_control};
    pen_status status = pen_tokenize_guarded(chat->tokenizer, text, &guard, tokens, err);
    pen_jinja_output_free(output);
    return status;
}

pen_status pen_chat_encode_marked(const pen_chat *chat, json_t *messages, json_t *variables, pen_tokens *tokens,
                                  pen_error *err) {
    pen_jinja_output output;
    PEN_TRY(render(chat, messages, variables, &output, err));
    return tokenize_output(chat, &output, 0, tokens, err);
}

pen_status pen_chat_encode(const pen_chat *chat, const char *messages, const char *variables, pen_tokens *tokens,
                           pen_error *err) {
    json_t *parsed_messages = NULL, *parsed_variables = NULL;
    pen_status status = pen_chat_parse_messages(chat->tokenizer, messages, &parsed_messages, err);
    if (status == PEN_OK)
        status = pen_chat_parse_variables(variables, &parsed_variables, err);
    if (status == PEN_OK)
        status = pen_chat_encode_marked(chat, parsed_messages, parsed_variables, tokens, err);
    json_decref(parsed_messages);
    json_decref(parsed_variables);
    return status;
}

// Single turns. What follows a reply is found by rendering a conversation whose reply is a placeholder.

#define PLACEHOLDER "PenrosePlaceholder"

static pen_status add_turns(json_t *messages, bool first, pen_text text, pen_error *err) {
    static const char reply[] = PEN_JINJA_TRUST PLACEHOLDER PEN_JINJA_TRUST;
    if (!first) {
        PEN_TRY(pen_chat_add_message(messages, "user", (pen_text){"?", 1}, err));
        PEN_TRY(pen_chat_add_message(messages, "assistant", (pen_text){reply, strlen(reply)}, err));
    }
    return pen_chat_add_message(messages, "user", text, err);
}

// Where the placeholder ends, or 0. The same word in a message would be data.
static size_t find_placeholder(const pen_jinja_output *output) {
    for (size_t at = 0; at < output->bytes; at++)
        if (!output->is_data[at] && strncmp(output->text + at, PLACEHOLDER, strlen(PLACEHOLDER)) == 0)
            return at + strlen(PLACEHOLDER);
    return 0;
}

pen_status pen_chat_turn(const pen_chat *chat, bool first, const char *text, size_t bytes, pen_tokens *tokens,
                         pen_error *err) {
    PEN_TRY(pen_text_check((pen_text){text, bytes}, err));
    json_t *messages = json_array();
    pen_jinja_output output;
    pen_status status = add_turns(messages, first, (pen_text){text, bytes}, err);
    if (status == PEN_OK)
        status = render(chat, messages, NULL, &output, err);
    json_decref(messages);
    PEN_TRY(status);
    size_t start = first ? 0 : find_placeholder(&output);
    if (first || start)
        return tokenize_output(chat, &output, start, tokens, err);
    pen_jinja_output_free(&output);
    return pen_fail(err, PEN_ERR_UNSUPPORTED, "the chat template does not write earlier replies; use pen_chat_encode");
}

static bool is_blank(const pen_tokenizer *tokenizer, uint32_t id) {
    return !pen_text_trim_start(pen_vocabulary_bytes(&tokenizer->vocabulary, id)).bytes;
}

// A template may refuse this conversation and take the caller's, so only a lack of memory is a failure.
static pen_status find_end_token(pen_chat *chat, pen_error *err) {
    pen_tokens after = {0};
    pen_status status = pen_chat_turn(chat, false, "?", 1, &after, err);
    size_t first = 0;
    while (first < after.count && is_blank(chat->tokenizer, after.ids[first]))
        first++;
    chat->end = first < after.count && chat->is_control[after.ids[first]] ? after.ids[first] : PEN_NO_TOKEN;
    pen_tokens_free(&after);
    return status == PEN_ERR_MEMORY ? status : PEN_OK;
}

uint32_t pen_chat_end_token(const pen_chat *chat) {
    return chat->end;
}

// Opening

// tokenizer_config.json has a string, or an object with the string as its content.
static const char *token_text(const json_t *token) {
    return json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
}

static pen_status define_tokens(pen_chat *chat, json_t *tokens, bool by_suffix, pen_error *err) {
    const char *key;
    json_t *token;
    json_object_foreach(tokens, key, token) {
        const char *suffix = strrchr(key, '_');
        if (token_text(token) && (!by_suffix || (suffix && strcmp(suffix, "_token") == 0)) &&
            json_object_set_new(chat->variables, key, pen_chat_trusted(token_text(token))) != 0)
            return pen_fail_no_memory(err);
    }
    return PEN_OK;
}

json_t *pen_chat_named_template(json_t *templates, const char *name) {
    json_t *found = strcmp(name, "default") == 0 ? templates : NULL;
    for (size_t i = 0; i < json_array_size(templates); i++)
        if (pen_json_is_text(json_object_get(json_array_get(templates, i), "name"), name))
            found = json_object_get(json_array_get(templates, i), "template");
    return json_is_string(found) ? json_incref(found) : NULL;
}

// Base models often have a format's tokens without having learnt it. With no template, only the end token tells.
static json_t *implied_template(const pen_tokenizer *tokenizer, const char *end_token) {
    static const struct {
        const char *start, *end, *template;
    } formats[] = {
        {"<|im_start|>", "<|im_end|>",
         "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
         "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"},
        {"<|start_header_id|>", "<|eot_id|>",
         "{{ bos_token }}{% for m in messages %}<|start_header_id|>{{ m.role }}<|end_header_id|>\n\n{{ m.content }}"
         "<|eot_id|>{% endfor %}{% if add_generation_prompt %}<|start_header_id|>assistant<|end_header_id|>\n\n{% "
         "endif %}"},
    };
    for (size_t i = 0; end_token && i < PEN_COUNT(formats); i++) {
        pen_text start = {formats[i].start, strlen(formats[i].start)};
        if (strcmp(end_token, formats[i].end) == 0 && pen_tokenizer_next_added(tokenizer, start, 0).start == 0)
            return json_string(formats[i].template);
    }
    return NULL;
}

// As in transformers, control tokens are the special ones, and any other added token that the template spells. Not
// so white space and words, which are in a template as ordinary text.
static void note_control_tokens(pen_chat *chat, const json_t *template) {
    pen_text source = pen_json_text(template);
    for (size_t done = 0; done < source.bytes;) {
        pen_added_match match = pen_tokenizer_next_added(chat->tokenizer, source, done);
        if (match.id != PEN_NO_TOKEN && !is_blank(chat->tokenizer, match.id) &&
            !pen_text_starts_with_word(pen_vocabulary_bytes(&chat->tokenizer->vocabulary, match.id)))
            chat->is_control[match.id] = true;
        done = match.end;
    }
}

static pen_status configure(pen_chat *chat, json_t *config, json_t *templates, const char *system, pen_error *err) {
    if (system)
        PEN_TRY(pen_text_check((pen_text){system, strlen(system)}, err));
    chat->template = templates ? pen_chat_named_template(templates, "default")
                               : implied_template(chat->tokenizer, token_text(json_object_get(config, "eos_token")));
    if (!chat->template)
        return pen_fail(err, PEN_ERR_UNSUPPORTED,
                        "the model has no %schat template; use --raw to have it continue a text",
                        templates ? "default " : "");
    PEN_TRY(blame_template(pen_jinja_check(pen_json_text(chat->template), err), err));
    chat->tool_template = pen_chat_named_template(templates, "tool_use");

    uint32_t ids = pen_tokenizer_size(chat->tokenizer);
    chat->variables = json_pack("{sn sn sb}", "tools", "documents", "add_generation_prompt", true);
    chat->is_control = calloc(ids, sizeof *chat->is_control);
    if (!chat->variables || !chat->is_control || (system && !(chat->system = strdup(system))))
        return pen_fail_no_memory(err);
    PEN_TRY(define_tokens(chat, config, true, err));
    PEN_TRY(define_tokens(chat, json_object_get(config, "extra_special_tokens"), false, err));
    for (uint32_t id = 0; id < ids; id++)
        chat->is_control[id] = pen_token_is_special(chat->tokenizer, id);
    note_control_tokens(chat, chat->template);
    note_control_tokens(chat, chat->tool_template);
    const char *name;
    json_t *token;
    json_object_foreach(chat->variables, name, token) {
        note_control_tokens(chat, token);
    }
    return find_end_token(chat, err);
}

pen_status pen_chat_open(const char *path, const pen_tokenizer *tokenizer, const char *system, pen_chat **chat,
                         pen_error *err) {
    pen_chat *opened = calloc(1, sizeof *opened);
    if (!opened)
        return pen_fail_no_memory(err);
    opened->tokenizer = tokenizer;
    json_t *config = NULL, *templates = NULL;
    pen_status status = pen_document_read(path, PEN_DOC_TOKENIZER_CONFIG, &config, err);
    if (status == PEN_OK)
        status = pen_document_read(path, PEN_DOC_CHAT_TEMPLATE, &templates, err);
    if (status == PEN_OK)
        status = configure(opened, config, templates ? templates : pen_json_get(config, "chat_template"), system, err);
    json_decref(config);
    json_decref(templates);
    if (status == PEN_OK)
        *chat = opened;
    else
        pen_chat_close(opened);
    return status;
}

void pen_chat_close(pen_chat *chat) {
    if (!chat)
        return;
    json_decref(chat->template);
    json_decref(chat->tool_template);
    json_decref(chat->variables);
    free(chat->system);
    free(chat->is_control);
    free(chat);
}
