// Parts of a layer that several architectures have. Their tensors serve every layer of a pass.
#ifndef PEN_MODEL_ARCH_BLOCKS_H
#define PEN_MODEL_ARCH_BLOCKS_H

#include "model/pass.h"
#include "model/weights/loader.h"

// `heads` heads of the model's width, which RoPE turns or not.
pen_features pen_heads(const pen_config *config, uint32_t heads);
pen_features pen_rotary_heads(const pen_config *config, uint32_t heads);

// One such head, not padded: the weight of a norm that comes before RoPE.
pen_features pen_rotary_norm(const pen_config *config);

typedef struct {
    pen_tensor *qkv;                    // what the layer's projection fills
    pen_tensor *q, *k, *qk, *kv, *gate; // views of it
    pen_tensor *angles, *out;
} pen_attention_block;

// If `gated`, a gate for each query follows the values.
pen_attention_block pen_attention_begin(pen_pass *pass, bool gated);

// From `qkv` to `out`: the heads' norms and RoPE where the model has them, the KV cache, and attention.
void pen_attend(pen_pass *pass, const pen_attention_block *block, const pen_layer *layer);

// Llama's MLP.
typedef struct {
    pen_tensor *gate_up, *gate, *up, *gated;
} pen_gated_mlp;

void pen_gated_mlp_load(pen_loader *loader, const pen_config *config, pen_layer *layer);
pen_gated_mlp pen_gated_mlp_begin(pen_pass *pass);

// sum += down(silu(gate(in)) * up(in))
void pen_gated_mlp_add(pen_pass *pass, const pen_gated_mlp *mlp, const pen_layer *layer, pen_tensor *sum,
                       const pen_tensor *in);

// A pen_arch's head: an RMS norm, and the output layer.
void pen_rms_norm_head(pen_pass *pass, const pen_model *model, pen_tensor *logits, pen_tensor *hidden);

#endif
