// Opening and closing a model.
#include "model/pass.h"
#include "model/weights/tiler.h"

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

const pen_arch *pen_arch_of(pen_architecture architecture) {
    switch (architecture) {
    case PEN_ARCH_GPT2: return &pen_arch_gpt2;
    case PEN_ARCH_QWEN3_5: return &pen_arch_qwen3_5;
    default: return &pen_arch_llama;
    }
}

static uint32_t fitting_context(const pen_model *model) {
    const pen_config *config = &model->config;
    uint64_t row_bytes = pen_head_width(config) * sizeof(uint16_t), free_bytes = pen_device_free_bytes(model->device);
    uint64_t token_bytes = row_bytes; // for the angles
    for (uint32_t i = 0; i < config->layers; i++)
        token_bytes += config->delta_layers[i] ? 0 : pen_cache_token_bytes(model);
    uint64_t tokens = (PEN_MAX(free_bytes, WORKING_BYTES) - WORKING_BYTES) / token_bytes / PEN_TILE * PEN_TILE;
    return PEN_MIN(config->context, PEN_MAX(tokens, LEAST_CONTEXT));
}

// A long cache is read fastest if each head's rows of tiles start in the same bank.
static size_t cache_rows(uint32_t context) {
    enum { LONG_CONTEXT = 2048, BANK_ROWS = 8 * PEN_TILE };
    return context < LONG_CONTEXT ? context : pen_round_up(context, BANK_ROWS);
}

// Makes room for all that is not a weight.
static pen_status create_state(pen_model *model, uint32_t context, pen_error *err) {
    const pen_config *config = &model->config;
    pen_tensor_list *list = &model->tensors;
    pen_device *device = model->device;
    model->default_context = fitting_context(model);
    model->info.context = context = context ? context : model->default_context;
    pen_tensor_spec cache = {PEN_SHAPE(2 * config->kv_heads, cache_rows(context), pen_head_width(config)),
                             model->info.cache_format, PEN_STORE_TILE_ROWS};
    pen_tensor_spec angles = {PEN_SHAPE(context, pen_head_width(config)), PEN_BF16, PEN_STORE_ROWS};
    for (uint32_t i = 0; i < config->layers; i++)
        if (!config->delta_layers[i])
            PEN_TRY(pen_tensor_list_add(list, device, cache, &model->layers[i].cache, err));
    if (config->rotary_dim)
        PEN_TRY(pen_tensor_list_add(list, device, angles, &model->angles, err));
    PEN_TRY(pen_history_create(&model->history, device, config->vocabulary, context, err));
    PEN_TRY(pen_tensor_list_add(list, device, (pen_tensor_spec){PEN_SHAPE(1), PEN_UINT32}, &model->next, err));
    return pen_tensor_list_add(list, device, (pen_tensor_spec){PEN_SHAPE(config->vocabulary), PEN_FP32}, &model->logits,
                               err);
}

typedef struct {
    const pen_model_options *options;
    const pen_planned *planned;
    uint64_t done, total;
} upload;

static void show_progress(const upload *job) {
    if (job->options->progress)
        job->options->progress(job->options->progress_context, job->done, job->total);
}

static pen_status write_blocks(const pen_planned *planned, size_t first, const uint8_t *strips, size_t count,
                               pen_error *err) {
    size_t cols = planned->spec.shape[planned->spec.rank - 1], across = pen_ceil_div(cols, PEN_TILE);
    for (size_t done = 0, run; done < count; done += run) {
        size_t matrix = (first + done) / across, col = (first + done) % across * PEN_TILE;
        run = PEN_MIN(count - done, across - col / PEN_TILE);
        PEN_TRY(pen_tensor_write_blocks(planned->tensor, matrix, col, strips + done * planned->strip_bytes,
                                        PEN_MIN(run * PEN_TILE, cols - col), err));
    }
    return PEN_OK;
}

static pen_status upload_strips(void *context, size_t first, const void *strips, size_t bytes, pen_error *err) {
    upload *job = context;
    const pen_planned *planned = job->planned;
    pen_status status = pen_block_values(planned->spec.format)
                            ? write_blocks(planned, first, strips, bytes / planned->strip_bytes, err)
                            : pen_tensor_write_strips(planned->tensor, first, strips, bytes, err);
    if (status == PEN_ERR_FORMAT)
        pen_error_prefix(err, "the tensor %s", planned->name);
    PEN_TRY(status);
    job->done += bytes;
    show_progress(job);
    return PEN_OK;
}

