#include "model/files/config_rope.h"

#include <float.h>
#include <math.h>

#include "penrose/ops/rope_angles.h"

enum { REQUIRED = 0 };

static double read_positive(pen_checker *checker, const json_t *json, const char *key, double fallback) {
    return pen_json_number(checker, json, key, fallback, 1e-6, 1e15);
}

static double read_trained_context(pen_checker *checker, const json_t *json, const json_t *rope,
                                   const pen_config *config) {
    const char *key = "original_max_position_embeddings";
    return read_positive(checker, pen_json_get(json, key) ? json : rope, key, config->context);
}

static void read_llama3_scaling(pen_checker *checker, const json_t *json, const json_t *rope, const pen_config *config,
                                pen_rope_settings *settings) {
    settings->scaling = PEN_ROPE_LLAMA3;
    settings->factor = read_positive(checker, rope, "factor", REQUIRED);
    settings->few_turns = read_positive(checker, rope, "low_freq_factor", REQUIRED);
    settings->many_turns = read_positive(checker, rope, "high_freq_factor", REQUIRED);
    settings->trained_context = read_trained_context(checker, json, rope, config);
    if (settings->many_turns < settings->few_turns)
        pen_complain(checker, PEN_ERR_FORMAT, "high_freq_factor is below low_freq_factor");
}

// Checkpoints that have YaRN switched on often keep the context that they were trained with.
static void read_yarn(pen_checker *checker, const json_t *json, const json_t *rope, pen_config *config,
                      pen_rope_settings *settings) {
    static const pen_unsupported_key keys[] = {{"mscale", 0, 0}, {"mscale_all_dim", 0, 0}};
    PEN_JSON_REFUSE_ANY(checker, rope, keys);
    if (!pen_json_bool(checker, rope, "truncate", true))
        pen_json_refuse(checker, rope, "truncate");
    settings->scaling = PEN_ROPE_YARN;
    settings->extrapolation = 1;
    settings->factor = pen_json_number(checker, rope, "factor", REQUIRED, 1, PEN_MAX_CONTEXT);
    settings->few_turns = read_positive(checker, rope, "beta_slow", 1);
    settings->many_turns = read_positive(checker, rope, "beta_fast", 32);
    settings->trained_context = read_trained_context(checker, json, rope, config);
    if (settings->many_turns < settings->few_turns)
        pen_complain(checker, PEN_ERR_FORMAT, "beta_fast is below beta_slow");
    if (settings->base <= 1)
        pen_complain(checker, PEN_ERR_FORMAT, "YaRN needs a rope_theta above 1");
    config->context =
        PEN_MAX(config->context, (uint32_t)fmin(settings->factor * settings->trained_context, PEN_MAX_CONTEXT));
}

// Not a type of transformers: it is how a GGUF file's rope_freqs tensor gets here.
static void read_divisors(pen_checker *checker, const json_t *rope, uint32_t count, float *divisors) {
    const json_t *given = json_object_get(rope, "divisors");
    for (uint32_t i = 0; i < count; i++) {
        divisors[i] = (float)json_number_value(json_array_get(given, i));
        if (!(divisors[i] >= FLT_EPSILON) || json_array_size(given) != count)
            pen_complain(checker, PEN_ERR_FORMAT, "RoPE needs %u positive divisors", count);
    }
}

static void read_frequencies(pen_checker *checker, const json_t *json, const json_t *rope, pen_config *config) {
    const json_t *has_base = pen_json_get(rope, "rope_theta") ? rope : json;
    config->rope_base = (float)read_positive(checker, has_base, "rope_theta", 10000);
    pen_rope_settings settings = {config->rotary_dim, config->rope_base};
    float divisors[PEN_MAX_HEAD_DIM / 2];
    const char *type_key = pen_json_get(rope, "rope_type") ? "rope_type" : "type";
    const char *type = pen_json_string(checker, rope, type_key, "default");
    if (strcmp(type, "linear") == 0) {
        settings.factor = read_positive(checker, rope, "factor", REQUIRED);
    } else if (strcmp(type, "llama3") == 0) {
        read_llama3_scaling(checker, json, rope, config, &settings);
    } else if (strcmp(type, "yarn") == 0) {
        read_yarn(checker, json, rope, config, &settings);
    } else if (strcmp(type, "divisors") == 0) {
        read_divisors(checker, rope, config->rotary_dim / 2, divisors);
        settings.divisors = divisors;
    } else if (strcmp(type, "default") != 0) {
        pen_complain(checker, PEN_ERR_UNSUPPORTED, "RoPE scaling of type %s is not supported",
                     pen_json_quote(json_object_get(rope, type_key)).text);
    }
    config->rope_magnitude = pen_rope_frequencies(&settings, config->rope_frequencies);
    if (settings.scaling == PEN_ROPE_YARN)
        config->rope_magnitude = (float)read_positive(checker, rope, "attention_factor", config->rope_magnitude);
}

static void read_rotary_dim(pen_checker *checker, const json_t *json, pen_config *config) {
    bool partial = config->architecture == PEN_ARCH_QWEN3_5;
    double share = read_positive(checker, json, "partial_rotary_factor", partial ? 0.25 : 1);
    if (partial ? share > 1 : share != 1)
        pen_json_refuse(checker, json, "partial_rotary_factor");
    config->rotary_dim = (uint32_t)(config->head_dim * PEN_MIN(share, 1));
    if (config->rotary_dim % 2)
        pen_complain(checker, PEN_ERR_FORMAT, "RoPE needs an even head_dim%s, not %u",
                     partial ? " times partial_rotary_factor" : "", config->rotary_dim);
}

// Before version 5, transformers wrote rope_theta at the top and the rest under rope_scaling.
void pen_config_read_rope(pen_checker *checker, const json_t *json, pen_config *config) {
    const json_t *old = pen_json_get(json, "rope_scaling");
    const char *key = old && (!json_is_object(old) || json_object_size(old)) ? "rope_scaling" : "rope_parameters";
    const json_t *rope = pen_json_get(json, key);
    if ((rope && !json_is_object(rope)) || pen_json_get(rope, "full_attention"))
        pen_json_refuse(checker, json, key);
    if (pen_json_bool(checker, json, "rope_interleaved", false))
        pen_json_refuse(checker, json, "rope_interleaved");
    read_rotary_dim(checker, pen_json_get(rope, "partial_rotary_factor") ? rope : json, config);
    read_frequencies(checker, json, rope, config);
}
