// Messages and variables from a caller: checking them, tidying them as transformers does, and marking them.
#include <stdlib.h>

#include "base/arith.h"
#include "model/text/chat.h"
#include "model/text/tokenizer.h"

pen_status pen_chat_append_trusted(pen_text_builder *marked, pen_text text, pen_error *err) {
    const pen_text mark = {PEN_JINJA_TRUST, 1};
    PEN_TRY(pen_text_append(marked, mark, err));
    PEN_TRY(pen_text_append(marked, text, err));
    return pen_text_append(marked, mark, err);
}

json_t *pen_chat_trusted(const char *text) {
    pen_text_builder marked = {0};
    bool built = pen_chat_append_trusted(&marked, (pen_text){text, strlen(text)}, NULL) == PEN_OK;
    json_t *string = built ? json_stringn_nocheck(marked.data, marked.bytes) : NULL;
    free(marked.data);
    return string;
}

// Takes the reference to `member`, which is NULL if making it failed.
static pen_status set_member(json_t *object, const char *key, json_t *member, pen_error *err) {
    return json_object_set_new(object, key, member) == 0 ? PEN_OK : pen_fail_no_memory(err);
}

pen_status pen_chat_add_message(json_t *messages, const char *role, pen_text marked_content, pen_error *err) {
    json_t *content = json_stringn_nocheck(marked_content.bytes ? marked_content.data : "", marked_content.bytes);
    json_t *message = json_pack("{so so}", "role", pen_chat_trusted(role), "content", content);
    return json_array_append_new(messages, message) == 0 ? PEN_OK : pen_fail_no_memory(err);
}

static pen_status parse(const char *text, const char *what, json_type type, json_t **json, pen_error *err) {
    json_error_t error;
    if (!(*json = json_loads(text, JSON_ALLOW_NUL | JSON_DECODE_ANY, &error)))
        return pen_fail(err, PEN_ERR_ARGUMENT, "the %s are not JSON: %s", what, error.text);
    if (json_typeof(*json) == type)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_ARGUMENT, "the %s must be a JSON %s", what, type == JSON_ARRAY ? "list" : "object");
}

// Messages

// A reply may hold the added tokens that a model writes in one, such as <think>. Those that delimit turns are special,
// or else have DeepSeek's shape.
static pen_status mark_reply_tokens(const pen_tokenizer *tokenizer, pen_text text, pen_text_builder *marked,
                                    pen_error *err) {
    static const char deepseek[] = "<｜";
    for (size_t done = 0; done < text.bytes;) {
        pen_added_match match = pen_tokenizer_next_added(tokenizer, text, done);
        pen_text token = pen_text_slice(text, match.start, match.end);
        bool allowed = match.id != PEN_NO_TOKEN && !pen_token_is_special(tokenizer, match.id) &&
                       !memmem(token.data, token.bytes, deepseek, strlen(deepseek));
        PEN_TRY(pen_text_append(marked, pen_text_slice(text, done, match.start), err));
        PEN_TRY(allowed ? pen_chat_append_trusted(marked, token, err) : pen_text_append(marked, token, err));
        done = match.end;
    }
    return PEN_OK;
}

static pen_status mark_reply(const pen_tokenizer *tokenizer, json_t *string, pen_error *err) {
    if (!json_string_length(string))
        return PEN_OK;
    pen_text_builder marked = {0};
    pen_status status = mark_reply_tokens(tokenizer, pen_json_text(string), &marked, err);
    if (status == PEN_OK && json_string_setn_nocheck(string, marked.data, marked.bytes) != 0)
        status = pen_fail_no_memory(err);
    free(marked.data);
    return status;
}

// Templates read a reply's reasoning under either of two names.
static pen_status alias_reasoning(json_t *message, pen_error *err) {
    static const char *const names[] = {"reasoning_content", "thinking", "reasoning"};
    for (size_t i = 0; i < PEN_COUNT(names); i++) {
        json_t *reasoning = json_object_get(message, names[i]);
        if (!reasoning)
            continue;
        if (!json_object_get(message, "thinking"))
            PEN_TRY(set_member(message, "thinking", json_incref(reasoning), err));
        return set_member(message, "reasoning_content", json_incref(reasoning), err);
    }
    return PEN_OK;
}

static pen_status prepare_message(const pen_tokenizer *tokenizer, json_t *message, size_t index, pen_error *err) {
    // Some templates build a control token from the role, as in '<|' + role + '|>'.
    static const char *const roles[] = {"system", "developer", "user",    "assistant",
                                        "tool",   "function",  "ipython", "observation"};
    const json_t *role = json_object_get(message, "role");
    if (!json_is_string(role))
        return pen_fail(err, PEN_ERR_ARGUMENT, "message %zu must be an object whose \"role\" is a string", index);
    const char *key;
    json_t *member;
    void *following;
    json_object_foreach_safe(message, following, key, member) {
        if (json_is_null(member))
            json_object_del(message, key);
    }
    if (pen_json_is_text(role, "assistant")) {
        json_t *content = json_object_get(message, "content");
        PEN_TRY(mark_reply(tokenizer, content, err));
        for (size_t i = 0; i < json_array_size(content); i++)
            PEN_TRY(mark_reply(tokenizer, json_object_get(json_array_get(content, i), "text"), err));
    }
    PEN_TRY(alias_reasoning(message, err));
    for (size_t i = 0; i < PEN_COUNT(roles); i++)
        if (pen_json_is_text(role, roles[i]))
            return set_member(message, "role", pen_chat_trusted(roles[i]), err);
    return PEN_OK;
}

pen_status pen_chat_parse_messages(const pen_tokenizer *tokenizer, const char *text, json_t **messages,
                                   pen_error *err) {
    json_t *parsed;
    pen_status status = parse(text, "messages", JSON_ARRAY, &parsed, err);
    if (status == PEN_OK && !json_array_size(parsed))
        status = pen_fail(err, PEN_ERR_ARGUMENT, "the list of messages is empty");
    for (size_t i = 0; status == PEN_OK && i < json_array_size(parsed); i++)
        status = prepare_message(tokenizer, json_array_get(parsed, i), i, err);
    if (status == PEN_OK)
        *messages = parsed;
    else
        json_decref(parsed);
    return status;
}

// Variables

// A special token that the caller overrides, or a setting of one word, such as reasoning_effort="high".
static bool is_setting(const char *key, const json_t *member) {
    const char *text = json_string_value(member), *suffix = strrchr(key, '_');
    return text && strlen(text) == json_string_length(member) &&
           ((suffix && strcmp(suffix, "_token") == 0) || !text[strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789_-")]);
}

static pen_status prepare_variables(json_t *variables, pen_error *err) {
    const char *key;
    json_t *member;
    if (json_object_get(variables, "messages"))
        return pen_fail(err, PEN_ERR_ARGUMENT, "\"messages\" cannot be set as a variable");
    if (json_is_true(json_object_get(variables, "continue_final_message")))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "continue_final_message is not supported");
    json_object_foreach(variables, key, member) {
        if (is_setting(key, member))
            PEN_TRY(set_member(variables, key, pen_chat_trusted(json_string_value(member)), err));
    }
    return PEN_OK;
}

pen_status pen_chat_parse_variables(const char *text, json_t **variables, pen_error *err) {
    json_t *parsed;
    pen_status status = parse(text ? text : "{}", "template's variables", JSON_OBJECT, &parsed, err);
    if (status == PEN_OK)
        status = prepare_variables(parsed, err);
    if (status == PEN_OK)
        *variables = parsed;
    else
        json_decref(parsed);
    return status;
}
