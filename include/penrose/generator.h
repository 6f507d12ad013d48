// Text in and text out, turn after turn, with the KV cache kept between turns. Part of libpenrose_model.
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

typedef enum { PEN_GOES_ON, PEN_END_OF_REPLY, PEN_END_OF_CONTEXT } pen_ending;

typedef struct {
    uint32_t token;
    const char *text; // whole UTF-8 characters, maybe none, and a NUL; it lasts until the generator's next call
    size_t bytes;
    size_t fed; // tokens that the model took in to choose this one
    pen_ending end;
} pen_piece;

// Generates one token. A stop token ends the reply and has no text. `sampler` is as for pen_model_feed.
PEN_API pen_status pen_generator_next(pen_generator *generator, const pen_sampler *sampler, pen_piece *piece,
                                      pen_error *err);

// Ends the reply's text: U+FFFD if it stopped inside a character, else "".
PEN_API const char *pen_generator_finish(pen_generator *generator);

#endif
