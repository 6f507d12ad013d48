// The language model of Qwen3.5. Most layers have Gated DeltaNet in place of attention, and the rest gate their heads.
#include <math.h>

#include "model/arch/blocks.h"

// Its norms keep their weights less one, but for DeltaNet's.
static float plus_one(float weight) {
    return 1 + weight;
}

static float negative_exp(float logarithm) {
    return -expf(logarithm);
}

static pen_features delta_keys(const pen_config *c) {
    return (pen_features){c->delta.key_heads * c->delta.key_dim, c->delta.key_dim};
}

static pen_features delta_values(const pen_config *c) {
    return (pen_features){c->delta.value_heads * c->delta.value_dim, c->delta.value_dim};
}

// q_proj has each head's query, and then its gate.
static void load_attention(pen_loader *loader, const pen_config *c, pen_layer *layer) {
    pen_features hidden = {c->hidden}, heads = pen_heads(c, c->heads);
    pen_selection queries = {2 * heads.count, 0, 2 * c->head_dim}, gates = {queries.total, c->head_dim, queries.stride};
    layer->qkv =
        PEN_LOAD_LINEAR(loader, hidden, c->qkv_bias, {"self_attn.q_proj", pen_rotary_heads(c, c->heads), queries},
                        {"self_attn.k_proj", pen_rotary_heads(c, c->kv_heads)},
                        {"self_attn.v_proj", pen_heads(c, c->kv_heads)}, {"self_attn.q_proj", heads, gates});
    layer->query_norm = pen_load_mapped(loader, "self_attn.q_norm.weight", pen_rotary_norm(c), plus_one);
    layer->key_norm = pen_load_mapped(loader, "self_attn.k_norm.weight", pen_rotary_norm(c), plus_one);
    layer->attention_out = PEN_LOAD_LINEAR(loader, heads, c->output_bias, {"self_attn.o_proj", hidden});
}

static void load_delta_net(pen_loader *loader, const pen_config *c, pen_layer *layer) {
    pen_features hidden = {c->hidden}, heads = {c->delta.value_heads}, v = delta_values(c);
    pen_features qk = {2 * delta_keys(c).count, c->delta.key_dim};
    pen_selection first = {qk.count + v.count}, last = {first.total, qk.count};
    pen_delta_net *net = &layer->delta;
    layer->qkv = PEN_LOAD_LINEAR(loader, hidden, false, {"linear_attn.in_proj_qkv", qk, first},
                                 {"linear_attn.in_proj_qkv", v, last}, {"linear_attn.in_proj_z", v});
    net->filter = pen_load_filter(loader, c->delta.taps,
                                  (pen_parts){{{"linear_attn.conv1d", qk, first}, {"linear_attn.conv1d", v, last}}});
    net->beta = PEN_LOAD_LINEAR(loader, hidden, false, {"linear_attn.in_proj_b", heads, .delicate = true});
    net->step = PEN_LOAD_LINEAR(loader, hidden, false, {"linear_attn.in_proj_a", heads, .delicate = true});
    net->step.bias = pen_load_vector(loader, "linear_attn.dt_bias", heads);
    net->decay_rate = pen_load_mapped(loader, "linear_attn.A_log", heads, negative_exp);
    layer->head_norm = pen_load_vector(loader, "linear_attn.norm.weight", (pen_features){c->delta.value_dim});
    layer->attention_out = PEN_LOAD_LINEAR(loader, v, false, {"linear_attn.out_proj", hidden});

    size_t channels = pen_features_width(qk) + pen_features_width(v);
    size_t key_width = pen_round_up(qk.head_dim, PEN_TILE), value_width = pen_round_up(v.head_dim, PEN_TILE);
    net->recent_rows =
        pen_load_state(loader, (pen_tensor_spec){PEN_SHAPE(c->delta.taps - 1, channels), PEN_BF16, PEN_STORE_ROWS});
    net->state = pen_load_state(loader, (pen_tensor_spec){PEN_SHAPE(heads.count, key_width, value_width), PEN_FP32});
}

static void load(pen_loader *loader, pen_model *model) {
    const pen_config *c = &model->config;
    pen_features hidden = {c->hidden};
    model->embedding = pen_load_table(loader, "model.embed_tokens.weight", c->vocabulary, c->hidden);
    model->final_norm.weight = pen_load_mapped(loader, "model.norm.weight", hidden, plus_one);
    model->head = PEN_LOAD_LINEAR(loader, hidden, false, {"lm_head", {c->vocabulary}});
    for (uint32_t i = 0; i < c->layers; i++) {
        pen_layer *layer = &model->layers[i];
        pen_loader_prefix(loader, "model.layers.%u.", i);
        layer->attention_norm.weight = pen_load_mapped(loader, "input_layernorm.weight", hidden, plus_one);
        (c->delta_layers[i] ? load_delta_net : load_attention)(loader, c, layer);
        layer->mlp_norm.weight = pen_load_mapped(loader, "post_attention_layernorm.weight", hidden, plus_one);
        pen_gated_mlp_load(loader, c, layer);
    }
}

