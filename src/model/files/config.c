// Where a key may be absent, its default is the one in transformers' configuration classes.
#include "model/files/config.h"

#include <float.h>
#include <math.h>

#include "base/arith.h"
#include "model/files/config_rope.h"
#include "model/files/document.h"
#include "model/files/generation.h"
#include "model/files/gguf.h"
#include "penrose/ops.h"

enum { REQUIRED = 0, MAX_HEADS = 1024, MAX_WIDTH = 1 << 20 };

static const struct {
    const char *name;
    pen_architecture architecture;
} model_types[] = {{"llama", PEN_ARCH_LLAMA},          {"mistral", PEN_ARCH_MISTRAL},
                   {"qwen2", PEN_ARCH_QWEN2},          {"qwen3", PEN_ARCH_QWEN3},
                   {"qwen3_moe", PEN_ARCH_QWEN3},      {"qwen3_5", PEN_ARCH_QWEN3_5},
                   {"qwen3_5_text", PEN_ARCH_QWEN3_5}, {"granite", PEN_ARCH_GRANITE},
                   {"granitemoe", PEN_ARCH_GRANITE},   {"gpt2", PEN_ARCH_GPT2}};

static void read_architecture(pen_checker *checker, const json_t *json, pen_config *config) {
    const json_t *type = pen_json_get(json, "model_type");
    for (size_t i = 0; i < PEN_COUNT(model_types); i++) {
        if (pen_json_is_text(type, model_types[i].name)) {
            config->architecture = model_types[i].architecture;
            config->architecture_name = model_types[i].name;
            return;
        }
    }
    if (!type)
        pen_complain(checker, PEN_ERR_FORMAT, "model_type is missing");
    pen_complain(checker, PEN_ERR_UNSUPPORTED,
                 "the architecture %s is not supported: Penrose runs llama, mistral, qwen2, qwen3, qwen3_moe, qwen3_5, "
                 "granite, granitemoe and gpt2. For others, give a GGUF file to `penrose serve`",
                 pen_json_quote(type).text);
}

bool pen_config_knows(const char *model_type) {
    for (size_t i = 0; model_type && i < PEN_COUNT(model_types); i++)
        if (strcmp(model_type, model_types[i].name) == 0)
            return true;
    return false;
}

static void require_flag(pen_checker *checker, const json_t *json, const char *key, bool supported) {
    if (pen_json_bool(checker, json, key, supported) != supported)
        pen_json_refuse(checker, json, key);
}

// `supported` lists the names of one function and ends with NULL.
static void require_activation(pen_checker *checker, const json_t *json, const char *key,
                               const char *const *supported) {
    const char *name = pen_json_string(checker, json, key, supported[0]);
    while (*supported && strcmp(name, *supported) != 0)
        supported++;
    if (!*supported)
        pen_json_refuse(checker, json, key);
}

static void refuse_other_models(pen_checker *checker, const json_t *json) {
    if (pen_json_get(json, "quantization_config"))
        pen_complain(checker, PEN_ERR_UNSUPPORTED,
                     "quantization_config is not supported; use the unquantized checkpoint or a GGUF file");
    static const pen_unsupported_key keys[] = {{"quantization", PEN_NO_NUMBER},
                                               {"transformers_weights", PEN_NO_NUMBER},
                                               {"kv_sharing_modes", PEN_NO_NUMBER},
                                               {"num_kv_shared_layers", 0, 0}};
    PEN_JSON_REFUSE_ANY(checker, json, keys);
    if (json_object_size(pen_json_get(json, "per_layer_config")))
        pen_json_refuse(checker, json, "per_layer_config");
    const char *class = json_string_value(json_array_get(json_object_get(json, "architectures"), 0));
    if (class && strstr(class, "For") && !strstr(class, "ForCausalLM") && !strstr(class, "ForConditionalGeneration"))
        pen_json_refuse(checker, json, "architectures"); // a classifier or the like
    require_flag(checker, json, "is_causal", true);
}

static void refuse_layer_type(pen_checker *checker, uint32_t layer, const json_t *type) {
    pen_complain(checker, PEN_ERR_UNSUPPORTED, "layer_types gives layer %u the type %s, which is not supported", layer,
                 pen_json_quote(type).text);
}

static bool has_experts(const pen_config *config) {
    return config->architecture_name && pen_has_suffix(config->architecture_name, "moe");
}

