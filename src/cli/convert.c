// penrose convert
#include "penrose/convert.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "cli/progress.h"
#include "cli/session.h"
#include "cli/table.h"

enum { OPTION_FORMAT = CLI_LONG_OPTION, OPTION_TENSOR };

typedef struct {
    cli_session session;
    const char *output;
    pen_format format;
    PEN_ARRAY(pen_format_rule) rules;
    bool json;
    json_t *rows;
    uint64_t bytes;
} conversion;

static void add_rule(struct argp_state *state, conversion *job, char *text) {
    char *equals = strrchr(text, '=');
    if (!equals) {
        argp_error(state, "--tensor takes PATTERN=FORMAT, not \"%s\"", text);
    } else if (!PEN_ARRAY_GROW(&job->rules)) {
        argp_failure(state, CLI_EXIT_FAILED, ENOMEM, "--tensor");
    } else {
        *equals = '\0';
        job->rules.items[job->rules.count++] =
            (pen_format_rule){text, cli_parse_weight_format(state, "--tensor", equals + 1)};
    }
}

static error_t parse_option(int key, char *arg, struct argp_state *state) {
    conversion *job = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &job->session;
        state->child_inputs[1] = &job->json;
        return 0;
    case 'o': job->output = arg; return 0;
    case OPTION_FORMAT: job->format = cli_parse_weight_format(state, "--format", arg); return 0;
    case OPTION_TENSOR: add_rule(state, job, arg); return 0;
    case ARGP_KEY_END:
        if (!job->output || !*job->output)
            argp_error(state, "name the file to write with -o");
        return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option options[] = {
    {"output", 'o', "FILE", 0, "The file to write: safetensors, or for llama.cpp, a name that ends in .gguf"},
    {"format", OPTION_FORMAT, "FORMAT", 0, "Of the weights: " CLI_FORMATS_HELP},
    {"tensor", OPTION_TENSOR, "PATTERN=FORMAT", 0,
     "Another format for the tensors whose whole names match, as in '*.down_proj.weight=bf16'; the last match wins"},
    {0},
};

static const struct argp parser = {
    options, parse_option, NULL,
    "Rewrites a model as one file of ready tiles, which loads quickly on any board, and lists what rounding did to "
    "each tensor.\v" CLI_MODEL_HELP,
    (const struct argp_child[]){{&cli_model_name_argp}, {&cli_json_argp}, {0}}};

static void show_progress(void *context, uint64_t done, uint64_t total) {
    ((conversion *)context)->bytes = total;
    cli_progress("Converting", done, total, 1e6, "MB");
}

static pen_status add_row(void *context, const pen_tensor_report *report, pen_error *err) {
    json_t *row = json_pack("{ss sI sI ss sf sf}", "tensor", report->name, "rows", (json_int_t)report->rows, "cols",
                            (json_int_t)report->cols, "format", pen_format_name(report->format), "relative_error",
                            report->relative_error, "largest_error", report->largest_error);
    return cli_table_add(((conversion *)context)->rows, row, err);
}

static pen_status convert(conversion *job, pen_error *err) {
    PEN_TRY(cli_session_resolve(&job->session, false, err));
    pen_convert_options how = {{job->format, job->rules.items, job->rules.count}, show_progress, add_row, job};
    double start = pen_seconds();
    PEN_TRY(pen_model_convert(job->session.path, job->output, &how, err));
    fprintf(stderr, "%s: %.1f MB of weights in %.2f s\n", job->output, (double)job->bytes / 1e6, pen_seconds() - start);
    return PEN_OK;
}

pen_status cli_convert(int argc, char **argv, pen_error *err) {
    conversion job = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &job);
    job.rows = json_array();
    pen_status status = cli_table_finish(job.rows, job.json, convert(&job, err), err);
    free(job.rules.items);
    cli_session_close(&job.session);
    return status;
}
