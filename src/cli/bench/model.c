// penrose bench model: a language model's speed by the chip's clock, and the memory that it takes, without its weights.
#include <string.h>

#include "base/arith.h"
#include "cli/bench/bench.h"
#include "cli/chip_time.h"
#include "cli/session.h"
#include "penrose/hub.h"
#include "penrose/model_time.h"

enum { OPTION_POSITION = CLI_LONG_OPTION, OPTION_PROMPT, OPTION_ALL_LAYERS };
enum { USUAL_TOKENS = 128, MAX_TOKENS = 1 << 24 };

typedef struct {
    cli_session session;
    pen_model_workload work;
    bool has_position, has_prompt;
} request;

static json_t *rate(double tokens, double seconds) {
    return tokens ? json_real(tokens / seconds) : json_null();
}

// What DRAM's roofline allows counts the matrices and the KV cache.
static double dram_pct(pen_device *device, const pen_model *model, const pen_model_times *times) {
    double least = (double)(pen_model_describe(model)->matrix_bytes + times->cache_bytes) /
                   (pen_device_describe(device)->banks * CLI_BANK_BYTES_PER_SECOND);
    return 100 * least / times->token_seconds;
}

// A card is quick enough to run every layer.
static pen_status time_on_chip(pen_device *device, pen_model *model, pen_model_workload work, const char **kind,
                               pen_model_times *times, pen_error *err) {
    PEN_TRY(cli_chip_time_kind(device, kind, err));
    work.all_layers |= strcmp(*kind, "measured") == 0;
    return pen_model_time(model, &work, times, err);
}

// Any model.

