// The tensors of an exported file: their names and formats, and writing them a few rows at a time.
#include "model/export/export.h"

#include <math.h>
#include <stdlib.h>

#include "base/array.h"
#include "model/files/draft.h"
#include "model/files/gguf.h"
#include "model/weights/plan.h"

enum { BAND_ROWS = 32 };

typedef struct {
    const pen_convert_options *options;
    pen_format format;
    pen_checkpoint *checkpoint;
    const pen_config *config;
    json_t *metadata;
    pen_export_rope rope;
    PEN_ARRAY(pen_export_tensor) tensors;
    uint64_t data_bytes;
    char *header;
    size_t header_bytes;
    pen_draft *draft;
    pen_read_buffer buffer;
    float *values, *rounded; // a row of each
    void *stored;
} export;

// Planning

static size_t row_bytes(pen_format format, size_t cols) {
    size_t block = pen_block_values(format);
    return block ? cols / block * pen_block_bytes(format) : cols * pen_element_bytes(format);
}

static pen_status add_tensor(export *job, pen_export_tensor tensor, pen_error *err) {
    if (!PEN_ARRAY_GROW(&job->tensors))
        return pen_fail_no_memory(err);
    tensor.offset = job->data_bytes;
    job->data_bytes +=
        pen_round_up(PEN_MAX(tensor.rows, 1) * row_bytes(tensor.format, tensor.cols), PEN_EXPORT_ALIGNMENT);
    job->tensors.items[job->tensors.count++] = tensor;
    return PEN_OK;
}

// llama.cpp adds vectors and positions only as floats. A row that is not whole blocks stays unquantized.
static pen_format choose_format(const export *job, const pen_export_tensor *tensor) {
    if (!tensor->rows || pen_has_prefix(tensor->name, "position_embd"))
        return PEN_FP32;
    return tensor->cols % PEN_MAX(pen_block_values(job->format), 1) ? PEN_BF16 : job->format;
}

static pen_status plan_tensor(void *context, const char *name, const char *source, pen_error *err) {
    export *job = context;
    const pen_weight *weight = pen_checkpoint_find(job->checkpoint, source);
    bool is_tied = job->tensors.count && weight == job->tensors.items[0].weight; // the embedding table comes first
    if (!weight || is_tied)
        return PEN_OK;
    pen_export_tensor tensor = {.weight = weight, .rows = weight->rows > 1 ? weight->rows : 0, .cols = weight->cols};
    snprintf(tensor.name, sizeof tensor.name, "%s", name);
    snprintf(tensor.source, sizeof tensor.source, "%s", source);
    tensor.format = choose_format(job, &tensor);
    tensor.interleaves = pen_json_is_text(json_object_get(job->metadata, "general.architecture"), "llama") &&
                         (strstr(name, ".attn_q.") || strstr(name, ".attn_k."));
    return add_tensor(job, tensor, err);
}

// The runner's own plan checks that every tensor is there, with the right shape and a type that can be read.
static pen_status check_weights(const export *job, pen_error *err) {
    pen_model *model = calloc(1, sizeof *model);
    pen_plan plan = {0};
    if (!model)
        return pen_fail_no_memory(err);
    pen_status status = pen_plan_make(model, job->checkpoint, &(pen_precision){PEN_BF16}, &plan, err);
    free(plan.items);
    pen_model_close(model);
    return status;
}

static pen_status plan(export *job, const char *path, pen_error *err) {
    PEN_TRY(pen_checkpoint_open(path, &job->checkpoint, err));
    if (pen_checkpoint_is_converted(job->checkpoint, NULL) || pen_is_gguf(path))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s is already converted; start from the original checkpoint", path);
    job->config = pen_checkpoint_config(job->checkpoint);
    if (!(job->metadata = json_pack("{ss}", PEN_EXPORT_MARK_KEY, PEN_EXPORT_MARK)))
        return pen_fail_no_memory(err);
    PEN_TRY(pen_export_settings(job->config, job->metadata, &job->rope, err));
    PEN_TRY(check_weights(job, err));
    PEN_TRY(pen_export_tokenizer(path, job->config, job->metadata, err));
    PEN_TRY(pen_gguf_each_name(job->config, plan_tensor, job, err));
    if (job->rope.count)
        PEN_TRY(add_tensor(
            job, (pen_export_tensor){PEN_GGUF_ROPE_DIVISORS, .cols = job->rope.count, .format = PEN_FP32}, err));
    return pen_export_header(job->metadata, job->tensors.items, job->tensors.count, &job->header, &job->header_bytes,
                             err);
}

// Writing

// Where an output of Q or K goes.
static size_t place_of(const export *job, const pen_export_tensor *tensor, size_t output) {
    size_t width = job->config->head_dim, within = output % width;
    return tensor->interleaves ? output - within + within % (width / 2) * 2 + within / (width / 2) : output;
}

typedef struct {
    double value_squares, error_squares, largest_error;
} rounding;

// From `values` to `stored`.
static pen_status round_row(export *job, const pen_export_tensor *tensor, rounding *sums, pen_error *err) {
    size_t cols = tensor->cols;
    if (pen_block_values(tensor->format)) {
        PEN_TRY(pen_quantize(job->values, cols, tensor->format, job->stored, err));
        PEN_TRY(pen_dequantize(job->stored, tensor->format, cols, job->rounded, err));
    } else {
        PEN_TRY(pen_convert(job->values, PEN_FP32, job->stored, tensor->format, cols, err));
        PEN_TRY(pen_convert(job->stored, tensor->format, job->rounded, PEN_FP32, cols, err));
    }
    for (size_t i = 0; i < cols; i++) {
        double value = job->values[i], error = fabs(job->rounded[i] - value);
        sums->value_squares += value * value;
        sums->error_squares += error * error;
        sums->largest_error = PEN_MAX(sums->largest_error, error);
    }
    return isfinite(sums->error_squares) ? PEN_OK : pen_fail(err, PEN_ERR_RANGE, "a value is Inf, NaN or too large");
}

