// GGUF metadata, rewritten as transformers' documents. Values pass through unchecked: the documents' readers judge
// them.
#include <math.h>

#include "base/arith.h"
#include "model/files/generation.h"
#include "model/files/gguf.h"
#include "model/files/json.h"
#include "model/files/patterns.h"

typedef struct {
    pen_checker checker;
    pen_weight_table table;
    json_t *metadata;
} gguf_model;

static json_t *get(const gguf_model *model, const char *key) {
    return pen_json_get(model->metadata, key);
}

// Settings

static const struct {
    const char *gguf, *llama, *gpt2;
} settings[] = {
    {"block_count", "num_hidden_layers", "n_layer"},
    {"embedding_length", "hidden_size", "n_embd"},
    {"feed_forward_length", "intermediate_size", "n_inner"},
    {"context_length", "max_position_embeddings", "n_positions"},
    {"attention.head_count", "num_attention_heads", "n_head"},
    {"attention.head_count_kv", "num_key_value_heads", NULL},
    {"attention.layer_norm_rms_epsilon", "rms_norm_eps", NULL},
    {"attention.layer_norm_epsilon", NULL, "layer_norm_epsilon"},
    {"attention.causal", "is_causal", "is_causal"},
    {"attention.sliding_window", "sliding_window", "sliding_window"},
    {"rope.freq_base", "rope_theta", NULL},
    {"expert_count", "num_experts", NULL},
    {"expert_used_count", "num_experts_per_tok", NULL},
    {"expert_feed_forward_length", "moe_intermediate_size", NULL},
    {"attention.scale", "attention_multiplier", NULL},
    {"embedding_scale", "embedding_multiplier", NULL},
    {"residual_scale", "residual_multiplier", NULL},
    {"logit_scale", "logits_scaling", NULL},
    {"full_attention_interval", "full_attention_interval", NULL},
    {"ssm.conv_kernel", "linear_conv_kernel_dim", NULL},
    {"ssm.state_size", "linear_key_head_dim", NULL},
    {"ssm.group_count", "linear_num_key_heads", NULL},
    {"ssm.time_step_rank", "linear_num_value_heads", NULL},
};

// Where GGUF's name for an architecture is not its model_type.
static const struct {
    const char *gguf, *model_type;
} architectures[] = {{"qwen3moe", "qwen3_moe"}, {"qwen35", "qwen3_5_text"}};

// Keys of the architecture's own that would change the forward pass.
static const pen_unsupported_key unsupported_settings[] = {
    {"pooling_type", 0, 0},
    {"rope.scaling.attn_factor", 1, 1},
    {"attention.clamp_kqv", 0, 0},
    {"attention.max_alibi_bias", 0, 0},
    {"attn_logit_softcapping", 0, 0},
    {"final_logit_softcapping", 0, 0},
    {"expert_shared_feed_forward_length", 0, 0},
    {"expert_weights_scale", 0, 1},
    {"rope.scaling.yarn_log_multiplier", 0, 0},
};

// These too, but in the architectures that have them.
static const pen_unsupported_key expert_settings[] = {{"expert_count", 0, 0}};
static const pen_unsupported_key granite_settings[] = {
    {"attention.scale", 0, 0}, {"logit_scale", 0, 0}, {"embedding_scale", 0, 0}, {"residual_scale", 0, 0}};

static const pen_unsupported_key unsupported_sampling[] = {
    {"general.sampling.mirostat", 0, 0},
    {"general.sampling.xtc_probability", 0, 0},
    {"general.sampling.sequence", PEN_NO_NUMBER},
    {"tokenizer.ggml.suppress_tokens", PEN_NO_NUMBER},
};

typedef struct {
    char text[128];
} setting_key;

// A key of the architecture's own, such as llama.block_count.
static setting_key key_of(const gguf_model *model, const char *name) {
    const char *architecture = json_string_value(get(model, "general.architecture"));
    setting_key key;
    snprintf(key.text, sizeof key.text, "%s.%s", architecture ? architecture : "", name);
    return key;
}

static json_t *get_setting(const gguf_model *model, const char *name) {
    return get(model, key_of(model, name).text);
}

static const char *model_type(const gguf_model *model) {
    const json_t *name = get(model, "general.architecture");
    for (size_t i = 0; i < PEN_COUNT(architectures); i++)
        if (pen_json_is_text(name, architectures[i].gguf))
            return architectures[i].model_type;
    return json_string_value(name);
}

static void refuse_each(gguf_model *model, const pen_unsupported_key *keys, size_t count) {
    for (size_t i = 0; i < count; i++) {
        pen_unsupported_key setting = keys[i];
        setting_key key = key_of(model, setting.key);
        setting.key = key.text;
        pen_json_refuse_any(&model->checker, model->metadata, &setting, 1);
    }
}