// Mistral and Qwen3-MoE have the window in every layer, and the other Qwens in those after the first few.
static void read_window(pen_checker *checker, const json_t *json, pen_config *config) {
    enum { DEFAULT_WINDOW = 4096, DEFAULT_FULL_LAYERS = 28 };
    bool mistral = config->architecture == PEN_ARCH_MISTRAL, everywhere = mistral || has_experts(config);
    if ((!mistral && !pen_json_bool(checker, json, "use_sliding_window", false)) ||
        json_is_null(json_object_get(json, "sliding_window")))
        return;
    config->window = pen_json_count(checker, json, "sliding_window", DEFAULT_WINDOW, 1, UINT32_MAX);
    const json_t *types = pen_json_get(json, "layer_types");
    if (types && everywhere)
        pen_json_refuse(checker, json, "layer_types");
    uint32_t full_layers =
        everywhere ? 0 : pen_json_count(checker, json, "max_window_layers", DEFAULT_FULL_LAYERS, 0, UINT32_MAX);
    for (uint32_t i = 0; i < config->layers; i++) {
        const json_t *type = json_array_get(types, i);
        config->window_layers[i] = types ? pen_json_is_text(type, "sliding_attention") : i >= full_layers;
        if (types && !config->window_layers[i] && !pen_json_is_text(type, "full_attention"))
            refuse_layer_type(checker, i, type);
    }
}

// Whatever the architecture, these give transformers' KV cache a window, and the text then differs past it.
static void refuse_cache_windows(pen_checker *checker, const json_t *json, const pen_config *config) {
    const pen_unsupported_key keys[] = {{"sliding_window", config->context, DBL_MAX},
                                        {"attention_chunk_size", config->context, DBL_MAX}};
    const json_t *types = pen_json_get(json, "layer_types");
    bool windowed = !types;
    for (size_t i = 0; i < json_array_size(types); i++)
        windowed |= !pen_json_is_text(json_array_get(types, i), "full_attention");
    if (windowed)
        PEN_JSON_REFUSE_ANY(checker, json, keys);
}

// Architectures

static uint32_t divide_among_heads(pen_checker *checker, const pen_config *config) {
    if (config->hidden % config->heads == 0 && config->hidden / config->heads <= PEN_MAX_HEAD_DIM)
        return config->hidden / config->heads;
    pen_complain(checker, PEN_ERR_FORMAT, "a hidden size of %u does not make %u equal heads of at most %d",
                 config->hidden, config->heads, PEN_MAX_HEAD_DIM);
    return 0;
}

// Some settings have a second name, which wins.
static uint32_t read_aliased(pen_checker *checker, const json_t *json, const char *key, const char *alias,
                             uint32_t fallback, uint32_t max) {
    return pen_json_count(checker, json, pen_json_get(json, alias) ? alias : key, fallback, 1, max);
}

static void read_gpt2(pen_checker *checker, const json_t *json, pen_config *config) {
    config->layers = read_aliased(checker, json, "n_layer", "num_hidden_layers", REQUIRED, PEN_MAX_LAYERS);
    config->hidden = read_aliased(checker, json, "n_embd", "hidden_size", REQUIRED, MAX_WIDTH);
    config->intermediate = pen_json_count(checker, json, "n_inner", 4 * config->hidden, 1, MAX_WIDTH);
    config->heads = config->kv_heads =
        read_aliased(checker, json, "n_head", "num_attention_heads", REQUIRED, MAX_HEADS);
    config->head_dim = divide_among_heads(checker, config);
    config->context = read_aliased(checker, json, "n_positions", "max_position_embeddings", 1024, PEN_MAX_CONTEXT);
    config->norm_epsilon = (float)pen_json_number(checker, json, "layer_norm_epsilon", 1e-5, 0, 1);
    config->qkv_bias = config->output_bias = config->mlp_bias = true;
    require_activation(checker, json, "activation_function",
                       (const char *[]){"gelu_new", "gelu_pytorch_tanh", "gelu_fast", NULL});
    require_flag(checker, json, "scale_attn_weights", true);
    require_flag(checker, json, "scale_attn_by_inverse_layer_idx", false);
    require_flag(checker, json, "add_cross_attention", false);
    refuse_cache_windows(checker, json, config);
}

