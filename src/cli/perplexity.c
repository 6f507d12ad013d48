// penrose perplexity
#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/clock.h"
#include "cli/files.h"
#include "cli/progress.h"
#include "cli/session.h"

enum { OPTION_LOGITS = CLI_LONG_OPTION };

typedef struct {
    cli_session session;
    const char *text_path, *logits_path;
    bool json;

    pen_tokens tokens;
    cli_output logits_file;
    size_t window_start, window_end, predicted;
    double surprise; // in nats, summed over the predicted tokens
} scoring;

static error_t parse_option(int key, char *arg, struct argp_state *state) {
    scoring *job = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &job->session;
        state->child_inputs[1] = &job->json;
        return 0;
    case 'f': job->text_path = arg; return 0;
    case OPTION_LOGITS: job->logits_path = arg; return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"file", 'f', "FILE", 0, "The text (default: standard input)"},
    {"logits", OPTION_LOGITS, "FILE", 0, "Write the logits after each token, as rows of little-endian fp32"},
    {0},
};

static const struct argp parser = {
    options, parse_option, NULL,
    "Measures how well a model predicts a text. A text longer than the context is cut into windows of that length, and "
    "every token but a window's first is predicted.\v" CLI_MODEL_HELP,
    (const struct argp_child[]){{&cli_session_argp}, {&cli_json_argp}, {0}}};

static double surprise_at(const float *logits, size_t count, uint32_t token) {
    float largest = logits[0];
    for (size_t i = 1; i < count; i++)
        largest = PEN_MAX(largest, logits[i]);
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += expf(logits[i] - largest);
    return log(total) - (logits[token] - largest);
}

static pen_status take_logits(void *context, size_t first, size_t count, const float *logits, pen_error *err) {
    scoring *job = context;
    size_t width = pen_model_describe(job->session.model)->vocabulary, next = job->window_start + first + 1;
    for (size_t row = 0; row < count && next + row < job->window_end; row++, job->predicted++)
        job->surprise += surprise_at(logits + row * width, width, job->tokens.ids[next + row]);
    cli_progress("Scoring", next - 1 + count, job->tokens.count, 1, "tokens");
    return cli_output_write(&job->logits_file, logits, count * width * sizeof *logits, err);
}

static pen_status read_tokens(scoring *job, pen_error *err) {
    cli_text text;
    PEN_TRY(cli_read_text(job->text_path, &text, err));
    pen_status status = cli_session_find(&job->session, false, err);
    if (status == PEN_OK)
        status = pen_tokenize(job->session.tokenizer, text.bytes, text.count, PEN_TOKENIZE_WRAP, &job->tokens, err);
    free(text.bytes);
    PEN_TRY(status);
    if (job->tokens.count < 2 || job->session.options.context == 1)
        return pen_fail(err, PEN_ERR_ARGUMENT, "perplexity needs a text and a context of at least 2 tokens");
    return PEN_OK;
}

static pen_status score(scoring *job, pen_error *err) {
    PEN_TRY(cli_protect_input(job->text_path, err));
    PEN_TRY(cli_output_open(job->logits_path, &job->logits_file, err));
    PEN_TRY(read_tokens(job, err));
    PEN_TRY(cli_session_load(&job->session, err));
    cli_session_announce(&job->session);
    pen_model *model = job->session.model;
    uint32_t context = pen_model_describe(model)->context;
    double start = pen_seconds();
    for (; job->window_start < job->tokens.count; job->window_start = job->window_end) {
        job->window_end = PEN_MIN(job->window_start + context, job->tokens.count);
        pen_model_rewind(model, 0);
        PEN_TRY(pen_model_score(model, job->tokens.ids + job->window_start, job->window_end - job->window_start,
                                take_logits, job, err));
    }
    double perplexity = exp(job->surprise / (double)job->predicted);
    if (!isfinite(perplexity))
        return pen_fail(err, PEN_ERR_RANGE, "the perplexity is %g: the model's logits have overflowed", perplexity);
    fprintf(stderr, "%zu tokens at %.3g tokens/s\n", job->tokens.count,
            (double)job->tokens.count / (pen_seconds() - start));
    if (job->json)
        return cli_print_json(json_pack("{s:f, s:I, s:I, s:I}", "perplexity", perplexity, "tokens",
                                        (json_int_t)job->tokens.count, "predicted", (json_int_t)job->predicted,
                                        "context", (json_int_t)context),
                              err);
    printf("%.4f\n", perplexity);
    return PEN_OK;
}

pen_status cli_perplexity(int argc, char **argv, pen_error *err) {
    scoring job = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &job);
    pen_status status = score(&job, err);
    status = cli_output_close(&job.logits_file, status, err);
    pen_tokens_free(&job.tokens);
    cli_session_close(&job.session);
    return status;
}
