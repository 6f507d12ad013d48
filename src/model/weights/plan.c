#include "model/weights/plan.h"

#include <stdarg.h>
#include <stdio.h>

#include "model/weights/formats.h"

struct pen_loader {
    pen_model *model;
    const pen_checkpoint *checkpoint;
    pen_format_policy formats;
    pen_plan *plan;
    char prefix[PEN_WEIGHT_NAME_BYTES / 2];
    pen_status status;
    pen_error *err;
};

// Tensors

static void name_sources(const pen_loader *loader, pen_planned *planned, const pen_parts *parts, const char *suffix) {
    for (const pen_linear_part *part = parts->items; part < parts->items + PEN_MAX_PARTS && part->name; part++) {
        pen_source *source = &planned->sources[planned->source_count++];
        *source = (pen_source){.outputs = part->outputs, .selection = part->selection, .delicate = part->delicate};
        snprintf(source->name, sizeof source->name, "%s%s%s", loader->prefix, part->name, suffix);
        if (!source->selection.total)
            source->selection.total = part->outputs.count;
        if (!source->selection.stride)
            source->selection.stride = part->outputs.head_dim;
    }
    planned->is_joined = planned->source_count > 1;
    strcpy(planned->name, planned->sources[0].name);
}

pen_status pen_planned_expert(const pen_planned *planned, uint32_t expert, pen_weight *weight, pen_error *err) {
    return pen_checkpoint_expect_expert(planned->checkpoint, planned->sources[0].name, expert,
                                        planned->sources[0].outputs.count, planned->inputs.count, weight, err);
}

static pen_status find_sources(const pen_checkpoint *checkpoint, pen_planned *planned, pen_error *err) {
    planned->checkpoint = checkpoint;
    if (pen_checkpoint_is_converted(checkpoint, NULL))
        return PEN_OK;
    for (uint32_t expert = 0; expert < planned->experts; expert++) {
        pen_weight weight;
        PEN_TRY(pen_planned_expert(planned, expert, &weight, err));
        planned->sources[0].quantization = weight.storage ? weight.storage->quantization : 0;
    }
    if (planned->experts)
        return PEN_OK;
    for (pen_source *source = planned->sources; source < planned->sources + planned->source_count; source++) {
        bool vector = planned->kind == PEN_AS_VECTOR;
        size_t outputs = source->selection.total;
        PEN_TRY(pen_checkpoint_expect(checkpoint, source->name, vector ? 1 : outputs,
                                      vector ? outputs : planned->inputs.count, &source->weight, err));
        source->quantization = source->weight ? source->weight->storage->quantization : 0;
    }
    return PEN_OK;
}

// The last tile's padding counts towards a dimension only if that is made of heads or of parts.
static size_t extent(pen_features features, bool padded) {
    return padded || features.head_dim ? pen_features_width(features) : features.count;
}

static void lay_out(pen_planned *planned, pen_format format) {
    size_t inputs = extent(planned->inputs, false), outputs = 0;
    for (uint32_t i = 0; i < planned->source_count; i++)
        outputs += extent(planned->sources[i].outputs, planned->is_joined);
    if (planned->kind == PEN_AS_LINEAR) {
        planned->spec = (pen_tensor_spec){PEN_SHAPE(inputs, outputs), format, PEN_STORE_TILE_COLUMNS};
        if (planned->experts)
            planned->spec =
                (pen_tensor_spec){PEN_SHAPE(planned->experts, inputs, outputs), format, PEN_STORE_TILE_COLUMNS};
        planned->strips = PEN_MAX(planned->experts, 1) * pen_ceil_div(outputs, PEN_TILE);
        planned->strip_bytes = pen_is_quantized(format)
                                   ? PEN_TILE * (inputs / pen_block_values(format)) * pen_block_bytes(format)
                                   : pen_ceil_div(inputs, PEN_TILE) * pen_tile_bytes(format);
        return;
    }
    bool table = planned->kind == PEN_AS_TABLE;
    size_t rows = table ? outputs : inputs, cols = table ? inputs : outputs;
    planned->spec = planned->kind == PEN_AS_VECTOR ? (pen_tensor_spec){PEN_SHAPE(cols), format, PEN_STORE_ROWS}
                                                   : (pen_tensor_spec){PEN_SHAPE(rows, cols), format, PEN_STORE_ROWS};
    planned->strips = rows;
    planned->strip_bytes = pen_round_up(cols, PEN_TILE) * pen_element_bytes(format);
}

static bool is_converted(const pen_loader *loader) {
    return pen_checkpoint_is_converted(loader->checkpoint, NULL);
}