static void read_llama_family(pen_checker *checker, const json_t *json, pen_config *config) {
    enum { QWEN3_HEAD_DIM = 128, QWEN3_5_HEAD_DIM = 256, MISTRAL_KV_HEADS = 8 };
    pen_architecture family = config->architecture;
    bool llama = family == PEN_ARCH_LLAMA || family == PEN_ARCH_GRANITE, qwen2 = family == PEN_ARCH_QWEN2;
    bool mistral = family == PEN_ARCH_MISTRAL, qwen3 = family == PEN_ARCH_QWEN3;
    config->layers = pen_json_count(checker, json, "num_hidden_layers", REQUIRED, 1, PEN_MAX_LAYERS);
    config->hidden = pen_json_count(checker, json, "hidden_size", REQUIRED, 1, MAX_WIDTH);
    const char *mlp_key = qwen3 && has_experts(config) ? "moe_intermediate_size" : "intermediate_size";
    config->intermediate = pen_json_count(checker, json, mlp_key, REQUIRED, 1, MAX_WIDTH);
    config->heads = pen_json_count(checker, json, "num_attention_heads", REQUIRED, 1, MAX_HEADS);
    config->kv_heads =
        pen_json_count(checker, json, "num_key_value_heads", mistral ? MISTRAL_KV_HEADS : config->heads, 1, MAX_HEADS);
    if (config->heads % config->kv_heads)
        pen_complain(checker, PEN_ERR_FORMAT, "num_key_value_heads, %u, does not divide num_attention_heads, %u",
                     config->kv_heads, config->heads);
    uint32_t usual_head_dim = qwen3 ? QWEN3_HEAD_DIM : QWEN3_5_HEAD_DIM;
    if (pen_json_get(json, "head_dim") || family == PEN_ARCH_QWEN3_5 || (qwen3 && !has_experts(config)))
        config->head_dim = pen_json_count(checker, json, "head_dim", usual_head_dim, 1, PEN_MAX_HEAD_DIM);
    else
        config->head_dim = divide_among_heads(checker, config);
    uint32_t usual_context = llama ? 2048 : mistral ? 131072 : 32768;
    config->context = pen_json_count(checker, json, "max_position_embeddings", usual_context, 1, PEN_MAX_CONTEXT);
    config->norm_epsilon = (float)pen_json_number(checker, json, "rms_norm_eps", 1e-6, 0, 1);
    config->qkv_bias = qwen2 || (!mistral && pen_json_bool(checker, json, "attention_bias", false));
    config->output_bias = pen_json_bool(checker, json, PEN_GGUF_OUTPUT_BIAS_KEY, !qwen2 && config->qkv_bias);
    config->mlp_bias = llama && !has_experts(config) && pen_json_bool(checker, json, "mlp_bias", false);
    require_activation(checker, json, "hidden_act", (const char *[]){"silu", "swish", NULL});
    pen_config_read_rope(checker, json, config);
    if (llama)
        refuse_cache_windows(checker, json, config);
    else if (family == PEN_ARCH_QWEN3_5)
        require_flag(checker, json, "use_sliding_window", false);
    else
        read_window(checker, json, config);
}

static float read_multiplier(pen_checker *checker, const json_t *json, const char *key) {
    return (float)pen_json_number(checker, json, key, 1, 1e-9, 1e9);
}

static void read_scales(pen_checker *checker, const json_t *json, pen_config *config) {
    config->attention_scale = 1 / sqrtf((float)config->head_dim);
    config->embedding_scale = config->residual_scale = config->logit_scale = 1;
    if (config->architecture != PEN_ARCH_GRANITE)
        return;
    config->attention_scale = read_multiplier(checker, json, "attention_multiplier");
    config->embedding_scale = read_multiplier(checker, json, "embedding_multiplier");
    config->residual_scale = read_multiplier(checker, json, "residual_multiplier");
    config->logit_scale = 1 / read_multiplier(checker, json, "logits_scaling");
}

static void read_experts(pen_checker *checker, const json_t *json, pen_config *config) {
    enum { MOST_CHOSEN = 255 };
    static const pen_unsupported_key keys[] = {{"mlp_only_layers", PEN_NO_NUMBER}, {"decoder_sparse_step", 1, 1}};
    PEN_JSON_REFUSE_ANY(checker, json, keys);
    bool granite = config->architecture == PEN_ARCH_GRANITE;
    config->experts.count = read_aliased(checker, json, "num_local_experts", "num_experts", REQUIRED, PEN_MAX_EXPERTS);
    config->experts.chosen =
        pen_json_count(checker, json, "num_experts_per_tok", REQUIRED, 1, PEN_MIN(config->experts.count, MOST_CHOSEN));
    config->experts.normalizes = granite || pen_json_bool(checker, json, "norm_topk_prob", false);
}

static void read_layer_types(pen_checker *checker, const json_t *json, pen_config *config) {
    const json_t *types = pen_json_get(json, "layer_types");
    uint32_t interval = pen_json_count(checker, json, "full_attention_interval", 4, 1, UINT32_MAX);
    for (uint32_t i = 0; i < config->layers; i++) {
        const json_t *type = json_array_get(types, i);
        config->delta_layers[i] = types ? pen_json_is_text(type, "linear_attention") : (i + 1) % interval != 0;
        if (types && !config->delta_layers[i] && !pen_json_is_text(type, "full_attention"))
            refuse_layer_type(checker, i, type);
    }
}

