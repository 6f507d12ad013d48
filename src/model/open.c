// Opening and closing a model.
#include "model/loader.h"
#include "model/pass.h"

// DRAM kept free of the KV cache, for activations, logits and programs; and the least context worth opening with.
#define WORKING_BYTES ((uint64_t)1 << 30)
enum { LEAST_CONTEXT = 512 };

pen_status pen_tensor_list_add(pen_tensor_list *list, pen_device *device, pen_tensor_spec spec, pen_tensor **tensor,
                               pen_error *err) {
    if (!PEN_ARRAY_GROW(list))
        return pen_fail_no_memory(err);
    PEN_TRY(pen_tensor_create(device, &spec, tensor, err));
    list->items[list->count++] = *tensor;
    return PEN_OK;
}

void pen_tensor_list_free(pen_tensor_list *list) {
    while (list->count)
        pen_tensor_free(list->items[--list->count]);
    free(list->items);
}

static pen_status choose(pen_model *model, const pen_model_options *options, pen_error *err) {
    const pen_config *config = &model->config;
    model->info = (pen_model_info){.architecture = config->architecture_name,
                                   .format = options->format ? options->format : PEN_BFP8,
                                   .layers = config->layers,
                                   .vocabulary = config->vocabulary};
    if (model->info.format != PEN_BF16 && model->info.format != PEN_BFP8 && model->info.format != PEN_BFP4)
        return pen_fail(err, PEN_ERR_ARGUMENT, "weights can be bf16, bfp8 or bfp4, not %s",
                        pen_format_name(model->info.format));
    if (options->context > config->context)
        return pen_fail(err, PEN_ERR_RANGE, "a context of %u tokens is more than the model's %u", options->context,
                        config->context);
    if (config->architecture != PEN_ARCH_LLAMA && config->architecture != PEN_ARCH_QWEN2)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "the architecture %s is not supported", config->architecture_name);
    model->arch = &pen_arch_llama;
    model->layers = calloc(config->layers, sizeof *model->layers);
    return model->layers ? PEN_OK : pen_fail_no_memory(err);
}

static uint32_t fitting_context(const pen_model *model) {
    const pen_config *config = &model->config;
    uint64_t row_bytes = pen_head_width(config) * sizeof(uint16_t), free_bytes = pen_device_free_bytes(model->device);
    uint64_t token_bytes = ((uint64_t)config->layers * 2 * config->kv_heads + 1) * row_bytes;
    uint64_t tokens = (PEN_MAX(free_bytes, WORKING_BYTES) - WORKING_BYTES) / token_bytes / PEN_TILE * PEN_TILE;
    return PEN_MIN(config->context, PEN_MAX(tokens, LEAST_CONTEXT));
}

// Makes room for all that is not a weight.
static pen_status create_state(pen_model *model, uint32_t context, pen_error *err) {
    const pen_config *config = &model->config;
    pen_tensor_list *list = &model->tensors;
    pen_device *device = model->device;
    model->info.context = context = context ? context : fitting_context(model);
    pen_tensor_spec cache = {PEN_SHAPE(2 * config->kv_heads, context, pen_head_width(config)), PEN_BF16,
                             PEN_STORE_TILE_ROWS};
    pen_tensor_spec angles = {PEN_SHAPE(context, pen_head_width(config)), PEN_BF16, PEN_STORE_ROWS};
    for (uint32_t i = 0; i < config->layers; i++)
        PEN_TRY(pen_tensor_list_add(list, device, cache, &model->layers[i].cache, err));
    PEN_TRY(pen_tensor_list_add(list, device, angles, &model->angles, err));
    PEN_TRY(pen_tensor_list_add(list, device, (pen_tensor_spec){PEN_SHAPE(1), PEN_UINT32}, &model->next, err));
    return pen_tensor_list_add(list, device, (pen_tensor_spec){PEN_SHAPE(config->vocabulary), PEN_FP32}, &model->logits,
                               err);
}

static pen_status load(pen_model *model, const pen_checkpoint *checkpoint, const pen_model_options *options,
                       pen_error *err) {
    model->config = *pen_checkpoint_config(checkpoint);
    PEN_TRY(choose(model, options, err));
    pen_loader *loader = NULL;
    uint64_t room = pen_device_free_bytes(model->device);
    pen_status status = pen_loader_plan(model, checkpoint, &loader, err);
    if (status == PEN_OK)
        status = create_state(model, options->context, err);
    if (status == PEN_OK)
        status = pen_pass_record(model, PEN_PASS_NEXT_TOKEN, 1, &model->decode, err);
    if (status == PEN_ERR_MEMORY)
        pen_error_prefix(err, "the model in %s is too large for the %.1f GB free on %s",
                         pen_format_name(model->info.format), (double)room / 1e9,
                         pen_device_describe(model->device)->name);
    if (status == PEN_OK)
        status = pen_loader_copy(loader, options, err);
    pen_loader_free(loader);
    return status;
}

pen_status pen_model_open(pen_device *device, const char *path, const pen_model_options *options, pen_model **model,
                          pen_error *err) {
    pen_checkpoint *checkpoint;
    PEN_TRY(pen_checkpoint_open(path, &checkpoint, err));
    pen_model *opened = calloc(1, sizeof *opened);
    if (opened)
        opened->device = device;
    pen_status status =
        opened ? load(opened, checkpoint, options ? options : &(pen_model_options){0}, err) : pen_fail_no_memory(err);
    pen_checkpoint_close(checkpoint);
    if (status == PEN_OK)
        *model = opened;
    else
        pen_model_close(opened);
    return status;
}

void pen_model_close(pen_model *model) {
    if (!model)
        return;
    pen_pass_free(model->decode);
    pen_pass_free(model->prefill);
    pen_tensor_list_free(&model->tensors);
    free(model->layers);
    free(model);
}

const pen_model_info *pen_model_describe(const pen_model *model) {
    return &model->info;
}

bool pen_model_stops_at(const pen_model *model, uint32_t token) {
    for (uint32_t i = 0; i < model->config.stop_token_count; i++)
        if (model->config.stop_tokens[i] == token)
            return true;
    return false;
}
