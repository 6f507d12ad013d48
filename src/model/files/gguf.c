// A file is a header of typed keys and tensor entries, padding, and the tensors' bytes; see docs/gguf.md in ggml.
#include "model/files/gguf.h"

#include <math.h>

#include "base/arith.h"
#include "base/array.h"
#include "model/files/json.h"

enum {
    MAX_RANK = 4,
    MAX_NAME_BYTES = 255,
    MAX_ENTRIES = 1 << 16, // keys, and tensors
    MAX_ARRAY_ITEMS = 4 * PEN_MAX_VOCABULARY,
    READ_AHEAD_BYTES = 1 << 16,
    DEFAULT_ALIGNMENT = 32,
};

#define STORAGE(name, type, values, bytes) [type] = {#name, values, bytes, PEN_FP32, PEN_##name}
// clang-format off
static const pen_storage storages[] = {
    [0] = {"F32", 1, 4, PEN_FP32, PEN_UNQUANTIZED},
    [1] = {"F16", 1, 2, PEN_FP16, PEN_UNQUANTIZED},
    [30] = {"BF16", 1, 2, PEN_BF16, PEN_UNQUANTIZED},
    STORAGE(Q4_0, 2, 32, 18), STORAGE(Q4_1, 3, 32, 20), STORAGE(Q5_0, 6, 32, 22), STORAGE(Q5_1, 7, 32, 24),
    STORAGE(Q8_0, 8, 32, 34), STORAGE(Q2_K, 10, 256, 84), STORAGE(Q3_K, 11, 256, 110), STORAGE(Q4_K, 12, 256, 144),
    STORAGE(Q5_K, 13, 256, 176), STORAGE(Q6_K, 14, 256, 210), STORAGE(IQ4_NL, 20, 32, 18),
    STORAGE(IQ4_XS, 23, 256, 136), STORAGE(MXFP4, 39, 32, 17),
    [9].name = "Q8_1", [15].name = "Q8_K", [16].name = "IQ2_XXS", [17].name = "IQ2_XS", [18].name = "IQ3_XXS",
    [19].name = "IQ1_S", [21].name = "IQ3_S", [22].name = "IQ2_S",
    [24].name = "I8", [25].name = "I16", [26].name = "I32", [27].name = "I64", [28].name = "F64", [29].name = "IQ1_M",
    [34].name = "TQ1_0", [35].name = "TQ2_0",
};
// clang-format on

// A cursor over the header. After a failure it gives zeros, and the checker says why.
typedef struct {
    pen_checker checker;
    const pen_file *file;
    uint64_t position;
    uint64_t array_items; // so far
    char *window;         // the file's bytes from window_start to window_end
    size_t capacity;
    uint64_t window_start, window_end;
} reader;

static bool ok(const reader *in) {
    return in->checker.status == PEN_OK;
}

static void damaged(reader *in, const char *what) {
    pen_complain(&in->checker, PEN_ERR_FORMAT, "%s is damaged: %s before byte %zu", in->file->path, what,
                 (size_t)in->position);
}

static pen_status move_window(reader *in, uint64_t bytes, pen_error *err) {
    PEN_TRY(pen_file_check_range(in->file, in->position, bytes, err));
    if (in->position + bytes > PEN_MAX_JSON_BYTES)
        return pen_fail(err, PEN_ERR_RANGE, "%s is damaged, or its header is longer than %d MiB", in->file->path,
                        PEN_MAX_JSON_BYTES >> 20);
    bytes = PEN_MIN(bytes + READ_AHEAD_BYTES, in->file->bytes - in->position);
    PEN_TRY(pen_grow(in->window, in->capacity, bytes, err));
    in->window_start = in->position;
    in->window_end = in->position + bytes;
    return pen_file_read(in->file, in->position, in->window, bytes, err);
}

// The next bytes, which last until the next call; or NULL.
static const char *take(reader *in, uint64_t bytes) {
    if (ok(in) && bytes > in->window_end - in->position)
        in->checker.status = move_window(in, bytes, in->checker.err);
    if (!ok(in))
        return NULL;
    const char *taken = in->window + (in->position - in->window_start);
    in->position += bytes;
    return taken;
}

static uint64_t take_number(reader *in, size_t bytes) {
    uint64_t number = 0;
    const char *taken = take(in, bytes);
    if (taken)
        memcpy(&number, taken, bytes);
    return number;
}

static void take_name(reader *in, char name[MAX_NAME_BYTES + 1]) {
    uint64_t bytes = take_number(in, 8);
    if (bytes > MAX_NAME_BYTES)
        damaged(in, "a name is too long");
    const char *text = take(in, bytes);
    snprintf(name, MAX_NAME_BYTES + 1, "%.*s", text ? (int)bytes : 0, text ? text : "");
}

// Spelt as pen_json_read gives them, so that a setting which is not finite is refused and not taken for absent.
static json_t *real_to_json(double real) {
    return isfinite(real) ? json_real(real) : json_string(isnan(real) ? "NaN" : real < 0 ? "-Infinity" : "Infinity");
}

