// penrose bench matmul: the chip's time for one product.
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "cli/bench/bench.h"
#include "cli/bench/workload.h"
#include "cli/chip_time.h"
#include "cli/session.h"

enum { OPTION_SHAPE = CLI_LONG_OPTION, OPTION_FORMAT, OPTION_FIDELITY, OPTION_SUMS, OPTION_CORES, OPTION_L1 };
enum { DEFAULT_SIDE = 1024 };

const char *const workload_fidelities[] = {[PEN_LOFI] = "lofi",
                                           [PEN_HIFI2] = "hifi2",
                                           [PEN_HIFI3] = "hifi3",
                                           [PEN_HIFI4] = "hifi4",
                                           [PEN_FIDELITY_WEIGHTS] = "weights",
                                           [PEN_FIDELITY_IEEE] = "ieee"};

void workload_set_product(work_spec *spec, size_t m, size_t k, size_t n) {
    pen_format format = spec->first.format;
    pen_memory memory = spec->first.memory;
    spec->first = (pen_tensor_spec){PEN_SHAPE(m, k), format, .memory = memory};
    spec->second = (pen_tensor_spec){PEN_SHAPE(k, n), format, PEN_STORE_TILE_COLUMNS};
    spec->out = (pen_tensor_spec){PEN_SHAPE(m, n), format, .memory = memory};
}

static void parse_shape(struct argp_state *state, char *text, work_spec *spec) {
    size_t sides[3];
    bench_parse_shape(state, text, "MxKxN", sides, PEN_COUNT(sides));
    workload_set_product(spec, sides[0], sides[1], sides[2]);
}

static pen_fidelity parse_fidelity(struct argp_state *state, const char *text) {
    for (pen_fidelity fidelity = PEN_LOFI; fidelity <= PEN_FIDELITY_IEEE; fidelity++)
        if (strcmp(text, workload_fidelities[fidelity]) == 0)
            return fidelity;
    argp_error(state, "--fidelity takes lofi, hifi2, hifi3, hifi4, weights or ieee, not \"%s\"", text);
    return PEN_HIFI4;
}

static error_t parse_product(int key, char *arg, struct argp_state *state) {
    work_spec *spec = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        *spec = (work_spec){"matmul", WORK_MATMUL, .first.format = PEN_BF16,
                            .matmul = {.fidelity = PEN_HIFI4, .bf16_sums = true}};
        workload_set_product(spec, DEFAULT_SIDE, DEFAULT_SIDE, DEFAULT_SIDE);
        return 0;
    case OPTION_SHAPE: parse_shape(state, arg, spec); return 0;
    case OPTION_FORMAT:
        spec->out.format = spec->first.format = spec->second.format =
            strcmp(arg, "fp32") == 0 ? PEN_FP32 : cli_parse_weight_format(state, "--format", arg);
        return 0;
    case OPTION_FIDELITY: spec->matmul.fidelity = parse_fidelity(state, arg); return 0;
    case OPTION_SUMS:
        if (strcmp(arg, "bf16") != 0 && strcmp(arg, "fp32") != 0)
            argp_error(state, "--sums takes bf16 or fp32, not \"%s\"", arg);
        spec->matmul.bf16_sums = strcmp(arg, "bf16") == 0;
        return 0;
    case OPTION_CORES: spec->matmul.cores = cli_parse_count(state, "--cores", arg, 1, UINT32_MAX); return 0;
    case ARGP_KEY_END: spec->matmul.bf16_sums &= spec->matmul.fidelity != PEN_FIDELITY_IEEE; return 0;
    case OPTION_L1: spec->first.memory = spec->out.memory = PEN_IN_L1; return 0;
    default: return ARGP_ERR_UNKNOWN;
    }
}

static const struct argp_option product_options[] = {
    {"shape", OPTION_SHAPE, "MxKxN", 0, "An MxK matrix times a KxN one (default: 1024x1024x1024)"},
    {"format", OPTION_FORMAT, "FORMAT", 0, "Of all three matrices: fp32, bf16 (the default), bfp8 or bfp4"},
    {"fidelity", OPTION_FIDELITY, "NAME", 0,
     "lofi, hifi2, hifi3, hifi4 (the default), weights, or ieee, which has fp32 sums"},
    {"sums", OPTION_SUMS, "FORMAT", 0,
     "bf16 (the default), as in the vendor's benchmark; or fp32, as the ops default to"},
    {"cores", OPTION_CORES, "N", 0, "Use the largest rectangle of at most N cores, and not the planner's choice"},
    {"l1", OPTION_L1, NULL, 0, "Keep the left matrix and the output in L1, and not in DRAM"},
    {0},
};

const struct argp workload_matmul_argp = {product_options, parse_product};

static pen_status report(const bench_request *asked, const char *device, work_time time, pen_error *err) {
    const work_spec *spec = asked->own;
    size_t m = spec->first.shape[0], k = spec->first.shape[1], n = spec->second.shape[1];
    const char *kind = time.kind, *format = pen_format_name(spec->first.format);
    const char *fidelity = workload_fidelities[spec->matmul.fidelity], *sums = spec->matmul.bf16_sums ? "bf16" : "fp32";
    double us = time.seconds * 1e6, tflops = 2e-12 * (double)m * (double)k * (double)n / time.seconds;
    if (!asked->json) {
        printf("%zux%zux%zu, %s, %s, %s sums, on %s: %.2f us and %.1f TFLOP/s, %s\n", m, k, n, format, fidelity, sums,
               device, us, tflops, kind);
        return PEN_OK;
    }
    return cli_print_json(json_pack("{s:s, s:[I,I,I], s:s, s:s, s:s, s+:f, s+:f}", "device", device, "shape",
                                    (json_int_t)m, (json_int_t)k, (json_int_t)n, "format", format, "fidelity", fidelity,
                                    "sums", sums, kind, "_us", us, kind, "_tflops", tflops),
                          err);
}

pen_status cli_bench_matmul(int argc, char **argv, pen_error *err) {
    work_spec spec;
    bench_request asked = {&spec};
    bench_parse(argc, argv, &workload_matmul_argp,
                "Times a matrix product by the chip's clock, with its dispatch. The emulator models that time.",
                &asked);
    pen_device *device;
    work_time time;
    cli_want_chip_time();
    PEN_TRY(pen_device_open(asked.device_name, &device, err));
    pen_status status = workload_time(device, &spec, &time, err);
    if (status == PEN_OK)
        status = report(&asked, pen_device_describe(device)->name, time, err);
    pen_device_close(device);
    return status;
}
