// penrose bench attention: the chip's time for attention alone, beside what DRAM allows.
#include <math.h>

#include "base/arith.h"
#include "cli/bench/bench.h"
#include "cli/bench/workload.h"
#include "cli/chip_time.h"

static const struct {
    const char *name;
    size_t batches, queries, keys, heads, key_heads, width;
    pen_memory memory;
    bool masked;       // by a row for each sequence
    bool large_scores; // so that all are computed exactly
} cases[] = {
    {"MiniLM 8x128, in L1", 8, 128, 128, 12, 12, 32, PEN_IN_L1},
    {"MiniLM 8x128, in L1, masked", 8, 128, 128, 12, 12, 32, PEN_IN_L1, true},
    {"ViT-base 1x197, in L1", 1, 197, 197, 12, 12, 64, PEN_IN_L1},
    {"BERT-base 8x384", 8, 384, 384, 12, 12, 64},
    {"BERT-base 8x384, large scores", 8, 384, 384, 12, 12, 64, .large_scores = true},
    {"Llama-3.1-8B, 1 query, 4096 keys", 1, 1, 4096, 32, 8, 128},
};

pen_status bench_attention_table(pen_device *device, json_t *rows, pen_error *err) {
    enum { LARGE = 16 };
    for (size_t i = 0; i < PEN_COUNT(cases); i++) {
        const __typeof__(*cases) *c = &cases[i];
        pen_tensor_spec queries = {PEN_SHAPE(c->batches, c->queries, c->heads * c->width), PEN_BF16,
                                   .memory = c->memory};
        pen_tensor_spec keys = {PEN_SHAPE(c->batches, c->keys, c->key_heads * c->width), PEN_BF16, .memory = c->memory};
        work_spec spec = {
            c->name,
            WORK_DOT_PRODUCT_ATTENTION,
            queries,
            queries,
            keys,
            .third = keys,
            .attention = {.scale = (c->large_scores ? LARGE : 1) / sqrtf((float)c->width), .heads = c->heads}};
        if (c->masked)
            spec.mask = (pen_tensor_spec){PEN_SHAPE(c->batches, 1, 1, c->keys), PEN_BF16, .memory = c->memory};
        work_time time;
        PEN_TRY(workload_time(device, &spec, &time, err));
        size_t values = 2 * c->batches * c->width * (c->queries * c->heads + c->keys * c->key_heads);
        double bytes = c->memory == PEN_IN_DRAM ? (double)values * sizeof(uint16_t) : 0;
        double least = bytes / (pen_device_describe(device)->banks * CLI_BANK_BYTES_PER_SECOND);
        PEN_TRY(cli_table_add(rows,
                              json_pack("{s:s, s+:f, s:f, s:o}", "attention", c->name, time.kind, "_us",
                                        time.seconds * 1e6, "dram_pct", 100 * least / time.seconds, "sfpu_pct",
                                        time.has_load ? json_real(100 * time.sfpu_share) : json_null()),
                              err));
    }
    return PEN_OK;
}