static json_t *number_to_json(pen_gguf_value_type type, uint64_t bits) {
    double real;
    switch (type) {
    case PEN_GGUF_I8: return json_integer((int8_t)bits);
    case PEN_GGUF_I16: return json_integer((int16_t)bits);
    case PEN_GGUF_I32: return json_integer((int32_t)bits);
    case PEN_GGUF_BOOL: return json_boolean(bits);
    case PEN_GGUF_F32: return real_to_json(pen_f32_from_bits((uint32_t)bits));
    case PEN_GGUF_F64: memcpy(&real, &bits, sizeof real); return real_to_json(real);
    default: return json_integer((json_int_t)bits);
    }
}

// A value that is not `wanted`, or that JSON cannot hold (text that is not UTF-8), comes as null.
static json_t *take_scalar(reader *in, uint64_t type, bool wanted) {
    static const uint8_t sizes[PEN_GGUF_TYPE_COUNT] = {
        [PEN_GGUF_U8] = 1,     [PEN_GGUF_I8] = 1,  [PEN_GGUF_U16] = 2, [PEN_GGUF_I16] = 2,
        [PEN_GGUF_U32] = 4,    [PEN_GGUF_I32] = 4, [PEN_GGUF_F32] = 4, [PEN_GGUF_BOOL] = 1,
        [PEN_GGUF_STRING] = 8, [PEN_GGUF_U64] = 8, [PEN_GGUF_I64] = 8, [PEN_GGUF_F64] = 8};
    if (type >= PEN_GGUF_TYPE_COUNT || type == PEN_GGUF_ARRAY) {
        damaged(in, "a value has an unknown type");
        return json_null();
    }
    uint64_t number = take_number(in, sizes[type]);
    const char *text = type == PEN_GGUF_STRING ? take(in, number) : NULL;
    json_t *value = NULL;
    if (wanted)
        value =
            type == PEN_GGUF_STRING ? json_stringn(text, number) : number_to_json((pen_gguf_value_type)type, number);
    return value ? value : json_null();
}

static json_t *take_array(reader *in, bool wanted) {
    uint64_t type = take_number(in, 4), count = take_number(in, 8);
    if (count > MAX_ARRAY_ITEMS - in->array_items)
        damaged(in, "the arrays are too long");
    in->array_items += count;
    json_t *array = wanted ? json_array() : json_null();
    for (uint64_t i = 0; i < count && ok(in); i++) {
        json_t *item = take_scalar(in, type, wanted);
        if (wanted && json_array_append_new(array, item) != 0)
            in->checker.status = pen_fail_no_memory(in->checker.err);
    }
    return array;
}

static void take_key(reader *in, json_t *metadata, bool with_arrays) {
    char key[MAX_NAME_BYTES + 1];
    take_name(in, key);
    uint64_t type = take_number(in, 4);
    json_t *value = type == PEN_GGUF_ARRAY ? take_array(in, with_arrays) : take_scalar(in, type, true);
    if (json_object_set_new(metadata, key, value) != 0)
        damaged(in, "a key is not text");
}

// With no `table`, only passes over the entry.
static void take_tensor(reader *in, pen_weight_table *table, uint64_t data_offset) {
    char name[MAX_NAME_BYTES + 1];
    take_name(in, name);
    uint64_t shape[MAX_RANK], rank = take_number(in, 4);
    if (rank > MAX_RANK) {
        damaged(in, "a tensor has too many dimensions");
        return;
    }
    for (uint64_t i = rank; i-- > 0;) // the file has the innermost first
        shape[i] = take_number(in, 8);
    uint64_t type = take_number(in, 4), offset = take_number(in, 8);
    if (offset > INT64_MAX)
        damaged(in, "a tensor's offset is impossible");
    if (type >= PEN_COUNT(storages) || !storages[type].name)
        pen_complain(&in->checker, PEN_ERR_UNSUPPORTED, "%s: tensor type %u is not supported", in->file->path,
                     (unsigned)type);
    if (!table || !ok(in))
        return;
    pen_weight weight = {.name = name, .storage = &storages[type], .file = in->file, .offset = data_offset + offset};
    in->checker.status = pen_weight_table_add(table, &weight, shape, rank, in->checker.err);
}

static void take_header(reader *in, pen_weight_table *table, json_t *metadata, bool with_arrays) {
    take(in, strlen(PEN_GGUF_MAGIC));
    uint64_t version = take_number(in, 4), tensors = take_number(in, 8), keys = take_number(in, 8);
    if (version != 2 && version != 3)
        pen_complain(&in->checker, PEN_ERR_UNSUPPORTED,
                     "%s: GGUF version %u is not supported, only little-endian versions 2 and 3", in->file->path,
                     (unsigned)version);
    if (tensors > MAX_ENTRIES || keys > MAX_ENTRIES)
        damaged(in, "there are too many entries");
    for (uint64_t i = 0; i < keys && ok(in); i++)
        take_key(in, metadata, with_arrays);
    uint32_t alignment = pen_json_count(&in->checker, metadata, "general.alignment", DEFAULT_ALIGNMENT, 1, 1 << 30);

    // Offsets count from the end of the entries, so those are read twice.
    uint64_t entries = in->position;
    for (uint64_t i = 0; i < tensors && ok(in); i++)
        take_tensor(in, NULL, 0);
    uint64_t data_offset = pen_round_up(in->position, alignment);
    in->position = in->window_start = in->window_end = entries;
    for (uint64_t i = 0; i < tensors && ok(in); i++)
        take_tensor(in, table, data_offset);
}

