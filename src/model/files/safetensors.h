// The safetensors container, and the index that ties shards together.
#ifndef PEN_MODEL_FILES_SAFETENSORS_H
#define PEN_MODEL_FILES_SAFETENSORS_H

#include <jansson.h>

#include "model/files/weight.h"

#define PEN_SAFETENSORS_SINGLE "model.safetensors"
#define PEN_SAFETENSORS_INDEX "model.safetensors.index.json"

// Adds a file's tensors to `table`. `metadata`, if not NULL, gets a new reference to the file's __metadata__, or NULL.
pen_status pen_safetensors_add(pen_weight_table *table, const char *path, json_t **metadata, pen_error *err);

// Calls `visit` with the name of each weights file that `folder` should hold: the single one, or the index's shards.
pen_status pen_safetensors_each_file(const char *folder,
                                     pen_status (*visit)(void *context, const char *name, pen_error *err),
                                     void *context, pen_error *err);

#endif