static pen_status write_row(export *job, const pen_export_tensor *tensor, const pen_matrix *band, size_t row,
                            rounding *sums, pen_error *err) {
    const char *from = (const char *)band->data + row % BAND_ROWS * band->row_stride * pen_element_bytes(band->format);
    PEN_TRY(pen_convert(from, band->format, job->values, PEN_FP32, tensor->cols, err));
    if (!tensor->rows) {
        memcpy(job->rounded, job->values, tensor->cols * sizeof *job->values);
        for (size_t i = 0; i < tensor->cols; i++)
            job->values[place_of(job, tensor, i)] = job->rounded[i];
    }
    pen_status status = round_row(job, tensor, sums, err);
    if (status != PEN_OK) {
        pen_error_prefix(err, "the tensor %s", tensor->source);
        return status;
    }
    size_t bytes = row_bytes(tensor->format, tensor->cols);
    return pen_draft_write(job->draft, job->header_bytes + tensor->offset + place_of(job, tensor, row) * bytes,
                           job->stored, bytes, err);
}

static pen_status write_tensor(export *job, const pen_export_tensor *tensor, pen_error *err) {
    const pen_convert_options *options = job->options;
    if (!tensor->weight)
        return pen_draft_write(job->draft, job->header_bytes + tensor->offset, job->rope.divisors,
                               job->rope.count * sizeof(float), err);
    rounding sums = {0};
    pen_matrix band = {0};
    size_t rows = tensor->weight->rows;
    for (size_t row = 0; row < rows; row++) {
        if (row % BAND_ROWS == 0) {
            PEN_TRY(pen_weight_read(tensor->weight, row, PEN_MIN(BAND_ROWS, rows - row), &job->buffer, &band, err));
            if (options->progress)
                options->progress(options->context, tensor->offset + row * row_bytes(tensor->format, tensor->cols),
                                  job->data_bytes);
        }
        PEN_TRY(write_row(job, tensor, &band, row, &sums, err));
    }
    pen_tensor_report report = {tensor->source,
                                tensor->format,
                                rows,
                                tensor->cols,
                                sums.value_squares ? sqrt(sums.error_squares / sums.value_squares) : 0,
                                sums.largest_error};
    return options->report ? options->report(options->context, &report, err) : PEN_OK;
}

// So that a slip of the hand cannot overwrite a model that came from elsewhere.
static pen_status check_replaceable(const char *path, pen_error *err) {
    if (!pen_path_exists(path))
        return PEN_OK;
    pen_file *file;
    PEN_TRY(pen_file_open(path, &file, err));
    pen_weight_table table = {0};
    json_t *metadata = NULL;
    bool replaceable =
        !file->bytes || (pen_is_gguf(path) && pen_gguf_add(&table, path, false, &metadata, NULL) == PEN_OK &&
                         pen_json_is_text(json_object_get(metadata, PEN_EXPORT_MARK_KEY), PEN_EXPORT_MARK));
    json_decref(metadata);
    pen_weight_table_free(&table);
    pen_file_close(file);
    return replaceable ? PEN_OK
                       : pen_fail(err, PEN_ERR_IO, "%s exists and Penrose did not write it, so it is left alone", path);
}

static pen_status write_file(export *job, const char *output, pen_error *err) {
    size_t widest = 1;
    for (size_t i = 0; i < job->tensors.count; i++)
        widest = PEN_MAX(widest, job->tensors.items[i].cols);
    job->values = calloc(widest, sizeof(float));
    job->rounded = calloc(widest, sizeof(float));
    job->stored = calloc(widest, sizeof(float));
    if (!job->values || !job->rounded || !job->stored)
        return pen_fail_no_memory(err);
    uint64_t bytes = job->header_bytes + job->data_bytes;
    PEN_TRY(check_replaceable(output, err));
    PEN_TRY(pen_draft_open(output, &job->draft, err));
    PEN_TRY(pen_draft_reserve(job->draft, bytes, err));
    PEN_TRY(pen_draft_write(job->draft, bytes - 1, "", 1, err)); // the last tensor's padding counts too
    PEN_TRY(pen_draft_write(job->draft, 0, job->header, job->header_bytes, err));
    for (size_t i = 0; i < job->tensors.count; i++)
        PEN_TRY(write_tensor(job, &job->tensors.items[i], err));
    PEN_TRY(pen_draft_commit(job->draft, err));
    if (job->options->progress)
        job->options->progress(job->options->context, job->data_bytes, job->data_bytes);
    return PEN_OK;
}

pen_status pen_export_gguf(const char *path, const char *output, const pen_convert_options *options, pen_error *err) {
    export job = {options, options->precision.format ? options->precision.format : PEN_Q8_0};
    if (options->precision.rule_count || (job.format != PEN_BF16 && job.format != PEN_Q8_0 && job.format != PEN_Q4_0))
        return pen_fail(err, PEN_ERR_ARGUMENT, "a GGUF file takes one format for all its matrices: bf16, q8_0 or q4_0");
    pen_status status = plan(&job, path, err);
    if (status == PEN_OK)
        status = write_file(&job, output, err);
    pen_draft_close(job.draft);
    pen_read_buffer_free(&job.buffer);
    free(job.values);
    free(job.rounded);
    free(job.stored);
    free(job.header);
    free(job.tensors.items);
    json_decref(job.metadata);
    pen_checkpoint_close(job.checkpoint);
    return status;
}
