#include "cli/session.h"

#include <dirent.h>
#include <fnmatch.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "cli/files.h"
#include "cli/progress.h"
#include "penrose/hub.h"

enum { OPTION_FORMAT = CLI_LONG_OPTION, OPTION_CACHE, OPTION_CONTEXT };

static error_t parse_name(int key, char *arg, struct argp_state *state) {
    cli_session *session = state->input;
    if (key == ARGP_KEY_INIT)
        session->name = CLI_DEFAULT_MODEL;
    else if (key == ARGP_KEY_ARG && state->arg_num == 0)
        session->name = arg;
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

const struct argp cli_model_name_argp = {NULL, parse_name, "[MODEL]"};

pen_format cli_parse_weight_format(struct argp_state *state, const char *option, const char *text) {
    pen_format format = PEN_FP32;
    if (pen_format_parse(text, &format, NULL) != PEN_OK ||
        (format != PEN_BF16 && format != PEN_BFP8 && format != PEN_BFP4 && format != PEN_Q8_0 && format != PEN_Q4_0))
        argp_error(state, "%s takes bf16, bfp8, bfp4, q8_0 or q4_0, not \"%s\"", option, text);
    return format;
}

// As pen_model_open_without_weights takes them; 0 for any other name.
static pen_format find_mix(const char *name) {
    return !strcasecmp(name, "q4_k_m")   ? PEN_Q4_K
           : !strcasecmp(name, "q5_k_m") ? PEN_Q5_K
           : !strcasecmp(name, "q6_k")   ? PEN_Q6_K
                                         : 0;
}

static error_t parse_format(int key, char *arg, struct argp_state *state) {
    cli_session *session = state->input;
    pen_model_options *chosen = &session->options;
    if (key == OPTION_FORMAT && session->takes_mixes && find_mix(arg))
        chosen->format = find_mix(arg);
    else if (key == OPTION_FORMAT)
        chosen->format = cli_parse_weight_format(state, "--format", arg);
    else if (key != OPTION_CACHE)
        return ARGP_ERR_UNKNOWN;
    else if (pen_format_parse(arg, &chosen->cache_format, NULL) != PEN_OK ||
             (chosen->cache_format != PEN_BF16 && chosen->cache_format != PEN_BFP8))
        argp_error(state, "--kv-cache takes bf16 or bfp8, not \"%s\"", arg);
    return 0;
}

const struct argp cli_formats_argp = {
    (const struct argp_option[]){
        {"format", OPTION_FORMAT, "FORMAT", 0, "Of the weights on the device: " CLI_FORMATS_HELP},
        {"kv-cache", OPTION_CACHE, "FORMAT", 0,
         "Of the keys and values: bf16 (the default), or bfp8 for half the bytes"},
        {0}},
    parse_format};

static error_t parse_option(int key, char *arg, struct argp_state *state) {
    cli_session *session = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = state->child_inputs[2] = session;
        state->child_inputs[1] = &session->device_name;
        return 0;
    case OPTION_CONTEXT: session->options.context = cli_parse_count(state, "--context", arg, 1, UINT32_MAX); return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"context", OPTION_CONTEXT, "TOKENS", 0, "The most that the model sees at once (default: the model's own limit)"},
    {0},
};

static const struct argp_child children[] = {{&cli_model_name_argp}, {&cli_device_argp}, {&cli_formats_argp}, {0}};

const struct argp cli_session_argp = {options, parse_option, .children = children};

void cli_show_download(void *context, const char *file, uint64_t done, uint64_t total) {
    (void)context;
    char label[64];
    snprintf(label, sizeof label, "Downloading %s", file);
    cli_progress(label, done, total, 1e6, "MB");
}

static void show_loading(void *context, uint64_t done, uint64_t total) {
    (void)context;
    cli_progress("Loading the weights", done, total, 1e6, "MB");
}

static bool is_part_of_a_model(const char *name) {
    static const char *const patterns[] = {
        "config.json",           "generation_config.json",   "tokenizer.json",
        "tokenizer_config.json", "special_tokens_map.json",  "*.jinja",
        "*.safetensors",         "*.safetensors.index.json", "*-of-[0-9][0-9][0-9][0-9][0-9].gguf"};
    for (size_t i = 0; i < PEN_COUNT(patterns); i++)
        if (fnmatch(patterns[i], name, 0) == 0)
            return true;
    return false;
}

// A model that is one file may have its documents beside it.
pen_status cli_each_model_file(const char *model, cli_file_visitor *visit, void *context, pen_error *err) {
    char copy[PATH_MAX], path[2 * PATH_MAX];
    snprintf(copy, sizeof copy, "%s", model);
    const char *place = model;
    DIR *folder = opendir(place);
    if (!folder) {
        PEN_TRY(visit(context, model, err));
        folder = opendir(place = dirname(copy));
    }
    if (!folder)
        return PEN_OK;
    pen_status status = PEN_OK;
    for (const struct dirent *entry; status == PEN_OK && (entry = readdir(folder));) {
        snprintf(path, sizeof path, "%s/%s", place, entry->d_name);
        status = is_part_of_a_model(entry->d_name) ? visit(context, path, err) : PEN_OK;
    }
    closedir(folder);
    return status;
}

static pen_status protect(void *context, const char *path, pen_error *err) {
    (void)context;
    return cli_protect_input(path, err);
}

pen_status cli_session_resolve(cli_session *session, bool tokenizer_only, pen_error *err) {
    pen_hub_options hub = {.tokenizer_only = tokenizer_only, .progress = cli_show_download};
    PEN_TRY(pen_hub_resolve(session->name, &hub, &session->path, err));
    return cli_each_model_file(session->path, protect, NULL, err);
}

pen_status cli_session_find(cli_session *session, bool tokenizer_only, pen_error *err) {
    PEN_TRY(cli_session_resolve(session, tokenizer_only, err));
    return pen_tokenizer_open(session->path, &session->tokenizer, err);
}

pen_status cli_session_load(cli_session *session, pen_error *err) {
    PEN_TRY(pen_device_open(session->device_name, &session->device, err));
    session->options.progress = show_loading;
    return pen_model_open(session->device, session->path, &session->options, &session->model, err);
}

void cli_session_announce(const cli_session *session) {
    const pen_chip_info *chip = pen_device_describe(session->device);
    fprintf(stderr, "%s in %s on %s (%u cores, %u DRAM banks)\n", session->name,
            pen_format_name(pen_model_describe(session->model)->format), chip->name, chip->columns * chip->rows,
            chip->banks);
}

void cli_session_close(cli_session *session) {
    pen_model_close(session->model);
    pen_device_close(session->device);
    pen_tokenizer_close(session->tokenizer);
    free(session->path);
}