// Another architecture is refused later, by its name, which says more than one of its settings would.
static void refuse_settings(gguf_model *model, const char *type) {
    if (!pen_config_knows(type))
        return;
    refuse_each(model, unsupported_settings, PEN_COUNT(unsupported_settings));
    if (!pen_has_suffix(type, "moe"))
        refuse_each(model, expert_settings, PEN_COUNT(expert_settings));
    if (!pen_has_prefix(type, "granite"))
        refuse_each(model, granite_settings, PEN_COUNT(granite_settings));
}

static json_t *rope_divisors(gguf_model *model, const pen_weight *weight) {
    float divisors[PEN_MAX_HEAD_DIM / 2];
    uint64_t bytes = pen_weight_bytes(weight);
    if (strcmp(weight->storage->name, "F32") != 0 || bytes > sizeof divisors)
        pen_complain(&model->checker, PEN_ERR_FORMAT, "%s is not a short F32 vector", weight->name);
    if (model->checker.status == PEN_OK)
        model->checker.status = pen_file_read(weight->file, weight->offset, divisors, bytes, model->checker.err);
    json_t *array = json_array();
    for (size_t i = 0; i < bytes / sizeof(float) && model->checker.status == PEN_OK; i++)
        json_array_append_new(array, json_real(divisors[i]));
    return json_pack("{ss so}", "rope_type", "divisors", "divisors", array);
}

static json_t *rope_scaling(gguf_model *model) {
    json_t *type = get_setting(model, "rope.scaling.type"), *factor = get_setting(model, "rope.scaling.factor");
    if (!factor)
        factor = get_setting(model, "rope.scale_linear");
    bool scaled = type ? !pen_json_is_text(type, "none") : json_number_value(factor) != 0;
    const pen_weight *divisors = pen_weight_table_find(&model->table, PEN_GGUF_ROPE_DIVISORS);
    if (divisors && scaled)
        pen_complain(&model->checker, PEN_ERR_UNSUPPORTED, "RoPE scaling on top of %s is not supported",
                     divisors->name);
    if (divisors)
        return rope_divisors(model, divisors);
    if (!scaled)
        return json_null();
    return json_pack("{so sO? sO*}", "rope_type", type ? json_incref(type) : json_string("linear"), "factor", factor,
                     "original_max_position_embeddings", get_setting(model, "rope.scaling.original_context_length"));
}

static void add_head_sizes(const gguf_model *model, json_t *config) {
    double rotated = json_number_value(get_setting(model, "rope.dimension_count"));
    double head_dim = json_number_value(get_setting(model, "attention.key_length"));
    if (head_dim == 0)
        head_dim = json_number_value(get_setting(model, "embedding_length")) /
                   json_number_value(get_setting(model, "attention.head_count"));
    json_object_set_new(config, "head_dim", json_real(head_dim));
    if (rotated != 0)
        json_object_set_new(config, "partial_rotary_factor", json_real(rotated / head_dim));
}

static double get_number(const gguf_model *model, const char *name) {
    return json_number_value(get_setting(model, name));
}

// What llama.cpp takes for granted of an architecture.
static void add_implied_settings(gguf_model *model, json_t *config) {
    const json_t *architecture = get(model, "general.architecture");
    if (pen_json_is_text(architecture, "qwen3moe"))
        json_object_set_new(config, "norm_topk_prob", json_true());
    if (get_number(model, "attention.scale") == 0)
        json_object_set_new(config, "attention_multiplier",
                            json_real(1 / sqrt(json_number_value(json_object_get(config, "head_dim")))));
    if (json_is_false(get_setting(model, "rope.scaling.finetuned")) && get_setting(model, "logit_scale"))
        pen_complain(&model->checker, PEN_ERR_UNSUPPORTED, "a Granite model without RoPE is not supported");
    if (!pen_json_is_text(architecture, "qwen35"))
        return;
    json_object_set_new(config, PEN_GGUF_DELTA_KEY, json_true());
    json_object_set_new(config, "linear_value_head_dim",
                        json_real(get_number(model, "ssm.inner_size") / get_number(model, "ssm.time_step_rank")));
    // The last blocks may be for predicting further tokens, and are no part of the forward pass.
    json_object_set_new(config, "num_hidden_layers",
                        json_real(get_number(model, "block_count") - get_number(model, "nextn_predict_layers")));
}

