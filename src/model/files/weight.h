// One tensor in a file, read a few rows at a time so that memory does not grow with the model.
#ifndef PEN_MODEL_FILES_WEIGHT_H
#define PEN_MODEL_FILES_WEIGHT_H

#include "model/files/file.h"
#include "penrose/format.h"

// How a file stores values.
typedef struct {
    const char *name; // "BF16", "Q4_K"
    uint32_t block_values, block_bytes;
    pen_format format; // of what pen_weight_read gives
    int quantization;  // a pen_quantization, or 0 where the bytes already are `format`
} pen_storage;

typedef struct {
    char *name;
    size_t rows, cols;
    const pen_storage *storage;

    const pen_file *file;
    uint64_t offset;
    bool transposed;           // the file has a column after another
    uint32_t interleaved_rows; // if not 0, the file alternates between the two halves of each run of this many rows
} pen_weight;

// Scratch memory for reads from one checkpoint by one thread. Start it as {0}.
typedef struct {
    void *data;
    size_t capacity;
    const pen_weight *whole; // a transposed weight, all of which `data` holds
} pen_read_buffer;

void pen_read_buffer_free(pen_read_buffer *buffer);

// Gives rows [first, first + count) as a matrix that lies in `buffer` until its next use. Heed the strides.
pen_status pen_weight_read(const pen_weight *weight, size_t first, size_t count, pen_read_buffer *buffer,
                           pen_matrix *matrix, pen_error *err);

#endif
