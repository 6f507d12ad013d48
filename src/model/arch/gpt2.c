// GPT-2: learnt positions, layer norms, and biases everywhere.
#include "model/arch/blocks.h"

static pen_norm load_norm(pen_loader *loader, const char *weight, const char *bias, pen_features hidden) {
    pen_norm norm = {pen_load_vector(loader, weight, hidden)};
    norm.bias = pen_load_vector(loader, bias, hidden);
    return norm;
}

static void load(pen_loader *loader, pen_model *model) {
    const pen_config *c = &model->config;
    pen_features hidden = {c->hidden}, mlp = {c->intermediate};
    model->embedding = pen_load_embedding(loader, "transformer.wte.weight");
    model->position_embedding = pen_load_table(loader, "transformer.wpe.weight", c->context, c->hidden);
    model->final_norm = load_norm(loader, "transformer.ln_f.weight", "transformer.ln_f.bias", hidden);
    model->head = pen_load_head(loader);
    for (uint32_t i = 0; i < c->layers; i++) {
        pen_layer *layer = &model->layers[i];
        pen_loader_prefix(loader, "transformer.h.%u.", i);
        layer->attention_norm = load_norm(loader, "ln_1.weight", "ln_1.bias", hidden);
        layer->qkv = PEN_LOAD_JOINED(loader, hidden, true, {"attn.c_attn", pen_heads(c, 3 * c->heads)});
        layer->attention_out = PEN_LOAD_LINEAR(loader, pen_heads(c, c->heads), true, {"attn.c_proj", hidden});
        layer->mlp_norm = load_norm(loader, "ln_2.weight", "ln_2.bias", hidden);
        layer->mlp_in = PEN_LOAD_JOINED(loader, hidden, true, {"mlp.c_fc", mlp});
        layer->mlp_out = PEN_LOAD_LINEAR(loader, mlp, true, {"mlp.c_proj", hidden});
    }
}

static pen_tensor *normalize(pen_pass *pass, const pen_tensor *x, pen_norm norm) {
    return PEN_RESULT(pass, pen_layer_norm, x, norm.weight, norm.bias, pass->model->config.norm_epsilon);
}

static pen_tensor *layers(pen_pass *pass, const pen_model *model) {
    pen_tensor *x = pen_pass_embed(pass, model->embedding);
    x = pen_pass_add(pass, x, pen_pass_at_positions(pass, model->position_embedding));
    for (const pen_layer *layer = model->layers; layer < model->layers + model->config.layers; layer++) {
        pen_products qkv = pen_pass_joined(pass, normalize(pass, x, layer->attention_norm), &layer->qkv);
        x = pen_pass_add(pass, x, pen_pass_linear(pass, pen_attend(pass, &qkv, NULL, layer), layer->attention_out));

        pen_tensor *expanded = pen_pass_linear(pass, normalize(pass, x, layer->mlp_norm), layer->mlp_in.pieces[0]);
        expanded = PEN_RESULT(pass, pen_apply, expanded, PEN_GELU_TANH);
        x = pen_pass_add(pass, x, pen_pass_linear(pass, expanded, layer->mlp_out));
    }
    return x;
}

const pen_arch pen_arch_gpt2 = {load, layers, normalize};
