// Outputs go in groups of up to a tile's width. A group is gathered as fp32, a line for each output, in the device's
// order and with its padding; then it is checked, rounded, and measured.
#include "model/weights/tiler.h"

#include <math.h>

#include "model/weights/formats.h"

// The least magnitude that bf16 rounds to Inf.
#define BF16_OVERFLOW 0x1.ffp127f

// Between lines that are read across, so that a power of two does not put them all in one set of the cache.
enum { SKEW = 16 };

typedef struct {
    pen_tiler *scratch;
    const pen_planned *planned;
    const pen_measure_routines *measure;
    size_t width, pitch; // a line's values with their padding, and from line to line
    size_t done, sent;   // outputs with their padding, and strips
    size_t filled;       // bytes of strips not yet sent
    pen_rows_sink *sink;
    void *context;
} job;

void pen_tiler_free(pen_tiler *tiler) {
    pen_read_buffer_free(&tiler->file);
    free(tiler->exact.items);
    free(tiler->rounded.items);
    free(tiler->strips.items);
    free(tiler->narrowed.items);
}

// Gathering

// Gives a row for each of the checkpoint's outputs [first, first + count).
static pen_status read_outputs(job *work, const pen_weight *weight, size_t first, size_t count, pen_matrix *rows,
                               pen_error *err) {
    if (work->planned->kind != PEN_AS_VECTOR)
        return pen_weight_read(weight, first, count, &work->scratch->file, rows, err);
    PEN_TRY(pen_weight_read(weight, 0, 1, &work->scratch->file, rows, err));
    *rows = (pen_matrix){(uint8_t *)rows->data + first * pen_element_bytes(rows->format), rows->format, count, 1, 1, 1};
    return PEN_OK;
}

static pen_status gather_line(const job *work, const pen_matrix *rows, size_t row, float *line, pen_error *err) {
    pen_features inputs = work->planned->inputs;
    size_t size = pen_element_bytes(rows->format), run = inputs.head_dim % PEN_TILE ? inputs.head_dim : inputs.count;
    const uint8_t *from = (const uint8_t *)rows->data + row * rows->cols * size;
    for (size_t i = 0; i < inputs.count / run; i++)
        PEN_TRY(pen_convert(from + i * run * size, rows->format, line + i * pen_round_up(run, PEN_TILE), PEN_FP32, run,
                            err));
    if (work->planned->map && isfinite(*line))
        *line = work->planned->map(*line);
    return PEN_OK;
}

// The row of a head that becomes its output `i`.
static size_t source_row(size_t i, uint32_t rotary_dim) {
    return i < rotary_dim ? i / 2 + i % 2 * (rotary_dim / 2) : i;
}

// `rows` is a head, or has no heads. Lines past its end are zeros.
static pen_status gather(job *work, const pen_matrix *rows, size_t first, uint32_t rotary_dim, pen_error *err) {
    float *line = work->scratch->exact.items;
    for (size_t i = first; i < first + PEN_TILE; i++, line += work->pitch) {
        if (i < rows->rows)
            PEN_TRY(gather_line(work, rows, source_row(i, rotary_dim), line, err));
        else
            memset(line, 0, work->width * sizeof *line);
    }
    return PEN_OK;
}

// Rounding. Each of these adds the group to the strips, and with `decode`, leaves what it became in `rounded`.

static pen_status round_to_tiles(job *work, bool decode, pen_error *err) {
    pen_tiler *scratch = work->scratch;
    pen_format format = work->planned->spec.format;
    uint8_t *strip = scratch->strips.items + work->filled;
    size_t bytes = work->planned->strip_bytes;
    pen_matrix columns = {scratch->exact.items, PEN_FP32, work->width, PEN_TILE, 1, (ptrdiff_t)work->pitch};
    PEN_TRY(pen_tilize(&columns, format, strip, bytes, err));
    work->filled += bytes;
    columns.data = scratch->rounded.items;
    return decode ? pen_untilize(strip, bytes, format, &columns, err) : PEN_OK;
}

