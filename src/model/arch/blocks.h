// Parts of a layer that several architectures have.
#ifndef PEN_MODEL_ARCH_BLOCKS_H
#define PEN_MODEL_ARCH_BLOCKS_H

#include "model/pass.h"
#include "model/weights/loader.h"

// `heads` heads of the model's width, which RoPE turns or not.
pen_features pen_heads(const pen_config *config, uint32_t heads);
pen_features pen_rotary_heads(const pen_config *config, uint32_t heads);

// One such head, not padded: the weight of a norm that comes before RoPE.
pen_features pen_rotary_norm(const pen_config *config);

pen_tensor *pen_rms_normalize(pen_pass *pass, const pen_tensor *x, pen_norm norm);

// From the layer's queries, keys and values, side by side: the heads' norms where the layer has them, RoPE unless
// `angles` is NULL, the KV cache, and attention.
pen_tensor *pen_attend(pen_pass *pass, const pen_products *qkv, const pen_tensor *angles, const pen_layer *layer);

// Llama's MLP, down(silu(gate(x)) * up(x)); or a mixture of them, if the model has experts.
void pen_gated_mlp_load(pen_loader *loader, const pen_config *config, pen_layer *layer);
pen_tensor *pen_gated_mlp(pen_pass *pass, const pen_tensor *x, const pen_layer *layer);

#endif
