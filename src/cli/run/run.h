// The parts of `penrose run`.
#ifndef PEN_CLI_RUN_H
#define PEN_CLI_RUN_H

#include "cli/files.h"
#include "cli/session.h"
#include "penrose/generator.h"

typedef struct {
    cli_session session;
    pen_chat *chat; // NULL for raw prompts
    pen_generator *generator;
    pen_sampler sampler;
    pen_request request;   // what every prompt comes with
    uint32_t limit;        // of tokens in one reply; 0 if -n is not given
    const char *chip_time; // under --timing, what kind of time the chip's is
    cli_output logits_file;
    float *logits;
} run_state;

pen_status run_prompt(run_state *run, const char *text, size_t bytes, pen_error *err);

// Streams the reply to the generator's last prompt, and then gives its figures.
pen_status run_reply(run_state *run, pen_error *err);

// Prints what is left of a reply's text, and ends its line.
pen_status run_end_reply(run_state *run, pen_error *err);

// Takes turns with the user on the terminal, until the input ends.
pen_status run_chat(run_state *run, pen_error *err);
bool run_is_command(const char *text, size_t bytes);

// Close the line editor even if opening it failed.
pen_status run_editor_open(pen_error *err);
void run_editor_close(void);

// The user's next turn, for the caller to free(), or NULL at the end of the input.
char *run_editor_read(void);

#endif