static pen_status round_to_blocks(job *work, bool decode, pen_error *err) {
    pen_tiler *scratch = work->scratch;
    pen_format format = work->planned->spec.format;
    for (size_t line = 0; line < PEN_TILE; line++, work->filled += work->planned->strip_bytes / PEN_TILE) {
        uint8_t *blocks = scratch->strips.items + work->filled;
        PEN_TRY(pen_quantize(scratch->exact.items + line * work->pitch, work->width, format, blocks, err));
        if (decode)
            PEN_TRY(pen_dequantize(blocks, format, work->width, scratch->rounded.items + line * work->pitch, err));
    }
    return PEN_OK;
}

static pen_status round_to_rows(job *work, bool decode, pen_error *err) {
    pen_tiler *scratch = work->scratch;
    const pen_planned *planned = work->planned;
    size_t size = pen_element_bytes(planned->spec.format), count = PEN_TILE * work->pitch;
    bool table = planned->kind == PEN_AS_TABLE;
    uint8_t *lines = table ? scratch->strips.items + work->filled : scratch->narrowed.items;
    PEN_TRY(pen_convert(scratch->exact.items, PEN_FP32, lines, planned->spec.format, count, err));
    if (table)
        work->filled += PEN_MIN(PEN_TILE, planned->strips - work->done) * planned->strip_bytes;
    else
        for (size_t strip = 0; strip < planned->strips; strip++)
            for (size_t line = 0; line < PEN_TILE; line++)
                memcpy(scratch->strips.items + strip * planned->strip_bytes + (work->done + line) * size,
                       lines + (line * work->pitch + strip) * size, size);
    return decode ? pen_convert(lines, planned->spec.format, scratch->rounded.items, PEN_FP32, count, err) : PEN_OK;
}

static pen_status send(job *work, pen_error *err) {
    size_t first = work->sent, bytes = work->filled;
    work->sent += bytes / work->planned->strip_bytes;
    work->filled = 0;
    return bytes ? work->sink(work->context, first, work->scratch->strips.items, bytes, err) : PEN_OK;
}

static pen_status blame(const pen_weight *weight, pen_status status, pen_error *err) {
    if (status != PEN_OK)
        pen_error_prefix(err, "%s: the tensor %s", weight->file->path, weight->name);
    return status;
}

static pen_status finish_group(job *work, const pen_weight *weight, pen_rounding *rounding, pen_error *err) {
    pen_tiler *scratch = work->scratch;
    size_t count = PEN_TILE * work->pitch;
    float largest = work->measure->largest(scratch->exact.items, count);
    if (!isless(largest, BF16_OVERFLOW))
        return pen_fail(err, PEN_ERR_FORMAT, "%s: the tensor %s holds %s", weight->file->path, weight->name,
                        isnan(largest)   ? "NaN"
                        : isinf(largest) ? "Inf"
                                         : "a value that would round to Inf");
    if (pen_is_quantized(work->planned->spec.format))
        PEN_TRY(blame(weight, round_to_blocks(work, rounding != NULL, err), err));
    else
        PEN_TRY((work->planned->kind == PEN_AS_LINEAR ? round_to_tiles : round_to_rows)(work, rounding != NULL, err));
    if (rounding)
        work->measure->compare(scratch->exact.items, scratch->rounded.items, count, largest, rounding);
    work->done += PEN_TILE;
    return work->filled >= PEN_SINK_BYTES ? send(work, err) : PEN_OK;
}

// A group that keeps the file's blocks. `rows` is their bytes.
static pen_status copy_group(job *work, const pen_source *source, const pen_matrix *rows, size_t first,
                             pen_error *err) {
    uint8_t *strip = work->scratch->strips.items + work->filled;
    memset(strip, 0, work->planned->strip_bytes);
    for (size_t i = first; i < PEN_MIN(first + PEN_TILE, rows->rows); i++)
        memcpy(strip + (i - first) * rows->cols,
               (const uint8_t *)rows->data + source_row(i, source->outputs.rotary_dim) * rows->cols, rows->cols);
    PEN_TRY(
        blame(source->weight, pen_check_blocks(strip, work->planned->spec.format, PEN_TILE * work->width, err), err));
    work->filled += work->planned->strip_bytes;
    return work->filled >= PEN_SINK_BYTES ? send(work, err) : PEN_OK;
}

