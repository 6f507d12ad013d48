#include "model/files/weight.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/arith.h"
#include "base/array.h"

static uint64_t stored_bytes(const pen_storage *storage, uint64_t values) {
    return storage->block_values ? values / storage->block_values * storage->block_bytes : 0;
}

uint64_t pen_weight_bytes(const pen_weight *weight) {
    return stored_bytes(weight->storage, weight->rows * weight->cols);
}

pen_status pen_weight_refuse_type(const pen_weight *weight, pen_error *err) {
    return pen_fail(err, PEN_ERR_UNSUPPORTED, "%s: the tensor %s has the type %s, which is not supported",
                    weight->file->path, weight->name, weight->storage->name);
}

pen_status pen_weight_rename(pen_weight *weight, pen_error *err, const char *format, ...) {
    char *name;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&name, format, args);
    va_end(args);
    if (length < 0)
        return pen_fail_no_memory(err);
    free(weight->name);
    weight->name = name;
    return PEN_OK;
}

pen_weight pen_weight_part(const pen_weight *weight, size_t first, size_t count) {
    pen_weight part = *weight;
    part.offset += stored_bytes(weight->storage, first * weight->cols);
    part.rows = count;
    return part;
}

// Reading

void pen_read_buffer_free(pen_read_buffer *buffer) {
    free(buffer->data);
    *buffer = (pen_read_buffer){0};
}

// A few rows of a transposed weight are scattered over all of its bytes, so many are read at once. Only GPT-2 has such
// weights.
static pen_status read_band(const pen_weight *weight, size_t first, size_t count, pen_read_buffer *buffer,
                            pen_error *err) {
    enum { BAND_BYTES = 4 << 20 };
    size_t size = weight->storage->block_bytes;
    size_t rows = PEN_MIN(pen_round_up(pen_ceil_div(BAND_BYTES, weight->cols * size), count), weight->rows - first);
    size_t run = rows == weight->rows ? weight->cols : 1; // columns that lie together
    buffer->band.weight = NULL;
    PEN_TRY(pen_grow(buffer->data, buffer->capacity, rows * weight->cols * size, err));
    for (size_t col = 0; col < weight->cols; col += run)
        PEN_TRY(pen_file_read(weight->file, weight->offset + (col * weight->rows + first) * size,
                              buffer->data + col * rows * size, run * rows * size, err));
    buffer->band.weight = weight;
    buffer->band.first = first;
    buffer->band.rows = rows;
    return PEN_OK;
}

static inline void transpose(const pen_matrix *to, const uint8_t *from, size_t from_stride, size_t size) {
    enum { BLOCK = 8 }; // columns that are turned together
    uint8_t *data = to->data;
    size_t rows = to->rows, cols = to->cols;
    for (size_t first = 0; first < cols; first += BLOCK)
        for (size_t row = 0; row < rows; row++)
            for (size_t col = first; col < PEN_MIN(first + BLOCK, cols); col++)
                memcpy(data + (row * cols + col) * size, from + (col * from_stride + row) * size, size);
}

static pen_status read_transposed(const pen_weight *weight, size_t first, pen_read_buffer *buffer, pen_matrix *matrix,
                                  pen_error *err) {
    if (buffer->band.weight != weight || first < buffer->band.first ||
        first + matrix->rows > buffer->band.first + buffer->band.rows)
        PEN_TRY(read_band(weight, first, matrix->rows, buffer, err));
    size_t size = weight->storage->block_bytes, row_bytes = weight->cols * size;
    PEN_TRY(pen_grow(buffer->data, buffer->capacity, (buffer->band.rows + matrix->rows) * row_bytes, err));
    const uint8_t *from = buffer->data + (first - buffer->band.first) * size;
    matrix->data = buffer->data + buffer->band.rows * row_bytes;
    if (size == sizeof(float)) // the usual size, which gets a loop of its own
        transpose(matrix, from, buffer->band.rows, sizeof(float));
    else
        transpose(matrix, from, buffer->band.rows, size);
    return PEN_OK;
}

static size_t stored_row(const pen_weight *weight, size_t row) {
    if (!weight->interleaved_rows)
        return row;
    size_t half = weight->interleaved_rows / 2, within = row % weight->interleaved_rows;
    return row - within + within % half * 2 + within / half;
}

// Where the file's bytes are not yet the matrix, they go into the buffer after it and are decoded a row at a time.
static pen_status read_rows(const pen_weight *weight, size_t first, pen_read_buffer *buffer, pen_matrix *matrix,
                            pen_error *err) {
    const pen_storage *storage = weight->storage;
    size_t run = PEN_MAX(weight->interleaved_rows, 1);
    size_t start = first / run * run, end = pen_round_up(first + matrix->rows, run);
    size_t stored_row_bytes = stored_bytes(storage, weight->cols);
    size_t row_bytes = storage->quantization ? weight->cols * sizeof(float) : stored_row_bytes;
    size_t decoded_rows = storage->quantization || weight->interleaved_rows ? matrix->rows : 0;

    buffer->band.weight = NULL;
    PEN_TRY(pen_grow(buffer->data, buffer->capacity, decoded_rows * row_bytes + (end - start) * stored_row_bytes, err));
    uint8_t *stored = buffer->data + decoded_rows * row_bytes;
    PEN_TRY(pen_file_read(weight->file, weight->offset + start * stored_row_bytes, stored,
                          (end - start) * stored_row_bytes, err));

    for (size_t i = 0; i < decoded_rows; i++) {
        const uint8_t *from = stored + (stored_row(weight, first + i) - start) * stored_row_bytes;
        void *to = buffer->data + i * row_bytes;
        if (storage->quantization)
            PEN_TRY(pen_dequantize(from, storage->quantization, weight->cols, to, err));
        else
            memcpy(to, from, row_bytes);
    }
    matrix->data = buffer->data;
    return PEN_OK;
}