// Sources that share a tensor are all in one quantized format, or else it takes the finest that any of them asks for.
static pen_format choose_format(const pen_loader *loader, const pen_planned *planned) {
    if (planned->kind != PEN_AS_LINEAR && !planned->is_embedding)
        return planned->map ? PEN_FP32 : PEN_BF16;
    if (is_converted(loader)) {
        const pen_weight *stored = pen_checkpoint_find(loader->checkpoint, planned->name);
        bool is_valid =
            stored && (planned->is_embedding ? pen_is_quantized : pen_is_weight_format)(stored->stamp.format);
        return is_valid ? stored->stamp.format : PEN_BF16;
    }
    pen_format finest = pen_format_choose(&loader->formats, planned, planned->sources);
    for (uint32_t i = 1; i < planned->source_count && !pen_is_quantized(finest); i++) {
        pen_format format = pen_format_choose(&loader->formats, planned, &planned->sources[i]);
        finest = pen_tile_bytes(format) > pen_tile_bytes(finest) ? format : finest;
    }
    return finest;
}

static pen_status find_converted(const pen_checkpoint *checkpoint, pen_planned *planned, pen_error *err) {
    const pen_weight *stored;
    PEN_TRY(pen_checkpoint_require(checkpoint, planned->name, &stored, err));
    if (stored->stamp.format != planned->spec.format || stored->rows != planned->strips ||
        stored->cols != planned->strip_bytes)
        return pen_fail(err, PEN_ERR_FORMAT, "%s is damaged: %s does not fit the model's settings", stored->file->path,
                        stored->name);
    planned->converted = stored;
    return PEN_OK;
}

static pen_status add(pen_loader *loader, pen_planned *planned, pen_error *err) {
    PEN_TRY(find_sources(loader->checkpoint, planned, err));
    pen_format format = choose_format(loader, planned);
    if (pen_is_quantized(format))
        planned->kind = PEN_AS_LINEAR;
    lay_out(planned, format);
    if (is_converted(loader))
        PEN_TRY(find_converted(loader->checkpoint, planned, err));
    if (!PEN_ARRAY_GROW(loader->plan))
        return pen_fail_no_memory(err);
    size_t strips_read =
        planned->experts ? planned->strips / planned->experts * loader->model->config.experts.chosen : planned->strips;
    if (planned->kind == PEN_AS_LINEAR && !planned->is_embedding)
        loader->model->info.matrix_bytes += strips_read * planned->strip_bytes;
    planned->tensor = pen_load_state(loader, planned->spec);
    loader->plan->items[loader->plan->count++] = *planned;
    return loader->status;
}

static pen_tensor *load_named(pen_loader *loader, pen_planned planned) {
    if (loader->status == PEN_OK)
        loader->status = add(loader, &planned, loader->err);
    return planned.tensor;
}

static pen_tensor *load(pen_loader *loader, pen_planned planned, const pen_parts *parts, const char *suffix) {
    name_sources(loader, &planned, parts, suffix);
    return load_named(loader, planned);
}

// Joined layers

// Sources [first, end) of a joined layer, as a tensor of their own.
static pen_planned piece_of(pen_planned whole, uint32_t first, uint32_t end) {
    if (first)
        snprintf(whole.name, sizeof whole.name, "%s#%u", whole.sources[first].name, first);
    whole.source_count = end - first;
    memmove(whole.sources, whole.sources + first, whole.source_count * sizeof *whole.sources);
    return whole;
}

// Whether a source cannot share a tensor with the one before.
static bool starts_piece(const pen_loader *loader, const pen_planned *whole, uint32_t source) {
    if (is_converted(loader))
        return pen_checkpoint_find(loader->checkpoint, piece_of(*whole, source, source + 1).name);
    pen_format before = pen_format_choose(&loader->formats, whole, &whole->sources[source - 1]);
    pen_format format = pen_format_choose(&loader->formats, whole, &whole->sources[source]);
    return format != before && (pen_is_quantized(format) || pen_is_quantized(before));
}

// What architectures call

void pen_loader_prefix(pen_loader *loader, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(loader->prefix, sizeof loader->prefix, format, args);
    va_end(args);
}

