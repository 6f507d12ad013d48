#include "model/weights/plan.h"

#include <fnmatch.h>
#include <stdarg.h>
#include <stdio.h>

struct pen_loader {
    pen_model *model;
    const pen_checkpoint *checkpoint;
    const pen_precision *precision;
    pen_plan *plan;
    char prefix[PEN_WEIGHT_NAME_BYTES / 2];
    pen_status status;
    pen_error *err;
};

// Precision

static pen_status check_format(pen_format format, pen_error *err) {
    if (format == PEN_BF16 || format == PEN_BFP8 || format == PEN_BFP4)
        return PEN_OK;
    return pen_fail(err, PEN_ERR_ARGUMENT, "weights can be bf16, bfp8 or bfp4, not %s", pen_format_name(format));
}

static pen_status choose_default(const pen_checkpoint *checkpoint, pen_format asked, pen_format *format,
                                 pen_error *err) {
    *format = asked ? asked : PEN_BFP8;
    if (pen_checkpoint_is_converted(checkpoint, format) && asked && asked != *format)
        return pen_fail(err, PEN_ERR_ARGUMENT, "the model was converted to %s; for %s, use the original checkpoint",
                        pen_format_name(*format), pen_format_name(asked));
    return check_format(*format, err);
}

static bool matches(const pen_format_rule *rule, const pen_source *source) {
    return fnmatch(rule->pattern, source->name, 0) == 0;
}

// Parts share a tensor, so it takes the finest format that any of them asks for.
static pen_format choose_format(const pen_loader *loader, const pen_planned *planned, const pen_parts *parts) {
    pen_format finest = PEN_BFP4;
    for (uint32_t i = 0; i < planned->source_count; i++) {
        pen_format format = parts->items[i].delicate ? PEN_BF16 : loader->model->info.format;
        for (size_t rule = 0; rule < loader->precision->rule_count; rule++)
            if (matches(&loader->precision->rules[rule], &planned->sources[i]))
                format = loader->precision->rules[rule].format;
        if (pen_tile_bytes(format) > pen_tile_bytes(finest))
            finest = format;
    }
    return finest;
}

static pen_status check_rule(const pen_plan *plan, const pen_format_rule *rule, pen_error *err) {
    PEN_TRY(check_format(rule->format, err));
    for (size_t i = 0; i < plan->count; i++)
        for (uint32_t part = 0; part < plan->items[i].source_count; part++)
            if (matches(rule, &plan->items[i].sources[part]))
                return PEN_OK;
    return pen_fail(err, PEN_ERR_ARGUMENT, "the pattern \"%s\" matches no tensor's whole name, such as %s",
                    rule->pattern, plan->items[plan->count - 1].sources[0].name);
}

// Tensors

static void name_sources(const pen_loader *loader, pen_planned *planned, const pen_parts *parts, const char *suffix) {
    for (const pen_linear_part *part = parts->items; part < parts->items + PEN_MAX_PARTS && part->name; part++) {
        pen_source *source = &planned->sources[planned->source_count++];
        *source = (pen_source){.outputs = part->outputs, .selection = part->selection};
        snprintf(source->name, sizeof source->name, "%s%s%s", loader->prefix, part->name, suffix);
        if (!source->selection.total)
            source->selection.total = part->outputs.count;
        if (!source->selection.stride)
            source->selection.stride = part->outputs.head_dim;
    }
}

pen_status pen_planned_expert(const pen_planned *planned, uint32_t expert, pen_weight *weight, pen_error *err) {
    return pen_checkpoint_expect_expert(planned->checkpoint, planned->sources[0].name, expert,
                                        planned->sources[0].outputs.count, planned->inputs.count, weight, err);
}