static pen_status add_file(pen_weight_table *table, const char *path, bool with_arrays, json_t *keys, pen_error *err) {
    reader in = {.checker.err = err};
    PEN_TRY(pen_weight_table_open_file(table, path, &in.file, err));
    take_header(&in, table, keys, with_arrays);
    free(in.window);
    return in.checker.status;
}

// Split files

#define SPLIT_SUFFIX "-%05u-of-%05u.gguf"
enum { SPLIT_SUFFIX_BYTES = sizeof "-00001-of-00002.gguf" - 1, MAX_FILES = 512 };

// 0 unless the name is that of a first file.
static unsigned count_files(const char *path) {
    size_t length = strlen(path);
    char digits[6], expected[2 * SPLIT_SUFFIX_BYTES];
    if (length < SPLIT_SUFFIX_BYTES || sscanf(path + length - SPLIT_SUFFIX_BYTES, "-00001-of-%5[0-9]", digits) != 1)
        return 0;
    unsigned count = strtoul(digits, NULL, 10);
    snprintf(expected, sizeof expected, SPLIT_SUFFIX, 1, count);
    return pen_has_suffix(path, expected) ? count : 0;
}

pen_status pen_gguf_each_later_file(const char *path, pen_gguf_visitor *visit, void *context, pen_error *err) {
    unsigned count = count_files(path);
    if (count > MAX_FILES)
        return pen_fail(err, PEN_ERR_RANGE, "%s: a model may be split into at most %d files", path, MAX_FILES);
    for (unsigned number = 2; number <= count; number++) {
        char later[PATH_MAX];
        PEN_TRY(pen_path_format(later, err, "%.*s" SPLIT_SUFFIX, (int)(strlen(path) - SPLIT_SUFFIX_BYTES), path, number,
                                count));
        PEN_TRY(visit(context, later, err));
    }
    return PEN_OK;
}

typedef struct {
    pen_weight_table *table;
    json_int_t number, count; // of the last file that was added, from 0; and of all
} split_model;

static json_int_t split_key(const json_t *keys, const char *key) {
    return json_integer_value(json_object_get(keys, key));
}

static pen_status add_later_file(void *context, const char *path, pen_error *err) {
    split_model *model = context;
    json_t *keys = json_object();
    pen_status status = add_file(model->table, path, false, keys, err);
    bool belongs = split_key(keys, "split.no") == ++model->number && split_key(keys, "split.count") == model->count;
    json_decref(keys);
    PEN_TRY(status);
    return belongs ? PEN_OK : pen_fail(err, PEN_ERR_FORMAT, "%s is not the part of the model that its name says", path);
}

static pen_status add_files(pen_weight_table *table, const char *path, bool with_arrays, json_t *keys, pen_error *err) {
    PEN_TRY(add_file(table, path, with_arrays, keys, err));
    split_model model = {table, split_key(keys, "split.no"), split_key(keys, "split.count")};
    if (model.count <= 1)
        return PEN_OK;
    if (model.number || count_files(path) != model.count)
        return pen_fail(err, PEN_ERR_FORMAT,
                        "%s is one of several GGUF files; give the first, whose name must end in " SPLIT_SUFFIX, path,
                        1, (unsigned)model.count);
    return pen_gguf_each_later_file(path, add_later_file, &model, err);
}

pen_status pen_gguf_add(pen_weight_table *table, const char *path, bool with_arrays, json_t **metadata,
                        pen_error *err) {
    json_t *keys = json_object();
    pen_status status = add_files(table, path, with_arrays, keys, err);
    if (status == PEN_OK && metadata)
        *metadata = keys;
    else
        json_decref(keys);
    return status;
}

bool pen_is_gguf(const char *path) {
    pen_file *file;
    if (pen_file_open(path, &file, NULL) != PEN_OK)
        return false;
    char magic[sizeof PEN_GGUF_MAGIC] = {0};
    bool found =
        pen_file_read(file, 0, magic, strlen(PEN_GGUF_MAGIC), NULL) == PEN_OK && strcmp(magic, PEN_GGUF_MAGIC) == 0;
    pen_file_close(file);
    return found;
}

uint32_t pen_gguf_type_of(pen_format format) {
    uint32_t type = 0;
    while (type < PEN_COUNT(storages) &&
           (storages[type].quantization ? storages[type].quantization : storages[type].format) != format)
        type++;
    return type;
}
