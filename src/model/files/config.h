// A model's settings, validated: whatever is here, the forward pass can take at its word.
#ifndef PEN_MODEL_FILES_CONFIG_H
#define PEN_MODEL_FILES_CONFIG_H

#include <stdbool.h>
#include <stdint.h>

#include "penrose/status.h"

typedef enum {
    PEN_ARCH_LLAMA,
    PEN_ARCH_QWEN2,
    PEN_ARCH_QWEN3,
    PEN_ARCH_GPT2,
    PEN_ARCH_QWEN3_5,
    PEN_ARCH_MISTRAL,
    PEN_ARCH_GRANITE
} pen_architecture;

enum { PEN_MAX_LAYERS = 1024, PEN_MAX_HEAD_DIM = 512, PEN_MAX_STOP_TOKENS = 64, PEN_MAX_VOCABULARY = 1 << 21 };

// The activation goes with the architecture: GELU's tanh form for GPT-2, and SiLU for the rest.
typedef struct {
    pen_architecture architecture;
    const char *architecture_name; // as model_type spells it; static
    uint32_t layers, hidden, intermediate, vocabulary;
    uint32_t heads, kv_heads, head_dim; // kv_heads divides heads
    uint32_t context;                   // in tokens
    float norm_epsilon;
    bool tied_embeddings; // the embedding table and the output layer stand in for each other
    bool qkv_bias, output_bias, mlp_bias;
    // RoPE turns this many of a head's elements, from the first; GPT-2 has none.
    uint32_t rotary_dim;
    // Radians per position, scaling applied, by which elements i and i + rotary_dim / 2 turn; then zeros.
    float rope_frequencies[PEN_MAX_HEAD_DIM / 2];
    float rope_base;       // rope_theta
    float rope_magnitude;  // of the cosines and sines: 1 but for YaRN
    float attention_scale; // of the scores
    // In some layers a token may see only the last `window` tokens, itself among them.
    bool window_layers[PEN_MAX_LAYERS];
    uint32_t window;
    float embedding_scale, residual_scale, logit_scale; // 1 but for Granite

    // If `count` is not 0, each MLP is a mixture of so many, each `intermediate` wide.
    struct {
        uint32_t count, chosen;
        bool normalizes; // the shares of a token's chosen experts add up to 1
    } experts;

    // Gated DeltaNet, which Qwen3.5 has in place of attention in some layers.
    bool delta_layers[PEN_MAX_LAYERS];
    struct {
        uint32_t key_heads, value_heads; // key_heads divides value_heads
        uint32_t key_dim, value_dim, taps;
        // As llama.cpp's converter leaves a model: the value heads take the key heads in turn, the norms' weights have
        // their 1 added, and A_log has become the rate of decay.
        bool is_from_gguf;
    } delta;

    uint32_t stop_tokens[PEN_MAX_STOP_TOKENS], stop_token_count;
    float temperature;                   // 0 is greedy, as it is unless the checkpoint asks for sampling
    float top_p;                         // 1 is no limit
    uint32_t top_k;                      // 0 is no limit
    float min_p;                         // 0 is no limit
    float repetition_penalty;            // 1 is none
    uint32_t penalty_window;             // how many of the latest tokens the penalty applies to
    uint32_t max_new_tokens, max_length; // 0 if not given; the length includes the prompt
    const char *unsupported_filter;      // static: the key of a filter that rules out sampling, or NULL
} pen_config;

// From config.json and generation_config.json, or what stands for them in a model file.
pen_status pen_config_read(const char *path, pen_config *config, pen_error *err);

bool pen_config_knows(const char *model_type);

// Whether config.json alone describes a model that Penrose runs.
pen_status pen_config_check_model(const char *path, pen_error *err);

// From the text of a config.json.
pen_status pen_config_parse(const char *text, pen_config *config, pen_error *err);

#endif