static json_t *config_document(gguf_model *model) {
    const pen_weight_table *table = &model->table;
    const pen_weight *embedding = pen_weight_table_find(table, "token_embd.weight");
    if (!embedding)
        pen_complain(&model->checker, PEN_ERR_FORMAT, "the tensor token_embd.weight is missing");
    const char *type = model_type(model);
    refuse_settings(model, type);

    json_t *config = json_pack("{ss? sI sb sb sb sb so?}", "model_type", type,                                     //
                               "vocab_size", (json_int_t)(embedding ? embedding->rows : 0),                        //
                               "tie_word_embeddings", !pen_weight_table_find(table, "output.weight"),              //
                               "attention_bias", !!pen_weight_table_find(table, "blk.0.attn_q.bias"),              //
                               PEN_GGUF_OUTPUT_BIAS_KEY, !!pen_weight_table_find(table, "blk.0.attn_output.bias"), //
                               "mlp_bias", !!pen_weight_table_find(table, "blk.0.ffn_up.bias"),                    //
                               "rope_scaling", rope_scaling(model));
    for (size_t i = 0; i < PEN_COUNT(settings); i++) {
        const char *key =
            pen_json_is_text(get(model, "general.architecture"), "gpt2") ? settings[i].gpt2 : settings[i].llama;
        json_t *value = get_setting(model, settings[i].gguf);
        if (key && value)
            json_object_set(config, key, value);
    }
    add_head_sizes(model, config);
    add_implied_settings(model, config);
    return config;
}

static json_t *generation_document(gguf_model *model) {
    enum { DEFAULT_WINDOW = 64, WHOLE_CONTEXT = -1 };
    static const struct {
        const char *gguf, *key;
    } sampling[] = {{"general.sampling.temp", "temperature"},
                    {"general.sampling.top_k", "top_k"},
                    {"general.sampling.top_p", "top_p"},
                    {"general.sampling.min_p", "min_p"},
                    {"general.sampling.penalty_repeat", "repetition_penalty"}};
    PEN_JSON_REFUSE_ANY(&model->checker, model->metadata, unsupported_sampling);
    json_t *document = json_pack("{so sb}", "eos_token_id", pen_gguf_stop_tokens(model->metadata), "do_sample",
                                 get(model, "general.sampling.temp") != NULL);
    for (size_t i = 0; i < PEN_COUNT(sampling); i++)
        json_object_set(document, sampling[i].key, get(model, sampling[i].gguf));
    // llama.cpp's penalty looks back over a window. Without either key, one that the user asks for has no window.
    double window = pen_json_number(&model->checker, model->metadata, "general.sampling.penalty_last_n",
                                    get(model, "general.sampling.penalty_repeat") ? DEFAULT_WINDOW : WHOLE_CONTEXT,
                                    WHOLE_CONTEXT, UINT32_MAX);
    if (window != WHOLE_CONTEXT)
        json_object_set_new(document, PEN_PENALTY_WINDOW_KEY, json_real(window));
    return document;
}

// The tokenizer

static const pen_gguf_style styles[] = {
    {"gpt-2", .gpt2_split = true},
    {"smollm", PEN_DIGIT_PATTERN, .gpt2_split = true},
    {"refact", PEN_DIGIT_PATTERN, .gpt2_split = true},
    {"llama-bpe", PEN_LLAMA3_PATTERN, .ignore_merges = true, .add_bos = true},
    {"llama3", PEN_LLAMA3_PATTERN, .ignore_merges = true, .add_bos = true},
    {"qwen2", PEN_QWEN_PATTERN, .nfc = true},
    {"deepseek-r1-qwen", PEN_QWEN_PATTERN, .nfc = true},
    {"qwen35", PEN_QWEN3_5_PATTERN, .nfc = true},
};

const pen_gguf_style *pen_gguf_style_at(size_t index) {
    return index < PEN_COUNT(styles) ? &styles[index] : NULL;
}

static const pen_gguf_style *find_style(gguf_model *model) {
    bool byte_level = pen_json_is_text(get(model, "tokenizer.ggml.model"), "gpt2");
    for (size_t i = 0; i < PEN_COUNT(styles) && byte_level; i++)
        if (pen_json_is_text(get(model, "tokenizer.ggml.pre"), styles[i].name))
            return &styles[i];
    const char *key = byte_level ? "tokenizer.ggml.pre" : "tokenizer.ggml.model";
    pen_complain(&model->checker, PEN_ERR_UNSUPPORTED, "%s = %s is not supported; use llama.cpp for other tokenizers",
                 key, pen_json_quote(get(model, key)).text);
    return NULL;
}

json_t *pen_gguf_pre_tokenizer(const pen_gguf_style *style) {
    json_t *split = style->split ? json_pack("{ss s{ss} ss}", "type", "Split", "pattern", "Regex", style->split,
                                             "behavior", "Isolated")
                                 : NULL;
    return json_pack("{ss s[o* {ss sb sb}]}", "type", "Sequence", "pretokenizers", split, "type", "ByteLevel",
                     "add_prefix_space", false, "use_regex", style->gpt2_split);
}