static error_t parse_option(int key, char *arg, struct argp_state *state) {
    request *asked = state->input;
    switch (key) {
    case ARGP_KEY_INIT: state->child_inputs[0] = state->child_inputs[1] = &asked->session; return 0;
    case OPTION_POSITION:
        asked->work.position = cli_parse_count(state, "--position", arg, 0, MAX_TOKENS);
        asked->has_position = true;
        return 0;
    case OPTION_PROMPT:
        asked->work.prompt_tokens = cli_parse_count(state, "--prompt", arg, 0, MAX_TOKENS);
        asked->has_prompt = true;
        return 0;
    case OPTION_ALL_LAYERS: asked->work.all_layers = true; return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp model_argp = {
    (const struct argp_option[]){
        {"position", OPTION_POSITION, "COUNT", 0, "Tokens in the context when a token is generated (default: 128)"},
        {"prompt", OPTION_PROMPT, "COUNT", 0, "Tokens in the prompt that is timed, or 0 for none (default: 128)"},
        {"all-layers", OPTION_ALL_LAYERS, NULL, 0, "Run every layer, and do not extrapolate from the first few"},
        {0}},
    parse_option, .children = (const struct argp_child[]){{&cli_model_name_argp}, {&cli_formats_argp}, {0}}};

static pen_status open_model(request *asked, uint64_t *device_bytes, pen_error *err) {
    cli_session *session = &asked->session;
    pen_model_workload *work = &asked->work;
    pen_hub_options hub = {.settings_only = true, .progress = cli_show_download};
    PEN_TRY(pen_hub_resolve(session->name, &hub, &session->path, err));
    cli_want_chip_time();
    PEN_TRY(pen_device_open(session->device_name, &session->device, err));
    uint64_t room = pen_device_free_bytes(session->device);
    session->options.context = PEN_MAX(work->position + 1, work->prompt_tokens);
    PEN_TRY(pen_model_open_without_weights(session->device, session->path, &session->options, &session->model, err));
    *device_bytes = room - pen_device_free_bytes(session->device);
    uint32_t context = pen_model_describe(session->model)->context; // which may be too short for the defaults
    if (!asked->has_position)
        work->position = PEN_MIN(work->position, context - 1);
    if (!asked->has_prompt)
        work->prompt_tokens = PEN_MIN(work->prompt_tokens, context);
    return PEN_OK;
}

static void print_text(const request *asked, const char *kind, const pen_model_times *times, double device_gb) {
    const cli_session *session = &asked->session;
    const pen_model_workload *work = &asked->work;
    const pen_model_info *info = pen_model_describe(session->model);
    printf("Generating at position %u: %.1f tokens/s, %s, which is %.0f%% of DRAM's roofline\n", work->position,
           1 / times->token_seconds, kind, dram_pct(session->device, session->model, times));
    if (work->prompt_tokens)
        printf("A prompt of %u tokens: %.0f tokens/s, %s\n", work->prompt_tokens,
               work->prompt_tokens / times->prompt_seconds, kind);
    printf("It fits: %.3g GB with a context of %u tokens. `penrose run` would give it a context of %u.\n", device_gb,
           info->context, times->default_context);
}

static pen_status measure(request *asked, bool json, pen_error *err) {
    const cli_session *session = &asked->session;
    const pen_model_workload *work = &asked->work;
    const char *kind;
    uint64_t device_bytes;
    pen_model_times times;
    PEN_TRY(open_model(asked, &device_bytes, err));
    cli_session_announce(session);
    PEN_TRY(time_on_chip(session->device, session->model, *work, &kind, &times, err));
    const pen_model_info *info = pen_model_describe(session->model);
    double device_gb = (double)device_bytes / 1e9;
    if (times.layers_run < info->layers)
        fprintf(stderr, "extrapolated from %u of its %u layers; --all-layers runs them all\n", times.layers_run,
                info->layers);
    if (!json) {
        print_text(asked, kind, &times, device_gb);
        return PEN_OK;
    }
    return cli_print_json(
        json_pack("{s:s, s:s, s:i, s:i, s+:f, s+:o, s:f, s:f, s:f, s:I, s:i, s:i}", "architecture", info->architecture,
                  "format", pen_format_name(info->format), "position", work->position, "prompt", work->prompt_tokens,
                  kind, "_tokens_per_s", 1 / times.token_seconds, kind, "_prompt_tokens_per_s",
                  rate(work->prompt_tokens, times.prompt_seconds), "dram_pct",
                  dram_pct(session->device, session->model, &times), "device_gb", device_gb, "matrices_gb",
                  (double)info->matrix_bytes / 1e9, "default_context", (json_int_t)times.default_context, "layers",
                  info->layers, "layers_run", times.layers_run),
        err);
}

pen_status cli_bench_model(int argc, char **argv, pen_error *err) {
    request asked = {.session.takes_mixes = true, .work = {USUAL_TOKENS, USUAL_TOKENS}};
    bench_request common = {&asked};
    bench_parse(argc, argv, &model_argp,
                "Tells how fast a language model runs by the chip's clock, which the emulator models, and how much of "
                "the device's memory it takes. It needs no weights: a folder with only config.json will do, and from "
                "the Hub it fetches only the settings, or else the GGUF file that is named. With settings alone, "
                "--format may also be one of llama.cpp's mixes: q4_k_m, q5_k_m or q6_k.\v" CLI_MODEL_HELP,
                &common);
    asked.session.device_name = common.device_name;
    pen_status status = measure(&asked, common.json, err);
    cli_session_close(&asked.session);
    return status;
}

// The usual model, for `penrose bench` and `penrose bench decode`.

static const char llama_8b[] = "{\"model_type\": \"llama\", \"num_hidden_layers\": 32, \"hidden_size\": 4096,"
                               " \"intermediate_size\": 14336, \"num_attention_heads\": 32, \"num_key_value_heads\": 8,"
                               " \"vocab_size\": 128256, \"max_position_embeddings\": 8192, \"rms_norm_eps\": 1e-5}";

static const pen_format_rule narrow_mlp[] = {{"*.gate_proj.weight", PEN_BFP4}, {"*.up_proj.weight", PEN_BFP4}};

static const struct {
    const char *name;
    pen_precision precision;
} variants[] = {
    {"bfp8", {PEN_BFP8}},
    {"bfp8, gate and up bfp4", {PEN_BFP8, narrow_mlp, PEN_COUNT(narrow_mlp)}},
};

static pen_status add_row(pen_device *device, pen_model *model, size_t variant, json_t *rows, pen_error *err) {
    const char *kind;
    pen_model_times times;
    PEN_TRY(time_on_chip(device, model, (pen_model_workload){USUAL_TOKENS}, &kind, &times, err));
    return cli_table_add(rows,
                         json_pack("{s:s, s:s, s:b, s:f, s+:f, s:f}", "model", "Llama-3.1-8B", "weights",
                                   variants[variant].name, "default", variant == 0, "weights_gb",
                                   (double)pen_model_describe(model)->matrix_bytes / 1e9, kind, "_tokens_per_s",
                                   1 / times.token_seconds, "dram_pct", dram_pct(device, model, &times)),
                         err);
}

pen_status bench_decode_table(pen_device *device, json_t *rows, pen_error *err) {
    for (size_t i = 0; i < PEN_COUNT(variants); i++) {
        pen_model *model;
        PEN_TRY(pen_model_open_blank(device, llama_8b, &variants[i].precision, USUAL_TOKENS, &model, err));
        pen_status status = add_row(device, model, i, rows, err);
        pen_model_close(model);
        PEN_TRY(status);
    }
    return PEN_OK;
}