// Tensors

static pen_status add_source(job *work, const pen_source *source, pen_rounding *rounding, pen_error *err) {
    pen_features outputs = source->outputs;
    size_t run = outputs.head_dim ? outputs.head_dim : work->planned->kind == PEN_AS_VECTOR ? outputs.count : PEN_TILE;
    size_t stride = outputs.head_dim ? source->selection.stride : run;
    bool keeps_blocks = source->weight->storage->quantization == work->planned->spec.format &&
                        pen_planned_has_files_columns(work->planned);
    for (size_t i = 0; i * run < outputs.count; i++) {
        pen_matrix rows;
        size_t start = source->selection.first + i * stride, count = PEN_MIN(run, outputs.count - i * run);
        PEN_TRY(keeps_blocks ? pen_weight_read_blocks(source->weight, start, count, &work->scratch->file, &rows, err)
                             : read_outputs(work, source->weight, start, count, &rows, err));
        for (size_t first = 0; first < rows.rows; first += PEN_TILE) {
            if (keeps_blocks) {
                PEN_TRY(copy_group(work, source, &rows, first, err));
                continue;
            }
            PEN_TRY(gather(work, &rows, first, outputs.rotary_dim, err));
            PEN_TRY(finish_group(work, source->weight, rounding, err));
        }
    }
    return PEN_OK;
}

// Outputs that lie across the strips fill none of them until the last is in.
static size_t bytes_across(const pen_planned *planned) {
    bool across = planned->kind == PEN_AS_FILTER || planned->kind == PEN_AS_VECTOR;
    return across ? planned->strips * planned->strip_bytes : 0;
}

static pen_status make_room(job *work, pen_error *err) {
    pen_tiler *scratch = work->scratch;
    size_t count = PEN_TILE * work->pitch, group_bytes = count * sizeof(float), across = bytes_across(work->planned);
    PEN_TRY(pen_grow(scratch->exact.items, scratch->exact.capacity, count, err));
    PEN_TRY(pen_grow(scratch->rounded.items, scratch->rounded.capacity, count, err));
    PEN_TRY(pen_grow(scratch->narrowed.items, scratch->narrowed.capacity, across ? group_bytes : 0, err));
    PEN_TRY(pen_grow(scratch->strips.items, scratch->strips.capacity, PEN_SINK_BYTES + group_bytes + across, err));
    memset(scratch->exact.items, 0, group_bytes);
    memset(scratch->rounded.items, 0, group_bytes);
    return PEN_OK;
}

pen_status pen_tiler_run(pen_tiler *tiler, const pen_planned *planned, pen_rounding *rounding, pen_rows_sink *sink,
                         void *context, pen_error *err) {
    if (planned->converted)
        return pen_converted_read(planned->converted, sink, context, err);
    job work = {tiler, planned, PEN_SIMD_PICK(pen_measure, pen_simd_best()), .sink = sink, .context = context};
    work.width = pen_features_width(planned->inputs);
    work.pitch = work.width + (planned->kind == PEN_AS_LINEAR ? SKEW : 0);
    PEN_TRY(make_room(&work, err));
    for (uint32_t expert = 0; expert < planned->experts; expert++) {
        pen_weight weight;
        pen_source source = planned->sources[0];
        source.weight = &weight;
        PEN_TRY(pen_planned_expert(planned, expert, &weight, err));
        PEN_TRY(add_source(&work, &source, rounding, err));
    }
    for (uint32_t i = 0; !planned->experts && i < planned->source_count; i++)
        PEN_TRY(add_source(&work, &planned->sources[i], rounding ? &rounding[i] : NULL, err));
    work.filled += bytes_across(planned);
    return send(&work, err);
}
