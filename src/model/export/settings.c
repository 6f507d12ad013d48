// A model's settings and its defaults for decoding, as GGUF's keys.
#include <math.h>

#include "model/export/export.h"

static pen_status refuse(const char *what, pen_error *err) {
    return pen_fail(err, PEN_ERR_UNSUPPORTED,
                    "Penrose cannot write %s to a GGUF file; name a GGUF file that llama.cpp's own converter made",
                    what);
}

// NULL if it cannot be written.
static const char *name_architecture(const pen_config *config) {
    static const char *const names[][2] = {
        {"llama", "llama"}, {"mistral", "llama"}, {"qwen2", "qwen2"}, {"qwen3", "qwen3"}, {"gpt2", "gpt2"}};
    for (size_t i = 0; i < PEN_COUNT(names); i++)
        if (strcmp(config->architecture_name, names[i][0]) == 0)
            return names[i][1];
    return NULL;
}

// llama.cpp takes scaled frequencies as a tensor of divisors, but only for a Llama.
static void find_divisors(const pen_config *config, pen_export_rope *rope) {
    const double rounding = 1e-4;
    *rope = (pen_export_rope){0};
    for (uint32_t i = 0; i < config->rotary_dim / 2; i++) {
        double divisor = pow(config->rope_base, -2.0 * i / config->rotary_dim) / config->rope_frequencies[i];
        bool is_scaled = fabs(divisor - 1) > rounding;
        rope->divisors[i] = is_scaled ? (float)divisor : 1;
        rope->count = is_scaled ? config->rotary_dim / 2 : rope->count;
    }
}

static pen_status check(const pen_config *config, const char *architecture, const pen_export_rope *rope,
                        pen_error *err) {
    if (!architecture)
        return refuse(config->architecture_name, err);
    bool is_llama = strcmp(architecture, "llama") == 0;
    if (config->rotary_dim && (config->rope_magnitude != 1 || (rope->count && !is_llama)))
        return refuse("this model's RoPE scaling", err);
    for (uint32_t layer = 0; layer < config->layers; layer++)
        if (config->window_layers[layer])
            return refuse("a sliding window", err);
    if (config->architecture == PEN_ARCH_QWEN3 && (config->qkv_bias || config->output_bias))
        return refuse("Qwen3's attention_bias", err);
    return config->unsupported_filter ? refuse(config->unsupported_filter, err) : PEN_OK;
}

static json_t *shape_of(const pen_config *config) {
    json_t *keys = json_pack("{si si si si si}", "block_count", config->layers, "context_length", config->context, //
                             "embedding_length", config->hidden, "feed_forward_length", config->intermediate,      //
                             "attention.head_count", config->heads);
    json_t *more = config->architecture == PEN_ARCH_GPT2
                       ? json_pack("{sf}", "attention.layer_norm_epsilon", (double)config->norm_epsilon)
                       : json_pack("{sf si si si si sf}",                                            //
                                   "attention.layer_norm_rms_epsilon", (double)config->norm_epsilon, //
                                   "attention.head_count_kv", config->kv_heads,                      //
                                   "attention.key_length", config->head_dim,                         //
                                   "attention.value_length", config->head_dim,                       //
                                   "rope.dimension_count", config->rotary_dim,                       //
                                   "rope.freq_base", (double)config->rope_base);
    if (json_object_update_new(keys, more) == 0)
        return keys;
    json_decref(keys);
    return NULL;
}

// Every filter is stated, since llama.cpp's own defaults are not off.
static json_t *sampling_of(const pen_config *config) {
    return json_pack("{sf si sf sf sf si}", "temp", (double)config->temperature, "top_k", config->top_k, //
                     "top_p", (double)config->top_p, "min_p", (double)config->min_p,                     //
                     "penalty_repeat", (double)config->repetition_penalty,                               //
                     "penalty_last_n", PEN_MIN(config->penalty_window, config->context));
}

// Takes the reference to `keys`.
static pen_status add_under(json_t *metadata, const char *prefix, json_t *keys, pen_error *err) {
    const char *key;
    json_t *value;
    int failed = !keys;
    json_object_foreach(keys, key, value) {
        char name[128];
        snprintf(name, sizeof name, "%s.%s", prefix, key);
        failed |= json_object_set(metadata, name, value);
    }
    json_decref(keys);
    return failed ? pen_fail_no_memory(err) : PEN_OK;
}

pen_status pen_export_settings(const pen_config *config, json_t *metadata, pen_export_rope *rope, pen_error *err) {
    const char *architecture = name_architecture(config);
    find_divisors(config, rope);
    PEN_TRY(check(config, architecture, rope, err));
    PEN_TRY(add_under(metadata, "general", json_pack("{ss}", "architecture", architecture), err));
    PEN_TRY(add_under(metadata, "general.sampling", sampling_of(config), err));
    return add_under(metadata, architecture, shape_of(config), err);
}
