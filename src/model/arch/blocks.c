#include "model/arch/blocks.h"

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

pen_tensor *pen_attend(pen_pass *pass, const pen_products *qkv, const pen_tensor *angles, const pen_layer *layer) {
    const pen_config *c = &pass->model->config;
    uint32_t q_cols = c->heads * pen_head_width(c), k_cols = c->kv_heads * pen_head_width(c);
    pen_tensor *q = prepare_heads(pass, pen_pass_part(pass, qkv, 0, q_cols), layer->query_norm, angles);
    pen_tensor *k = prepare_heads(pass, pen_pass_part(pass, qkv, q_cols, k_cols), layer->key_norm, angles);
    pen_tensor *v = pen_pass_part(pass, qkv, q_cols + k_cols, k_cols);
    PEN_DO(pass, pen_cache_append_apart, layer->cache, k, v, PEN_POSITION);
    return PEN_RESULT(pass, pen_attention_within, q, layer->cache, PEN_POSITION, c->attention_scale, layer->window);
}

static void load_experts(pen_loader *loader, const pen_config *c, pen_layer *layer) {
    layer->router =
        PEN_LOAD_LINEAR(loader, (pen_features){c->hidden}, false, {"mlp.gate", {c->experts.count}, .delicate = true});
    layer->experts.gate = pen_load_experts(loader, "mlp.experts.gate_proj", c->hidden, c->intermediate);
    layer->experts.up = pen_load_experts(loader, "mlp.experts.up_proj", c->hidden, c->intermediate);
    layer->experts.down = pen_load_experts(loader, "mlp.experts.down_proj", c->intermediate, c->hidden);
    layer->experts.activation = PEN_SILU;
}

// Shares that add up to 1 are the softmax of the chosen scores alone.
static pen_tensor *mix_experts(pen_pass *pass, const pen_tensor *x, const pen_layer *layer) {
    const pen_config *c = &pass->model->config;
    pen_tensor *scores = pen_pass_linear_as(pass, x, layer->router, PEN_FP32);
    if (!c->experts.normalizes)
        scores = PEN_RESULT(pass, pen_softmax, scores);
    pen_pass_add_result(pass, (pen_tensor_spec){PEN_SHAPE(pass->rows, c->experts.chosen), .order = PEN_STORE_ROWS,
                                                .infer = PEN_INFER_FORMAT});
    pen_tensor *chosen = pass->newest, *shares = PEN_RESULT(pass, pen_top_k, chosen, scores);
    if (c->experts.normalizes)
        shares = PEN_RESULT(pass, pen_softmax, shares);
    return PEN_RESULT(pass, pen_expert_mlp, x, &layer->experts, chosen, shares);
}

void pen_gated_mlp_load(pen_loader *loader, const pen_config *c, pen_layer *layer) {
    if (c->experts.count) {
        load_experts(loader, c, layer);
        return;
    }
    pen_features hidden = {c->hidden}, mlp = {c->intermediate}, padded = {c->intermediate, c->intermediate};
    layer->mlp_in = PEN_LOAD_JOINED(loader, hidden, c->mlp_bias, {"mlp.gate_proj", mlp}, {"mlp.up_proj", mlp});
    layer->mlp_out = PEN_LOAD_LINEAR(loader, padded, c->mlp_bias, {"mlp.down_proj", hidden});
}

pen_tensor *pen_gated_mlp(pen_pass *pass, const pen_tensor *x, const pen_layer *layer) {
    if (pass->model->config.experts.count)
        return mix_experts(pass, x, layer);
    uint32_t cols = pen_round_up(pass->model->config.intermediate, PEN_TILE);
    pen_products gate_up = pen_pass_joined(pass, x, &layer->mlp_in);
    pen_tensor *gate = pen_pass_part(pass, &gate_up, 0, cols), *up = pen_pass_part(pass, &gate_up, cols, cols);
    return pen_pass_linear(pass, PEN_RESULT(pass, pen_silu_multiply, gate, up), layer->mlp_out);
}
