// Llama, and the models that differ from it only in their biases.
#include <math.h>

#include "model/loader.h"
#include "model/pass.h"

static void load(pen_loader *loader, pen_model *model) {
    const pen_config *c = &model->config;
    pen_features hidden = {c->hidden}, mlp = {c->intermediate}, gated = {c->intermediate, c->intermediate};
    pen_features queries = {c->heads * c->head_dim, c->head_dim, .rotary = true};
    pen_features keys = {c->kv_heads * c->head_dim, c->head_dim, .rotary = true};
    pen_features values = {keys.count, c->head_dim}, attended = {queries.count, c->head_dim};

    model->embedding = pen_load_table(loader, "model.embed_tokens.weight", c->vocabulary, c->hidden);
    model->final_norm = pen_load_vector(loader, "model.norm.weight", c->hidden);
    model->head = PEN_LOAD_LINEAR(loader, hidden, false,
                                  {c->tied_embeddings ? "model.embed_tokens" : "lm_head", {c->vocabulary}});
    for (uint32_t i = 0; i < c->layers; i++) {
        pen_layer *layer = &model->layers[i];
        pen_loader_prefix(loader, "model.layers.%u.", i);
        layer->attention_norm = pen_load_vector(loader, "input_layernorm.weight", c->hidden);
        layer->qkv = PEN_LOAD_LINEAR(loader, hidden, c->qkv_bias, {"self_attn.q_proj", queries},
                                     {"self_attn.k_proj", keys}, {"self_attn.v_proj", values});
        layer->attention_out = PEN_LOAD_LINEAR(loader, attended, c->output_bias, {"self_attn.o_proj", hidden});
        layer->mlp_norm = pen_load_vector(loader, "post_attention_layernorm.weight", c->hidden);
        layer->mlp_in = PEN_LOAD_LINEAR(loader, hidden, c->mlp_bias, {"mlp.gate_proj", mlp}, {"mlp.up_proj", mlp});
        layer->mlp_out = PEN_LOAD_LINEAR(loader, gated, c->mlp_bias, {"mlp.down_proj", hidden});
    }
}

static pen_tensor *layers(pen_pass *pass, const pen_model *model) {
    const pen_config *c = &model->config;
    uint32_t head = pen_head_width(c), q_cols = c->heads * head, k_cols = c->kv_heads * head;
    uint32_t mlp_cols = pen_round_up(c->intermediate, PEN_TILE);
    pen_tensor *x = pen_pass_tensor(pass, c->hidden), *normed = pen_pass_tensor(pass, c->hidden);
    pen_tensor *angles = pen_pass_tensor(pass, head), *attended = pen_pass_tensor(pass, q_cols);
    pen_tensor *qkv = pen_pass_tensor(pass, q_cols + 2 * k_cols), *q = pen_pass_columns(pass, qkv, 0, q_cols);
    pen_tensor *qk = pen_pass_columns(pass, qkv, 0, q_cols + k_cols);
    pen_tensor *kv = pen_pass_columns(pass, qkv, q_cols, 2 * k_cols);
    pen_tensor *gate_up = pen_pass_tensor(pass, 2 * mlp_cols), *gated = pen_pass_tensor(pass, mlp_cols);
    pen_tensor *gate = pen_pass_columns(pass, gate_up, 0, mlp_cols);
    pen_tensor *up = pen_pass_columns(pass, gate_up, mlp_cols, mlp_cols);

    PEN_DO(pass, pen_embedding, x, model->embedding, pass->tokens);
    PEN_DO(pass, pen_take_rows, angles, model->angles, PEN_POSITION);
    for (const pen_layer *layer = model->layers; layer < model->layers + c->layers; layer++) {
        PEN_DO(pass, pen_rms_norm, normed, x, layer->attention_norm, c->norm_epsilon);
        pen_pass_linear(pass, qkv, normed, layer->qkv);
        PEN_DO(pass, pen_rope, qk, qk, angles);
        PEN_DO(pass, pen_cache_append, layer->cache, kv, PEN_POSITION);
        PEN_DO(pass, pen_attention, attended, q, layer->cache, PEN_POSITION, 1 / sqrtf((float)c->head_dim));
        pen_pass_add_linear(pass, x, attended, layer->attention_out);

        PEN_DO(pass, pen_rms_norm, normed, x, layer->mlp_norm, c->norm_epsilon);
        pen_pass_linear(pass, gate_up, normed, layer->mlp_in);
        PEN_DO(pass, pen_silu_multiply, gated, gate, up);
        pen_pass_add_linear(pass, x, gated, layer->mlp_out);
    }
    return x;
}

static void head(pen_pass *pass, const pen_model *model, pen_tensor *logits, pen_tensor *hidden) {
    PEN_DO(pass, pen_rms_norm, hidden, hidden, model->final_norm, model->config.norm_epsilon);
    pen_pass_linear(pass, logits, hidden, model->head);
}

const pen_arch pen_arch_llama = {load, layers, head};
