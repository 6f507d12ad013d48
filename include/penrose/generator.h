// Text in and text out, turn after turn. Each turn renders the whole conversation, and the model is fed only what
// follows the tokens that it has already seen. Part of libpenrose_model.
//
//     pen_generator_prompt(generator, text, strlen(text), &err);
//     do {
//         pen_generator_next(generator, &sampler, &piece, &err);
//         fputs(piece.text, stdout);
//     } while (!piece.end);
#ifndef PENROSE_GENERATOR_H
#define PENROSE_GENERATOR_H

#include "penrose/chat.h"
#include "penrose/model.h"

typedef struct pen_generator pen_generator;

// With a NULL `chat`, prompts are raw text to continue. All three must outlive the generator, and while it is in use
// nothing else may feed the model. It starts with an empty context.
PEN_API pen_status pen_generator_open(pen_model *model, const pen_tokenizer *tokenizer, const pen_chat *chat,
                                      pen_generator **generator, pen_error *err);
PEN_API void pen_generator_close(pen_generator *generator);

// Starts a new conversation.
PEN_API void pen_generator_reset(pen_generator *generator);

// Adds the user's turn, or raw text. The last reply need not have ended. A prompt that does not fit the context is
// PEN_ERR_RANGE, and changes nothing.
PEN_API pen_status pen_generator_prompt(pen_generator *generator, const char *text, size_t bytes, pen_error *err);

// A prompt with more to it. Members that are 0 are left out, and none outlasts its reply.
typedef struct {
    const char *text; // as for pen_generator_prompt
    size_t bytes;
    // Instead of `text`: a conversation that replaces the one so far. Both are JSON, as for pen_chat_encode.
    const char *messages, *variables;
    // The reply ends before the first of these strings. Neither the pieces nor the conversation get the string.
    const char *const *stops;
    size_t stop_count;
} pen_request;

// A failure changes nothing.
PEN_API pen_status pen_generator_request(pen_generator *generator, const pen_request *request, pen_error *err);

// The tokens of the whole conversation, up to the last that was generated.
PEN_API size_t pen_generator_length(const pen_generator *generator);

typedef enum { PEN_GOES_ON, PEN_END_OF_REPLY, PEN_END_OF_CONTEXT } pen_ending;

typedef struct {
    uint32_t token;
    const char *text; // whole UTF-8 characters, maybe none, and a NUL; it lasts until the generator's next call
    size_t bytes;
    size_t fed; // tokens that the model took in to choose this one
    pen_ending end;
} pen_piece;

// Generates one token. A stop token ends the reply and adds no text. Text that may be the start of a stop string is
// held back until that is known. `sampler` is as for pen_model_feed. After a failure, the call can be made again.
PEN_API pen_status pen_generator_next(pen_generator *generator, const pen_sampler *sampler, pen_piece *piece,
                                      pen_error *err);

// Ends the reply's text: gives what was held back, and U+FFFD if it stopped inside a character. Usually that is "".
PEN_API const char *pen_generator_finish(pen_generator *generator);

#endif
