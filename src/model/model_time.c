// Timing a model by the chip's clock. Emulating a layer is slow, and a pass's time is linear in the number of layers
// of each kind. So a model is run with one layer of each kind, and then with a few more of one kind at a time.
#include "penrose/model_time.h"

#include "model/pass.h"
#include "model/weights/plan.h"

enum { MORE_LAYERS = 2 }; // an even number, since steps alternate between two halves of the chip

// Opening.

static void say_what_weights_need(const pen_checkpoint *checkpoint, const pen_precision *precision, pen_error *err) {
    pen_model *measured = calloc(1, sizeof *measured); // with no device, a plan only measures
    pen_plan plan = {0};
    if (measured && pen_plan_make(measured, checkpoint, precision, &plan, NULL) == PEN_OK)
        pen_error_prefix(err, "its weights alone take %.1f GB", (double)pen_plan_bytes(&plan) / 1e9);
    free(plan.items);
    pen_model_close(measured);
}

pen_status pen_model_open_without_weights(pen_device *device, const char *path, const pen_model_options *options,
                                          pen_model **model, pen_error *err) {
    pen_checkpoint *checkpoint;
    PEN_TRY(pen_checkpoint_open_settings(path, &checkpoint, err));
    pen_model_options chosen = options ? *options : (pen_model_options){0};
    chosen.context = PEN_MIN(chosen.context, pen_checkpoint_config(checkpoint)->context);
    pen_precision precision = {chosen.format};
    pen_model *opened = malloc(sizeof *opened);
    if (opened)
        *opened = (pen_model){device, .lacks_weights = true};
    pen_status status = opened ? pen_model_load(opened, checkpoint, &chosen, &precision, err) : pen_fail_no_memory(err);
    if (status == PEN_ERR_MEMORY)
        say_what_weights_need(checkpoint, &precision, err);
    pen_checkpoint_close(checkpoint);
    if (status == PEN_OK)
        *model = opened;
    else
        pen_model_close(opened);
    return status;
}

// The kinds of layers.

static bool same_format(const pen_tensor *a, const pen_tensor *b) {
    return a && b ? pen_tensor_describe(a)->format == pen_tensor_describe(b)->format : a == b;
}

static bool same_work(const pen_layer *a, const pen_layer *b) {
#define SAME(member) same_format(a->member, b->member)
    for (size_t i = 0; i < PEN_MAX_PARTS; i++)
        if (!SAME(qkv.pieces[i].weight) || !SAME(mlp_in.pieces[i].weight))
            return false;
    return a->window == b->window && SAME(attention_out.weight) && SAME(mlp_out.weight) && SAME(delta.beta.weight) &&
           SAME(delta.step.weight) && SAME(experts.gate) && SAME(experts.up) && SAME(experts.down);
}

static uint32_t count_alike(const pen_layer *layers, uint32_t count, const pen_layer *layer) {
    uint32_t alike = 0;
    for (uint32_t i = 0; i < count; i++)
        alike += same_work(&layers[i], layer);
    return alike;
}

// Timing.

// Passes are recorded again when they are next needed.
static void use_layers(pen_model *model, pen_layer *layers, uint32_t count) {
    if (layers == model->layers && count == model->config.layers)
        return;
    pen_pass_free(model->decode);
    pen_pass_free(model->prefill);
    model->decode = model->prefill = NULL;
    model->layers = layers;
    model->config.layers = count;
}

static pen_status time_feed(pen_model *model, uint32_t position, const uint32_t *tokens, uint32_t count,
                            double *seconds, pen_error *err) {
    pen_chip *chip = pen_device_chip(model->device);
    pen_sampler sampler = pen_model_default_sampler(model);
    uint64_t start, end;
    uint32_t next;
    model->info.position = position;
    PEN_TRY(pen_chip_clock(chip, &start, err));
    PEN_TRY(pen_model_feed(model, tokens, count, &sampler, &next, err));
    PEN_TRY(pen_chip_clock(chip, &end, err));
    *seconds = (double)(end - start) / (pen_chip_describe(chip)->clock_mhz * 1e6);
    return PEN_OK;
}

