// The safetensors container, and the index that ties shards together.
#ifndef PEN_MODEL_FILES_SAFETENSORS_H
#define PEN_MODEL_FILES_SAFETENSORS_H

#include <jansson.h>

#include "model/files/weight.h"

#define PEN_SAFETENSORS_SINGLE "model.safetensors"
#define PEN_SAFETENSORS_INDEX "model.safetensors.index.json"
#define PEN_SAFETENSORS_METADATA "__metadata__"

// Gives a new reference to a file's header, and where the bytes that it describes start.
pen_status pen_safetensors_header(const pen_file *file, json_t **header, uint64_t *data_offset, pen_error *err);

// Adds a file's tensors to `table`.
pen_status pen_safetensors_add(pen_weight_table *table, const char *path, pen_error *err);

// Calls `visit` with the name of each weights file that `folder` should hold: the single one, or the index's shards.
pen_status pen_safetensors_each_file(const char *folder,
                                     pen_status (*visit)(void *context, const char *name, pen_error *err),
                                     void *context, pen_error *err);

#endif
