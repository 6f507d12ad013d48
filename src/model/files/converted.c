#include "model/files/converted.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/arith.h"
#include "base/array.h"
#include "model/files/draft.h"
#include "model/files/json.h"
#include "model/files/safetensors.h"

#define FORMAT_NAME "penrose"

// A stamp is a format's name and a checksum, of fixed length so that the header's size is known from the start.
#define STAMP_TEXT "%s %016" PRIx64
enum { CHECKSUM_DIGITS = 16, HEADER_ALIGNMENT = 64 };
enum { DOCUMENT_HEADER_BYTES = 256 }; // at most, for a document's entry and its stamp

// Reading

static bool parse_stamp(const char *text, pen_weight *weight) {
    char format[16], digits[CHECKSUM_DIGITS + 1];
    if (!text || sscanf(text, "%15s %16[0-9a-f]", format, digits) != 2 || weight->storage->format != PEN_UINT8)
        return false;
    weight->stamp.checksum = strtoull(digits, NULL, 16);
    return pen_format_parse(format, &weight->stamp.format, NULL) == PEN_OK;
}

static bool is_converted(const json_t *metadata) {
    return pen_json_is_text(json_object_get(metadata, "format"), FORMAT_NAME);
}

pen_status pen_converted_adopt(pen_weight_table *table, size_t first, const pen_file *file, const json_t *metadata,
                               pen_error *err) {
    if (!is_converted(metadata))
        return PEN_OK;
    const json_t *version = json_object_get(metadata, "version");
    if (!pen_json_is_text(version, PEN_CONVERTED_VERSION) && !pen_json_is_text(version, PEN_QUANTIZED_VERSION))
        return pen_fail(err, PEN_ERR_UNSUPPORTED,
                        "%s has format version %s, and this Penrose reads up to \"" PEN_QUANTIZED_VERSION
                        "\"; convert the model again",
                        file->path, pen_json_quote(version).text);
    const char *format = json_string_value(json_object_get(metadata, "weights"));
    if (!format || pen_format_parse(format, &table->converted_format, NULL) != PEN_OK)
        return pen_fail(err, PEN_ERR_FORMAT, "%s is damaged: it does not give its weights' format", file->path);
    for (size_t i = first; i < table->count; i++) {
        pen_weight *weight = &table->weights[i];
        if (!parse_stamp(json_string_value(json_object_get(metadata, weight->name)), weight))
            return pen_fail(err, PEN_ERR_FORMAT, "%s is damaged: %s has no format and checksum", file->path,
                            weight->name);
    }
    table->converted = true;
    return PEN_OK;
}

static pen_status read_rows(const pen_weight *weight, pen_read_buffer *buffer, XXH3_state_t *hash, pen_rows_sink *sink,
                            void *context, pen_error *err) {
    size_t step = pen_ceil_div(PEN_SINK_BYTES, PEN_MAX(weight->cols, 1));
    XXH3_64bits_reset(hash);
    for (size_t first = 0; first < weight->rows; first += step) {
        pen_matrix rows;
        PEN_TRY(pen_weight_read(weight, first, PEN_MIN(step, weight->rows - first), buffer, &rows, err));
        XXH3_64bits_update(hash, rows.data, rows.rows * rows.cols);
        if (sink)
            PEN_TRY(sink(context, first, rows.data, rows.rows * rows.cols, err));
    }
    if (XXH3_64bits_digest(hash) != weight->stamp.checksum)
        return pen_fail(err, PEN_ERR_FORMAT, "%s is damaged: %s does not match its checksum", weight->file->path,
                        weight->name);
    return PEN_OK;
}

pen_status pen_converted_read(const pen_weight *weight, pen_rows_sink *sink, void *context, pen_error *err) {
    pen_read_buffer buffer = {0};
    XXH3_state_t *hash = XXH3_createState();
    pen_status status = hash ? read_rows(weight, &buffer, hash, sink, context, err) : pen_fail_no_memory(err);
    XXH3_freeState(hash);
    pen_read_buffer_free(&buffer);
    return status;
}

// Writing

typedef struct {
    const char *name; // the header's key
    pen_format format;
    uint64_t next, end; // from the start of the data
    XXH3_state_t *hash; // from the first write on
} entry;

struct pen_converted_writer {
    pen_draft *draft;
    json_t *header, *metadata;
    PEN_ARRAY(entry) entries;
    uint64_t data_offset;
};

// So that a slip of the hand cannot overwrite a checkpoint.
static pen_status check_replaceable(const char *path, pen_error *err) {
    pen_file *file = NULL;
    json_t *header = NULL;
    uint64_t data_offset;
    if (!pen_path_exists(path))
        return PEN_OK;
    PEN_TRY(pen_file_open(path, &file, err));
    bool replaceable = !file->bytes || (pen_safetensors_header(file, &header, &data_offset, NULL) == PEN_OK &&
                                        is_converted(json_object_get(header, PEN_SAFETENSORS_METADATA)));
    json_decref(header);
    pen_file_close(file);
    return replaceable ? PEN_OK
                       : pen_fail(err, PEN_ERR_IO, "%s exists and is not a converted model, so it is left alone", path);
}

