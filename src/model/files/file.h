// Reading model files. Nothing is mapped, so a file that shrinks gives an error and not a signal.
#ifndef PEN_MODEL_FILES_FILE_H
#define PEN_MODEL_FILES_FILE_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "penrose/status.h"

typedef struct {
    int descriptor;
    uint64_t bytes;
    char path[];
} pen_file;

// Refuses a Git LFS pointer, and anything but a regular file.
pen_status pen_file_open(const char *path, pen_file **file, pen_error *err);
void pen_file_close(pen_file *file);

// Reads all of `bytes`, or fails.
pen_status pen_file_read(const pen_file *file, uint64_t offset, void *data, size_t bytes, pen_error *err);

// Fails, saying that the file is cut off, unless it holds these bytes.
pen_status pen_file_check_range(const pen_file *file, uint64_t offset, uint64_t bytes, pen_error *err);

pen_status pen_path_format(char path[PATH_MAX], pen_error *err, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
bool pen_path_exists(const char *path);
bool pen_path_is_folder(const char *path);

// Whether `name`, joined to a folder, stays inside it.
bool pen_path_stays_inside(const char *name);

// Whether `text` is free of control characters, and so fit for a message.
bool pen_is_printable(const char *text);
bool pen_has_prefix(const char *text, const char *prefix);
bool pen_has_suffix(const char *text, const char *suffix);

#endif
