// penrose run
#include "cli/run/run.h"

#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "cli/chip_time.h"
#include "penrose/ops.h"

enum {
    OPTION_RAW = CLI_LONG_OPTION,
    OPTION_SYSTEM,
    OPTION_VAR,
    OPTION_STOP,
    OPTION_TEMP,
    OPTION_TOP_K,
    OPTION_TOP_P,
    OPTION_MIN_P,
    OPTION_REPEAT_PENALTY,
    OPTION_SEED,
    OPTION_TIMING,
    OPTION_LOGITS
};
enum { MAX_TEMPERATURE = 1000, MAX_PENALTY = 1000, MAX_STOPS = 64, NOT_GIVEN = -1 };

typedef struct {
    run_state run;
    const char *prompt, *system, *logits_path;
    bool timing, raw;
    double temperature, top_p, min_p, penalty;
    int64_t top_k, seed;
    json_t *variables;
    const char *stops[MAX_STOPS];
} request;

// VALUE is JSON, Python's spelling of a constant, or else a string.
static void add_variable(struct argp_state *state, request *asked, const char *setting) {
    size_t name_bytes = strcspn(setting, "=");
    const char *text = setting + name_bytes + (setting[name_bytes] == '=');
    json_t *value = strcmp(text, "True") == 0    ? json_true()
                    : strcmp(text, "False") == 0 ? json_false()
                    : strcmp(text, "None") == 0  ? json_null()
                                                 : json_loads(text, JSON_DECODE_ANY, NULL);
    if (!value && (*text == '[' || *text == '{'))
        argp_error(state, "--var %.*s has damaged JSON", (int)name_bytes, setting);
    if (!asked->variables)
        asked->variables = json_object();
    if (!name_bytes || !setting[name_bytes] ||
        json_object_setn_new(asked->variables, setting, name_bytes, value ? value : json_string(text)) != 0)
        argp_error(state, "--var takes NAME=VALUE, in UTF-8");
}

static void add_stop(struct argp_state *state, request *asked, const char *text) {
    if (!*text || asked->run.request.stop_count == MAX_STOPS)
        argp_error(state, "--stop takes a text that is not empty, at most %d times", MAX_STOPS);
    asked->stops[asked->run.request.stop_count++] = text;
    asked->run.request.stops = asked->stops;
}

static error_t parse_option(int key, char *arg, struct argp_state *state) {
    request *asked = state->input;
    switch (key) {
    case ARGP_KEY_INIT: state->child_inputs[0] = &asked->run.session; return 0;
    case 'p': asked->prompt = arg; return 0;
    case 'n': asked->run.limit = cli_parse_count(state, "-n", arg, 1, UINT32_MAX); return 0;
    case OPTION_RAW: asked->raw = true; return 0;
    case OPTION_SYSTEM: asked->system = arg; return 0;
    case OPTION_VAR: add_variable(state, asked, arg); return 0;
    case OPTION_STOP: add_stop(state, asked, arg); return 0;
    case OPTION_TEMP: asked->temperature = cli_parse_real(state, "--temp", arg, 0, MAX_TEMPERATURE); return 0;
    case OPTION_TOP_K: asked->top_k = cli_parse_count(state, "--top-k", arg, 0, PEN_MAX_SAMPLING_TOP_K); return 0;
    case OPTION_TOP_P: asked->top_p = cli_parse_real(state, "--top-p", arg, 1e-6, 1); return 0;
    case OPTION_MIN_P: asked->min_p = cli_parse_real(state, "--min-p", arg, 0, 1); return 0;
    case OPTION_REPEAT_PENALTY:
        asked->penalty = cli_parse_real(state, "--repeat-penalty", arg, 1e-3, MAX_PENALTY);
        return 0;
    case OPTION_SEED: asked->seed = cli_parse_count(state, "--seed", arg, 0, UINT32_MAX); return 0;
    case OPTION_TIMING: asked->timing = true; return 0;
    case OPTION_LOGITS: asked->logits_path = arg; return 0;
    case ARGP_KEY_END:
        if (asked->raw && (asked->system || asked->variables))
            argp_error(state, "%s needs the chat format that --raw leaves out", asked->system ? "--system" : "--var");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"prompt", 'p', "TEXT", 0, "One prompt (default: a chat on a terminal, else standard input)"},
    {"tokens", 'n', "COUNT", 0, "The most in a reply (default: the model's limit, or 512)"},
    {"raw", OPTION_RAW, NULL, 0, "Continue the prompt as it is, with no chat format"},
    {"system", OPTION_SYSTEM, "TEXT", 0, "The system prompt (default: the chat template's)"},
    {"var", OPTION_VAR, "NAME=VALUE", 0, "A variable for the chat template, such as enable_thinking=false"},
    {"stop", OPTION_STOP, "TEXT", 0, "End a reply before this text; may be given several times"},
    {"timing", OPTION_TIMING, NULL, 0, "Also give the speed by the chip's clock, which the emulator models"},
    {"logits", OPTION_LOGITS, "FILE", 0, "Write a row of little-endian fp32 for each generated token"},
    {NULL, 0, NULL, 0, "Sampling; the defaults come from the model's generation_config.json:"},
    {"temp", OPTION_TEMP, "T", 0, "The temperature; 0 takes the likeliest token"},
    {"top-k", OPTION_TOP_K, "K", 0, "Draw from the K likeliest tokens; 0 for all"},
    {"top-p", OPTION_TOP_P, "P", 0, "And from the fewest of those that have the probability P"},
    {"min-p", OPTION_MIN_P, "P", 0, "And from those that are at least P times as likely as the likeliest"},
    {"repeat-penalty", OPTION_REPEAT_PENALTY, "R", 0, "Above 1, makes the tokens in the context less likely"},
    {"seed", OPTION_SEED, "S", 0, "Makes the draws repeatable (default: a random one)"},
    {0},
};

