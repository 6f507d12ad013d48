// Threads take the plan's tensors in turn. The caller's thread reads the documents first, and then joins in.
#include "penrose/convert.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "model/export/export.h"
#include "model/files/document.h"
#include "model/text/tokenizer.h"
#include "model/weights/tiler.h"

enum { MAX_WORKERS = 4 }; // more would only wait for the disk

typedef struct {
    const pen_convert_options *options;
    pen_checkpoint *checkpoint;
    pen_model *model;
    pen_plan plan;
    pen_rounding (*rounding)[PEN_MAX_PARTS]; // for each of the plan's tensors
    char *documents[PEN_DOC_COUNT];          // as JSON text
    pen_converted_writer *writer;
    uint64_t total_bytes;
    _Atomic uint64_t done_bytes;
    atomic_size_t next_tensor;
} conversion;

typedef struct {
    conversion *job;
    bool is_caller;
    pthread_t thread;
    size_t tensor;
    pen_error failure;
} worker;

// Documents

// A file whose tokenizer Penrose cannot read would be of no use.
static pen_status check_tokenizer(const char *path, const json_t *json, pen_error *err) {
    pen_tokenizer *tokenizer = NULL;
    pen_status status = pen_tokenizer_from_json(json, &tokenizer, err);
    pen_tokenizer_close(tokenizer);
    if (status != PEN_OK)
        pen_document_blame(path, PEN_DOC_TOKENIZER, err);
    return status;
}

static pen_status read_documents(conversion *job, const char *path, pen_error *err) {
    for (pen_document document = 0; document < PEN_DOC_COUNT; document++) {
        json_t *json;
        PEN_TRY(pen_document_read(path, document, &json, err));
        if (!json)
            continue;
        pen_status status = document == PEN_DOC_TOKENIZER ? check_tokenizer(path, json, err) : PEN_OK;
        job->documents[document] = json_dumps(json, JSON_COMPACT | JSON_ENCODE_ANY);
        json_decref(json);
        PEN_TRY(status);
        if (!job->documents[document])
            return pen_fail_no_memory(err);
    }
    return PEN_OK;
}

// Tensors

static pen_status write_strips(void *context, size_t first, const void *strips, size_t bytes, pen_error *err) {
    (void)first;
    const worker *self = context;
    conversion *job = self->job;
    uint64_t done = atomic_fetch_add(&job->done_bytes, bytes);
    if (self->is_caller && job->options->progress)
        job->options->progress(job->options->context, done, job->total_bytes);
    return pen_converted_write(job->writer, self->tensor, strips, bytes, err);
}

static void *work(void *context) {
    worker *self = context;
    conversion *job = self->job;
    pen_tiler tiler = {0};
    while (self->failure.status == PEN_OK && (self->tensor = job->next_tensor++) < job->plan.count) {
        pen_rounding *rounding = job->options->report ? job->rounding[self->tensor] : NULL;
        self->failure.status =
            pen_tiler_run(&tiler, &job->plan.items[self->tensor], rounding, write_strips, self, &self->failure);
    }
    job->next_tensor = job->plan.count; // after a failure, the others need not go on
    pen_tiler_free(&tiler);
    return NULL;
}

static size_t usable_workers(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? PEN_MIN(CPU_COUNT(&cpus), MAX_WORKERS) : MAX_WORKERS;
}

// Tensors are taken in order and then finished, so the earliest failure is the one that a lone thread would meet.
static pen_status run_workers(conversion *job, const char *path, pen_error *err) {
    worker workers[MAX_WORKERS] = {{job, .is_caller = true}};
    size_t count = 1;
    for (size_t usable = usable_workers(); count < usable; count++) {
        workers[count].job = job;
        if (pthread_create(&workers[count].thread, NULL, work, &workers[count]) != 0)
            break;
    }
    workers[0].failure.status = read_documents(job, path, &workers[0].failure);
    work(&workers[0]);
    const worker *first = &workers[0];
    for (const worker *other = workers + 1; other < workers + count; other++) {
        pthread_join(other->thread, NULL);
        if (other->failure.status != PEN_OK && (first->failure.status == PEN_OK || other->tensor < first->tensor))
            first = other;
    }
    return first->failure.status == PEN_OK ? PEN_OK
                                           : pen_fail(err, first->failure.status, "%s", first->failure.message);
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
                                planned->experts ? (size_t)planned->experts * source->outputs.count
                                                 : source->weight->rows,
                                planned->experts ? planned->inputs.count : source->weight->cols,
                                .relative_error = sum.value_squares ? sqrt(sum.error_squares / sum.value_squares) : 0,
                                .largest_error = sum.largest_error};
    return job->options->report(job->options->context, &tensor, err);
}

// The whole

static pen_status write_file(conversion *job, const char *path, pen_error *err) {
    const pen_planned *tensors = job->plan.items;
    for (size_t i = 0; i < job->plan.count; i++)
        PEN_TRY(pen_converted_declare(job->writer, tensors[i].name, tensors[i].spec.format, tensors[i].strips,
                                      tensors[i].strip_bytes, err));
    PEN_TRY(pen_converted_start(job->writer, err));
    PEN_TRY(run_workers(job, path, err));
    for (pen_document document = 0; document < PEN_DOC_COUNT; document++)
        if (job->documents[document])
            PEN_TRY(pen_converted_add_document(job->writer, document, job->documents[document], err));
    for (size_t i = 0; job->options->report && i < job->plan.count; i++)
        for (uint32_t part = 0; part < tensors[i].source_count; part++)
            PEN_TRY(report(job, &tensors[i], job->rounding[i], part, err));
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
    job->total_bytes = pen_plan_bytes(&job->plan);
    job->rounding = calloc(job->plan.count, sizeof *job->rounding);
    if (!job->rounding)
        return pen_fail_no_memory(err);
    PEN_TRY(pen_converted_create(output, job->model->info.format, &job->writer, err));
    PEN_TRY(write_file(job, path, err));
    if (job->options->progress)
        job->options->progress(job->options->context, job->total_bytes, job->total_bytes);
    return PEN_OK;
}

pen_status pen_model_convert(const char *path, const char *output, const pen_convert_options *options, pen_error *err) {
    static const pen_convert_options defaults;
    conversion job = {.options = options ? options : &defaults};
    if (pen_has_suffix(output, ".gguf"))
        return pen_export_gguf(path, output, job.options, err);
    pen_status status = convert(&job, path, output, err);
    pen_converted_close(job.writer);
    free(job.rounding);
    for (pen_document document = 0; document < PEN_DOC_COUNT; document++)
        free(job.documents[document]);
    free(job.plan.items);
    pen_model_close(job.model);
    pen_checkpoint_close(job.checkpoint);
    return status;
}
