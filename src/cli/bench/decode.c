// penrose bench decode: the chip's time for one token of Llama-3.1-8B, beside what DRAM allows.
#include "base/arith.h"
#include "cli/bench/bench.h"
#include "cli/chip_time.h"
#include "penrose/model.h"

enum { POSITION = 128 };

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

// The first token also loads the kernels, which takes the chip under a ten-thousandth of its time.
static pen_status time_token(pen_device *device, pen_model *model, const char *name, json_t *rows, pen_error *err) {
    const char *kind;
    uint32_t token = 0;
    double start, end;
    PEN_TRY(cli_chip_time_kind(device, &kind, err));
    PEN_TRY(cli_chip_seconds(device, &start, err));
    PEN_TRY(pen_model_feed(model, &token, 1, NULL, &token, err));
    PEN_TRY(cli_chip_seconds(device, &end, err));
    double bytes = (double)pen_model_describe(model)->matrix_bytes;
    double least = bytes / (pen_device_describe(device)->banks * CLI_BANK_BYTES_PER_SECOND);
    return cli_table_add(rows,
                         json_pack("{s:s, s:s, s:f, s+:f, s:f}", "model", "Llama-3.1-8B", "weights", name, "weights_gb",
                                   bytes / 1e9, kind, "_tokens_per_s", 1 / (end - start), "dram_pct",
                                   100 * least / (end - start)),
                         err);
}

pen_status bench_decode_table(pen_device *device, json_t *rows, pen_error *err) {
    for (size_t i = 0; i < PEN_COUNT(variants); i++) {
        pen_model *model;
        PEN_TRY(pen_model_open_blank(device, llama_8b, &variants[i].precision, POSITION, &model, err));
        pen_status status = time_token(device, model, variants[i].name, rows, err);
        pen_model_close(model);
        PEN_TRY(status);
    }
    return PEN_OK;
}
