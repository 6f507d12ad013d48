// Putting a file's bytes into the cache, safely beside other processes that want the same file.
#ifndef PEN_MODEL_FILES_HUB_BLOB_H
#define PEN_MODEL_FILES_HUB_BLOB_H

#include "model/files/hub/repository.h"

// Downloads `file` unless its blob is there already and matches its hash, and links it into the snapshot.
pen_status pen_blob_store(pen_repository *repository, const char *file, const pen_remote_file *remote, pen_error *err);

// open() with O_CREAT, after making the folders that lead to `path`.
pen_status pen_create_file(const char *path, int flags, int *descriptor, pen_error *err);

#endif
