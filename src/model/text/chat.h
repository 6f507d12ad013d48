// Conversations as JSON, for the generator. Their strings are *marked*: what lies between two PEN_JINJA_TRUST bytes may
// become a control token, and nothing else.
#ifndef PEN_MODEL_TEXT_CHAT_H
#define PEN_MODEL_TEXT_CHAT_H

#include "model/jinja/jinja.h"
#include "penrose/chat.h"

// These check and mark what a caller gave as JSON text. NULL `variables` are an empty object.
pen_status pen_chat_parse_messages(const pen_tokenizer *tokenizer, const char *text, json_t **messages, pen_error *err);
pen_status pen_chat_parse_variables(const char *text, json_t **variables, pen_error *err);

pen_status pen_chat_add_message(json_t *messages, const char *role, pen_text marked_content, pen_error *err);

// Appends `text` between marks.
pen_status pen_chat_append_trusted(pen_text_builder *marked, pen_text text, pen_error *err);

// pen_chat_encode for what is already parsed. `variables` may be NULL.
pen_status pen_chat_encode_marked(const pen_chat *chat, json_t *messages, json_t *variables, pen_tokens *tokens,
                                  pen_error *err);

// A marked string that is trusted as a whole, or NULL if the host has no memory.
json_t *pen_chat_trusted(const char *text);

// A new reference, or NULL. `templates` is one template, which is the default, or a list of named ones.
json_t *pen_chat_named_template(json_t *templates, const char *name);

#endif
