// A file is the header's length in 8 bytes, a JSON header, and the tensors' bytes.
#include "model/files/safetensors.h"

#include "base/arith.h"
#include "model/files/converted.h"
#include "model/files/json.h"

enum { MAX_RANK = 8 };

// Checkpoints carry masks and counters in types that nothing reads, so those are listed too.
static const pen_storage storages[] = {
    {"F32", 1, 4, PEN_FP32, PEN_UNQUANTIZED},
    {"F16", 1, 2, PEN_FP16, PEN_UNQUANTIZED},
    {"BF16", 1, 2, PEN_BF16, PEN_UNQUANTIZED},
    {"U8", 1, 1, PEN_UINT8, PEN_UNQUANTIZED},
    // clang-format off
    {.name = "BOOL"}, {.name = "I8"}, {.name = "I16"}, {.name = "U16"}, {.name = "I32"}, {.name = "U32"},
    {.name = "I64"}, {.name = "U64"}, {.name = "F64"}, {.name = "F8_E4M3"}, {.name = "F8_E5M2"},
    // clang-format on
};

static const pen_storage *find_storage(const json_t *dtype) {
    for (size_t i = 0; i < PEN_COUNT(storages); i++)
        if (pen_json_is_text(dtype, storages[i].name))
            return &storages[i];
    return NULL;
}

static bool read_counts(const json_t *array, uint64_t *counts, size_t max_count) {
    if (!json_is_array(array) || json_array_size(array) > max_count)
        return false;
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *count = json_array_get(array, i);
        if (!json_is_integer(count) || json_integer_value(count) < 0)
            return false;
        counts[i] = (uint64_t)json_integer_value(count);
    }
    return true;
}

static pen_status add_tensor(pen_weight_table *table, const pen_file *file, uint64_t data_offset, const char *name,
                             const json_t *entry, pen_error *err) {
    const json_t *dtype = json_object_get(entry, "dtype"), *dimensions = json_object_get(entry, "shape");
    uint64_t shape[MAX_RANK], range[2] = {1, 0};
    if (!read_counts(dimensions, shape, MAX_RANK) || !read_counts(json_object_get(entry, "data_offsets"), range, 2) ||
        range[0] > range[1])
        return pen_fail(err, PEN_ERR_FORMAT, "%s is damaged: %s does not describe a tensor", file->path,
                        pen_json_quote(entry).text);
    pen_weight weight = {
        .name = (char *)name, .storage = find_storage(dtype), .file = file, .offset = data_offset + range[0]};
    if (!weight.storage)
        return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s: the tensor type %s is not supported", file->path,
                        pen_json_quote(dtype).text);
    PEN_TRY(pen_weight_table_add(table, &weight, shape, json_array_size(dimensions), err));
    if (weight.storage->block_values && pen_weight_bytes(&table->weights[table->count - 1]) != range[1] - range[0])
        return pen_fail(err, PEN_ERR_FORMAT, "%s is damaged: the size of %s does not match its shape", file->path,
                        name);
    return PEN_OK;
}

static pen_status add_tensors(pen_weight_table *table, const pen_file *file, uint64_t data_offset, json_t *header,
                              pen_error *err) {
    size_t first = table->count;
    const char *name;
    json_t *entry;
    json_object_foreach(header, name, entry) {
        if (strcmp(name, PEN_SAFETENSORS_METADATA) != 0)
            PEN_TRY(add_tensor(table, file, data_offset, name, entry, err));
    }
    return pen_converted_adopt(table, first, file, json_object_get(header, PEN_SAFETENSORS_METADATA), err);
}

pen_status pen_safetensors_header(const pen_file *file, json_t **header, uint64_t *data_offset, pen_error *err) {
    uint64_t header_bytes;
    char opening;
    PEN_TRY(pen_file_read(file, 0, &header_bytes, sizeof header_bytes, err));
    PEN_TRY(pen_file_read(file, sizeof header_bytes, &opening, 1, err));
    if (opening != '{' || header_bytes > UINT32_MAX)
        return pen_fail(err, PEN_ERR_FORMAT, "%s is neither a safetensors nor a GGUF file", file->path);
    PEN_TRY(pen_json_read(file, sizeof header_bytes, header_bytes, JSON_REJECT_DUPLICATES, header, err));
    *data_offset = sizeof header_bytes + header_bytes;
    return PEN_OK;
}

pen_status pen_safetensors_add(pen_weight_table *table, const char *path, pen_error *err) {
    const pen_file *file;
    json_t *header;
    uint64_t data_offset;
    PEN_TRY(pen_weight_table_open_file(table, path, &file, err));
    PEN_TRY(pen_safetensors_header(file, &header, &data_offset, err));
    pen_status status = add_tensors(table, file, data_offset, header, err);
    json_decref(header);
    return status;
}

// Makes each shard's name a key of `shards`.
static pen_status collect_shards(const char *index_path, json_t *index, json_t *shards, pen_error *err) {
    const char *tensor;
    json_t *shard;
    json_object_foreach(json_object_get(index, "weight_map"), tensor, shard) {
        const char *name = json_string_value(shard);
        if (!name || !pen_path_stays_inside(name) || !pen_is_printable(name))
            return pen_fail(err, PEN_ERR_FORMAT, "%s names the shard %s, which is not a file in its folder", index_path,
                            pen_json_quote(shard).text);
        if (json_object_set_new(shards, name, json_null()) != 0)
            return pen_fail_no_memory(err);
    }
    if (!json_object_size(shards))
        return pen_fail(err, PEN_ERR_FORMAT, "%s has no weight_map", index_path);
    return PEN_OK;
}

pen_status pen_safetensors_each_file(const char *folder,
                                     pen_status (*visit)(void *context, const char *name, pen_error *err),
                                     void *context, pen_error *err) {
    char path[PATH_MAX];
    PEN_TRY(pen_path_format(path, err, "%s/" PEN_SAFETENSORS_SINGLE, folder));
    if (pen_path_exists(path))
        return visit(context, PEN_SAFETENSORS_SINGLE, err);
    PEN_TRY(pen_path_format(path, err, "%s/" PEN_SAFETENSORS_INDEX, folder));
    if (!pen_path_exists(path))
        return pen_fail(err, PEN_ERR_IO, "%s has neither " PEN_SAFETENSORS_SINGLE " nor " PEN_SAFETENSORS_INDEX,
                        folder);

    json_t *index;
    PEN_TRY(pen_json_read_file(path, 0, &index, err));
    json_t *shards = json_object();
    pen_status status = collect_shards(path, index, shards, err);
    for (void *shard = json_object_iter(shards); shard && status == PEN_OK;
         shard = json_object_iter_next(shards, shard))
        status = visit(context, json_object_iter_key(shard), err);
    json_decref(shards);
    json_decref(index);
    return status;
}
