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
static bool is_used(const char *layer, const char *stem, const char *kind, const pen_config *config) {
    if (*layer && strtoul(layer, NULL, 10) >= config->layers)
        return false;
    if (strcmp(kind, "weight") == 0)
        return config->architecture == PEN_ARCH_QWEN3 ||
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
    char layer[8] = "", stem[32] = "", kind[8] = "", *name;
    if (sscanf(weight->name, "blk.%7[0-9].%31[^.].%7s", layer, stem, kind) != 3)
        sscanf(weight->name, "%31[^.].%7s", stem, kind);
    const char *translated = translate_stem(stem, gpt2);
    if (!translated || !is_used(layer, stem, kind, config))
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s: the tensor %s is not supported in a %s model",
                        weight->file->path, weight->name, config->architecture_name);
    if (config->architecture == PEN_ARCH_LLAMA && (strcmp(stem, "attn_q") == 0 || strcmp(stem, "attn_k") == 0))
        PEN_TRY(mark_interleaved(weight, config, err));
    if ((*layer ? asprintf(&name, "%s.%s.%s.%s", gpt2 ? "transformer.h" : "model.layers", layer, translated, kind)
                : asprintf(&name, "%s.%s", translated, kind)) < 0)
        return pen_fail_no_memory(err);
    free(weight->name);
    weight->name = name;
    return PEN_OK;
}

pen_status pen_gguf_rename(pen_weight_table *table, const pen_config *config, pen_error *err) {
    for (size_t i = 0; i < table->count; i++)
        if (strcmp(table->weights[i].name, PEN_GGUF_ROPE_DIVISORS) != 0) // already in the config
            PEN_TRY(rename_weight(&table->weights[i], config, err));
    return PEN_OK;
}
