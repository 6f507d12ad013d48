// Shows what the model layer makes of a model's files, for the Python tests to compare with reference packages.
// Results go to standard output as JSON or raw little-endian numbers. A failure is one line and the exit status 1.
//
//     probe resolve MODEL [tokenizer-only]       the local path; progress on standard error
//     probe config PATH
//     probe templates PATH
//     probe tensor PATH NAME ROWS COLS [STEP]    fp32 or 16-bit values, read STEP rows at a time
//     probe tokenize PATH FLAGS                  a JSON list of texts -> a list of lists of ids
//     probe decode PATH                          a JSON list of ids -> the text of each, and of the end
//     probe chat PATH [SYSTEM]                   a JSON list of the user's turns -> the ids of each
//     probe time PATH FILE                       CPU seconds to load the tokenizer and to tokenize FILE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/arith.h"
#include "model/files/checkpoint.h"
#include "model/files/document.h"
#include "model/files/json.h"
#include "penrose/chat.h"
#include "penrose/hub.h"

static pen_error err;
static volatile int cancelled;

static void check(pen_status status) {
    if (status == PEN_OK)
        return;
    fprintf(stderr, "error: %s\n", err.message);
    exit(1);
}

static void print(json_t *json) {
    json_dumpf(json, stdout, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(json);
}

static json_t *ids_to_json(const uint32_t *ids, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(ids[i]));
    return list;
}

// In place of the C library's, so that tests can add up the pauses between retries and need not wait.
int usleep(useconds_t useconds) {
    fprintf(stderr, "progress: pause %u\n", useconds);
    return 0;
}

static void on_interrupt(int number) {
    cancelled = number;
}

static void on_progress(void *context, const char *file, uint64_t done_bytes, uint64_t total_bytes) {
    fprintf(context, "progress: %s %zu %zu\n", file, (size_t)done_bytes, (size_t)total_bytes);
}

static void resolve(char **args) {
    signal(SIGINT, on_interrupt);
    signal(SIGXFSZ, SIG_IGN);
    pen_hub_options options = {
        .tokenizer_only = args[1] != NULL, .progress = on_progress, .context = stderr, .cancel = &cancelled};
    char *path;
    check(pen_hub_resolve(args[0], &options, &path, &err));
    print(json_string(path));
    free(path);
}

static void config(char **args) {
    pen_config c;
    check(pen_config_read(args[0], &c, &err));
    json_t *frequencies = json_array();
    for (uint32_t i = 0; i < c.head_dim / 2; i++)
        json_array_append_new(frequencies, json_real(c.rope_frequencies[i]));
    print(json_pack("{ss si si si si si si si si sf sb s[bbb] so so sf sf si sf sf sI si si}", "architecture",
                    c.architecture_name, "layers", c.layers, "hidden", c.hidden, "intermediate", c.intermediate,
                    "vocabulary", c.vocabulary, "heads", c.heads, "kv_heads", c.kv_heads, "head_dim", c.head_dim,
                    "context", c.context, "epsilon", c.norm_epsilon, "tied", c.tied_embeddings, "biases", c.qkv_bias,
                    c.output_bias, c.mlp_bias, "rope", frequencies, "stop",
                    ids_to_json(c.stop_tokens, c.stop_token_count), "temperature", c.temperature, "top_p", c.top_p,
                    "top_k", c.top_k, "min_p", c.min_p, "penalty", c.repetition_penalty, "window",
                    (json_int_t)c.penalty_window, "max_new_tokens", c.max_new_tokens, "max_length", c.max_length));
}

static void templates(char **args) {
    json_t *json;
    check(pen_document_read(args[0], PEN_DOC_CHAT_TEMPLATE, &json, &err));
    print(json);
}

static void write_matrix(const pen_matrix *matrix) {
    size_t bytes = matrix->format == PEN_FP32 ? 4 : 2;
    size_t run = matrix->col_stride == 1 ? matrix->cols : 1;
    for (size_t row = 0; row < matrix->rows; row++)
        for (size_t col = 0; col < matrix->cols; col += run)
            fwrite((char *)matrix->data + (row * matrix->row_stride + col * matrix->col_stride) * bytes, bytes, run,
                   stdout);
}