static void read_delta_net(pen_checker *checker, const json_t *json, pen_config *config) {
    config->delta.key_heads = pen_json_count(checker, json, "linear_num_key_heads", 16, 1, MAX_HEADS);
    config->delta.value_heads = pen_json_count(checker, json, "linear_num_value_heads", 32, 1, MAX_HEADS);
    config->delta.key_dim = pen_json_count(checker, json, "linear_key_head_dim", 128, 1, PEN_MAX_DELTA_KEY_WIDTH);
    config->delta.value_dim = pen_json_count(checker, json, "linear_value_head_dim", 128, 1, PEN_MAX_HEAD_DIM);
    config->delta.taps = pen_json_count(checker, json, "linear_conv_kernel_dim", 4, 2, PEN_MAX_CONV_TAPS);
    config->delta.is_from_gguf = pen_json_bool(checker, json, PEN_GGUF_DELTA_KEY, false);
    if (config->delta.value_heads % config->delta.key_heads)
        pen_complain(checker, PEN_ERR_FORMAT, "linear_num_key_heads, %u, does not divide linear_num_value_heads, %u",
                     config->delta.key_heads, config->delta.value_heads);
    read_layer_types(checker, json, config);
}

// Documents

static void read_model(pen_checker *checker, const json_t *json, pen_config *config) {
    read_architecture(checker, json, config);
    refuse_other_models(checker, json);
    bool gpt2 = config->architecture == PEN_ARCH_GPT2, hybrid = config->architecture == PEN_ARCH_QWEN3_5;
    // A model that also takes images has its language model's settings a level down.
    const json_t *text = hybrid && pen_json_get(json, "text_config") ? pen_json_get(json, "text_config") : json;
    if (text != json)
        refuse_other_models(checker, text);
    config->vocabulary = pen_json_count(checker, text, "vocab_size", REQUIRED, 1, PEN_MAX_VOCABULARY);
    config->tied_embeddings = pen_json_bool(checker, json, "tie_word_embeddings", gpt2) ||
                              pen_json_bool(checker, text, "tie_word_embeddings", false);
    (gpt2 ? read_gpt2 : read_llama_family)(checker, text, config);
    read_scales(checker, text, config);
    if (has_experts(config))
        read_experts(checker, text, config);
    if (hybrid)
        read_delta_net(checker, text, config);
    pen_stop_tokens_read(checker, pen_json_get(json, "eos_token_id") ? json : text, config);
}

// Old checkpoints have no generation_config.json, and keep its settings in config.json.
static void read_old_generation(pen_checker *checker, const json_t *json, pen_config *config) {
    json_t *merged = json_copy((json_t *)json);
    json_object_update_missing(merged, json_object_get(json, "text_config"));
    if (!merged)
        pen_complain(checker, PEN_ERR_MEMORY, "out of memory");
    pen_generation_read(checker, merged, config);
    json_decref(merged);
}

static pen_status read_part(const char *path, pen_document document, const json_t *json,
                            void (*read)(pen_checker *, const json_t *, pen_config *), pen_config *config,
                            pen_error *err) {
    pen_checker checker = {.err = err};
    if (!json_is_object(json))
        pen_complain(&checker, PEN_ERR_FORMAT, "the settings are not a JSON object");
    read(&checker, json, config);
    if (checker.status != PEN_OK)
        pen_document_blame(path, document, err);
    return checker.status;
}

pen_status pen_config_read(const char *path, pen_config *config, pen_error *err) {
    pen_config read = {0};
    json_t *model, *generation = NULL;
    PEN_TRY(pen_document_read(path, PEN_DOC_CONFIG, &model, err));
    pen_status status = read_part(path, PEN_DOC_CONFIG, model, read_model, &read, err);
    if (status == PEN_OK)
        status = pen_document_read(path, PEN_DOC_GENERATION, &generation, err);
    if (status == PEN_OK)
        status = generation ? read_part(path, PEN_DOC_GENERATION, generation, pen_generation_read, &read, err)
                            : read_part(path, PEN_DOC_CONFIG, model, read_old_generation, &read, err);
    json_decref(model);
    json_decref(generation);
    if (status == PEN_OK)
        *config = read;
    return status;
}

pen_status pen_config_check_model(const char *path, pen_error *err) {
    json_t *model;
    PEN_TRY(pen_document_read(path, PEN_DOC_CONFIG, &model, err));
    pen_status status = read_part(path, PEN_DOC_CONFIG, model, read_model, &(pen_config){0}, err);
    json_decref(model);
    return status;
}

pen_status pen_config_parse(const char *text, pen_config *config, pen_error *err) {
    json_error_t problem;
    json_t *json = json_loads(text, 0, &problem);
    if (!json)
        return pen_fail(err, PEN_ERR_FORMAT, "the config is not JSON: line %d: %s", problem.line, problem.text);
    pen_checker checker = {.err = err};
    *config = (pen_config){0};
    read_model(&checker, json, config);
    json_decref(json);
    return checker.status;
}
