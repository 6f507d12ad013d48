// A loaded model, and what an architecture must provide.
#ifndef PEN_MODEL_MODEL_H
#define PEN_MODEL_MODEL_H

#include "base/arith.h"
#include "base/array.h"
#include "base/error.h"
#include "model/files/config.h"
#include "model/history.h"
#include "penrose/model.h"
#include "penrose/ops.h"
#include "penrose/quantized.h"

typedef struct pen_checkpoint pen_checkpoint;
typedef struct pen_loader pen_loader;
typedef struct pen_pass pen_pass;

// A weight is stored with a column for each output. The bias may be NULL.
typedef struct {
    pen_tensor *weight, *bias;
} pen_linear;

enum { PEN_MAX_PARTS = 4 };

// Linear layers with the same inputs, side by side. They are one piece, unless their quantized formats differ.
typedef struct {
    pen_linear pieces[PEN_MAX_PARTS];
} pen_joined;

// Only a layer norm has a bias.
typedef pen_linear pen_norm;

// Gated DeltaNet, which uses its layer's `qkv`, `attention_out` and `head_norm` too.
typedef struct {
    pen_linear beta, step;
    pen_tensor *filter, *decay_rate;
    pen_tensor *recent_rows, *state;
} pen_delta_net;

// An architecture uses those that it needs.
typedef struct {
    pen_norm attention_norm, mlp_norm;
    pen_tensor *query_norm, *key_norm, *head_norm;
    pen_joined qkv, mlp_in;
    pen_linear attention_out, mlp_out;
    pen_linear router;
    pen_experts experts;
    pen_tensor *cache;
    uint32_t window; // 0 if it has none
    pen_delta_net delta;
} pen_layer;

typedef struct {
    void (*load)(pen_loader *loader, pen_model *model);
    // Records the layers, and returns the last one's output: a row for each token.
    pen_tensor *(*layers)(pen_pass *pass, const pen_model *model);
    // Records its kind of norm, which comes before the output layer too.
    pen_tensor *(*normalize)(pen_pass *pass, const pen_tensor *x, pen_norm norm);
    // Its layers sum up the past in a state, so the only position that it can go back to, or retry, is 0.
    bool recurrent;
} pen_arch;

extern const pen_arch pen_arch_llama, pen_arch_gpt2, pen_arch_qwen3_5;

const pen_arch *pen_arch_of(pen_architecture architecture);

typedef PEN_ARRAY(pen_tensor *) pen_tensor_list;

struct pen_model {
    pen_device *device;
    pen_config config;
    pen_model_info info;
    const pen_arch *arch;
    bool lacks_weights;       // it has room for them, and is only for timing
    uint32_t default_context; // what it gets if the options ask for none
    pen_tensor_list tensors;  // owns all those below

    pen_tensor *embedding, *position_embedding;
    pen_norm final_norm;
    pen_linear head;
    pen_layer *layers;
    pen_tensor *angles;  // RoPE's cosines and sines, a row for each position; NULL without RoPE
    uint32_t angle_rows; // that have been filled in
    pen_tensor *logits, *next;
    bool has_logits;
    bool state_is_ahead; // the recurrent state has seen tokens past the position
    pen_history history;

    pen_pass *decode, *prefill; // the recorded passes for one token, and for the last number of them
};

// For a model whose device is set: makes room for it, and copies the weights unless `model->lacks_weights`.
pen_status pen_model_load(pen_model *model, const pen_checkpoint *checkpoint, const pen_model_options *options,
                          const pen_precision *precision, pen_error *err);

// A head's width on the device, where zeros fill its last tile.
static inline uint32_t pen_head_width(const pen_config *config) {
    return pen_round_up(config->head_dim, PEN_TILE);
}

// What one token's keys and values take in one layer's cache.
static inline uint64_t pen_cache_token_bytes(const pen_model *model) {
    uint64_t values = (uint64_t)2 * model->config.kv_heads * pen_head_width(&model->config);
    return values * pen_tile_bytes(model->info.cache_format) / PEN_TILE / PEN_TILE;
}

// Creates a tensor that `list` owns.
pen_status pen_tensor_list_add(pen_tensor_list *list, pen_device *device, pen_tensor_spec spec, pen_tensor **tensor,
                               pen_error *err);
void pen_tensor_list_free(pen_tensor_list *list);

#endif