static void tensor(char **args) {
    size_t rows = strtoul(args[2], NULL, 10), step = args[4] ? strtoul(args[4], NULL, 10) : PEN_TILE;
    static pen_checkpoint *checkpoint;
    const pen_weight *weight;
    check(pen_checkpoint_open(args[0], &checkpoint, &err));
    check(pen_checkpoint_expect(checkpoint, args[1], rows, strtoul(args[3], NULL, 10), &weight, &err));
    pen_read_buffer buffer = {0};
    for (size_t first = 0; first < rows; first += step) {
        pen_matrix matrix;
        check(pen_weight_read(weight, first, PEN_MIN(step, rows - first), &buffer, &matrix, &err));
        write_matrix(&matrix);
    }
    pen_read_buffer_free(&buffer);
    pen_checkpoint_close(checkpoint);
}

// Static, so that leaving on a failure is no leak.
static pen_tokenizer *tokenizer;
static pen_chat *conversation;
static json_t *inputs, *outputs;

static void start_text_command(const char *path) {
    check(pen_tokenizer_open(path, &tokenizer, &err));
    inputs = json_loadf(stdin, JSON_ALLOW_NUL, NULL);
    outputs = json_array();
}

static void encode_inputs(unsigned flags) {
    pen_tokens tokens = {0};
    for (size_t i = 0; i < json_array_size(inputs); i++, tokens.count = 0) {
        const char *text = json_string_value(json_array_get(inputs, i));
        size_t bytes = json_string_length(json_array_get(inputs, i));
        check(conversation ? pen_chat_turn(conversation, i == 0, text, bytes, &tokens, &err)
                           : pen_tokenize(tokenizer, text, bytes, flags, &tokens, &err));
        json_array_append_new(outputs, ids_to_json(tokens.ids, tokens.count));
    }
    pen_tokens_free(&tokens);
    print(outputs);
}

static void tokenize(char **args) {
    start_text_command(args[0]);
    encode_inputs((unsigned)strtoul(args[1], NULL, 10));
}

static void chat(char **args) {
    start_text_command(args[0]);
    check(pen_chat_open(args[0], tokenizer, args[1], &conversation, &err));
    encode_inputs(0);
}

static void decode(char **args) {
    start_text_command(args[0]);
    pen_decoder *decoder;
    check(pen_decoder_open(tokenizer, &decoder, &err));
    for (size_t i = 0, bytes; i < json_array_size(inputs); i++) {
        const char *text = pen_decoder_push(decoder, (uint32_t)json_integer_value(json_array_get(inputs, i)), &bytes);
        json_t *string = json_stringn(text, bytes); // NULL unless it is UTF-8
        json_array_append_new(outputs, string ? string : json_null());
    }
    json_array_append_new(outputs, json_string(pen_decoder_finish(decoder)));
    pen_decoder_close(decoder);
    print(outputs);
}

static void time_tokenizer(char **args) {
    pen_file *file;
    char *text;
    pen_tokens tokens = {0};
    check(pen_file_open(args[1], &file, &err));
    check(pen_text_read(file, 0, file->bytes, &text, &err));
    clock_t start = clock();
    check(pen_tokenizer_open(args[0], &tokenizer, &err));
    clock_t loaded = clock();
    check(pen_tokenize(tokenizer, text, file->bytes, 0, &tokens, &err));
    print(json_pack("[ffi]", (double)(loaded - start) / CLOCKS_PER_SEC, (double)(clock() - loaded) / CLOCKS_PER_SEC,
                    (int)tokens.count));
    pen_tokens_free(&tokens);
    free(text);
    pen_file_close(file);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        int arguments;
        void (*run)(char **args);
    } commands[] = {{"resolve", 1, resolve}, {"config", 1, config},      {"templates", 1, templates},
                    {"tensor", 4, tensor},   {"tokenize", 2, tokenize},  {"decode", 1, decode},
                    {"chat", 1, chat},       {"time", 2, time_tokenizer}};
    for (size_t i = 0; i < PEN_COUNT(commands); i++) {
        if (argc >= 2 + commands[i].arguments && strcmp(argv[1], commands[i].name) == 0) {
            commands[i].run(argv + 2);
            return 0;
        }
    }
    fputs("usage: see the top of tests/model/probe.c\n", stderr);
    return 2;
}
