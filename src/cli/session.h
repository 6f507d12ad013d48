// A model as the commands use it: its files, its tokenizer, and the device that it runs on.
#ifndef PEN_CLI_SESSION_H
#define PEN_CLI_SESSION_H

#include "cli/command.h"
#include "penrose/model.h"
#include "penrose/tokenizer.h"

#define CLI_DEFAULT_MODEL "HuggingFaceTB/SmolLM2-135M-Instruct"
#define CLI_MODEL_HELP \
    "MODEL is a name on the Hugging Face Hub, a folder or a GGUF file (default: " CLI_DEFAULT_MODEL ")."
#define CLI_FORMATS_HELP "bf16, bfp8, bfp4, q8_0 or q4_0 (default: a quantized GGUF file's own, and else bfp8)"

// Start it as {0}.
typedef struct {
    const char *name, *device_name;
    pen_model_options options;
    bool takes_mixes; // --format may name one of llama.cpp's, since the model has no weights
    char *path;
    pen_tokenizer *tokenizer;
    pen_device *device;
    pen_model *model;
} cli_session;

// Child parsers, whose input is a cli_session: for MODEL alone, for its formats, and for both with where to run it.
extern const struct argp cli_model_name_argp, cli_formats_argp, cli_session_argp;

// The value of an option that gives the weights' format, or else a usage error.
pen_format cli_parse_weight_format(struct argp_state *state, const char *option, const char *text);

// The `progress` of pen_hub_options.
void cli_show_download(void *context, const char *file, uint64_t done, uint64_t total);

// Visits the path of each file that a model, given as a folder or a file, may be read from.
typedef pen_status cli_file_visitor(void *context, const char *path, pen_error *err);
pen_status cli_each_model_file(const char *model, cli_file_visitor *visit, void *context, pen_error *err);

// Each finds or downloads the files, and the second opens the tokenizer too.
pen_status cli_session_resolve(cli_session *session, bool tokenizer_only, pen_error *err);
pen_status cli_session_find(cli_session *session, bool tokenizer_only, pen_error *err);

// Then opens the device and loads the model.
pen_status cli_session_load(cli_session *session, pen_error *err);

// Says on standard error what runs where.
void cli_session_announce(const cli_session *session);

void cli_session_close(cli_session *session);

#endif
