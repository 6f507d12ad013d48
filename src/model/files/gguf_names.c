// The reverse of what llama.cpp's converter does to a checkpoint's tensors.
#include <stdlib.h>

#include "base/arith.h"
#include "model/files/gguf.h"
#include "model/files/json.h"

// Names without their ".weight" or ".bias", and those in a layer without their "blk.N.".
static const struct {
    const char *gguf, *llama, *gpt2;
} stems[] = {
    {"token_embd", "model.embed_tokens", "transformer.wte"},
    {"position_embd", NULL, "transformer.wpe"},
    {"output_norm", "model.norm", "transformer.ln_f"},
    {"output", "lm_head", "lm_head"},
    {"attn_norm", "input_layernorm", "ln_1"},
    {"attn_qkv", NULL, "attn.c_attn"},
    {"attn_q", "self_attn.q_proj", NULL},
    {"attn_k", "self_attn.k_proj", NULL},
    {"attn_v", "self_attn.v_proj", NULL},
    {"attn_q_norm", "self_attn.q_norm", NULL},
    {"attn_k_norm", "self_attn.k_norm", NULL},
    {"attn_output", "self_attn.o_proj", "attn.c_proj"},
    {"ffn_norm", "post_attention_layernorm", "ln_2"},
    {"ffn_gate", "mlp.gate_proj", NULL},
    {"ffn_up", "mlp.up_proj", "mlp.c_fc"},
    {"ffn_down", "mlp.down_proj", "mlp.c_proj"},
};

enum { OUTER_STEMS = 4 }; // the first rows, which are in no layer

// Whole names within a layer, of the tensors that only some models have.
typedef struct {
    const char *gguf, *name;
} layer_name;

static const layer_name expert_names[] = {
    {"ffn_gate_inp.weight", "mlp.gate.weight"},
    {"ffn_gate_exps.weight", "mlp.experts.gate_proj.weight"},
    {"ffn_up_exps.weight", "mlp.experts.up_proj.weight"},
    {"ffn_down_exps.weight", "mlp.experts.down_proj.weight"},
    {0},
};

static const layer_name qwen3_5_names[] = {
    {"post_attention_norm.weight", "post_attention_layernorm.weight"},
    {"attn_qkv.weight", "linear_attn.in_proj_qkv.weight"},
    {"attn_gate.weight", "linear_attn.in_proj_z.weight"},
    {"ssm_alpha.weight", "linear_attn.in_proj_a.weight"},
    {"ssm_beta.weight", "linear_attn.in_proj_b.weight"},
    {"ssm_conv1d.weight", "linear_attn.conv1d.weight"},
    {"ssm_dt.bias", "linear_attn.dt_bias"},
    {"ssm_a", "linear_attn.A_log"},
    {"ssm_norm.weight", "linear_attn.norm.weight"},
    {"ssm_out.weight", "linear_attn.out_proj.weight"},
    {0},
};

static const char *translate_rare(const char *name, const pen_config *config) {
    const layer_name *row = config->architecture == PEN_ARCH_QWEN3_5 ? qwen3_5_names
                            : config->experts.count                  ? expert_names
                                                                     : NULL;
    while (row && row->gguf && strcmp(row->gguf, name) != 0)
        row++;
    return row ? row->name : NULL;
}

static const char *translate_stem(const char *stem, bool gpt2) {
    for (size_t i = 0; i < PEN_COUNT(stems); i++)
        if (strcmp(stem, stems[i].gguf) == 0)
            return gpt2 ? stems[i].gpt2 : stems[i].llama;
    return NULL;
}

// llama.cpp turns neighbouring elements of a Llama head where transformers turns its two halves, and stores the rows
// of Q and K to suit. A bias is one row, whose elements are in that order.
static pen_status mark_interleaved(pen_weight *weight, const pen_config *config, pen_error *err) {
    bool bias = weight->rows == 1;
    if (bias && weight->storage->quantization)
        return pen_weight_refuse_type(weight, err);
    size_t outputs = bias ? weight->cols : weight->rows;
    if (outputs % config->head_dim)
        return pen_fail(err, PEN_ERR_FORMAT, "%s: the %zu outputs of %s do not make heads of %u", weight->file->path,
                        outputs, weight->name, config->head_dim);
    weight->interleaved_rows = config->head_dim;
    return PEN_OK;
}

