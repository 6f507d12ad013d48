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
    uint32_t limit;        // of tokens in one reply
    const char *chip_time; // under --timing, what kind of time the chip's is
    cli_output logits_file;
    float *logits;
} run_state;

// Streams the reply to the generator's last prompt, and then gives its figures.
pen_status run_reply(run_state *run, pen_error *err);

// Takes turns with the user on the terminal, until the input ends.
pen_status run_chat(run_state *run, pen_error *err);

#endif
