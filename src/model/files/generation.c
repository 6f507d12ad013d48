// Every key that changes the text which transformers' `generate` gives is either read here or refused. The rest only
// matter in beam search, which is refused, or choose how the same text is computed and returned.
#include "model/files/generation.h"

#include <float.h>

#include "base/arith.h"

// Penrose lacks these. Each is harmless while it is off.
static const pen_unsupported_key decoding_keys[] = {
    {"num_beams", 1, 1},
    {"num_return_sequences", 1, 1},
    {"min_length", 0, 1}, // a prompt has a token already
    {"min_new_tokens", 0, 0},
    {"no_repeat_ngram_size", 0, 0},
    {"encoder_no_repeat_ngram_size", 0, 0},
    {"encoder_repetition_penalty", 1, 1},
    {"guidance_scale", 1, 1},
    {"max_time", PEN_NO_NUMBER},
    {"stop_strings", PEN_NO_NUMBER},
    {"bad_words_ids", PEN_NO_NUMBER},
    {"force_words_ids", PEN_NO_NUMBER},
    {"constraints", PEN_NO_NUMBER},
    {"forced_bos_token_id", PEN_NO_NUMBER},
    {"force_bos_token_to_be_generated", PEN_NO_NUMBER},
    {"forced_eos_token_id", PEN_NO_NUMBER},
    {"suppress_tokens", PEN_NO_NUMBER},
    {"begin_suppress_tokens", PEN_NO_NUMBER},
    {"sequence_bias", PEN_NO_NUMBER},
    {"exponential_decay_length_penalty", PEN_NO_NUMBER},
    {"remove_invalid_values", PEN_NO_NUMBER},
    {"token_healing", PEN_NO_NUMBER},
    {"watermarking_config", PEN_NO_NUMBER},
    {"dola_layers", PEN_NO_NUMBER},
};
static const pen_unsupported_key greedy_keys[] = {{"penalty_alpha", 0, 0}};
static const pen_unsupported_key sampling_keys[] = {
    {"typical_p", 1, DBL_MAX}, {"epsilon_cutoff", 0, 0}, {"eta_cutoff", 0, 0}, {"top_h", PEN_NO_NUMBER}};

void pen_stop_tokens_read(pen_checker *checker, const json_t *json, pen_config *config) {
    const json_t *ids = pen_json_get(json, "eos_token_id");
    if (!ids)
        return;
    size_t count = json_is_array(ids) ? json_array_size(ids) : 1;
    config->stop_token_count = 0;
    for (size_t i = 0; i < count; i++) {
        const json_t *id = json_is_array(ids) ? json_array_get(ids, i) : ids;
        if (!json_is_number(id) || count > PEN_MAX_STOP_TOKENS)
            pen_json_refuse(checker, json, "eos_token_id");
        else if (pen_json_is_count(id, config->vocabulary - 1)) // the model can give no other
            config->stop_tokens[config->stop_token_count++] = (uint32_t)json_number_value(id);
    }
}

static void read_sampling(pen_checker *checker, const json_t *json, bool sample, pen_config *config) {
    enum { DEFAULT_TOP_K = 50 };
    config->temperature = sample ? (float)pen_json_number(checker, json, "temperature", 1, 0, 1000) : 0;
    double top_k = pen_json_number(checker, json, "top_k", sample ? DEFAULT_TOP_K : 0, -1, UINT32_MAX);
    config->top_k = top_k < 0 ? 0 : (uint32_t)top_k; // vLLM's -1
    double top_p = pen_json_number(checker, json, "top_p", 1, 0, 1);
    config->top_p = (float)PEN_MAX(top_p, FLT_MIN); // to transformers, 0 keeps only the best token
    config->min_p = (float)pen_json_number(checker, json, "min_p", 0, 0, 1);
    config->repetition_penalty = (float)pen_json_number(checker, json, "repetition_penalty", 1, 1e-6, 1e6);
    config->penalty_window = pen_json_count(checker, json, PEN_PENALTY_WINDOW_KEY, UINT32_MAX, 0, UINT32_MAX);
}

static void read_lengths(pen_checker *checker, const json_t *json, pen_config *config) {
    enum { DEFAULT_MAX_LENGTH = 20 }; // old versions of transformers wrote all their defaults out
    if (pen_json_get(json, "max_new_tokens"))
        config->max_new_tokens = pen_json_count(checker, json, "max_new_tokens", 1, 1, UINT32_MAX);
    double length = pen_json_number(checker, json, "max_length", 0, 0, DBL_MAX);
    config->max_length = length == DEFAULT_MAX_LENGTH ? 0 : (uint32_t)PEN_MIN(length, UINT32_MAX);
}

void pen_generation_read(pen_checker *checker, const json_t *json, pen_config *config) {
    bool sample = pen_json_bool(checker, json, "do_sample", false);
    pen_stop_tokens_read(checker, json, config);
    read_sampling(checker, json, sample, config);
    read_lengths(checker, json, config);

    PEN_JSON_REFUSE_ANY(checker, json, decoding_keys);
    if (sample)
        PEN_JSON_REFUSE_ANY(checker, json, sampling_keys);
    else
        PEN_JSON_REFUSE_ANY(checker, json, greedy_keys);
    config->unsupported_filter = pen_json_first_in_use(json, sampling_keys, PEN_COUNT(sampling_keys));
    if (pen_json_is_text(pen_json_get(json, "cache_implementation"), "quantized"))
        pen_json_refuse(checker, json, "cache_implementation");
}