static json_t *post_processor(gguf_model *model, const pen_gguf_style *style) {
    bool bos = pen_json_bool(&model->checker, model->metadata, "tokenizer.ggml.add_bos_token", style->add_bos);
    bool eos = pen_json_bool(&model->checker, model->metadata, "tokenizer.ggml.add_eos_token", false);
    return json_pack("{ss s[o* {s{ss}} o*] s{s{s[O?]} s{s[O?]}}}", "type", "TemplateProcessing", "single",
                     bos ? json_pack("{s{ss}}", "SpecialToken", "id", "bos") : NULL, "Sequence", "id", "A",
                     eos ? json_pack("{s{ss}}", "SpecialToken", "id", "eos") : NULL, "special_tokens", //
                     "bos", "ids", get(model, "tokenizer.ggml.bos_token_id"),                          //
                     "eos", "ids", get(model, "tokenizer.ggml.eos_token_id"));
}

static void add_tokens(gguf_model *model, json_t *vocabulary, json_t *added) {
    const json_t *tokens = get(model, "tokenizer.ggml.tokens"), *types = get(model, "tokenizer.ggml.token_type");
    for (size_t id = 0; id < json_array_size(tokens); id++) {
        json_t *token = json_array_get(tokens, id);
        json_int_t type = json_integer_value(json_array_get(types, id));
        int failed = json_object_set_new(vocabulary, json_string_value(token), json_integer((json_int_t)id));
        if (type == PEN_GGUF_CONTROL || type == PEN_GGUF_USER_DEFINED)
            failed |= json_array_append_new(added, json_pack("{sI sO sb sb}", "id", (json_int_t)id, "content", token,
                                                             "special", type == PEN_GGUF_CONTROL, "normalized", false));
        if (failed)
            pen_complain(&model->checker, PEN_ERR_FORMAT, "token %zu is not text", id);
    }
}

static json_t *tokenizer_document(gguf_model *model) {
    const pen_gguf_style *style = find_style(model);
    if (!style)
        return NULL;
    json_t *vocabulary = json_object(), *added = json_array();
    add_tokens(model, vocabulary, added);
    return json_pack("{so so? so so s{ss so sO? sb}}", "added_tokens", added,                                        //
                     "normalizer", style->nfc ? json_pack("{ss}", "type", "NFC") : NULL,                             //
                     "pre_tokenizer", pen_gguf_pre_tokenizer(style), "post_processor", post_processor(model, style), //
                     "model", "type", "BPE", "vocab", vocabulary, "merges", get(model, "tokenizer.ggml.merges"),
                     "ignore_merges", style->ignore_merges);
}

static json_t *token_text(const gguf_model *model, const char *id_key) {
    const json_t *id = get(model, id_key);
    return id ? json_array_get(get(model, "tokenizer.ggml.tokens"), (size_t)json_integer_value(id)) : NULL;
}

static json_t *tokenizer_config_document(gguf_model *model) {
    return json_pack("{sO* sO* sO* sO* sO*}", "bos_token", token_text(model, "tokenizer.ggml.bos_token_id"), //
                     "unk_token", token_text(model, "tokenizer.ggml.unknown_token_id"),                      //
                     "pad_token", token_text(model, "tokenizer.ggml.padding_token_id"),                      //
                     "sep_token", token_text(model, "tokenizer.ggml.seperator_token_id"), // as the format spells it
                     "eos_token", token_text(model, "tokenizer.ggml.eos_token_id"));
}

static json_t *chat_template_document(gguf_model *model) {
    json_t *usual = json_incref(get(model, "tokenizer.chat_template"));
    json_t *for_tools = get(model, "tokenizer.chat_template.tool_use");
    return usual && for_tools ? pen_document_list_templates(usual, json_incref(for_tools)) : usual;
}

pen_status pen_gguf_document(const char *path, pen_document document, json_t **json, pen_error *err) {
    static json_t *(*const translate[PEN_DOC_COUNT])(gguf_model *) = {
        [PEN_DOC_CONFIG] = config_document,
        [PEN_DOC_GENERATION] = generation_document,
        [PEN_DOC_TOKENIZER] = tokenizer_document,
        [PEN_DOC_TOKENIZER_CONFIG] = tokenizer_config_document,
        [PEN_DOC_CHAT_TEMPLATE] = chat_template_document,
    };
    gguf_model model = {.checker.err = err};
    bool with_arrays = document != PEN_DOC_CONFIG && document != PEN_DOC_CHAT_TEMPLATE;
    pen_status status = pen_gguf_add(&model.table, path, with_arrays, &model.metadata, err);
    if (status == PEN_OK)
        status = pen_weight_table_sort(&model.table, err);
    if (status == PEN_OK) {
        json_t *translated = translate[document](&model);
        status = model.checker.status;
        if (status == PEN_OK) {
            *json = translated;
        } else {
            pen_error_prefix(err, "%s", path);
            json_decref(translated);
        }
    }
    json_decref(model.metadata);
    pen_weight_table_free(&model.table);
    return status;
}
