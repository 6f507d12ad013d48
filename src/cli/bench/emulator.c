// penrose bench emulator: the host's time for the project's own kernels, on one device or on two.
#include "base/arith.h"
#include "cli/bench/bench.h"
#include "cli/bench/workload.h"
#include "cli/progress.h"

#define MATMUL(m, k, n, format)                                              \
    WORK_MATMUL, {PEN_SHAPE(m, n), PEN_BF16}, {PEN_SHAPE(m, k), PEN_BF16}, { \
        PEN_SHAPE(k, n), format, PEN_STORE_TILE_COLUMNS                      \
    }
#define ROWS(op, rows, cols, second_rows)                                       \
    op, {PEN_SHAPE(rows, cols), PEN_BF16}, {PEN_SHAPE(rows, cols), PEN_BF16}, { \
        PEN_SHAPE(second_rows, cols), PEN_BF16                                  \
    }
#define ATTENTION(rows, keys)                                                               \
    WORK_ATTENTION, {PEN_SHAPE(rows, 2048), PEN_BF16}, {PEN_SHAPE(rows, 2048), PEN_BF16}, { \
        PEN_SHAPE(16, keys, 64), PEN_BF16                                                   \
    }

static const work_spec specs[] = {
    {"matmul 640x704x896, bfp8, hifi2", MATMUL(640, 704, 896, PEN_BFP8), {.fidelity = PEN_HIFI2}},
    {"matmul 500x600x700, bf16, hifi4", MATMUL(500, 600, 700, PEN_BF16), {.fidelity = PEN_HIFI4}},
    {"matmul 256x512x512, bf16, hifi4, one core", MATMUL(256, 512, 512, PEN_BF16), {.fidelity = PEN_HIFI4, .cores = 1}},
    {"matmul 1x4096x8192, bfp8, hifi2", MATMUL(1, 4096, 8192, PEN_BFP8), {.fidelity = PEN_HIFI2}},
    {"add 2048x2048", ROWS(WORK_ADD, 2048, 2048, 2048)},
    {"silu_multiply 2048x2048", ROWS(WORK_SILU_MULTIPLY, 2048, 2048, 2048)},
    {"rms_norm 4096x1024", ROWS(WORK_RMS_NORM, 4096, 1024, 1)},
    {"attention 128 rows, 32 heads, 256 keys", ATTENTION(128, 256)},
    {"attention 1 row, 32 heads, 4096 keys", ATTENTION(1, 4096)},
};

enum { OPTION_AGAINST = CLI_LONG_OPTION };

typedef struct {
    const char *names[2];
    bool json;
    pen_device *devices[2];
} comparison;

static error_t parse_option(int key, char *arg, struct argp_state *state) {
    comparison *job = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &job->names[0];
        state->child_inputs[1] = &job->json;
        return 0;
    case OPTION_AGAINST: job->names[1] = arg; return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp parser = {
    (const struct argp_option[]){{"against", OPTION_AGAINST, "NAME", 0, "A second device, such as ttsim:PATH"}, {0}},
    parse_option, NULL, "Times the ops by the host's clock, and compares the results of two devices.",
    (const struct argp_child[]){{&cli_device_argp}, {&cli_json_argp}, {0}}};

// The first run, which also loads the kernel, is not timed.
static pen_status measure(pen_device *device, const work_spec *spec, double *seconds, uint64_t *digest,
                          pen_error *err) {
    workload work;
    pen_status status = workload_open(device, spec, &work, err);
    if (status == PEN_OK)
        status = workload_run(&work, err);
    if (status == PEN_OK)
        status = bench_best_time(workload_run, &work, seconds, err);
    if (status == PEN_OK)
        status = workload_digest(&work, digest, err);
    workload_close(&work);
    return status;
}

static pen_status compare(comparison *job, json_t *rows, pen_error *err) {
    int devices = job->names[1] ? 2 : 1;
    for (int d = 0; d < devices; d++) {
        PEN_TRY(pen_device_open(job->names[d], &job->devices[d], err));
        fprintf(stderr, "%s %s\n", d ? "against" : "on", pen_device_describe(job->devices[d])->name);
    }
    for (size_t i = 0; i < PEN_COUNT(specs); i++) {
        double seconds[2];
        uint64_t digests[2];
        for (int d = 0; d < devices; d++)
            PEN_TRY(measure(job->devices[d], &specs[i], &seconds[d], &digests[d], err));
        json_t *row = json_pack("{s:s, s:f}", "work", specs[i].name, "ms", seconds[0] * 1e3);
        if (devices == 2)
            json_object_update_new(row, json_pack("{s:f, s:f, s:b}", "against_ms", seconds[1] * 1e3, "ratio",
                                                  seconds[1] / seconds[0], "same_bytes", digests[0] == digests[1]));
        PEN_TRY(cli_table_add(rows, row, err));
        cli_progress("Measuring", i + 1, PEN_COUNT(specs), 1, "ops");
    }
    return PEN_OK;
}

static pen_status compare_and_close(comparison *job, json_t *rows, pen_error *err) {
    pen_status status = compare(job, rows, err);
    pen_device_close(job->devices[0]);
    pen_device_close(job->devices[1]);
    return status;
}

pen_status bench_emulator_table(const char *device_name, json_t *rows, pen_error *err) {
    return compare_and_close(&(comparison){{device_name}}, rows, err);
}

pen_status cli_bench_emulator(int argc, char **argv, pen_error *err) {
    comparison job = {0};
    argp_parse(&parser, argc, argv, 0, NULL, &job);
    json_t *rows = json_array();
    return cli_table_finish(rows, job.json, compare_and_close(&job, rows, err), err);
}