static pen_status upload_weights(const pen_plan *plan, const pen_model_options *options, pen_error *err) {
    upload job = {options, .total = pen_plan_bytes(plan)};
    pen_tiler tiler = {0};
    pen_status status = PEN_OK;
    for (size_t i = 0; i < plan->count && status == PEN_OK; i++) {
        job.planned = &plan->items[i];
        status = pen_tiler_run(&tiler, &plan->items[i], NULL, upload_strips, &job, err);
    }
    pen_tiler_free(&tiler);
    return status;
}

// Nothing is copied until everything has been found and has room.
pen_status pen_model_load(pen_model *model, const pen_checkpoint *checkpoint, const pen_model_options *options,
                          const pen_precision *precision, pen_error *err) {
    uint32_t longest = pen_checkpoint_config(checkpoint)->context;
    if (options->context > longest)
        return pen_fail(err, PEN_ERR_RANGE, "a context of %u tokens is more than the model's %u", options->context,
                        longest);
    pen_format cache_format = options->cache_format ? options->cache_format : PEN_BF16;
    if (cache_format != PEN_BF16 && cache_format != PEN_BFP8)
        return pen_fail(err, PEN_ERR_ARGUMENT, "the KV cache can be bf16 or bfp8, not %s",
                        pen_format_name(cache_format));
    pen_plan plan = {0};
    uint64_t room = pen_device_free_bytes(model->device);
    pen_status status = pen_plan_make(model, checkpoint, precision, &plan, err);
    model->info.cache_format = cache_format;
    if (status == PEN_OK)
        status = create_state(model, options->context, err);
    if (status == PEN_OK)
        status = pen_pass_record(model, PEN_PASS_NEXT_TOKEN, 1, &model->decode, err);
    if (status == PEN_ERR_MEMORY)
        pen_error_prefix(err, "the model in %s is too large for the %.1f GB free on %s",
                         pen_format_name(model->info.format), (double)room / 1e9,
                         pen_device_describe(model->device)->name);
    if (status == PEN_OK && !model->lacks_weights)
        status = upload_weights(&plan, options, err);
    free(plan.items);
    return status;
}

// Closes the checkpoint.
static pen_status open_from(pen_device *device, pen_checkpoint *checkpoint, const pen_model_options *options,
                            const pen_precision *precision, pen_model **model, pen_error *err) {
    pen_model *opened = calloc(1, sizeof *opened);
    if (opened)
        *opened = (pen_model){device, .lacks_weights = pen_checkpoint_is_blank(checkpoint)};
    pen_status status = opened ? pen_model_load(opened, checkpoint, options, precision, err) : pen_fail_no_memory(err);
    pen_checkpoint_close(checkpoint);
    if (status == PEN_OK)
        *model = opened;
    else
        pen_model_close(opened);
    return status;
}

pen_status pen_model_open(pen_device *device, const char *path, const pen_model_options *options, pen_model **model,
                          pen_error *err) {
    pen_model_options chosen = options ? *options : (pen_model_options){0};
    pen_checkpoint *checkpoint;
    PEN_TRY(pen_checkpoint_open(path, &checkpoint, err));
    return open_from(device, checkpoint, &chosen, &(pen_precision){chosen.format}, model, err);
}

pen_status pen_model_open_blank(pen_device *device, const char *config, const pen_precision *precision,
                                uint32_t position, pen_model **model, pen_error *err) {
    pen_checkpoint *checkpoint;
    PEN_TRY(pen_checkpoint_open_blank(config, &checkpoint, err));
    pen_model_options options = {.context = PEN_MIN(position, UINT32_MAX - 1) + 1};
    PEN_TRY(open_from(device, checkpoint, &options, precision ? precision : &(pen_precision){0}, model, err));
    (*model)->info.position = position;
    return PEN_OK;
}

void pen_model_close(pen_model *model) {
    if (!model)
        return;
    pen_pass_free(model->decode);
    pen_pass_free(model->prefill);
    pen_history_free(&model->history);
    pen_tensor_list_free(&model->tensors);
    free(model->layers);
    free(model);
}

const pen_model_info *pen_model_describe(const pen_model *model) {
    return &model->info;
}

uint32_t pen_model_reply_limit(const pen_model *model, size_t prompt_tokens) {
    const pen_config *config = &model->config;
    if (config->max_new_tokens)
        return config->max_new_tokens;
    return config->max_length > prompt_tokens ? config->max_length - (uint32_t)prompt_tokens : UINT32_MAX;
}

bool pen_model_stops_at(const pen_model *model, uint32_t token) {
    for (uint32_t i = 0; i < model->config.stop_token_count; i++)
        if (model->config.stop_tokens[i] == token)
            return true;
    return false;
}
