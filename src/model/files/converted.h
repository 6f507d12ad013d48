// The safetensors files that `penrose convert` writes; docs/convert.md gives their layout.
#ifndef PEN_MODEL_FILES_CONVERTED_H
#define PEN_MODEL_FILES_CONVERTED_H

#include "model/files/document.h"
#include "model/files/weight.h"

// A file has the lowest version that can describe it. Version 2 added quantized tensors.
#define PEN_CONVERTED_VERSION "1"
#define PEN_QUANTIZED_VERSION "2"

// Gets a tensor's bytes in order, some whole rows at a time; `first` counts rows.
typedef pen_status pen_rows_sink(void *context, size_t first, const void *rows, size_t bytes, pen_error *err);

// About how many bytes a sink gets at once: enough to make a call's cost small, and few enough to stay in cache.
enum { PEN_SINK_BYTES = 1 << 20 };

// If `metadata` is that of a converted file, marks the table and stamps its weights from `first` on.
pen_status pen_converted_adopt(pen_weight_table *table, size_t first, const pen_file *file, const json_t *metadata,
                               pen_error *err);

// Passes a stamped weight to `sink`, which may be NULL, and then fails if it did not match its checksum.
pen_status pen_converted_read(const pen_weight *weight, pen_rows_sink *sink, void *context, pen_error *err);

// Writing: declare tensors, start, write their bytes, and commit.
typedef struct pen_converted_writer pen_converted_writer;

pen_status pen_converted_create(const char *path, pen_format format, pen_converted_writer **writer, pen_error *err);
pen_status pen_converted_declare(pen_converted_writer *writer, const char *name, pen_format format, size_t rows,
                                 size_t row_bytes, pen_error *err);
pen_status pen_converted_start(pen_converted_writer *writer, pen_error *err);

// Adds to the bytes of the tensor that was declared as number `index`. Threads may each write one tensor at once.
pen_status pen_converted_write(pen_converted_writer *writer, size_t index, const void *data, size_t bytes,
                               pen_error *err);

// Documents need no declaring. They come last, each at most once.
pen_status pen_converted_add_document(pen_converted_writer *writer, pen_document document, const char *text,
                                      pen_error *err);
pen_status pen_converted_commit(pen_converted_writer *writer, pen_error *err);

// Discards a file that was not committed.
void pen_converted_close(pen_converted_writer *writer);

#endif
