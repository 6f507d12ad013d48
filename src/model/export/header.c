// The header of a GGUF file of version 3, which files/gguf.c reads.
#include <stdlib.h>

#include "model/export/export.h"
#include "model/files/gguf.h"

enum { VERSION = 3 };

static void put_number(FILE *out, uint64_t number, size_t bytes) {
    fwrite(&number, bytes, 1, out);
}

static void put_text(FILE *out, const char *text, size_t bytes) {
    put_number(out, bytes, 8);
    fwrite(text, 1, bytes, out);
}

// llama.cpp wants counts unsigned, and the types of tokens signed.
static pen_gguf_value_type type_of(const json_t *value, bool in_array) {
    switch (json_typeof(value)) {
    case JSON_ARRAY: return PEN_GGUF_ARRAY;
    case JSON_STRING: return PEN_GGUF_STRING;
    case JSON_INTEGER: return in_array ? PEN_GGUF_I32 : PEN_GGUF_U32;
    case JSON_REAL: return PEN_GGUF_F32;
    default: return PEN_GGUF_BOOL;
    }
}

static void put_scalar(FILE *out, const json_t *value) {
    if (json_is_string(value))
        put_text(out, json_string_value(value), json_string_length(value));
    else if (json_is_real(value))
        put_number(out, pen_f32_bits((float)json_real_value(value)), 4);
    else if (json_is_integer(value))
        put_number(out, (uint64_t)json_integer_value(value), 4);
    else
        put_number(out, json_is_true(value), 1);
}

static void put_value(FILE *out, const json_t *value) {
    put_number(out, type_of(value, false), 4);
    if (!json_is_array(value)) {
        put_scalar(out, value);
        return;
    }
    size_t count = json_array_size(value);
    put_number(out, count ? type_of(json_array_get(value, 0), true) : PEN_GGUF_STRING, 4);
    put_number(out, count, 8);
    for (size_t i = 0; i < count; i++)
        put_scalar(out, json_array_get(value, i));
}

static void put_tensor(FILE *out, const pen_export_tensor *tensor) {
    put_text(out, tensor->name, strlen(tensor->name));
    put_number(out, tensor->rows ? 2 : 1, 4);
    put_number(out, tensor->cols, 8);
    if (tensor->rows)
        put_number(out, tensor->rows, 8);
    put_number(out, pen_gguf_type_of(tensor->format), 4);
    put_number(out, tensor->offset, 8);
}

pen_status pen_export_header(json_t *metadata, const pen_export_tensor *tensors, size_t count, char **header,
                             size_t *bytes, pen_error *err) {
    FILE *out = open_memstream(header, bytes);
    if (!out)
        return pen_fail_no_memory(err);
    fputs(PEN_GGUF_MAGIC, out);
    put_number(out, VERSION, 4);
    put_number(out, count, 8);
    put_number(out, json_object_size(metadata), 8);
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        put_text(out, key, strlen(key));
        put_value(out, value);
    }
    for (size_t i = 0; i < count; i++)
        put_tensor(out, &tensors[i]);
    while (!ferror(out) && ftell(out) % PEN_EXPORT_ALIGNMENT)
        fputc(0, out);
    bool failed = ferror(out);
    return fclose(out) != 0 || failed ? pen_fail_no_memory(err) : PEN_OK;
}
