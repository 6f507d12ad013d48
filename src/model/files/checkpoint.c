#include "model/files/checkpoint.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arith.h"
#include "base/error.h"
#include "model/files/gguf.h"
#include "model/files/safetensors.h"

struct pen_checkpoint {
    char path[PATH_MAX];
    pen_config config;
    pen_weight_table table;
    bool is_blank;
};

static pen_status add_shard(void *context, const char *name, pen_error *err) {
    pen_checkpoint *checkpoint = context;
    char path[PATH_MAX];
    PEN_TRY(pen_path_format(path, err, "%s/%s", checkpoint->path, name));
    return pen_safetensors_add(&checkpoint->table, path, err);
}

// GPT-2's layers are Conv1D modules, whose weights have a row for each input.
static void transpose_convolutions(pen_weight_table *table) {
    for (pen_weight *weight = table->weights; weight != table->weights + table->count; weight++) {
        if (!strstr(weight->name, ".c_") || !pen_has_suffix(weight->name, ".weight"))
            continue;
        size_t inputs = weight->rows;
        weight->rows = weight->cols;
        weight->cols = inputs;
        weight->transposed = true;
    }
}

// Granite's experts get the names that transformers 5 has for Qwen's.
static pen_status rename_granite(pen_weight_table *table, pen_error *err) {
    static const struct {
        const char *granite, *usual;
    } names[] = {{"block_sparse_moe.router.layer.weight", "mlp.gate.weight"},
                 {"block_sparse_moe.input_linear.weight", "mlp.experts.gate_up_proj"},
                 {"block_sparse_moe.output_linear.weight", "mlp.experts.down_proj"}};
    for (pen_weight *weight = table->weights; weight != table->weights + table->count; weight++)
        for (size_t i = 0; i < PEN_COUNT(names); i++)
            if (pen_has_suffix(weight->name, names[i].granite))
                PEN_TRY(pen_weight_rename(weight, err, "%.*s%s", (int)(strlen(weight->name) - strlen(names[i].granite)),
                                          weight->name, names[i].usual));
    return PEN_OK;
}

static pen_status add_weights(pen_checkpoint *checkpoint, pen_error *err) {
    const char *path = checkpoint->path;
    if (pen_is_gguf(path)) {
        PEN_TRY(pen_gguf_add(&checkpoint->table, path, false, NULL, err));
        return pen_gguf_rename(&checkpoint->table, &checkpoint->config, err);
    }
    PEN_TRY(pen_path_is_folder(path) ? pen_safetensors_each_file(path, add_shard, checkpoint, err)
                                     : pen_safetensors_add(&checkpoint->table, path, err));
    if (checkpoint->config.architecture == PEN_ARCH_GPT2 && checkpoint->table.count && !checkpoint->table.converted)
        transpose_convolutions(&checkpoint->table);
    bool is_granite = checkpoint->config.architecture == PEN_ARCH_GRANITE && checkpoint->table.count;
    return is_granite ? rename_granite(&checkpoint->table, err) : PEN_OK;
}

static pen_status load(pen_checkpoint *checkpoint, const char *path, pen_error *err) {
    PEN_TRY(pen_path_format(checkpoint->path, err, "%s", path));
    PEN_TRY(pen_config_read(path, &checkpoint->config, err));
    if (checkpoint->is_blank)
        return PEN_OK;
    PEN_TRY(add_weights(checkpoint, err));
    return pen_weight_table_sort(&checkpoint->table, err);
}

static pen_status create(const char *path, const char *config, bool is_blank, pen_checkpoint **checkpoint,
                         pen_error *err) {
    pen_checkpoint *opened = calloc(1, sizeof *opened);
    if (!opened)
        return pen_fail_no_memory(err);
    opened->is_blank = is_blank;
    pen_status status = path ? load(opened, path, err) : pen_config_parse(config, &opened->config, err);
    if (status == PEN_OK)
        *checkpoint = opened;
    else
        pen_checkpoint_close(opened);
    return status;
}

pen_status pen_checkpoint_open(const char *path, pen_checkpoint **checkpoint, pen_error *err) {
    return create(path, NULL, false, checkpoint, err);
}

pen_status pen_checkpoint_open_blank(const char *config, pen_checkpoint **checkpoint, pen_error *err) {
    return create(NULL, config, true, checkpoint, err);
}

pen_status pen_checkpoint_open_settings(const char *path, pen_checkpoint **checkpoint, pen_error *err) {
    return create(path, NULL, pen_path_is_folder(path), checkpoint, err);
}

bool pen_checkpoint_is_blank(const pen_checkpoint *checkpoint) {
    return checkpoint->is_blank;
}

void pen_checkpoint_close(pen_checkpoint *checkpoint) {
    if (checkpoint)
        pen_weight_table_free(&checkpoint->table);
    free(checkpoint);
}

const pen_config *pen_checkpoint_config(const pen_checkpoint *checkpoint) {
    return &checkpoint->config;
}