static pen_status find_sources(const pen_checkpoint *checkpoint, pen_planned *planned, pen_error *err) {
    planned->checkpoint = checkpoint;
    for (uint32_t expert = 0; expert < planned->experts; expert++)
        PEN_TRY(pen_planned_expert(planned, expert, &(pen_weight){0}, err));
    if (planned->experts)
        return PEN_OK;
    for (pen_source *source = planned->sources; source < planned->sources + planned->source_count; source++) {
        bool vector = planned->kind == PEN_AS_VECTOR;
        size_t outputs = source->selection.total;
        PEN_TRY(pen_checkpoint_expect(checkpoint, source->name, vector ? 1 : outputs,
                                      vector ? outputs : planned->inputs.count, &source->weight, err));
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
        outputs += extent(planned->sources[i].outputs, planned->source_count > 1);
    if (planned->kind == PEN_AS_LINEAR) {
        planned->spec = (pen_tensor_spec){PEN_SHAPE(inputs, outputs), format, PEN_STORE_TILE_COLUMNS};
        if (planned->experts)
            planned->spec = (pen_tensor_spec){PEN_SHAPE(planned->experts, inputs, outputs), format, PEN_STORE_TILE_COLUMNS};
        planned->strips = PEN_MAX(planned->experts, 1) * pen_ceil_div(outputs, PEN_TILE);
        planned->strip_bytes = pen_ceil_div(inputs, PEN_TILE) * pen_tile_bytes(format);
        return;
    }
    bool table = planned->kind == PEN_AS_TABLE;
    size_t rows = table ? outputs : inputs, cols = table ? inputs : outputs;
    planned->spec = planned->kind == PEN_AS_VECTOR ? (pen_tensor_spec){PEN_SHAPE(cols), format, PEN_STORE_ROWS}
                                                   : (pen_tensor_spec){PEN_SHAPE(rows, cols), format, PEN_STORE_ROWS};
    planned->strips = rows;
    planned->strip_bytes = pen_round_up(cols, PEN_TILE) * pen_element_bytes(format);
}

static pen_status find_converted(const pen_checkpoint *checkpoint, pen_planned *planned, pen_format format,
                                 pen_error *err) {
    const pen_weight *stored;
    PEN_TRY(pen_checkpoint_require(checkpoint, planned->sources[0].name, &stored, err));
    if (planned->kind == PEN_AS_LINEAR && check_format(stored->stamp.format, NULL) == PEN_OK)
        format = stored->stamp.format;
    lay_out(planned, format);
    if (stored->stamp.format != format || stored->rows != planned->strips || stored->cols != planned->strip_bytes)
        return pen_fail(err, PEN_ERR_FORMAT, "%s is damaged: %s does not fit the model's settings", stored->file->path,
                        stored->name);
    planned->converted = stored;
    return PEN_OK;
}

static pen_status add(pen_loader *loader, pen_planned *planned, const pen_parts *parts, pen_error *err) {
    pen_format format = planned->kind == PEN_AS_LINEAR ? choose_format(loader, planned, parts)
                        : planned->map                 ? PEN_FP32
                                                       : PEN_BF16;
    if (pen_checkpoint_is_converted(loader->checkpoint, NULL)) {
        PEN_TRY(find_converted(loader->checkpoint, planned, format, err));
    } else {
        PEN_TRY(find_sources(loader->checkpoint, planned, err));
        lay_out(planned, format);
    }
    if (!PEN_ARRAY_GROW(loader->plan))
        return pen_fail_no_memory(err);
    size_t strips_read =
        planned->experts ? planned->strips / planned->experts * loader->model->config.experts.chosen : planned->strips;
    if (planned->kind == PEN_AS_LINEAR)
        loader->model->info.matrix_bytes += strips_read * planned->strip_bytes;
    planned->tensor = pen_load_state(loader, planned->spec);
    loader->plan->items[loader->plan->count++] = *planned;
    return loader->status;
}

static pen_tensor *load(pen_loader *loader, pen_planned planned, const pen_parts *parts, const char *suffix) {
    name_sources(loader, &planned, parts, suffix);
    if (loader->status == PEN_OK)
        loader->status = add(loader, &planned, parts, loader->err);
    return planned.tensor;
}

// What architectures call

void pen_loader_prefix(pen_loader *loader, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(loader->prefix, sizeof loader->prefix, format, args);
    va_end(args);
}

pen_linear pen_load_fused(pen_loader *loader, pen_features inputs, bool bias, pen_parts parts) {
    pen_linear linear = {load(loader, (pen_planned){PEN_AS_LINEAR, inputs}, &parts, ".weight")};
    if (bias)
        linear.bias = load(loader, (pen_planned){PEN_AS_VECTOR, {1}}, &parts, ".bias");
    return linear;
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
    PEN_TRY(choose_default(checkpoint, precision->format, &model->info.format, err));
    model->layers = calloc(config->layers, sizeof *model->layers);
    if (!model->layers)
        return pen_fail_no_memory(err);

    pen_loader loader = {model, checkpoint, precision, plan, .err = err};
    model->arch->load(&loader, model);
    PEN_TRY(loader.status);
    for (size_t i = 0; i < precision->rule_count; i++)
        PEN_TRY(check_rule(plan, &precision->rules[i], err));
    return PEN_OK;
}

uint64_t pen_plan_bytes(const pen_plan *plan) {
    uint64_t bytes = 0;
    for (size_t i = 0; i < plan->count; i++)
        bytes += plan->items[i].strips * plan->items[i].strip_bytes;
    return bytes;
}
