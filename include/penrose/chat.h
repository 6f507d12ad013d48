// A conversation as token ids, in the format that the model was tuned on: ChatML or Llama 3's. Part of
// libpenrose_model.
#ifndef PENROSE_CHAT_H
#define PENROSE_CHAT_H

#include "penrose/tokenizer.h"

typedef struct pen_chat pen_chat;

// `path` is what pen_hub_resolve gave, and `tokenizer` must outlive the chat. A NULL `system` prompt takes the
// template's default, if it has one. Fails with PEN_ERR_UNSUPPORTED if the model has neither format.
PEN_API pen_status pen_chat_open(const char *path, const pen_tokenizer *tokenizer, const char *system, pen_chat **chat,
                                 pen_error *err);
PEN_API void pen_chat_close(pen_chat *chat);

// The token with which the model ends its turn. Not every checkpoint lists it among its stop tokens.
PEN_API uint32_t pen_chat_end_token(const pen_chat *chat);

// Appends the user's turn and the opening of the reply. The `first` turn is preceded by the system prompt, and any
// other by the end of the last reply: so feed the model that reply's tokens, but not the stop token that ended it.
PEN_API pen_status pen_chat_turn(const pen_chat *chat, bool first, const char *text, size_t bytes, pen_tokens *tokens,
                                 pen_error *err);

#endif
