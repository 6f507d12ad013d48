// Llama and Mistral; Qwen2, which adds biases; Qwen3, which norms each query and key; and Granite, which scales what
// each part adds. The last two may have experts.
#include "model/arch/blocks.h"

static void load(pen_loader *loader, pen_model *model) {
    const pen_config *c = &model->config;
    pen_features hidden = {c->hidden};
    model->embedding = pen_load_embedding(loader, "model.embed_tokens.weight");
    model->final_norm.weight = pen_load_vector(loader, "model.norm.weight", hidden);
    model->head = pen_load_head(loader);
    for (uint32_t i = 0; i < c->layers; i++) {
        pen_layer *layer = &model->layers[i];
        pen_loader_prefix(loader, "model.layers.%u.", i);
        layer->attention_norm.weight = pen_load_vector(loader, "input_layernorm.weight", hidden);
        layer->qkv = PEN_LOAD_JOINED(loader, hidden, c->qkv_bias, {"self_attn.q_proj", pen_rotary_heads(c, c->heads)},
                                     {"self_attn.k_proj", pen_rotary_heads(c, c->kv_heads)},
                                     {"self_attn.v_proj", pen_heads(c, c->kv_heads)});
        if (c->architecture == PEN_ARCH_QWEN3) {
            layer->query_norm = pen_load_vector(loader, "self_attn.q_norm.weight", pen_rotary_norm(c));
            layer->key_norm = pen_load_vector(loader, "self_attn.k_norm.weight", pen_rotary_norm(c));
        }
        layer->attention_out =
            PEN_LOAD_LINEAR(loader, pen_heads(c, c->heads), c->output_bias, {"self_attn.o_proj", hidden});
        layer->mlp_norm.weight = pen_load_vector(loader, "post_attention_layernorm.weight", hidden);
        layer->window = c->window_layers[i] ? c->window : 0;
        pen_gated_mlp_load(loader, c, layer);
    }
}

static pen_tensor *add_residual(pen_pass *pass, const pen_tensor *x, pen_tensor *change) {
    return pen_pass_add(pass, x, pen_pass_scale(pass, change, pass->model->config.residual_scale));
}

static pen_tensor *layers(pen_pass *pass, const pen_model *model) {
    pen_tensor *angles = pen_pass_at_positions(pass, model->angles);
    pen_tensor *x = pen_pass_scale(pass, pen_pass_embed(pass, model->embedding), model->config.embedding_scale);
    for (const pen_layer *layer = model->layers; layer < model->layers + model->config.layers; layer++) {
        pen_tensor *normed = pen_rms_normalize(pass, x, layer->attention_norm);
        pen_products qkv = pen_pass_joined(pass, normed, &layer->qkv);
        pen_tensor *heads = pen_attend(pass, &qkv, angles, layer);
        x = add_residual(pass, x, pen_pass_linear(pass, heads, layer->attention_out));

        normed = pen_rms_normalize(pass, x, layer->mlp_norm);
        x = add_residual(pass, x, pen_gated_mlp(pass, normed, layer));
    }
    return x;
}

const pen_arch pen_arch_llama = {load, layers, pen_rms_normalize};
