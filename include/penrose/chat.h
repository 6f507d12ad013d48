// A conversation as token ids, written by the model's own Jinja chat template as transformers' apply_chat_template
// writes it, except that text from messages never becomes a control token. Part of libpenrose_model. Threads may share
// a chat.
//
//     pen_chat_encode(chat, "[{\"role\": \"user\", \"content\": \"Hello\"}]", "{\"enable_thinking\": false}",
//                     &tokens, &err);
#ifndef PENROSE_CHAT_H
#define PENROSE_CHAT_H

#include "penrose/tokenizer.h"

typedef struct pen_chat pen_chat;

// `path` is what pen_hub_resolve gave, and `tokenizer` must outlive the chat. `system`, unless NULL, is the system
// prompt of every conversation that does not start with its own. Fails with PEN_ERR_UNSUPPORTED if the model has no
// template.
PEN_API pen_status pen_chat_open(const char *path, const pen_tokenizer *tokenizer, const char *system, pen_chat **chat,
                                 pen_error *err);
PEN_API void pen_chat_close(pen_chat *chat);

// Appends a whole conversation and the opening of the reply. `messages` is a JSON list of objects, each with a "role"
// and whatever else the template reads. `variables` is NULL, or a JSON object of further variables for the template,
// such as "enable_thinking", "tools" or "add_generation_prompt".
PEN_API pen_status pen_chat_encode(const pen_chat *chat, const char *messages, const char *variables,
                                   pen_tokens *tokens, pen_error *err);

// The control token that the template writes after a reply, or UINT32_MAX if it writes none. Not every checkpoint
// lists it among its stop tokens.
PEN_API uint32_t pen_chat_end_token(const pen_chat *chat);

// For a caller that only ever appends to its tokens. The `first` turn gives the start of a conversation. Any other
// gives what the template writes after a reply: so feed the model that reply's tokens, but not the stop token that
// ended it. Both end with the opening of the next reply. Earlier turns stay as they were fed, where pen_chat_encode
// lets the template rewrite them, for example to drop their reasoning.
PEN_API pen_status pen_chat_turn(const pen_chat *chat, bool first, const char *text, size_t bytes, pen_tokens *tokens,
                                 pen_error *err);

#endif
