#include "penrose/convert.h"

#include <math.h>

#include "model/files/document.h"
#include "model/text/tokenizer.h"
#include "model/weights/tiler.h"

typedef struct {
    const pen_convert_options *options;
    pen_checkpoint *checkpoint;
    pen_model *model;
    pen_plan plan;
    char *documents[PEN_DOC_COUNT]; // as JSON text
    pen_tiler tiler;
    pen_converted_writer *writer;
    uint64_t done, total;
} conversion;

// A file whose tokenizer Penrose cannot read would be of no use.
static pen_status check_tokenizer(const char *path, const json_t *json, pen_error *err) {
    pen_tokenizer *tokenizer = NULL;
    pen_status status = pen_tokenizer_from_json(json, &tokenizer, err);
    pen_tokenizer_close(tokenizer);
    if (status != PEN_OK)
        pen_document_blame(path, PEN_DOC_TOKENIZER, err);
    return status;
}

static pen_status declare_document(conversion *job, const char *path, pen_document document, pen_error *err) {
    json_t *json;
    PEN_TRY(pen_document_read(path, document, &json, err));
    if (!json)
        return PEN_OK;
    pen_status status = document == PEN_DOC_TOKENIZER ? check_tokenizer(path, json, err) : PEN_OK;
    char *text = job->documents[document] = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
    json_decref(json);
    PEN_TRY(status);
    return text ? pen_converted_declare(job->writer, pen_document_name(document), PEN_UINT8, 1, strlen(text), err)
                : pen_fail_no_memory(err);
}

static pen_status write_strips(void *context, size_t first, const void *strips, size_t bytes, pen_error *err) {
    (void)first;
    conversion *job = context;
    if (job->options->progress)
        job->options->progress(job->options->context, job->done, job->total);
    job->done += bytes;
    return pen_converted_write(job->writer, strips, bytes, err);
}

// Several sources may be parts of one of the checkpoint's tensors. The first of them reports for all.
static pen_status report(const conversion *job, const pen_planned *planned, const pen_rounding *rounding, uint32_t part,
                         pen_error *err) {
    const pen_source *source = &planned->sources[part];
    pen_rounding sum = {0};
    for (uint32_t i = 0; i < planned->source_count; i++) {
        if (planned->sources[i].weight != source->weight)
            continue;
        if (i < part)
            return PEN_OK;
        sum.value_squares += rounding[i].value_squares;
        sum.error_squares += rounding[i].error_squares;
        sum.largest_error = PEN_MAX(sum.largest_error, rounding[i].largest_error);
    }
    pen_tensor_report tensor = {source->name,
                                planned->spec.format,
                                source->weight->rows,
                                source->weight->cols,
                                .relative_error = sum.value_squares ? sqrt(sum.error_squares / sum.value_squares) : 0,
                                .largest_error = sum.largest_error};
    return job->options->report(job->options->context, &tensor, err);
}

static pen_status write_tensor(conversion *job, const pen_planned *planned, pen_error *err) {
    pen_rounding rounding[PEN_MAX_PARTS] = {0};
    bool reports = job->options->report;
    PEN_TRY(pen_tiler_run(&job->tiler, planned, reports ? rounding : NULL, write_strips, job, err));
    for (uint32_t part = 0; reports && part < planned->source_count; part++)
        PEN_TRY(report(job, planned, rounding, part, err));
    return PEN_OK;
}

static pen_status write_file(conversion *job, const char *path, pen_error *err) {
    const pen_planned *first = job->plan.items, *end = first + job->plan.count;
    for (const pen_planned *planned = first; planned < end; planned++)
        PEN_TRY(pen_converted_declare(job->writer, planned->sources[0].name, planned->spec.format, planned->strips,
                                      planned->strip_bytes, err));
    for (pen_document document = 0; document < PEN_DOC_COUNT; document++)
        PEN_TRY(declare_document(job, path, document, err));
    PEN_TRY(pen_converted_start(job->writer, err));
    for (const pen_planned *planned = first; planned < end; planned++)
        PEN_TRY(write_tensor(job, planned, err));
    for (pen_document document = 0; document < PEN_DOC_COUNT; document++)
        if (job->documents[document])
            PEN_TRY(pen_converted_write(job->writer, job->documents[document], strlen(job->documents[document]), err));
    return pen_converted_commit(job->writer, err);
}

static pen_status convert(conversion *job, const char *path, const char *output, pen_error *err) {
    PEN_TRY(pen_checkpoint_open(path, &job->checkpoint, err));
    if (pen_checkpoint_is_converted(job->checkpoint, NULL))
        return pen_fail(err, PEN_ERR_ARGUMENT, "%s is already converted; start from the original checkpoint", path);
    job->model = calloc(1, sizeof *job->model);
    if (!job->model)
        return pen_fail_no_memory(err);
    PEN_TRY(pen_plan_make(job->model, job->checkpoint, &job->options->precision, &job->plan, err));
    job->total = pen_plan_bytes(&job->plan);
    PEN_TRY(pen_converted_create(output, job->model->info.format, &job->writer, err));
    PEN_TRY(write_file(job, path, err));
    if (job->options->progress)
        job->options->progress(job->options->context, job->total, job->total);
    return PEN_OK;
}

pen_status pen_model_convert(const char *path, const char *output, const pen_convert_options *options, pen_error *err) {
    static const pen_convert_options defaults;
    conversion job = {.options = options ? options : &defaults};
    pen_status status = convert(&job, path, output, err);
    pen_converted_close(job.writer);
    pen_tiler_free(&job.tiler);
    for (pen_document document = 0; document < PEN_DOC_COUNT; document++)
        free(job.documents[document]);
    free(job.plan.items);
    pen_model_close(job.model);
    pen_checkpoint_close(job.checkpoint);
    return status;
}
