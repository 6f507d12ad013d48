#include "model/arch/blocks.h"

#include <math.h>

pen_features pen_heads(const pen_config *config, uint32_t heads) {
    return (pen_features){heads * config->head_dim, config->head_dim};
}

pen_features pen_rotary_heads(const pen_config *config, uint32_t heads) {
    return (pen_features){heads * config->head_dim, config->head_dim, config->rotary_dim};
}

pen_features pen_rotary_norm(const pen_config *config) {
    return (pen_features){config->head_dim, .rotary_dim = config->rotary_dim};
}

pen_tensor *pen_rms_normalize(pen_pass *pass, const pen_tensor *x, pen_norm norm) {
    return PEN_RESULT(pass, pen_rms_norm, x, norm.weight, pass->model->config.norm_epsilon);
}

static pen_tensor *prepare_heads(pen_pass *pass, pen_tensor *heads, const pen_tensor *norm, const pen_tensor *angles) {
    if (norm)
        heads = PEN_RESULT(pass, pen_rms_norm_heads, heads, norm, pass->model->config.norm_epsilon);
    return angles ? PEN_RESULT(pass, pen_rope, heads, angles) : heads;
}

pen_tensor *pen_attend(pen_pass *pass, const pen_tensor *qkv, const pen_tensor *angles, const pen_layer *layer) {
    const pen_config *c = &pass->model->config;
    uint32_t q_cols = c->heads * pen_head_width(c), k_cols = c->kv_heads * pen_head_width(c);
    pen_tensor *q = prepare_heads(pass, pen_pass_columns(pass, qkv, 0, q_cols), layer->query_norm, angles);
    pen_tensor *k = prepare_heads(pass, pen_pass_columns(pass, qkv, q_cols, k_cols), layer->key_norm, angles);
    pen_tensor *v = pen_pass_columns(pass, qkv, q_cols + k_cols, k_cols);
    PEN_DO(pass, pen_cache_append_apart, layer->cache, k, v, PEN_POSITION);
    return PEN_RESULT(pass, pen_attention, q, layer->cache, PEN_POSITION, 1 / sqrtf((float)c->head_dim));
}

void pen_gated_mlp_load(pen_loader *loader, const pen_config *c, pen_layer *layer) {
    pen_features hidden = {c->hidden}, mlp = {c->intermediate}, padded = {c->intermediate, c->intermediate};
    layer->mlp_in = PEN_LOAD_LINEAR(loader, hidden, c->mlp_bias, {"mlp.gate_proj", mlp}, {"mlp.up_proj", mlp});
    layer->mlp_out = PEN_LOAD_LINEAR(loader, padded, c->mlp_bias, {"mlp.down_proj", hidden});
}

pen_tensor *pen_gated_mlp(pen_pass *pass, const pen_tensor *x, const pen_layer *layer) {
    uint32_t cols = pen_round_up(pass->model->config.intermediate, PEN_TILE);
    pen_tensor *gate_up = pen_pass_linear(pass, x, layer->mlp_in);
    pen_tensor *gate = pen_pass_columns(pass, gate_up, 0, cols), *up = pen_pass_columns(pass, gate_up, cols, cols);
    return pen_pass_linear(pass, PEN_RESULT(pass, pen_silu_multiply, gate, up), layer->mlp_out);
}
