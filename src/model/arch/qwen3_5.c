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

static float unchanged(float value) {
    return value;
}

static pen_tensor *load_norm(pen_loader *loader, const pen_config *c, const char *name, pen_features features) {
    return pen_load_mapped(loader, name, features, c->delta.is_from_gguf ? unchanged : plus_one);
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
        PEN_LOAD_JOINED(loader, hidden, c->qkv_bias, {"self_attn.q_proj", pen_rotary_heads(c, c->heads), queries},
                        {"self_attn.k_proj", pen_rotary_heads(c, c->kv_heads)},
                        {"self_attn.v_proj", pen_heads(c, c->kv_heads)}, {"self_attn.q_proj", heads, gates});
    layer->query_norm = load_norm(loader, c, "self_attn.q_norm.weight", pen_rotary_norm(c));
    layer->key_norm = load_norm(loader, c, "self_attn.k_norm.weight", pen_rotary_norm(c));
    layer->attention_out = PEN_LOAD_LINEAR(loader, heads, c->output_bias, {"self_attn.o_proj", hidden});
}

static void load_delta_net(pen_loader *loader, const pen_config *c, pen_layer *layer) {
    pen_features hidden = {c->hidden}, heads = {c->delta.value_heads}, v = delta_values(c);
    pen_features qk = {2 * delta_keys(c).count, c->delta.key_dim};
    pen_selection first = {qk.count + v.count}, last = {first.total, qk.count};
    pen_delta_net *net = &layer->delta;
    layer->qkv = PEN_LOAD_JOINED(loader, hidden, false, {"linear_attn.in_proj_qkv", qk, first},
                                 {"linear_attn.in_proj_qkv", v, last}, {"linear_attn.in_proj_z", v});
    net->filter = pen_load_filter(loader, c->delta.taps,
                                  (pen_parts){{{"linear_attn.conv1d", qk, first}, {"linear_attn.conv1d", v, last}}});
    net->beta = PEN_LOAD_LINEAR(loader, hidden, false, {"linear_attn.in_proj_b", heads, .delicate = true});
    net->step = PEN_LOAD_LINEAR(loader, hidden, false, {"linear_attn.in_proj_a", heads, .delicate = true});
    net->step.bias = pen_load_vector(loader, "linear_attn.dt_bias", heads);
    net->decay_rate =
        pen_load_mapped(loader, "linear_attn.A_log", heads, c->delta.is_from_gguf ? unchanged : negative_exp);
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
    model->embedding = pen_load_embedding(loader, "model.embed_tokens.weight");
    model->final_norm.weight = load_norm(loader, c, "model.norm.weight", hidden);
    model->head = pen_load_head(loader);
    for (uint32_t i = 0; i < c->layers; i++) {
        pen_layer *layer = &model->layers[i];
        pen_loader_prefix(loader, "model.layers.%u.", i);
        layer->attention_norm.weight = load_norm(loader, c, "input_layernorm.weight", hidden);
        (c->delta_layers[i] ? load_delta_net : load_attention)(loader, c, layer);
        layer->mlp_norm.weight = load_norm(loader, c, "post_attention_layernorm.weight", hidden);
        pen_gated_mlp_load(loader, c, layer);
    }
}

static pen_tensor *delta_net(pen_pass *pass, const pen_tensor *in, const pen_layer *layer) {
    const pen_config *c = &pass->model->config;
    const pen_delta_net *net = &layer->delta;
    uint32_t k_cols = pen_features_width(delta_keys(c)), v_cols = pen_features_width(delta_values(c));
    pen_products projected = pen_pass_joined(pass, in, &layer->qkv);
    pen_tensor *qkv = pen_pass_part(pass, &projected, 0, 2 * k_cols + v_cols);
    pen_tensor *gate = pen_pass_part(pass, &projected, 2 * k_cols + v_cols, v_cols);
    pen_conv_options convolution = {.activation = PEN_SILU, .state = net->recent_rows, .position = PEN_POSITION};
    qkv = PEN_RESULT(pass, pen_causal_conv1d, qkv, net->filter, &convolution);

    pen_tensor *beta = pen_pass_linear_as(pass, in, net->beta, PEN_FP32);
    beta = PEN_RESULT(pass, pen_apply, beta, PEN_SIGMOID);
    pen_tensor *step = pen_pass_linear_as(pass, in, net->step, PEN_FP32);
    step = PEN_RESULT(pass, pen_apply, step, PEN_SOFTPLUS);
    pen_tensor *log_decay = PEN_RESULT(pass, pen_multiply, step, net->decay_rate);

    pen_tensor *q = pen_pass_columns(pass, qkv, 0, k_cols), *k = pen_pass_columns(pass, qkv, k_cols, k_cols);
    pen_tensor *v = pen_pass_columns(pass, qkv, 2 * k_cols, v_cols);
    pen_delta_inputs rule = {q, k, v, log_decay, beta, net->state, PEN_POSITION, .normalize = true};
    rule.heads_alternate = c->delta.is_from_gguf;
    rule.scale = 1 / sqrtf((float)c->delta.key_dim);
    pen_tensor *heads = PEN_RESULT(pass, pen_gated_delta_rule, &rule);
    heads = PEN_RESULT(pass, pen_rms_norm_heads, heads, layer->head_norm, c->norm_epsilon);
    return PEN_RESULT(pass, pen_silu_multiply, gate, heads);
}

// A gate for each query follows the values.
static pen_tensor *gated_attention(pen_pass *pass, const pen_tensor *in, const pen_tensor *angles,
                                   const pen_layer *layer) {
    const pen_config *c = &pass->model->config;
    uint32_t head = pen_head_width(c);
    pen_products qkv = pen_pass_joined(pass, in, &layer->qkv);
    pen_tensor *gate = pen_pass_part(pass, &qkv, (c->heads + 2 * c->kv_heads) * head, c->heads * head);
    pen_tensor *heads = pen_attend(pass, &qkv, angles, layer);
    return PEN_RESULT(pass, pen_gate, gate, heads, PEN_SIGMOID);
}

static pen_tensor *layers(pen_pass *pass, const pen_model *model) {
    pen_tensor *angles = pen_pass_at_positions(pass, model->angles);
    pen_tensor *x = pen_pass_embed(pass, model->embedding);
    for (uint32_t i = 0; i < model->config.layers; i++) {
        const pen_layer *layer = &model->layers[i];
        pen_tensor *normed = pen_rms_normalize(pass, x, layer->attention_norm);
        pen_tensor *heads =
            layer->delta.state ? delta_net(pass, normed, layer) : gated_attention(pass, normed, angles, layer);
        x = pen_pass_add(pass, x, pen_pass_linear(pass, heads, layer->attention_out));

        normed = pen_rms_normalize(pass, x, layer->mlp_norm);
        x = pen_pass_add(pass, x, pen_gated_mlp(pass, normed, layer));
    }
    return x;
}

const pen_arch pen_arch_qwen3_5 = {load, layers, pen_rms_normalize, .recurrent = true};