typedef struct {
    pen_tensor *projected, *qkv, *gate; // and its two parts
    pen_tensor *mixed, *q, *k, *v;      // and its three
    pen_tensor *beta, *log_decay, *out;
} delta_block;

static delta_block delta_begin(pen_pass *pass, const pen_config *c) {
    uint32_t k_cols = pen_features_width(delta_keys(c)), v_cols = pen_features_width(delta_values(c));
    delta_block block = {pen_pass_tensor(pass, 2 * k_cols + 2 * v_cols)};
    block.qkv = pen_pass_columns(pass, block.projected, 0, 2 * k_cols + v_cols);
    block.gate = pen_pass_columns(pass, block.projected, 2 * k_cols + v_cols, v_cols);
    block.mixed = pen_pass_tensor(pass, 2 * k_cols + v_cols);
    block.q = pen_pass_columns(pass, block.mixed, 0, k_cols);
    block.k = pen_pass_columns(pass, block.mixed, k_cols, k_cols);
    block.v = pen_pass_columns(pass, block.mixed, 2 * k_cols, v_cols);
    block.beta = pen_pass_fp32_tensor(pass, c->delta.value_heads);
    block.log_decay = pen_pass_fp32_tensor(pass, c->delta.value_heads);
    block.out = pen_pass_tensor(pass, v_cols);
    return block;
}

static pen_tensor *delta_net(pen_pass *pass, const delta_block *b, const pen_layer *layer, const pen_tensor *in) {
    const pen_config *c = &pass->model->config;
    const pen_delta_net *net = &layer->delta;
    pen_conv_options convolution = {.activation = PEN_SILU, .state = net->recent_rows, .position = PEN_POSITION};
    pen_delta_inputs rule = {b->q, b->k, b->v, b->log_decay, b->beta, net->state, PEN_POSITION, .normalize = true};
    rule.scale = 1 / sqrtf((float)c->delta.key_dim);

    pen_pass_linear(pass, b->projected, in, layer->qkv);
    PEN_DO(pass, pen_causal_conv1d, b->mixed, b->qkv, net->filter, &convolution);
    pen_pass_activate(pass, b->beta, in, net->beta, PEN_SIGMOID);
    pen_pass_activate(pass, b->log_decay, in, net->step, PEN_SOFTPLUS);
    PEN_DO(pass, pen_multiply, b->log_decay, b->log_decay, net->decay_rate);
    PEN_DO(pass, pen_gated_delta_rule, b->out, &rule);
    PEN_DO(pass, pen_rms_norm_heads, b->out, b->out, layer->head_norm, c->norm_epsilon);
    PEN_DO(pass, pen_silu_multiply, b->out, b->gate, b->out);
    return b->out;
}

static pen_tensor *gated_attention(pen_pass *pass, const pen_attention_block *b, const pen_layer *layer,
                                   const pen_tensor *in) {
    pen_pass_linear(pass, b->qkv, in, layer->qkv);
    pen_attend(pass, b, layer);
    PEN_DO(pass, pen_gate, b->out, b->gate, b->out, PEN_SIGMOID);
    return b->out;
}

static pen_tensor *layers(pen_pass *pass, const pen_model *model) {
    const pen_config *c = &model->config;
    pen_tensor *x = pen_pass_tensor(pass, c->hidden), *normed = pen_pass_tensor(pass, c->hidden);
    pen_attention_block attention = pen_attention_begin(pass, true);
    delta_block delta = delta_begin(pass, c);
    pen_gated_mlp mlp = pen_gated_mlp_begin(pass);

    PEN_DO(pass, pen_embedding, x, model->embedding, pass->tokens);
    for (uint32_t i = 0; i < c->layers; i++) {
        const pen_layer *layer = &model->layers[i];
        PEN_DO(pass, pen_rms_norm, normed, x, layer->attention_norm.weight, c->norm_epsilon);
        pen_tensor *heads = c->delta_layers[i] ? delta_net(pass, &delta, layer, normed)
                                               : gated_attention(pass, &attention, layer, normed);
        pen_pass_add_linear(pass, x, heads, layer->attention_out);

        PEN_DO(pass, pen_rms_norm, normed, x, layer->mlp_norm.weight, c->norm_epsilon);
        pen_gated_mlp_add(pass, &mlp, layer, x, normed);
    }
    return x;
}

const pen_arch pen_arch_qwen3_5 = {load, layers, pen_rms_norm_head, .recurrent = true};