pen_joined pen_load_joined(pen_loader *loader, pen_features inputs, bool bias, pen_parts parts) {
    pen_planned weights = {PEN_AS_LINEAR, inputs}, biases = {PEN_AS_VECTOR, {1}};
    name_sources(loader, &weights, &parts, ".weight");
    name_sources(loader, &biases, &parts, ".bias");
    if (loader->status == PEN_OK)
        loader->status = find_sources(loader->checkpoint, &weights, loader->err);
    pen_joined joined = {0};
    pen_linear *piece = joined.pieces;
    for (uint32_t first = 0, end = 1; end <= weights.source_count; end++) {
        if (end < weights.source_count && !starts_piece(loader, &weights, end))
            continue;
        piece->weight = load_named(loader, piece_of(weights, first, end));
        piece++->bias = bias ? load_named(loader, piece_of(biases, first, end)) : NULL;
        first = end;
    }
    return joined;
}

pen_tensor *pen_load_embedding(pen_loader *loader, const char *name) {
    const pen_config *config = &loader->model->config;
    pen_planned planned = {PEN_AS_TABLE, {config->hidden}, .is_embedding = true};
    return load(loader, planned, &(pen_parts){{{name, {config->vocabulary}}}}, "");
}

// A quantized embedding table is a matrix of weights already, so a tied output layer needs no copy of it.
pen_linear pen_load_head(pen_loader *loader) {
    const pen_config *config = &loader->model->config;
    pen_planned head = {PEN_AS_LINEAR, {config->hidden}};
    name_sources(loader, &head, &(pen_parts){{{"lm_head", {config->vocabulary}}}}, ".weight");
    if (loader->status == PEN_OK)
        loader->status = find_sources(loader->checkpoint, &head, loader->err);
    const pen_planned *table = loader->plan->items;
    bool is_shared = loader->status == PEN_OK && config->tied_embeddings && table->kind == PEN_AS_LINEAR &&
                     (is_converted(loader) ? !pen_checkpoint_find(loader->checkpoint, head.name)
                                           : head.sources->weight == table->sources->weight &&
                                                 choose_format(loader, &head) == table->spec.format);
    if (!is_shared)
        return (pen_linear){load_named(loader, head)};
    loader->model->info.matrix_bytes += table->strips * table->strip_bytes;
    return (pen_linear){table->tensor};
}

pen_tensor *pen_load_experts(pen_loader *loader, const char *name, uint32_t inputs, uint32_t outputs) {
    pen_planned planned = {PEN_AS_LINEAR, {inputs}, .experts = loader->model->config.experts.count};
    return load(loader, planned, &(pen_parts){{{name, {outputs}}}}, ".weight");
}

pen_tensor *pen_load_filter(pen_loader *loader, uint32_t taps, pen_parts parts) {
    return load(loader, (pen_planned){PEN_AS_FILTER, {taps}}, &parts, ".weight");
}

pen_tensor *pen_load_mapped(pen_loader *loader, const char *name, pen_features features, float (*map)(float)) {
    return load(loader, (pen_planned){PEN_AS_VECTOR, {1}, map}, &(pen_parts){{{name, features}}}, "");
}

pen_tensor *pen_load_vector(pen_loader *loader, const char *name, pen_features features) {
    return pen_load_mapped(loader, name, features, NULL);
}

pen_tensor *pen_load_table(pen_loader *loader, const char *name, uint32_t rows, uint32_t cols) {
    return load(loader, (pen_planned){PEN_AS_TABLE, {cols}}, &(pen_parts){{{name, {rows}}}}, "");
}

pen_tensor *pen_load_state(pen_loader *loader, pen_tensor_spec spec) {
    pen_model *model = loader->model;
    pen_tensor *tensor = NULL;
    if (loader->status == PEN_OK && model->device)
        loader->status = pen_tensor_list_add(&model->tensors, model->device, spec, &tensor, loader->err);
    return tensor;
}

// Plans

pen_status pen_plan_make(pen_model *model, const pen_checkpoint *checkpoint, const pen_precision *precision,
                         pen_plan *plan, pen_error *err) {
    const pen_config *config = pen_checkpoint_config(checkpoint);
    model->config = *config;
    model->arch = pen_arch_of(config->architecture);
    model->info = (pen_model_info){
        .architecture = config->architecture_name, .layers = config->layers, .vocabulary = config->vocabulary};
    pen_loader loader = {model, checkpoint, .plan = plan, .err = err};
    PEN_TRY(pen_format_policy_make(checkpoint, precision, &loader.formats, err));
    model->info.format = loader.formats.usual;
    model->layers = calloc(config->layers, sizeof *model->layers);
    if (!model->layers)
        return pen_fail_no_memory(err);

    model->arch->load(&loader, model);
    PEN_TRY(loader.status);
    return pen_format_policy_check(&loader.formats, plan, err);
}

uint64_t pen_plan_bytes(const pen_plan *plan) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->count; i++)
        bytes += plan->items[i].strips * plan->items[i].strip_bytes;
    return bytes;
}