bool pen_checkpoint_is_converted(const pen_checkpoint *checkpoint, pen_format *format) {
    if (checkpoint->table.converted && format)
        *format = checkpoint->table.converted_format;
    return checkpoint->table.converted;
}

pen_format pen_checkpoint_quantization(const pen_checkpoint *checkpoint) {
    uint64_t values[UINT8_MAX] = {0};
    pen_format most = 0;
    for (size_t i = 0; i < checkpoint->table.count; i++) {
        const pen_weight *weight = &checkpoint->table.weights[i];
        pen_format format = weight->storage->quantization;
        if (format && (values[format] += weight->rows * weight->cols) > values[most])
            most = format;
    }
    return most;
}

// How names start, and how some checkpoints have it: those saved without the output layer's class, as GPT-2's was, and
// those that also have a part for images.
static const struct {
    const char *usual, *other;
} prefixes[] = {{"model.", ""}, {"transformer.", ""}, {"model.", "model.language_model."}};

static const pen_weight *find_by_any_prefix(const pen_checkpoint *checkpoint, const char *name) {
    const pen_weight *weight = pen_weight_table_find(&checkpoint->table, name);
    for (size_t i = 0; !weight && i < PEN_COUNT(prefixes); i++) {
        char other[NAME_MAX];
        if (!pen_has_prefix(name, prefixes[i].usual))
            continue;
        snprintf(other, sizeof other, "%s%s", prefixes[i].other, name + strlen(prefixes[i].usual));
        weight = pen_weight_table_find(&checkpoint->table, other);
    }
    return weight;
}

// As in transformers 5, tying only fills in whichever of the two tensors the files lack.
const pen_weight *pen_checkpoint_find(const pen_checkpoint *checkpoint, const char *name) {
    const pen_config *config = &checkpoint->config;
    const pen_weight *weight = find_by_any_prefix(checkpoint, name);
    if (weight || !config->tied_embeddings || checkpoint->table.converted)
        return weight;
    const char *head = "lm_head.weight";
    const char *table = config->architecture == PEN_ARCH_GPT2 ? "transformer.wte.weight" : "model.embed_tokens.weight";
    if (strcmp(name, head) == 0)
        return find_by_any_prefix(checkpoint, table);
    return strcmp(name, table) == 0 ? find_by_any_prefix(checkpoint, head) : NULL;
}

pen_status pen_checkpoint_require(const pen_checkpoint *checkpoint, const char *name, const pen_weight **weight,
                                  pen_error *err) {
    const pen_weight *found = pen_checkpoint_find(checkpoint, name);
    if (!found)
        return pen_fail(err, PEN_ERR_FORMAT, "%s lacks the tensor %s", checkpoint->path, name);
    *weight = found;
    return PEN_OK;
}

pen_status pen_checkpoint_expect(const pen_checkpoint *checkpoint, const char *name, size_t rows, size_t cols,
                                 const pen_weight **weight, pen_error *err) {
    const pen_weight *found = *weight = NULL;
    if (checkpoint->is_blank)
        return PEN_OK;
    PEN_TRY(pen_checkpoint_require(checkpoint, name, &found, err));
    if (!found->storage->block_values || found->storage->format == PEN_UINT8)
        return pen_weight_refuse_type(found, err);
    if (found->rows != rows || found->cols != cols)
        return pen_fail(err, PEN_ERR_FORMAT, "%s: the tensor %s is %zu x %zu, but the model's settings imply %zu x %zu",
                        found->file->path, name, found->rows, found->cols, rows, cols);
    *weight = found;
    return PEN_OK;
}

pen_status pen_checkpoint_expect_expert(const pen_checkpoint *checkpoint, const char *name, uint32_t expert,
                                        size_t rows, size_t cols, pen_weight *weight, pen_error *err) {
    const char *part = strstr(name, "experts.") + strlen("experts.");
    bool is_down = pen_has_prefix(part, "down"), is_up = pen_has_prefix(part, "up");
    char own[NAME_MAX], joined[NAME_MAX];
    snprintf(own, sizeof own, "%.*s%u.%s", (int)(part - name), name, expert, part);
    snprintf(joined, sizeof joined, "%.*s%s", (int)(part - name), name, is_down ? "down_proj" : "gate_up_proj");
    size_t matrices = checkpoint->config.experts.count, index = expert;
    if (pen_checkpoint_find(checkpoint, joined)) {
        name = joined;
        matrices *= is_down ? 1 : 2;
        index = is_down ? expert : 2 * index + is_up;
    } else if (!pen_checkpoint_find(checkpoint, name)) {
        name = own;
        matrices = 1;
        index = 0;
    }
    const pen_weight *found;
    PEN_TRY(pen_checkpoint_expect(checkpoint, name, matrices * rows, cols, &found, err));
    *weight = found ? pen_weight_part(found, index * rows, rows) : (pen_weight){0};
    return PEN_OK;
}
