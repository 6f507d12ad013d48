#include "model/loader.h"

#include <stdarg.h>
#include <stdio.h>

// Rows read from the file at once: few enough that they stay in cache until they have been tiled.
enum { CHUNK_ROWS = 64, NAME_BYTES = 160 };

typedef enum { AS_LINEAR, AS_VECTOR, AS_TABLE } job_kind;

typedef struct {
    job_kind kind;
    const pen_weight *weight;
    pen_tensor *tensor;
    pen_features inputs, outputs;
    uint32_t first_col;
} job;

struct pen_loader {
    pen_model *model;
    const pen_checkpoint *checkpoint;
    pen_status status;
    pen_error *err;
    char prefix[NAME_BYTES / 2];
    PEN_ARRAY(job) jobs;
    pen_read_buffer buffer;
    PEN_ARRAY(uint8_t) paired;
};

void pen_loader_prefix(pen_loader *loader, const char *format, ...) {
    va_list args;
    va_start(args, format);
    vsnprintf(loader->prefix, sizeof loader->prefix, format, args);
    va_end(args);
}

// Features move in runs that each start a tile: the heads, or else all of them.
static uint32_t run_length(pen_features features) {
    return features.head_dim ? features.head_dim : features.count;
}

static uint32_t device_index(pen_features features, uint32_t index) {
    uint32_t run = run_length(features);
    return index / run * pen_round_up(run, PEN_TILE) + index % run;
}

static pen_tensor *create(pen_loader *loader, pen_tensor_spec spec) {
    pen_tensor *tensor = NULL;
    if (loader->status == PEN_OK)
        loader->status =
            pen_tensor_list_add(&loader->model->tensors, loader->model->device, spec, &tensor, loader->err);
    return tensor;
}

static void add_job(pen_loader *loader, const char *name, const char *suffix, job work) {
    if (loader->status != PEN_OK)
        return;
    char whole[NAME_BYTES];
    snprintf(whole, sizeof whole, "%s%s%s", loader->prefix, name, suffix);
    size_t rows = work.kind == AS_VECTOR ? 1 : work.outputs.count;
    size_t cols = work.kind == AS_VECTOR ? work.outputs.count : work.inputs.count;
    loader->status = pen_checkpoint_expect(loader->checkpoint, whole, rows, cols, &work.weight, loader->err);
    if (loader->status == PEN_OK && !PEN_ARRAY_GROW(&loader->jobs))
        loader->status = pen_fail_no_memory(loader->err);
    if (loader->status == PEN_OK)
        loader->jobs.items[loader->jobs.count++] = work;
}

pen_linear pen_load_fused(pen_loader *loader, pen_features inputs, bool bias, const pen_linear_part *parts,
                          size_t count) {
    size_t rows = inputs.head_dim ? device_index(inputs, inputs.count) : inputs.count, cols = 0;
    for (size_t i = 0; i < count; i++)
        cols += device_index(parts[i].outputs, parts[i].outputs.count);
    if (count == 1 && !parts[0].outputs.head_dim)
        cols = parts[0].outputs.count;
    pen_linear linear = {
        create(loader, (pen_tensor_spec){PEN_SHAPE(rows, cols), loader->model->info.format, PEN_STORE_TILE_COLUMNS}),
        bias ? create(loader, (pen_tensor_spec){PEN_SHAPE(cols), PEN_BF16}) : NULL};
    uint32_t col = 0;
    for (const pen_linear_part *part = parts; part < parts + count; part++) {
        add_job(loader, part->name, ".weight", (job){AS_LINEAR, NULL, linear.weight, inputs, part->outputs, col});
        if (bias)
            add_job(loader, part->name, ".bias", (job){AS_VECTOR, NULL, linear.bias, {1}, part->outputs, col});
        col += device_index(part->outputs, part->outputs.count);
    }
    return linear;
}

pen_tensor *pen_load_vector(pen_loader *loader, const char *name, uint32_t length) {
    pen_tensor *tensor = create(loader, (pen_tensor_spec){PEN_SHAPE(length), PEN_BF16});
    add_job(loader, name, "", (job){AS_VECTOR, NULL, tensor, {1}, {length}});
    return tensor;
}

pen_tensor *pen_load_table(pen_loader *loader, const char *name, uint32_t rows, uint32_t cols) {
    pen_tensor *tensor = create(loader, (pen_tensor_spec){PEN_SHAPE(rows, cols), PEN_BF16, PEN_STORE_ROWS});
    add_job(loader, name, "", (job){AS_TABLE, NULL, tensor, {cols}, {rows}});
    return tensor;
}