// Each time is that of a second run: the first also loads kernels, and does what compiling a pass leaves to the chip.
// Beside a long prompt that is next to nothing.
static pen_status time_layers(pen_model *model, const pen_model_workload *work, const uint32_t *tokens,
                              pen_model_times *times, pen_error *err) {
    enum { LONG_PROMPT = 1024 };
    *times = (pen_model_times){.layers_run = model->config.layers, .default_context = model->default_context};
    for (unsigned run = 0; run < 2; run++) {
        PEN_TRY(time_feed(model, work->position, tokens, 1, &times->token_seconds, err));
        if (work->prompt_tokens && (run || work->prompt_tokens < LONG_PROMPT))
            PEN_TRY(time_feed(model, 0, tokens, work->prompt_tokens, &times->prompt_seconds, err));
    }
    return PEN_OK;
}

// `few` has room for all the layers. It gets the first of each kind, and every layer of a kind that is rare.
static pen_status time_model(pen_model *model, pen_layer *few, const pen_model_workload *work, const uint32_t *tokens,
                             pen_model_times *times, pen_error *err) {
    const pen_layer *all = model->layers;
    uint32_t layers = model->config.layers, count = 0;
    for (uint32_t i = 0; i < layers; i++)
        if (work->all_layers || !count_alike(all, i, &all[i]) || count_alike(all, layers, &all[i]) <= 2 * MORE_LAYERS)
            few[count++] = all[i];
    if (count == layers)
        return time_layers(model, work, tokens, times, err);
    pen_model_times least, more;
    use_layers(model, few, count);
    PEN_TRY(time_layers(model, work, tokens, &least, err));
    *times = least;
    times->layers_run += MORE_LAYERS;
    for (uint32_t kind = 0; kind < count; kind++) {
        uint32_t missing = count_alike(all, layers, &few[kind]) - count_alike(few, count, &few[kind]);
        if (!missing)
            continue;
        use_layers(model, few, count);
        for (uint32_t i = 0; i < MORE_LAYERS; i++)
            few[count + i] = few[kind];
        use_layers(model, few, count + MORE_LAYERS);
        PEN_TRY(time_layers(model, work, tokens, &more, err));
        times->token_seconds += missing * (more.token_seconds - least.token_seconds) / MORE_LAYERS;
        times->prompt_seconds += missing * (more.prompt_seconds - least.prompt_seconds) / MORE_LAYERS;
    }
    return PEN_OK;
}

pen_status pen_model_time(pen_model *model, const pen_model_workload *workload, pen_model_times *times,
                          pen_error *err) {
    uint32_t context = model->info.context, layers = model->config.layers;
    if (workload->position >= context)
        return pen_fail(err, PEN_ERR_RANGE, "a token at position %u does not fit the model's context of %u",
                        workload->position, context);
    if (workload->prompt_tokens > context)
        return pen_fail(err, PEN_ERR_RANGE, "a prompt of %u tokens does not fit the model's context of %u",
                        workload->prompt_tokens, context);
    uint32_t *tokens = calloc(PEN_MAX(workload->prompt_tokens, 1), sizeof *tokens);
    for (uint32_t i = 0; tokens && i < workload->prompt_tokens; i++) // scattered over the banks, as a text's are
        tokens[i] = (uint32_t)(i * UINT64_C(2654435761) % model->config.vocabulary);
    pen_layer *all = model->layers, *few = calloc(layers, sizeof *few);
    pen_model_times result = {0};
    pen_status status =
        tokens && few ? time_model(model, few, workload, tokens, &result, err) : pen_fail_no_memory(err);
    use_layers(model, all, layers);
    model->info.position = 0;
    free(tokens);
    free(few);
    for (const pen_layer *layer = model->layers; layer < model->layers + layers; layer++) {
        uint32_t keys = layer->window ? PEN_MIN(workload->position + 1, layer->window) : workload->position + 1;
        result.cache_bytes += layer->cache ? keys * pen_cache_token_bytes(model) : 0;
    }
    if (status == PEN_OK)
        *times = result;
    return status;
}
