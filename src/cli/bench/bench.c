// penrose bench
#include "cli/bench/bench.h"

#include <math.h>
#include <stdlib.h>

#include "base/arith.h"
#include "base/clock.h"
#include "cli/chip_time.h"

static const double BUDGET_SECONDS = 0.5;

pen_status bench_best_time(bench_action *action, void *context, double *seconds, pen_error *err) {
    double best = INFINITY, now = pen_seconds(), end = now + BUDGET_SECONDS;
    do {
        double start = now;
        PEN_TRY(action(context, err));
        now = pen_seconds();
        best = fmin(best, now - start);
    } while (now < end);
    *seconds = best;
    return PEN_OK;
}

float *bench_values(size_t count) {
    float *values = reallocarray(NULL, count, sizeof *values);
    uint64_t state = count;
    for (size_t i = 0; values && i < count; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u; // Knuth's MMIX
        values[i] = (float)((int16_t)(state >> 48) + (int16_t)(state >> 32) + (int16_t)(state >> 16)) / 32768;
    }
    return values;
}

static error_t parse_request(int key, char *arg, struct argp_state *state) {
    (void)arg;
    bench_request *asked = state->input;
    if (key != ARGP_KEY_INIT)
        return ARGP_ERR_UNKNOWN;
    state->child_inputs[0] = &asked->device_name;
    state->child_inputs[1] = &asked->json;
    if (asked->own)
        state->child_inputs[2] = asked->own;
    return 0;
}

void bench_parse(int argc, char **argv, const struct argp *own, const char *help, bench_request *asked) {
    const struct argp parser = {NULL, parse_request, NULL, help,
                                (const struct argp_child[]){{&cli_device_argp}, {&cli_json_argp}, {own}, {0}}};
    argp_parse(&parser, argc, argv, 0, NULL, asked);
}

void bench_parse_shape(struct argp_state *state, char *text, const char *form, size_t *sides, size_t count) {
    enum { MAX_SIDE = 1 << 20 };
    char *end = text;
    for (size_t i = 0; i < count; i++, end++) {
        sides[i] = strtoull(end, &end, 10);
        if (sides[i] < 1 || sides[i] > MAX_SIDE || *end != (i + 1 < count ? 'x' : '\0'))
            argp_error(state, "--shape takes %s, each from 1 to %d, not \"%s\"", form, MAX_SIDE, text);
    }
}

// Those by the host's clock come first: the others turn the cycle model on.
static const struct {
    const char *name, *heading;
    bench_table *fill;
    bench_chip_table *fill_on_chip;
} tables[] = {
    {"formats", "Tile conversions on the host, in percent of memcpy's speed", bench_formats_table},
    {"emulator", "The host's time for the ops", bench_emulator_table},
    {"ops", "Element-wise and row-wise ops from DRAM, by the chip's clock", bench_ops_table},
    {"matmuls", "Matrix products, by the chip's clock", NULL, bench_matmul_table},
    {"attention", "Attention, by the chip's clock", NULL, bench_attention_table},
    {"graphs", "Programs of several ops, by the chip's clock; compiling them, by the host's", NULL, bench_graphs_table},
    {"dispatch", "From one op to the next, by the chip's clock", NULL, bench_dispatch_table},
    {"decode", "One token at position 128, with blank weights, by the chip's clock", NULL, bench_decode_table},
};

static pen_status fill_table(size_t index, const char *device_name, json_t *rows, pen_error *err) {
    if (tables[index].fill)
        return tables[index].fill(device_name, rows, err);
    pen_device *device;
    cli_want_chip_time();
    PEN_TRY(pen_device_open(device_name, &device, err));
    pen_status status = tables[index].fill_on_chip(device, rows, err);
    pen_device_close(device);
    return status;
}

// A table that takes no options of its own. `argv[0]` ends with its name.
static pen_status bench_one(int argc, char **argv, pen_error *err) {
    size_t index = 0;
    while (strcmp(tables[index].name, strrchr(argv[0], ' ') + 1) != 0)
        index++;
    bench_request asked = {0};
    bench_parse(argc, argv, NULL, tables[index].heading, &asked);
    json_t *rows = json_array();
    return cli_table_finish(rows, asked.json, fill_table(index, asked.device_name, rows, err), err);
}

// Text is printed as it comes, and JSON as one object at the end.
static pen_status run_table(const bench_request *asked, size_t index, json_t *all, pen_error *err) {
    json_t *rows = json_array();
    pen_status status = fill_table(index, asked->device_name, rows, err);
    if (asked->json)
        return json_object_set_new(all, tables[index].name, rows) == 0 ? status : pen_fail_no_memory(err);
    if (status == PEN_OK)
        printf("%s%s\n", index ? "\n" : "", tables[index].heading);
    PEN_TRY(cli_table_finish(rows, false, status, err));
    return cli_flush(err);
}

static pen_status bench_all(int argc, char **argv, pen_error *err) {
    bench_request asked = {0};
    bench_parse(argc, argv, NULL, "Runs every benchmark on its usual cases.", &asked);
    json_t *all = json_object();
    pen_status status = PEN_OK;
    for (size_t i = 0; status == PEN_OK && i < PEN_COUNT(tables); i++)
        status = run_table(&asked, i, all, err);
    if (status == PEN_OK && asked.json)
        return cli_print_json(all, err);
    json_decref(all);
    return status;
}

pen_status cli_bench(int argc, char **argv, pen_error *err) {
    static const cli_entry benchmarks[] = {
        {"all", bench_all, "Run all of the others on their usual cases (the default)"},
        {"emulator", cli_bench_emulator, "Time the ops on a device, beside another such as ttsim"},
        {"matmul", cli_bench_matmul, "Time a matrix product on the chip, which the emulator models"},
        {"ops", cli_bench_ops, "The same for element-wise ops, norms and softmax, beside their rooflines"},
        {"matmuls", bench_one, "The same for the usual products, beside their rooflines"},
        {"attention", bench_one, "The same for attention in encoders, and over a long cache"},
        {"graphs", bench_one, "The same for programs of several ops, with the time to compile them"},
        {"dispatch", bench_one, "The same for an op that does nothing on every core"},
        {"model", cli_bench_model, "The same for a language model, and whether it fits; it needs no weights"},
        {"decode", bench_one, "The same for a token of Llama-3.1-8B"},
        {"formats", cli_bench_formats, "Time the host's tile conversions, beside memcpy"},
    };
    // With no name, or with options alone, it is the first.
    bool unnamed = argc < 2 || (argv[1][0] == '-' && strcmp(argv[1], "--help") != 0 && strcmp(argv[1], "-h") != 0);
    return unnamed ? benchmarks[0].run(argc, argv, err)
                   : cli_dispatch(benchmarks, PEN_COUNT(benchmarks), argc, argv, err);
}