pen_status pen_loader_plan(pen_model *model, const pen_checkpoint *checkpoint, pen_loader **loader, pen_error *err) {
    pen_loader *made = malloc(sizeof *made);
    if (!made)
        return pen_fail_no_memory(err);
    *made = (pen_loader){.model = model, .checkpoint = checkpoint, .err = err};
    model->arch->load(made, model);
    pen_status status = made->status;
    if (status == PEN_OK)
        *loader = made;
    else
        pen_loader_free(made);
    return status;
}

void pen_loader_free(pen_loader *loader) {
    if (!loader)
        return;
    pen_read_buffer_free(&loader->buffer);
    free(loader->paired.items);
    free(loader->jobs.items);
    free(loader);
}

static uint8_t *element(const pen_matrix *matrix, size_t row, size_t col) {
    ptrdiff_t index = (ptrdiff_t)row * matrix->row_stride + (ptrdiff_t)col * matrix->col_stride;
    return (uint8_t *)matrix->data + index * (ptrdiff_t)pen_element_bytes(matrix->format);
}

static pen_matrix transposed(pen_matrix m) {
    return (pen_matrix){m.data, m.format, m.cols, m.rows, m.col_stride, m.row_stride};
}

// Gives a row for each of the outputs [first, first + count).
static pen_status read_outputs(pen_loader *loader, const job *work, size_t first, size_t count, pen_matrix *rows,
                               pen_error *err) {
    if (work->kind != AS_VECTOR)
        return pen_weight_read(work->weight, first, count, &loader->buffer, rows, err);
    PEN_TRY(pen_weight_read(work->weight, 0, 1, &loader->buffer, rows, err));
    rows->data = element(rows, 0, first);
    rows->cols = count;
    *rows = transposed(*rows);
    return PEN_OK;
}

// Shuffles the two halves of a head's rows together.
static pen_status pair_halves(pen_loader *loader, pen_matrix *head, pen_error *err) {
    size_t size = pen_element_bytes(head->format), run = head->col_stride == 1 ? head->cols : 1;
    if (!pen_array_reserve(&loader->paired.items, &loader->paired.capacity, head->rows * head->cols * size, 1))
        return pen_fail_no_memory(err);
    pen_matrix paired = {loader->paired.items, head->format, head->rows, head->cols, (ptrdiff_t)head->cols, 1};
    for (size_t row = 0; row < head->rows; row++)
        for (size_t col = 0; col < head->cols; col += run)
            memcpy(element(&paired, row, col), element(head, row / 2 + row % 2 * (head->rows / 2), col), run * size);
    *head = paired;
    return PEN_OK;
}

static pen_status copy_outputs(pen_loader *loader, const job *work, uint32_t first, uint32_t count, pen_error *err) {
    pen_matrix rows;
    PEN_TRY(read_outputs(loader, work, first, count, &rows, err));
    if (work->kind == AS_TABLE)
        return pen_tensor_write_at(work->tensor, first, 0, &rows, err);
    if (work->outputs.rotary)
        PEN_TRY(pair_halves(loader, &rows, err));
    pen_matrix run = transposed(rows);
    run.rows = run_length(work->inputs);
    for (uint32_t input = 0; input < work->inputs.count; input += run.rows) {
        run.data = element(&rows, 0, input);
        PEN_TRY(pen_tensor_write_at(work->tensor, device_index(work->inputs, input),
                                    work->first_col + device_index(work->outputs, first), &run, err));
    }
    return PEN_OK;
}

static uint64_t file_bytes(const pen_weight *weight, uint64_t values) {
    return values * weight->storage->block_bytes / weight->storage->block_values;
}

pen_status pen_loader_copy(pen_loader *loader, const pen_model_options *options, pen_error *err) {
    const job *jobs = loader->jobs.items, *end = jobs + loader->jobs.count;
    uint64_t done = 0, total = 0;
    for (const job *work = jobs; work < end; work++)
        total += file_bytes(work->weight, work->weight->rows * work->weight->cols);
    for (const job *work = jobs; work < end; work++) {
        uint32_t outputs = work->outputs.count, chunk = work->outputs.head_dim;
        chunk = chunk ? chunk : work->kind == AS_VECTOR ? outputs : CHUNK_ROWS;
        for (uint32_t first = 0; first < outputs; first += chunk) {
            if (options->progress)
                options->progress(options->progress_context,
                                  done + file_bytes(work->weight, (uint64_t)first * work->inputs.count), total);
            pen_status status = copy_outputs(loader, work, first, PEN_MIN(chunk, outputs - first), err);
            if (status != PEN_OK)
                pen_error_prefix(err, "%s, from row %u", work->weight->name, first);
            PEN_TRY(status);
        }
        done += file_bytes(work->weight, work->weight->rows * work->weight->cols);
    }
    if (options->progress)
        options->progress(options->progress_context, total, total);
    return PEN_OK;
}
