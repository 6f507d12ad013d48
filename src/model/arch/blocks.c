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

pen_attention_block pen_attention_begin(pen_pass *pass, bool gated) {
    const pen_config *c = &pass->model->config;
    uint32_t head = pen_head_width(c), q_cols = c->heads * head, k_cols = c->kv_heads * head;
    pen_attention_block block = {pen_pass_tensor(pass, (gated ? 2 : 1) * q_cols + 2 * k_cols)};
    block.q = pen_pass_columns(pass, block.qkv, 0, q_cols);
    block.k = pen_pass_columns(pass, block.qkv, q_cols, k_cols);
    block.qk = pen_pass_columns(pass, block.qkv, 0, q_cols + k_cols);
    block.kv = pen_pass_columns(pass, block.qkv, q_cols, 2 * k_cols);
    block.gate = gated ? pen_pass_columns(pass, block.qkv, q_cols + 2 * k_cols, q_cols) : NULL;
    block.out = pen_pass_tensor(pass, q_cols);
    if (c->rotary_dim) {
        block.angles = pen_pass_tensor(pass, head);
        PEN_DO(pass, pen_take_rows, block.angles, pass->model->angles, PEN_POSITION);
    }
    return block;
}

void pen_attend(pen_pass *pass, const pen_attention_block *block, const pen_layer *layer) {
    const pen_config *c = &pass->model->config;
    if (layer->query_norm) {
        PEN_DO(pass, pen_rms_norm_heads, block->q, block->q, layer->query_norm, c->norm_epsilon);
        PEN_DO(pass, pen_rms_norm_heads, block->k, block->k, layer->key_norm, c->norm_epsilon);
    }
    if (block->angles)
        PEN_DO(pass, pen_rope, block->qk, block->qk, block->angles);
    PEN_DO(pass, pen_cache_append, layer->cache, block->kv, PEN_POSITION);
    PEN_DO(pass, pen_attention, block->out, block->q, layer->cache, PEN_POSITION, 1 / sqrtf((float)c->head_dim));
}

void pen_gated_mlp_load(pen_loader *loader, const pen_config *c, pen_layer *layer) {
    pen_features hidden = {c->hidden}, mlp = {c->intermediate}, padded = {c->intermediate, c->intermediate};
    layer->mlp_in = PEN_LOAD_LINEAR(loader, hidden, c->mlp_bias, {"mlp.gate_proj", mlp}, {"mlp.up_proj", mlp});
    layer->mlp_out = PEN_LOAD_LINEAR(loader, padded, c->mlp_bias, {"mlp.down_proj", hidden});
}

pen_gated_mlp pen_gated_mlp_begin(pen_pass *pass) {
    uint32_t cols = pen_round_up(pass->model->config.intermediate, PEN_TILE);
    pen_gated_mlp mlp = {pen_pass_tensor(pass, 2 * cols)};
    mlp.gate = pen_pass_columns(pass, mlp.gate_up, 0, cols);
    mlp.up = pen_pass_columns(pass, mlp.gate_up, cols, cols);
    mlp.gated = pen_pass_tensor(pass, cols);
    return mlp;
}

void pen_gated_mlp_add(pen_pass *pass, const pen_gated_mlp *mlp, const pen_layer *layer, pen_tensor *sum,
                       const pen_tensor *in) {
    pen_pass_linear(pass, mlp->gate_up, in, layer->mlp_in);
    PEN_DO(pass, pen_silu_multiply, mlp->gated, mlp->gate, mlp->up);
    pen_pass_add_linear(pass, sum, mlp->gated, layer->mlp_out);
}

void pen_rms_norm_head(pen_pass *pass, const pen_model *model, pen_tensor *logits, pen_tensor *hidden) {
    PEN_DO(pass, pen_rms_norm, hidden, hidden, model->final_norm.weight, model->config.norm_epsilon);
    pen_pass_linear(pass, logits, hidden, model->head);
}
