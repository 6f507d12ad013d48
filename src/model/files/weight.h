// One tensor in a file, read a few rows at a time so that memory does not grow with the model.
#ifndef PEN_MODEL_FILES_WEIGHT_H
#define PEN_MODEL_FILES_WEIGHT_H

#include "model/files/file.h"
#include "penrose/quantized.h"

#define PEN_UNQUANTIZED ((pen_format)0)

// How a file stores values.
typedef struct {
    const char *name;                   // "BF16", "Q4_K"
    uint32_t block_values, block_bytes; // 0 if Penrose cannot read it
    pen_format format;                  // of what pen_weight_read gives
    pen_format quantization;            // of its blocks, or PEN_UNQUANTIZED
} pen_storage;

typedef struct {
    char *name;
    size_t rows, cols;
    const pen_storage *storage;

    const pen_file *file;
    uint64_t offset;
    bool transposed;           // the file has a column after another
    uint32_t interleaved_rows; // if not 0, the file alternates between the two halves of each run of this many outputs
    struct {
        pen_format format; // of the tiles or rows that its bytes are
        uint64_t checksum;
    } stamp; // only in a converted file
} pen_weight;

// What it takes up in its file.
uint64_t pen_weight_bytes(const pen_weight *weight);

pen_status pen_weight_refuse_type(const pen_weight *weight, pen_error *err);

pen_status pen_weight_rename(pen_weight *weight, pen_error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

// Rows [first, first + count) as a weight of their own, which borrows the name. It is not transposed or interleaved.
pen_weight pen_weight_part(const pen_weight *weight, size_t first, size_t count);

// Scratch memory for reads from one checkpoint by one thread. Start it as {0}.
typedef struct {
    uint8_t *data;
    size_t capacity;
    struct {
        const pen_weight *weight;
        size_t first, rows;
    } band; // of a transposed weight, if `data` holds one
} pen_read_buffer;

void pen_read_buffer_free(pen_read_buffer *buffer);

// Gives rows [first, first + count) as a matrix that lies in `buffer`, row after row, until its next use.
pen_status pen_weight_read(const pen_weight *weight, size_t first, size_t count, pen_read_buffer *buffer,
                           pen_matrix *matrix, pen_error *err);

// The same with the file's own blocks, as a matrix of bytes. The weight is not transposed.
pen_status pen_weight_read_blocks(const pen_weight *weight, size_t first, size_t count, pen_read_buffer *buffer,
                                  pen_matrix *bytes, pen_error *err);

// The weights of one or more files, which it keeps open. Start it as {0}.
typedef struct {
    pen_weight *weights;
    size_t count, capacity;
    pen_file **files;
    size_t file_count, file_capacity;
    bool converted;              // by `penrose convert`
    pen_format converted_format; // as it was asked for
} pen_weight_table;

void pen_weight_table_free(pen_weight_table *table);
pen_status pen_weight_table_open_file(pen_weight_table *table, const char *path, const pen_file **file, pen_error *err);

// Adds a copy of `weight` and of its name, once sure that the file holds it. Its size goes by `shape`, outermost first.
pen_status pen_weight_table_add(pen_weight_table *table, const pen_weight *weight, const uint64_t *shape, size_t rank,
                                pen_error *err);

// Readies the table for finding. Fails if two weights share a name.
pen_status pen_weight_table_sort(pen_weight_table *table, pen_error *err);
const pen_weight *pen_weight_table_find(const pen_weight_table *table, const char *name);

#endif