pen_status pen_converted_create(const char *path, pen_format format, pen_converted_writer **writer, pen_error *err) {
    PEN_TRY(check_replaceable(path, err));
    pen_converted_writer *made = calloc(1, sizeof *made);
    if (!made)
        return pen_fail_no_memory(err);
    made->header = json_pack("{s{ss ss ss}}", PEN_SAFETENSORS_METADATA, "format", FORMAT_NAME, "version",
                             PEN_CONVERTED_VERSION, "weights", pen_format_name(format));
    made->metadata = json_object_get(made->header, PEN_SAFETENSORS_METADATA);
    pen_status status = made->header ? pen_draft_open(path, &made->draft, err) : pen_fail_no_memory(err);
    if (status == PEN_OK)
        *writer = made;
    else
        pen_converted_close(made);
    return status;
}

static pen_status stamp(pen_converted_writer *writer, const entry *tensor, pen_error *err) {
    uint64_t checksum = tensor->hash ? XXH3_64bits_digest(tensor->hash) : 0;
    json_t *text = json_sprintf(STAMP_TEXT, pen_format_name(tensor->format), checksum);
    return json_object_set_new(writer->metadata, tensor->name, text) == 0 ? PEN_OK : pen_fail_no_memory(err);
}

static uint64_t data_bytes(const pen_converted_writer *writer) {
    return writer->entries.count ? writer->entries.items[writer->entries.count - 1].end : 0;
}

pen_status pen_converted_declare(pen_converted_writer *writer, const char *name, pen_format format, size_t rows,
                                 size_t row_bytes, pen_error *err) {
    uint64_t start = data_bytes(writer), end = start + rows * row_bytes;
    json_t *tensor = json_pack("{ss s[II] s[II]}", "dtype", "U8", "shape", (json_int_t)rows, (json_int_t)row_bytes,
                               "data_offsets", (json_int_t)start, (json_int_t)end);
    if (json_object_set_new(writer->header, name, tensor) != 0 || !PEN_ARRAY_GROW(&writer->entries))
        return pen_fail_no_memory(err);
    if (pen_block_values(format) &&
        json_object_set_new(writer->metadata, "version", json_string(PEN_QUANTIZED_VERSION)))
        return pen_fail_no_memory(err);
    entry *added = &writer->entries.items[writer->entries.count++];
    *added = (entry){json_object_iter_key(json_object_iter_at(writer->header, name)), format, start, end};
    return stamp(writer, added, err);
}

pen_status pen_converted_start(pen_converted_writer *writer, pen_error *err) {
    size_t text_bytes = json_dumpb(writer->header, NULL, 0, JSON_COMPACT);
    if (!text_bytes)
        return pen_fail_no_memory(err);
    text_bytes += (size_t)PEN_DOC_COUNT * DOCUMENT_HEADER_BYTES;
    writer->data_offset = pen_round_up(sizeof(uint64_t) + text_bytes, HEADER_ALIGNMENT);
    return pen_draft_reserve(writer->draft, writer->data_offset + data_bytes(writer), err);
}

pen_status pen_converted_write(pen_converted_writer *writer, size_t index, const void *data, size_t bytes,
                               pen_error *err) {
    entry *tensor = &writer->entries.items[index];
    if (!tensor->hash) {
        tensor->hash = XXH3_createState();
        if (!tensor->hash)
            return pen_fail_no_memory(err);
        XXH3_64bits_reset(tensor->hash);
    }
    XXH3_64bits_update(tensor->hash, data, bytes);
    uint64_t offset = writer->data_offset + tensor->next;
    tensor->next += bytes;
    return pen_draft_write(writer->draft, offset, data, bytes, err);
}

pen_status pen_converted_add_document(pen_converted_writer *writer, pen_document document, const char *text,
                                      pen_error *err) {
    PEN_TRY(pen_converted_declare(writer, pen_document_name(document), PEN_UINT8, 1, strlen(text), err));
    return pen_converted_write(writer, writer->entries.count - 1, text, strlen(text), err);
}

pen_status pen_converted_commit(pen_converted_writer *writer, pen_error *err) {
    for (size_t i = 0; i < writer->entries.count; i++)
        PEN_TRY(stamp(writer, &writer->entries.items[i], err));
    uint64_t text_bytes = writer->data_offset - sizeof text_bytes;
    char *header = malloc(writer->data_offset);
    if (!header)
        return pen_fail_no_memory(err);
    memset(header, ' ', writer->data_offset);
    memcpy(header, &text_bytes, sizeof text_bytes);
    pen_status status = json_dumpb(writer->header, header + sizeof text_bytes, text_bytes, JSON_COMPACT)
                            ? pen_draft_write(writer->draft, 0, header, writer->data_offset, err)
                            : pen_fail_no_memory(err);
    free(header);
    return status == PEN_OK ? pen_draft_commit(writer->draft, err) : status;
}

void pen_converted_close(pen_converted_writer *writer) {
    if (!writer)
        return;
    pen_draft_close(writer->draft);
    json_decref(writer->header);
    for (size_t i = 0; i < writer->entries.count; i++)
        XXH3_freeState(writer->entries.items[i].hash);
    free(writer->entries.items);
    free(writer);
}