static const struct argp parser = {options, parse_option, NULL,
                                   "Chats with a language model, or answers one prompt.\v" CLI_MODEL_HELP,
                                   (const struct argp_child[]){{&cli_session_argp}, {0}}};

static void announce_sampling(const pen_sampler *sampler) {
    fprintf(stderr, "sampling with --temp %g --top-k %u --top-p %g", sampler->temperature, sampler->top_k,
            sampler->top_p);
    if (sampler->min_p > 0)
        fprintf(stderr, " --min-p %g", sampler->min_p);
    if (sampler->repetition_penalty > 0 && sampler->repetition_penalty != 1)
        fprintf(stderr, " --repeat-penalty %g", sampler->repetition_penalty);
    fprintf(stderr, " --seed %u\n", sampler->seed);
}

static void choose_sampler(request *asked) {
    pen_sampler *sampler = &asked->run.sampler;
    *sampler = pen_model_default_sampler(asked->run.session.model);
    if (asked->temperature != NOT_GIVEN)
        sampler->temperature = (float)asked->temperature;
    if (asked->top_k != NOT_GIVEN)
        sampler->top_k = (uint32_t)asked->top_k;
    if (asked->top_p != NOT_GIVEN)
        sampler->top_p = (float)asked->top_p;
    if (asked->min_p != NOT_GIVEN)
        sampler->min_p = (float)asked->min_p;
    if (asked->penalty != NOT_GIVEN)
        sampler->repetition_penalty = (float)asked->penalty;
    if (asked->seed != NOT_GIVEN || getentropy(&sampler->seed, sizeof sampler->seed) != 0)
        sampler->seed = (uint32_t)asked->seed;
    if (sampler->temperature > 0)
        announce_sampling(sampler);
    else if (asked->top_k != NOT_GIVEN || asked->top_p != NOT_GIVEN || asked->min_p != NOT_GIVEN)
        fputs("--top-k, --top-p and --min-p have no effect at the temperature 0\n", stderr);
}

static pen_status give_prompt(request *asked, pen_error *err) {
    if (asked->prompt)
        return run_prompt(&asked->run, asked->prompt, strlen(asked->prompt), err);
    cli_text text;
    PEN_TRY(cli_read_text(NULL, &text, err));
    pen_status status =
        text.count ? run_prompt(&asked->run, text.bytes, text.count, err)
                   : pen_fail(err, PEN_ERR_ARGUMENT, "standard input is empty: give a prompt there, or with -p");
    free(text.bytes);
    return status;
}

static pen_status converse(request *asked, pen_error *err) {
    run_state *run = &asked->run;
    cli_session *session = &run->session;
    bool chatting = !asked->prompt && isatty(STDIN_FILENO);
    PEN_TRY(cli_output_open(asked->logits_path, &run->logits_file, err));
    PEN_TRY(cli_session_find(session, false, err));
    if (!asked->raw)
        PEN_TRY(pen_chat_open(session->path, session->tokenizer, asked->system, &run->chat, err));
    if (asked->timing)
        cli_want_chip_time();
    PEN_TRY(cli_session_load(session, err));
    if (asked->timing)
        PEN_TRY(cli_chip_time_kind(session->device, &run->chip_time, err));
    PEN_TRY(pen_generator_open(session->model, session->tokenizer, run->chat, &run->generator, err));
    if (!chatting)
        PEN_TRY(give_prompt(asked, err));
    cli_session_announce(session);
    choose_sampler(asked);
    return chatting ? run_chat(run, err) : run_reply(run, err);
}

pen_status cli_run(int argc, char **argv, pen_error *err) {
    request asked = {.temperature = NOT_GIVEN,
                     .top_p = NOT_GIVEN,
                     .min_p = NOT_GIVEN,
                     .penalty = NOT_GIVEN,
                     .top_k = NOT_GIVEN,
                     .seed = NOT_GIVEN};
    argp_parse(&parser, argc, argv, 0, NULL, &asked);
    run_state *run = &asked.run;
    char *variables = json_dumps(asked.variables, 0);
    run->request.variables = variables;
    pen_status status = asked.variables && !variables ? pen_fail_no_memory(err) : converse(&asked, err);
    free(variables);
    json_decref(asked.variables);
    status = cli_output_close(&run->logits_file, status, err);
    free(run->logits);
    pen_generator_close(run->generator);
    pen_chat_close(run->chat);
    cli_session_close(&run->session);
    return status;
}