// A vector's elements are interleaved as the rows of a matrix would be, so it is read as one column.
static pen_status read_interleaved_vector(const pen_weight *weight, pen_read_buffer *buffer, pen_matrix *matrix,
                                          pen_error *err) {
    pen_weight column = *weight;
    column.rows = weight->cols;
    column.cols = 1;
    pen_matrix elements = {.rows = column.rows};
    PEN_TRY(read_rows(&column, 0, buffer, &elements, err));
    matrix->data = elements.data;
    return PEN_OK;
}

pen_status pen_weight_read(const pen_weight *weight, size_t first, size_t count, pen_read_buffer *buffer,
                           pen_matrix *matrix, pen_error *err) {
    if (!weight->storage->block_values)
        return pen_weight_refuse_type(weight, err);
    if (!count || !weight->cols || first > weight->rows || count > weight->rows - first)
        return pen_fail(err, PEN_ERR_RANGE, "cannot read %zu rows from row %zu of %s, which is %zu x %zu", count, first,
                        weight->name, weight->rows, weight->cols);
    pen_matrix rows = {.format = weight->storage->format,
                       .rows = count,
                       .cols = weight->cols,
                       .row_stride = (ptrdiff_t)weight->cols,
                       .col_stride = 1};
    if (weight->interleaved_rows && weight->rows == 1)
        PEN_TRY(read_interleaved_vector(weight, buffer, &rows, err));
    else
        PEN_TRY((weight->transposed ? read_transposed : read_rows)(weight, first, buffer, &rows, err));
    *matrix = rows;
    return PEN_OK;
}

pen_status pen_weight_read_blocks(const pen_weight *weight, size_t first, size_t count, pen_read_buffer *buffer,
                                  pen_matrix *bytes, pen_error *err) {
    static const pen_storage raw = {"U8", 1, 1, PEN_UINT8};
    pen_weight undecoded = *weight;
    undecoded.cols = stored_bytes(weight->storage, weight->cols);
    undecoded.storage = &raw;
    return pen_weight_read(&undecoded, first, count, buffer, bytes, err);
}

// Tables

void pen_weight_table_free(pen_weight_table *table) {
    for (size_t i = 0; i < table->count; i++)
        free(table->weights[i].name);
    for (size_t i = 0; i < table->file_count; i++)
        pen_file_close(table->files[i]);
    free(table->weights);
    free(table->files);
    *table = (pen_weight_table){0};
}

pen_status pen_weight_table_open_file(pen_weight_table *table, const char *path, const pen_file **file,
                                      pen_error *err) {
    PEN_TRY(pen_grow(table->files, table->file_capacity, table->file_count + 1, err));
    PEN_TRY(pen_file_open(path, &table->files[table->file_count], err));
    *file = table->files[table->file_count++];
    return PEN_OK;
}

// Every dimension but the last counts towards the rows.
static bool set_shape(pen_weight *weight, const uint64_t *shape, size_t rank) {
    const uint64_t max_values = 1ull << 48; // far from overflow, even in bytes
    uint64_t values = 1;
    weight->rows = weight->cols = 1;
    for (size_t i = 0; i < rank; i++) {
        if (shape[i] > max_values / PEN_MAX(values, 1))
            return false;
        weight->rows = values;
        weight->cols = shape[i];
        values *= shape[i];
    }
    return !weight->storage->block_values || weight->cols % weight->storage->block_values == 0;
}

pen_status pen_weight_table_add(pen_weight_table *table, const pen_weight *weight, const uint64_t *shape, size_t rank,
                                pen_error *err) {
    pen_weight added = *weight;
    if (!pen_is_printable(added.name))
        return pen_fail(err, PEN_ERR_FORMAT, "%s is damaged: a tensor's name is not text", added.file->path);
    if (!set_shape(&added, shape, rank))
        return pen_fail(err, PEN_ERR_FORMAT, "%s is damaged: the %s tensor %s has an impossible shape",
                        added.file->path, added.storage->name, added.name);
    PEN_TRY(pen_file_check_range(added.file, added.offset, pen_weight_bytes(&added), err));
    PEN_TRY(pen_grow(table->weights, table->capacity, table->count + 1, err));
    added.name = strdup(weight->name);
    if (!added.name)
        return pen_fail_no_memory(err);
    table->weights[table->count++] = added;
    return PEN_OK;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const pen_weight *)a)->name, ((const pen_weight *)b)->name);
}

pen_status pen_weight_table_sort(pen_weight_table *table, pen_error *err) {
    if (table->count)
        qsort(table->weights, table->count, sizeof *table->weights, compare_names);
    for (size_t i = 1; i < table->count; i++) {
        const pen_weight *weight = &table->weights[i];
        if (compare_names(weight - 1, weight) == 0)
            return pen_fail(err, PEN_ERR_FORMAT, "%s repeats the tensor %s", weight->file->path, weight->name);
    }
    return PEN_OK;
}

const pen_weight *pen_weight_table_find(const pen_weight_table *table, const char *name) {
    const pen_weight key = {.name = (char *)name};
    return table->count ? bsearch(&key, table->weights, table->count, sizeof key, compare_names) : NULL;
}
