// penrose bench matmuls: the chip's time for the usual products, beside the rooflines that limit them.
#include <math.h>

#include "base/arith.h"
#include "cli/bench/bench.h"
#include "cli/bench/workload.h"
#include "cli/chip_time.h"
#include "cli/progress.h"

enum { FLOPS_PER_CYCLE = 4096 }; // of one core, in one pass

// Each shape and format comes first with no options, as pen_matmul does it by default.
static const struct product {
    size_t m, k, n;
    pen_format format;
    pen_matmul_options options;
    pen_memory memory; // of the left operand and the output
} products[] = {
    {4160, 3520, 3520, PEN_BF16},
    {4160, 3520, 3520, PEN_BF16, {.fidelity = PEN_HIFI4, .bf16_sums = true}},
    {4160, 3520, 3520, PEN_BFP8},
    {4160, 3520, 3520, PEN_BFP8, {.fidelity = PEN_HIFI2}},
    {4160, 3520, 3520, PEN_BFP8, {.fidelity = PEN_HIFI2, .bf16_sums = true}},
    {4160, 3520, 3520, PEN_BFP8, {.fidelity = PEN_LOFI}},
    {4160, 3520, 3520, PEN_BFP8, {.fidelity = PEN_LOFI, .bf16_sums = true}},
    {640, 704, 704, PEN_BFP8, .memory = PEN_IN_L1},
    {640, 704, 704, PEN_BFP8, {.fidelity = PEN_HIFI2}, PEN_IN_L1},
    {640, 704, 704, PEN_BFP8, {.fidelity = PEN_HIFI2, .bf16_sums = true}, PEN_IN_L1},
    {1024, 1024, 1024, PEN_BFP8},
    {1024, 1024, 1024, PEN_BFP8, {.fidelity = PEN_HIFI2, .bf16_sums = true, .cores = 1}},
    {1024, 1024, 1024, PEN_BFP8, {.fidelity = PEN_HIFI2, .bf16_sums = true, .cores = 8}},
    {1000, 3000, 2500, PEN_BF16},
    {1000, 3000, 2500, PEN_BF16, {.fidelity = PEN_HIFI4, .bf16_sums = true}},
    {1000, 3000, 2500, PEN_BFP8},
    {1000, 3000, 2500, PEN_BFP8, {.fidelity = PEN_HIFI2, .bf16_sums = true}},
    {1, 4096, 11008, PEN_BF16},
    {1, 4096, 11008, PEN_BFP8},
    {1, 4096, 11008, PEN_BFP8, {.fidelity = PEN_HIFI2}},
};

static pen_status measure(pen_device *device, const struct product *p, json_t *rows, pen_error *err) {
    work_spec spec = {"matmul", WORK_MATMUL, .first = {.format = p->format, .memory = p->memory}, .matmul = p->options};
    workload_set_product(&spec, p->m, p->k, p->n);
    work_time time;
    PEN_TRY(workload_time(device, &spec, &time, err));
    const pen_chip_info *chip = pen_device_describe(device);
    uint32_t cores = PEN_MIN(p->options.cores ? p->options.cores : UINT32_MAX, chip->columns * chip->rows);
    pen_fidelity passes = p->options.fidelity ? p->options.fidelity : p->format == PEN_BFP8 ? PEN_HIFI2 : PEN_HIFI4;
    bool is_default = !p->options.fidelity && !p->options.bf16_sums && !p->options.cores;
    double flops = 2 * (double)p->m * (double)p->k * (double)p->n;
    double compute = flops * passes / (cores * (double)FLOPS_PER_CYCLE * chip->clock_mhz * 1e6);
    double dram = workload_dram_bytes(&spec) / (chip->banks * CLI_BANK_BYTES_PER_SECOND);
    json_t *row =
        json_pack("{s:o, s:s, s:b, s:s, s:s, s:s, s:i, s+:f, s+:f, s:s, s:f}", "shape",
                  json_sprintf("%zux%zux%zu", p->m, p->k, p->n), "format", pen_format_name(p->format), "default",
                  is_default, "fidelity", workload_fidelities[passes], "sums", p->options.bf16_sums ? "bf16" : "fp32",
                  "activations", p->memory == PEN_IN_L1 ? "L1" : "DRAM", "cores", cores, time.kind, "_us",
                  time.seconds * 1e6, time.kind, "_tflops", flops / time.seconds / 1e12, "roofline",
                  compute > dram ? "compute" : "DRAM", "roofline_pct", 100 * fmax(compute, dram) / time.seconds);
    return cli_table_add(rows, row, err);
}

pen_status bench_matmul_table(pen_device *device, json_t *rows, pen_error *err) {
    for (size_t i = 0; i < PEN_COUNT(products); i++) {
        PEN_TRY(measure(device, &products[i], rows, err));
        cli_progress("Measuring", i + 1, PEN_COUNT(products), 1, "products");
    }
    return PEN_OK;
}