// llama.cpp applies whatever tensors a file has, so one that the forward pass would leave out must be refused.
static bool is_used(const char *stem, const char *kind, const pen_config *config) {
    if (config->experts.count && pen_has_prefix(stem, "ffn_") && strcmp(stem, "ffn_norm") != 0)
        return false;
    if (strcmp(kind, "weight") == 0)
        return config->architecture == PEN_ARCH_QWEN3 || config->architecture == PEN_ARCH_QWEN3_5 ||
               (strcmp(stem, "attn_q_norm") != 0 && strcmp(stem, "attn_k_norm") != 0);
    if (strcmp(kind, "bias") != 0)
        return false;
    if (pen_has_suffix(stem, "_norm"))
        return config->architecture == PEN_ARCH_GPT2;
    if (strcmp(stem, "attn_output") == 0)
        return config->output_bias;
    return pen_has_prefix(stem, "attn_") ? config->qkv_bias : pen_has_prefix(stem, "ffn_") && config->mlp_bias;
}

static pen_status rename_weight(pen_weight *weight, const pen_config *config, pen_error *err) {
    bool gpt2 = config->architecture == PEN_ARCH_GPT2;
    char layer[8] = "", stem[32] = "", kind[8] = "";
    int prefix = 0;
    sscanf(weight->name, "blk.%7[0-9].%n", layer, &prefix);
    bool is_in_pass = strtoul(layer, NULL, 10) < config->layers;
    if (!is_in_pass && config->architecture == PEN_ARCH_QWEN3_5) // a block that predicts further tokens
        return PEN_OK;
    const char *rare = prefix && is_in_pass ? translate_rare(weight->name + prefix, config) : NULL;
    if (rare)
        return pen_weight_rename(weight, err, "model.layers.%s.%s", layer, rare);
    sscanf(weight->name + prefix, "%31[^.].%7s", stem, kind);
    const char *translated = translate_stem(stem, gpt2);
    if (!translated || !is_in_pass || !is_used(stem, kind, config))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s: the tensor %s is not supported in a %s model",
                        weight->file->path, weight->name, config->architecture_name);
    bool interleaves = config->architecture == PEN_ARCH_LLAMA || config->architecture == PEN_ARCH_GRANITE;
    if (interleaves && (strcmp(stem, "attn_q") == 0 || strcmp(stem, "attn_k") == 0))
        PEN_TRY(mark_interleaved(weight, config, err));
    if (!prefix)
        return pen_weight_rename(weight, err, "%s.%s", translated, kind);
    return pen_weight_rename(weight, err, "%s.%s.%s.%s", gpt2 ? "transformer.h" : "model.layers", layer, translated,
                             kind);
}

pen_status pen_gguf_rename(pen_weight_table *table, const pen_config *config, pen_error *err) {
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(table->weights[i].name, PEN_GGUF_ROPE_DIVISORS) != 0) // already in the config
            PEN_TRY(rename_weight(&table->weights[i], config, err));
    return PEN_OK;
}

static pen_status visit_stem(const pen_config *config, size_t stem, const char *gguf_prefix, const char *prefix,
                             pen_gguf_name_visitor *visit, void *context, pen_error *err) {
    static const char *const kinds[] = {"weight", "bias"};
    const char *translated = config->architecture == PEN_ARCH_GPT2 ? stems[stem].gpt2 : stems[stem].llama;
    for (size_t i = 0; translated && i < PEN_COUNT(kinds); i++) {
        char gguf_name[64], name[96];
        snprintf(gguf_name, sizeof gguf_name, "%s%s.%s", gguf_prefix, stems[stem].gguf, kinds[i]);
        snprintf(name, sizeof name, "%s%s.%s", prefix, translated, kinds[i]);
        if (is_used(stems[stem].gguf, kinds[i], config))
            PEN_TRY(visit(context, gguf_name, name, err));
    }
    return PEN_OK;
}

pen_status pen_gguf_each_name(const pen_config *config, pen_gguf_name_visitor *visit, void *context, pen_error *err) {
    for (size_t stem = 0; stem < OUTER_STEMS; stem++)
        PEN_TRY(visit_stem(config, stem, "", "", visit, context, err));
    for (uint32_t layer = 0; layer < config->layers; layer++) {
        char gguf_prefix[16], prefix[32];
        snprintf(gguf_prefix, sizeof gguf_prefix, "blk.%u.", layer);
        snprintf(prefix, sizeof prefix, "%s.%u.",
                 config->architecture == PEN_ARCH_GPT2 ? "transformer.h" : "model.layers", layer);
        for (size_t stem = OUTER_STEMS; stem < PEN_COUNT(stems); stem++)
            PEN_TRY(visit_stem(config, stem, gguf_prefix, prefix, visit, context, err));
    }
    return PEN_OK;
}
