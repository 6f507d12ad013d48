// penrose run
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "cli/files.h"
#include "cli/session.h"
#include "penrose/chat.h"

enum { OPTION_RAW = CLI_LONG_OPTION, OPTION_TEMP, OPTION_LOGITS, DEFAULT_TOKENS = 512 };

typedef struct {
    cli_session session;
    const char *prompt_text, *logits_path;
    uint32_t limit;
    bool raw;

    pen_chat *chat; // NULL for a raw prompt
    pen_tokens prompt;
    pen_decoder *decoder;
    cli_output logits_file;
    float *logits;
} run;

static error_t parse_option(int key, char *arg, struct argp_state *state) {
    run *job = state->input;
    char *end;
    switch (key) {
    case ARGP_KEY_INIT: state->child_inputs[0] = &job->session; return 0;
    case 'p': job->prompt_text = arg; return 0;
    case 'n': job->limit = cli_parse_count(state, "-n", arg, 1, UINT32_MAX); return 0;
    case OPTION_RAW: job->raw = true; return 0;
    case OPTION_LOGITS: job->logits_path = arg; return 0;
    case OPTION_TEMP:
        if (strtod(arg, &end) != 0 || end == arg || *end)
            argp_error(state, "--temp takes only 0, the greedy choice");
        return 0;
    case ARGP_KEY_END:
        if (!job->prompt_text && isatty(STDIN_FILENO))
            argp_error(state, "give a prompt with -p, or through a pipe");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"prompt", 'p', "TEXT", 0, "The prompt (default: standard input)"},
    {"tokens", 'n', "COUNT", 0, "Generate at most this many (default: 512)"},
    {"raw", OPTION_RAW, NULL, 0, "Continue the prompt as it is, with no chat format"},
    {"temp", OPTION_TEMP, "T", 0, "0, the default, takes the likeliest token"},
    {"logits", OPTION_LOGITS, "FILE", 0, "Write a row of little-endian fp32 for each generated token"},
    {0},
};

static const struct argp parser = {options, parse_option, NULL,
                                   "Answers a prompt with a language model.\v" CLI_MODEL_HELP,
                                   (const struct argp_child[]){{&cli_session_argp}, {0}}};

static pen_status tokenize_prompt(run *job, const char *text, size_t bytes, pen_error *err) {
    const cli_session *session = &job->session;
    if (job->raw)
        return pen_tokenize(session->tokenizer, text, bytes, PEN_TOKENIZE_WRAP, &job->prompt, err);
    PEN_TRY(pen_chat_open(session->path, session->tokenizer, NULL, &job->chat, err));
    return pen_chat_turn(job->chat, true, text, bytes, &job->prompt, err);
}

static pen_status read_prompt(run *job, pen_error *err) {
    if (job->prompt_text)
        return tokenize_prompt(job, job->prompt_text, strlen(job->prompt_text), err);
    cli_text text;
    PEN_TRY(cli_read_text(NULL, &text, err));
    pen_status status = tokenize_prompt(job, text.bytes, text.count, err);
    free(text.bytes);
    return status;
}

static pen_status save_logits(run *job, pen_error *err) {
    if (!job->logits_path)
        return PEN_OK;
    size_t bytes = pen_model_describe(job->session.model)->vocabulary * sizeof *job->logits;
    if (!job->logits && !(job->logits = malloc(bytes)))
        return pen_fail_no_memory(err);
    PEN_TRY(pen_model_logits(job->session.model, job->logits, err));
    return cli_output_write(&job->logits_file, job->logits, bytes, err);
}

static bool ends_reply(const run *job, uint32_t token) {
    return pen_model_stops_at(job->session.model, token) || (job->chat && token == pen_chat_end_token(job->chat));
}

static pen_status print_token(run *job, uint32_t token, pen_error *err) {
    size_t bytes;
    const char *text = pen_decoder_push(job->decoder, token, &bytes);
    fwrite(text, 1, bytes, stdout);
    return cli_flush(err);
}

static pen_status generate(run *job, pen_error *err) {
    pen_model *model = job->session.model;
    const pen_model_info *info = pen_model_describe(model);
    uint32_t token, count = 1;
    const char *ending = NULL;
    double start = pen_seconds();
    PEN_TRY(pen_model_feed(model, job->prompt.ids, job->prompt.count, &token, err));
    double first = pen_seconds();
    for (;; count++) {
        PEN_TRY(save_logits(job, err));
        if (ends_reply(job, token))
            break;
        PEN_TRY(print_token(job, token, err));
        ending = count == job->limit ? "the limit of -n" : info->position == info->context ? "a full context" : NULL;
        if (ending)
            break;
        PEN_TRY(pen_model_feed(model, &token, 1, &token, err));
    }
    double last = pen_seconds();
    puts(pen_decoder_finish(job->decoder));
    PEN_TRY(cli_flush(err));
    fprintf(stderr, "prompt: %zu tokens in %.2f s; reply: %u tokens", job->prompt.count, first - start, count);
    if (count > 1)
        fprintf(stderr, " at %.3g tokens/s", (count - 1) / (last - first));
    fprintf(stderr, "%s%s\n", ending ? ", ended by " : "", ending ? ending : "");
    return PEN_OK;
}

static pen_status answer(run *job, pen_error *err) {
    cli_session *session = &job->session;
    PEN_TRY(cli_output_open(job->logits_path, &job->logits_file, err));
    PEN_TRY(cli_session_find(session, false, err));
    PEN_TRY(read_prompt(job, err));
    if (!job->prompt.count)
        return pen_fail(err, PEN_ERR_ARGUMENT, "the prompt is empty");
    PEN_TRY(pen_decoder_open(session->tokenizer, &job->decoder, err));
    PEN_TRY(cli_session_load(session, err));
    uint32_t context = pen_model_describe(session->model)->context;
    if (job->prompt.count > context)
        return pen_fail(err, PEN_ERR_RANGE, "the prompt has %zu tokens, and the context holds %u", job->prompt.count,
                        context);
    cli_session_announce(session);
    return generate(job, err);
}

pen_status cli_run(int argc, char **argv, pen_error *err) {
    run job = {.limit = DEFAULT_TOKENS};
    argp_parse(&parser, argc, argv, 0, NULL, &job);
    pen_status status = answer(&job, err);
    status = cli_output_close(&job.logits_file, status, err);
    free(job.logits);
    pen_decoder_close(job.decoder);
    pen_tokens_free(&job.prompt);
    pen_chat_close(job.chat);
    cli_session_close(&job.session);
    return status;
}
